"""The kernel for most layers: every neuron has its place, and spikes add patches of weights to whole tiles.

A tile has one byte that says whether it is awake. Input wakes it, and it sleeps once it has come to rest.
"""

from typing import Any

import numpy as np

from spikeport.core.jit import inlined, lean_kernel
from spikeport.core.lanes import LANES, at, flagged, load, lowest_bit, set_items, spread, store, where
from spikeport.sim.fast.tiles import fill, resets, step_tile
from spikeport.sim.raster import busy_words, other_words

RING = 64
"""The ticks ahead for which delayed input is held."""


@lean_kernel
def advance(
    raster: np.ndarray,
    done: int,
    neuron: Any,
    geometry: tuple[int, int],
    routes: np.ndarray,
    lines: np.ndarray,
    groups: np.ndarray,
    patches: np.ndarray,
    pieces: np.ndarray,
    weights: np.ndarray,
    u: np.ndarray,
    v: np.ndarray,
    awake: np.ndarray,
    bias: np.ndarray,
    ring: np.ndarray,
    sums: np.ndarray,
    strips: np.ndarray,
) -> int:
    """Run each strip of rows for a block of ticks, after `done` earlier ones. Returns the overflows.

    `geometry` is the layer's first word in the raster, and the words of a line. Tick `t` reads row `t` of the raster,
    and writes the next, which is blank. `bias` has no row, one, or one for each tick. `sums` is zero between ticks.
    """
    (first_word, line_words), tables = geometry, (lines, groups, patches, pieces, weights)
    overflows = 0
    for number in range(len(strips)):
        top, bottom = strips[number, 0], strips[number, 1]
        first, stop, strip = top * line_words, bottom * line_words, (top, bottom, line_words)
        for t in range(len(raster) - 1):
            tick = done + t + 1
            for r in range(len(routes)):
                route = routes[r]
                low = max(top * route.stride - route.padding, 0)
                high = min((bottom - 1) * route.stride - route.padding + route.span, route.height)
                _deliver(raster[t], (low, high), route, tables, strip, sums, awake[first:], ring, tick)
            if resets(neuron, tick) or t < len(bias) or len(ring):
                fill(awake, first, stop, 1)
            if resets(neuron, tick):
                fill(u, first * LANES, stop * LANES, 0)
                fill(v, first * LANES, stop * LANES, 0)
            for i in range(ring.shape[1]):
                sums[i] += ring[tick % RING, i]
                ring[tick % RING, i] = 0
            biases = min(t, len(bias) - 1) * len(u)
            overflows += _update(neuron, first, stop, (u, v, awake, sums, bias), biases, raster[t + 1], first_word)
    return overflows


@inlined
def _deliver(
    row: Any, heard: Any, route: Any, tables: Any, strip: Any, sums: Any, awake: Any, ring: Any, tick: int
) -> None:
    """Add what some lines of a source send to a strip."""
    (top, bottom, row_tiles), (lines, groups, patches, pieces, weights) = strip, tables
    first_word, line_words, factor, shift = route.first_word, route.line_words, route.line_factor, route.line_shift
    own_lines, own_groups, group_shift, delays = route.lines, route.groups, route.group_shift, route.delays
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
        waiting = _busy_groups(firing, group_shift)
        while waiting:
            bit = lowest_bit(waiting)
            waiting &= waiting - 1
            group = groups[at(own_groups + (first_bit + bit >> group_shift))]
            patch = patches[at(first_patch + group.patch + (firing >> bit & whole))]
            landing = (
                (y - top) * row_tiles + group.tile,
                group.pieces + max(patch.top, top - y) * group.across,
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
        added = load(weights, sources[0] + run)
        if count > 1:
            added = added + load(weights, sources[1] + run)
        if count > 2:
            added = added + load(weights, sources[2] + run)
        if count > 3:
            added = added + load(weights, sources[3] + run)
        store(sums, tile * LANES, load(sums, tile * LANES) + where(flagged(lanes), added, 0))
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
def _busy_groups(word: Any, group_shift: int) -> int:
    """The first bit of each group in which any is set."""
    if group_shift > 0:
        word = (word | word >> 1) & 0x55555555
    if group_shift > 1:
        word = (word | word >> 2) & 0x11111111
    if group_shift > 2:
        word = (word | word >> 4) & 0x01010101
    return word


@inlined
def _update(neuron: Any, first: int, stop: int, state: Any, biases: int, row: Any, first_word: int) -> int:
    """Step the tiles that are awake, and write their spikes. `biases` is where this tick's begin, if there are any."""
    (u, v, awake, sums, bias), overflows = state, 0
    for chunk in range(first, stop, LANES):
        waiting, any_fired = set_items(awake, chunk, stop), 0
        while waiting:
            tile = chunk + lowest_bit(waiting)
            waiting &= waiting - 1
            place, target = tile * LANES, (tile - first) * LANES
            own_bias = load(bias, biases + place) if biases >= 0 else spread(0)
            fired, awake[at(tile)], count = step_tile(neuron, u, v, place, load(sums, target), own_bias)
            store(sums, target, 0)
            row[at(first_word + tile)] = fired
            any_fired |= fired
            overflows += count
        if any_fired:
            # Another thread may set these entries of the index too, so they are not read.
            row[at(first_word + chunk >> 5)] = row[at(first_word + min(chunk + LANES, stop) - 1 >> 5)] = 1
    return overflows
