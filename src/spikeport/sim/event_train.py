"""The input and the spikes of a chip with no time step, where the order of single events matters."""

import math
from collections.abc import Sequence

import numpy as np
from numpy.typing import DTypeLike

from spikeport.core.spikes import Spikes
from spikeport.sim.backend import Feed

_GOLDEN = (math.sqrt(5) - 1) / 2


class EventTrain(Spikes):
    """Each entry is one event. A tick keeps its events in their order, and may have the same input many times."""

    def window(self, first: int, stop: int) -> "EventTrain":
        part = super().window(first, stop)
        return EventTrain(part.shape, part.starts, part.index)

    def at(self, ticks: np.ndarray) -> "EventTrain":
        part = super().at(ticks)
        return EventTrain(part.shape, part.starts, part.index)

    def to_dense(self, dtype: DTypeLike | None = None) -> np.ndarray:
        """Each input's number of events in each tick."""
        return counted(self).to_dense(dtype)


def counted(spikes: Spikes) -> Spikes:
    """With each neuron at most once in a tick. The values of an `EventTrain` become its numbers of events."""
    if not isinstance(spikes, EventTrain):
        return spikes
    size = math.prod(spikes.shape)
    keys, counts = np.unique(spikes.tick_of_each() * size + spikes.index, return_counts=True)
    starts = np.searchsorted(keys, np.arange(spikes.ticks + 1) * size).astype(np.int64)
    return Spikes(spikes.shape, starts, (keys % size).astype(np.int32), counts.astype(np.int32))


def train_of(feed: Feed) -> EventTrain:
    """The events of a feed's one input.

    Counts have no order, so each input's events are spread evenly over their tick, from a fixed phase of its own.
    """
    (spikes,) = feed.values()
    assert isinstance(spikes, Spikes)
    if isinstance(spikes, EventTrain):
        return spikes
    counts = spikes.grades.astype(np.int64)
    before = np.concatenate([np.zeros(1, np.int64), counts.cumsum()])
    index, ticks, of, first = (
        np.repeat(each, counts) for each in (spikes.index, spikes.tick_of_each(), counts, before[:-1])
    )
    moments = (np.arange(len(index)) - first + index * _GOLDEN % 1) / of
    return EventTrain(spikes.shape, before[spikes.starts], index[np.lexsort((index, moments, ticks))])


def joined(parts: Sequence[Spikes]) -> Spikes:
    """One after another in time, and of their own kind."""
    return parts[0] if len(parts) == 1 else type(parts[0]).join(parts)
