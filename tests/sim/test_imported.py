"""An imported network on recordings: what goes in, and what its results say."""

import warnings
from dataclasses import replace

import numpy as np
import pytest

import spikeport
from spikeport import InputError, SpikeportWarning
from spikeport.bundle.manifest import Manifest
from spikeport.bundle.store import Bundle
from spikeport.core.spikes import Spikes
from spikeport.core.units import Size
from spikeport.events.recording import EVENT, Recording
from spikeport.hw.loihi.target import TARGET
from spikeport.net.network import Net
from spikeport.net.neurons import Neurons
from spikeport.net.nodes import Affine
from spikeport.pipelines.imported.spec import NetworkEntry
from spikeport.pipelines.imported.steps import count_events
from spikeport.pipelines.runner import Runner
from tests.graphs import run_steps
from tests.lava_backend.helpers import events
from tests.sim.test_lowering import NEURONS, SIZE, counts, dense


def bundle(net, names=None, only=None):
    lowered = next(TARGET.lowerings(net, only)) if only else TARGET.lower(net)
    entry = NetworkEntry.of(lowered, "test", 1000, names)
    return Bundle(Manifest(target=TARGET.name, network=entry), {"network": lowered.graph})


def picks(weight, kind="binary", decision="sum", **neuron):
    nodes = Affine("w", ("in",), np.asarray(weight, float)), Neurons("out", ("w",), **neuron)
    return Net("in", (np.shape(weight)[1],), nodes, ("out",), kind, decision=decision)


def line(*spikes):
    """From pairs of a time in ms and a channel."""
    array = np.zeros(len(spikes), EVENT)
    array["t"], array["x"] = np.transpose(spikes) * [[1000], [1]]
    return array


def recording(array, width, height=1, pieces=1, **fields):
    return Recording("test", Size(width, height), lambda: iter(np.array_split(array, pieces)), **fields)


def folder(path, labels, channels):
    for number, (label, channel) in enumerate(zip(labels, channels, strict=True)):
        (path / label).mkdir(exist_ok=True)
        np.save(path / label / f"{number}.npy", line((0, channel), (1, channel))[["t", "x"]])
    return path


@pytest.mark.parametrize(("pieces", "start_us"), [(1, None), (7, None), (400, -2500)])
def test_events_are_counted_as_a_histogram_does(pieces, start_us):
    array = events(total=5000)
    blocks = count_events(recording(array, 12, 8, pieces, start_us=start_us), (2, 8, 12), 7000)
    found = Spikes.join(list(blocks)).to_dense()
    wanted = np.zeros_like(found)
    origin = array["t"][0] if start_us is None else start_us
    np.add.at(wanted, ((array["t"] - origin) // 7000, array["p"].astype(int), array["y"], array["x"]), 1)
    assert wanted.max() > 4 and np.array_equal(found, wanted)


@pytest.mark.parametrize("pieces", [1, 9])
def test_a_run_gives_the_steps_of_the_whole_array(pieces):
    steps, compiled = counts(30, SIZE), bundle(dense(NEURONS["Sinabs IAF"][0]))
    fired = run_steps(TARGET, compiled.graph("network"), compiled.manifest.network, steps)["second"]
    array = line(*np.repeat(np.argwhere(steps), steps[steps > 0], axis=0))
    blocks = Runner(compiled.spec).blocks(recording(array, SIZE, pieces=pieces))
    assert fired.max() > 1 and np.array_equal(np.concatenate([block.evidence for block in blocks]), fired)
    network = spikeport.Network(compiled)
    assert np.array_equal(network.run(steps, "TF", align=True).output, fired)
    stepped = np.array([network.step(step, "F").output for step in steps])
    assert np.array_equal(stepped, network.run(steps, "TF").output) and np.array_equal(stepped[3:], fired[:-3])


def test_silent_recordings_and_merged_events_are_counted(tmp_path):
    folder(tmp_path, "0011", [0, 0, 1, 2])
    np.save(tmp_path / "0/busy.npy", line(*[(0, 0)] * 8)[["t", "x"]])
    with pytest.warns(SpikeportWarning) as said:
        result = spikeport.run(bundle(picks(2 * np.eye(2, 3))), tmp_path)
    assert (result.accuracy, result.unlabelled, result.merged_events) == (0.8, 0.2, 7 / 16)
    words = " ".join(str(each.message) for each in said)
    assert "1 of 5 recordings or spans got no label" in words and "7 of 16 events" in words
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        assert "merged_events" not in spikeport.run(bundle(picks(2 * np.eye(2, 3), "counts")), tmp_path).system.scores


def test_a_population_code_is_grouped_or_refused(tmp_path):
    net = picks(2 * np.eye(3).repeat(4, axis=0) * np.tile([[0], [1], [1], [1]], (3, 1)))
    folder(tmp_path, "001122", [0, 0, 1, 1, 2, 2])
    assert spikeport.run(bundle(net, ["0", "1", "2"]), tmp_path).accuracy == 1
    assert spikeport.run(bundle(replace(net, classes=3)), tmp_path).accuracy == 1
    with pytest.raises(InputError, match="12 outputs stand for the 3 labels in runs of 4"):
        spikeport.run(bundle(net), tmp_path)
    with pytest.raises(InputError, match="12 outputs do not divide into 5 equal runs"):
        bundle(net, list("abcde"))


def test_some_of_the_classes_are_no_population_code(tmp_path):
    assert spikeport.run(bundle(picks(2 * np.eye(4))), folder(tmp_path, "0011", [0, 0, 1, 1])).accuracy == 1


@pytest.mark.filterwarnings("ignore:the label")
def test_labels_that_name_no_class_are_refused(tmp_path):
    with pytest.raises(InputError, match="no label of the recordings, such as 'a'"):
        spikeport.run(bundle(picks(2 * np.eye(2))), folder(tmp_path, "ab", [0, 1]))


@pytest.mark.parametrize("only", ["lif", "graded"])
@pytest.mark.parametrize(
    ("decision", "decay", "label"), [("sum", 0, "0"), ("max", 0, "1"), ("last", 0, "2"), ("max", 1, "0")]
)
def test_the_trained_decision_holds(only, decision, decay, label):
    net = picks(np.diag([1, 2, 0.5]), decision=decision, decay=decay, fires=False)
    array = line((0, 0), (1, 0), (2, 0), (3, 1), (4, 2))
    assert Runner(bundle(net, only=only).spec)(recording(array, 3)).predicted == label
