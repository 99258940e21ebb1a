import numpy as np
import pytest

from spikeport import InputError, LimitError
from spikeport.core.spikes import Spikes
from spikeport.core.threads import using_threads
from spikeport.hw.graph import Conv, Dense, Graph, Input, Population
from spikeport.hw.loihi.fast import backend, grid_layer, patches
from spikeport.hw.loihi.fast.backend import FastBackend
from spikeport.hw.loihi.fast.op_counter import OpCounter
from spikeport.hw.loihi.target import TARGET
from spikeport.sim.feeds import feed_window
from spikeport.sim.sheet import Sheet
from tests.graphs import random_feed, random_graph, reference


def every_layer(graph):
    return FastBackend(graph, [population.name for population in graph.populations])


def assert_matches_reference(chip, spikes, feed):
    for name, expected in reference(chip.graph, feed).items():
        np.testing.assert_array_equal(spikes[name].to_dense(), expected["spikes"], name)
        np.testing.assert_array_equal(chip.state(name), (expected["u"], expected["v"]), name)
        counts = chip.counts().layers[name]
        assert counts.spikes == expected["spikes"].sum()
        assert counts.updates == expected["spikes"].size
        for key in ("synops", "effective_synops", "dense_synops", "overflows", "active_updates"):
            assert getattr(counts, key) == expected[key], (name, key)


def assert_runs_as_reference(graph, feed):
    with every_layer(graph) as chip:
        assert_matches_reference(chip, chip.run(feed), feed)


@pytest.mark.parametrize("seed", range(60))
def test_spikes_state_and_counts_equal_a_brute_force_run(seed):
    graph = random_graph(seed)
    feed = random_feed(graph, 50, seed, activity=(0.002, 0.05, 0.5)[seed % 3])
    assert_runs_as_reference(graph, feed)


@pytest.mark.parametrize("seed", range(12))
def test_fast_equals_the_packages_reference_simulator(seed):
    graph = random_graph(seed)
    feed, names = random_feed(graph, 50, seed), [population.name for population in graph.populations]
    with every_layer(graph) as fast, TARGET.reference(graph, names) as plain:
        for first in (0, 20):
            ours, theirs = (chip.run(feed_window(feed, first, first + 20)) for chip in (fast, plain))
            for name in names:
                np.testing.assert_array_equal(ours[name].to_dense(), theirs[name].to_dense(), name)
                np.testing.assert_array_equal(fast.state(name), plain.state(name), name)
        assert fast.counts() == plain.counts()


@pytest.mark.parametrize("seed", range(3))
def test_strips_on_threads_change_nothing(seed):
    graph = random_graph(seed, side=150)
    feed = random_feed(graph, 30, seed, activity=0.02)
    with using_threads(3):
        assert_runs_as_reference(graph, feed)


@pytest.mark.parametrize("seed", range(12))
def test_a_run_in_pieces_after_a_reset_equals_a_whole_one(seed):
    graph = random_graph(seed)
    feed = random_feed(graph, 30, seed)
    chip = every_layer(graph)
    chip.run(random_feed(graph, 13, seed + 1))
    chip.reset()
    pieces = [
        chip.run({name: data.window(a, b) if name == "in" else data[a:b] for name, data in feed.items()})
        for a, b in [(0, 1), (1, 1), (1, 8), (8, 9), (9, 30)]
    ]
    assert_matches_reference(chip, {name: Spikes.join([p[name] for p in pieces]) for name in chip.record}, feed)


def test_overflow_is_counted_in_each_direction():
    graph = random_graph(0)
    chip = every_layer(graph)
    chip.run(random_feed(graph, 60, 0, activity=0.5))
    assert chip.counts().layers["up"].overflows > 0
    assert chip.counts().layers["down"].overflows > 0


