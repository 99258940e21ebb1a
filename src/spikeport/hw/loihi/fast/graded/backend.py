"""The `fast` back end for a graph whose spikes cannot all be bits."""

import math
from collections.abc import Sequence
from typing import Any
from weakref import WeakKeyDictionary

import numpy as np

from spikeport.core.errors import LimitError
from spikeport.core.kernels.lanes import LANES, aligned_zeros
from spikeport.core.spikes import Spikes
from spikeport.hw.graph import Graph, OneToOne, Population
from spikeport.hw.loihi.arithmetic import SCALE_BITS
from spikeport.hw.loihi.fast.backend import WRAPPED, FastBackend
from spikeport.hw.loihi.fast.graded import kernel
from spikeport.hw.loihi.fast.graded.links import channels_last
from spikeport.hw.loihi.fast.graded.tables import Tables, tabulate
from spikeport.hw.loihi.fast.op_counter import OpCounter
from spikeport.sim.backend import Backend, BatchBackend, Feed, State
from spikeport.sim.counters import ChipCounts
from spikeport.sim.feeds import feed_window

_TABLES: WeakKeyDictionary[Graph, Tables] = WeakKeyDictionary()
"""Shared by all back ends that run one graph."""


def is_plain(graph: Graph) -> bool:
    """Whether `FastBackend` runs it."""
    return not graph.graded and not any(isinstance(link, OneToOne) for link in graph.projections)


def fast_backend(graph: Graph, record: Sequence[str] | None = None) -> Backend:
    return (FastBackend if is_plain(graph) else GradedBackend)(graph, record)


