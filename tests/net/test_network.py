"""`Net`'s float run, against torch's layers and the frameworks' own neurons."""

import nir
import numpy as np
import pytest
import snntorch
import torch
from torch.nn import functional

import spikeport
from spikeport import InputError, Net
from spikeport.compile.importers.sources import read_source
from spikeport.net.neurons import Neurons
from spikeport.net.nodes import Affine, Convolution, Delay, Flatten, Pool, Scale, Sum
from spikeport.net.operations import Footprint

RNG = np.random.default_rng(0)


def alone(node, x):
    """The node's output for steps (steps, samples, ...)."""
    return Net("x", x.shape[2:], (node,), (node.name,)).run(x)[node.name]


def neurons(drive, **parameters):
    return alone(Neurons("n", ("x",), **parameters), np.reshape(drive, (-1, 1, 1))).ravel().tolist()


@pytest.mark.parametrize("share", [1, 0.05])
def test_a_convolution_is_torchs(share):
    x, weight, bias = RNG.normal(size=(3, 4, 9, 11)), RNG.normal(size=(6, 2, 3, 2)), RNG.normal(size=6)
    x, layout = x * (RNG.random(x.shape) < share), ((2, 1), (1, 2), (1, 3), 2)
    expected = functional.conv2d(*map(torch.tensor, (x, weight, bias)), *layout)
    np.testing.assert_allclose(alone(Convolution("c", ("x",), weight, bias, *layout), x[None])[0], expected)


@pytest.mark.parametrize(("kind", "factor"), [("max", 1), ("average", 1), ("sum", 6)])
def test_pooling_is_torchs(kind, factor):
    x, window = RNG.normal(size=(2, 3, 9, 11)), ((3, 2), (2, 1), (1, 1))
    expected = (functional.max_pool2d if kind == "max" else functional.avg_pool2d)(torch.tensor(x), *window) * factor
    np.testing.assert_allclose(alone(Pool("p", ("x",), kind, Footprint(*window)), x[None])[0], expected)


def test_sources_add_up_and_a_delay_is_for_each_neuron():
    nodes = Delay("late", ("x",), np.array([0, 2])), Scale("twice", ("x",), 2.0), Sum("sum", ("late", "twice"))
    out = Net("x", (2,), nodes, ("sum",)).run(np.arange(1, 5.0).repeat(2).reshape(4, 1, 2))["sum"]
    assert out[:, 0].T.tolist() == [[3, 6, 9, 12], [2, 4, 7, 10]]


@pytest.mark.parametrize(
    ("parameters", "spikes"),
    [
        ({}, [0, 1, 0, 1, 0, 1]),
        ({"reset": "subtract"}, [0, 1, 1, 1, 0, 0]),
        ({"reset": "subtract", "max_spikes": 9}, [0, 1, 1, 2, 0, 0]),
        ({"reset": "subtract", "floor": -0.5}, [0, 1, 1, 1, 0, 1]),
        ({"reset": "none"}, [0, 1, 1, 1, 0, 1]),
    ],
)
def test_each_reset_the_floor_and_several_spikes_a_step(parameters, spikes):
    drive = [0.75, 0.75, 0.75, 2.25, -4, 1.75 if parameters else 5.5]
    assert neurons(drive, **parameters) == spikes


def test_a_readout_gives_its_potential():
    assert neurons([4, 0, 0], current_decay=0.5, decay=0.25, bias=1, fires=False) == [5, 4.25, 3.0625]


def test_neurons_with_a_decay_each_are_snntorchs():
    beta, x = torch.linspace(0.1, 0.95, 20), torch.rand(60, 3, 20, generator=torch.Generator().manual_seed(0))
    cell = snntorch.Leaky(beta, reset_mechanism="zero", init_hidden=True)
    expected = torch.stack([cell(step) for step in x])
    assert expected.any()
    np.testing.assert_array_equal(alone(Neurons("n", ("x",), decay=beta.numpy()), x.numpy()), expected)


def test_a_loop_takes_one_step_and_the_chip_follows_the_net():
    weight, loop = RNG.integers(-8, 9, (12, 6)) / 16, RNG.integers(-4, 5, (12, 12)) / 16
    nodes = {
        "in": nir.Input(np.array([6])),
        "back": nir.Linear(loop),
        "out": nir.Output(np.array([12])),
        "if": nir.IF(r=np.ones(12), v_threshold=np.ones(12)),
        "fc": nir.Linear(weight),
    }
    graph = nir.NIRGraph(nodes, [("if", "back"), ("back", "if"), ("in", "fc"), ("fc", "if"), ("if", "out")])
    x, v, fired, expected = RNG.random((80, 6)) < 0.5, np.zeros(12), np.zeros(12), []
    for step in x:
        v = v * (1 - fired) + weight @ step + loop @ fired
        expected.append(fired := v > 1)
    net = read_source(graph, None, trained_in="nir").likely[0].net
    assert np.any(expected)
    np.testing.assert_array_equal(net.run(x[:, None])["out"][:, 0], expected)
    np.testing.assert_array_equal(spikeport.Network(net).run(x, "TF", align=True).output, expected)


@pytest.mark.parametrize(
    ("nodes", "cause"),
    [
        ((Affine("a", ("x",), np.ones((2, 5))),), "node a: it takes 5 inputs"),
        ((Sum("a", ("nowhere",)),), "node a: no input reaches it"),
        ((Flatten("f", ("x",)), Sum("a", ("f", "x"))), "node a: its inputs differ in shape"),
        ((Neurons("a", ("x",), decay=np.ones(3)),), "node a: its decay of shape"),
    ],
)
def test_a_malformed_net_names_its_node(nodes, cause):
    with pytest.raises(InputError, match=cause):
        Net("x", (1, 2, 2), nodes, ("a",))
