"""Both methods as one system: the gate rules the link, Spike-TBR sees what crossed it, and I3D labels the stream."""

from collections import deque
from collections.abc import Iterable, Iterator
from dataclasses import replace

import numpy as np

from spikeport.bundle.recognition import GRAPH, NETWORK
from spikeport.bundle.store import Bundle
from spikeport.core.errors import InputError
from spikeport.core.spikes import Spikes
from spikeport.core.units import Size
from spikeport.events.recording import Recording
from spikeport.events.slices import slice_events
from spikeport.hw.graph import Graph
from spikeport.hw.spike_tbr import INPUT, OUTPUT
from spikeport.sim.attention import Ledger, open_fast, timer_options, watch
from spikeport.sim.backend import Backend, OpenChip
from spikeport.sim.clock import Part, joined
from spikeport.sim.counters import ChipCounts
from spikeport.sim.encode import pack_codes, whole_frames
from spikeport.sim.gate_options import DEFAULT_FILL, GateOptions, check_gate_options
from spikeport.sim.loop import Loop, Step
from spikeport.sim.monitor import Monitor
from spikeport.sim.predictor import attention_stage
from spikeport.sim.recognition import HostClassifier, RecognitionPipeline
from spikeport.sim.result import RecordingResult

SYSTEM_GRAPH = "system"
"""The name under which the two graphs are loaded together."""


class GatedEncoder:
    """The closed loop with Spike-TBR behind its gate. A frame's slices share their ticks with the predictor's wave."""

    loop: Loop
    """The loop of the recording at hand."""

    def __init__(self, bundle: Bundle, options: GateOptions, open_chip: OpenChip) -> None:
        stage, recognition = attention_stage(bundle), bundle.manifest.recognition
        encoder = recognition.encoder if recognition else None
        if encoder is None or (stage.ticks, stage.frame_us) != (encoder.bits, encoder.frame_us):
            raise InputError("the bundle's predictor and Spike-TBR do not share a clock; compile it again")
        self._bundle, self._options, self._open_chip, self._encoder = bundle, options, open_chip, encoder
        self._loaded: dict[Size, tuple[Loop, Backend]] = {}

    def __call__(self, recording: Recording) -> Iterator[tuple[Step, np.ndarray]]:
        """Come to rest at once. Then give each frame's step, with the codes (height, width) of what crossed."""
        if recording.size not in self._loaded:
            self._loaded[recording.size] = self._load(recording.size)
        self.loop, self._chip = self._loaded[recording.size]
        self._chip.reset()
        # The slices are read first, and the loop's frames from the same chunks after them.
        read: deque[np.ndarray] = deque()

        def ahead() -> Iterator[np.ndarray]:
            for chunk in recording.chunks():
                read.append(chunk)
                yield chunk

        def behind() -> Iterator[np.ndarray]:
            while read:
                yield read.popleft()

        masked = self._encoder.masked_on(recording.size)
        blocks = slice_events(replace(recording, chunks=ahead), self._encoder.slice_us, masked)
        steps = self.loop(replace(recording, chunks=behind))
        return self._frames(_by_frame(blocks, self._encoder.bits), steps, recording.size)

    def counts(self) -> ChipCounts:
        """Spike-TBR's share of the chip's work."""
        return self._chip.other_counts() if isinstance(self._chip, Part) else self._chip.counts()

    def operations(self) -> tuple[int, int]:
        return self.counts().synops, 0

    def _load(self, size: Size) -> tuple[Loop, Backend]:
        graph = self._bundle.graph(GRAPH).resized(size)

        def open_beside(name: str, own: Graph) -> Backend:
            return Part(self._open_chip(SYSTEM_GRAPH, joined(own, graph)), own)

        loop = Loop(self._bundle, self._options, open_beside)
        return loop, loop.predictor.chip_for(size) if loop.predictor else self._open_chip(GRAPH, graph)

    def _frames(self, frames: Iterable[Spikes], steps: Iterator[Step], size: Size) -> Iterator[tuple[Step, np.ndarray]]:
        bits, chip, shut = self._encoder.bits, self._chip, False
        latency = self._bundle.graph(GRAPH).depth(OUTPUT)
        waiting: deque[tuple[Step, int]] = deque()
        spikes: Spikes | None = None

        def finished() -> Iterator[tuple[Step, np.ndarray]]:
            """The frames whose last spike has come through the encoder's layers."""
            nonlocal spikes
            while spikes is not None and waiting and spikes.ticks >= latency + bits:
                step, slices = waiting.popleft()
                yield step, pack_codes([spikes.window(latency, latency + slices)], self._encoder, size.shape)[0]
                spikes = spikes.window(bits, spikes.ticks)

        for slices in frames:
            silence = Spikes.silent(slices.shape, bits)
            feed = {INPUT: silence if shut else Spikes.join([slices, silence.window(slices.ticks, bits)])}
            if isinstance(chip, Part):
                chip.other_feed = feed
                step, fired = next(steps), chip.other_spikes[OUTPUT]
            else:
                step, fired = next(steps), chip.run(feed)[OUTPUT]
            shut, spikes = step.next_shut, fired if spikes is None else Spikes.join([spikes, fired])
            waiting.append((step, slices.ticks))
            yield from finished()
        if spikes is not None:
            last = chip.run({port.name: Spikes.silent(port.shape, latency) for port in chip.graph.inputs})
            spikes = Spikes.join([spikes, (chip.other_spikes if isinstance(chip, Part) else last)[OUTPUT]])
            yield from finished()


