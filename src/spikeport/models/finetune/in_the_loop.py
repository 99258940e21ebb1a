"""A `Net` whose forward pass is its chip's.

On each step the network is lowered afresh and run on the target's own simulator, so the spikes and the scores are the
chip's, bit for bit, whatever the chip is. torch only finds the gradients for those spikes.
"""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from spikeport.core.spikes import Shape, Spikes
from spikeport.hw.target import Lowered, Target
from spikeport.models.finetune.torch_net import TorchNet
from spikeport.net.network import Net
from spikeport.net.neurons import Neurons
from spikeport.pipelines.imported.samples import Sample
from spikeport.pipelines.imported.spec import NetworkEntry
from spikeport.pipelines.imported.steps import Input, as_array, run_each
from spikeport.sim.event_train import counted


class InTheLoop(nn.Module):
    """`lowering` names one of the target's. `entry` has the step and the classes."""

    def __init__(
        self, net: Net, target: Target[Any], lowering: str, entry: NetworkEntry, reset_interval: int | None = None
    ) -> None:
        super().__init__()
        self.floats, self._net = TorchNet(net), net
        self._target, self._lowering, self._entry, self._interval = target, lowering, entry, reset_interval

    def lowered(self) -> Lowered[Any]:
        return next(self._target.lowerings(self.floats.net(), self._lowering))

    def forward(self, samples: Sequence[Sample]) -> Tensor:
        """The scores (samples, classes), in the source's units. Without gradients, only the chip runs."""
        net, lowered, like = self._net, self.lowered(), self.floats.learned[0]
        graph = lowered.graph.cleared_every(self._interval) if self._interval else lowered.graph
        entry = NetworkEntry.of(lowered, source=self._entry.source, tick_us=self._entry.tick_us)
        output, learning = graph.outputs[0], torch.is_grad_enabled()
        firing = [node.name for node in net.nodes if learning and isinstance(node, Neurons) and node.fires]
        # A lowering may leave out the edge of a layer. One that gives it more neurons has moved it, so it is left out.
        sizes = {layer.name: layer.neurons for layer in graph.populations}
        firing = [name for name in firing if sizes.get(name, math.inf) <= math.prod(net.shapes[name])]
        runs = list(run_each(self._target, graph, entry, (each.steps for each in samples), firing))

        def padded(parts: Sequence[Input], shape: Shape) -> Tensor:
            return _batch(parts, shape).to(like.device)

        def decided(steps: Tensor, decision: str) -> Tensor:
            steps = steps.reshape(*steps.shape[:2], self._entry.classes, -1).sum(3)
            return torch.stack([_decided(steps[: each.steps.ticks, n], decision) for n, each in enumerate(samples)])

        rows = [as_array(run[output]) / lowered.units.get(output, 1) for run in runs]
        scores = decided(padded(rows, rows[0].shape[1:]), entry.decision)
        if not learning:
            return scores
        x = padded([each.steps for each in samples], net.input_shape)
        spikes = {name: padded([run[name] for run in runs], net.shapes[name]) for name in firing}
        found = self.floats(x.clamp(max=1) if net.input_kind == "binary" else x, spikes)
        found = decided(found, "last" if net.sums_itself else net.decision)
        return scores + (found - found.detach())


def _batch(parts: Sequence[Input], shape: Shape) -> Tensor:
    """As (steps, samples, *shape), with zeros where a part has fewer steps or neurons.

    The channels come last in memory, where torch's convolutions and pooling are several times as quick.
    """
    steps = max(part.ticks if isinstance(part, Spikes) else len(part) for part in parts)
    batch = np.moveaxis(np.zeros((steps, len(parts), *shape[1:], shape[0]), np.float32), -1, 2)
    for room, part in zip(batch.swapaxes(0, 1), parts, strict=True):
        if isinstance(part, Spikes):
            part = counted(part)
            places = np.unravel_index(part.index, part.shape if len(part.shape) == len(shape) else shape)
            where = part.tick_of_each(), *places
            room[where] = part.grades
        else:
            room[: len(part)] = part
    return torch.from_numpy(batch)


def _decided(steps: Tensor, decision: str) -> Tensor:
    return steps.sum(0) if decision == "sum" else steps.amax(0) if decision == "max" else steps[-1]
