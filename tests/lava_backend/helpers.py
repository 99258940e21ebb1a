from contextlib import contextmanager
from functools import cache
from itertools import count

import numpy as np

from spikeport.core.spikes import Spikes
from spikeport.events.recording import EVENT
from spikeport.hw.graph import Conv, Graph, Input, Population
from spikeport.hw.loihi.fast.graded.backend import fast_backend
from spikeport.hw.loihi.target import TARGET
from tests.graphs import random_feed, random_graph

RAISES, HANGS, DIES, MISFIRES = 1001, 1002, 1003, 1004
"""The thresholds at which the stand-in chip fails."""


def tiny(vth=150, shape=(1, 3, 4)):
    neurons = Population("out", shape, du=4095, dv=0, vth=vth)
    return Graph([Input("in", shape)], [neurons], [Conv("in", "out", np.full((1, 1, 1, 1), 100))], ["out"])


@cache
def lively_graph(number):
    """The first random graph, from seed `100 * number` on, in which every conv and dense layer fires within 9 ticks."""
    for graph in map(random_graph, count(100 * number)):
        fast = fast_backend(graph, names(graph)[:-2])
        if all(spikes.count for spikes in fast.run(random_feed(graph, 9, 0)).values()):
            return graph


def steady(graph, ticks):
    return {port.name: Spikes.from_dense(np.ones((ticks, *port.shape))) for port in graph.inputs}


def names(graph):
    return [population.name for population in graph.populations]


def assert_same(other, *feeds):
    """From rest, `other` has the spikes, states and counts of `fast`. Returns the counts of `fast`."""
    fast = fast_backend(other.graph, other.record)
    for feed in feeds:
        ours, theirs = fast.run(feed), other.run(feed)
        for name in other.record:
            np.testing.assert_array_equal(theirs[name].to_dense(), ours[name].to_dense(), name)
    for name in other.record:
        np.testing.assert_array_equal(other.state(name), fast.state(name), name)
    unseen = {"layers": {"__all__": {"overflows"}}}
    assert other.counts().model_dump(exclude=unseen) == fast.counts().model_dump(exclude=unseen)
    return fast.counts()


def events(seed=0, width=12, height=8, duration_us=60_000, total=900):
    rng = np.random.default_rng(seed)
    array = np.zeros(total, EVENT)
    array["t"] = np.sort(rng.integers(duration_us, size=total))
    array["x"], array["y"], array["p"] = (rng.integers(top, size=total) for top in (width, height, 2))
    return array


@contextmanager
def lava_child(backend, **options):
    with TARGET.connect(backend, options) as connection:
        yield connection.child
