"""EVT 2.0 and 3.0 in numpy, for the files that faery would misread. `evt.py` says which those are.

Both formats are a stream of words, each with its type in the top four bits. A word sets part of the state, such as
the high bits of the time, or gives events that take the rest from that state.
"""

from collections.abc import Iterator
from pathlib import Path

import numpy as np

from spikeport.events.readers.prophesee import Header
from spikeport.events.readers.source import Clock, Columns, records

WORD: dict[int, np.dtype] = {2: np.dtype("<u4"), 3: np.dtype("<u2")}
TIME_HIGH = 8

_ROW, _PIXEL, _VECTOR_BASE, _VECTOR_12, _VECTOR_8, _TIME_LOW = 0, 2, 3, 4, 5, 6


class _Register:
    """A part of the state, which holds its value from one block of words to the next."""

    def __init__(self, value: int = 0) -> None:
        self.value = value

    def at(self, where: np.ndarray, is_set: np.ndarray, values: np.ndarray) -> np.ndarray:
        """The value at the words `where`, given which words set it and to what."""
        history = np.concatenate([[self.value], values]).astype(np.int64)
        self.value = int(history[-1])
        return history[np.cumsum(is_set)[where]]


def decode_evt2(path: Path, header: Header) -> Iterator[Columns]:
    clock, high = Clock(path, 34), None
    for words in records(path, header.length, WORD[2]):
        kind = words >> 28
        is_high, where = kind == TIME_HIGH, np.flatnonzero(kind < 2)
        highs = clock.widen((words[is_high] & 0xFFFFFFF).astype(np.int64) << 6)
        high = high or _first_high(highs, 1 << 6)
        word = words[where]
        t = high.at(where, is_high, highs) + (word >> 22 & 63) + header.t0
        yield Columns(t, word >> 11 & 0x7FF, word & 0x7FF, kind[where] == 1)


def decode_evt3(path: Path, header: Header) -> Iterator[Columns]:
    clock, high = Clock(path, 24), None
    low, row, base, base_on = _Register(), _Register(), _Register(), _Register()
    for words in records(path, header.length, WORD[3]):
        kind, value = words >> 12, (words & 0xFFF).astype(np.int64)
        is_high, is_row, is_base = kind == TIME_HIGH, kind == _ROW, kind == _VECTOR_BASE
        where = np.flatnonzero((kind == _PIXEL) | (kind == _VECTOR_12) | (kind == _VECTOR_8))
        highs = clock.widen(value[is_high] << 12)
        high = high or _first_high(highs, 1 << 12)

        # New high bits clear the low ones. Cameras also repeat the high bits, and that changes nothing.
        sets_low = kind == _TIME_LOW
        sets_low[is_high] = np.diff(highs, prepend=high.value) != 0
        t = high.at(where, is_high, highs) + low.at(where, sets_low, np.where(is_high, 0, value)[sets_low])

        # A vector is a mask of pixels from a base, which it then moves on by its width.
        widths = np.where(kind == _VECTOR_12, 12, 0) + np.where(kind == _VECTOR_8, 8, 0)
        moved = np.cumsum(widths)
        x = base.at(where, is_base, (value[is_base] & 0x7FF) - moved[is_base]) + (moved - widths)[where]
        base.value += int(moved[-1])
        on = base_on.at(where, is_base, value[is_base] >> 11)
        value_here, single = value[where], kind[where] == _PIXEL
        x, on = np.where(single, value_here & 0x7FF, x), np.where(single, value_here >> 11, on)
        masks = np.where(single, 1, value_here & ((1 << widths[where]) - 1)).astype("<u2")
        word, bit = np.divmod(np.flatnonzero(np.unpackbits(masks.view(np.uint8), bitorder="little")), 16)

        y = row.at(where, is_row, value[is_row] & 0x7FF)
        yield Columns(t[word] + header.t0, np.minimum(x[word] + bit, 0xFFFF), y[word], on[word] == 1)


def _first_high(highs: np.ndarray, step: int) -> _Register:
    """Events before a file's first time word belong to the step before it."""
    return _Register(max(int(highs[0]) - step, 0) if len(highs) else 0)
