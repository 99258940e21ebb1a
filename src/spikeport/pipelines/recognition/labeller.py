"""From Spike-TBR's frames to labels: the classifier sees one chunk at a time."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from spikeport.core.errors import InputError
from spikeport.core.kernels.jit import lean_kernel
from spikeport.core.kernels.lanes import at, bit_count
from spikeport.core.units import Size
from spikeport.pipelines.recognition.spec import Task

MAX_CHUNK_VALUES = 2**24
"""A chunk with more is pooled further, which holds the classifier's memory on a large sensor."""

Classify = Callable[[np.ndarray], np.ndarray]
"""Frames of shape (1, chunk_frames, height, width) to logits of shape (1, classes)."""


class Decision(NamedTuple):
    """The label of the frames from `first` up to `stop`. It is known once frame `stop - 1` has ended."""

    first: int
    stop: int
    label: str
    """The best guess, however unsure."""
    confidence: float
    sure: bool = True

    @property
    def answer(self) -> str | None:
        """The label, unless it is rejected."""
        return self.label if self.sure else None


def decide(task: Task, scores: np.ndarray, first: int, stop: int) -> Decision:
    """What a classifier's scores, of shape (1, classes), say of the frames from `first` up to `stop`."""
    if np.shape(scores) != (1, len(task.classes)) or not np.isfinite(scores).all():
        raise InputError("the classifier does not give one score for each of its classes; compile it again")
    best, confidence, sure = task.calibration.answer(scores[0])
    return Decision(first, stop, task.classes[best], confidence, sure)


def pooled_shape(size: Size, pool: int) -> tuple[int, int]:
    return -(-size.height // pool), -(-size.width // pool)


def pool_at(task: Task, size: Size) -> int:
    """The pooling that the classifier gets on a sensor of this size."""
    pool = task.pool
    while task.chunk_frames * np.prod(pooled_shape(size, pool)) > MAX_CHUNK_VALUES:
        pool += 1
    return pool


def network_input(codes: np.ndarray, bits: int, pool: int, counted: bool) -> np.ndarray:
    """Codes of shape (frames, height, width) as levels from 0 to 1, averaged over each square of `pool` pixels.

    A level is the code over the top code, which all but hides a frame's older slices. If `counted`, every slice weighs
    the same, and the square root keeps a busy pixel from outshining the rest.
    """
    levels = np.zeros((len(codes), *pooled_shape(Size(*codes.shape[:0:-1]), pool)), np.float32)
    roots = np.sqrt(np.arange((bits + 1) * counted, dtype=np.float32) / bits)
    _add_levels(np.require(codes, requirements=["C", "W"]), roots, pool, levels)
    levels *= np.float32(1 / ((1 if counted else 2**bits - 1) * pool**2))
    return levels


@lean_kernel
def _add_levels(codes: np.ndarray, roots: np.ndarray, pool: int, levels: np.ndarray) -> None:
    """With no `roots`, a code is its own level."""
    for frame in range(len(codes)):
        for y in range(codes.shape[1]):
            line, pooled = codes[frame, y], levels[frame, y // pool]
            for x in range(len(line)):
                code = line[at(x)]
                if code:
                    level = roots[at(bit_count(code))] if len(roots) else np.float32(code)
                    pooled[at(x // pool)] += level


class Labeller:
    """Labels one recording's frames, which may come in blocks of any length.

    A chunk with only stray spikes is not classified. A last, partial chunk is, with the frames before it or with
    blanks to fill it, if it is half a chunk or more, or if no other chunk was.

    With a `hop`, it classifies the last chunk's worth of frames after every so many, with blanks before the start.
    That may go on for ever, so `decisions` then holds only those of the last `feed`.

    While it is not `awake` it keeps the frames, and counts the chunks that it has `slept_through`.
    """

    def __init__(self, task: Task, bits: int, size: Size, classify: Classify, hop: int | None = None) -> None:
        self.decisions: list[Decision] = []
        self.frames = self.slept_through = 0
        self.awake = True
        self._task, self._bits, self._classify, self._hop = task, bits, classify, hop
        self._pool = pool_at(task, size)
        self._ring = np.zeros((2, task.chunk_frames, *pooled_shape(size, self._pool)), np.float32)
        """The last frames, twice over, so that a chunk from any of them on needs no copy."""
        self._lit = np.zeros(task.chunk_frames, np.int64)

    def feed(self, codes: np.ndarray) -> list[Decision]:
        """Take frames of shape (frames, height, width), and return the decisions that they complete."""
        self.decisions = [] if self._hop else self.decisions
        known, length = len(self.decisions), self._task.chunk_frames
        hop = self._hop or length
        while len(codes):
            place = self.frames % length
            count = min(length - place, hop - self.frames % hop)
            part, codes = codes[:count], codes[count:]
            here = slice(place, place + len(part))
            if self._lit[here].any() or part.any():
                levels = self._ring[:, here] = network_input(part, self._bits, self._pool, self._task.counted)
                self._lit[here] = [np.count_nonzero(lit) for lit in levels != 0]
            self.frames += len(part)
            if self.frames % hop == 0 and self._lit.sum() >= self._task.fewest_lit:
                self._decide(self.frames % length, min(length, self.frames))
        return self.decisions[known:]

    def finish(self) -> list[Decision]:
        """Say that the recording has ended, and return the last decision, if that makes one."""
        known, length = len(self.decisions), self._task.chunk_frames
        tail = self.frames % length
        if self._lit[:tail].sum() >= self._task.fewest_lit and (2 * tail >= length or not known):
            self._decide(0 if self.frames < length else tail, tail)
        return self.decisions[known:]

    def _decide(self, oldest: int, frames: int) -> None:
        if self.awake:
            chunk = self._ring.reshape(1, -1, *self._ring.shape[2:])[:, oldest : oldest + self._task.chunk_frames]
            self.decisions.append(decide(self._task, self._classify(chunk), self.frames - frames, self.frames))
        else:
            self.slept_through += 1
