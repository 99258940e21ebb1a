"""What was trained reaches the chip: each lowering against the float network's own run."""

from dataclasses import replace

import numpy as np
import pytest

from spikeport import InputError
from spikeport.hw.loihi.target import TARGET
from spikeport.net.network import Net
from spikeport.net.neurons import Neurons
from spikeport.net.nodes import Affine, Convolution, Pool, Scale, Sum
from spikeport.net.operations import Footprint
from spikeport.pipelines.imported.spec import NetworkEntry
from tests.graphs import run_steps

SIZE = 48
DECAYS = np.linspace(0.3, 0.99, SIZE)
SINABS = {"reset": "subtract", "inclusive": True, "max_spikes": np.inf}
NEURONS = {
    "snnTorch Leaky": ({"decay": 0.9, "reset": "subtract", "late_reset": True}, "lif"),
    "snnTorch Leaky, no leak": ({"reset": "subtract", "late_reset": True}, "lif"),
    "snnTorch Leaky, no reset": ({"decay": 0.5, "reset": "none"}, "lif"),
    "snnTorch Synaptic": ({"decay": 0.8, "current_decay": 0.7, "reset": "subtract", "late_reset": True}, "graded"),
    "snnTorch Synaptic, to zero": ({"decay": 0.8, "current_decay": 0.7, "late_reset": True}, "graded"),
    "Sinabs IAF": (SINABS | {"floor": -1.0, "gain": 3.0}, "graded"),
    "Sinabs LIF": (SINABS | {"decay": np.exp(-0.5), "gain": 2.0}, "graded"),
    "Sinabs IAF, two spikes at most": (SINABS | {"max_spikes": 2, "gain": 2.0, "decay": 0.9}, "graded"),
    "SpikingJelly LIF": ({"decay": 0.5, "gain": 1.5, "inclusive": True}, "lif"),
    "SpikingJelly IF, soft reset": ({"reset": "subtract", "inclusive": True}, "lif"),
    "Rockpool LIF": (SINABS | {"decay": 0.95, "current_decay": 0.9, "gain": 0.3, "bias": 0.01}, "graded"),
    "Spyx LIF": ({"decay": DECAYS, "reset": "subtract", "late_reset": True}, "graded"),
    "Norse LIF": ({"decay": 0.9, "current_decay": 0.8, "gain": 0.3}, "lif with helpers"),
    "a reset voltage and a start": ({"decay": 0.9, "reset_to": -0.5, "start": 0.4, "bias": 0.02}, "lif"),
    "a floor, and zero reset": ({"decay": 0.95, "floor": -0.2, "reset_to": -0.1, "start": 0.5}, "graded"),
}


def chip(lowered, steps, record=()):
    return run_steps(TARGET, lowered.graph, NetworkEntry.of(lowered, "test", 1000), steps, record)


def layers(net):
    return [node.name for node in net.nodes if isinstance(node, Neurons) and node.fires]


def assert_agrees(net, lowered, steps, counts=0.03, neurons=0.06):
    """In each layer's spike count, and in the counts of single neurons."""
    wanted, got = net.run(steps[:, None], layers(net)), chip(lowered, steps, layers(net))
    for name in layers(net):
        theirs, ours = wanted[name][:, 0].sum(axis=0), got[name].sum(axis=0)
        assert theirs.sum() > 100, name
        assert ours.sum() == pytest.approx(theirs.sum(), rel=counts), name
        assert np.abs(ours - theirs).sum() < neurons * theirs.sum(), name


def dense(neuron, kind="counts", recurrent=False):
    rng = np.random.default_rng(0)
    nodes, source = [], "in"
    for name in ("first", "second"):
        nodes.append(Affine(f"{name}_w", (source,), rng.normal(0.012, 0.12, (SIZE, SIZE)), rng.normal(0, 0.03, SIZE)))
        loop = (f"{name}_r",) if recurrent else ()
        nodes.append(Neurons(name, (f"{name}_w", *loop), **neuron))
        nodes += [Affine(each, (name,), rng.normal(-0.005, 0.04, (SIZE, SIZE)), 0.01) for each in loop]
        source = name
    return Net("in", (SIZE,), tuple(nodes), (source,), kind)


def counts(*shape, rate=0.3):
    return np.random.default_rng(1).poisson(rate, shape)


