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
        values = node.parameters(tuple(x.shape[2:]))
        p = {key: x.new_tensor(each) for key, each in values.items()}
        threshold, floored = p["threshold"], bool(np.isfinite(values["floor"]).any())
        context.filtered = values["current_decay"].any()
        # Each step's input turns into its potential in place. `kept` is the share of that which reaches the next.
        potentials = torch.addcmul(p["bias"] * (not context.filtered), x, p["gain"], out=torch.empty_like(x))
        spikes = torch.zeros_like(x) if given is None else given
        kept = torch.ones_like(x) if floored or (node.fires and node.reset == "zero") else None
        u, v = torch.zeros_like(x[0]), p["start"]

        def reset(v: Tensor, fired: Tensor, step: int) -> Tensor:
            if node.reset != "zero":
                return v.addcmul(fired, threshold, value=-1) if node.reset == "subtract" else v
            assert kept is not None
            return torch.lerp(p["reset_to"], v, torch.eq(fired, 0, out=kept[step]))

        for step, potential in enumerate(potentials):
            if context.filtered:
                u = potential.addcmul(p["current_decay"], u)
                torch.add(u, p["bias"], out=potential)
            v = potential.addcmul_(p["decay"], v)
            if node.fires and node.late_reset and step:
                v = potential.copy_(reset(v, spikes[step - 1], step))
            if node.fires and given is None:
                spikes[step] = (v > threshold) * (v / threshold).floor().clamp(1, node.max_spikes)
            if node.fires and not node.late_reset:
                v = reset(v, spikes[step], step)
            if floored and kept is not None:
                kept[step] *= torch.ge(v, p["floor"], out=torch.empty_like(v))
                v = torch.maximum(v, p["floor"])
        context.node, context.p = node, p
        context.save_for_backward(potentials, kept)
        return spikes.detach() if node.fires else potentials.clone()

    @staticmethod
    def backward(context: Any, gradient: Tensor) -> tuple[Tensor, None, None]:
        (potentials, kept), p, node = context.saved_tensors, context.p, context.node
        found, height = torch.empty_like(potentials), p["threshold"] - p["reset_to"]
        v = u = torch.zeros_like(found[0])
        # A step at a time, so that it stays in the cache.
        for step in reversed(range(len(found))):
            own = gradient[step]
            if node.fires:
                excess = (potentials[step] - p["threshold"]).div_(height)
                # Where a neuron may fire again, each further threshold is one more spike.
                own = arctan_slope(excess.clamp_(max=0) if node.max_spikes > 1 else excess).mul_(own).div_(height)
            v = own.addcmul(v if kept is None else v * kept[step], p["decay"])
            u = v.addcmul(p["current_decay"], u) if context.filtered else v
            torch.mul(u, p["gain"], out=found[step])
        return found, None, None
