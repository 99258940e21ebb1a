"""The `fast` back end for binary spikes. Each layer runs a block of ticks before the next, so its state stays in cache.

Slot layers take and give lists of spikes. All others meet in one raster.
"""

from collections.abc import Callable, Mapping, Sequence
from graphlib import CycleError, TopologicalSorter
from typing import TypeVar

import numpy as np

from spikeport.core.errors import LimitError
from spikeport.core.kernels.lanes import LANES
from spikeport.core.spikes import Spikes
from spikeport.core.threads import Crew, thread_count
from spikeport.hw.graph import Graph
from spikeport.hw.loihi.fast.booleans import pack, unpack, unpack_pays
from spikeport.hw.loihi.fast.grid_layer import GridLayer
from spikeport.hw.loihi.fast.op_counter import OpCounter
from spikeport.hw.loihi.fast.planes import suits_planes
from spikeport.hw.loihi.fast.raster import Layout, blank_raster, rewind, side_by_side
from spikeport.hw.loihi.fast.slots import SlotLayer
from spikeport.net.limits import MAX_NEURONS
from spikeport.sim.backend import Backend, Feed, State
from spikeport.sim.counters import ChipCounts
from spikeport.sim.feeds import feed_window
from spikeport.sim.sheet import Sheet

T = TypeVar("T")

_WORDS_A_BLOCK = 2**21
"""Bounds the spikes that wait between layers."""
_UPDATES_FOR_THREADS = 2**19
"""Below this, handing a layer's block to other threads takes longer than running it."""
_WORDS_A_THREAD = 2**16
WRAPPED = (
    "layer {}: its current passed the chip's 24 bits and wrapped round, so its output is wrong; "
    "give it more leak or less weight, or compile it with --reset-interval"
)


