"""Convolution in plain numpy, on arrays of shape (..., channels, height, width)."""

from typing import NamedTuple

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from spikeport.core.spikes import Pair
from spikeport.net.limits import check_weights


class Footprint(NamedTuple):
    """What one output of a convolution or a pooling sees. Pairs are (y, x)."""

    kernel: Pair
    stride: Pair = (1, 1)
    padding: Pair = (0, 0)
    dilation: Pair = (1, 1)

    @property
    def span(self) -> tuple[int, ...]:
        return tuple((side - 1) * gap + 1 for side, gap in zip(self.kernel, self.dilation, strict=True))

    def size(self, source: tuple[int, ...]) -> tuple[int, ...]:
        """The output's rows and columns, from the input's."""
        sides = zip(source, self.span, self.stride, self.padding, strict=True)
        return tuple((side + 2 * pad - span) // step + 1 for side, span, step, pad in sides)

    def windows(self, x: np.ndarray) -> np.ndarray:
        """Shape (..., rows, columns, kernel rows, kernel columns). The channels come last in memory."""
        (top, left), (down, across), (y_gap, x_gap) = self.padding, self.stride, self.dilation
        *lead, channels, height, width = x.shape
        padded = x
        if top or left or x.strides[-3] != x.itemsize:
            room = np.zeros((*lead, height + 2 * top, width + 2 * left, channels), x.dtype)
            padded = np.moveaxis(room, -1, -3)
            padded[..., top : top + height, left : left + width] = x
        return sliding_window_view(padded, self.span, (-2, -1))[..., ::down, ::across, ::y_gap, ::x_gap]  # type: ignore[call-overload, unused-ignore]


def correlate(x: np.ndarray, weight: np.ndarray, footprint: Footprint, groups: int = 1) -> np.ndarray:
    """torch's `conv2d` with no bias, for a batch (samples, channels, height, width)."""
    windows, (outputs, inputs) = footprint.windows(x), weight.shape[:2]
    by_group = windows.reshape(len(x), groups, inputs, *windows.shape[2:]).transpose(1, 0, 3, 4, 5, 6, 2)
    kernels = weight.reshape(groups, -1, *weight.shape[1:]).transpose(0, 3, 4, 2, 1)
    sums = by_group.reshape(groups, -1, weight[0].size) @ kernels.reshape(groups, weight[0].size, -1)
    return sums.swapaxes(0, 1).reshape(len(x), *windows.shape[2:4], outputs).transpose(0, 3, 1, 2)


def merge_groups(where: str, weight: np.ndarray, groups: int, fewer: int = 1) -> np.ndarray:
    """A kernel of `groups` groups as one of `fewer`, with zeros where groups did not meet."""
    merged = groups // fewer
    if merged == 1:
        return weight
    check_weights(where, weight.size * merged)
    wide = np.zeros((fewer, merged, len(weight) // groups, merged, *weight.shape[1:]), weight.dtype)
    for number in range(merged):
        wide[:, number, :, number] = weight.reshape(fewer, merged, -1, *weight.shape[1:])[:, number]
    return wide.reshape(len(weight), -1, *weight.shape[2:])
