"""Delivery where few groups are busy: each one that is adds its patch to the tiles that it reaches."""

from typing import Any

import numpy as np

from spikeport.core.kernels.jit import inlined, spliced
from spikeport.core.kernels.lanes import LANES, at, flagged, load_like, lowest_bit, store, where
from spikeport.hw.loihi.fast.raster import busy_words, other_words

RING = 64
"""The ticks ahead for which delayed input is held."""


@spliced
def scatter(
    row: Any, heard: Any, route: Any, tables: Any, strip: Any, sums: Any, awake: Any, ring: Any, tick: int
) -> None:
    """Add what some lines of a source send to a strip."""
    (top, bottom, row_tiles), (lines, groups, patches, skipped, pieces, weights) = strip, tables
    first_word, line_words, factor, shift = route.first_word, route.line_words, route.line_factor, route.line_shift
    own_lines, own_groups, group_shift, delays = route.lines, route.groups, route.group_shift, route.delays
    own_skipped = route.skipped
    stop, whole = first_word + heard[1] * line_words, (1 << (1 << group_shift)) - 1
    chunk, busy = busy_words(row, first_word + heard[0] * line_words, stop)
    # Patches that land alike, as those of one pixel's channels do, wait here to be added in one go.
    held, count = (0, 0, 0), 0
    sources: Any = (0, 0, 0, 0)
    while busy:
        word = chunk + lowest_bit(busy) - first_word
        chunk, busy = other_words(row, chunk, busy, stop)
        number = word * factor >> shift
        line = lines[at(own_lines + number)]
        first_patch, y = line.patch, line.row
        firing, first_bit = np.int64(row[at(first_word + word)]), (word - number * line_words) * LANES
        waiting = busy_groups(firing, group_shift)
        while waiting:
            bit = lowest_bit(waiting)
            waiting &= waiting - 1
            group = groups[at(own_groups + (first_bit + bit >> group_shift))]
            patch = patches[at(first_patch + group.patch + (firing >> bit & whole))]
            first_row = skipped[at(own_skipped + min(max(patch.top, top - y), route.patch_rows))]
            landing = (
                (y - top) * row_tiles + group.tile,
                group.pieces + first_row * group.across,
                min(patch.bottom, bottom - y) * row_tiles,
            )
            if delays:
                _postpone(landing, patch.weights, pieces, weights, delays, ring, tick)
                continue
            if (landing[0] ^ held[0]) | (landing[1] ^ held[1]) | (landing[2] ^ held[2]) | count & 4:
                _add(held, sources, count, pieces, weights, sums, awake)
                held, count = landing, 0
            sources, count = (np.int64(patch.weights), sources[0], sources[1], sources[2]), count + 1
    _add(held, sources, count, pieces, weights, sums, awake)


@inlined
def _add(landing: Any, sources: Any, count: int, pieces: Any, weights: Any, sums: Any, awake: Any) -> None:
    first_tile, place, end = landing
    while count and pieces[at(place)].tile < end:
        piece = pieces[at(place)]
        tile, run, lanes = first_tile + piece.tile, piece.weights, piece.lanes
        added = load_like(sums, weights, sources[0] + run)
        if count > 1:
            added = added + load_like(sums, weights, sources[1] + run)
        if count > 2:
            added = added + load_like(sums, weights, sources[2] + run)
        if count > 3:
            added = added + load_like(sums, weights, sources[3] + run)
        store(sums, tile * LANES, load_like(sums, sums, tile * LANES) + where(flagged(lanes), added, 0))
        awake[at(tile)] = 1
        place += 1


@inlined
def _postpone(landing: Any, source: int, pieces: Any, weights: Any, delays: int, ring: Any, tick: int) -> None:
    first_tile, place, end = landing
    while pieces[place].tile < end:
        target, run = (first_tile + pieces[place].tile) * LANES, source + pieces[place].weights
        for lane in range(LANES):
            if pieces[place].lanes >> lane & 1:
                ring[(tick + weights[run + delays + lane]) % RING, target + lane] += weights[run + lane]
        place += 1


@inlined
def busy_groups(word: Any, group_shift: int) -> int:
    """The first bit of each group in which any is set."""
    if group_shift > 0:
        word = (word | word >> 1) & 0x55555555
    if group_shift > 1:
        word = (word | word >> 2) & 0x11111111
    if group_shift > 2:
        word = (word | word >> 4) & 0x01010101
    return word
