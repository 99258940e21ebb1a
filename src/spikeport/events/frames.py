"""Ternary frames: each pixel is the sign of its ON count less its OFF count, over some time.

A timed frame is int8 (2, height, width): the ternary frame, and each pixel's last event. That is its polarity times
the step of the frame that it came in, from 1 to `STEPS`. So it also tells what a look at the frame's end would show.
"""

from collections.abc import Callable, Iterator
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from spikeport.core.kernels.jit import kernel
from spikeport.core.kernels.lanes import prefetch
from spikeport.events.recording import EVENT, EVENT_BYTES, Recording, join, reached

STEPS = 120
_AHEAD = 16


class Exposure(NamedTuple):
    """A frame's length, and for how long the camera is seen: at the ends of so many `looks` equal parts of it."""

    frame_us: int
    look_us: int
    looks: int = 1


class Shot(NamedTuple):
    """A timed frame of all the events and one of those in the look, with their numbers."""

    truth: np.ndarray
    events: int
    seen: np.ndarray
    seen_events: int
    look: Recording | None = None
    """On request, the look's events. It spans the frame, or as much of it as the recording does."""


class _Film:
    """Gathers the events of one timed frame after another."""

    def __init__(self, shape: tuple[int, int]) -> None:
        self._balance, self._frame = np.zeros((1, *shape), np.int32), np.zeros((1, 2, *shape), np.int8)
        self._events = 0

    def add(self, events: np.ndarray, start: int, frame_us: int) -> None:
        if add_events(events, start, frame_us, 0, 0, self._balance, self._frame) < len(events):
            raise IndexError("an event lies outside its recording's sensor")
        self._events += len(events)

    def take(self) -> tuple[np.ndarray, int]:
        frame, events = self._frame[0], self._events
        if events:
            _drain(self._balance.reshape(-1), frame[0].reshape(-1))
        self._frame, self._events = np.zeros(self._frame.shape, np.int8), 0
        return frame, events


def shots(recording: Recording, plan: Callable[[], Exposure], *, keep: bool = False) -> Iterator[Shot]:
    """Cut a recording into frames, and `keep` each look's events if asked. `plan` is called before each frame.

    Blank frames and the last, partial one are kept. A frame comes as soon as a later event shows that it is whole.
    """
    whole, part, kept = _Film(recording.size.shape), _Film(recording.size.shape), list[np.ndarray]()
    start, end, (frame_us, look_us, looks) = recording.start_us, recording.stop_us, plan()

    def take(start: int, stop: int) -> Shot:
        truth, events = whole.take(), kept.copy()
        kept.clear()
        look = replace(recording, chunks=lambda: iter(events), start_us=start, stop_us=stop) if keep else None
        return Shot(*truth, *(truth if look_us == frame_us else part.take()), look)

    for chunk in recording.chunks():
        if not len(chunk):
            now = reached(chunk)
            start = now if start is None else start
            while now is not None and start is not None and start + frame_us <= now:
                yield take(start, start + frame_us)
                start += frame_us
                frame_us, look_us, looks = plan()
            continue
        times = np.ascontiguousarray(chunk["t"])
        start = int(times[0]) if start is None else start
        first = int(times.searchsorted(start))
        last = len(times) if recording.stop_us is None else int(times.searchsorted(recording.stop_us))
        while first < last:
            stop = min(int(times.searchsorted(start + frame_us)), last)
            whole.add(chunk[first:stop], start, frame_us)
            if looks == 1:
                seen = chunk[max(first, int(times.searchsorted(start + frame_us - look_us))) : stop]
            else:
                inside = (times[first:stop] - start) * looks % frame_us >= frame_us - look_us
                seen = chunk[first:stop].view(EVENT_BYTES)[inside].view(EVENT)
            if look_us < frame_us:
                part.add(seen, start, frame_us)
            if keep:
                kept.append(join([seen]))
            first, end = stop, int(times[last - 1]) + 1 if recording.stop_us is None else end
            if first < last:
                yield take(start, start + frame_us)
                start += frame_us
                frame_us, look_us, looks = plan()
    while start is not None and end is not None and start < end:
        yield take(start, min(start + frame_us, end))
        start += frame_us
        frame_us, look_us, looks = plan()


def timed_frames(recording: Recording, frame_us: int) -> Iterator[np.ndarray]:
    """Each timed frame of a fixed length."""
    return (shot.truth for shot in shots(recording, lambda: Exposure(frame_us, frame_us)))


def ternary_frames(recording: Recording, frame_us: int) -> Iterator[tuple[np.ndarray, int]]:
    """Each int8 frame (height, width) of a fixed length, with the number of events in it."""
    return ((shot.truth[0], shot.events) for shot in shots(recording, lambda: Exposure(frame_us, frame_us)))


def ternary_stack(recording: Recording, frame_us: int) -> np.ndarray:
    """All frames in one int8 array of shape (frames, height, width)."""
    frames = (frame for frame, _ in ternary_frames(recording, frame_us))
    return np.fromiter(frames, np.dtype((np.int8, recording.size.shape)))


def timed_clip(
    chunks: Iterator[np.ndarray], start: int, frame_us: int, corner: tuple[int, int], shape: tuple[int, int, int]
) -> np.ndarray:
    """Timed frames of a window, from events in any order. `shape` is (frames, height, width), from (top, left)."""
    balance, clip = np.zeros(shape, np.int32), np.zeros((shape[0], 2, *shape[1:]), np.int8)
    for events in chunks:
        add_events(events, start, frame_us, *corner, balance, clip)
    clip[:, 0] = np.sign(balance)
    return clip


def last_part(frame: np.ndarray, share: float) -> np.ndarray:
    """The ternary frame that a look at the last `share` of a timed one shows, by each pixel's last event."""
    if share == 1:
        return frame[0]
    cut, last = np.int8(round(STEPS * (1 - share))), frame[1]
    return (last > cut).view(np.int8) - (last < -cut).view(np.int8)


@kernel
def add_events(
    events: np.ndarray, start: int, frame_us: int, top: int, left: int, balance: np.ndarray, timed: np.ndarray
) -> int:
    """Add the events that lie in a window to its counts and its last events, and say how many did."""
    frames, height, width = balance.shape
    added, to_steps = 0, STEPS / frame_us
    for i in range(len(events)):
        # On a large sensor, most of the time would go on waiting for each pixel's memory.
        event, coming = events[i], events[min(i + _AHEAD, len(events) - 1)]
        prefetch(balance, (coming.y - top) * width + coming.x - left)
        prefetch(timed, (height + coming.y - top) * width + coming.x - left)
        y, x, time = np.int64(event.y) - top, np.int64(event.x) - left, event.t - start
        number = 0 if 0 <= time < frame_us else time // frame_us
        if 0 <= y < height and 0 <= x < width and 0 <= number < frames:
            sign, step = 2 * (event.p != 0) - 1, min(int((time - number * frame_us + 0.5) * to_steps) + 1, STEPS)
            balance[number, y, x] += sign
            last = timed[number, 1, y, x]
            timed[number, 1, y, x] = sign * step if step >= abs(last) else last
            added += 1
    return added


@kernel
def _drain(balance: np.ndarray, frame: np.ndarray) -> None:
    for pixel in range(len(balance)):
        frame[pixel] = (balance[pixel] > 0) - (balance[pixel] < 0)
        balance[pixel] = 0