@pytest.mark.parametrize("recurrent", [False, True])
@pytest.mark.parametrize("row", NEURONS)
def test_each_frameworks_neuron_keeps_its_spike_count(row, recurrent):
    neuron, way = NEURONS[row]
    if recurrent and neuron.get("max_spikes") == 2:
        assert "once a step" in TARGET.lower(dense(neuron, recurrent=True)).inexact["first"][0]
        return
    net = dense(neuron, recurrent=recurrent)
    assert TARGET.lower(net).name == way
    for lowered in TARGET.lowerings(net):
        if not lowered.inexact:
            assert_agrees(net, lowered, counts(300, SIZE))


@pytest.mark.parametrize("reset", ["zero", "subtract"])
@pytest.mark.parametrize(("inclusive", "first"), [(True, 3), (False, 4)])
def test_a_potential_that_equals_the_threshold(reset, inclusive, first):
    neurons = Neurons("out", ("w",), reset=reset, inclusive=inclusive)
    net = Net("in", (1,), (Affine("w", ("in",), np.array([[0.25]])), neurons), ("out",))
    for lowered in TARGET.lowerings(net):
        assert np.flatnonzero(chip(lowered, np.ones((6, 1)))["out"])[0] == first, lowered.name


@pytest.mark.parametrize("recurrent", [False, True])
def test_real_values_as_input(recurrent):
    net = dense(NEURONS["snnTorch Leaky"][0], "values", recurrent)
    for lowered in TARGET.lowerings(net):
        assert_agrees(net, lowered, np.random.default_rng(0).normal(0.3, 0.7, (100, SIZE)))


