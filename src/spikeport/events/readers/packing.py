"""The most that LZ4 or Zstandard frames can unpack to, from the headers of their blocks alone."""

import struct

LZ4_RATIO, ZSTD_RATIO = 256, 2**15
"""The most that one byte can unpack to."""

_LZ4_MAGIC, _ZSTD_MAGIC = b"\x04\x22\x4d\x18", b"\x28\xb5\x2f\xfd"
_ZSTD_BLOCK = 2**17
_RAW, _REPEATED = 0, 1


def unpacks_within(data: bytes, limit: int) -> bool:
    """Whether `data` is whole frames that cannot give more than `limit` bytes."""
    at = 0
    try:
        while at < len(data) and limit >= 0:
            magic = data[at : at + 4]
            if magic not in (_LZ4_MAGIC, _ZSTD_MAGIC):
                return False
            at, limit = (_pass_lz4 if magic == _LZ4_MAGIC else _pass_zstd)(data, at + 4, limit)
    except (IndexError, struct.error):
        return False
    return limit >= 0


def _pass_lz4(data: bytes, at: int, limit: int) -> tuple[int, int]:
    """The end of the frame, and what it leaves of the limit."""
    flags, largest = data[at], 2 ** (8 + 2 * (data[at + 1] >> 4 & 7))
    # The frame's length and a dictionary's number may follow, then a checksum does.
    at += 3 + (flags & 8) + 4 * (flags & 1)
    while limit >= 0 and (head := struct.unpack_from("<I", data, at)[0]):
        is_raw, length = divmod(head, 2**31)
        limit -= length if is_raw else min(largest, LZ4_RATIO * length)
        at += 4 + length + 4 * (flags >> 4 & 1)
    return at + 4 + (flags & 4), limit


def _pass_zstd(data: bytes, at: int, limit: int) -> tuple[int, int]:
    flags, is_last = data[at], False
    # One byte gives the window, unless the frame's length does. A dictionary's number comes between.
    one_segment = flags >> 5 & 1
    at += 2 - one_segment + (0, 1, 2, 4)[flags & 3] + (one_segment, 2, 4, 8)[flags >> 6]
    while limit >= 0 and not is_last:
        head = data[at] | data[at + 1] << 8 | data[at + 2] << 16
        is_last, kind, length = bool(head & 1), head >> 1 & 3, head >> 3
        limit -= length if kind in (_RAW, _REPEATED) else _ZSTD_BLOCK
        at += 3 + (1 if kind == _REPEATED else length)
    return at + (flags & 4), limit
