"""A back end's spikes and states as dense arrays, for those who use the simulator as a library."""

import math
from dataclasses import dataclass

import numpy as np

from spikeport.core.axes import Axes
from spikeport.core.errors import LimitError
from spikeport.core.spikes import Shape, Spikes
from spikeport.sim.backend import Backend, BatchBackend
from spikeport.sim.counters import ChipCounts
from spikeport.sim.graph import ChipGraph
from spikeport.sim.sheet import Sheet


@dataclass(frozen=True, eq=False)
class Activity:
    """What a `Network` did. Arrays are by layer name, in the axis order of the input."""

    spikes: dict[str, np.ndarray]
    """Booleans or, for a layer that sends graded spikes, their values."""
    currents: dict[str, np.ndarray]
    """The chip's `u` after each tick, in which a weight of 1 is 64. Empty unless `states` was asked for."""
    voltages: dict[str, np.ndarray]
    """The chip's `v` after each tick's reset, in the same units. Empty unless `states` was asked for."""
    counts: ChipCounts
    """Spikes, synaptic operations, updates and overflows of every layer, summed over the samples."""
    last: str

    @property
    def output(self) -> np.ndarray:
        """The spikes of the last layer."""
        return self.spikes[self.last]


class ActivityBuffers:
    """The arrays of one call, as (N, T, *layer). A step of T is `period` ticks."""

    def __init__(self, graph: ChipGraph, names: tuple[str, ...], size: Shape, states: bool, period: int) -> None:
        self._graph, self._period = graph, period
        shapes = {name: (*size, *graph.population(name).shape) for name in names}
        self._spikes = {
            name: np.zeros(shape, np.int32 if graph.population(name).graded else np.bool_)
            for name, shape in shapes.items()
        }
        self._currents = {name: np.zeros(shape, np.int32) for name, shape in shapes.items() if states}
        self._voltages = {name: np.zeros_like(array) for name, array in self._currents.items()}

    def fill(self, chip: Backend, feed: np.ndarray, sample: int, shifts: dict[str, int], ticks: int) -> None:
        rows = {name: self._spikes[name][sample] for name in shifts}
        sheets = {
            name: Sheet(rows[name].reshape(ticks, math.prod(rows[name].shape[1:])), shift, self._period)
            for name, shift in shifts.items()
        }
        for first, block in enumerate(feed[:, None] if self._currents else [feed]):
            chip.run_into(block, {name: sheet.after(first) for name, sheet in sheets.items()})
            for name, shift in shifts.items():
                step, idle = divmod(first - shift, self._period)
                if self._currents and 0 <= step < ticks and not idle:
                    self._currents[name][sample, step], self._voltages[name][sample, step] = chip.state(name)

    def fill_batch(self, chip: BatchBackend, spikes: Spikes, samples: range, shifts: dict[str, int]) -> None:
        """The same for several samples, one after another in `spikes`, and with no states."""
        length = spikes.ticks // len(samples)
        fired = chip.run_samples(spikes, length)
        for name, shift in shifts.items():
            rows = self._spikes[name][samples.start : samples.stop]
            ticks = np.add.outer(np.arange(len(samples)) * length, np.arange(rows.shape[1]) * self._period + shift)
            Sheet(rows.reshape(ticks.size, -1), 0, 1).mark(fired[name].at(ticks.ravel()))

    def activity(self, order: Axes, counts: list[ChipCounts]) -> Activity:
        spikes, currents, voltages = (
            {name: order.outward(array) for name, array in arrays.items()}
            for arrays in (self._spikes, self._currents, self._voltages)
        )
        total = counts[0].summed(counts) if len(counts) > 1 else counts[0]
        for name in voltages:
            if total.layers[name].overflows and not self._graph.population(name).fires:
                raise LimitError(
                    f"layer {name}: its membrane potential passed the chip's range, so its values are wrong; "
                    "run fewer ticks, or give --reset-interval"
                )
        return Activity(spikes, currents, voltages, total, self._graph.outputs[-1])
