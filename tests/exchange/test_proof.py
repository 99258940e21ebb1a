"""The second proof, in `compile` and `verify --model`, and `finetune`, on spikes on a line of channels."""

from dataclasses import replace

import nir
import numpy as np
import pytest
import torch

import spikeport
from spikeport import InputError, Net, open_recording
from spikeport.cli.app import invoke
from spikeport.core.spikes import Spikes
from spikeport.events.recording import EVENT, Span
from spikeport.hw.targets import get_target
from spikeport.models import fit
from spikeport.models.finetune.in_the_loop import InTheLoop
from spikeport.models.finetune.torch_net import TorchNet
from spikeport.net.neurons import Neurons
from spikeport.net.nodes import Affine
from spikeport.pipelines.imported import samples
from spikeport.pipelines.imported.outcome import run_chip
from spikeport.pipelines.imported.spec import GRAPH
from tests.exchange.builders import chain, dense, integrate_and_fire, write_netx
from tests.exchange.frameworks import MODELS, counts, lively
from tests.exchange.test_modules import net_of

pytestmark = pytest.mark.filterwarnings("ignore::spikeport.SpikeportWarning")

CHANNELS, CLASSES = 12, 3
OWN = np.kron(np.eye(CLASSES), np.ones(CHANNELS // CLASSES))


def recordings(count=60, seed=0, names="012"):
    """A class's own channels are twice as busy, with several events in each step of 10 ms."""
    random, found = np.random.default_rng(seed), []
    for number in range(count):
        rates = 1 + OWN[number % CLASSES]
        events = np.zeros(500, EVENT)
        events["t"], events["x"] = (
            np.sort(random.integers(0, 200_000, 500)),
            random.choice(12, 500, p=rates / rates.sum()),
        )
        found.append(replace(open_recording(events, sensor="12x1"), label=names[number % CLASSES]))
    return found


def counting(weight=OWN, **fields):
    """It needs its counts and its several spikes a step: with one spike a step, every class fires on every step."""
    neurons = Neurons("if", ("fc",), **{"reset": "subtract", "max_spikes": np.inf} | fields)
    return Net("in", (CHANNELS,), (Affine("fc", ("in",), weight), neurons), ("if",), "counts")


def accuracy(bundle, **options):
    return spikeport.run(bundle, recordings(seed=1, **options)).accuracy


def test_it_picks_the_lowering_that_agrees_and_keeps_the_proof(tmp_path):
    proof = spikeport.compile(counting(), tick="10ms", check=recordings(), output=tmp_path / "out").proof
    assert (proof.accuracy, proof.source_accuracy, proof.same_label, proof.samples) == (1, 1, 1, 60)
    assert proof.layers[0].chip_spikes == pytest.approx(proof.layers[0].source_spikes, rel=0.01)
    assert spikeport.load_bundle(tmp_path / "out").manifest.proof == proof
    assert accuracy(tmp_path / "out") == 1


@pytest.mark.parametrize("check", [None, recordings()], ids=["synthetic", "labelled"])
def test_a_chip_that_strays_gets_no_bundle(check, tmp_path):
    options = {"tick": "10ms", "check": check, "lowering": "lif", "output": tmp_path / "out"}
    with pytest.raises(InputError, match=r"layer if fires \d+% as often .*once a step.*`accept_loss`"):
        spikeport.compile(counting(), **options)
    assert not (tmp_path / "out").exists()
    compiled = spikeport.compile(counting(), accept_loss=True, **options)
    assert not compiled.proof.passed
    assert any("strays" in note for note in compiled.notes)
    checked = spikeport.verify(tmp_path / "out", recordings(), model=counting(), backend="fast")
    assert (checked.passed, checked.models[0].model_accuracy) == (False, 1)
    assert "layer if" in checked.first


def test_labels_settle_the_reading_the_population_and_the_names(tmp_path):
    path = tmp_path / "net.nir"
    nir.write(path, chain([CHANNELS], nir.Linear(OWN.repeat(2, 0)), integrate_and_fire([6])))
    compiled = spikeport.compile(path, tick="10ms", check=recordings(names="abc"), output=tmp_path / "out")
    assert (compiled.proof.reading.trained_in, compiled.proof.accuracy) == ("sinabs", 1)
    assert accuracy(compiled.bundle, names="abc") == 1
    assert invoke(["verify", str(tmp_path / "out"), "--backend", "fast", "--model", str(path)]) == 0
    unlabelled = [replace(each, label=None) for each in recordings()]
    with pytest.raises(InputError, match="`trained_in` sinabs or nir"):
        spikeport.compile(path, tick="10ms", check=unlabelled)


def test_verify_takes_a_netx_source_and_tells_another_from_it(tmp_path):
    paths = [write_netx(tmp_path / f"{n}.net", dense(weight)) for n, weight in enumerate([20 * OWN, 20 * OWN[::-1]])]
    bundle = spikeport.compile(paths[0]).bundle
    passed = [spikeport.verify(bundle, recordings(6), model=path, backend="fast").passed for path in paths]
    assert passed == [True, False]


def test_spans_and_long_recordings_become_samples(monkeypatch):
    monkeypatch.setattr(samples, "MAX_STEPS", 7)
    whole = replace(recordings(1)[0], start_us=0)
    spanned = replace(whole, spans=(Span(20_000, 50_000, "a"), Span(100_000, 180_000, "b")))
    steps = Spikes.join([each.steps for each in samples.samples_of([whole], (12,), 10_000)]).to_dense()
    assert (len(steps), steps.sum()) == (20, 500)
    first, second = samples.samples_of([spanned], (12,), 10_000)
    assert (first.label, second.label) == ("a", "b")
    np.testing.assert_array_equal(Spikes.join([first.steps, second.steps]).to_dense(), steps[[2, 3, 4, *range(10, 17)]])


@pytest.mark.parametrize("name", ["snntorch conv", "snntorch own loop", "sinabs from an ann", "spikingjelly sew"])
def test_training_sees_the_chips_own_scores_and_reaches_every_weight(name):
    net, x = net_of(lively(MODELS[name][0])), counts(12)
    compiled = spikeport.compile(net, tick="10ms")
    batch = [samples.Sample(Spikes.from_dense(x[:steps, n].int().numpy(), True)) for n, steps in enumerate([12, 9])]
    entry, target = compiled.bundle.manifest.network, get_target()
    module = InTheLoop(net, target, compiled.proof.lowering, entry)
    scores = module(batch)
    chip = run_chip(target, compiled.bundle.graph(GRAPH), entry, batch, ()).scores(entry.classes)
    np.testing.assert_allclose(scores.detach() / scores.abs().sum().item(), chip / np.abs(chip).sum(), atol=1e-5)
    scores.square().sum().backward()
    assert all(weight.grad.any() for weight in module.parameters())
    given = net.run(x.numpy(), [node.name for node in net.nodes if isinstance(node, Neurons) and node.fires])
    expected = given.pop("output")
    found = TorchNet(net)(x, {key: torch.tensor(value).float() for key, value in given.items()})
    np.testing.assert_allclose(found.detach(), expected, atol=1e-3)


def muddled():
    return counting(OWN / 8 + np.random.default_rng(0).normal(0, 0.2, OWN.shape))


def test_labels_teach_it():
    before = accuracy(spikeport.compile(muddled(), tick="10ms", sensor="12x1").bundle)
    tuned = spikeport.finetune(muddled(), recordings(120), tick="10ms", learning_rate=0.1)
    assert before < 0.8 < 0.95 <= accuracy(tuned.bundle)
    assert spikeport.verify(tuned.bundle, recordings(6), model=muddled(), backend="fast").passed


def test_without_labels_it_learns_the_sources_answers():
    options = {"tick": "10ms", "lowering": "lif", "accept_loss": True, "learning_rate": 0.1, "epochs": 6}
    tuned = spikeport.finetune(counting(OWN / 2), recordings(120), labels=False, **options)
    assert tuned.proof.accuracy is None
    assert tuned.proof.same_label > tuned.before.same_label + 0.3
    assert accuracy(tuned.bundle) >= 0.9


def test_it_never_returns_worse_than_it_was_given():
    data = {"train": recordings(names="120"), "validation": recordings(30, seed=2)}
    tuned = spikeport.finetune(counting(), data, tick="10ms", learning_rate=0.5)
    assert (tuned.kept_step, tuned.proof) == (0, tuned.before)
    assert accuracy(tuned.bundle) == 1


def test_a_resumed_run_ends_where_an_unbroken_one_does(tmp_path, monkeypatch):
    options = {"tick": "10ms", "learning_rate": 0.1, "accept_loss": True}
    unbroken = spikeport.finetune(muddled(), recordings(), **options)
    step, taken = fit.Trainer._step, []

    def stopping(self, coming, *rest):
        taken.append(coming.number)
        if len(taken) == 6:
            raise KeyboardInterrupt
        return step(self, coming, *rest)

    monkeypatch.setattr(fit.Trainer, "_step", stopping)
    monkeypatch.setattr(fit, "CHECKPOINT_SECONDS", 0), monkeypatch.setattr(fit, "CHECKPOINT_WRITES", 0)
    with pytest.raises(KeyboardInterrupt):
        spikeport.finetune(muddled(), recordings(), tmp_path / "out", **options)
    resumed = spikeport.finetune(muddled(), recordings(), tmp_path / "out", resume=True, **options)
    assert (taken[6], resumed.checksum) == (5, unbroken.checksum)
    assert unbroken.kept_step
    assert [path.name for path in tmp_path.iterdir()] == ["out"]


def test_a_netx_network_is_trained_too(tmp_path):
    path = write_netx(tmp_path / "a.net", dense(2 * np.rint(muddled().nodes[0].weight * 50)))
    assert spikeport.finetune(path, recordings(), tick="1ms", learning_rate=0.1).kept_step
