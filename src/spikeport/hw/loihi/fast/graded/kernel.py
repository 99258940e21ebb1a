"""The graded kernel. It steps the whole graph a tick at a time, and skips each layer that has no state and no input."""

from typing import Any

import numpy as np

from spikeport.core.kernels.jit import inlined, lean_kernel
from spikeport.core.kernels.lanes import (
    LANES,
    at,
    bits,
    flagged,
    load,
    lowest_bit,
    magnitude,
    spread,
    store,
    tallied,
    total,
    where,
)
from spikeport.hw.loihi.arithmetic import HALF_RANGE, SCALE_BITS
from spikeport.hw.loihi.fast.graded.delivery import deliver
from spikeport.hw.loihi.fast.neuron import WRAP, Neuron, step
from spikeport.hw.loihi.fast.tiles import fill, resets
from spikeport.hw.loihi.limits import ACCUMULATOR_RANGE

INPUT, PASSING, GRADED, RELU, LIF, SIGMA_DELTA, SIGMA = range(7)
"""A layer's model. `PASSING` is `GRADED` with no threshold. Those from `LIF` on have a state."""
PATCHES, ONE_TO_ONE, ONE_TO_ALL = range(3)
"""A link's kind."""
SPIKES, OVERFLOWS, WRAPS, ACTIVE, PAST_ACCUMULATOR = range(5)
"""The columns of `tallies`."""
TERM_FIELDS = 5
"""A term is a one-to-one link with spikes on this tick. It has where the values begin, a mask for a place among
them, the same two for the factors, and the shift."""

_LOW, _HIGH = ACCUMULATOR_RANGE
_MOST_SUM = (2**31 >> SCALE_BITS) - 1


@lean_kernel
def advance(
    layers: np.ndarray,
    links: np.ndarray,
    tables: Any,
    state: Any,
    history: Any,
    scratch: Any,
    tallies: np.ndarray,
    fed: Any,
    listed: Any,
    followed: Any,
    done: int,
    length: int,
    first: int,
) -> int:
    """Run a block from its tick `first`, after `done` earlier ones. Returns the tick reached before `listed` may fill.

    With a `length`, the block is samples of that many ticks, and each begins at rest.

    `fed` has the inputs' spikes: starts, neurons and values, one input after another, and each neuron's place.
    `listed` gets those of the recorded layers: where each tick's and layer's end, their places and their values.
    `followed` has some tiles, and room for their `u` and `v` after each tick.
    """
    (ends, places, values), counts, recorded = listed, history[1], 0
    for number in range(len(layers)):
        recorded += layers[number].tiles * LANES * (layers[number].record >= 0)
    end = ends[first - 1, ends.shape[1] - 1] if first and recorded else 0
    for t in range(first, len(ends)):
        if len(places) - end < recorded:
            return t
        tick = t % length if length else done + t
        if length and not tick:
            _rest(layers, state, counts)
        # From the last layer back, so that most are heard before they overwrite what they sent.
        for number in range(len(layers) - 1, -1, -1):
            layer = layers[number]
            slot = _slot(layer, tick)
            if layer.model == INPUT:
                count = _take(layer, _row(layer, slot), fed, number * len(ends) + t, history, state[4])
            else:
                heard = _hear(layer, layers, links, tick, tables, history, scratch, state[2])
                count = _update(layer, _row(layer, slot), tick + 1, heard, state, history, tallies[number])
            counts[layer.slots + slot] = count
            tallies[number, SPIKES] += count
        for number in range(len(layers) if recorded else 0):
            layer = layers[number]
            if layer.record >= 0:
                slot = _slot(layer, tick)
                if counts[layer.slots + slot]:
                    end = _list(layer, _row(layer, slot), history, places, values, end)
                ends[t, layer.record] = end
        for number, tile in enumerate(followed[0]):
            store(followed[1][t, 0], number * LANES, load(state[0], tile * LANES))
            store(followed[1][t, 1], number * LANES, load(state[1], tile * LANES))
    return len(ends)


@lean_kernel
def rest(layers: np.ndarray, state: Any, counts: np.ndarray) -> None:
    """Put the neurons as they are before the first tick, with no spike under way."""
    _rest(layers, state, counts)


@inlined
def _rest(layers: Any, state: Any, counts: Any) -> None:
    fill(counts, 0, len(counts), 0)
    for number in range(len(layers)):
        layer = layers[number]
        for tile in range(layer.first, layer.first + layer.tiles * (layer.model >= LIF)):
            store(state[0], tile * LANES, 0)
            store(state[1], tile * LANES, load(state[5], tile * LANES))


@inlined
def _slot(layer: Any, tick: int) -> int:
    """Which of the ticks that a layer keeps is this one."""
    return (tick + layer.memory) % layer.memory if layer.memory > 1 else 0


@inlined
def _row(layer: Any, slot: int) -> int:
    """The first tile of a slot in `history`."""
    return layer.history + slot * layer.tiles


@inlined
def _take(layer: Any, row: int, fed: Any, t: int, history: Any, totals: Any) -> int:
    (starts, neurons, values, place_of), (sent, _) = fed, history
    first, stop, own = starts[t], starts[t + 1], layer.first * LANES
    if first == stop:
        return 0
    for tile in range(row, row + layer.tiles):
        store(sent, tile * LANES, 0)
    for i in range(first, stop):
        place = place_of[at(own + neurons[at(i)])]
        sent[at(row * LANES + place)] = values[at(i)]
        totals[at(own + place)] += 1
    return stop - first


@inlined
def _list(layer: Any, row: int, history: Any, places: Any, values: Any, end: int) -> int:
    sent = history[0]
    for tile in range(layer.tiles):
        word = bits(load(sent, (row + tile) * LANES) != 0)
        while word:
            place = tile * LANES + lowest_bit(word)
            word &= word - 1
            places[at(end)], values[at(end)] = place, sent[at(row * LANES + place)]
            end += 1
    return end


