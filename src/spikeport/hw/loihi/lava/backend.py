"""A chip graph that is loaded in the Lava child, on the CPU or on Loihi."""

import itertools
from collections import Counter
from collections.abc import Sequence

import numpy as np

from spikeport.core.errors import BackendError
from spikeport.core.progress import say
from spikeport.core.spikes import Spikes
from spikeport.hw.graph import Graph
from spikeport.hw.loihi.fast.graded.backend import fast_backend
from spikeport.hw.loihi.fast.op_counter import OpCounter
from spikeport.hw.loihi.lava.child import Child
from spikeport.hw.loihi.lava.estimate import LOAD_S, reset_seconds, tick_seconds
from spikeport.sim.backend import Backend, Feed, State
from spikeport.sim.counters import ChipCounts, Measurement
from spikeport.sim.feeds import feed_window, join_feeds

BLOCK_S = 5.0
"""A long feed goes to the child in blocks that should take this long, so that a hang soon shows."""
MEASURED_TICKS = 1024

_keys = itertools.count()


class LavaBackend(Backend):
    """Runs on whichever back end `child` was made for. `netx` is a NetX file of the graph, for stock lava-dl to run.

    On the CPU every layer's spikes are read, and counted. Loihi's link to the host is slow, so there only the outputs
    and `record` are read, and the spikes of other layers are counted on `fast`. Active updates always are.
    """

    graph: Graph

    def __init__(
        self, child: Child, graph: Graph, record: Sequence[str] | None = None, netx: bytes | None = None
    ) -> None:
        super().__init__(graph, record)
        self._child, self._key = child, next(_keys)
        self._netx = None if netx is None else np.frombuffer(netx, np.uint8)
        self._on_chip = child.backend == "loihi"
        names = [population.name for population in graph.populations]
        self._read = [name for name in names if not self._on_chip or name in (*self.record, *graph.outputs)]
        hidden = [name for name in names if name not in self._read]
        self._twin = fast_backend(graph, hidden)
        self._tick_s = tick_seconds(child.backend, graph)
        self._sample: list[Feed] = []
        self._sample_ticks = 0
        self._overflows: Counter[str] = Counter()
        self._counter, self._ticks = OpCounter(graph), 0

    def _advance(self, feed: Feed, ticks: int) -> dict[str, Spikes]:
        block = max(1, int(BLOCK_S / self._tick_s))
        parts = [{name: Spikes.silent(self.graph.shapes[name], 0) for name in self.record}]
        for first in range(0, ticks, block):
            stop = min(first + block, ticks)
            parts.append(self._run_block(feed_window(feed, first, stop), stop - first))
        return {name: Spikes.join([part[name] for part in parts]) for name in self.record}

    def _run_block(self, feed: Feed, ticks: int) -> dict[str, Spikes]:
        done, loading = self._ticks, self._key not in self._child.loaded
        if loading:
            self._load()
        doing = f"{'loading the network and ' * loading}running ticks {done} to {done + ticks - 1}"
        arguments = {"key": self._key, "feed": dict(feed), "ticks": ticks}
        # Counted first, so that after an interrupt `reset` knows that there is something to undo.
        self._ticks += ticks
        spikes = self._child.ask("run", doing, takes_s=ticks * self._tick_s, queues=loading, **arguments)
        # A stock neuron does fire at the top of its range, and a readout's spike is then an overflow.
        for name in (name for name in spikes if not self.graph.population(name).fires):
            self._overflows[name] += spikes[name].count
            spikes[name] = Spikes.silent(spikes[name].shape, ticks)
        fed = {name: data for name, data in feed.items() if isinstance(data, Spikes)}
        self._counter.add(fed | spikes | self._twin.run(feed), ticks)
        if self._on_chip and (room := min(ticks, MEASURED_TICKS - self._sample_ticks)):
            self._sample.append(feed_window(feed, 0, room))
            self._sample_ticks += room
        return spikes

    def _load(self) -> None:
        self._check_state_is_kept()
        if self._child.start().get("pinned"):
            # A second network would wait forever for the board that the first one holds.
            for key in list(self._child.loaded):
                self._child.unload(key)
        self._child.ask(
            "load", "building the network", key=self._key, graph=self.graph, read=self._read, netx=self._netx
        )
        self._child.loaded.add(self._key)

    def _check_state_is_kept(self) -> None:
        if self._ticks and self._key not in self._child.loaded:
            raise BackendError(
                f"the {self._child.backend} back end no longer holds this network, after a failure or because another "
                "took the only board; reset it and start the recording again, or allow a second board"
            )

    def state(self, name: str) -> State:
        self.graph.population(name)
        self._check_state_is_kept()
        if not self._ticks:
            return self._twin.state(name)
        return State(*self._child.ask("state", f"reading layer {name}", key=self._key, name=name))

    def counts(self) -> ChipCounts:
        active = {name: layer.active_updates or 0 for name, layer in self._twin.counts().layers.items()}
        return self._counter.counts(self._overflows, active)

    def reset(self) -> None:
        used = self._ticks and self._key in self._child.loaded
        takes_s = reset_seconds(self._child.backend, self.graph)
        if used and not self._child.ask("rest", "resetting the network", takes_s=takes_s, key=self._key):
            self._child.unload(self._key)
        self._twin.reset()
        self._counter.reset()
        self._overflows.clear()
        self._ticks = 0

    def measure(self) -> Measurement | None:
        """Profile the first ticks that ran. None if there were none, or if Lava has no profiler here."""
        if not (self._sample and self._child.facts.get("profiler")):
            return None
        say(f"Loading the network twice more, to measure the time and energy of its first {self._sample_ticks} ticks.")
        for key in list(self._child.loaded):
            self._child.unload(key)
        arguments = {"graph": self.graph, "feed": join_feeds(self._sample), "ticks": self._sample_ticks}
        takes_s = 2 * self._sample_ticks * self._tick_s + LOAD_S["loihi"]
        return Measurement(**self._child.ask("measure", "profiling", takes_s=takes_s, queues=True, **arguments))

    def close(self) -> None:
        self._child.unload(self._key)
        self._twin.close()
