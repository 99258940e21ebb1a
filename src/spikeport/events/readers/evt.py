"""Prophesee's .raw files: EVT 2.0 and EVT 3.0.

faery decodes them, and is right while the clock runs as a healthy camera's does. But it freezes the time of an EVT 3
file that starts just before a wrap or skips a step at one, and takes any step back in EVT 2 for a wrap. So its clock
is watched, and `evt_words.py` takes over where it would go wrong.
"""

import re
from collections.abc import Generator, Iterable, Iterator
from functools import partial
from pathlib import Path

import numpy as np

from spikeport.core.errors import InputError
from spikeport.core.units import MAX_SIDE, Size
from spikeport.events.checks import Sorter, inside
from spikeport.events.readers.evt_words import TIME_HIGH, WORD, decode_evt2, decode_evt3
from spikeport.events.readers.prophesee import Header, read_header
from spikeport.events.readers.source import Chunk, Hints, Source, faery_errors, packed, records, warn_if_cut
from spikeport.events.recording import EVENT

SMALL_BYTES = 2**18
"""Below this size, numpy has decoded a file long before faery is imported."""

_DECODERS = {2: decode_evt2, 3: decode_evt3}
_TIMED_OR_EVENT = {2: (TIME_HIGH, 0, 1), 3: (TIME_HIGH, 2, 4, 5)}
_LARGEST = Size(MAX_SIDE, MAX_SIDE)


def read(path: Path, hints: Hints) -> Source:
    version = _version(path, read_header(path))
    header = read_header(path, WORD[version].itemsize)
    warn_if_cut(path, header.length, WORD[version].itemsize)
    name, form = str(path), f"Prophesee EVT {version}.0"
    if path.stat().st_size < SMALL_BYTES or not _starts_plainly(path, header, version):
        return Source(name, form, partial(_DECODERS[version], path, header), header.size)
    # faery refuses EVT 2 events outside the size that it is given, but drops those of EVT 3's vectors unsaid.
    bound = header.size or (hints.sensor if version == 2 else None)
    return Source(name, form, partial(_watched, path, header, version, bound), header.size, ordered=True, bounded=bound)


def _version(path: Path, header: Header) -> int:
    stated = header.fields.get("evt") or header.fields.get("format", "").partition(";")[0]
    digits = re.sub(r"evt|\W", "", stated.lower()).rstrip("0")
    if digits in ("2", "3"):
        return int(digits)
    cure = f"convert it with Metavision's `metavision_file_to_dat -i {path.name}`"
    if not header.length:
        raise InputError(f"{path} is not a Prophesee .raw file, as it has no header; give it its format's own ending")
    if not stated:
        raise InputError(f"{path} does not say which EVT encoding it has; {cure}")
    name = {"21": "EVT 2.1", "4": "EVT 4.0"}.get(digits, repr(stated[:20]))
    raise InputError(f"{path} is encoded as {name}, which is not read; {cure}")


def _starts_plainly(path: Path, header: Header, version: int) -> bool:
    """Whether faery finds the same end to the header, and a time before the first event."""
    with path.open("rb") as file:
        text, start = file.read(header.length), file.read(4096)
    if not text.isascii() or len(start) < 4096 or start.startswith(b"%") or b"\n%\n" in text:
        return False
    kinds = np.frombuffer(start, WORD[version]) >> (8 * WORD[version].itemsize - 4)
    first = next((kind for kind in kinds if kind in _TIMED_OR_EVENT[version]), None)
    return bool(first == TIME_HIGH)


def _watched(path: Path, header: Header, version: int, bound: Size | None) -> Iterator[np.ndarray]:
    done = yield from _while_right(path, header, version, bound or _LARGEST)
    if done is not None:
        rest = _skip(_DECODERS[version](path, header), done[0])
        within = inside(rest, bound or _LARGEST, str(path), stated=bound is None or header.size is not None)
        yield from Sorter(str(path), newest=done[1]).sort_live(within)


def _while_right(
    path: Path, header: Header, version: int, size: Size
) -> Generator[np.ndarray, None, tuple[int, int | None] | None]:
    """faery's chunks. If they stop early: how many events they held, and the time of the last."""
    from faery.extension import evt

    count, newest, cleared = 0, None, -1.0
    clock = _evt3_clock(path, header)
    try:
        with faery_errors(path), evt.Decoder(path, size, f"evt{version}") as decoder:
            if decoder.dimensions != size:
                return count, newest
            for packet in decoder:
                if len(events := packet.get("events", ())):
                    events = np.frombuffer(events, EVENT)
                    last = int(events["t"][-1])
                    if version == 2 and last - (header.t0 if newest is None else newest) >= 2**33:
                        return count, newest
                    while version == 3 and cleared <= last - header.t0:
                        if (cleared := next(clock, -1.0)) < 0:
                            return count, newest
                    count, newest = count + len(events), last
                    yield events
    except InputError:
        if header.size:
            raise
        # The size was the user's, and the other decoder names the event that lies outside it.
        return count, newest
    return None


def _evt3_clock(path: Path, header: Header) -> Iterator[float]:
    """Times before which faery is right, as the file is read. They end early at a step that it would pass over."""
    high = wraps = 0
    for words in records(path, header.length, np.dtype("<i2"), 2**16):
        # As signed numbers, the words of type 8 are the lowest.
        highs = np.concatenate([[high], words[np.flatnonzero(words < -0x7000)] & 0xFFF])
        steps = np.diff(highs)
        if np.any(((steps < 0) & (steps != -0xFFF)) | (steps >= 0xFFE)):
            return
        high, wraps = int(highs[-1]), wraps + np.count_nonzero(steps < 0)
        yield float(wraps << 24 | high << 12)
    yield np.inf


def _skip(chunks: Iterable[Chunk], count: int) -> Iterator[np.ndarray]:
    for chunk in chunks:
        yield packed(chunk)[count:]
        count = max(count - len(chunk), 0)