@inlined
def _hear(layer: Any, layers: Any, links: Any, tick: int, tables: Any, history: Any, scratch: Any, sums: Any) -> Any:
    """Add the spikes of conv and dense links to `sums`, and list the terms. Returns what `_step` needs of both."""
    (sent, counts), terms, summed, used = history, scratch[0], False, 0
    for number in range(layer.links, layer.links + layer.link_count):
        link = links[at(number)]
        source = layers[at(link.source)]
        slot = _slot(source, tick - 1 - link.delay)
        count, row = counts[at(source.slots + slot)], _row(source, slot)
        if count and link.kind == PATCHES:
            deliver(link, row, source.tiles, count, tables, sent, scratch[1], sums)
            summed = True
        elif count:
            begin, mask = row * LANES, -1
            if link.kind == ONE_TO_ALL:
                store(sent, link.spare * LANES, sent[at(begin)])
                begin, mask = link.spare * LANES, 0
            for field, value in enumerate((begin, mask, link.factors, link.factor_mask, link.shift)):
                terms[at(used + field)] = value
            used += TERM_FIELDS
    return summed, used, terms, tables[1]


@inlined
def _update(layer: Any, row: int, tick: int, heard: Any, state: Any, history: Any, tally: Any) -> int:
    """Returns the number of spikes."""
    if layer.model < LIF and not (heard[0] or heard[1]):
        return 0
    if resets(layer, tick):
        fill(state[0], layer.first * LANES, (layer.first + layer.tiles) * LANES, 0)
        fill(state[1], layer.first * LANES, (layer.first + layer.tiles) * LANES, 0)
    # The compiler makes a form for each constant.
    if layer.model == PASSING:
        return _step(layer, PASSING, layer, row, heard, state, history, tally)
    if layer.model == RELU:
        return _step(layer, RELU, layer, row, heard, state, history, tally)
    if layer.model == LIF:
        return _step(layer, LIF, _copied(layer), row, heard, state, history, tally)
    return _step(layer, layer.model, layer, row, heard, state, history, tally)


@inlined
def _copied(n: Any) -> Any:
    """Its fields as values, which a loop need not read again after each store."""
    return Neuron(n.keep_u, n.keep_v, n.spare_u, n.spare_v, n.may_wrap, n.may_overflow, n.threshold, 0, 0, n.fires)


@inlined
def _step(layer: Any, model: int, neuron: Any, row: int, heard: Any, state: Any, history: Any, tally: Any) -> int:
    (u, v, sums, bias, totals, _), (sent, _), (summed, used, terms, factors) = state, history, heard
    first, tiles, threshold, counted = layer.first * LANES, layer.tiles, layer.threshold, layer.counted
    spikes = active = past = huge = spread(0)
    overflows, last_lanes = 0, layer.last_lanes
    for tile in range(tiles):
        own, got = tile * LANES, spread(0)
        if summed:
            got = load(sums, first + own)
            store(sums, first + own, 0)
        term = 0
        while term < used:
            values = load(sent, terms[at(term)] + (own & terms[at(term + 1)]))
            weights = load(factors, terms[at(term + 2)] + (own & terms[at(term + 3)]))
            got, term = got + (values * weights >> terms[at(term + 4)]), term + TERM_FIELDS
        if tile == tiles - 1:
            got = where(flagged(last_lanes), got, 0)
        if model == LIF:
            out, lively, count = _lif(neuron, u, v, first + own, got, bias)
            past, overflows = tallied(past, (got < _LOW) | (got > _HIGH)), overflows + count
        else:
            out, lively, held = _graded(model, threshold, u, v, first + own, got, bias)
            huge = tallied(huge, magnitude(held) > HALF_RANGE - 1)
        spikes, active = tallied(spikes, out != 0), tallied(active, lively != 0)
        store(sent, row * LANES + own, out)
        if counted:
            store(totals, first + own, tallied(load(totals, first + own), out != 0))
    tally[OVERFLOWS] += overflows % WRAP + total(huge)
    tally[WRAPS] += overflows // WRAP + total(huge)
    tally[ACTIVE] += total(active)
    tally[PAST_ACCUMULATOR] += total(past)
    return total(spikes)


@inlined
def _lif(neuron: Any, u: Any, v: Any, place: int, got: Any, bias: Any) -> Any:
    """Returns the spikes, lanes that are not 0 for the active neurons, and the overflows."""
    before, own = load(v, place), load(bias, place)
    # A larger sum could wrap round 32 bits to a current that looks sound.
    got = where(got > _MOST_SUM, _MOST_SUM, where(got < -_MOST_SUM, -_MOST_SUM, got))
    current, after, cleared, overflows = step(neuron, load(u, place), before, got, own)
    store(u, place, current)
    store(v, place, after)
    return where(cleared, neuron.fires, 0), before | current | own, overflows


@inlined
def _graded(model: int, threshold: int, u: Any, v: Any, place: int, got: Any, bias: Any) -> Any:
    """`arithmetic.graded_step` on a tile. Returns the values, the same active lanes, and what must fit 24 bits."""
    out = held = lively = got
    if model > LIF:
        out = held = load(u, place) + got
        store(u, place, held)
        before, own = load(v, place), load(bias, place)
        lively = got | held | before | own
        if model == SIGMA_DELTA:
            change = where(held + own > 0, held + own, 0) - before
            change = where(magnitude(change) < threshold, 0, change)
            store(v, place, before + change)
            out = change >> SCALE_BITS
    elif model != PASSING:
        out = where((got if model == RELU else magnitude(got)) > threshold, got, 0)
    return out, lively, held
