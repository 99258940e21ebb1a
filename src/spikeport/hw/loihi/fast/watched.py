"""`fast`, with a watch on the 16-bit accumulator, which no simulator models."""

from collections import Counter

from spikeport.core.spikes import Spikes
from spikeport.hw.graph import Graph
from spikeport.hw.loihi.fast.backend import FastBackend
from spikeport.hw.loihi.fast.graded.backend import GradedBackend, is_plain
from spikeport.hw.loihi.fast.graded.kernel import PAST_ACCUMULATOR
from spikeport.hw.loihi.limits import fits_accumulator, input_range
from spikeport.sim.backend import Backend, Feed


def watched_backend(graph: Graph, faults: Counter[tuple[str, str]]) -> Backend:
    """It counts, into `faults`, the sums that the chip's accumulator could not hold, and raises for no overflow."""
    safe = is_plain(graph) and all(fits_accumulator(*input_range(graph.into(pop.name))) for pop in graph.populations)
    return _Unchecked(graph) if safe else _Watched(graph, faults)


class _Unchecked(FastBackend):
    def check(self) -> None:
        pass


class _Watched(GradedBackend):
    def __init__(self, graph: Graph, faults: Counter[tuple[str, str]]) -> None:
        super().__init__(graph)
        self._faults = faults

    def check(self) -> None:
        pass

    def _advance(self, feed: Feed, ticks: int) -> dict[str, Spikes]:
        before = self.tallied(PAST_ACCUMULATOR)
        spikes = super()._advance(feed, ticks)
        for name, count in self.tallied(PAST_ACCUMULATOR).items():
            self._faults[name, "accumulator"] += count - before[name]
        return spikes
