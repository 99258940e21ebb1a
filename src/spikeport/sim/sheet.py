"""Between lists of spikes and dense arrays. A `Sheet` is one that a back end writes a layer's spikes into."""

import math
from typing import NamedTuple

import numpy as np

from spikeport.core.kernels.jit import lean_kernel
from spikeport.core.kernels.lanes import LANES, at, lowest_bit, set_items
from spikeport.core.spikes import Spikes
from spikeport.sim.event_train import counted
from spikeport.sim.graph import Port

_ONES = np.empty(0, np.int32)
"""Stands for the values of binary spikes."""


class Sheet(NamedTuple):
    """`steps` is blank, of shape (steps, neurons). Its first step is on tick `shift`, and each takes `period` ticks."""

    steps: np.ndarray
    shift: int
    period: int

    def after(self, ticks: int) -> "Sheet":
        """The same, for spikes that begin this much later."""
        return Sheet(self.steps, self.shift - ticks, self.period)

    def meeting(self, ticks: int) -> tuple[slice, np.ndarray]:
        """Those of so many ticks that are steps, and their rows."""
        first = max(-(self.shift // self.period), 0)
        start = self.shift + first * self.period
        rows = self.steps[first : first + len(range(start, ticks, self.period))]
        return slice(start, start + len(rows) * self.period, self.period), rows

    def mark(self, spikes: Spikes) -> None:
        spikes = counted(spikes)
        ticks, rows = self.meeting(spikes.ticks)
        values = _ONES if spikes.values is None else spikes.values
        _mark(spikes.starts, spikes.index, values, ticks.start, self.period, rows)


def spikes_for(port: Port, steps: np.ndarray) -> Spikes:
    """`Spikes.from_dense`, but quicker, for an array whose last axes are the port's. Its values are checked."""
    size = math.prod(port.shape)
    flags = np.empty(steps.size + LANES, np.bool_)
    count = np.count_nonzero(np.not_equal(steps, steps.dtype.type(0), out=flags[: steps.size].reshape(steps.shape)))
    starts, index = np.zeros(steps.size // size + 1, np.int64), np.empty(count, np.int32)
    places = np.empty(count, np.int64)
    _list(flags.view(np.int8), size, starts, index, places)
    return Spikes(port.shape, starts, index, port.values(steps.take(places)) if port.graded else None)


@lean_kernel
def _list(flags: np.ndarray, size: int, starts: np.ndarray, index: np.ndarray, places: np.ndarray) -> None:
    count = 0
    for step in range(len(starts) - 1):
        first, stop = step * size, (step + 1) * size
        for chunk in range(first, stop, LANES):
            word = set_items(flags, chunk, stop)
            while word:
                place = chunk + lowest_bit(word)
                word &= word - 1
                index[at(count)], places[at(count)] = place - first, place
                count += 1
        starts[step + 1] = count


@lean_kernel
def _mark(starts: np.ndarray, index: np.ndarray, values: np.ndarray, first: int, period: int, rows: np.ndarray) -> None:
    for step in range(len(rows)):
        row, t = rows[step], first + step * period
        for i in range(starts[t], starts[t + 1]):
            row[at(index[at(i)])] = values[at(i)] if len(values) else 1
