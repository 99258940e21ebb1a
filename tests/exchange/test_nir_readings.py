"""NIR files from the frameworks' own exporters, read by their conventions and held to the frameworks' own spikes."""

import nir
import numpy as np
import pytest
import sinabs
import sinabs.layers as sl
import snntorch as snn
import torch
from snntorch.export_nir import export_to_nir
from spikingjelly.activation_based import neuron
from torch import nn

import spikeport
from spikeport import InputError
from spikeport.compile.importers.sources import read_source
from spikeport.core.formats.hdf5_tree import read_tree
from spikeport.pipelines.imported.spec import GRAPH
from tests.exchange.builders import chain, integrate_and_fire, lif
from tests.exchange.frameworks import batch_first, counts, lively, step_by_step
from tests.graphs import run_steps

pytestmark = pytest.mark.filterwarnings("ignore")

X = counts(100, 1, (30,))


def net_output(graph, x=X, **options):
    net = read_source(graph, None, 1000, **options).likely[0].net
    return net.run(np.asarray(x))[net.outputs[0]]


def chip_output(graph, x=X, **options):
    bundle = spikeport.compile(graph, **{"tick": "1ms"} | options).bundle
    chip = bundle.graph(GRAPH)
    runs = [run_steps(bundle.target, chip, bundle.manifest.network, each) for each in np.asarray(x).swapaxes(0, 1)]
    return np.stack([run[chip.outputs[0]] for run in runs], axis=1)


def check(graph, expected, **options):
    expected = expected.detach().numpy()
    assert expected.sum() > 200
    np.testing.assert_array_equal(net_output(graph, **options), expected)
    assert chip_output(graph, **options).sum() == pytest.approx(expected.sum(), rel=0.03)


def one_layer(cell, gain=2.5):
    return lively(lambda: nn.Sequential(nn.Linear(30, 40), cell()), gain)


def full(value):
    return torch.full([40], value)


@pytest.mark.parametrize(
    ("cell", "reset"),
    [
        (lambda **more: snn.Leaky(full(0.9), full(1.0), **more), "subtract"),
        (lambda **more: snn.Leaky(torch.linspace(0.8, 1.2, 40).round(decimals=1), full(1.0), **more), "subtract"),
        (lambda **more: snn.Leaky(full(0.9), full(1.0), **more), "zero"),
        (lambda **more: snn.Synaptic(full(0.5), full(0.8), full(1.0), **more), "zero"),
        (lambda **more: snn.RLeaky(0.75, linear_features=40, **more), "zero"),
    ],
)
def test_snntorch(cell, reset):
    model = one_layer(lambda: cell(reset_mechanism=reset, init_hidden=True, output=True))
    graph = export_to_nir(model, X[0], ignore_dims=[0])
    check(graph, step_by_step(model, X), trained_in="snntorch", reset=None if reset == "subtract" else reset)


def test_snntorchs_readout():
    model = one_layer(lambda: snn.Leaky(full(0.9), full(1.0), reset_mechanism="none", init_hidden=True, output=True))
    graph = export_to_nir(model, X[0], ignore_dims=[0])
    model[1].reset_mem()
    expected = torch.stack([model(frame)[1] for frame in X]).detach()
    np.testing.assert_allclose(net_output(graph, trained_in="snntorch", reset={"1": "none"}), expected, atol=1e-3)


@pytest.mark.parametrize(
    ("cell", "floor"),
    [(sl.IAF, "none"), (lambda: sl.IAF(min_v_mem=-1.0), None), (lambda: sl.LIF(full(2.0), None, full(0.5)), None)],
)
def test_sinabs(cell, floor):
    model = one_layer(cell)
    expected = batch_first(model, X)
    nodes = [sinabs.nir._extract_sinabs_module(each) for each in model]
    check(chain([30], *nodes), expected, trained_in="sinabs", floor=floor)


@pytest.mark.parametrize(
    "cell", [neuron.IFNode, lambda: neuron.LIFNode(10.0, v_threshold=0.3), lambda: neuron.LIFNode(4.0, False)]
)
def test_spikingjelly(cell):
    exchange = pytest.importorskip("spikingjelly.activation_based.nir_exchange", reason="it came with SpikingJelly 2")
    model = one_layer(cell)
    check(exchange.export_to_nir(model, X[0]), step_by_step(model, X), trained_in="spikingjelly")