def _by_frame(blocks: Iterable[Spikes], bits: int) -> Iterator[Spikes]:
    """The same slices in blocks of one frame. The last may be short."""
    for block in whole_frames(blocks, bits):
        for first in range(0, block.ticks, bits):
            yield block.window(first, first + bits)


def filled(frames: Iterable[tuple[Step, np.ndarray]], fill: str, chunk: int) -> Iterator[tuple[Step, list[np.ndarray]]]:
    """Each step, with the frames of codes that the classifier gets for it.

    For a shut frame, `hold` repeats the last look, `blank` leaves it empty, and `predict` spreads the last look's
    brightness over the predicted events. `skip` closes the gaps in each `chunk` of frames, and ends it with blanks.
    """
    held, sensed, skipped = np.zeros(0), np.zeros(0), 0
    for step, codes in frames:
        if not step.shut:
            held, sensed = codes, step.truth
        elif fill == "hold":
            codes = held
        elif fill == "predict":
            level = min(held.sum() / max(np.count_nonzero(sensed), 1), held.max())
            codes = ((step.prediction != 0) * level).astype(codes.dtype)
        given = [codes]
        if fill == "skip":
            given, skipped = ([], skipped + 1) if step.shut else (given, skipped)
            if (step.number + 1) % chunk == 0:
                given, skipped = given + [np.zeros_like(codes)] * skipped, 0
        yield step, given


class SystemPipeline:
    """Labels recordings from what the gate lets through. A live one gets no baselines."""

    def __init__(self, bundle: Bundle, options: GateOptions, open_chip: OpenChip) -> None:
        check_gate_options(options)
        self._bundle, self._fill = bundle, options.get("fill") or DEFAULT_FILL
        self._encoder, self._classifier = GatedEncoder(bundle, options, open_chip), HostClassifier(bundle)
        self._ungated = None if options.get("baselines") is False else RecognitionPipeline(bundle, open_fast)

    def __call__(self, recording: Recording) -> RecordingResult:
        result = self._run(self._encoder, recording)
        if self._ungated is None or recording.live:
            return result
        timer = GatedEncoder(self._bundle, timer_options(self._encoder.loop, result.work), open_fast)
        baselines = {"ungated": self._ungated(recording).work, "timer": self._run(timer, recording).work}
        return result.model_copy(update={"baselines": baselines})

    def _run(self, encoder: GatedEncoder, recording: Recording) -> RecordingResult:
        frames, loop, classifier = encoder(recording), encoder.loop, self._classifier
        labeller, ledger = classifier.start(recording), Ledger(loop, recording)
        monitor = Monitor([*loop.chips.values(), encoder, *loop.networks.values(), classifier.network])
        count = 0
        for step, given in filled(frames, self._fill, classifier.task.chunk_frames):
            for codes in given:
                labeller.feed(codes[None])
            ledger.add(step)
            watch(monitor, step, loop.frame_us, {"Spike-TBR": given[0]} if given else {})
            count += 1
        labeller.feed(np.zeros((count - labeller.frames, *recording.size.shape), classifier.encoder.dtype))
        verdict, work = classifier.finish(recording, labeller), ledger.work()
        additions = {
            "decisions": len(labeller.decisions),
            "chip": work.chip | {GRAPH: encoder.counts()},
            "host": work.host | {NETWORK: classifier.network.counts()},
            "scores": verdict.scores | work.scores,
        }
        return RecordingResult(
            name=recording.name,
            width=recording.size.width,
            height=recording.size.height,
            label=recording.label,
            predicted=verdict.predicted,
            timeline=verdict.timeline,
            work=work.model_copy(update=additions),
            trace=monitor.trace(),
            samples=monitor.samples(),
        )
