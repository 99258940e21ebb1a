"""The one neuron of a `Net`. Every framework's is a choice of its parameters."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any, Literal, NamedTuple

import numpy as np

from spikeport.core.errors import InputError
from spikeport.core.spikes import Shape
from spikeport.net.nodes import Node, Values, spread

Reset = Literal["zero", "subtract", "none"]
_PARAMETERS = ("current_decay", "decay", "gain", "bias", "threshold", "reset_to", "start", "floor")


class Membrane(NamedTuple):
    """The synaptic current, the membrane potential after the reset, and the spikes."""

    u: np.ndarray
    v: np.ndarray
    spikes: np.ndarray | float = 0.0


def _times(factor: np.ndarray, values: Any) -> Any:
    return values if factor.size == 1 and factor.item() == 1 else factor * values


@dataclass(frozen=True, eq=False)
class Neurons(Node):
    """A layer of neurons. On each step, for the input `x`:

        u = current_decay * u + gain * x
        v = decay * v + u + bias

    Above `threshold` a neuron fires once for each whole threshold in `v`, up to `max_spikes` times. Then `v` goes to
    `reset_to` ("zero"), drops by a threshold for each spike ("subtract"), or stays ("none"). Last, it is raised to
    `floor`.

    A layer whose `fires` is false is a readout: its output is `v`.
    """

    current_decay: Values = 0.0
    decay: Values = 1.0
    """Like `current_decay`, the share that a step keeps."""
    gain: Values = 1.0
    bias: Values = 0.0
    threshold: Values = 1.0
    reset: Reset = "zero"
    reset_to: Values = 0.0
    start: Values = 0.0
    """The potential before the first step."""
    floor: Values = -np.inf
    max_spikes: float = 1
    fires: bool = True
    grid: float | None = None
    """For weights that were trained on a chip's grid, its units in a weight of 1."""
    inclusive: bool = False
    """Whether it also fires exactly at the threshold."""
    late_reset: bool = False
    """Whether the reset waits until the next step has added its input, and comes just before that step's comparison.

    What is subtracted has then not decayed, and a reset to zero loses that step's input.
    """

    def output_shape(self, shape: Shape) -> Shape:
        values = self.parameters(shape)
        if self.fires and (values["threshold"] - values["reset_to"]).min() < 1e-20:
            raise InputError("its threshold is not above its reset voltage, so it would always fire; raise it")
        return shape

    def step(self, x: np.ndarray, state: Membrane | None) -> tuple[np.ndarray, Membrane]:
        p = self.parameters(x.shape[1:])
        u, v, before = (0, p["start"], 0.0) if state is None else state
        u = _times(p["current_decay"], u) + _times(p["gain"], x) if p["current_decay"].any() else _times(p["gain"], x)
        v = _times(p["decay"], v) + u
        if p["bias"].any():
            v += p["bias"]
        if not self.fires:
            return v, Membrane(u, self._floored(v, p))
        if self.late_reset:
            v = self._after(before, v, p)
        spikes = (v >= p["threshold"] if self.inclusive else v > p["threshold"]).astype(v.dtype)
        if self.max_spikes > 1:
            whole = v / p["threshold"]
            spikes *= np.floor(whole, out=whole).clip(1, self.max_spikes, out=whole)
        return spikes, Membrane(u, self._floored(v if self.late_reset else self._after(spikes, v, p), p), spikes)

    def _after(self, spikes: np.ndarray | float, v: np.ndarray, p: dict[str, np.ndarray]) -> np.ndarray:
        if self.reset == "zero":
            return np.where(spikes > 0, p["reset_to"], v)
        return v - _times(p["threshold"], spikes) if self.reset == "subtract" else v

    @staticmethod
    def _floored(v: np.ndarray, p: dict[str, np.ndarray]) -> np.ndarray:
        return np.maximum(v, p["floor"]) if np.isfinite(p["floor"]).any() else v

    def parameters(self, shape: Shape) -> dict[str, np.ndarray]:
        """Each as an array that broadcasts to `shape`."""
        if shape not in self._spread:
            self._spread[shape] = {key: spread(getattr(self, key), shape, key.replace("_", " ")) for key in _PARAMETERS}
        return self._spread[shape]

    @cached_property
    def _spread(self) -> dict[Shape, dict[str, np.ndarray]]:
        return {}
