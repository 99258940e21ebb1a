"""What a recording holds, counted in one pass."""

from collections.abc import Iterator
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from spikeport.core.units import Size
from spikeport.events.checks import grown
from spikeport.events.readers.source import Chunk, Source, times_of
from spikeport.events.recording import Recording


class Census(NamedTuple):
    events: int
    on: int
    t_first: int | None
    t_last: int | None

    @property
    def duration_us(self) -> int:
        return 0 if self.t_first is None or self.t_last is None else self.t_last - self.t_first


def take_census(recording: Recording) -> Census:
    events = on = 0
    first = last = None
    for chunk in filter(len, recording.chunks()):
        events += len(chunk)
        on += int(np.count_nonzero(chunk["p"]))
        first, last = int(chunk["t"][0]) if first is None else first, int(chunk["t"][-1])
    return Census(events, on, first, last)


class Watch:
    """Notes what sorting and sizing would hide, as `source` is read: its steps back in time, and its extent."""

    def __init__(self, source: Source) -> None:
        self._raw = source
        self.source = replace(source, chunks=self._chunks)
        self.steps_back = 0
        self.extent = Size(0, 0)

    def _chunks(self) -> Iterator[Chunk]:
        self.steps_back, last = 0, None
        for chunk in filter(len, self._raw.chunks()):
            if not self._raw.ordered:
                t = times_of(chunk)
                self.steps_back += int(np.count_nonzero(t[1:] < t[:-1])) + int(last is not None and int(t[0]) < last)
                last = int(t[-1])
            if self._raw.size is None:
                self.extent = grown(self.extent, chunk, self._raw.name)
            yield chunk
