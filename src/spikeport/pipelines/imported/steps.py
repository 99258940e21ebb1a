"""Between the steps of the trained network and the ticks of the chip: what goes in, and what comes out."""

import math
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from spikeport.core.errors import InputError
from spikeport.core.kernels.jit import lean_kernel
from spikeport.core.spikes import Shape, Spikes
from spikeport.core.units import Size
from spikeport.events.recording import Recording, join, reached
from spikeport.events.slices import slice_events
from spikeport.hw.target import Target
from spikeport.pipelines.imported.spec import NetworkEntry
from spikeport.sim.backend import Backend, Feed, State
from spikeport.sim.event_train import EventTrain, joined
from spikeport.sim.feeds import feed_ticks, feed_window, join_feeds
from spikeport.sim.graph import ChipGraph

Input = Spikes | np.ndarray


def count_events(
    recording: Recording, shape: Shape, step_us: int, counts: bool = True, ordered: bool = False
) -> Iterator[Spikes]:
    """Blocks of steps for an input of this shape. With `counts`, each spike carries its number of events.

    If `ordered`, each block is an `EventTrain`.
    With two inputs for each pixel, OFF is channel 0 and ON is 1, as in tonic. With one, polarity is ignored.
    """
    size, inputs = recording.size, math.prod(shape)
    line = size.height == 1 and len(shape) == 1 and size.width <= inputs
    stacked = inputs == 2 * size.pixels and not (line and recording.size_source == "inferred")
    if (len(shape) == 3 and shape[1:] != size.shape) or not (line or stacked or inputs == size.pixels):
        raise InputError(
            f"the network's input has shape {shape}, which is not one or two values for each pixel of a {size} "
            "sensor; check --sensor, or feed it arrays with spikeport.Network"
        )
    waiting: list[np.ndarray] = []
    edge, place = recording.start_us, np.empty(inputs * counts, np.int32)

    def chunks() -> Iterator[np.ndarray]:
        nonlocal edge
        for events in recording.chunks():
            edge = reached(events[:1]) if edge is None else edge
            if stacked:
                events = events.copy()
                events["y"] += events["p"] * np.uint16(size.height)
            if (counts or ordered) and len(events):
                waiting.append(events.copy())
            yield events

    for block in slice_events(
        replace(recording, size=Size(size.width, size.height << stacked), chunks=chunks), step_us
    ):
        events, taken = waiting[0] if len(waiting) == 1 else join(waiting), 0
        steps = Spikes(shape, block.starts, block.index, np.zeros(block.count, np.int32) if counts else None)
        if ordered:
            starts, index = np.zeros_like(block.starts), np.empty(len(events), np.int32)
            taken = _list(events, edge or 0, step_us, size.width, starts, index)
            steps = EventTrain(shape, starts, index[:taken].copy())
        elif counts:
            taken = _count(events, edge or 0, step_us, size.width, block.starts, block.index, place, steps.values)
        waiting[:] = [events[taken:]]
        edge = None if edge is None else edge + block.ticks * step_us
        yield steps


@lean_kernel
def _list(events: Any, edge: int, step_us: int, width: int, starts: Any, index: Any) -> int:
    """List the events of a block's steps in their order. Returns the events taken."""
    taken = 0
    for step in range(1, len(starts)):
        while taken < len(events) and events[taken].t < edge + step * step_us:
            index[taken] = events[taken].y * width + events[taken].x
            taken += 1
        starts[step] = taken
    return taken


@lean_kernel
def _count(events: Any, edge: int, step_us: int, width: int, starts: Any, index: Any, place: Any, values: Any) -> int:
    """Add each event of a block to its spike's value. Returns the events taken."""
    taken = 0
    for step in range(len(starts) - 1):
        for i in range(starts[step], starts[step + 1]):
            place[index[i]] = i
        while taken < len(events) and events[taken].t < edge + (step + 1) * step_us:
            values[place[events[taken].y * width + events[taken].x]] += 1
            taken += 1
    return taken


