"""A `Net`'s convolution and pooling in float64, for a batch (samples, channels, height, width).

They are most of the time that a proof takes. Inside, and in their results, the channels come last in memory.
"""

from functools import lru_cache
from typing import Any

import numpy as np

from spikeport.core.kernels.jit import lean_kernel
from spikeport.core.kernels.lanes import at
from spikeport.net.operations import Footprint, correlate

_SPARSE = 0.1
"""With a smaller share of its input not zero, a convolution is quicker one value at a time."""


def convolved(x: np.ndarray, weight: np.ndarray, footprint: Footprint, groups: int) -> np.ndarray:
    """`correlate`, in less time for sparse spikes."""
    values = _channels_last(x)
    if np.count_nonzero(values != 0) >= _SPARSE * values.size:
        return correlate(values.transpose(0, 3, 1, 2), weight, footprint, groups)
    by_input = np.array(weight.reshape(groups, -1, *weight.shape[1:]).transpose(0, 2, 3, 4, 1), np.float64, order="C")
    sums = np.zeros((len(x), *footprint.size(x.shape[2:]), len(weight)))
    _add_patches(values, by_input.reshape(-1, *by_input.shape[2:]), *_landings(footprint, x.shape[2:]), sums)
    return sums.transpose(0, 3, 1, 2)


def pooled(x: np.ndarray, footprint: Footprint, largest: bool) -> np.ndarray:
    """Each window's sum, or its largest value."""
    out = np.full((len(x), *footprint.size(x.shape[2:]), x.shape[1]), -np.inf if largest else 0.0)
    _pool(_channels_last(x), *_landings(footprint, x.shape[2:]), largest, out)
    return out.transpose(0, 3, 1, 2)


def _channels_last(x: np.ndarray) -> np.ndarray:
    return np.require(x.transpose(0, 2, 3, 1), np.float64, ["C", "W"])


def _landings(footprint: Footprint, sides: tuple[int, ...]) -> tuple[np.ndarray, np.ndarray]:
    """For each row of the input and of the kernel, the output's row, or -1. Then the same for columns."""
    rows, columns = (_along(*axis) for axis in zip(sides, footprint.size(sides), *footprint, strict=True))
    return rows, columns


@lru_cache(maxsize=64)
def _along(side: int, size: int, kernel: int, stride: int, padding: int, gap: int) -> np.ndarray:
    place, rest = np.divmod(np.arange(side)[:, None] + padding - np.arange(kernel) * gap, stride)
    return np.where((rest == 0) & (place >= 0) & (place < size), place, -1)


@lean_kernel
def _add_patches(x: np.ndarray, weight: np.ndarray, downs: np.ndarray, acrosses: np.ndarray, out: np.ndarray) -> None:
    """`weight` is (in, rows, columns, out of a group)."""
    outputs = weight.shape[3]
    inputs = len(weight) * outputs // out.shape[3]
    for sample in range(len(x)):
        for y in range(x.shape[1]):
            for column in range(x.shape[2]):
                for channel in range(x.shape[3]):
                    value = x[sample, y, column, channel]
                    if value == 0:
                        continue
                    first = channel // inputs * outputs
                    for down in range(downs.shape[1]):
                        for across in range(acrosses.shape[1] if downs[y, down] >= 0 else 0):
                            if acrosses[column, across] >= 0:
                                sums = out[sample, at(downs[y, down]), at(acrosses[column, across])]
                                for i in range(outputs):
                                    sums[at(first + i)] += value * weight[channel, down, across, i]


@lean_kernel
def _pool(x: np.ndarray, downs: np.ndarray, acrosses: np.ndarray, largest: Any, out: np.ndarray) -> None:
    """Add each input to the outputs whose windows hold it or, if `largest`, raise them to it."""
    for sample in range(len(x)):
        for y in range(x.shape[1]):
            for down in range(downs.shape[1]):
                for column in range(x.shape[2] if downs[y, down] >= 0 else 0):
                    for across in range(acrosses.shape[1]):
                        if acrosses[column, across] >= 0:
                            values = x[sample, y, column]
                            held = out[sample, at(downs[y, down]), at(acrosses[column, across])]
                            for i in range(len(values)):
                                held[i] = max(held[i], values[i]) if largest else held[i] + values[i]