@pytest.mark.parametrize(("y", "x", "cost"), [(0, 0, 4), (0, 2, 6), (2, 2, 9)])
def test_a_spike_costs_only_the_synapses_inside_the_border(y, x, cost):
    conv = Conv("in", "out", np.full((1, 1, 3, 3), 2), padding=(1, 1))
    chip = FastBackend(Graph([Input("in", (1, 5, 5))], [Population("out", (1, 5, 5), 4095, 0, 9)], [conv], ["out"]))
    frame = np.zeros((1, 1, 5, 5))
    frame[0, 0, y, x] = 1
    chip.run({"in": Spikes.from_dense(frame)})
    assert chip.counts().layers["out"].synops == cost


@pytest.mark.parametrize(("starts", "index"), [([0, 1], [4]), ([0, 1], [-1]), ([0, 2], [1]), ([0, 2, 1], [1])])
def test_malformed_spikes_are_refused_before_a_kernel_sees_them(starts, index):
    dense = Dense("in", "out", np.ones((3, 4)))
    chip = FastBackend(Graph([Input("in", (4,))], [Population("out", (3,), 4095, 0, 9)], [dense], ["out"]))
    with pytest.raises(InputError, match="input in"):
        chip.run({"in": Spikes((4,), np.array(starts, np.int64), np.array(index, np.int32))})


def test_most_random_graphs_fire_in_every_layer_and_so_prove_something():
    def lively(graph):
        spikes = every_layer(graph).run(random_feed(graph, 40, 0))
        return all(spikes[name].count for name in ("conv1", "conv2", "dense1", "dense2"))

    assert sum(lively(random_graph(seed)) for seed in range(20)) >= 14


@pytest.mark.parametrize("seed", range(30))
def test_a_layer_of_single_pixels_equals_a_brute_force_run(seed):
    rng, shape = np.random.default_rng(seed), (1, 7, 9)
    du, dv = rng.choice([4095, 4095, 2000, 0]), rng.choice([4095, 2048, 400, 0])
    population = Population(
        "out", shape, du, dv, 220, np.array(rng.choice([0, 0, 1, 50])), 2, rng.choice([0, 0, 16]), 3
    )
    weights = [("in", rng.choice([200, 254, -256])), ("out", rng.choice([200, -110]))][: 1 + seed % 2]
    links = [Conv(source, "out", np.full((1, 1, 1, 1), weight)) for source, weight in weights]
    graph = Graph([Input("in", shape)], [population], links, ["out"])
    chip = every_layer(graph)
    chip.run(random_feed(graph, 45, seed + 1, activity=0.9))
    chip.reset()
    spikes = Spikes.join([random_feed(graph, 200, seed, activity)["in"] for activity in (1, 0.01, 0.3, 1, 0.02)])
    assert_matches_reference(chip, chip.run({"in": spikes}), {"in": spikes})


