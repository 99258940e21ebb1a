"""Spike-TBR end to end: slices through the chip, and its spikes into frames of codes."""

from collections.abc import Iterable, Iterator

import numpy as np

from spikeport.core.jit import lean_kernel
from spikeport.core.spikes import Spikes
from spikeport.events.recording import Recording
from spikeport.events.slices import slice_events
from spikeport.hw.spike_tbr import INPUT, OUTPUT, Encoder
from spikeport.sim.backend import Backend
from spikeport.sim.fast.backend import FastBackend

_PIXELS_A_BLOCK = 2**23


def encode_spikes(recording: Recording, encoder: Encoder, chip: Backend) -> Iterator[Spikes]:
    """Blocks of the encoder's spikes from rest, one tick for each slice, with the chip's latency taken out."""
    chip.reset()
    early = latency = chip.graph.depth(OUTPUT)
    for block in slice_events(recording, encoder.slice_us, encoder.masked_on(recording.size), latency):
        spikes = chip.run({INPUT: block})[OUTPUT]
        dropped = min(early, spikes.ticks)
        early -= dropped
        if dropped < spikes.ticks:
            yield spikes.window(dropped, spikes.ticks) if dropped else spikes


def encode_frames(recording: Recording, encoder: Encoder, chip: Backend) -> Iterator[np.ndarray]:
    """Blocks of frames, shape (frames, height, width). The last frame's missing slices are zero."""
    step = max(1, _PIXELS_A_BLOCK // recording.size.pixels) * encoder.bits
    for block in whole_frames(encode_spikes(recording, encoder, chip), encoder.bits):
        for first in range(0, block.ticks, step):
            yield pack_codes([block.window(first, first + step)], encoder, recording.size.shape)


def encode_all(recording: Recording, encoder: Encoder, chip: Backend | None = None) -> np.ndarray:
    """Every frame in one array, by default on `fast`. To encode many recordings, load a chip once and pass it."""
    if chip is None:
        with FastBackend(encoder.graph(recording.size)) as loaded:
            return encode_all(recording, encoder, loaded)
    return pack_codes(list(encode_spikes(recording, encoder, chip)), encoder, recording.size.shape)


def pack_codes(blocks: list[Spikes], encoder: Encoder, shape: tuple[int, int]) -> np.ndarray:
    """Frames from spikes that follow each other in time. Slice `i` of a frame has the weight `2^i`."""
    frames = np.zeros((-(-sum(block.ticks for block in blocks) // encoder.bits), shape[0] * shape[1]), encoder.dtype)
    first = 0
    for block in blocks:
        _set_bits(block.starts, block.index, first, encoder.bits, frames)
        first += block.ticks
    return frames.reshape(len(frames), *shape)


def whole_frames(blocks: Iterable[Spikes], bits: int) -> Iterator[Spikes]:
    """The same ticks, cut so that each block but the last holds whole frames."""
    waiting: list[Spikes] = []
    for block in blocks:
        spikes = Spikes.join([*waiting, block]) if waiting else block
        whole = spikes.ticks // bits * bits
        if whole:
            yield spikes.window(0, whole)
        waiting = [spikes.window(whole, spikes.ticks)] if whole < spikes.ticks else []
    yield from waiting


@lean_kernel
def _set_bits(starts: np.ndarray, index: np.ndarray, first: int, bits: int, frames: np.ndarray) -> None:
    for tick in range(len(starts) - 1):
        frame, bit = frames[(first + tick) // bits], 1 << (first + tick) % bits
        for i in range(starts[tick], starts[tick + 1]):
            frame[np.uint32(index[np.uint64(i)])] |= bit
