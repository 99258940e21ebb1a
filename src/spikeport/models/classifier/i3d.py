"""Inception I3D (Carreira and Zisserman, 2017), as one stream that ends in a 256-long feature and a linear layer."""

from typing import Literal

import torch
from pydantic import Field
from torch import Tensor, nn
from torch.nn import functional

from spikeport.core.record import Record
from spikeport.models.devices import SharedBatchNorm

FEATURES = 256
MAX_WIDTH = 4.0

Triple = tuple[int, int, int]

# Inception-v1's channels at width 1: the 1x1x1 branch; the two 3x3x3 branches, each after its reduction; the pool's.
_BLOCKS = {
    "3b": (64, 96, 128, 16, 32, 32),
    "3c": (128, 128, 192, 32, 96, 64),
    "4b": (192, 96, 208, 16, 48, 64),
    "4c": (160, 112, 224, 24, 64, 64),
    "4d": (128, 128, 256, 24, 64, 64),
    "4e": (112, 144, 288, 32, 64, 64),
    "4f": (256, 160, 320, 32, 128, 128),
    "5b": (256, 160, 320, 32, 128, 128),
    "5c": (384, 192, 384, 48, 128, 128),
}


class Architecture(Record):
    """`full` is the published network.

    `compact` has a lighter stem and the first block of each stage. It ends with each channel's largest value in place
    of its mean, which stray spikes and a wider field move less.
    """

    layout: Literal["compact", "full"] = "compact"
    width: float = Field(0.25, gt=0, le=MAX_WIDTH)
    """Scales every layer's channels."""
    changes: bool = False
    """Whether the stem also sees each value less its pixel's lowest in the chunk, which takes out steady noise."""

    def channels(self, at_full_width: int) -> int:
        return 8 * max(1, round(at_full_width * self.width / 8))


class _StemConv(nn.Conv3d):
    """Pads time itself while it trains. Left to oneDNN, a long kernel's gradient is wrong or crashes the process."""

    def forward(self, input: Tensor) -> Tensor:
        if not self.training:
            return super().forward(input)
        time, height, width = (side // 2 for side in self.kernel_size)
        padded = _video(functional.pad(input.movedim(1, 4), (0, 0, 0, 0, 0, 0, time, time)))
        return functional.conv3d(padded, self.weight, None, self.stride, (0, height, width))


class Unit(nn.Sequential):
    """Convolution, batch norm and ReLU."""

    def __init__(self, inputs: int, outputs: int, kernel: Triple = (1, 1, 1), stride: Triple = (1, 1, 1)) -> None:
        conv = (_StemConv if inputs <= 2 else nn.Conv3d)(inputs, outputs, kernel, stride, _half(kernel), bias=False)
        super().__init__(conv, SharedBatchNorm(outputs), nn.ReLU(inplace=True))


class Inception(nn.Module):
    """Four branches side by side. The three that start with a 1x1x1 convolution share it, which is faster."""

    def __init__(self, inputs: int, channels: list[int]) -> None:
        super().__init__()
        direct, reduce_a, out_a, reduce_b, out_b, pooled = channels
        self.split = [direct, reduce_a, reduce_b]
        self.outputs = direct + out_a + out_b + pooled
        self.entry = Unit(inputs, sum(self.split))
        self.a = Unit(reduce_a, out_a, (3, 3, 3))
        self.b = Unit(reduce_b, out_b, (3, 3, 3))
        self.pooled = nn.Sequential(_pool((3, 3, 3), (1, 1, 1)), Unit(inputs, pooled))

    def forward(self, x: Tensor) -> Tensor:
        direct, a, b = self.entry(x).split(self.split, dim=1)
        return torch.cat([direct, self.a(a), self.b(b), self.pooled(x)], dim=1)


class I3D(nn.Module):
    """Frames of shape (batch, time, height, width), of any length and size, to logits of shape (batch, classes)."""

    def __init__(self, classes: int, architecture: Architecture) -> None:
        super().__init__()
        first, channels = architecture.channels(64), architecture.channels(192)
        layers: list[nn.Module]
        self._full, self._changes = architecture.layout == "full", architecture.changes
        views = 2 if self._changes else 1
        if self._full:
            stages = [["3b", "3c"], ["4b", "4c", "4d", "4e", "4f"], ["5b", "5c"]]
            layers = [Unit(views, first, (7, 7, 7), (2, 2, 2)), _pool((1, 3, 3), (1, 2, 2)), Unit(first, first)]
            layers += [Unit(first, channels, (3, 3, 3)), _pool((1, 3, 3), (1, 2, 2))]
        else:
            stages = [["3b"], ["4b"], ["5b"]]
            layers = [Unit(views, first, (5, 5, 5), (4, 2, 2)), Unit(first, channels, (3, 3, 3), (2, 2, 2))]
        for number, stage in enumerate(stages):
            if number:
                layers.append(_pool((3, 3, 3), (2, 2, 2)))
            for name in stage:
                layers.append(block := Inception(channels, [architecture.channels(n) for n in _BLOCKS[name]]))
                channels = block.outputs
        self.body = nn.Sequential(*layers)
        self.feature = nn.Sequential(nn.Linear(channels, FEATURES), nn.ReLU())
        self.head = nn.Linear(FEATURES, classes)
        self.to(memory_format=torch.channels_last_3d)  # type: ignore[call-overload]

    def forward(self, frames: Tensor) -> Tensor:
        views = [frames, frames - frames.amin(1, keepdim=True)] if self._changes else [frames]
        # ONNX Runtime keeps the channels first, and would copy the frames twice to get them there.
        maps = self.body(torch.stack(views, 1) if torch.jit.is_tracing() else _video(torch.stack(views, 4)))
        return self.head(self.feature(maps.mean((2, 3, 4)) if self._full else maps.amax((2, 3, 4))))


def _video(views: Tensor) -> Tensor:
    # With the channels last in memory, every layer takes torch's fast path.
    return views.permute(0, 4, 1, 2, 3)


def _half(kernel: Triple) -> Triple:
    return kernel[0] // 2, kernel[1] // 2, kernel[2] // 2


def _pool(kernel: Triple, stride: Triple) -> nn.Module:
    return nn.MaxPool3d(kernel, stride, _half(kernel))