def test_rockpool_is_known_by_its_file():
    from rockpool.nn.modules import LIFTorch, LinearTorch
    from rockpool.nn.modules.torch.nir import _extract_rockpool_module

    torch.manual_seed(0)
    linear, cell = LinearTorch((30, 40)), LIFTorch(40, tau_mem=0.02, tau_syn=0.005, dt=0.002)
    expected = cell(linear(X.transpose(0, 1))[0])[0].transpose(0, 1)
    graph = chain([30], *map(_extract_rockpool_module, (linear, cell)))
    check(graph, expected)
    assert spikeport.compile(graph).bundle.manifest.network.tick_us == 2000


def test_rockpools_own_recording(data):
    x, _, fired = np.loadtxt(data / "networks/lif_rockpool.csv", delimiter=",").T
    assert fired.any()
    np.testing.assert_array_equal(net_output(data / "networks/lif_rockpool.nir", x[:, None, None]).ravel(), fired)
    np.testing.assert_array_equal(chip_output(data / "networks/lif_rockpool.nir", x[:, None, None]).ravel(), fired)


def test_spyx_against_its_rule(data):
    nodes, x = read_tree(path := data / "networks/spyx_shd.nir")["node"]["nodes"], counts(200, 1, (128,), 0.1).numpy()
    v, found = [0, 0, 0], []
    for frame in [*x, 0 * x[0], 0 * x[0]]:
        for number, (linear, cell) in enumerate([("linear", "LIF"), ("linear_1", "LIF_1"), ("linear_2", "LI")]):
            fired = (v[number] > np.ones_like(nodes[cell]["r"])) * (cell != "LI")
            v[number] = nodes[cell]["r"].clip(0, 1) * v[number] + frame @ nodes[linear]["weight"] - fired
            frame = fired
        found.append(v[2] * np.ones((1, 20)))
    # Spyx compares before it adds the input, so each layer fires a step later.
    np.testing.assert_allclose(net_output(path, x), found[2:], atol=1e-3)
    assert np.corrcoef(chip_output(path, x).sum(0), np.sum(found, 0))[0, 1] > 0.99


@pytest.mark.parametrize(("name", "reset"), [("bias_zero", "zero"), ("noBias_subtract", "subtract")])
def test_braille_against_snntorch(data, name, reset):
    path = data / f"networks/braille_noDelay_{name}.nir"
    nodes, x = read_tree(path)["node"]["nodes"], counts(256, 200, (12,), 0.05).clamp(max=1)

    def filled(linear, node):
        linear.weight.data = torch.tensor(node["weight"])
        linear.bias.data = torch.tensor(node.get("bias", 0 * node["weight"][:, 0]))
        return linear

    def cell(kind, node, **more):
        alpha, beta = (float(1 - 1e-4 / node[key][0]) for key in ("tau_syn", "tau_mem"))
        return kind(alpha=alpha, beta=beta, reset_mechanism=reset, init_hidden=True, **more)

    hidden = cell(snn.RSynaptic, nodes["lif1.lif"], linear_features=len(nodes["fc1"]["weight"]))
    filled(hidden.recurrent, nodes["lif1.w_rec"])
    first, second = (filled(nn.Linear(1, 1), nodes[key]) for key in ("fc1", "fc2"))
    expected = step_by_step(nn.Sequential(first, hidden, second, cell(snn.Synaptic, nodes["lif2"])), x).sum().item()
    assert net_output(path, x, reset=reset, trained_in="snntorch").sum() == pytest.approx(expected, rel=0.01)
    assert chip_output(path, x, reset=reset, trained_in="snntorch").sum() == pytest.approx(expected, rel=0.03)


WEIGHT = nir.Linear(np.random.default_rng(0).normal(0.1, 0.4, (20, 30)))


@pytest.mark.parametrize(
    ("neurons", "asks"),
    [
        (integrate_and_fire([20]), "sinabs or nir"),
        (lif([20], 0.001, r=10), "snntorch or spikingjelly"),
        (lif([20], 0.002, 0.3), "spikingjelly or norse or nir"),
    ],
)
def test_compile_asks_where_the_readings_differ(neurons, asks):
    graph = chain([30], WEIGHT, neurons)
    with pytest.raises(InputError, match=f"`trained_in` {asks} "):
        spikeport.compile(graph, tick="1ms")
    assert spikeport.compile(graph, tick="1ms", trained_in=asks.split()[0]).proof.passed


def test_the_reset_or_the_step_alone_may_settle_it():
    assert spikeport.compile(chain([30], WEIGHT, integrate_and_fire([20])), reset="zero").proof.passed
    assert spikeport.compile(chain([30], WEIGHT, lif([20], 0.002, 0.3)), dt="1ms").proof.passed
    with pytest.raises(InputError, match="choose from 1"):
        spikeport.compile(chain([30], WEIGHT, integrate_and_fire([20])), reset="lif=zero")
