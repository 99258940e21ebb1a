"""Delivery where many groups are busy: each tile looks up all that it hears, with no branch on any spike."""

from typing import Any

from spikeport.core.kernels.jit import inlined, spliced
from spikeport.core.kernels.lanes import LANES, at, bit_count, bits_from, flagged, load_like, store, where
from spikeport.hw.loihi.fast.scatter import busy_groups
from spikeport.hw.loihi.fast.windows import LARGE, MOST_GROUPS, SMALL

_SAMPLES = 24
"""A few words will do, as a wrong guess costs only time."""


@inlined
def is_busy(row: Any, heard: Any, route: Any) -> bool:
    """Whether these lines of a route's source are busy enough for its windows or its box to be the quicker way."""
    if not (route.window_count or route.box_step):
        return False
    first, stop = route.first_word + heard[0] * route.line_words, route.first_word + heard[1] * route.line_words
    busy = seen = 0
    for word in range(first, stop, (stop - first) // _SAMPLES | 1):
        busy += bit_count(busy_groups(row[at(word)] & 0xFFFFFFFF, route.group_shift))
        seen += 1
    return busy * 256 > route.busy_from * seen


@spliced
def gather(row: Any, route: Any, windows: Any, weights: Any, strip: Any, sums: Any) -> None:
    """Add what a route's source sends to a strip."""
    top, bottom, row_tiles = strip
    # One window at a time, so that its table stays in the first cache.
    for number in range(route.windows, route.windows + route.window_count):
        window = windows[at(number)]
        for y in range(top, bottom):
            line = y * route.stride - route.padding + window.line
            if 0 <= line < route.height:
                origin, tiles = (route.first_word + line * route.line_words) * LANES, (y - top) * row_tiles
                # The compiler makes a form for each constant.
                if route.window_group == LARGE:
                    _add_row(row, origin, route, window, weights, sums, tiles, tiles + row_tiles, LARGE)
                else:
                    _add_row(row, origin, route, window, weights, sums, tiles, tiles + row_tiles, SMALL)
    for y in range(1, bottom - top + 1):
        last = (y * row_tiles - 1) * LANES
        store(sums, last, where(flagged(route.last_lanes), load_like(sums, sums, last), 0))


@inlined
def _add_row(
    row: Any, origin: int, route: Any, window: Any, weights: Any, sums: Any, first: int, stop: int, group: int
) -> None:
    """`origin` is the source line's first bit, and `first` the target row's first tile."""
    bit, length, table, line_bits = window.bit, window.bits, window.weights, route.line_bits
    tile, period, advance = first + window.tile, route.period, route.advance
    while tile < stop:
        if 0 <= bit <= line_bits - length:
            word = bits_from(row, origin + bit)
        elif -length < bit < line_bits:
            before = max(-bit, 0)
            word = (bits_from(row, origin + bit + before) & (1 << min(line_bits - bit, length) - before) - 1) << before
        else:
            word = 0
        added = load_like(sums, sums, tile * LANES)
        for number in range(MOST_GROUPS):
            pattern = word >> number * group & (1 << group) - 1
            added = added + load_like(sums, weights, table + ((number << group) + pattern) * LANES)
            if (number + 1) * group >= length:
                break
        store(sums, tile * LANES, added)
        tile += period
        bit += advance
