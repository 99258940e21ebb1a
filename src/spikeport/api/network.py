"""The simulator as a library: arrays in, and any layer's spikes, currents and voltages out."""

import math
from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from itertools import pairwise, starmap
from threading import Event
from typing import Annotated, Any

import numpy as np
from numpy.typing import ArrayLike
from typing_extensions import Unpack

from spikeport.bundle.store import Bundle, load_bundle
from spikeport.compile.network import (
    ImportOptions,
    NetworkLike,
    is_chip_graph,
    is_network,
    lower_network,
)
from spikeport.core.axes import Axes
from spikeport.core.errors import InputError, warn
from spikeport.core.options import Option, command, refuse
from spikeport.core.spikes import Shape, Spikes
from spikeport.core.threads import Crew, thread_count, using_threads
from spikeport.core.units import Size, SizeLike, parse_size
from spikeport.hw.placement import Placement
from spikeport.hw.quantisation import Quantisation, warn_if_coarse
from spikeport.hw.targets import get_target
from spikeport.pipelines.imported.spec import ImportedSpec, NetworkEntry
from spikeport.pipelines.imported.steps import StepFeed
from spikeport.sim.arrays import Activity, ActivityBuffers
from spikeport.sim.backend import Backend, BatchBackend
from spikeport.sim.counters import ChipCounts
from spikeport.sim.sheet import spikes_for
from spikeport.sim.spares import Spares

_PLAIN = NetworkEntry(source="graph", tick_us=1, classes=1)
"""For a graph that is not an imported network's."""
_UPDATES_A_THREAD = 2**17
"""A smaller sample is mostly Python's work, for which threads would only queue."""
_UPDATES_A_BATCH = 2**19
"""The same for samples that run in one call."""
_UPDATES_A_CALL = 2**24
"""Bounds the lists of spikes of such a call."""


