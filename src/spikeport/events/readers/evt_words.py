"""EVT 2.0, 2.1 and 3.0, from a file or a ROS bag.

Each is a stream of words, with its type in the top four bits. A word sets part of the state, such as the high bits of
the time, or gives events that take the rest from that state. faery is not used, since it gives a late event the time
of the one before, loses vectors at the sensor's edge and misreads some wraps of the clock.
"""

from collections.abc import Iterable, Iterator
from itertools import chain

import numpy as np

from spikeport.events.readers.source import NO_PIXEL, Chunk, Clock, Columns

WORD: dict[str, np.dtype] = {"evt2": np.dtype("<u4"), "evt21": np.dtype("<u8"), "evt3": np.dtype("<u2")}
TIME_HIGH = 8
ROW, OTHER_ROW, PIXEL, VECTOR_BASE, VECTOR_12, VECTOR_8, TIME_LOW = range(7)
"""EVT 3's other types. What follows an `OTHER_ROW` measures exposure, and is no event."""

NUMPY_BYTES = 2**23
"""A process decodes so much in numpy, in less time than Numba takes to load. Then `evt_kernels.py` takes over."""

_LONGEST_LEAD = 2**20
_WIDTHS = np.array([{VECTOR_12: 12, VECTOR_8: 8}.get(kind, 0) for kind in range(16)])
_decoded_bytes = [0]


class Register:
    """A part of the state, which holds its value from one block of words to the next."""

    def __init__(self, value: int = 0) -> None:
        self.value = value

    def at(self, where: np.ndarray, is_set: np.ndarray, values: np.ndarray) -> np.ndarray:
        """The value at the words `where`, given which words set it and to what."""
        history = np.concatenate([[self.value], values]).astype(np.int64)
        self.value = int(history[-1])
        return history[np.cumsum(is_set)[where]]


class Highs:
    """The times that a stream's time words stand for, with wraps undone. `first` holds before any of them."""

    def __init__(self, name: object, encoding: str, t0: int, lead: np.ndarray) -> None:
        self._bits, self._shift = (12, 12) if encoding == "evt3" else (28, 6)
        self._clock, self._t0 = Clock(name, self._bits + self._shift), t0
        values = self._values(lead[_kinds(lead) == TIME_HIGH][:1])
        # Events before the first time word belong to the step before it.
        self.first = t0 + (max(int(values[0]) - (1 << self._shift), 0) if len(values) else 0)

    def __call__(self, time_words: np.ndarray) -> np.ndarray:
        return self._clock.widen(self._values(time_words)) + self._t0

    def _values(self, words: np.ndarray) -> np.ndarray:
        return (_heads(words).astype(np.int64) & (1 << self._bits) - 1) << self._shift


class Pixels:
    """EVT 3's rows, single pixels and vectors."""

    def __init__(self) -> None:
        self._row, self._base, self._base_on = Register(), Register(), Register()

    def __call__(self, kind: np.ndarray, value: np.ndarray) -> tuple[np.ndarray, ...]:
        """For each event: its word, x, y and polarity."""
        is_row, is_base = kind <= OTHER_ROW, kind == VECTOR_BASE
        where = np.flatnonzero((kind == PIXEL) | (kind == VECTOR_12) | (kind == VECTOR_8))
        rows, bases = np.flatnonzero(is_row), np.flatnonzero(is_base)
        y = self._row.at(where, is_row, np.where(kind[rows] == ROW, value[rows] & 0x7FF, -1))

        # A vector is a mask of pixels from a base, which it then moves on by its width.
        widths = _WIDTHS.take(kind)
        moved = np.cumsum(widths)
        x = self._base.at(where, is_base, (value[bases] & 0x7FF) - moved[bases]) + (moved - widths)[where]
        self._base.value += int(moved[-1])
        on = self._base_on.at(where, is_base, value[bases] >> 11)
        here, single = value[where], kind[where] == PIXEL
        x, on = np.where(single, here & 0x7FF, x), np.where(single, here >> 11, on)
        word, bit = _set_bits((np.where(single, 1, here & ((1 << widths[where]) - 1)) * (y >= 0)).astype("<u2"))
        return where[word], np.minimum(x[word] + bit, NO_PIXEL), y[word], on[word] == 1


def decode(name: object, encoding: str, blocks: Iterable[np.ndarray], length: int, t0: int = 0) -> Iterator[Chunk]:
    """The events in blocks of words, which take about `length` bytes in all. `t0` is added to each time."""
    rest, lead, count = filter(len, blocks), [], 0
    for words in rest:
        lead.append(words)
        if (count := count + len(words)) > _LONGEST_LEAD or np.any(_kinds(words) == TIME_HIGH):
            break
    if lead:
        highs = Highs(name, encoding, t0, lead[-1])
        _decoded_bytes[0] += length
        if _decoded_bytes[0] > NUMPY_BYTES:
            from spikeport.events.readers.evt_kernels import decode_compiled

            yield from decode_compiled(encoding, chain(lead, rest), highs)
        else:
            yield from (_decode_evt3 if encoding == "evt3" else _decode_evt2)(chain(lead, rest), highs)


def _decode_evt2(blocks: Iterable[np.ndarray], highs: Highs) -> Iterator[Columns]:
    """A word of EVT 2.1 is one of EVT 2.0, above a mask of 32 pixels."""
    high = Register(highs.first)
    for words in blocks:
        kind = _kinds(words)
        is_high, where, bit = kind == TIME_HIGH, np.flatnonzero(kind < 2), np.zeros(1, np.uint32)
        if words.itemsize == 8:
            word, bit = _set_bits(words[where].astype("<u4"))
            where = where[word]
        head = _heads(words)[where]
        t = high.at(where, is_high, highs(words[is_high])) + (head >> 22 & 63)
        yield Columns(t, (head >> 11 & 0x7FF) + bit, head & 0x7FF, kind[where] == 1)


def _decode_evt3(blocks: Iterable[np.ndarray], highs: Highs) -> Iterator[Columns]:
    high, low, pixels = Register(highs.first), Register(), Pixels()
    for words in blocks:
        kind, value = _kinds(words), (words & 0xFFF).astype(np.int64)
        where, x, y, on = pixels(kind, value)
        is_high, sets_low = kind == TIME_HIGH, kind == TIME_LOW
        times = highs(words[is_high])
        # New high bits clear the low ones. Cameras also repeat the high bits, and that changes nothing.
        sets_low[is_high] = np.diff(times, prepend=high.value) != 0
        t = high.at(where, is_high, times) + low.at(where, sets_low, np.where(is_high, 0, value)[sets_low])
        yield Columns(t, x, y, on)


def _heads(words: np.ndarray) -> np.ndarray:
    return (words >> np.uint64(32)).astype(np.uint32) if words.itemsize == 8 else words


def _kinds(words: np.ndarray) -> np.ndarray:
    return _heads(words) >> (12 if words.itemsize == 2 else 28)


def _set_bits(masks: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """For each bit that is set: which mask has it, and where."""
    # numpy finds true booleans several times as fast as nonzero bytes.
    found = np.flatnonzero(np.unpackbits(masks.view(np.uint8), bitorder="little").view(bool))
    which = found // (8 * masks.itemsize)
    return which, found - which * (8 * masks.itemsize)