class StepFeed:
    """Turns steps of the trained network's input into ticks of the graph's. Take a new one for each run from rest."""

    def __init__(self, graph: ChipGraph, entry: NetworkEntry) -> None:
        self._port, self._entry = graph.inputs[0], entry
        self._sent = np.zeros(self._port.shape, np.int64)
        self.scaled = bool(self._port.drives or entry.input_kind == "values")
        """Whether the chip's input is in other units than the trained network's."""

    def __call__(self, steps: Input) -> Input:
        """From spikes, or from an array (steps, *shape) in the trained network's units."""
        binary = self._entry.input_kind == "binary" and not self._port.graded
        if not isinstance(steps, Spikes):
            steps = np.asarray(steps).reshape(len(steps), *self._port.shape)
            return self.integers(self._entry.to_bias(steps) if self.scaled else steps != 0 if binary else steps)
        steps = replace(steps, values=None) if binary else steps
        return self.integers(self._entry.to_bias(steps.to_dense())) if self.scaled else self._spaced(steps)

    def integers(self, steps: np.ndarray) -> Input:
        """From an array that is in the chip's units already."""
        port = self._port
        if port.drives:
            return port.values(steps)
        if self._entry.input_delta is not None:
            steps = self._changes(port.values(steps), *self._entry.input_delta)
        return self._spaced(Spikes.from_dense(port.values(steps) if port.graded else steps, port.graded))

    def idle(self, ticks: int) -> Input:
        """Ticks with no input, which bring the last spikes out."""
        shape = self._port.shape
        return self(np.zeros((ticks, *shape))) if self._port.drives else Spikes.silent(shape, ticks)

    def _changes(self, steps: np.ndarray, least: int, factor: int) -> np.ndarray:
        changes = np.zeros(steps.shape, np.int64)
        for change, values in zip(changes, steps, strict=True):
            change[:] = np.where(np.abs(values - self._sent) >= least, values - self._sent, 0)
            self._sent += change
        return changes * factor

    def _spaced(self, spikes: Spikes) -> Spikes:
        ticks = self._entry.ticks_per_step
        return replace(spikes, starts=np.repeat(spikes.starts, ticks)[ticks - 1 :])


class StepReader:
    """Runs a chip from rest, and gives its recorded layers step by step, each with its latency taken out."""

    def __init__(self, target: Target[Any], chip: Backend, entry: NetworkEntry) -> None:
        self._chip, self._period, self._tick = chip, entry.ticks_per_step, 0
        graph = chip.graph
        self.readouts = {name: target.readout(graph, name) for name in chip.record if not graph.population(name).fires}

    def __call__(self, data: Input) -> dict[str, Input]:
        """The steps that these ticks complete: spikes or, of a readout, what each step adds to its scores."""
        chip = self._chip
        feed = {chip.graph.inputs[0].name: data}
        ticks = feed_ticks(feed)
        read = {name: np.zeros((ticks, *chip.graph.population(name).shape), np.int64) for name in self.readouts}
        parts, states = self._run(feed, ticks)
        for name, readout in self.readouts.items():
            for tick, state in enumerate(states[name]):
                read[name][tick] = readout(state)
        chip.check()
        found: dict[str, Input] = {}
        for name in chip.record:
            lead = chip.graph.depth(name) - self._tick
            own = np.arange(max(lead, lead % self._period), ticks, self._period)
            found[name] = read[name][own] if name in read else joined([part[name] for part in parts]).at(own)
        self._tick += ticks
        return found

    def _run(self, feed: Feed, ticks: int) -> tuple[list[dict[str, Spikes]], dict[str, list[State]]]:
        """The spikes, in parts, and the readouts' states after each tick."""
        chip, states = self._chip, self._chip.follow(list(self.readouts))
        if states is not None or not (self.readouts and ticks):
            parts = [chip.run(feed)]
            chip.follow(())
            return parts, states or {name: [] for name in self.readouts}
        parts, states = [], {name: [] for name in self.readouts}
        for tick in range(ticks):
            parts.append(chip.run(feed_window(feed, tick, tick + 1)))
            for name, each in states.items():
                each.append(chip.state(name))
        return parts, states


def run_each(
    target: Target[Any], graph: ChipGraph, entry: NetworkEntry, samples: Iterable[Input], record: Sequence[str] = ()
) -> Iterator[dict[str, Input]]:
    """Each sample's steps from rest on `fast`, for the outputs and the layers in `record`, as `StepReader` gives them.

    It raises `LimitError` if the chip's state overflows.
    """
    names = list(dict.fromkeys((*record, *graph.outputs)))
    latency = max(map(graph.depth, names))
    with target.simulator(graph, names) as chip:
        for steps in samples:
            chip.reset()
            feed, length = StepFeed(graph, entry), feed_ticks({"": steps})
            (ticks,) = join_feeds([{"": feed(steps)}, {"": feed.idle(latency)}]).values()
            yield dict(feed_window(StepReader(target, chip, entry)(ticks), 0, length))


def as_array(steps: Input) -> np.ndarray:
    """Of shape (steps, *shape)."""
    return steps.to_dense(np.int32) if isinstance(steps, Spikes) else steps
