"""One population for the grid kernel, cut into strips of rows. A strip stays in cache, and threads share them out."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any
from weakref import WeakKeyDictionary

import numpy as np

from spikeport.core.kernels.lanes import LANES, aligned_zeros
from spikeport.hw.graph import Graph, OneToOne, Population, Projection
from spikeport.hw.loihi.fast import grid
from spikeport.hw.loihi.fast.boxes import room_for_counts
from spikeport.hw.loihi.fast.neuron import WRAP, Neuron, largest_sum
from spikeport.hw.loihi.fast.planes import parts
from spikeport.hw.loihi.fast.raster import Layout
from spikeport.hw.loihi.fast.scatter import RING
from spikeport.hw.loihi.fast.wiring import Wiring, wire
from spikeport.sim.backend import State

_NEURONS_A_STRIP = 2**15
"""Their state and sums take a third of a megabyte."""
_NEURONS_A_THREAD = 2048
"""Fewer neurons than this do not pay for a thread."""

_WIRINGS: WeakKeyDictionary[Graph, dict[tuple[str, int], Wiring]] = WeakKeyDictionary()
"""Shared by all back ends that run one graph, as for the samples of a batch."""

Mapper = Callable[..., Iterable[Any]]


class GridLayer:
    def __init__(self, graph: Graph, population: Population, layouts: Mapping[str, Layout], threads: int) -> None:
        self.population = population
        self.driver = next((port.name for port in graph.inputs if port.drives == population.name), None)
        known, self._parts = _WIRINGS.setdefault(graph, {}), []
        for number, (part, layout, links) in enumerate(parts(graph, population, layouts)):
            key, projections = (population.name, number), [link for link, _ in links]
            if key not in known:
                known[key] = wire([(link, source) for link, source in links if not isinstance(link, OneToOne)], layout)
            self._parts.append(_Part(part, layout, projections, known[key], self.driver is not None, threads))
        self.overflows, self.wrapped = 0, False

    def advance(self, raster: np.ndarray, drive: np.ndarray | None, mapper: Mapper) -> None:
        """Fill this layer's words in every row of `raster` but the first."""
        calls = zip(*(part.calls(raster, drive) for part in self._parts), strict=True)
        overflows = sum(mapper(lambda share: sum(grid.advance(*call) for call in share), list(calls)))
        self.overflows += overflows % WRAP
        self.wrapped |= overflows >= WRAP

    @property
    def active_updates(self) -> int:
        return sum(part.active_updates for part in self._parts)

    def state(self) -> State:
        states = [part.state() for part in self._parts]
        return states[0] if len(states) == 1 else State(*map(np.concatenate, zip(*states, strict=True)))

    def reset(self) -> None:
        for part in self._parts:
            part.reset()
        self.overflows, self.wrapped = 0, False


class _Part:
    """A population or one plane of it: its state, and the kernel's arguments."""

    def __init__(
        self,
        population: Population,
        layout: Layout,
        projections: Sequence[Projection],
        wiring: Wiring,
        driven: bool,
        threads: int,
    ) -> None:
        self.population, self.layout, self._wiring = population, layout, wiring
        most, size = largest_sum(projections), layout.words * LANES
        self._neuron = Neuron.of(population, most)
        self._geometry = (layout.first, layout.line_words, int(driven))
        self._u, self._v = aligned_zeros(size, np.int32), aligned_zeros(size, np.int32)
        self._awake, self._active = np.zeros((2, layout.words + LANES), np.int8)
        # The places of a line that hold no neuron must have no bias.
        uniform = not population.bias.any() or (population.bias.size == 1 and layout.line % LANES == 0)
        self._bias = (
            np.full((1, LANES), population.bias.flat[0] << population.bias_exp, np.int32)
            if uniform
            else self._biases(population.neuron_bias()[None])
        )
        self._ring = np.zeros((RING, size) if self._wiring.routes["delays"].any() else (0, 0), np.int32)

        # Strips run many ticks without meeting, so they cannot feed each other.
        alone = any(projection.source == population.name for projection in projections)
        shares = 1 if alone else max(1, min(threads, layout.image[1], size // _NEURONS_A_THREAD))
        count = 1 if alone else min(layout.image[1], -(-size // (_NEURONS_A_STRIP * shares)) * shares)
        edges = np.arange(count + 1) * layout.image[1] // count
        strips, narrow = np.stack([edges[:-1], edges[1:]], axis=1), most < 2**15
        rows, kind = int(np.diff(edges).max()), np.int16 if narrow else np.int32
        self._tallies = np.zeros((shares, count, 8), np.int64)  # a cache line each
        self._shares: list[tuple[Any, ...]] = []
        for share in range(shares):
            rooms = aligned_zeros(rows * layout.line_words * LANES, kind), room_for_counts(wiring.routes, rows)
            self._shares.append((*rooms, strips[share::shares].copy(), self._tallies[share]))
        self._start = layout.arranged(population.neuron_start()[None]).ravel() if population.start.any() else None
        self._ticks, self._stale = 0, False
        self.reset()

    def calls(self, raster: np.ndarray, drive: np.ndarray | None) -> list[tuple[Any, ...]]:
        """The kernel's arguments for each thread. The caller must make these calls."""
        bias = self._bias if drive is None else self._biases(drive)
        geometry, state = (*self._geometry, int(self._stale)), (self._u, self._v, self._awake, self._active)
        fixed = (raster, self._ticks, self._neuron, geometry, *self._wiring, *state, bias, self._ring)
        self._ticks, self._stale = self._ticks + len(raster) - 1, False
        return [(*fixed, *share) for share in self._shares]

    @property
    def active_updates(self) -> int:
        return int(self._tallies[..., grid.UPDATES].sum())

    def state(self) -> State:
        self._clear()
        return State(self.layout.restored(self._u), self.layout.restored(self._v))

    def reset(self) -> None:
        """The kernel clears each strip of a stale state as it comes to it, and then has it in cache."""
        if self._ticks:
            for array in (self._awake, self._active, self._tallies, self._ring):
                array.fill(0)
            self._stale = True
        if self._start is not None:
            self._clear()
            self._v[:] = self._start
        if self._start is not None or self.population.bias.any():
            self._awake[: self.layout.words] = 1
        self._ticks = 0

    def _clear(self) -> None:
        if self._stale:
            self._u[:], self._v[:], self._stale = 0, 0, False

    def _biases(self, mantissas: np.ndarray) -> np.ndarray:
        return self.layout.arranged(mantissas << self.population.bias_exp).reshape(len(mantissas), len(self._u))