class Network:
    """A spiking network in a chip's integer arithmetic, on the `fast` back end.

    Attributes:
        graph: The chip graph: for Loihi, a `Graph`.
        quantisation: What rounding to the chip's integers cost each layer.
    """

    @command
    def __init__(
        self,
        source: Annotated[
            NetworkLike | Bundle,
            Option("A .net or .nir file, a `nir.NIRGraph`, a sequential Norse model, a `Net`, a bundle or a `Graph`."),
        ],
        *,
        sensor: Annotated[
            SizeLike | None, Option("The input's size, as 34x34, where the source holds none or is to run at another.")
        ] = None,
        graph: Annotated[str | None, Option("Which chip graph of a bundle that has several.")] = None,
        **options: Unpack[ImportOptions],
    ) -> None:
        """Load a network. Nothing is written to disk."""
        size = None if sensor is None else parse_size(sensor)
        bundle = _as_bundle(source, size, options)
        chosen: Any = source if bundle is None else _only_graph(bundle, graph)
        if len(chosen.inputs) != 1:
            raise InputError(f"the graph has {len(chosen.inputs)} inputs, and a Network takes one; merge them")
        self.graph: Any = chosen.resized(size) if size and len(chosen.inputs[0].shape) == 3 else chosen
        self.quantisation: tuple[Quantisation, ...] = bundle.manifest.quantisation if bundle else ()
        self._entry = ImportedSpec(bundle).entry if bundle and ImportedSpec.fits(bundle) else _PLAIN
        self._target = get_target(chosen.target)
        self._chips = Spares(partial(self._target.simulator, self.graph))
        self._crew = Crew()
        self._stepping: list[tuple[Backend, StepFeed]] = []

    @property
    def layers(self) -> dict[str, Shape]:
        """The shape of each layer of neurons, by name."""
        return {population.name: population.shape for population in self.graph.populations}

    @property
    def placement(self) -> Placement:
        """The cores, chips and board that the network takes."""
        return self._target.place(self.graph)

    def __repr__(self) -> str:
        return f"Network({' -> '.join(f'{name} {shape}' for name, shape in self.graph.shapes.items())})"

    def to_bias(self, values: ArrayLike) -> np.ndarray:
        """Input values in the trained network's units, as the integers that `run` takes for a NetX input layer."""
        if self._entry is _PLAIN or not self._takes_integers:
            raise InputError("this network takes spikes, or holds no scale for its values; give them as they are")
        return self._entry.to_bias(_array(values)).astype(np.int64)

    def run(
        self,
        inputs: ArrayLike,
        axes: str,
        *,
        record: str | Sequence[str] = (),
        states: bool = False,
        align: bool = False,
        threads: int | None = None,
    ) -> Activity:
        """Run each sample from rest.

        Args:
            inputs: An array or tensor of what the network was trained on: spikes, counts or real values. If it begins
                with a layer of neurons, as a NetX input layer is, the chip's integers for that (see `to_bias`).
            axes: The order of its axes, from N (samples, optional), T (ticks), and F (features) or C, H and W.
                SLAYER's is "NCHWT" or "NFT"; Norse's and snnTorch's is "TNCHW" or "TNF".
            record: Layers to return beside the last; "all" for every one.
            states: Also return their currents and voltages.
            align: Each synapse takes a tick on the chip, as in SLAYER. With this, the network runs that much longer
                and each layer is moved back in time, to line up with Norse and snnTorch.
            threads: The most threads to use. By default, all cores.
        """
        order, names = Axes(axes), self._names(record)
        batch = self._batch(inputs, order)
        ticks, shifts = batch.shape[1], self._shifts(names, align)
        period, port = self._entry.ticks_per_step, self.graph.inputs[0]
        extra, graded = max(max(shifts.values()) + 1 - period, 0), any(each.graded for each in self.graph.populations)
        result = ActivityBuffers(self.graph, names, batch.shape[:2], states, period)
        updates = max(ticks * sum(map(math.prod, self.graph.shapes.values())), 1)
        together, most = bool(ticks) and not states and port.drives is None, -(-_UPDATES_A_CALL // updates)
        abandoned = Event()

        def alone(chip: Backend, sample: int) -> None:
            feed = self._feed(batch[sample])
            if extra:
                feed = np.concatenate([feed, np.zeros_like(feed, shape=(extra, *feed.shape[1:]))])
            result.fill(chip, feed, sample, shifts, ticks)

        def share(samples: range) -> list[ChipCounts]:
            counts = []
            with self._chips.borrowed(names) as chip:
                while samples and not abandoned.is_set():
                    chip.reset()
                    if together and isinstance(chip, BatchBackend):
                        some, samples = samples[:most], samples[most:]
                        result.fill_batch(chip, self._spikes(batch[some.start : some.stop], extra), some, shifts)
                    else:
                        alone(chip, samples[0])
                        samples = samples[1:]
                    counts.append(chip.counts())
                    if graded:
                        chip.check()
            return counts

        with using_threads(threads):
            shared = updates >= _UPDATES_A_THREAD or (together and graded and updates * len(batch) >= _UPDATES_A_BATCH)
            parts = min(thread_count(), len(batch)) if shared else 1
            edges = [number * len(batch) // parts for number in range(parts + 1)]
            try:
                counts = self._crew.map(share, list(starmap(range, pairwise(edges))))
            finally:
                # Ctrl-C reaches only this thread, and must not wait for the others' samples.
                abandoned.set()
        return result.activity(order, [each for part in counts for each in part])

    def step(self, inputs: ArrayLike, axes: str, *, record: str | Sequence[str] = ()) -> Activity:
        """Advance every sample by one tick, from where the last `step` left it. `axes` has no T.

        The result has currents and voltages, and its counts are totals since `reset`. `run` leaves this state alone.
        """
        order, names = Axes(axes, timed=False), self._names(record)
        batch = self._batch(inputs, order)
        if not self._stepping:
            chips = (self._target.simulator(self.graph, tuple(self.layers)) for _ in batch)
            self._stepping = [(chip, StepFeed(self.graph, self._entry)) for chip in chips]
        if len(batch) != len(self._stepping):
            raise InputError(f"the last step had {len(self._stepping)} samples, not {len(batch)}; call reset() first")
        result = ActivityBuffers(self.graph, names, batch.shape[:2], True, self._entry.ticks_per_step)
        feeds = [self._feed(sample, feed) for sample, (_, feed) in zip(batch, self._stepping, strict=True)]
        for sample, ((chip, _), feed) in enumerate(zip(self._stepping, feeds, strict=True)):
            result.fill(chip, feed, sample, self._shifts(names, align=False), 1)
        return result.activity(order, [chip.counts() for chip, _ in self._stepping])

    def reset(self) -> None:
        """Put the state that `step` carries back to rest."""
        self._stepping = []

    @property
    def _takes_integers(self) -> bool:
        return self.graph.inputs[0].drives is not None or self._entry.input_delta is not None

    def _shifts(self, names: tuple[str, ...], align: bool) -> dict[str, int]:
        """The tick of each layer that is its first step in the result."""
        period = self._entry.ticks_per_step
        if not align and period == 1:
            return dict.fromkeys(names, 0)
        return {name: self.graph.depth(name) if align else self.graph.depth(name) % period for name in names}

    def _names(self, record: str | Sequence[str]) -> tuple[str, ...]:
        if isinstance(record, str):
            record = list(self.layers) if record == "all" and "all" not in self.layers else [record]
        return tuple(dict.fromkeys(self.graph.population(name).name for name in (*record, *self.graph.outputs)))

    def _batch(self, inputs: ArrayLike, order: Axes) -> np.ndarray:
        batch, shape = order.inward(_array(inputs)), self.graph.inputs[0].shape
        given = batch.shape[2:]
        if given != shape and (len(given) == len(shape) or math.prod(given) != math.prod(shape)):
            raise InputError(f"the network takes shape {shape} on each tick, but got {given}; check axes")
        if not len(batch):
            raise InputError("the batch is empty; give at least one sample")
        # Floats no larger than 1 are far likelier to be spikes, or in the trained units, than to be the chip's bias.
        suspect = self._takes_integers and batch.dtype.kind in "bf" and batch.any()
        if suspect and (np.abs(batch).max() <= 1 or not np.array_equal(batch, np.rint(batch))):
            raise InputError("this network takes the chip's integer bias values; convert the input with to_bias()")
        return batch

    def _feed(self, sample: np.ndarray, feed: StepFeed | None = None) -> np.ndarray:
        """A sample's steps as the chip's ticks."""
        sample = self._as_input(sample)
        if self.graph.inputs[0].drives or (self._entry.ticks_per_step == 1 and self._entry.input_kind != "values"):
            return sample
        return self._stepped(sample, feed or StepFeed(self.graph, self._entry)).to_dense()

    def _spikes(self, batch: np.ndarray, extra: int) -> Spikes:
        """The same for samples one after another, each with `extra` silent ticks."""
        port, period = self.graph.inputs[0], self._entry.ticks_per_step
        if self._entry.input_kind == "values":
            stepped = (self._stepped(self._as_input(each), StepFeed(self.graph, self._entry)) for each in batch)
            return Spikes.join([part for each in stepped for part in (each, Spikes.silent(port.shape, extra))])
        steps = spikes_for(port, self._as_input(batch.reshape(-1, *port.shape)))
        counts = np.zeros((len(batch), batch.shape[1] * period + extra), np.int64)
        counts[:, : batch.shape[1] * period : period] = np.diff(steps.starts).reshape(len(batch), -1)
        return replace(steps, starts=np.append(0, counts.cumsum()))

    def _as_input(self, steps: np.ndarray) -> np.ndarray:
        port = self.graph.inputs[0]
        steps = steps.reshape(len(steps), *port.shape)
        if port.drives or port.graded or steps.dtype == np.bool_:
            return steps
        if np.count_nonzero(ones := steps == 1) != np.count_nonzero(steps != 0):
            raise InputError("the network's spikes are 0 or 1, but the input has other values; pass `inputs > 0`")
        return ones

    def _stepped(self, sample: np.ndarray, feed: StepFeed) -> Spikes:
        spikes = feed.integers(sample) if self._takes_integers else feed(sample)
        assert isinstance(spikes, Spikes)
        return spikes


def _array(values: Any) -> np.ndarray:
    array = np.asarray(values.detach().cpu() if hasattr(values, "detach") else values)
    if array.dtype.kind not in "biuf":
        raise InputError(f"the input holds {array.dtype}, not numbers; bin events into an array, or use spikeport.run")
    return array


def _as_bundle(source: Any, size: Size | None, options: ImportOptions) -> Bundle | None:
    """None for a chip graph, which needs no bundle."""
    if isinstance(source, Bundle) or is_chip_graph(source) or not is_network(source):
        refuse(options, "is fixed in a compiled network")
        return None if is_chip_graph(source) else load_bundle(source)
    bundle = lower_network(source, size, binned=False, **options)
    warn_if_coarse(bundle.manifest.quantisation)
    for note in bundle.manifest.notes:
        warn(note)
    return bundle


def _only_graph(bundle: Bundle, name: str | None) -> Any:
    if name is None and len(bundle.graphs) == 1:
        return next(iter(bundle.graphs.values()))
    if name is None or name not in bundle.graphs:
        raise InputError(f"choose one of the bundle's chip graphs with graph=: {', '.join(bundle.graphs)}")
    return bundle.graphs[name]
