"""The spikes of the front layers, which training does not change, and so finds once and keeps in memory."""

import zlib
from collections.abc import Iterator, Sequence
from functools import partial
from typing import Any

import numpy as np

from spikeport.core.errors import LimitError
from spikeport.core.spikes import Shape, Spikes
from spikeport.events.recording import Recording
from spikeport.hw.target import Target
from spikeport.models.classifier.frame_cache import CachedClip
from spikeport.net.network import Net
from spikeport.pipelines.imported.masking import without_pixels
from spikeport.pipelines.imported.steps import count_events
from spikeport.sim.spares import Spares

MAX_SPIKES = 2**30
"""At 4 bytes each."""


class SpikeCache:
    """What `FrameCache` is to I3D. A frame is a step, and a clip's `rows` hold its number."""

    def __init__(self, target: Target[Any], front: Net, step_us: int, masked: Sequence[tuple[int, int]]) -> None:
        self._target, self.graph = target, next(target.lowerings(front)).graph
        self._step_us, self._masked, self._chips = step_us, masked, Spares(partial(target.simulator, self.graph))
        self._held: list[Spikes] = []
        self._count = 0
        self.shape: Shape = front.shapes[front.outputs[0]]

    def add(self, recording: Recording) -> CachedClip:
        blocks = [Spikes.silent(self.shape, 0)]
        for block in self._filtered(recording):
            blocks.append(block)
            self._count += block.count
            if self._count > MAX_SPIKES:
                raise LimitError(
                    f"the data is past the limit of {MAX_SPIKES:,} spikes; give fewer recordings, or --downsample"
                )
        spikes = Spikes.join(blocks)
        spikes = spikes.window(min(self.graph.depth(self.graph.outputs[0]), spikes.ticks), spikes.ticks)
        self._held.append(spikes)
        counts = np.diff(spikes.starts)
        lit = np.flatnonzero(counts)
        rows = np.full(len(lit), len(self._held) - 1)
        return CachedClip(spikes.ticks, lit, rows, counts[lit], zlib.crc32(spikes.index.tobytes()))

    def read(self, clip: CachedClip, first: int, length: int) -> Spikes:
        """`length` steps from `first` on. Those beyond either end of the recording are silent."""
        spikes = self._held[clip.rows[0]]
        starts = spikes.starts[np.arange(first, first + length + 1).clip(0, spikes.ticks)]
        return Spikes(self.shape, starts - starts[0], spikes.index[starts[0] : starts[-1]])

    def _filtered(self, recording: Recording) -> Iterator[Spikes]:
        graph = self.graph
        (port,), (output,) = graph.inputs, graph.outputs
        with self._chips.borrowed(graph.outputs) as chip:
            chip.reset()
            read, ordered = without_pixels(recording, self._masked), self._target.event_driven
            for block in count_events(read, port.shape, self._step_us, False, ordered):
                yield chip.run({port.name: block})[output]
            yield chip.run({port.name: Spikes.silent(port.shape, graph.depth(output))})[output]
