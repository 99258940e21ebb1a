"""The nodes of a `Net` that are not neurons. A node's input is the sum of its sources' outputs.

A parameter of single neurons is one number, one for each channel, or one for each neuron.
"""

import math
from dataclasses import dataclass
from typing import Any, Literal

import numpy as np

from spikeport.core.errors import InputError
from spikeport.core.spikes import Pair, Shape
from spikeport.net.operations import Footprint

Values = float | np.ndarray


def spread(values: Values, shape: Shape, what: str) -> np.ndarray:
    """A parameter as an array that broadcasts to `shape`. `what` names it in an error."""
    array = np.asarray(values)
    if array.size in (1, shape[0]):
        return array.reshape(-1, *(1,) * (len(shape) - 1))
    if array.size != math.prod(shape):
        raise InputError(f"its {what} of shape {array.shape} does not fit its input, {shape}; export it again")
    return array.reshape(shape)


@dataclass(frozen=True, eq=False)
class Node:
    name: str
    sources: tuple[str, ...]

    def output_shape(self, shape: Shape) -> Shape:
        """Raises `InputError` if the node cannot take an input of this shape."""
        return shape

    def step(self, x: np.ndarray, state: Any) -> tuple[np.ndarray, Any]:
        """The output and the next state, for a batch (samples, *shape). A state of None is rest."""
        return self.apply(x), None

    def apply(self, x: np.ndarray) -> np.ndarray:
        """The output of a node with no state."""
        return x


class Sum(Node):
    """Only adds up its sources."""


class Flatten(Node):
    def output_shape(self, shape: Shape) -> Shape:
        return (math.prod(shape),)

    def apply(self, x: np.ndarray) -> np.ndarray:
        return x.reshape(len(x), -1)


@dataclass(frozen=True, eq=False)
class Convolution(Node):
    """As in torch: `weight` is (out, in / groups, height, width)."""

    weight: np.ndarray
    bias: Values = 0.0
    stride: Pair = (1, 1)
    padding: Pair = (0, 0)
    dilation: Pair = (1, 1)
    groups: int = 1

    @property
    def footprint(self) -> Footprint:
        return Footprint((self.weight.shape[2], self.weight.shape[3]), self.stride, self.padding, self.dilation)

    def output_shape(self, shape: Shape) -> Shape:
        if len(self.weight) % self.groups:
            raise InputError(f"{len(self.weight)} channels do not divide into {self.groups} groups; export it again")
        if len(shape) != 3 or shape[0] != self.weight.shape[1] * self.groups or min(self.footprint.size(shape[1:])) < 1:
            raise InputError(f"its kernel of shape {self.weight.shape} does not fit its input, {shape}")
        spread(self.bias, self.weight.shape[:1], "bias")
        return len(self.weight), *self.footprint.size(shape[1:])

    def apply(self, x: np.ndarray) -> np.ndarray:
        from spikeport.net.quick import convolved

        sums = convolved(x, self.weight, self.footprint, self.groups)
        return sums + np.reshape(self.bias, (-1, 1, 1)) if np.any(self.bias) else sums


@dataclass(frozen=True, eq=False)
class Affine(Node):
    """`weight` is (out, in), over the flattened input."""

    weight: np.ndarray
    bias: Values = 0.0

    def output_shape(self, shape: Shape) -> Shape:
        if math.prod(shape) != self.weight.shape[1]:
            raise InputError(f"it takes {self.weight.shape[1]} inputs, but its input has shape {shape}")
        spread(self.bias, self.weight.shape[:1], "bias")
        return self.weight.shape[:1]

    def apply(self, x: np.ndarray) -> np.ndarray:
        return x.reshape(len(x), -1) @ self.weight.T + self.bias


@dataclass(frozen=True, eq=False)
class Pool(Node):
    """An average counts the padding."""

    kind: Literal["sum", "average", "max"]
    footprint: Footprint

    def output_shape(self, shape: Shape) -> Shape:
        if len(shape) != 3 or min(self.footprint.size(shape[1:])) < 1:
            raise InputError(f"its window of {self.footprint.kernel} does not fit its input, {shape}")
        return shape[0], *self.footprint.size(shape[1:])

    def apply(self, x: np.ndarray) -> np.ndarray:
        from spikeport.net.quick import pooled

        found = pooled(x, self.footprint, self.kind == "max")
        return found / math.prod(self.footprint.kernel) if self.kind == "average" else found


@dataclass(frozen=True, eq=False)
class Scale(Node):
    """`gain * x + bias`, as a trained batch norm is."""

    gain: Values
    bias: Values = 0.0

    def output_shape(self, shape: Shape) -> Shape:
        spread(self.gain, shape, "scale")
        spread(self.bias, shape, "bias")
        return shape

    def apply(self, x: np.ndarray) -> np.ndarray:
        return spread(self.gain, x.shape[1:], "scale") * x + spread(self.bias, x.shape[1:], "bias")


@dataclass(frozen=True, eq=False)
class Delay(Node):
    """By whole steps."""

    steps: np.ndarray

    def output_shape(self, shape: Shape) -> Shape:
        if spread(self.steps, shape, "delay").min() < 0:
            raise InputError("its delays are negative; export it again")
        return shape

    def step(self, x: np.ndarray, state: Any) -> tuple[np.ndarray, Any]:
        past = [x, *(state or ())][: int(self.steps.max()) + 1]
        steps = spread(self.steps, x.shape[1:], "delay")
        return sum((each * (steps == age) for age, each in enumerate(past)), np.zeros_like(x)), past
