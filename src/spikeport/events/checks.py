"""What makes a reader's events a recording's: inside the sensor, in time order, and with no stray time stamp."""

from collections import deque
from collections.abc import Iterable, Iterator

import numpy as np

from spikeport.core.errors import InputError, LimitError, warn
from spikeport.core.units import MAX_SIDE, Size, format_duration
from spikeport.events.readers.source import MAX_LATE_US, Chunk, Columns, Source, packed, times_of
from spikeport.events.recording import join

SORTED_EVENTS = 2**18
"""How many events are held back, so that a late one can be sorted in among them."""

STRAY_US = 30 * 60 * 10**6
"""A first or last event that lies this far from all others is a stray."""

MAX_DURATION_US = 7 * 24 * 3600 * 10**6

_STRAY_RATIO = 1000
"""And its gap is this many times the usual one, so that a recording that is sparse throughout has no strays."""
_X_OFFSET = 8


def extent(source: Source) -> Size:
    """The smallest sensor that holds every event, and 0x0 if there are none."""
    size = Size(0, 0)
    for chunk in source.chunks():
        size = grown(size, chunk, source.name)
    return size


def grown(size: Size, chunk: Chunk, name: str) -> Size:
    """`size`, made large enough to hold the chunk's events."""
    width, height = _reach(chunk)
    if max(width, height) > MAX_SIDE:
        raise LimitError(
            f"{name} has events that need a {width}x{height} sensor, past the limit of {MAX_SIDE} pixels a side; "
            "check that the file is whole and of the format that its name says"
        )
    return Size(max(size.width, width), max(size.height, height))


def inside(chunks: Iterable[Chunk], size: Size, name: str, stated: bool) -> Iterator[Chunk]:
    """Refuse an event outside the sensor. `stated` says whether the size is the header's."""
    for chunk in chunks:
        width, height = _reach(chunk)
        if width > size.width or height > size.height:
            events = packed(chunk)
            event = events[(events["x"] >= size.width) | (events["y"] >= size.height)][0]
            cure = "its header is wrong or the file is damaged" if stated else "give the right size with --sensor"
            raise InputError(f"{name} has an event at ({event['x']}, {event['y']}), outside the {size} sensor; {cure}")
        yield chunk


class Sorter:
    """Puts slightly unordered events in time order, with a notice. `late` counts those that had to move."""

    def __init__(self, name: str, newest: int | None = None) -> None:
        self.name = name
        self.late = 0
        self._seen = 0
        self._newest = newest

    def sort(self, chunks: Iterable[Chunk]) -> Iterator[np.ndarray]:
        held: deque[np.ndarray] = deque()
        count = 0
        released = None
        for given in filter(len, chunks):
            earliest, chunk = self._earliest_late(times_of(given)), packed(given)
            count += len(chunk)
            if earliest is not None:
                if released is not None and earliest < released:
                    raise InputError(
                        f"{self.name} is out of time order by more than {SORTED_EVENTS} events, "
                        f"near event {self._seen}; sort it by time and save it again"
                    )
                chunk = _merge(held, chunk, earliest)
            held.append(chunk)
            while count - len(held[0]) >= SORTED_EVENTS:
                count -= len(held[0])
                released = held[0]["t"][-1]
                yield held.popleft()
        yield from held

    def sort_live(self, chunks: Iterable[Chunk]) -> Iterator[np.ndarray]:
        """Holds nothing back. An event older than a chunk that has gone on takes that chunk's last time."""
        for given in filter(len, chunks):
            released, chunk = self._newest, packed(given)
            if self._earliest_late(times_of(given)) is not None:
                chunk = _by_time(chunk)
                if released is not None:
                    chunk["t"] = np.maximum(chunk["t"], released)
            yield chunk

    def _earliest_late(self, t: np.ndarray) -> int | None:
        before = int(t[0]) if self._newest is None else self._newest
        first, self._seen = self._seen, self._seen + len(t)
        if int(t[0]) >= before and not np.count_nonzero(t[1:] < t[:-1]):
            self._newest = int(t[-1])
            return None
        t = t.astype(np.int64)
        newest = np.maximum(np.maximum.accumulate(t), before)
        lag = (newest - t).view(np.uint64)
        if lag.max() > MAX_LATE_US:
            at = int(np.argmax(lag > MAX_LATE_US))
            raise InputError(
                f"{self.name}: time steps back by {format_duration(int(lag[at]))} at event {first + at + 1}, "
                "as from a stray time stamp, a reset clock or damage; remove that event, or split the recording there"
            )
        if not self.late:
            warn(f"{self.name} has events out of time order; they are sorted")
        self.late += int(np.count_nonzero(lag))
        self._newest = int(newest[-1])
        return int(t[lag > 0].min())


