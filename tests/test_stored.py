"""What users stored opens whole in every later release. Never make the files in stored/ again; add new versions."""

import json
from pathlib import Path

import numpy as np
import pytest

import spikeport
from spikeport.pipelines.attention.spec import MODEL

STORED = Path(__file__).parent / "stored"
SECOND = ("attention", "cascade", "graded", "recognition")
"""The bundles of format 2. Each has a result."""


@pytest.mark.parametrize("gate", ["learned", "threshold"])
def test_a_stored_predictor_bundle_gates_and_beats_the_last_frame(gate):
    result = spikeport.run(STORED / "attention-1", "balls64", limit=2, gate=gate, gated=0.5, baselines=False)
    assert result.gated == pytest.approx(0.5, abs=0.05)
    assert result.awareness > 2 * result.total_work().scores["copy_last"].value


def test_a_stored_predictor_model_compiles_to_its_bundle():
    bundles = spikeport.compile(STORED / "attention-1" / MODEL).bundle, STORED / "attention-1"
    now, then = (spikeport.run(bundle, "balls64", limit=1, gate="none") for bundle in bundles)
    assert now.ac == then.ac
    assert now.awareness == pytest.approx(then.awareness, abs=0.005)


@pytest.mark.parametrize(("x", "label"), [(0, "left"), (3, "right")])
def test_a_stored_imported_network_labels_events(x, label):
    events = {"t": np.arange(20) * 1000, "x": np.full(20, x), "y": np.zeros(20, int), "p": np.ones(20, int)}
    assert spikeport.run(STORED / "network-1", events, sensor="4x1").recordings[0].predicted == label


@pytest.mark.parametrize("name", ["attention-1", "network-1", "readout-1", *(f"{name}-2" for name in SECOND)])
def test_a_stored_bundle_passes_its_self_test(name):
    assert spikeport.verify(STORED / name, backend="fast").passed


def test_a_stored_readout_replays_its_saved_spikes():
    events = {"t": np.arange(4) * 1000, "x": np.full(4, 3), "y": np.zeros(4, int), "p": np.ones(4, int)}
    bundle, spikes = spikeport.load_bundle(STORED / "readout-1"), STORED / "readout-1.spikes"
    assert not bundle.graph("network").populations[-1].fires
    assert spikeport.run(bundle, events, sensor="4x1", replay=spikes).recordings[0].predicted == "right"
    assert spikeport.verify(bundle, replay=spikes).passed


def holds(now, then):
    """Whether all that was stored is there, beside any newer fields."""
    if isinstance(then, dict):
        return all(holds(now[key], value) for key, value in then.items())
    return len(now) == len(then) and all(map(holds, now, then)) if isinstance(then, list) else now == then


@pytest.mark.parametrize(("name", "version"), [("attention", 1), ("readout", 1), *((name, 2) for name in SECOND)])
def test_a_stored_result_opens_whole_and_still_names_its_bundle(name, version):
    stored = json.loads((STORED / f"{name}-result-{version}.json").read_text("utf-8"))
    now = spikeport.report(STORED / f"{name}-result-{version}.json").model_dump(mode="json")
    assert holds(now["recordings"], stored["recordings"])
    assert now["checksum"] == spikeport.load_bundle(STORED / f"{name}-{version}").checksum
    assert (now["ac"], now["mac"]) == (stored["ac"], stored["mac"]) and holds(now["placement"], stored["placement"])


@pytest.mark.parametrize("name", ["cascade", "graded", "recognition"])
def test_a_stored_bundle_gives_its_stored_labels_and_counts(name):
    now = spikeport.run(STORED / f"{name}-2", "shapes", limit=3).recordings
    then = spikeport.report(STORED / f"{name}-result-2.json").recordings
    assert [(each.predicted, each.work.chip) for each in now] == [(each.predicted, each.work.chip) for each in then]


def test_a_stored_predictor_with_short_looks_gives_its_stored_awareness():
    then = spikeport.report(STORED / "attention-result-2.json")
    for bundle in (STORED / "attention-2", spikeport.compile(STORED / "attention-2" / MODEL).bundle):
        now = spikeport.run(bundle, "balls64", limit=1, duration="400ms")
        assert now.awareness == pytest.approx(then.awareness, abs=0.01)


@pytest.mark.parametrize(("model", "result"), [("classifier", "recognition"), ("spiking", "cascade")])
def test_a_stored_classifier_compiles_to_the_same_spikes_and_labels(model, result):
    """The cascade's first stage is that spiking classifier, and is sure of these three."""
    now = spikeport.run(spikeport.compile(STORED / f"{model}-2.safetensors").bundle, "shapes", limit=3)
    then = spikeport.report(STORED / f"{result}-result-2.json")
    assert now.ac == then.ac
    assert [each.predicted for each in now.recordings] == [each.predicted for each in then.recordings]