class GradedBackend(BatchBackend):
    graph: Graph

    def __init__(self, graph: Graph, record: Sequence[str] | None = None) -> None:
        super().__init__(graph, record)
        if graph not in _TABLES:
            _TABLES[graph] = tabulate(graph)
        self._tables, self._shapes = _TABLES[graph], graph.shapes
        layers = self._layers = self._tables.layers.copy()
        self._numbers = {name: number for number, name in enumerate(self._shapes)}
        self._firsts = dict(zip(self._shapes, (layers["first"] * LANES).tolist(), strict=True))
        size = (layers["tiles"].sum() + 1) * LANES
        self._state = tuple(aligned_zeros(size, np.int32) for _ in range(6))
        """`u`, `v`, the sums, the biases, each neuron's spikes since they were last counted, and the first `v`."""
        kept, terms = self._tables.history_tiles, kernel.TERM_FIELDS * layers["link_count"].max()
        self._history = aligned_zeros(kept * LANES, np.int32), np.zeros(layers["memory"].sum(), np.int64)
        self._scratch = np.zeros(terms, np.int64), np.zeros(self._tables.image_bytes, np.int8)
        self._tallies = np.zeros((len(layers), 5), np.int64)
        self._counter: OpCounter | None = None
        self._indices: dict[str, np.ndarray] = {}
        """For each place of a recorded layer, its neuron."""
        self._places = np.zeros(size, np.int32)
        """The reverse, for the inputs."""
        for port in graph.inputs:
            self._of(self._places, port.name)[channels_last(_indices(port.shape))] = _indices(port.shape).ravel()
        for pop in graph.populations:
            if pop.bias.any():
                self._set_bias(pop, pop.neuron_bias())
            if pop.start.any():
                self._view(self._state[5], pop.name)[:] = pop.neuron_start()
        self._driving = {port.name: graph.population(port.drives) for port in graph.inputs if port.drives}
        self.follow(())
        self.reset()

    def reset(self) -> None:
        kernel.rest(self._layers, self._state, self._history[1])
        self._state[4].fill(0)
        self._tallies.fill(0)
        self._ticks = self._counted = 0
        if self._counter:
            self._counter.reset()

    def run_samples(self, spikes: Spikes, ticks: int) -> dict[str, Spikes]:
        return self._run({self.graph.inputs[0].name: spikes}, spikes.ticks, ticks)

    def state(self, name: str) -> State:
        return State(*(self._view(values, self.graph.population(name).name).copy() for values in self._state[:2]))

    def follow(self, names: Sequence[str]) -> dict[str, list[State]]:
        self._followed: dict[str, list[State]] = {name: [] for name in names}
        own = (self._layers[self._numbers[name]] for name in names)
        self._followed_tiles = [np.arange(layer["first"], layer["first"] + layer["tiles"]) for layer in own]
        return self._followed

    def counts(self) -> ChipCounts:
        return self._count().counts(self.tallied(kernel.OVERFLOWS), self.tallied(kernel.ACTIVE))

    def operations(self) -> tuple[int, int]:
        return self._count().synops, 0

    def tallied(self, column: int) -> dict[str, int]:
        return dict(zip(self._shapes, self._tallies[:, column].tolist(), strict=True))

    def check(self) -> None:
        for name, wraps in self.tallied(kernel.WRAPS).items():
            if wraps and name in self.graph.graded:
                raise LimitError(
                    f"layer {name}: its value passed the chip's 24 bits, so its output is wrong; "
                    "train it with more leak or a floor, or cut the recording into shorter ones"
                )
            if wraps:
                raise LimitError(WRAPPED.format(name))

    def _count(self) -> OpCounter:
        """The counter, up to date. Its tables are built only if it is asked for."""
        totals, self._counter = self._state[4], self._counter or OpCounter(self.graph)
        fired = {name: self._of(totals, name) for name in self._shapes}
        self._counter.add_totals(fired, self.tallied(kernel.SPIKES), self._ticks - self._counted)
        self._tallies[:, kernel.SPIKES] = 0
        totals.fill(0)
        self._counted = self._ticks
        return self._counter

    def _of(self, values: np.ndarray, name: str) -> np.ndarray:
        """A row from where a layer begins."""
        return values[self._firsts[name] :]

    def _view(self, values: np.ndarray, name: str) -> np.ndarray:
        """A layer's part of a row, in its own shape."""
        return _in_shape(self._of(values, name), self._shapes[name])

    def _set_bias(self, pop: Population, mantissas: np.ndarray) -> None:
        self._view(self._state[3], pop.name)[:] = mantissas << pop.bias_exp + SCALE_BITS * pop.graded

    def _advance(self, feed: Feed, ticks: int) -> dict[str, Spikes]:
        if not (self._driving and ticks):
            return self._run(feed, ticks)
        parts = []
        for tick in range(ticks):
            for name, pop in self._driving.items():
                self._set_bias(pop, np.asarray(feed[name])[tick])
            parts.append(self._run(feed_window(feed, tick, tick + 1), 1))
        return {name: Spikes.join([part[name] for part in parts]) for name in self.record}

    def _run(self, feed: Feed, ticks: int, length: int = 0) -> dict[str, Spikes]:
        if self._indices.keys() != set(self.record):
            self._indices = {
                name: channels_last(_indices(shape)) for name, shape in self._shapes.items() if name in self.record
            }
            self._layers["record"] = -1
            self._layers["record"][[self._numbers[name] for name in self._indices]] = range(len(self._indices))
        ends, room = np.zeros((ticks, len(self._indices)), np.int64), 2 * sum(map(len, self._indices.values()))
        listed = np.empty((2, room + 2 * LANES * len(self._indices) + 8 * ticks), np.int32)
        fixed: Any = (self._layers, self._tables.links, self._tables.arrays, self._state, self._history)
        fixed += (self._scratch, self._tallies, self._fed(feed, ticks))
        tiles, t = np.concatenate([np.empty(0, np.int64), *self._followed_tiles]), 0
        copies = np.empty((ticks, 2, len(tiles) * LANES), np.int32)
        advance: Any = kernel.advance
        while (t := advance(*fixed, (ends, *listed), (tiles, copies), self._ticks, length, t)) < ticks:
            listed = np.concatenate([listed, np.empty_like(listed)], axis=1)
        for (name, states), followed in zip(self._followed.items(), self._followed_tiles, strict=True):
            states += map(State._make, _in_shape(copies, self._shapes[name]))
            copies = copies[..., len(followed) * LANES :]
        self._ticks += ticks
        # Each layer's part of each tick stands as a tick here.
        mixed = Spikes((), np.concatenate([np.zeros(1, np.int64), ends.ravel()]), *listed)
        found = {}
        for column, name in enumerate(self._indices):
            own = mixed.at(np.arange(column, ends.size, len(self._indices)))
            values = own.values if name in self.graph.graded else None
            found[name] = Spikes(self._shapes[name], own.starts, self._indices[name][own.index], values)
        return {name: found[name] for name in self.record}

    def _fed(self, feed: Feed, ticks: int) -> tuple[np.ndarray, ...]:
        given = (feed[port.name] for port in self.graph.inputs)
        parts = [data if isinstance(data, Spikes) else Spikes.silent((), ticks) for data in given]
        spikes = Spikes.join(parts) if len(parts) > 1 else parts[0]
        # Numba would compile the kernel again for an array that is read-only or has gaps.
        arrays = (np.require(array, requirements=["C", "W"]) for array in (spikes.starts, spikes.index, spikes.grades))
        return *arrays, self._places


def _in_shape(rows: np.ndarray, shape: tuple[int, ...]) -> np.ndarray:
    """A view of the layer with which the last axis begins."""
    own = rows[..., : math.prod(shape)]
    return own if len(shape) == 1 else np.moveaxis(own.reshape(*rows.shape[:-1], *shape[1:], shape[0]), -1, -3)


def _indices(shape: tuple[int, ...]) -> np.ndarray:
    return np.arange(math.prod(shape), dtype=np.int32).reshape(shape)
