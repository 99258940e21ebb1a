"""iniVation's AEDAT files. Versions 1 to 3 are decoded here, since no library reads them all rightly."""

import re
import struct
from collections.abc import Iterator
from functools import partial
from pathlib import Path

import numpy as np

from spikeport.core.errors import InputError, warn
from spikeport.core.units import Size
from spikeport.events.readers import aedat4
from spikeport.events.readers.source import (
    CHUNK_EVENTS,
    Clock,
    Columns,
    Hints,
    Source,
    header_lines,
    later,
    records,
    warn_if_cut,
)

_DVS128 = Size(128, 128)
_CHIPS = {
    "dvs128": _DVS128,
    "tmpdiff128": _DVS128,
    "davis128": _DVS128,
    "davis208": Size(208, 192),
    "davis240": Size(240, 180),
    "sbret10": Size(240, 180),
    "davis346": Size(346, 260),
    "davis640": Size(640, 480),
}
_JAER_RECORD: dict[int, np.dtype] = {
    1: np.dtype([("address", ">u2"), ("t", ">u4")]),
    2: np.dtype([("address", ">u4"), ("t", ">u4")]),
}

# Type, source, bytes an event, offset of its time, overflows of that time, capacity, events, valid events.
_PACKET = struct.Struct("<hhiiiiii")
_POLARITY_PACKET = 1
_POLARITY_RECORD: np.dtype = np.dtype([("word", "<u4"), ("t", "<i4")])


def read(path: Path, hints: Hints) -> Source:
    with path.open("rb") as file:
        match = re.match(rb"#!AER-DAT(\d\.\d)", file.read(16))
    if match is None:
        raise InputError(
            f"{path} is not an AEDAT file, as it lacks the line #!AER-DAT; give it its format's own ending"
        )
    version = match[1].decode()
    if version in ("1.0", "2.0"):
        return _read_jaer(path, int(version[0]), hints)
    if version == "3.1":
        return _read_packets(path)
    if version == "4.0":
        return aedat4.read(path)
    raise InputError(f"{path} is AEDAT {version}, which is not read; convert it to AEDAT 4 with iniVation's DV")


def _chip(lines: list[str], key: str) -> str | None:
    named = " ".join(line for line in lines if line.startswith(key)).lower()
    return next((chip for chip in _CHIPS if chip in named), None)


def _read_jaer(path: Path, version: int, hints: Hints) -> Source:
    record = _JAER_RECORD[version]
    lines, offset = header_lines(path, b"#", b"#End Of ASCII Header", record.itemsize)
    warn_if_cut(path, offset, record.itemsize)
    if chip := _chip(lines, "AEChip"):
        is_davis, size = chip not in ("dvs128", "tmpdiff128"), _CHIPS[chip]
    else:
        # A DVS128's addresses have 16 bits. A DAVIS keeps its row above them.
        is_davis = bool(np.any(next(records(path, offset, record), np.empty(0, record))["address"] > 0xFFFF))
        if is_davis and hints.sensor is None:
            raise InputError(f"{path} names no known chip, and its pixels count from the far corner; give --sensor")
        size = hints.sensor if is_davis and hints.sensor else _DVS128
    chunks = partial(_jaer_chunks, path, offset, record, is_davis, size)
    return Source(str(path), f"AEDAT {version}.0", chunks, size if chip or not is_davis else None, bounded=size)


