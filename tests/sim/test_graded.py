"""`fast` on graphs with graded spikes and one-to-one projections."""

from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest

import spikeport
from spikeport import InputError, LimitError
from spikeport.core.spikes import Spikes
from spikeport.hw.graph import Conv, Dense, Graph, Input, OneToOne, Population
from spikeport.hw.loihi.fast.backend import FastBackend
from spikeport.hw.loihi.fast.graded.backend import GradedBackend
from spikeport.hw.loihi.target import TARGET
from spikeport.sim.feeds import feed_window
from spikeport.sim.selftest import load_selftest, make_selftest
from spikeport.verify.compare import check_trace
from tests.graphs import graded_graph, random_feed, random_graph
from tests.sim.test_fast import assert_matches_reference


def names(graph):
    return [population.name for population in graph.populations]


def assert_equals_reference(fast, feed):
    """In pieces, after a reset."""
    graph = fast.graph
    fast.run(feed_window(feed, 0, 7))
    fast.reset()
    with TARGET.reference(graph, names(graph)) as plain:
        for first, stop in ((0, 1), (1, 1), (1, 12), (12, 30)):
            ours, theirs = (chip.run(feed_window(feed, first, stop)) for chip in (fast, plain))
            for name in names(graph):
                np.testing.assert_array_equal(ours[name].to_dense(), theirs[name].to_dense(), name)
                np.testing.assert_array_equal(fast.state(name), plain.state(name), name)
            assert fast.counts() == plain.counts()


@pytest.mark.parametrize("seed", range(40))
def test_it_equals_the_reference_simulator(seed):
    graph = TARGET.load(TARGET.dump(graded_graph(seed)), "the graph")
    assert_equals_reference(TARGET.simulator(graph, names(graph)), random_feed(graph, 30, seed, (0.02, 0.3)[seed % 2]))


@pytest.mark.parametrize("seed", range(12))
def test_binary_graphs_give_the_brute_force_run(seed):
    graph = random_graph(seed)
    chip, feed = GradedBackend(graph, names(graph)), random_feed(graph, 30, seed)
    assert_matches_reference(chip, chip.run(feed), feed)


@pytest.mark.parametrize("seed", range(6))
def test_first_voltages_on_the_binary_kernel(seed):
    graph, rng = random_graph(seed), np.random.default_rng(seed)
    layers = [replace(pop, start=rng.integers(-(2**23) + 1, 2**15, pop.shape)) for pop in graph.populations]
    graph = replace(graph, populations=layers)
    assert_equals_reference(FastBackend(graph, names(graph)), random_feed(graph, 30, seed, 0.01))


