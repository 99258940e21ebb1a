"""The host's networks, run by ONNX Runtime and counted from their graphs."""

import math
from collections import Counter
from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np
import onnxruntime

from spikeport.core.errors import InputError
from spikeport.core.spikes import Shape
from spikeport.core.threads import thread_count
from spikeport.sim.counters import HostCounts, HostLayerCounts
from spikeport.sim.onnx_graph import OnnxGraph
from spikeport.sim.onnx_planes import as_planes

_PLANAR_VALUES = 2**21
"""On larger volumes, planes take twice the memory and save no time."""

Shapes = tuple[tuple[str, Shape], ...]


class _Plan(NamedTuple):
    """How a call with inputs of some shapes is run, and what it costs."""

    session: Any
    macs: dict[str, int]


class HostNetwork:
    """An ONNX model from a bundle. An error names `where`."""

    def __init__(self, data: bytes, where: object) -> None:
        self._data, self._where, self._threads = data, where, thread_count()
        self._graph = OnnxGraph(data, where)
        # A graph with volumes is loaded anew for each length in time, once a call has given it.
        self._sessions: dict[tuple[Shape, ...], Any] = {} if self._graph.has_volumes else {(): self._load(None)}
        self._plans: dict[Shapes, _Plan] = {}
        self._counted: tuple[Counter[Shapes], HostCounts] = Counter(), HostCounts()
        self.reset()

    def __call__(self, feed: Mapping[str, np.ndarray]) -> list[np.ndarray]:
        """The outputs, in the graph's order."""
        shapes = tuple((name, array.shape) for name, array in feed.items())
        if shapes not in self._plans:
            self._plans[shapes] = self._plan(dict(shapes))
        session, macs = self._plans[shapes]
        try:
            outputs = session.run(None, feed)
        except Exception as error:
            raise self._fault(error) from None
        self._calls[shapes] += 1
        self._macs += sum(macs.values())
        return outputs

    def counts(self) -> HostCounts:
        """What the calls since the last reset cost."""
        # A folder's recordings often make the same calls, and can then share the answer.
        if self._calls.items() != self._counted[0].items():
            macs: Counter[str] = Counter()
            for shapes, calls in self._calls.items():
                macs.update({name: calls * each for name, each in self._plans[shapes].macs.items()})
            layers = {name: HostLayerCounts(macs=total) for name, total in macs.items()}
            self._counted = self._calls.copy(), HostCounts(calls=self._calls.total(), layers=layers)
        return self._counted[1]

    def operations(self) -> tuple[int, int]:
        return 0, self._macs

    def reset(self) -> None:
        self._calls: Counter[Shapes] = Counter()
        self._macs = 0

    def _plan(self, inputs: Mapping[str, Shape]) -> _Plan:
        shapes = self._graph.shapes(inputs)
        macs = self._graph.macs(shapes)
        volumes = [shape for shape in shapes.values() if len(shape) == 5 and self._graph.has_volumes]
        small = all(math.prod(shape) <= _PLANAR_VALUES for shape in volumes)
        lengths = tuple(shape[:3] for shape in volumes) if small else ()
        if lengths not in self._sessions:
            self._sessions[lengths] = self._load(shapes if lengths else None)
        return _Plan(self._sessions[lengths], macs)

    def _load(self, shapes: Mapping[str, Shape] | None) -> Any:
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = self._threads
        options.log_severity_level = 4
        # A spinning thread would take a core from the simulator between calls.
        options.add_session_config_entry("session.force_spinning_stop", "1")
        # Read the bytes as they were checked, and never as ONNX Runtime's own format.
        options.add_session_config_entry("session.load_model_format", "ONNX")
        try:
            data = self._data if shapes is None else as_planes(self._data, shapes)
            return onnxruntime.InferenceSession(data, options, ["CPUExecutionProvider"], enable_fallback=0)
        except Exception as error:
            raise self._fault(error) from None

    def _fault(self, error: Exception) -> InputError:
        """ONNX Runtime's errors share no narrower base."""
        return InputError(f"{self._where} cannot be run: {' '.join(str(error).split())}")
