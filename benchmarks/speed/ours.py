"""spikeport as a contender, through its public functions."""

import math
from contextlib import contextmanager

import numpy as np

import spikeport
from benchmarks.speed import inputs
from benchmarks.speed.harness import checked_once
from spikeport.core.spikes import Spikes
from spikeport.events.readers import evt_words
from spikeport.hw.loihi.target import TARGET
from spikeport.sim.chips import chips


def encode(source, sensor, neuron=None):
    events, transform = inputs.events(source, sensor), spikeport.SpikeTBRTransform(sensor, neuron=neuron)
    return checked_once(lambda: transform(events), np.count_nonzero)


def network(**work):
    graph, spikes = inputs.network(**work)
    loaded = spikeport.Network(graph)
    return lambda: spikes_of(loaded.run(spikes, "NTCHW").counts)


def network_on_lava(**work):
    graph, spikes = inputs.network(**work)
    return loaded(graph, Spikes.from_dense(spikes[0]), "lava")


@contextmanager
def loaded(graph, spikes, backend):
    """One run from rest, with the network loaded beforehand."""
    with chips(TARGET, backend=backend) as open_chip:
        chip = open_chip("network", graph)

        def job():
            chip.reset()
            chip.run({graph.inputs[0].name: spikes})
            return spikes_of(chip.counts())

        yield job


def recognise(source):
    return lambda: spikeport.run(inputs.WORK / "classifier", inputs.DATA / source).accuracy


def predict(source):
    options = {"gate": "none", "baselines": False, "sensor": "128x128", "frame": "20ms"}
    return lambda: spikeport.run(inputs.WORK / "predictor", inputs.DATA / source, **options).awareness


def read(path, sensor, first=False):
    """EVT is read as in a process's `first` 8 MiB, or else as after them."""
    evt_words.NUMPY_BYTES = math.inf if first else 0
    return lambda: sum(map(len, spikeport.open_recording(path, sensor=sensor).chunks()))


def spikes_of(counts):
    return sum(layer.spikes for layer in counts.layers.values())