def without_stray_start(chunks: Iterable[np.ndarray], name: str, skip_us: int = 0) -> Iterator[np.ndarray]:
    """Refuse a lone first event far before the rest, unless `skip_us` passes over the gap. The chunks are in order."""
    rest = filter(len, chunks)
    times: list[int] = []
    held = []
    for chunk in rest:
        times += chunk["t"][:3].tolist()
        gap = times[1] - times[0] if len(times) > 1 else 0
        is_far = gap - skip_us > STRAY_US
        if is_far and len(times) > 2 and gap > _STRAY_RATIO * (times[2] - times[1]):
            raise InputError(
                f"{name} has a stray time stamp: its first event comes {format_duration(gap)} before all others; "
                f"remove it, or skip it with --start {gap}us"
            )
        held.append(chunk)
        if len(times) > 2:
            break
        if not is_far:
            yield held.pop()
    yield from held
    yield from rest


def without_stray_end(chunks: Iterable[np.ndarray], name: str) -> Iterator[np.ndarray]:
    """Refuse a lone last event far after the rest, before anyone makes frames of the gap. The chunks are in order.

    A silence with events on both sides is real, however long, up to the limit on a recording's length.
    """
    first = last = count = gap = 0
    lone: list[np.ndarray] = []
    for chunk in filter(len, chunks):
        t = chunk["t"]
        first = first if count else int(t[0])
        before = int(t[-2]) if len(t) > 1 else last
        count, last = count + len(t), int(t[-1])
        gap = last - before
        is_lone = count > 2 and gap > STRAY_US and gap * (count - 2) > _STRAY_RATIO * (before - first)
        if (before if is_lone else last) - first > MAX_DURATION_US:
            raise _too_long(name)
        if max(-first, last) >= 2**62:
            raise InputError(f"{name} has a stray time stamp that no clock gives; remove it, or get a fresh copy")
        yield from lone
        lone = [chunk[-1:]] if is_lone else []
        if len(chunk) > is_lone:
            yield chunk[:-1] if is_lone else chunk
    if lone:
        raise InputError(
            f"{name} has a stray time stamp: its last event comes {format_duration(gap)} after all others; "
            f"remove it, or stop before it with --duration {last - gap - first + 1}us"
        )


def _too_long(name: str) -> LimitError:
    return LimitError(
        f"{name} lasts longer than the limit of {MAX_DURATION_US // (24 * 3600 * 10**6)} days; "
        "give --time-unit if its times are in another unit, or read a part with --start and --duration"
    )


def _reach(chunk: Chunk) -> tuple[int, int]:
    if not len(chunk):
        return 0, 0
    if isinstance(chunk, Columns):
        return int(chunk.x.max()) + 1, int(chunk.y.max()) + 1
    # A field's maximum is slow in place, since it is strided and unaligned. One copy takes both x and y.
    pixels: np.ndarray = np.ndarray(len(chunk), "<u4", chunk, _X_OFFSET, chunk.strides).copy()
    return int(pixels.astype(np.uint16).max()) + 1, (int(pixels.max()) >> 16) + 1


def _by_time(events: np.ndarray) -> np.ndarray:
    return events.take(np.argsort(events["t"], kind="stable"))


def _merge(held: deque[np.ndarray], chunk: np.ndarray, earliest: int) -> np.ndarray:
    """Take the events after `earliest` out of `held`, and sort them with the chunk's."""
    parts = [chunk]
    while held and held[-1]["t"][-1] > earliest:
        part = held.pop()
        cut = int(np.searchsorted(part["t"], earliest, "right"))
        parts.append(part[cut:])
        if cut:
            held.append(part[:cut])
    return _by_time(join(parts[::-1]))
