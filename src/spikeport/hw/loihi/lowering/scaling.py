"""The scale that a LIF's weights, bias and threshold share, chosen so that nothing is clipped."""

import math
from dataclasses import dataclass

import numpy as np

from spikeport.core.errors import LimitError
from spikeport.hw.loihi.arithmetic import (
    BIAS_RANGE,
    HALF_RANGE,
    SCALE_BITS,
    WEIGHT_RANGE,
    du_keeping,
    dv_keeping,
    kept,
    round_weights,
)
from spikeport.hw.loihi.lava.needs import MAX_CONV_FIELD
from spikeport.hw.loihi.limits import fits_accumulator, sum_range
from spikeport.hw.loihi.netx_write import BIAS_EXP
from spikeport.net.folding import Kernel, Linear

READOUT_ERROR = 0.01
"""The relative error of its weights that a readout may take on, to keep its potential in range on any input."""
MAX_SCALE = 2**14
"""Leaves the 24-bit state room for 8 thresholds either side of zero."""
VALUE_SCALE = 256
"""Bias units to a threshold, in a layer that is driven by values. They may reach 16 thresholds."""
_PLAIN_SCALE = 1024
"""With no weights to round. The accumulator then holds 32 thresholds."""
_BUSY, _LONG = 0.1, 500
"""The share of its sources that fire on a tick, and the ticks of a recording, for which a membrane gets room."""
_SAMPLE, _SCALES_AT_ONCE = 1024, 32


@dataclass(frozen=True, eq=False)
class RealLayer:
    """Each tick, `u = current_kept * u + inputs` and `v = voltage_kept * v + u + bias`. It fires if `v > 1`."""

    name: str
    current_kept: float
    voltage_kept: float
    bias: np.ndarray
    ways: list[Linear]
    fires: bool
    in_current: bool
    """Whether `u` holds the membrane, and so wraps round where `v` would saturate."""


def grouped(linear: Linear) -> tuple[np.ndarray, int]:
    """The weights in as many groups as their zeros allow."""
    if not isinstance(linear.weights, Kernel):
        return np.asarray(linear.weights), 1
    weight = linear.weights.weight
    common, used = math.gcd(*weight.shape[:2]), np.count_nonzero(weight)
    for groups in range(min(common, MAX_CONV_FIELD), 1, -1):
        if common % groups == 0:
            blocks = weight.reshape(groups, len(weight) // groups, groups, -1, *weight.shape[2:])
            diagonal = blocks[range(groups), :, range(groups)]
            if np.count_nonzero(diagonal) == used:
                return diagonal.reshape(len(weight), *diagonal.shape[2:]), groups
    return weight, 1


def choose_scale(layer: RealLayer, skips: list[np.ndarray]) -> float:
    """Chip units to a threshold: the finest that fits, unless a coarser one holds the weights far better.

    `skips` are the weights of one-to-one synapses that carry binary spikes.
    """
    if not layer.ways:
        return _PLAIN_SCALE // (4 if layer.in_current else 1)
    weights = [grouped(way)[0] for way in layer.ways]
    matrices = [weight.reshape(len(weight), -1) for weight in weights]
    matrices += [np.broadcast_to(skip, len(weights[0]))[:, None] for skip in skips]
    reach = max(
        *(max(weight.max() / WEIGHT_RANGE[1], weight.min() / WEIGHT_RANGE[0]) for weight in weights),
        np.abs(layer.bias).max() / BIAS_RANGE[1],
        1 / MAX_SCALE,
    )
    if reach > 1 and layer.fires:
        raise LimitError(
            f"layer {layer.name}: a weight or bias is over {WEIGHT_RANGE[1]} times the threshold, so one scale cannot "
            "hold both; check --tick, or clip the weights"
        )
    top = math.floor(1 / reach + 1e-6) or 1 / reach
    if layer.in_current:
        top = min(top, max(_unwrapped_scale(layer, matrices), math.ceil(top / 4)))
    while top > 1 and not _safe(matrices, top):
        top = math.floor(top * 0.9)
    if top <= 1:
        return top
    # Weights that were trained on a grid, or exported from a chip, are exact at some scale in the top octave.
    sample = np.concatenate([(used := weight[weight != 0])[:: used.size // _SAMPLE + 1] for weight in weights])

    def finest(top: int) -> tuple[int, float]:
        scales, (first,) = np.arange(top, top // 2, -1), _errors(sample, np.array([top]))
        # Part of the sample is enough to rule most of them out.
        scales = scales[_errors(sample[: 2 * len(sample) // 5], scales) < first / 2]
        errors = _errors(sample, scales)
        if len(scales) and errors.min() < first / 2 and _safe(matrices, best := int(scales[errors.argmin()])):
            return best, errors.min()
        return top, first

    if not layer.fires and 1 <= (bounded := _bounded_scale(layer, weights)) < top:
        scale, error = finest(int(bounded))
        if error <= READOUT_ERROR * np.linalg.norm(sample):
            return scale
    return finest(int(top))[0]


def _errors(weights: np.ndarray, scales: np.ndarray) -> np.ndarray:
    """The norm of what rounding takes from the weights at each scale."""
    parts = [np.zeros(0)]
    for first in range(0, len(scales), _SCALES_AT_ONCE):
        some = scales[first : first + _SCALES_AT_ONCE, None]
        parts.append(np.linalg.norm(round_weights(weights * some) / some - weights, axis=1))
    return np.concatenate(parts)


def _bounded_scale(layer: RealLayer, weights: list[np.ndarray]) -> float:
    """The largest scale at which no input takes a readout's state out of range. Without a leak, just its current."""
    low, high = sum_range(weight.reshape(len(weight), -1) for weight in weights)
    most = max(-low, high) / (1 - kept(du_keeping(layer.current_kept) + 1))
    if dv := dv_keeping(layer.voltage_kept):
        most = (most + np.abs(layer.bias).max()) / (1 - kept(dv))
    # The margin is for rounding.
    return 0.95 * (HALF_RANGE >> SCALE_BITS) / most if most else math.inf


def _unwrapped_scale(layer: RealLayer, matrices: list[np.ndarray]) -> int:
    """The largest scale at which an inhibited neuron's current stays in range, on a busy but not extreme input."""
    rows = np.concatenate(matrices, axis=1)
    drive = max(-rows.sum(axis=1).min(), 0) * _BUSY + np.linalg.norm(rows, axis=1).max() * math.sqrt(_BUSY)
    return math.floor((HALF_RANGE >> SCALE_BITS) * max(1 - layer.current_kept, 1 / _LONG) / max(drive, 1e-9))


def _safe(matrices: list[np.ndarray], scale: float) -> bool:
    return fits_accumulator(*sum_range(round_weights(matrix * scale) for matrix in matrices))


def held_bias(bias: np.ndarray) -> tuple[np.ndarray, int]:
    """Mantissas and their exponent. It is NetX's exponent if that is fine enough, so that NetX can hold the layer."""
    bias = bias.ravel()[0] if np.ptp(bias) == 0 else bias
    if np.linalg.norm(np.rint(bias) - bias) <= 0.01 * np.linalg.norm(bias):
        return np.rint(bias), BIAS_EXP
    exponent = next((e for e in range(BIAS_EXP) if np.abs(bias).max() * 2 ** (BIAS_EXP - e) <= BIAS_RANGE[1]), BIAS_EXP)
    return np.rint(bias * 2 ** (BIAS_EXP - exponent)), exponent
