"""A conv as tables of windows: what the source's bits add to a whole tile of the target.

A tile hears one run of bits in each of a few lines of the source. The run is cut into groups, and the table holds the
tile's summed weights for each pattern that a group can show. Tiles that begin at the same channel share their tables.
"""

import math
from itertools import product
from typing import NamedTuple

import numpy as np

from spikeport.core.kernels.lanes import LANES
from spikeport.hw.graph import Conv
from spikeport.hw.loihi.fast.patches import pattern_sums
from spikeport.hw.loihi.fast.raster import Layout

WINDOW = np.dtype([(name, np.int64) for name in ("tile", "line", "bit", "bits", "weights")])
"""A part of a run: the first tile of a row that hears it, its line and first bit, its length, and its table."""

LARGE, SMALL = 6, 4
"""The bits in a group."""
MOST_GROUPS = 8
"""In a window."""
_TABLE_SIZE = 2**19
"""The weights that the second cache holds."""
_WINDOW_COST = 4
_USES = 4
"""Large groups pay where a tick reads each entry of their tables about this often."""


class Windows(NamedTuple):
    group: int
    """The bits in a group."""
    period: int
    advance: int
    """`period` tiles further on, a window lies `advance` bits further on."""
    windows: np.ndarray
    table: np.ndarray
    """For each window: (group, pattern, lane)."""
    cost: float
    """The time that the average tile takes, in look-ups."""


class Hearing:
    """The run of neurons that a tile hears in each line of the source, for the tiles of one period."""

    def __init__(self, conv: Conv, target: Layout) -> None:
        outputs, inputs, _, width = conv.weight.shape
        channels, self._weight = inputs * conv.groups, conv.weight
        self.period = outputs // math.gcd(outputs, LANES)
        self.advance = self.period * LANES // outputs * conv.stride[1] * channels
        """`period` tiles further on, a run lies this many neurons further on."""
        x, self._output = np.divmod(np.arange(min(self.period, target.line_words) * LANES).reshape(-1, LANES), outputs)
        begins = (x * conv.stride[1] - conv.padding[1]) * channels + self._output // (outputs // conv.groups) * inputs
        self.firsts = begins.min(axis=1)
        self._begins = begins - self.firsts[:, None]
        self._taps = np.arange(inputs)[:, None] + np.arange(width) * conv.dilation[1] * channels
        self.lengths = self._begins.max(axis=1) + self._taps[-1, -1] + 1

    def groups(self, size: int) -> int:
        """How many groups of this size all runs have."""
        return self._weight.shape[2] * int((-(-self.lengths // size)).sum())

    def weights(self, tile: int, group: int) -> np.ndarray:
        """(row of the kernel, place in the run, lane), in whole groups."""
        singles = np.zeros((self._weight.shape[2], -(-self.lengths[tile] // group) * group, LANES), np.int16)
        places = self._begins[tile][:, None, None] + self._taps
        singles[:, places, np.arange(LANES)[:, None, None]] = self._weight[self._output[tile]].transpose(2, 0, 1, 3)
        return singles


def windows(conv: Conv, target: Layout) -> Windows | None:
    """None if the tables would not stay in cache."""
    heard = Hearing(conv, target)
    fitting = [group for group in (LARGE, SMALL) if heard.groups(group) * LANES << group <= _TABLE_SIZE]
    if not fitting:
        return None
    group = fitting[0] if target.words >= len(heard.firsts) * _USES << LARGE else SMALL
    rows, tables, size, most = [], [], 0, MOST_GROUPS * group
    for tile, (first, length) in enumerate(zip(heard.firsts.tolist(), heard.lengths.tolist(), strict=True)):
        singles = heard.weights(tile, group)
        for row, bit in product(range(len(singles)), range(0, length, most)):
            part = singles[row, bit : bit + most]
            rows.append((tile, row * conv.dilation[0], first + bit, len(part), size))
            tables.append(pattern_sums(part.reshape(1, -1, group, LANES)).ravel())
            size += len(tables[-1])
    cost = (heard.groups(group) + _WINDOW_COST * len(rows)) / len(heard.firsts)
    return Windows(group, heard.period, heard.advance, np.array(rows, WINDOW), np.concatenate(tables), cost)
