"""The kernel for most layers: every neuron has its place, and spikes add patches of weights to whole tiles.

A tile has one byte that says whether it is awake. Input wakes it, and it sleeps once it has come to rest. Where
most of a strip is awake, all its tiles are stepped for some ticks, which spares that bookkeeping.
"""

from typing import Any

import numpy as np

from spikeport.core.kernels.jit import inlined, lean_kernel, spliced
from spikeport.core.kernels.lanes import LANES, at, bits, load, lowest_bit, set_items, spread, store, tallied, total
from spikeport.hw.loihi.fast.boxes import add_box
from spikeport.hw.loihi.fast.gather import gather, is_busy
from spikeport.hw.loihi.fast.neuron import as_simple, is_simple, step
from spikeport.hw.loihi.fast.scatter import RING, scatter
from spikeport.hw.loihi.fast.tiles import fill, resets, step_voltages

_KEPT, _WRITTEN, _CLEARED, _UNUSED = range(4)
"""What a tick does with the stored currents."""
_ACTIVE, UPDATES, _WHOLE_TICKS = range(3)
"""A strip's tallies: the sum of `active`, its active neurons over all ticks, and the ticks left to step it whole."""
_WHOLE_AT_ONCE = 16


@lean_kernel
def advance(
    raster: np.ndarray,
    done: int,
    neuron: Any,
    geometry: tuple[int, int, int, int],
    routes: np.ndarray,
    lines: np.ndarray,
    groups: np.ndarray,
    patches: np.ndarray,
    skipped: np.ndarray,
    pieces: np.ndarray,
    windows: np.ndarray,
    weights: np.ndarray,
    u: np.ndarray,
    v: np.ndarray,
    awake: np.ndarray,
    active: np.ndarray,
    bias: np.ndarray,
    ring: np.ndarray,
    sums: np.ndarray,
    counts: np.ndarray,
    strips: np.ndarray,
    tallies: np.ndarray,
) -> int:
    """Run each strip of rows for a block of ticks, after `done` earlier ones. Returns the overflows.

    `geometry` is the layer's first word in the raster, the words of a line, whether an input drives its bias, and
    whether its state is stale. Tick `t` reads row `t` of the raster, and writes the next, which is blank. `bias` has
    one row, or one for each tick. A row of one tile serves every tile. `sums` is zero between ticks.

    `active` has each tile's active neurons, which stay as they are while it sleeps.
    """
    (first_word, line_words, driven, stale), tables = geometry, (lines, groups, patches, skipped, pieces, weights)
    overflows, ticks = 0, len(raster) - 1
    for number in range(len(strips)):
        top, bottom = strips[number, 0], strips[number, 1]
        first, stop, strip = top * line_words, bottom * line_words, (top, bottom, line_words)
        if stale:
            fill(u, first * LANES, stop * LANES, 0)
            fill(v, first * LANES, stop * LANES, 0)
        for t in range(ticks):
            tick, everywhere = done + t + 1, resets(neuron, done + t + 1) or driven > 0 or len(ring) > 0
            for r in range(len(routes)):
                route = routes[r]
                low = max(top * route.stride - route.padding, 0)
                high = min((bottom - 1) * route.stride - route.padding + route.span, route.height)
                if not is_busy(raster[t], (low, high), route):
                    scatter(raster[t], (low, high), route, tables, strip, sums, awake[first:], ring, tick)
                    continue
                everywhere = True
                if route.box_step:
                    add_box(raster[t], route, strip, counts, sums)
                else:
                    gather(raster[t], route, windows, weights, strip, sums)
            if resets(neuron, tick):
                fill(u, first * LANES, stop * LANES, 0)
                fill(v, first * LANES, stop * LANES, 0)
            for i in range(ring.shape[1]):
                sums[i] += ring[tick % RING, i]
                ring[tick % RING, i] = 0
            state, row, tally = (u, v, awake, active, sums, bias[t if driven else 0]), raster[t + 1], tallies[number]
            tally[_WHOLE_TICKS] = max(tally[_WHOLE_TICKS], everywhere)
            tiles = (first, stop, first_word)
            # A simple neuron's current is stored on the last tick alone. The first clears that of the block before.
            if is_simple(neuron):
                currents = _WRITTEN if t == ticks - 1 else _UNUSED if t else _CLEARED
                overflows += _update(as_simple(neuron), tiles, state, row, tally, currents)
            else:
                overflows += _update(neuron, tiles, state, row, tally, _KEPT)
    return overflows


