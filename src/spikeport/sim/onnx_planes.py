"""An ONNX graph's 3D convolutions and pools as 2D ones, for which alone ONNX Runtime has its fast kernels.

A volume (1, channels, time, height, width) is held as planes (time, channels, height, width). A convolution then takes
the frames under its kernel as more channels. Whatever else reads a volume gets it back as it was.
"""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import onnx
from onnx import helper

from spikeport.core.spikes import Shape

_MAX_FRAMES, _MAX_TAPS = 2**12, 16
_OPSET = 13
"""From here on, the operators that are added take their axes as inputs."""


def as_planes(data: bytes, shapes: Mapping[str, Shape]) -> bytes:
    """The same function, for tensors of these shapes but for their height and width."""
    model = onnx.ModelProto.FromString(data)
    if any(each.version < _OPSET for each in model.opset_import if each.domain in ("", "ai.onnx")):
        return data
    rewriter = _Rewriter(shapes)
    for node in model.graph.node:
        rewriter.take(node)
    for value in model.graph.output:
        rewriter.restore(value.name)
    del model.graph.node[:], model.graph.value_info[:]
    model.graph.node.extend(rewriter.nodes)
    for values, name in rewriter.integers.items():
        model.graph.initializer.add(name=name, data_type=onnx.TensorProto.INT64, dims=[len(values)], int64_data=values)
    return model.SerializeToString()


class _Rewriter:
    def __init__(self, shapes: Mapping[str, Shape]) -> None:
        self.nodes: list[onnx.NodeProto] = []
        self.integers: dict[tuple[int, ...], str] = {}
        self._shapes = shapes
        self._planes: dict[str, str] = {}
        self._only_planes: set[str] = set()

    def take(self, node: onnx.NodeProto) -> None:
        options = {each.name: helper.get_attribute_value(each) for each in node.attribute}
        volumes = node.input if node.op_type == "Concat" else node.input[:1]
        shapes = [self._shapes.get(name, ()) for name in (*volumes, *node.output)]
        fits = all(len(shape) == 5 and shape[0] == 1 and shape[2] <= _MAX_FRAMES for shape in shapes)
        if fits and (node.op_type == "Relu" or (node.op_type in ("Concat", "Split") and options.get("axis") == 1)):
            inputs = [*map(self._planes_of, volumes), *node.input[len(volumes) :]]
            made = [f"{name} as planes" for name in node.output]
            self.nodes.append(helper.make_node(node.op_type, inputs, made, **options))
        elif fits and node.op_type in ("Conv", "MaxPool") and len(node.output) == 1 and _is_plain(options):
            made = [self._slide(node, options)]
        else:
            for name in node.input:
                self.restore(name)
            self.nodes.append(node)
            return
        self._planes.update(zip(node.output, made, strict=True))
        self._only_planes.update(node.output)

    def restore(self, name: str) -> None:
        if name in self._only_planes:
            self._only_planes.remove(name)
            turned = self._add("Transpose", self._planes[name], perm=(1, 0, 2, 3))
            self.nodes.append(helper.make_node("Unsqueeze", [turned, self._integers([0])], [name]))

    def _slide(self, node: onnx.NodeProto, options: Mapping[str, Any]) -> str:
        x, (_, channels, frames, *_) = self._planes_of(node.input[0]), self._shapes[node.input[0]]
        (length, *kernel), (stride, *strides), pads = (options[key] for key in ("kernel_shape", "strides", "pads"))
        flat = {"kernel_shape": kernel, "strides": strides, "pads": [*pads[1:3], *pads[4:]]}
        # For each frame that is made, those under the kernel. Taps that only ever meet padding are left out.
        under = np.add.outer(stride * np.arange(self._shapes[node.output[0]][2]), np.arange(length)) - pads[0]
        inside = (under >= 0) & (under < frames)
        taps = np.flatnonzero(inside.any(0))
        if node.op_type == "MaxPool":
            x = self._add("MaxPool", x, **flat)
            return self._add("Max", *(self._pick(x, frames, row.clip(0, frames - 1)) for row in under.T[taps]))
        if not inside[:, taps].all():
            x = self._add("Pad", x, self._integers([0, 0, 0, 0, 1, 0, 0, 0]))
        x = self._pick(x, frames + (not inside[:, taps].all()), np.where(inside, under, frames)[:, taps].ravel())
        if len(taps) > 1:
            x = self._add("Reshape", x, self._integers([-1, len(taps) * channels, 0, 0]))
        # ONNX Runtime works these out once, as it loads the graph.
        self.restore(node.input[1])
        weight = self._add("Gather", node.input[1], self._integers(taps), axis=2)
        weight = self._add("Transpose", weight, perm=(0, 2, 1, 3, 4))
        weight = self._add("Reshape", weight, self._integers([0, -1, *kernel]))
        return self._add("Conv", x, weight, *node.input[2:], **flat)

    def _planes_of(self, name: str) -> str:
        if name not in self._planes:
            self._planes[name] = self._add(
                "Transpose", self._add("Squeeze", name, self._integers([0])), perm=(1, 0, 2, 3)
            )
        return self._planes[name]

    def _pick(self, planes: str, frames: int, chosen: np.ndarray) -> str:
        is_all = len(chosen) == frames and np.array_equal(chosen, np.arange(frames))
        return planes if is_all else self._add("Gather", planes, self._integers(chosen))

    def _integers(self, values: Sequence[int] | np.ndarray) -> str:
        key = tuple(map(int, values))
        return self.integers.setdefault(key, f"integers {len(self.integers)}")

    def _add(self, kind: str, *inputs: str, **options: Any) -> str:
        name = f"planes {len(self.nodes)}"
        self.nodes.append(helper.make_node(kind, inputs, [name], **options))
        return name


def _is_plain(options: Mapping[str, Any]) -> bool:
    """Whether a convolution or pool states its window, of a modest length, and has no other option set."""
    usual = {"dilations": [1, 1, 1], "group": 1, "ceil_mode": 0}
    others = {key for key, value in options.items() if usual.get(key) != value}
    return (
        others == {"kernel_shape", "strides", "pads"} and options["pads"][0] < options["kernel_shape"][0] <= _MAX_TAPS
    )
