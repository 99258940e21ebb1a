"""Spike-TBR end to end: slices through the chip, and its spikes into frames of codes."""

from collections.abc import Callable, Iterable, Iterator

import numpy as np

from spikeport.core.kernels.jit import lean_kernel
from spikeport.core.spikes import Spikes
from spikeport.core.units import Size
from spikeport.events.recording import Recording
from spikeport.events.slices import slice_events
from spikeport.hw.spike_tbr import INPUT, OUTPUT, Encoder
from spikeport.pipelines.monitor import Counted
from spikeport.pipelines.recognition.sleep import HostSleep
from spikeport.pipelines.recognition.spec import GRAPH
from spikeport.pipelines.stage import Block, Findings, Pipeline, Stage
from spikeport.sim.backend import Backend
from spikeport.sim.spares import Spares

TITLE = "Spike-TBR"
_PIXELS_A_BLOCK = 2**23


ChipFor = Callable[[Size], Backend]


class SpikeEncoder(Stage):
    """Turns slices in `spikes` into the encoder's spikes, one tick for each, with the chip's latency taken out."""

    def __init__(self, encoder: Encoder, chip_for: ChipFor, sleep: HostSleep | None = None) -> None:
        self._encoder, self._chip_for, self._sleep = encoder, chip_for, sleep

    def reset(self, recording: Recording) -> None:
        self._chip = self._chip_for(recording.size)
        self._chip.reset()
        self._early = self._latency = self._chip.graph.depth(OUTPUT)

    def slices(self, recording: Recording) -> Iterator[Block]:
        """Its source. It ends with the silent ticks that bring the last spikes out."""
        masked = self._encoder.masked_on(recording.size)
        return (Block(spikes=each) for each in slice_events(recording, self._encoder.slice_us, masked, self._latency))

    def step(self, block: Block) -> Iterable[Block]:
        fired, ticks = self._chip.run({INPUT: block.spikes}), block.spikes.ticks
        if dropped := min(self._early, ticks):
            self._early -= dropped
            fired = {name: spikes.window(dropped, ticks) for name, spikes in fired.items()}
        if self._sleep:
            self._sleep.hear(fired)
        block.spikes = fired[OUTPUT]
        return (block,) if dropped < ticks else ()

    def counters(self) -> Iterable[Counted]:
        return (self._chip,)

    def report(self, findings: Findings) -> None:
        findings.chip[GRAPH] = self._chip.counts()


class WholeFrames(Stage):
    """Cuts `spikes` so that each block but the last holds whole frames."""

    def __init__(self, bits: int) -> None:
        self._bits = bits

    def reset(self, recording: Recording) -> None:
        self._waiting: list[Spikes] = []

    def step(self, block: Block) -> Iterable[Block]:
        spikes = Spikes.join([*self._waiting, block.spikes]) if self._waiting else block.spikes
        whole = spikes.ticks // self._bits * self._bits
        self._waiting = [spikes.window(whole, spikes.ticks)] if whole < spikes.ticks else []
        return (Block(spikes=spikes.window(0, whole)),) if whole else ()

    def flush(self) -> Iterable[Block]:
        return [Block(spikes=spikes) for spikes in self._waiting]


class CodePacker(Stage):
    """Packs whole frames of `spikes` into `codes`. The last frame's missing slices are zero."""

    def __init__(self, encoder: Encoder) -> None:
        self._encoder = encoder

    def reset(self, recording: Recording) -> None:
        self._size = recording.size

    def step(self, block: Block) -> Iterator[Block]:
        encoder = self._encoder
        ticks = max(1, _PIXELS_A_BLOCK // self._size.pixels) * encoder.bits
        for first in range(0, block.spikes.ticks, ticks):
            codes = pack_codes([block.spikes.window(first, first + ticks)], encoder, self._size.shape)
            yield Block(
                len(codes), len(codes) * encoder.frame_us, codes=codes, pictures={TITLE: codes[len(codes) // 2]}
            )


def encoding(encoder: Encoder, chip_for: ChipFor, sleep: HostSleep | None = None) -> Pipeline:
    """From events to `codes` and, for a chip with a wake stage, to whether the host is `awake`."""
    neurons = SpikeEncoder(encoder, chip_for, sleep)
    stages = [neurons, WholeFrames(encoder.bits), CodePacker(encoder)]
    return Pipeline(neurons.slices, [*stages, sleep] if sleep else stages)


def encode_spikes(recording: Recording, encoder: Encoder, chip: Backend) -> Iterator[Spikes]:
    """Blocks of the encoder's spikes, from rest."""
    neurons = SpikeEncoder(encoder, lambda size: chip)
    return (block.spikes for block in Pipeline(neurons.slices, [neurons]).start(recording))


def all_spikes(recording: Recording, encoder: Encoder, chip: Backend | None = None) -> Spikes:
    """The encoder's spikes in one block, by default on `fast`."""
    if chip is None:
        with encoder.simulator(recording.size) as loaded:
            return all_spikes(recording, encoder, loaded)
    return Spikes.join([Spikes.silent((1, *recording.size.shape), 0), *encode_spikes(recording, encoder, chip)])


def encode_frames(recording: Recording, encoder: Encoder, chip: Backend) -> Iterator[np.ndarray]:
    """Blocks of frames, shape (frames, height, width)."""
    return (block.codes for block in encoding(encoder, lambda size: chip).start(recording))


def frame_maker(encoder: Encoder) -> Callable[[Recording], Iterator[np.ndarray]]:
    """`encode_frames` on `fast`, for many recordings and on any thread."""
    chips = Spares(encoder.simulator)

    def frames(recording: Recording) -> Iterator[np.ndarray]:
        with chips.borrowed(recording.size) as chip:
            yield from encode_frames(recording, encoder, chip)

    return frames


def encode_all(recording: Recording, encoder: Encoder, chip: Backend | None = None) -> np.ndarray:
    """Every frame in one array, by default on `fast`. To encode many recordings, load a chip once and pass it."""
    if chip is None:
        with encoder.simulator(recording.size) as loaded:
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


@lean_kernel
def _set_bits(starts: np.ndarray, index: np.ndarray, first: int, bits: int, frames: np.ndarray) -> None:
    for tick in range(len(starts) - 1):
        frame, bit = frames[(first + tick) // bits], 1 << (first + tick) % bits
        for i in range(starts[tick], starts[tick + 1]):
            frame[np.uint32(index[np.uint64(i)])] |= bit
