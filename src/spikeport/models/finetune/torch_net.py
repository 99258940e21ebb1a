"""A `Net` in torch, whose neurons give the spikes that a chip gave, and surrogate gradients."""

from collections.abc import Mapping
from dataclasses import replace
from functools import reduce
from operator import add
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from spikeport.models.neurons import arctan_slope
from spikeport.net.network import Net
from spikeport.net.neurons import Neurons
from spikeport.net.nodes import Affine, Convolution, Delay, Flatten, Node, Pool, Scale, spread

_LEARNED = {Convolution: ("weight", "bias"), Affine: ("weight", "bias"), Scale: ("gain", "bias")}


class TorchNet(nn.Module):
    """It learns the weights, and those biases that the network has. Tensors are (steps, samples, *shape).

    Each parameter is kept in units of its own size at the start, so that one learning rate suits every layer.
    """

    def __init__(self, net: Net) -> None:
        super().__init__()
        self._net, self._nodes = net, {node.name: node for node in net.nodes}
        self._units: dict[tuple[str, str], tuple[int, float]] = {}
        self.learned = nn.ParameterList()
        for node in net.nodes:
            for key in _LEARNED.get(type(node), ()):
                values = np.asarray(getattr(node, key), np.float64)
                if values.ndim and values.any():
                    unit = float(np.sqrt(np.mean(values**2)))
                    self._units[node.name, key] = len(self.learned), unit
                    self.learned.append(nn.Parameter(torch.tensor(values / unit, dtype=torch.float32)))

    def net(self) -> Net:
        """With the weights as they are now."""
        nodes = dict(self._nodes)
        for (name, key), (number, unit) in self._units.items():
            values: Any = self.learned[number].detach().cpu().double().numpy() * unit
            nodes[name] = replace(nodes[name], **{key: values})
        return replace(self._net, nodes=tuple(nodes.values()))

    def forward(self, x: Tensor, spikes: Mapping[str, Tensor]) -> Tensor:
        """The output. A layer that is not in `spikes` fires by its own rule.

        Gradients reach the weights of a loop, but do not go round it.
        """
        outputs, past = {self._net.input: x}, {self._net.input: x, **spikes}

        def before(name: str) -> Tensor:
            """With a step of rest in front."""
            if name in past:
                return torch.cat([torch.zeros_like(past[name][:1]), past[name]])
            node = self._nodes[name]
            if isinstance(node, Neurons):
                return x.new_zeros((len(x) + 1, x.shape[1], *self._net.shapes[name]))
            return self._linear(node, sum(map(before, node.sources)))

        for node in self._net.nodes:
            total = reduce(add, (outputs[name] if name in outputs else before(name)[:-1] for name in node.sources))
            if isinstance(node, Neurons):
                outputs[node.name] = _Neurons.apply(total, node, spikes.get(node.name))
            else:
                outputs[node.name] = self._linear(node, total)
        return outputs[self._net.outputs[0]]

    def _value(self, node: Node, key: str, like: Tensor) -> Tensor:
        if (node.name, key) not in self._units:
            return like.new_tensor(getattr(node, key))
        number, unit = self._units[node.name, key]
        return self.learned[number] * unit

    def _linear(self, node: Node, x: Any) -> Tensor:
        if isinstance(node, Delay):
            ages = x.new_tensor(spread(node.steps, x.shape[2:], "delay"))
            late = (torch.cat([torch.zeros_like(x[:age]), x])[: len(x)] * (ages == age) for age in ages.unique().long())
            return sum(late, torch.zeros_like(x))
        rows, x = x.shape[:2], x.flatten(0, 1)
        if isinstance(node, Convolution):
            weight = self._value(node, "weight", x)
            bias = self._value(node, "bias", x).expand(len(weight))
            x = functional.conv2d(x, weight, bias, node.stride, node.padding, node.dilation, node.groups)
        elif isinstance(node, Affine):
            x = x.flatten(1) @ self._value(node, "weight", x).T + self._value(node, "bias", x)
        elif isinstance(node, Pool) and node.kind == "max":
            x = functional.max_pool2d(x, *node.footprint)
        elif isinstance(node, Pool):
            x = functional.avg_pool2d(x, *node.footprint[:3], divisor_override=1 if node.kind == "sum" else None)
        elif isinstance(node, Scale):
            gain, bias = (
                self._value(node, key, x).reshape(spread(getattr(node, key), x.shape[1:], key).shape)
                for key in ("gain", "bias")
            )
            x = gain * x + bias
        elif isinstance(node, Flatten):
            x = x.flatten(1)
        return x.unflatten(0, rows)


class _Neurons(torch.autograd.Function):
    """All steps of a layer. No gradient passes through a reset, or through a potential that lay on the floor."""

    @staticmethod
    def forward(context: Any, x: Tensor, node: Neurons, given: Tensor | None) -> Tensor:
        p = {key: x.new_tensor(values) for key, values in node.parameters(tuple(x.shape[2:])).items()}
        threshold, floored = p["threshold"], bool(p["floor"].isfinite().any())
        potentials, kept = torch.empty_like(x), torch.ones_like(x, dtype=torch.bool)
        spikes = torch.zeros_like(x) if given is None else given
        u, v = torch.zeros_like(x[0]), p["start"].expand_as(x[0])

        def reset(v: Tensor, fired: Tensor, step: int) -> Tensor:
            if node.reset != "zero":
                return v.addcmul(fired, threshold, value=-1) if node.reset == "subtract" else v
            kept[step] = fired == 0
            return torch.where(kept[step], v, p["reset_to"])

        for step in range(len(x)):
            u = torch.addcmul(p["gain"] * x[step], p["current_decay"], u)
            v = torch.addcmul(u + p["bias"], p["decay"], v)
            if node.fires and node.late_reset and step:
                v = reset(v, spikes[step - 1], step)
            potentials[step] = v
            if node.fires and given is None:
                spikes[step] = (v > threshold) * (v / threshold).floor().clamp(1, node.max_spikes)
            if node.fires and not node.late_reset:
                v = reset(v, spikes[step], step)
            if floored:
                kept[step] &= v >= p["floor"]
                v = torch.maximum(v, p["floor"])
        context.node, context.p = node, p
        context.save_for_backward(potentials, kept)
        return spikes.clone() if node.fires else potentials.clone()

    @staticmethod
    def backward(context: Any, gradient: Tensor) -> tuple[Tensor, None, None]:
        (potentials, kept), p = context.saved_tensors, context.p
        if context.node.fires:
            height = p["threshold"] - p["reset_to"]
            excess = (potentials - p["threshold"]) / height
            # Where a neuron may fire again, each further threshold is one more spike.
            gradient = gradient * arctan_slope(excess.clamp_(max=0) if context.node.max_spikes > 1 else excess) / height
        found, v, u = torch.empty_like(gradient), torch.zeros_like(gradient[0]), torch.zeros_like(gradient[0])
        for step in reversed(range(len(gradient))):
            v = torch.addcmul(gradient[step], v * kept[step], p["decay"])
            found[step] = u = torch.addcmul(v, p["current_decay"], u)
        return found.mul_(p["gain"]), None, None
