"""Spikes as bits: the dense form of `Spikes`, in which they pass between layers and are counted.

A raster is a uint32 array with a row for each tick, of which each layer has some words. A row begins with an index:
item `n` is set if any word from `n * LANES` up to `(n + 1) * LANES` may be. So an empty stretch costs next to nothing to
read or to clear. Kernels read `LANES` words at a time, so a row has that many spare at its end.
"""

import math
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from spikeport.core.jit import divisor, inlined, lean_kernel
from spikeport.core.lanes import LANES, at, bit_count, load, lowest_bit, set_items, store
from spikeport.core.spikes import Shape, Spikes


@dataclass(frozen=True)
class Layout:
    """Where a layer's neurons lie in a raster: in (plane, y, x, depth) order, each line of x and depth in whole words.

    A kernel writes its channels side by side, as the depth. Users' arrays have them apart, as planes.
    """

    shape: Shape
    planes: int
    height: int
    width: int
    depth: int
    first: int = 0
    """Its first word."""

    @classmethod
    def of(cls, shape: Shape, *, planar: bool) -> "Layout":
        channels, height, width = (*shape, 1, 1)[:3]
        planes = channels if planar and height * width > 1 else 1
        return cls(shape, planes, height, width, channels // planes)

    @cached_property
    def line_words(self) -> int:
        return -(-self.width * self.depth // LANES)

    @cached_property
    def words(self) -> int:
        return self.planes * self.height * self.line_words

    @cached_property
    def stop(self) -> int:
        return self.first + self.words

    def arranged(self, values: np.ndarray) -> np.ndarray:
        """From (n, *shape) to (n, lines, the bits of a line), with zeros where there is no neuron."""
        lines = np.zeros((len(values), self.planes * self.height, self.line_words * LANES), values.dtype)
        self._neurons(lines)[:] = values.reshape(len(values), self.planes, self.depth, self.height, self.width)
        return lines

    def restored(self, lines: np.ndarray) -> np.ndarray:
        """A copy of one tick's `arranged` values, in the layer's shape."""
        return self._neurons(lines).copy().reshape(self.shape)

    def _neurons(self, lines: np.ndarray) -> np.ndarray:
        padded = lines.reshape(-1, self.planes, self.height, self.line_words * LANES)
        sites = padded[..., : self.width * self.depth].reshape(*padded.shape[:3], self.width, self.depth)
        return sites.transpose(0, 1, 4, 2, 3)

    def write(self, spikes: Spikes | np.ndarray, raster: np.ndarray) -> None:
        """Put spikes, or booleans of shape (ticks, *shape), into a planar layout that is blank."""
        line = self.width * self.depth
        if isinstance(spikes, Spikes):
            _set_bits(spikes.starts, spikes.index, *divisor(line), -line % LANES, self.first, raster)
        else:
            flags = np.ascontiguousarray(spikes).reshape(-1).view(np.int8)
            _pack(flags, line, self.planes * self.height, self.first, raster)

    def count(self, raster: np.ndarray) -> int:
        return _count_bits(raster, self.first, self.stop)

    def read(self, raster: np.ndarray, count: int) -> Spikes:
        """The `count` spikes of a layout that has one plane."""
        starts, index = np.zeros(len(raster) + 1, np.int64), np.empty(count, np.int32)
        if count:
            lines = (self.line_words, *divisor(self.line_words))
            _list_bits(raster, self.first, self.stop, *lines, self.width, self._first_line, starts, index)
        return Spikes(self.shape, starts, index)

    @cached_property
    def _first_line(self) -> np.ndarray:
        """The index of each of its neurons."""
        return np.add.outer(np.arange(self.width), np.arange(self.depth) * self.height * self.width).ravel()


def side_by_side(layouts: Mapping[str, Layout]) -> dict[str, Layout]:
    """The same layouts, each with a place in one raster."""
    words = sum(layout.words for layout in layouts.values())
    placed, first = {}, (words // (LANES - 1) // LANES + 2) * LANES
    for name, layout in layouts.items():
        placed[name] = replace(layout, first=first)
        first += layout.words
    return placed


def blank_raster(ticks: int, layouts: Iterable[Layout]) -> np.ndarray:
    return np.zeros((ticks, max((layout.stop for layout in layouts), default=0) + LANES), np.uint32)


@inlined
def busy_words(row: Any, word: int, stop: int) -> tuple[int, int]:
    """The next `LANES` words of `row[word:stop]` in which any is set: where they begin, and a bit for each that is."""
    while word < stop:
        if row[at(word >> 5)]:
            busy = set_items(row, word, stop)
            if busy:
                return word, busy
        listed = set_items(row, (word >> 5) + 1, (stop >> 5) + 1)
        word = (word >> 5) + 1 + lowest_bit(listed | 1 << LANES) << 5
    return stop, 0


@inlined
def other_words(row: Any, chunk: int, busy: int, stop: int) -> tuple[int, int]:
    """`busy_words` after the first of these."""
    return (chunk, busy & busy - 1) if busy & busy - 1 else busy_words(row, chunk + LANES, stop)


@lean_kernel
def rewind(raster: np.ndarray) -> None:
    """Move the last row to the first, and clear the others. A single row is cleared."""
    chunks = (raster.shape[1] - 1) // LANES
    for t in range(len(raster)):
        row = raster[t]
        for first in range(0, chunks, LANES):
            listed = set_items(row, first, chunks)
            while listed:
                chunk = first + lowest_bit(listed)
                listed &= listed - 1
                if 0 < t == len(raster) - 1:
                    store(raster[0], chunk * LANES, load(row, chunk * LANES))
                    raster[0, chunk] = 1
                store(row, chunk * LANES, 0)
                row[chunk] = 0


def mark(spikes: Spikes, flags: np.ndarray, first: int) -> None:
    """Set the spikes in contiguous booleans (ticks, *shape), from the tick `first`. Those outside are left out."""
    _mark(spikes.starts, spikes.index, first, flags.reshape(len(flags), math.prod(spikes.shape)))


@lean_kernel
def _mark(starts: np.ndarray, index: np.ndarray, first: int, flags: np.ndarray) -> None:
    for t in range(max(-first, 0), min(len(starts) - 1, len(flags) - first)):
        for i in range(starts[t], starts[t + 1]):
            flags[at(first + t), at(index[at(i)])] = True


@lean_kernel
def _set_bits(
    starts: np.ndarray, index: np.ndarray, factor: int, shift: int, padding: int, first: int, raster: np.ndarray
) -> None:
    for t in range(len(raster)):
        row = raster[t]
        for i in range(starts[t], starts[t + 1]):
            bit = index[at(i)] + (index[at(i)] * factor >> shift) * padding
            word = first + (bit >> 5)
            row[at(word)] |= 1 << (bit & 31)
            row[at(word >> 5)] = 1


@lean_kernel
def _pack(flags: np.ndarray, line: int, lines: int, first: int, raster: np.ndarray) -> None:
    for t in range(len(raster)):
        word = first
        for begin in range(t * lines * line, (t + 1) * lines * line, line):
            for place in range(begin, begin + line, LANES):
                if place + LANES <= len(flags):
                    value = set_items(flags, place, begin + line)
                else:
                    value = 0
                    for i in range(place, begin + line):
                        value |= (flags[i] != 0) << (i - place)
                raster[t, at(word)] = value
                raster[t, at(word >> 5)] |= value
                word += 1


@lean_kernel
def _count_bits(raster: np.ndarray, first: int, stop: int) -> int:
    count = 0
    for t in range(len(raster)):
        chunk, busy = busy_words(raster[t], first, stop)
        while busy:
            for word in range(chunk, min(chunk + LANES, stop)):
                count += bit_count(raster[t, at(word)])
            chunk, busy = busy_words(raster[t], chunk + LANES, stop)
    return count


@lean_kernel
def _list_bits(
    raster: np.ndarray,
    first: int,
    stop: int,
    line_words: int,
    factor: int,
    shift: int,
    width: int,
    places: np.ndarray,
    starts: np.ndarray,
    index: np.ndarray,
) -> None:
    count = 0
    for t in range(len(raster)):
        chunk, busy = busy_words(raster[t], first, stop)
        while busy:
            word = chunk + lowest_bit(busy)
            chunk, busy = other_words(raster[t], chunk, busy, stop)
            y = (word - first) * factor >> shift
            firing, bit = np.int64(raster[t, at(word)]), (word - first - y * line_words) * LANES
            while firing:
                index[at(count)] = y * width + places[at(bit + lowest_bit(firing))]
                firing &= firing - 1
                count += 1
        starts[t + 1] = count