def wide_convs(seed):
    """Two convs with channel counts on either side of a tile's, and any stride, padding, dilation and groups."""
    rng = np.random.default_rng(seed)
    shape, source = (int(rng.choice([1, 2, 3, 9])), *rng.integers(13, 45, 2).tolist()), "in"
    port, populations, links = Input(source, shape), [], []
    for name in ("first", "second"):
        groups = shape[0] if rng.random() < 0.2 else 1
        channels = groups * int(rng.choice([1, 2] if groups > 1 else [1, 3, 8, 24, 32, 37]))
        weight = 2 * rng.integers(-100, 128, (channels, shape[0] // groups, *rng.integers(1, 4, 2)))
        pairs = (rng.integers(1, 4, 2), rng.integers(0, 4, 2), rng.integers(1, 3, 2))
        links.append(Conv(source, name, weight * (rng.random(weight.shape[2:]) < 0.8), *pairs, groups))
        shape, source = links[-1].output_shape(shape), name
        populations.append(Population(name, shape, int(rng.choice([4095, 1500])), int(rng.integers(4096)), 150))
    return Graph([port], populations, links, [source])


@pytest.mark.parametrize("seed", range(40))
def test_the_size_of_groups_and_strips_changes_nothing(seed, monkeypatch):
    monkeypatch.setattr(patches, "_TABLE_SIZE", 2 ** (5 + seed % 8 * 2))
    monkeypatch.setattr(grid_layer, "_NEURONS_A_STRIP", (1, 700, 10**6)[seed % 3])
    graph = wide_convs(seed)
    feed = random_feed(graph, 6, seed, activity=(0.02, 0.9)[seed % 2])
    assert_runs_as_reference(graph, feed)


@pytest.mark.parametrize("seed", range(20))
def test_ticks_that_are_busy_and_quiet_by_turns_equal_a_brute_force_run(seed):
    graph = wide_convs(100 + seed)
    feed = {"in": Spikes.join([random_feed(graph, 2, seed, activity)["in"] for activity in (0.7, 0.01, 0.15, 0, 1)])}
    assert_runs_as_reference(graph, feed)


@pytest.mark.parametrize("seed", range(24))
def test_an_array_gives_the_spikes_and_counts_of_its_list(seed, monkeypatch):
    monkeypatch.setattr(backend, "_WORDS_A_THREAD", 1)
    graph = wide_convs(seed)
    feed = random_feed(graph, 6, seed, activity=(0.3, 0.02)[seed % 4 == 0])
    dense = feed["in"].to_dense()
    channels_last = np.moveaxis(np.moveaxis(dense, 1, -1).copy(), -1, 1)
    arrays = {pop.name: np.zeros((6, *pop.shape), bool) for pop in graph.populations}
    with using_threads(1 + seed % 2 * 3), every_layer(graph) as chip:
        sheets = {name: Sheet(array.reshape(6, -1), 0, 1) for name, array in arrays.items()}
        chip.run_into((dense, np.asfortranarray(dense), channels_last)[seed % 3], sheets)
    spikes = {name: Spikes.from_dense(array) for name, array in arrays.items()}
    assert_matches_reference(chip, spikes, feed)
    from_lists = OpCounter(graph)
    from_lists.add(feed | spikes, 6)
    layers = chip.counts().layers
    unseen = ({name: getattr(layers[name], key) for name in layers} for key in ("overflows", "active_updates"))
    assert from_lists.counts(*unseen) == chip.counts()


@pytest.mark.parametrize(("shift", "period"), [(0, 1), (3, 1), (-2, 1), (1, 3), (-4, 3), (20, 2)])
@pytest.mark.parametrize("activity", [0.002, 0.5])
def test_a_sheet_gets_the_ticks_of_its_steps(shift, period, activity):
    shape = (9, 7, 11)
    conv = Conv("in", "out", np.full((9, 1, 1, 1), 100), groups=9)
    graph = Graph([Input("in", shape)], [Population("out", shape, vth=50)], [conv], ["out"])
    dense, steps = random_feed(graph, 12, 0, activity)["in"].to_dense(), np.zeros((5, 9 * 7 * 11), bool)
    FastBackend(graph).run_into(dense, {"out": Sheet(steps, shift, period)})
    for step, tick in zip(steps, range(shift, 99, period), strict=False):
        np.testing.assert_array_equal(step, dense[tick - 1].ravel() if 1 <= tick < 12 else False)


@pytest.mark.parametrize("sign", [1, -1])
@pytest.mark.parametrize(("du", "dv"), [(4095, 4095), (4095, 2047), (2400, 2040), (4095, 1024), (510, 3), (4095, 0)])
def test_states_at_the_bounds_that_allow_shorter_arithmetic_are_exact(sign, du, dv):
    """Every input fires on every tick, so each layer reaches its bound. The sizes step over each limit on it."""
    sizes = [1, 4, 16, 31, 32, 33, 64, 65, 100, 128, 129, 130, 258, 259, 516, 517, 700]
    populations = [Population(f"n{size}", (1,), du, dv, 2**17 - 1, np.array(sign * 100), 3) for size in sizes]
    links = [Dense("in", f"n{size}", sign * 254 * (np.arange(700) < size)[None]) for size in sizes]
    graph = Graph([Input("in", (700,))], populations, links, ["n1"])
    feed = random_feed(graph, 80, 0, activity=1)
    assert_runs_as_reference(graph, feed)


@pytest.mark.parametrize("seed", range(6))
def test_a_layer_that_runs_as_planes_equals_the_reference(seed):
    rng, shapes = np.random.default_rng(seed), [(2, 11, (32, 45)[seed % 2])]
    links, layers = [], []
    for source, name, channels in (("in", "a", 3), ("a", "b", 2), ("b", "c", 5)):
        weight = 2 * rng.integers(-30, 40, (channels, shapes[-1][0], 3, 9)) * (rng.random((channels, 1, 3, 1)) < 0.7)
        links.append(Conv(source, name, weight, padding=(1, 4)))
        shapes.append(links[-1].output_shape(shapes[-1]))
        bias, start = (rng.integers(-99, 99, shapes[-1][: (0, 1, 3)[(seed + n) % 3]]) for n in (0, 1))
        layers.append(Population(name, shapes[-1], (4095, 900)[seed // 3], 700, 90, bias, 4, start=start))
    graph = Graph([Input("in", shapes[0])], layers, links, ["c"])
    feed, chip = random_feed(graph, 9, seed, activity=(0.02, 0.4)[seed % 2]), every_layer(graph)
    assert [name for name, layout in chip._layouts.items() if layout.planar] == ["a", "b"]
    with TARGET.reference(graph, chip.record) as plain:
        ours, theirs = chip.run(feed), plain.run(feed)
        for name in chip.record:
            np.testing.assert_array_equal(ours[name].to_dense(), theirs[name].to_dense(), name)
            np.testing.assert_array_equal(chip.state(name), plain.state(name), name)
        assert chip.counts() == plain.counts()


@pytest.mark.parametrize("seed", range(12))
def test_a_box_equals_the_reference_whether_busy_or_quiet(seed):
    rng = np.random.default_rng(seed)
    reach, step, shape = (1, 2, 5, 7)[seed % 4], (1, 2, 5)[seed % 3], (1, 70, int(rng.choice([20, 64, 75, 600])))
    weight = np.full((1, 1, 2 * reach + 1, 2 * reach + 1), (2, -6, 254, 0, 8)[seed % 5])
    weight[0, 0, reach, reach] = 2 * rng.integers(104, 127)
    box = Conv("in", "out", weight, padding=(reach * step,) * 2, dilation=(step, step))
    graph = Graph([Input("in", shape)], [Population("out", shape, 4095, 600, 200)], [box], ["out"])
    fed = rng.random((40, *shape)) < rng.choice([0, 0, 0.001, 0.3, 1], (40, 1, 1, 1))
    with FastBackend(graph) as chip, TARGET.reference(graph) as plain:
        ours, theirs = (each.run_array(fed)["out"].to_dense() for each in (chip, plain))
        assert theirs.any() and np.array_equal(ours, theirs)
        np.testing.assert_array_equal(chip.state("out"), plain.state("out"))
        assert chip.counts() == plain.counts()


def test_single_pixels_and_convs_feed_each_other():
    shape, one = (1, 9, 40), np.full((1, 1, 1, 1), 200)
    links = [
        *(Conv(source, target, one) for source, target in (("in", "pixels"), ("blur", "last"))),
        *(Conv(source, "blur", np.full((1, 1, 3, 3), 40), padding=(1, 1)) for source in ("in", "pixels")),
    ]
    populations = [Population(name, shape, 4095, 1000, 220) for name in ("last", "blur", "pixels")]
    graph = Graph([Input("in", shape)], populations, links, ["last"])
    feed, chip = random_feed(graph, 40, 0), every_layer(graph)
    pieces = [chip.run_array(part) for part in np.split(feed["in"].to_dense(), [1, 17])]
    assert all(piece.count for piece in pieces[-1].values())
    assert_matches_reference(chip, {name: Spikes.join([p[name] for p in pieces]) for name in chip.record}, feed)


def test_a_layer_whose_padding_would_fill_the_memory_is_refused():
    shape = (1, 2**25, 1)
    link = Conv("in", "out", np.full((1, 1, 3, 1), 2), padding=(1, 0))
    with pytest.raises(LimitError, match="too tall"):
        FastBackend(Graph([Input("in", shape)], [Population("out", shape, 4095, 0, 9)], [link], ["out"]))
