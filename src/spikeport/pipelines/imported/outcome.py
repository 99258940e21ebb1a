"""What a source network, or the chip's form of it, makes of some samples."""

import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from spikeport.core.spikes import Shape
from spikeport.hw.target import Target
from spikeport.net.network import Decision, Net
from spikeport.net.neurons import Neurons
from spikeport.pipelines.imported.samples import Sample, synthetic
from spikeport.pipelines.imported.spec import NetworkEntry
from spikeport.pipelines.imported.steps import as_array, run_each
from spikeport.sim.event_train import counted
from spikeport.sim.graph import ChipGraph

WORK = 2e9
SYNTHETIC_WORK = 3e7
"""The most values that the source computes in a proof: those of a minute or so, and of about a second."""
_BATCH_VALUES = 60_000
"""With this many values in its widest layer, a batch stays in the CPU's cache."""


@dataclass
class Outcome:
    """Each list has an entry for each sample."""

    spikes: dict[str, list[np.ndarray]] = field(default_factory=dict)
    """By layer, each neuron's count."""
    evidence: list[np.ndarray] = field(default_factory=list)
    """What each step adds to the score of each of the output's channels or neurons."""

    decision: Decision = "sum"

    def scores(self, classes: int) -> np.ndarray:
        """Shape (samples, classes)."""
        pick: Any = {"sum": np.sum, "max": np.max, "last": lambda steps, axis: steps[-1]}[self.decision]
        return np.array([pick(steps.reshape(len(steps), classes, -1).sum(2), axis=0) for steps in self.evidence])

    def predicted(self, classes: int) -> np.ndarray:
        """Each sample's class, or -1 where the output was silent."""
        scores = self.scores(classes)
        return np.where(scores.any(1), scores.argmax(1), -1)

    def right(self, entry: NetworkEntry, samples: Sequence[Sample]) -> np.ndarray:
        """For each labelled sample, whether it got its label."""
        pairs = zip(self.predicted(entry.classes).tolist(), samples, strict=True)
        return np.array([found == entry.number(each.label) for found, each in pairs if each.label is not None])

    def extend(self, more: "Outcome") -> None:
        self.evidence, self.decision = self.evidence + more.evidence, more.decision
        for name, counts in more.spikes.items():
            self.spikes.setdefault(name, []).extend(counts)


def neurons_in(net: Net) -> int:
    """What a step costs, roughly."""
    return sum(math.prod(shape) for shape in net.shapes.values())


def probing(net: Net | Shape, step_us: int) -> list[Sample]:
    """Synthetic input that is as sparse as leaves no layer silent. For a bare shape, the sparsest."""
    if not isinstance(net, Net):
        return synthetic(net, step_us, int(SYNTHETIC_WORK / math.prod(net)))
    for boost in (1, 4, 16):
        samples = synthetic(net.input_shape, step_us, int(SYNTHETIC_WORK / neurons_in(net)), boost)
        if all(np.any(counts) for counts in run_net(net, samples[-2:]).spikes.values()):
            break
    return samples


def run_net(net: Net, samples: Sequence[Sample]) -> Outcome:
    outcome, size = Outcome(), max(_BATCH_VALUES // max(map(math.prod, net.shapes.values())), 1)
    for first in range(0, len(samples), size):
        outcome.extend(_run_batch(net, [counted(sample.steps) for sample in samples[first : first + size]]))
    return outcome


def _run_batch(net: Net, batch: list[Any]) -> Outcome:
    firing = [node.name for node in net.nodes if isinstance(node, Neurons) and node.fires]
    lengths = np.array([each.ticks for each in batch])
    counts: dict[str, np.ndarray] = {}
    state, rows = None, []
    for step in range(lengths.max()):
        x = np.zeros((len(batch), math.prod(net.input_shape)))
        for row, each in zip(x, batch, strict=True):
            if step < each.ticks:
                own = slice(each.starts[step], each.starts[step + 1])
                row[each.index[own]] = 1 if each.values is None or net.input_kind == "binary" else each.values[own]
        state = net.step(x, state)
        running = slice(None) if step < lengths.min() else step < lengths
        for name in firing:
            # Laid out in memory as the spikes are, which makes adding them several times as quick.
            counts[name] = counts[name] if step else np.zeros_like(state.outputs[name])
            counts[name][running] += state.outputs[name][running]
        output = state.outputs[net.outputs[0]]
        rows.append(output.reshape(*output.shape[:2], -1).sum(2))
    evidence = np.array(rows)
    if net.sums_itself:
        evidence = np.diff(evidence, axis=0, prepend=0)
    return Outcome(
        {name: list(each.astype(np.float32, order="C")) for name, each in counts.items()},
        [evidence[:n, i] for i, n in enumerate(lengths)],
        net.decision,
    )


def run_chip(
    target: Target[Any], graph: ChipGraph, entry: NetworkEntry, samples: Iterable[Sample], layers: Any
) -> Outcome:
    """`layers` names those whose spikes are wanted, where the graph has them."""
    outcome, output = Outcome(decision=entry.decision), graph.outputs[0]
    wanted = {*layers, *[output] * target.event_driven}
    names = [layer.name for layer in graph.populations if layer.fires and layer.name in wanted]
    for ran in run_each(target, graph, entry, (sample.steps for sample in samples), names):
        found = {name: as_array(steps) for name, steps in ran.items()}
        outcome.evidence.append(found[output].reshape(*found[output].shape[:2], -1).sum(2, dtype=np.float64))
        for name in names:
            outcome.spikes.setdefault(name, []).append(found[name].sum(0, dtype=np.float32))
    return outcome
