"""The one streaming interface that every back end sits behind."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sequence
from typing import TYPE_CHECKING, NamedTuple, TypeVar

import numpy as np

from spikeport.core.errors import InputError
from spikeport.core.spikes import Spikes
from spikeport.sim.counters import ChipCounts, Measurement
from spikeport.sim.graph import ChipGraph

if TYPE_CHECKING:
    from spikeport.sim.sheet import Sheet

B = TypeVar("B", bound="Backend")

Feed = Mapping[str, Spikes | np.ndarray]
"""What each input gets: `Spikes` or, for one that drives a bias, integers of shape (ticks, *shape)."""


class State(NamedTuple):
    """A population's currents and membrane potentials after the last tick, in the population's shape."""

    u: np.ndarray
    v: np.ndarray


class Backend(ABC):
    """A chip graph that is loaded and at rest. State carries from one `run` to the next, until `reset`.

    `record` names the populations whose spikes `run` returns; by default, the graph's outputs.
    """

    def __init__(self, graph: ChipGraph, record: Sequence[str] | None = None) -> None:
        self.graph = graph
        self.record = tuple(graph.population(name).name for name in (graph.outputs if record is None else record))

    def run(self, feed: Feed) -> dict[str, Spikes]:
        """Advance by the ticks in `feed`. A spike fed on tick t reaches a layer at depth d on tick t + d."""
        if set(feed) != {port.name for port in self.graph.inputs}:
            raise InputError(f"feed exactly the inputs {[port.name for port in self.graph.inputs]}, not {list(feed)}")
        checked: dict[str, Spikes | np.ndarray] = {}
        lengths = set()
        for port in self.graph.inputs:
            data = feed[port.name]
            if isinstance(data, Spikes) != (port.drives is None):
                raise InputError(f"input {port.name} takes {'spikes' if port.drives is None else 'an array of values'}")
            if isinstance(data, Spikes):
                if not data.well_formed:
                    raise InputError(f"input {port.name} got malformed spikes; build them with Spikes.from_dense")
                if data.values is not None and not (port.graded and port.values(data.values).all()):
                    raise InputError(f"input {port.name} takes no spikes with these values; give it zeros and ones")
                shape, ticks = data.shape, data.ticks
            else:
                data = port.values(data)
                shape, ticks = data.shape[1:], len(data)
            if shape != port.shape:
                raise InputError(f"input {port.name} has shape {port.shape} on each tick, but got {shape}")
            checked[port.name] = data
            lengths.add(ticks)
        if len(lengths) != 1:
            raise InputError(f"every input needs the same number of ticks, but they have {sorted(lengths)}")
        return self._advance(checked, lengths.pop())

    def run_array(self, array: np.ndarray) -> dict[str, Spikes]:
        """As `run`, for the graph's one input, from an array of shape (ticks, *shape)."""
        (port,) = self.graph.inputs
        array = port.values(array) if port.graded and array.dtype != np.bool_ else array
        return self.run({port.name: array if port.drives else Spikes.from_dense(array, port.graded)})

    def run_into(self, array: np.ndarray, sheets: Mapping[str, "Sheet"]) -> None:
        """As `run_array`, but it writes the spikes of these recorded layers into arrays."""
        fired = self.run_array(array)
        for name, sheet in sheets.items():
            sheet.mark(fired[name])

    @abstractmethod
    def _advance(self, feed: Feed, ticks: int) -> dict[str, Spikes]:
        """Run a feed that is known to fit the graph."""

    @abstractmethod
    def state(self, name: str) -> State:
        """A copy of one population's state."""

    def follow(self, names: Sequence[str]) -> dict[str, list[State]] | None:
        """From now on, append these readouts' states after each tick to the lists that are returned.

        None if it cannot. The caller then runs a tick at a time, and asks for each `state`.
        """
        return None

    @abstractmethod
    def counts(self) -> ChipCounts:
        """What the chip did since it was loaded or reset."""

    def operations(self) -> tuple[int, int]:
        """The synaptic operations of `counts`, and its MACs, which are none. This is asked after every frame."""
        return self.counts().synops, 0

    @abstractmethod
    def reset(self) -> None:
        """Be as when just loaded: at rest, on tick 0, with no spike under way and nothing counted."""

    def check(self) -> None:  # noqa: B027
        """Raise `LimitError` if it has seen, since the last reset, an overflow that changes the spikes."""

    def measure(self) -> Measurement | None:
        """What a profiler reads on silicon for the first ticks that ran, if there is one."""
        return None

    def close(self) -> None:  # noqa: B027
        """Release whatever the back end holds. Closing twice is harmless."""

    def __enter__(self: B) -> B:
        return self

    def __exit__(self, *error: object) -> None:
        self.close()


class BatchBackend(Backend):
    """A simulator that takes many samples in one call, which spares short ones Python's work for each."""

    @abstractmethod
    def run_samples(self, spikes: Spikes, ticks: int) -> dict[str, Spikes]:
        """As `run`, for the graph's one input, but it comes to rest before each sample of so many ticks.

        The spikes must be well formed. The counts add up over the samples.
        """


OpenChip = Callable[[str, ChipGraph], Backend]
"""Loads a bundle's named chip graph. Pipelines take one, so they neither know nor choose their back end."""