@spliced
def _update(neuron: Any, tiles: Any, state: Any, row: Any, tally: Any, currents: int) -> int:
    """Step a strip, and write its spikes. Returns the overflows."""
    if tally[_WHOLE_TICKS]:
        overflows, updates = _step_all(neuron, tiles, state, row, currents)
        tally[_WHOLE_TICKS] -= 1
        tally[UPDATES] += updates
        if not tally[_WHOLE_TICKS]:
            fill(state[2], tiles[0], tiles[1], 1)
        return overflows
    overflows, change, awake = _step_awake(neuron, tiles, state, row, currents)
    tally[_WHOLE_TICKS] = _WHOLE_AT_ONCE * (2 * awake > tiles[1] - tiles[0])
    tally[_ACTIVE] += change
    tally[UPDATES] += tally[_ACTIVE]
    return overflows


@inlined
def _step_all(neuron: Any, tiles: Any, state: Any, row: Any, currents: int) -> Any:
    """Returns the overflows and the active neurons."""
    (first, stop, first_word), (u, v, _, _, sums, bias) = tiles, state
    own_bias, overflows, updates, any_fired = 0 if len(bias) == LANES else -1, 0, spread(0), 0
    for tile in range(first, stop):
        place, target = tile * LANES, (tile - first) * LANES
        old_u = load(u, place) if currents == _KEPT else spread(0)
        old_v, own = load(v, place), load(bias, place & own_bias)
        new_u, new_v, cleared, count = step(neuron, old_u, old_v, load(sums, target), own)
        if currents != _UNUSED:
            store(u, place, old_u if currents == _CLEARED else new_u)
        store(v, place, new_v)
        store(sums, target, 0)
        row[at(first_word + tile)] = fired = bits(cleared) if neuron.fires else 0
        overflows, updates, any_fired = overflows + count, tallied(updates, old_v | new_u | own != 0), any_fired | fired
    if any_fired:
        fill(row, first_word + first >> 5, (first_word + stop - 1 >> 5) + 1, 1)
    return overflows, total(updates)


@inlined
def _step_awake(neuron: Any, tiles: Any, state: Any, row: Any, currents: int) -> Any:
    """Returns the overflows, the change in the number of active neurons, and the tiles that stay awake."""
    (first, stop, first_word), (u, v, awake, active, sums, bias) = tiles, state
    own_bias, overflows, change, staying = 0 if len(bias) == LANES else -1, 0, 0, 0
    for chunk in range(first, stop, LANES):
        waiting, any_fired = set_items(awake, chunk, stop), 0
        while waiting:
            tile = chunk + lowest_bit(waiting)
            waiting &= waiting - 1
            place, target = tile * LANES, (tile - first) * LANES
            before = load(u, place) if currents == _KEPT else spread(0)
            after, outcome = step_voltages(neuron, before, v, place, load(sums, target), load(bias, place & own_bias))
            if currents != _UNUSED:
                store(u, place, before if currents == _CLEARED else after)
            fired, stays, count, busy = outcome
            change += busy - active[at(tile)]
            awake[at(tile)], active[at(tile)] = stays, busy
            store(sums, target, 0)
            row[at(first_word + tile)] = fired
            overflows, staying, any_fired = overflows + count, staying + stays, any_fired | fired
        if any_fired:
            # Another thread may set these entries of the index too, so they are not read.
            row[at(first_word + chunk >> 5)] = row[at(first_word + min(chunk + LANES, stop) - 1 >> 5)] = 1
    return overflows, change, staying
