"""Three ways in which a conv or dense link adds graded spikes to its target. Their number decides which is taken."""

from typing import Any

from spikeport.core.kernels.jit import inlined
from spikeport.core.kernels.lanes import LANES, at, bits, flagged, load, lowest_bit, spread, store, where
from spikeport.core.kernels.products import MOST_BYTE, add_dots, add_eight

BLOCK = 4
"""The tiles that share one reading of the weights."""


@inlined
def deliver(link: Any, row: int, tiles: int, count: int, tables: Any, sent: Any, image: Any, sums: Any) -> None:
    """`count` spikes lie in the `tiles` from `row` of `sent`. `image` has room for them as bytes."""
    if count > link.dots_from and _as_bytes(link, row, sent, image):
        _dots(link, tables, image, sums)
    elif count > link.sweeps_from:
        _sweep(link, row, tables, sent, sums)
    else:
        _scatter(link, row, tiles, tables, sent, sums)


@inlined
def _as_bytes(link: Any, row: int, sent: Any, image: Any) -> bool:
    """Copy the source into its padded picture. Returns whether all values fit."""
    line, pitch, first, seen = link.channels * link.width, link.pitch, link.image, spread(0)
    for y in range(link.source_height):
        for i in range(0, line, LANES):
            values = where(flagged((1 << min(line - i, LANES)) - 1), load(sent, row * LANES + y * line + i), 0)
            store(image, first + y * pitch + i, values)
            seen = seen | values
    return not bits(seen & ~MOST_BYTE != 0)


@inlined
def _dots(link: Any, tables: Any, image: Any, sums: Any) -> None:
    """Each tile sums all that it hears, four bytes at a time and with no branch on any spike."""
    factors, phases, taps, spots = tables[1], tables[4], tables[5], tables[6]
    for number in range(link.phases, link.phases + link.phase_count):
        phase = phases[at(number)]
        first, stop, weights = phase.taps, phase.taps + phase.tap_count, phase.factors - phase.taps * LANES
        for spot in range(phase.spots, phase.spots + phase.spot_count, BLOCK):
            a, b, c, d = spots[at(spot)], spots[at(spot + 1)], spots[at(spot + 2)], spots[at(spot + 3)]
            to_a = to_b = to_c = to_d = spread(0)
            for tap in range(first, stop):
                offset, quads = taps[at(tap)], load(factors, weights + tap * LANES)
                to_a = add_dots(to_a, image, a.source + offset, quads)
                to_b = add_dots(to_b, image, b.source + offset, quads)
                to_c = add_dots(to_c, image, c.source + offset, quads)
                to_d = add_dots(to_d, image, d.source + offset, quads)
            _add_twice(sums, a, to_a)
            _add_twice(sums, b, to_b)
            _add_twice(sums, c, to_c)
            _add_twice(sums, d, to_d)


@inlined
def _add_twice(sums: Any, spot: Any, halves: Any) -> None:
    place = spot.target
    store(sums, place, load(sums, place) + where(flagged(spot.lanes), halves + halves, 0))


@inlined
def _sweep(link: Any, row: int, tables: Any, sent: Any, sums: Any) -> None:
    """A conv that keeps its channels apart, one tap and eight channels at a time."""
    factors, sweeps, channels, line = tables[1], tables[3], link.channels, link.line
    down, across = link.stride_y * link.width * channels, link.stride_x * channels
    for number in range(link.sweeps, link.sweeps + link.sweep_count):
        sweep = sweeps[at(number)]
        source, target, columns, own = row * LANES + sweep.source, sweep.target, sweep.columns, sweep.factors
        for y in range(sweep.rows):
            for x in range(columns):
                add_eight(sums, target + y * line + x * channels, sent, source + y * down + x * across, factors, own)


@inlined
def _scatter(link: Any, row: int, tiles: int, tables: Any, sent: Any, sums: Any) -> None:
    """Each spike adds its value times a patch of weights: some rows of the target, each one run of its line."""
    weights, landings = tables[0], tables[2]
    channels, width, run, line, rows, delays = link.channels, link.width, link.run, link.line, link.rows, link.delays
    for tile in range(tiles):
        word = bits(load(sent, (row + tile) * LANES) != 0)
        while word:
            place = tile * LANES + lowest_bit(word)
            word &= word - 1
            value, site = sent[at(row * LANES + place)], place * link.by_channels >> link.channels_shift
            y = site * link.by_width >> link.width_shift
            down, across = landings[at(link.downs + y)], landings[at(link.acrosses + site - y * width)]
            patch = link.weights + (place - site * channels) * link.patches + down.weights + across.weights
            low, high = max(-across.first, 0), min(line - across.first, run)
            for slot in range(max(-down.first, 0), min(link.height - down.first, rows)):
                target, source = link.first * LANES + (down.first + slot) * line + across.first, patch + slot * run
                for i in range(low, high, LANES):
                    lanes = (1 << min(high - i, LANES)) - 1
                    if delays:
                        lanes &= ~bits(load(weights, source + delays + i) != link.delay)
                    added = where(flagged(lanes), load(weights, source + i) * value, 0)
                    store(sums, target + i, load(sums, target + i) + added)