class FastBackend(Backend):
    graph: Graph

    def __init__(self, graph: Graph, record: Sequence[str] | None = None) -> None:
        super().__init__(graph, record)
        self._threads = thread_count()
        self._crew = Crew()
        self._slots = {pop.name: SlotLayer(graph, pop) for pop in graph.populations if SlotLayer.suits(graph, pop)}
        needs = {
            pop.name: {projection.source for projection in graph.into(pop.name)} - {pop.name}
            for pop in graph.populations
            if pop.name not in self._slots
        }
        self._layouts = _lay_out(graph, needs)
        # Its first row is the last tick of the block before.
        self._rows = self._raster = blank_raster(1, self._layouts.values())
        try:
            order = [name for name in TopologicalSorter(needs).static_order() if name in needs]
            self._block = max(1, _WORDS_A_BLOCK // self._raster.size)
        except CycleError:
            # Within one tick, no layer depends on another.
            order, self._block = list(needs), 1
        self._grids = {name: GridLayer(graph, graph.population(name), self._layouts, self._threads) for name in order}
        self._layers: dict[str, SlotLayer | GridLayer] = {**self._slots, **self._grids}
        self._followed: dict[str, list[State]] = {}
        self._counter = OpCounter(graph, self._layouts)
        spiking = {port.name for port in graph.inputs if port.drives is None}
        self._listed = spiking - self._layouts.keys() | {slots.source for slots in self._slots.values()}

    def reset(self) -> None:
        for layer in self._layers.values():
            layer.reset()
        self._counter.reset()
        if self._grids:
            self._rewind()
            rewind(self._raster)

    def state(self, name: str) -> State:
        return self._layers[self.graph.population(name).name].state()

    def follow(self, names: Sequence[str]) -> dict[str, list[State]]:
        self._followed = {name: [] for name in names}
        return self._followed

    def counts(self) -> ChipCounts:
        active = {name: layer.active_updates for name, layer in self._layers.items()}
        return self._counter.counts({name: layer.overflows for name, layer in self._layers.items()}, active)

    def operations(self) -> tuple[int, int]:
        return self._counter.synops, 0

    def check(self) -> None:
        for name, layer in self._layers.items():
            if layer.wrapped:
                raise LimitError(WRAPPED.format(name))

    def close(self) -> None:
        self._crew.close()

    def run_into(self, array: np.ndarray, sheets: Mapping[str, Sheet]) -> None:
        """Booleans go into the raster as they are, and busy layers come out of it, with no list on the way."""
        (port,) = self.graph.inputs
        if port.drives or array.dtype != np.bool_ or array.shape[1:] != port.shape or self._slots:
            return super().run_into(array, sheets)
        for first in range(0, len(array), self._block):
            part = array[first : first + self._block]
            _, raster, counts = self._run_block({port.name: part}, len(part))
            for name, sheet in sheets.items():
                self._write_sheet(self._layouts[name], raster, counts[name], sheet.after(first))
        return None

    def _write_sheet(self, layout: Layout, raster: np.ndarray, count: int, sheet: Sheet) -> None:
        def write(ticks: slice) -> None:
            unpack(layout, raster[ticks], *sheet.after(ticks.start).meeting(ticks.stop - ticks.start))

        if unpack_pays(layout, len(raster), count):
            self._by_ticks(layout, len(raster), write)
        else:
            sheet.mark(layout.read(raster, count))

    def _advance(self, feed: Feed, ticks: int) -> dict[str, Spikes]:
        if ticks == 0:
            return {name: Spikes.silent(self._layers[name].population.shape, 0) for name in self.record}
        if ticks <= self._block:
            return self._list_block(feed, ticks)
        blocks = []
        for first in range(0, ticks, self._block):
            stop = min(first + self._block, ticks)
            blocks.append(self._list_block(feed_window(feed, first, stop), stop - first))
        return {name: Spikes.join([block[name] for block in blocks]) for name in self.record}

    def _list_block(self, feed: Feed, ticks: int) -> dict[str, Spikes]:
        listed, raster, counts = self._run_block(feed, ticks)
        return {
            name: listed[name] if name in listed else self._layouts[name].read(raster, counts[name])
            for name in self.record
        }

    def _run_block(self, feed: Feed, ticks: int) -> tuple[dict[str, Spikes], np.ndarray, dict[str, int]]:
        """Returns the spikes that are lists, the raster of the others, and each layer's count."""
        listed = {name: _as_list(feed[name]) for name in self._listed}
        listed |= {name: slots.advance(listed[slots.source]) for name, slots in self._slots.items()}
        raster = self._run_grids({**listed, **feed}, ticks) if self._grids else self._raster[:0]
        unplaced = {name: listed[name] for name in listed.keys() - self._layouts}
        return listed, raster, self._counter.add(unplaced, ticks, raster, self._by_ticks)

    def _run_grids(self, sent: Feed, ticks: int) -> np.ndarray:
        """Returns the raster of these ticks."""
        self._rewind()
        if len(self._rows) <= ticks:
            self._rows = blank_raster(ticks + 1, self._layouts.values())
            self._rows[0] = self._raster[0]
        raster = self._raster = self._rows[: ticks + 1]
        for name in sent.keys() & self._layouts:
            self._write(self._layouts[name], sent[name], raster[1:])
        for name, layer in self._grids.items():
            if name in self._followed:
                for tick in range(ticks):
                    layer.advance(raster[tick : tick + 2], None, map)
                    self._followed[name].append(layer.state())
                continue
            drive = None if layer.driver is None else np.asarray(sent[layer.driver])
            threaded = self._threads > 1 and layer.population.neurons * ticks >= _UPDATES_FOR_THREADS
            layer.advance(raster, drive, self._crew.map if threaded else map)
        return raster[1:]

    def _write(self, layout: Layout, spikes: Spikes | np.ndarray, raster: np.ndarray) -> None:
        if isinstance(spikes, Spikes):
            layout.write(spikes, raster)
        else:
            self._by_ticks(layout, len(raster), lambda own: pack(layout, spikes[own], raster[own]))

    def _by_ticks(self, layout: Layout, ticks: int, work: Callable[[slice], T]) -> list[T]:
        """Share out work on a layer's part of the raster, if there is enough of it."""
        shares = min(self._threads, ticks, layout.words * ticks // _WORDS_A_THREAD)
        if shares < 2:
            return [work(slice(0, ticks))]
        return self._crew.map(work, [slice(n * ticks // shares, (n + 1) * ticks // shares) for n in range(shares)])

    def _rewind(self) -> None:
        """Keep only the last tick."""
        if len(self._raster) > 1:
            rewind(self._raster)
            self._raster = self._raster[:1]


def _as_list(spikes: Spikes | np.ndarray) -> Spikes:
    return spikes if isinstance(spikes, Spikes) else Spikes.from_dense(spikes)


def _lay_out(graph: Graph, needs: dict[str, set[str]]) -> dict[str, Layout]:
    """A place in the raster for each layer of `needs`, and each that they hear."""
    heard = set(needs).union(*needs.values())
    planar = {name for name in needs if suits_planes(graph, graph.population(name))}
    layouts = side_by_side({name: shape for name, shape in graph.shapes.items() if name in heard}, planar)
    if sum(layout.words for layout in layouts.values()) * LANES > 4 * MAX_NEURONS:
        raise LimitError(f"the graph's layers are too tall for their width to simulate; make rows of {LANES} or more")
    return layouts
