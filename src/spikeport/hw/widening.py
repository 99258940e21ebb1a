"""Widening a grouped conv's kernel, for what takes few groups or none. Lava's child process imports this too."""

from dataclasses import replace

import numpy as np

from spikeport.core.errors import LimitError
from spikeport.hw.graph import Conv
from spikeport.hw.lava_needs import MAX_CONV_FIELD

MAX_LAYER_WEIGHTS = 2**25
"""More than the dense synapses of eight chips."""


def regroup(conv: Conv) -> Conv:
    """The same convolution in few enough groups for Lava."""
    groups = max(count for count in range(1, MAX_CONV_FIELD + 1) if conv.groups % count == 0)
    return replace(conv, weight=merge_groups(f"layer {conv.target}", conv.weight, conv.groups, groups), groups=groups)


def merge_groups(where: str, weight: np.ndarray, groups: int, fewer: int = 1) -> np.ndarray:
    """A kernel of `groups` groups as one of `fewer`, with zeros where groups did not meet."""
    merged = groups // fewer
    if merged == 1:
        return weight
    check_weights(where, weight.size * merged)
    wide = np.zeros((fewer, merged, len(weight) // groups, merged, *weight.shape[1:]), weight.dtype)
    for number in range(merged):
        wide[:, number, :, number] = weight.reshape(fewer, merged, -1, *weight.shape[1:])[:, number]
    return wide.reshape(len(weight), -1, *weight.shape[2:])


def check_weights(where: str, count: int) -> None:
    """Refuse a layer before its weights are built."""
    if count > MAX_LAYER_WEIGHTS:
        raise LimitError(f"{where} would have {count:,} weights, past the limit of {MAX_LAYER_WEIGHTS:,}; shrink it")