@pytest.mark.parametrize("seed", range(24))
def test_a_conv_equals_the_reference_whether_busy_or_quiet(seed):
    """Ticks are silent, sparse or busy, and their values fit a byte or do not, so each way of delivery is taken."""
    rng = np.random.default_rng(seed)
    channels = int(rng.choice([1, 2, 6, 8, 12]))
    groups, outputs = ((channels, channels), (channels, 2 * channels), (1, int(rng.choice([1, 8, 20, 64]))))[seed % 3]
    shape, kernel = (channels, 13, 11), (outputs, channels // groups, *rng.integers(1, 5, 2))
    weight = 2 * rng.integers(-128, 128, kernel) * (rng.random(kernel[2:]) < 0.8)
    conv = Conv("mid", "out", weight, rng.integers(1, 4, 2), rng.integers(0, 4, 2), rng.integers(1, 3, 2), groups)
    layers = [Population("mid", shape, vth=0, model="graded")]
    layers.append(Population("out", conv.output_shape(shape), model="sigma"))
    graph = Graph([Input("in", shape, graded=True)], layers, [OneToOne("in", "mid", np.array(1)), conv], ["out"])
    low, high, share = (rng.choice(each, (30, 1, 1, 1)) for each in ([0, 0, -1], [128, 128, 129], [0, 0.01, 0.9, 0.9]))
    values = rng.integers(low, high, (30, *shape)) * (rng.random((30, *shape)) < share)
    assert_equals_reference(GradedBackend(graph, names(graph)), {"in": Spikes.from_dense(values, graded=True)})


@pytest.mark.parametrize("seed", range(12))
def test_a_thin_conv_with_two_channels_a_group_equals_the_reference(seed):
    rng, shape = np.random.default_rng(seed), (6, 13, 11)
    weight = 2 * rng.integers(-9, 10, (6, 2, 2, 3)) * (rng.random((6, 2, 2, 3)) < 0.25)
    thin = Conv("mid", "out", weight, rng.integers(1, 3, 2), rng.integers(0, 2, 2), rng.integers(1, 3, 2), groups=3)
    layers = [Population("mid", shape, vth=0, model="relu"), Population("out", thin.output_shape(shape), model="sigma")]
    graph = Graph([Input("in", shape, graded=True)], layers, [OneToOne("in", "mid", np.array(1)), thin], ["out"])
    values = rng.integers(-50, 50, (30, *shape)) * (
        rng.random((30, *shape)) < rng.choice([0, 0.02, 0.9], (30, 1, 1, 1))
    )
    assert_equals_reference(GradedBackend(graph, names(graph)), {"in": Spikes.from_dense(values, graded=True)})


@pytest.mark.parametrize("seed", range(6))
def test_samples_in_one_call_each_begin_at_rest(seed):
    graph = graded_graph(seed)
    graph = replace(graph, inputs=graph.inputs[:1])
    feeds, chip, counts = [random_feed(graph, 9, n) for n in range(3)], GradedBackend(graph, names(graph)), []
    fired = chip.run_samples(Spikes.join([feed["in"] for feed in feeds]), 9)
    for number, feed in enumerate(feeds):
        with TARGET.reference(graph, names(graph)) as plain:
            for name, theirs in plain.run(feed).items():
                np.testing.assert_array_equal(fired[name].to_dense()[9 * number :][:9], theirs.to_dense(), name)
            counts.append(plain.counts())
    assert chip.counts() == counts[0].summed(counts)


@pytest.mark.parametrize("kind", [FastBackend, GradedBackend])
def test_followed_readouts_give_their_state_after_each_tick(kind):
    rng, shape = np.random.default_rng(0), (2, 5, 7)
    links = [
        Conv("in", "map", 2 * rng.integers(-9, 9, (3, 2, 2, 2))),
        Dense("in", "flat", 2 * rng.integers(-9, 9, (40, 70))),
    ]
    layers = [Population(link.target, link.output_shape(shape), 3000, 200, fires=False) for link in links]
    graph = Graph([Input("in", shape)], layers, links, ["flat"])
    feed, fast, plain = random_feed(graph, 9, 0, 0.3), kind(graph), TARGET.reference(graph, names(graph))
    followed = fast.follow(["flat", "map"])
    for first, stop in ((0, 4), (4, 9)):
        fast.run(feed_window(feed, first, stop))
    for tick in range(9):
        plain.run(feed_window(feed, tick, tick + 1))
        for name, states in followed.items():
            np.testing.assert_array_equal(states[tick], plain.state(name))


@pytest.mark.parametrize("align", [False, True])
@pytest.mark.parametrize("threads", [1, 3])
def test_a_networks_batch_gives_what_its_samples_do_a_tick_at_a_time(align, threads):
    network = spikeport.Network(Path(__file__).parents[1] / "stored" / "graded-2")
    counts = np.random.default_rng(0).poisson(0.2, (12, 7, 2, 64, 64)).astype(np.float32)
    options = {"record": ["a", "a.floor"], "align": align, "threads": threads}
    together, apart = (network.run(counts, "TNCHW", states=states, **options) for states in (False, True))
    assert together.spikes["a"].max() > 1 and together.counts == apart.counts
    for name, spikes in apart.spikes.items():
        np.testing.assert_array_equal(together.spikes[name], spikes, name)
    with pytest.raises(InputError, match="whole numbers"):
        network.run(counts / 2, "TNCHW", **options)


def test_the_recorded_layers_may_change_between_runs():
    graph = graded_graph(1)
    some, every, feed = TARGET.simulator(graph), TARGET.simulator(graph, names(graph)), random_feed(graph, 9, 0)
    some.run(feed), every.run(feed)
    some.record = ("copy", "clock")
    for (name, ours), theirs in zip(some.run(feed).items(), [every.run(feed)] * 2, strict=True):
        assert ours.count and np.array_equal(ours.to_dense(), theirs[name].to_dense())


def one(model, weight=1, exponent=0, **neuron):
    layer = Population("out", (1,), model=model, **neuron)
    return Graph([Input("in", (1,), graded=True)], [layer], [OneToOne("in", "out", weight, exponent)], ["out"])


@pytest.mark.parametrize(
    ("graph", "fed", "sent"),
    [
        (one("graded", 3, -2, vth=1), [1, 3, -3, -1], [0, 2, -3, 0]),
        (one("relu", vth=2), [2, 3, -9, 7], [0, 3, 0, 7]),
        (one("sigma", vth=0), [2, 0, -9, 7], [2, 2, -7, 0]),
        (one("sigma_delta", 64, vth=3), [2, 2, -1, -9], [0, 4, 0, -4]),
    ],
)
def test_hand_worked_traces(graph, fed, sent):
    assert TARGET.simulator(graph).run_array(np.array([*fed, 0])[:, None])["out"].to_dense()[1:, 0].tolist() == sent


def test_a_value_past_24_bits_stops_the_run():
    chip = TARGET.simulator(one("sigma", 255, vth=0))
    chip.run_array(np.full((9, 1), 5000))
    with pytest.raises(LimitError, match="layer out: its value passed"):
        chip.check()


def test_a_sum_that_is_a_multiple_of_the_currents_range_stops_the_run():
    chip = TARGET.simulator(one("lif", 128, vth=9))
    chip.run_array(np.array([[2**19], [0]]))
    with pytest.raises(LimitError, match="wrapped round"):
        chip.check()


def test_values_need_a_graded_input():
    graph = random_graph(0)
    spikes = Spikes.from_dense(np.full((2, *graph.shapes["in"]), 2), graded=True)
    with pytest.raises(InputError, match="zeros and ones"):
        TARGET.simulator(replace(graph, inputs=graph.inputs[:1])).run({"in": spikes})


def test_a_self_test_holds_values_and_verify_compares_them():
    graph = one("graded", 6, vth=0)
    trace = load_selftest(make_selftest(TARGET, graph), "g", graph)
    assert check_trace(TARGET, trace, "stored").mismatches == 0
    wrong = check_trace(TARGET, trace, "other", TARGET.simulator(one("graded", 4, vth=0)))
    assert wrong.mismatches == wrong.spikes > 0 and "its spike is" in wrong.first.describe("other")