def _jaer_chunks(path: Path, offset: int, record: np.dtype, is_davis: bool, size: Size) -> Iterator[Columns]:
    clock = Clock(path, 32)
    # These bits mark frame samples, IMU samples and external inputs.
    other = np.uint32(1 << 31 | 1 << 10 if is_davis else 1 << 15)
    for block in records(path, offset, record):
        address, t = block["address"].astype(np.uint32), block["t"].astype(np.uint32)
        if np.bitwise_or.reduce(address) & other:
            kept = np.flatnonzero(address & other == 0)
            address, t = address[kept], t[kept]
        if is_davis:
            x, y, on = address >> 12 & 0x3FF, address >> 22 & 0x1FF, address & 0x800 != 0
        else:
            x, y, on = address >> 1 & 0x7F, address >> 8 & 0x7F, address & 1 == 0
        if is_davis and len(x) and (x.max() >= size.width or y.max() >= size.height):
            at = np.argmax((x >= size.width) | (y >= size.height))
            raise InputError(
                f"{path} has an event at the address ({x[at]}, {y[at]}), outside the {size} sensor; "
                "its chip or --sensor is wrong, or the file is damaged"
            )
        # jAER counts pixels from the bottom right.
        yield Columns(clock.widen(t), size.width - 1 - x, size.height - 1 - y, on)


def _read_packets(path: Path) -> Source:
    lines, offset = header_lines(path, b"#", b"#!END-HEADER")
    if "!END-HEADER" not in lines:
        raise InputError(f"{path} is cut off or damaged inside its header; get a fresh copy")
    encoding = next((line[7:].strip() for line in lines if line.startswith("Format:")), "RAW")
    if encoding.upper() != "RAW":
        raise InputError(f"{path} is AEDAT 3.1 compressed as {encoding[:40]}; save it as RAW, or as AEDAT 4, with DV")
    chip = _chip(lines, "Source") or _chip(lines, "-Source")
    return Source(str(path), "AEDAT 3.1", partial(_packet_chunks, path, offset), _CHIPS[chip] if chip else None)


def _packet_chunks(path: Path, offset: int) -> Iterator[Columns]:
    waiting, overflows = bytearray(), 0
    for data, packet_overflows in _polarity_data(path, offset):
        if packet_overflows != overflows or len(waiting) >= CHUNK_EVENTS * _POLARITY_RECORD.itemsize:
            yield _polarity_events(waiting, overflows)
            waiting, overflows = bytearray(), packet_overflows
        waiting += data
    yield _polarity_events(waiting, overflows)


def _polarity_data(path: Path, offset: int) -> Iterator[tuple[bytes, int]]:
    """Whole polarity records of the first camera, a piece at a time, with the overflows of their clock."""
    length, camera, others = path.stat().st_size, None, False
    width = _POLARITY_RECORD.itemsize
    with path.open("rb") as file:
        while offset + _PACKET.size <= length:
            file.seek(offset)
            kind, source, event_bytes, _, overflows, capacity, count, _ = _PACKET.unpack(file.read(_PACKET.size))
            is_polarity = kind == _POLARITY_PACKET
            valid = kind >= 0 and event_bytes > 0 and 0 <= count <= capacity and 0 <= overflows < 2**30
            if not valid or (is_polarity and event_bytes != width):
                raise InputError(f"{path} is damaged: no packet starts at byte {offset}; get a fresh copy")
            if is_polarity and camera in (None, source):
                camera = source
                count = min(count, (length - offset - _PACKET.size) // width)
                for first in range(0, count, CHUNK_EVENTS):
                    yield file.read(min(count - first, CHUNK_EVENTS) * width), overflows
            elif is_polarity and not others:
                others = True
                warn(f"{path} holds events of several cameras; only the first is read")
            offset += _PACKET.size + capacity * event_bytes
    if offset != length:
        warn(f"{path} is cut off: its last packet is not whole, and only its whole events are read")


def _polarity_events(data: bytearray, overflows: int) -> Columns:
    block = np.frombuffer(data, _POLARITY_RECORD)
    word, t = block["word"].copy(), block["t"].copy()
    if not np.bitwise_and.reduce(word) & 1:
        valid = np.flatnonzero(word & 1)
        word, t = word[valid], t[valid]
    return Columns(later(t, overflows << 31), word >> 17, word >> 2 & 0x7FFF, word & 2 != 0)