def conv(name, source, channels, inputs, seed, side=3, mean=0.05):
    rng = np.random.default_rng(seed)
    weight = rng.normal(mean, 0.25, (channels, inputs, side, side)) * 3 / side * np.sqrt(2 / inputs)
    # On a grid that the chip holds, since a deep network soon spreads the few spikes that rounding changes.
    weight, bias = np.rint(weight * 16) / 16, np.rint(rng.normal(0, 1.5, channels)) / 16
    return Convolution(name, (source,), weight, bias, padding=(side // 2, side // 2))


def pool(name, source, kind="max", side=2):
    return Pool(name, (source,), kind, Footprint((side, side), (side, side)))


def norm(name, *sources):
    return Scale(name, sources, np.array([1, 0.5, 1, 1.5]), np.array([-1, 0, 1, 2]) / 16)


def lif(name, *sources, **neuron):
    return Neurons(name, sources, **{"decay": 0.5} | neuron)


LEAKY = {"reset": "subtract", "late_reset": True}
STEM = (conv("c1", "in", 4, 2, 0), lif("a", "c1"))
BLOCK = (conv("c2", "a", 4, 4, 1, mean=0.1), lif("b", "c2"), conv("c3", "b", 4, 4, 2, mean=0.1))
SHAPES = {
    "max of currents": (conv("c1", "in", 4, 2, 0), pool("p", "c1"), lif("out", "p", **LEAKY)),
    "max of nine currents": (conv("c1", "in", 4, 2, 0), pool("p", "c1", side=3), norm("n", "p"), lif("out", "n")),
    "max of spikes": (*STEM, pool("p", "a"), conv("c2", "p", 4, 4, 1), norm("n", "c2"), lif("out", "n")),
    "max of the input": (pool("p", "in"), conv("c1", "p", 4, 2, 0), lif("out", "c1")),
    "leftover rows": (
        conv("c1", "in", 4, 2, 0),
        lif("a", "c1"),
        pool("p", "a", "sum", 5),
        conv("c2", "p", 4, 4, 1),
        lif("out", "c2"),
    ),
    "residual": (*STEM, *BLOCK, Sum("s", ("c3", "a")), norm("n", "s"), lif("out", "n")),
    "skip with weights": (*STEM, *BLOCK, conv("c4", "in", 4, 2, 3, side=1), norm("n", "c3", "c4"), lif("out", "n")),
    "SEW": (
        *STEM,
        *BLOCK,
        lif("c", "c3"),
        Sum("s", ("a", "c")),
        conv("c4", "s", 4, 4, 3, mean=0.1),
        norm("n", "c4"),
        lif("d", "n"),
        Sum("t", ("s", "d")),
        pool("p", "t"),
        conv("c5", "p", 4, 4, 4),
        lif("out", "c5"),
    ),
}


@pytest.mark.parametrize("shape", SHAPES)
def test_pooling_and_skips_are_kept(shape):
    net = Net("in", (2, 12, 12), SHAPES[shape], ("out",), "counts")
    exact = [lowered for lowered in TARGET.lowerings(net) if not lowered.inexact]
    assert exact[0].ticks_per_step == 1 and exact[-2].name == "graded"
    steps = counts(60, 2, 12, 12)
    wanted = net.run(steps[:, None])["out"][:, 0]
    for lowered in exact:
        got = chip(lowered, steps)["out"]
        # Spike for spike, which a way that came a tick early would spoil.
        assert wanted.sum() > 100 and np.abs(got - wanted).sum() < 0.05 * wanted.sum(), lowered.name
        assert got.sum() == pytest.approx(wanted.sum(), rel=0.03)


@pytest.mark.parametrize("recurrent", [False, True])
def test_fine_weights_give_nearly_every_spike_on_its_step(recurrent):
    net, steps = dense(NEURONS["Sinabs IAF"][0], recurrent=recurrent), counts(20, SIZE)
    wanted = net.run(steps[:, None], ["first"])["first"][:, 0]
    *_, coarse, fine = (np.abs(chip(each, steps, ["first"])["first"] - wanted).sum() for each in TARGET.lowerings(net))
    assert 3 * fine < coarse and fine < 0.02 * wanted.sum()


def test_thousands_of_spikes_in_one_step():
    net = Net(
        "in",
        (2,),
        (Affine("w", ("in",), np.array([[0.9, -0.3]])), Neurons("out", ("w",), **SINABS)),
        ("out",),
        "counts",
    )
    assert chip(TARGET.lower(net), np.array([[8000, 1000]]))["out"].item() == pytest.approx(6900, rel=0.005)


def test_the_cheapest_way_says_what_it_loses():
    cheap, exact, *_ = TARGET.lowerings(Net("in", (2, 12, 12), SHAPES["max of currents"], ("out",)))
    assert "maximum of its spikes" in cheap.inexact["out"][0] and not cheap.graph.graded and not exact.inexact
    cheap, *_ = TARGET.lowerings(dense(NEURONS["Sinabs IAF"][0]))
    assert cheap.inexact["first"][0] == "it fires once a step at most, and its potential has no floor"


@pytest.mark.parametrize(
    "readout", [{"decay": 0.9}, {"decay": 1.0}, {"decay": 0.0}, {"decay": DECAYS}, {"decay": 0.9, "current_decay": 0.8}]
)
def test_a_readout_holds_the_trained_potential(readout):
    net = dense(NEURONS["snnTorch Leaky"][0])
    net = replace(net, nodes=(*net.nodes[:-1], Neurons("second", ("second_w",), fires=False, **readout)))
    steps = counts(40, SIZE)
    wanted = net.run(steps[:, None])["second"][:, 0]
    for lowered in (each for each in TARGET.lowerings(net) if not each.inexact):
        got = chip(lowered, steps)["second"] / lowered.units["second"]
        got = got.cumsum(axis=0) if lowered.graph.population("second").dv == 0 else got
        assert np.linalg.norm((got - wanted).sum(axis=0)) < 0.05 * np.linalg.norm(wanted.sum(axis=0)), lowered.name


def test_a_bias_starts_with_its_input():
    nodes = [Affine("w0", ("in",), np.ones((1, 1)) * 2), Neurons("n0", ("w0",))]
    for number, (bias, decay) in enumerate([(0.3, 1.0), (-0.45, 0.5), (0.07, 0.95), (-0.4, 0.6)], 1):
        nodes.append(Affine(f"w{number}", (f"n{number - 1}",), np.full((1, 1), 0.77 - bias), bias))
        nodes.append(Neurons(f"n{number}", (f"w{number}",), decay=decay, threshold=0.7))
    net, steps = Net("in", (1,), tuple(nodes), ("n4",)), np.array([1, 1, 0, 0, 0, 0, 1, 1, 1, 1])[:, None]
    wanted = net.run(steps[:, None], layers(net))
    for lowered in TARGET.lowerings(net):
        for name, got in chip(lowered, steps, layers(net)).items():
            assert got.any() and np.array_equal(got, wanted[name][:, 0]), (lowered.name, name)


def test_a_graded_layer_has_no_periodic_reset():
    with pytest.raises(InputError, match="no periodic reset"):
        TARGET.lower(dense(NEURONS["Sinabs IAF"][0])).graph.cleared_every(16)
