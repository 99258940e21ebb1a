"""Loihi's stock neuron, on a tile of them. It is `arithmetic.step` on vectors."""

import math
from collections.abc import Sequence
from typing import Any, NamedTuple

from spikeport.core.kernels.jit import inlined
from spikeport.core.kernels.lanes import bit_count, bits, magnitude, where
from spikeport.hw.graph import Population, Projection
from spikeport.hw.loihi.arithmetic import BIAS_RANGE, DECAY_ONE, HALF_RANGE, SCALE_BITS
from spikeport.hw.loihi.limits import input_range

Lanes = Any

WRAP = 2**32
"""Kernels return their overflows in one number, with this added for each current that wrapped."""


class Neuron(NamedTuple):
    """What a population's neurons share, and which steps of the arithmetic its weights leave no need for."""

    keep_u: int
    keep_v: int
    spare_u: int
    spare_v: int
    """The low bits of `keep` that are zero, if `_decay` then fits any state's product in 32 bits. Otherwise -1."""
    may_wrap: int
    may_overflow: int
    threshold: int
    reset_interval: int
    reset_offset: int
    fires: int

    @classmethod
    def of(cls, population: Population, most: float) -> "Neuron":
        """`most` is the `largest_sum` of the projections into it."""
        keep_u, keep_v = DECAY_ONE - population.du - 1, DECAY_ONE - population.dv
        top_u = _limit(most * 2**SCALE_BITS, keep_u)
        top_v = _limit(top_u + (-BIAS_RANGE[0] << population.bias_exp), keep_v) + int(abs(population.start).max())
        spare = _spare_bits(keep_u, top_u), _spare_bits(keep_v, min(top_v, HALF_RANGE))
        reset = population.reset_interval, population.reset_offset
        threshold = population.vth << SCALE_BITS
        may_overflow = top_v >= (HALF_RANGE if population.fires else threshold)
        return cls(
            keep_u,
            keep_v,
            *spare,
            int(top_u >= HALF_RANGE),
            int(may_overflow),
            threshold,
            *reset,
            int(population.fires),
        )


@inlined
def is_simple(neuron: Any) -> bool:
    """Whether its current is just its input, nothing can overflow, and it fires."""
    return not (neuron.keep_u or neuron.may_wrap or neuron.may_overflow) and neuron.fires > 0


@inlined
def as_simple(neuron: Any) -> Any:
    """The same neuron, with what `is_simple` found as constants. The compiler then leaves the other steps out."""
    return Neuron(0, neuron.keep_v, 0, neuron.spare_v, 0, 0, neuron.threshold, 0, 0, 1)


def largest_sum(projections: Sequence[Projection]) -> int:
    """A bound on the size of what one neuron gets on one tick."""
    low, high = input_range(projections)
    return int(max(-low, high))


def _limit(gain: float, keep: int) -> float:
    """A bound on the size of a state that gains at most this much on each tick."""
    return gain * DECAY_ONE / (DECAY_ONE - keep) + 1 if keep < DECAY_ONE else math.inf


def _spare_bits(keep: int, top: float) -> int:
    zeros = (keep & -keep or 1).bit_length() - 1
    return zeros if top * (min(keep, DECAY_ONE - keep) >> zeros or 1) < 2**31 - DECAY_ONE else -1


@inlined
def _decay(x: Lanes, keep: int, spare: int) -> Lanes:
    """`x * keep / 4096`, toward zero, with each product within 32 bits.

    It multiplies by the smaller of what is kept and what is lost. Failing that, it takes the low 12 bits apart.
    """
    if spare < 0:
        size = magnitude(x)
        size = (size >> 12) * keep + ((size & 4095) * keep >> 12)
        return where(x < 0, 0 - size, size)
    shift, whole = 12 - spare, 2 * keep > DECAY_ONE
    part = x * (keep - DECAY_ONE * whole >> spare) + (x >> 31 & (1 << shift) - 1) >> shift
    return x + part if whole else part


@inlined
def step(neuron: Any, u: Lanes, v: Lanes, synaptic: Lanes, bias: Lanes) -> Any:
    """One tick. Returns the new current and voltage, flags of the neurons above threshold, and the overflows."""
    synaptic = synaptic << SCALE_BITS
    u = free_u = _decay(u, neuron.keep_u, neuron.spare_u) + synaptic if neuron.keep_u else synaptic
    if neuron.may_wrap:
        u = where(u > HALF_RANGE, u - 2 * HALF_RANGE, where(u < 1 - HALF_RANGE, u + 2 * HALF_RANGE, u))
    v, overflows = _decay(v, neuron.keep_v, neuron.spare_v) + bias + u, 0
    if neuron.may_overflow:
        free = v
        v = where(free > HALF_RANGE - 1, HALF_RANGE - 1, free)
        v = where(v < 1 - HALF_RANGE, 1 - HALF_RANGE, v)
        wrong = (u ^ free_u) | (v ^ free) | where(v > neuron.threshold, 1 - neuron.fires, 0)
        if bits(wrong != 0):
            overflows = bit_count(bits(wrong != 0)) + WRAP * bit_count(bits(u != free_u))
    cleared = v > neuron.threshold
    return u, where(cleared, 0, v), cleared, overflows
