"""Delivery through a kernel that has one weight everywhere but at its centre: spikes are counted down, then across.

The default encoder's second layer has one, whose patch would reach some thirty tiles.
"""

from typing import Any, NamedTuple

import numpy as np

from spikeport.core.kernels.jit import spliced
from spikeport.core.kernels.lanes import LANES, at, flagged, load_like, store, tallied, where, widened
from spikeport.hw.graph import Conv

_MOST_TAPS = 255
"""A count must fit a byte."""


class Box(NamedTuple):
    reach: int
    """The taps with a weight on each side of the centre."""
    step: int
    weight: int
    centre: int
    """What the centre's weight has beyond the others."""


def box_of(conv: Conv) -> Box | None:
    """None unless it is a square box from one channel to one, which keeps the picture's size."""
    taps, side, step = conv.weight.ravel(), conv.weight.shape[-1], conv.dilation[0]
    reach, others = side // 2, np.delete(taps, len(taps) // 2)
    square = conv.weight.shape == (1, 1, side, side) and side % 2 and 1 < len(taps) <= _MOST_TAPS
    if not square or conv.footprint[1:] != ((1, 1), (reach * step,) * 2, (step, step)):
        return None
    weight, centre = int(others[0]), int(taps[len(others) // 2])
    return Box(reach if weight else 0, step, weight, centre - weight) if (others == weight).all() else None


def room_for_counts(routes: np.ndarray, rows: int) -> np.ndarray:
    """The counts of a strip, for each route that is a box."""
    boxes = routes[routes["box_step"] > 0]
    margins = -(-boxes["box_reach"] * boxes["box_step"] // LANES)
    return np.zeros(LANES * int(((boxes["line_words"] + margins) * rows + margins).max(initial=0)), np.int8)


@spliced
def add_box(row: Any, route: Any, strip: Any, counts: Any, sums: Any) -> None:
    """Add what a route's source sends to a strip. In `counts`, a margin of zeros lies before and after each line."""
    (top, bottom, tiles), reach, step, height = strip, route.box_reach, route.box_step, route.height
    margin, first_word = -(-reach * step // LANES) * LANES, route.first_word
    pitch = tiles * LANES + margin
    for y in range(bottom - top + 1):
        for i in range(0, margin, LANES):
            store(counts, y * pitch + i, 0)
    for y in range(top, bottom if reach else 0):
        own, entering, leaving = margin + (y - top) * pitch, y + reach * step, y - (reach + 1) * step
        for tile in range(tiles):
            place, word = own + tile * LANES, first_word + tile
            if y - step < top:
                column = load_like(counts, counts, 0)
                for line in range(leaving + step, min(entering + 1, height), step):
                    column = tallied(column, flagged(row[at(word + line * tiles)] if line >= 0 else 0))
            else:
                column = load_like(counts, counts, place - step * pitch)
                if entering < height:
                    column = tallied(column, flagged(row[at(word + entering * tiles)]))
                if leaving >= 0:
                    column = where(flagged(row[at(word + leaving * tiles)]), column - 1, column)
            store(counts, place, column)
    weight, centre, last_lanes = route.box_weight, route.box_centre, route.last_lanes
    for y in range(top, bottom):
        for tile in range(tiles):
            place, target = margin + (y - top) * pitch + tile * LANES, ((y - top) * tiles + tile) * LANES
            total, offset = load_like(counts, counts, place), reach * step
            while offset > 0:
                total = total + (load_like(counts, counts, place - offset) + load_like(counts, counts, place + offset))
                offset -= step
            added = widened(sums, total) * weight
            added = where(flagged(row[at(first_word + y * tiles + tile)]), added + centre, added)
            if tile == tiles - 1:
                added = where(flagged(last_lanes), added, 0)
            store(sums, target, load_like(sums, sums, target) + added)
