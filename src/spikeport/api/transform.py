"""The encoder as a transform for tonic."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Annotated

import numpy as np
from typing_extensions import Unpack

from spikeport.core.options import Option, command
from spikeport.core.threads import using_threads
from spikeport.core.units import parse_size
from spikeport.events.opening import RecordingLike, open_source, open_together
from spikeport.events.readers.source import Hints, Source
from spikeport.events.slices import is_clean
from spikeport.hw.spike_tbr import EncoderOptions, make_encoder
from spikeport.pipelines.recognition.encode import encode_all
from spikeport.sim.spares import Spares


class SpikeTBRTransform:
    """Events to Spike-TBR frames, as a callable for tonic's `transform=` and `Compose`. It needs no tonic itself.

    Each call starts from rest. It can be pickled, so it works in a `DataLoader`'s workers.
    """

    @command
    def __init__(
        self,
        sensor_size: Annotated[str | Sequence[int], Option("WxH, (width, height), or tonic's (width, height, 2).")],
        *,
        normalize: Annotated[bool, Option("Give float32 from 0 to 1, as a network takes it, and not codes.")] = False,
        **encoder: Unpack[EncoderOptions],
    ) -> None:
        """Make the transform."""
        sides = sensor_size if isinstance(sensor_size, str) else "x".join(map(str, sensor_size[:2]))
        self.size = parse_size(sides, "sensor_size")
        self.encoder = make_encoder(**encoder)
        self.normalize = normalize
        self._chips = Spares(self.encoder.simulator)

    def __call__(self, events: np.ndarray) -> np.ndarray:
        """Frames of shape (frames, height, width) for a structured array with t, x, y and p."""
        source: RecordingLike | Source = events
        if is_clean(events, self.size):
            source = replace(open_source(events, Hints()), ordered=True, bounded=self.size)
        with using_threads(1), self._chips.borrowed(self.size) as chip:
            codes = encode_all(open_together([source], {"sensor": self.size})[0], self.encoder, chip)
        return np.divide(codes, 2**self.encoder.bits - 1, dtype=np.float32) if self.normalize else codes

    def __repr__(self) -> str:
        return f"SpikeTBRTransform({self.size}, {self.encoder.summary()})"
