"""`spikeport encode`, and the same encoder as a transform for tonic."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import DTypeLike
from pydantic import PrivateAttr

from spikeport.bundle.recognition import GRAPH
from spikeport.core.errors import warn
from spikeport.core.files import PathLike, check_output
from spikeport.core.options import check_keywords, pick
from spikeport.core.progress import task
from spikeport.core.record import Record
from spikeport.core.threads import using_threads
from spikeport.core.units import format_duration, parse_size
from spikeport.events.noise import NoiseOptions, add_noise, make_noise
from spikeport.events.opening import ReadOptions, RecordingLike, open_recording, open_source, open_together
from spikeport.events.readers.source import Hints, Source
from spikeport.events.recording import Recording
from spikeport.events.slices import is_clean
from spikeport.hw.spike_tbr import Encoder, make_encoder
from spikeport.sim.backends import BackendOptions, chips
from spikeport.sim.encode import encode_all, encode_frames
from spikeport.sim.fast.backend import FastBackend
from spikeport.sim.frame_files import check_room, file_kind, gather_frames, write_frames
from spikeport.sim.lava.estimate import announce

if TYPE_CHECKING:
    from typing_extensions import Unpack


class EncodeOptions(ReadOptions, NoiseOptions, BackendOptions, total=False):
    """The reading, noise and back end options."""


class Encoded(Record):
    """What `encode` made. `codes`, or `np.asarray` of this, gives the frames."""

    output: Path | None
    frames: int
    height: int
    width: int
    dtype: str
    neuron: str
    beta: float | None
    slice_us: int
    bits: int
    masked: int
    """Hot pixels whose events were dropped."""
    noise: dict[str, Any]
    backend: str
    spikes_in: int
    """Pairs of a slice and a pixel that had an event."""
    spikes: int
    """Bits set in all codes."""

    _codes: np.ndarray | None = PrivateAttr(None)

    @property
    def codes(self) -> np.ndarray:
        """Unsigned integers of shape (frames, height, width): in memory, or mapped from a .npy output."""
        if self._codes is not None:
            return self._codes
        if self.output is None or file_kind(self.output) != "npy":
            raise ValueError(f"the frames are in {self.output}; for an array, encode with no output or to a .npy")
        return np.load(self.output, mmap_mode="r")

    def __array__(self, dtype: DTypeLike | None = None, copy: bool | None = None) -> np.ndarray:
        return np.array(self.codes, dtype) if copy else np.asarray(self.codes, dtype)

    def summary(self) -> dict[str, Any]:
        beta = "" if self.beta is None else f", beta {self.beta:g}"
        shown = {
            "output": self.output,
            "frames": f"{self.frames:,} of {self.width}x{self.height}, {self.dtype}",
            "encoder": f"{self.neuron}{beta}, {self.bits} slices of {format_duration(self.slice_us)} a frame",
            "masked pixels": self.masked or None,
            "added": self.noise or None,
            "spikes": f"{self.spikes_in:,} in, {self.spikes:,} out, on {self.backend}",
        }
        return {key: value for key, value in shown.items() if value is not None}


def encode(
    source: RecordingLike,
    output: PathLike | None = None,
    *,
    neuron: str | None = None,
    beta: float | None = None,
    slice: str | None = None,
    bits: int | None = None,
    setting: PathLike | Encoder | None = None,
    seed: int = 0,
    threads: int | None = None,
    **options: "Unpack[EncodeOptions]",
) -> Encoded:
    """Turn a recording into Spike-TBR frames: integer codes of shape (frames, height, width).

    Args:
        source: A file, an array of events, a `Recording`, or an iterator of arrays.
        output: A `.npy`, a compressed `.h5` (data set "frames") or a `.gif` to look at, each written in constant
            memory. With none, the frames stay in memory, as the result's `codes`.
        neuron: `adaptive` (the default), `tbr`, `lif`, `reclif`, `lrlif`, `plif` or `support`.
        beta: The share of the membrane that a slice keeps. Given alone, it picks `lif`.
        slice: The length of a slice, by default "2.5ms".
        bits: The slices in a frame, by default 8. The newest is the top bit.
        setting: A file that `tune` wrote. The four options above replace its values.
        seed: Fixes the added noise.
        threads: The most threads to use.
        **options: For reading: `sensor`, `start`, `duration`, `crop`, `downsample`, `columns`, `time_unit`.
            For added noise: `noise`, `noise_file`, `noise_spans`, `noise_squeeze`, `hot_pixels`.
            For the chip: `backend` (`fast`, `lava` or `loihi`), `partition`, `board`, `timeout`, `lava_python`.

    Raises:
        LimitError: Before any work, if the frames will not fit the disk or the memory.
    """
    check_keywords(options, EncodeOptions, "encode")
    encoder = make_encoder(neuron, beta, slice, bits, setting)
    path = None if output is None else check_output(output, [source, setting, options.get("noise_file")])
    if path is not None:
        file_kind(path)
    noise = make_noise(**pick(options, NoiseOptions))
    recording = open_recording(source, **pick(options, ReadOptions))
    size = recording.size
    encoder = encoder.model_copy(update={"masked": encoder.masked_on(size)})
    events, expected = (0, 0) if recording.live else _survey(recording, encoder)
    check_room(path, expected, events, size, encoder)
    graph, frames, codes = encoder.graph(size), 0, None

    with using_threads(threads), chips(**pick(options, BackendOptions)) as open_chip:
        if open_chip.slow and expected:
            announce(open_chip.estimate(graph, expected * encoder.bits), open_chip.label)
        chip = open_chip(GRAPH, graph)
        with task("Encoding", expected or None) as advance:

            def blocks() -> Iterator[np.ndarray]:
                nonlocal frames
                for block in encode_frames(add_noise(recording, noise, encoder.slice_us, seed), encoder, chip):
                    frames += len(block)
                    yield block
                    advance(len(block))

            if path is None:
                codes = gather_frames(blocks(), expected, size, encoder)
            else:
                write_frames(path, blocks(), size, encoder)
        counts = chip.counts()
    if not frames:
        warn(f"{recording.name} has no events, so there are no frames")
    elif counts.spikes_in and not counts.spikes_out:
        warn(f"every frame is blank, as {encoder.neuron} took all events for noise; try a longer --slice, or tune")
    result = Encoded(
        output=path,
        frames=frames,
        height=size.height,
        width=size.width,
        dtype=encoder.dtype.name,
        neuron=encoder.neuron,
        beta=encoder.beta,
        slice_us=encoder.slice_us,
        bits=encoder.bits,
        masked=len(encoder.masked),
        noise=noise.settings(),
        backend=open_chip.label,
        spikes_in=counts.spikes_in,
        spikes=counts.spikes_out,
    )
    result._codes = codes
    return result


def _survey(recording: Recording, encoder: Encoder) -> tuple[int, int]:
    """The events, and the frames that they will make. It costs one more reading, and finds a bad file early."""
    events, start, stop = 0, recording.start_us, recording.stop_us
    with task("Measuring the recording") as advance:
        for chunk in filter(len, recording.chunks()):
            events += len(chunk)
            start = int(chunk["t"][0]) if start is None else start
            stop = int(chunk["t"][-1]) + 1 if recording.stop_us is None else stop
            advance(len(chunk))
    return events, 0 if start is None or stop is None else -(-(stop - start) // encoder.frame_us)


class SpikeTBRTransform:
    """Events to Spike-TBR frames, as a callable for tonic's `transform=` and `Compose`. It needs no tonic itself.

    Each call starts from rest. It can be pickled, so it works in a `DataLoader`'s workers. `neuron`, `beta`,
    `slice`, `bits` and `setting` are as for `encode`.

    Args:
        sensor_size: "WxH", or (width, height), or tonic's (width, height, polarities).
        normalize: Give float32 from 0 to 1, as a network takes it, in place of the integer codes.
    """

    def __init__(
        self,
        sensor_size: str | Sequence[int],
        *,
        neuron: str | None = None,
        beta: float | None = None,
        slice: str | None = None,
        bits: int | None = None,
        setting: PathLike | Encoder | None = None,
        normalize: bool = False,
    ) -> None:
        sides = sensor_size if isinstance(sensor_size, str) else "x".join(map(str, sensor_size[:2]))
        self.size = parse_size(sides, "sensor_size")
        self.encoder = make_encoder(neuron, beta, slice, bits, setting)
        self.normalize = normalize
        self._idle: list[FastBackend] = []

    def __call__(self, events: np.ndarray) -> np.ndarray:
        """Frames of shape (frames, height, width) for a structured array with t, x, y and p."""
        # Loading a chip costs as much as a short sample, so chips are kept: one for each thread that calls.
        try:
            chip = self._idle.pop()
        except IndexError:
            with using_threads(1):
                chip = FastBackend(self.encoder.graph(self.size))
        source: RecordingLike | Source = events
        if is_clean(events, self.size):
            source = replace(open_source(events, Hints()), ordered=True, bounded=self.size)
        codes = encode_all(open_together([source], {"sensor": self.size})[0], self.encoder, chip)
        self._idle.append(chip)
        return np.divide(codes, 2**self.encoder.bits - 1, dtype=np.float32) if self.normalize else codes

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"_idle": []}

    def __repr__(self) -> str:
        return f"SpikeTBRTransform({self.size}, {self.encoder.summary()})"
