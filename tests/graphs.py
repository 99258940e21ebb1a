"""Seeded random chip graphs, and a slow, plain simulator to hold the back ends against."""

import itertools
import math
from dataclasses import replace

import numpy as np

from spikeport.core.spikes import Spikes
from spikeport.hw.graph import Conv, Dense, Graph, Input, OneToOne, Population
from spikeport.pipelines.imported.steps import as_array, run_each


def random_graph(seed, side=None):
    """Convs, then dense layers, with a random choice of strides, groups, biases, resets, delays and feedback.

    Its last two layers, `up` and `down`, are driven until their currents wrap and their voltages saturate.
    For odd seeds they are readouts.
    """
    rng = np.random.default_rng(seed)

    def pick(*choices):
        return choices[rng.integers(len(choices))]

    def weights(*shape):
        return 2 * rng.integers(-90 if len(shape) == 4 else -124, 128, shape) * (rng.random(shape) < 0.8)

    def population(name, shape):
        bias = pick(0, 0, rng.integers(-40, 40), rng.integers(-40, 40, shape[:1]), rng.integers(-40, 40, shape))
        return Population(
            name,
            shape,
            du=int(pick(4095, 4095, 0, rng.integers(4096))),
            dv=int(pick(0, 2048, 4095, rng.integers(4096))),
            vth=int(rng.integers(20, 250)),
            bias=np.asarray(bias),
            bias_exp=int(rng.integers(8)),
            reset_interval=pick(0, 0, 0, 4, 8),
            reset_offset=int(rng.integers(4)),
        )

    shape = (pick(1, 2, 4), side or int(rng.integers(9, 14)), side or int(rng.integers(14, 20)))
    inputs, populations, projections, source = [Input("in", shape)], [], [], "in"
    for name in ("conv1", "conv2"):
        groups = pick(1, 1, shape[0])
        kernel = weights(groups * pick(1, 2, 3), shape[0] // groups, pick(1, 2, 3), pick(1, 2, 3))
        kernel[:, 0] *= rng.random(kernel.shape[2:]) < 0.6
        pairs = [(pick(1, 1, 2), pick(1, 2, 3)), (pick(0, 1), pick(1, 2)), (pick(1, 1, 2) if source == "in" else 1, 1)]
        projections.append(Conv(source, name, kernel, *pairs, groups))
        shape, source = projections[-1].output_shape(shape), name
        populations.append(population(name, shape))
        if rng.random() < 0.3:
            projections.append(Conv(name, name, weights(shape[0], shape[0], 3, 3), padding=(1, 1)))
    for name, size in (("dense1", int(rng.integers(3, 40))), ("dense2", int(rng.integers(3, 20)))):
        matrix = weights(size, math.prod(shape))
        projections.append(Dense(source, name, matrix, pick(None, rng.integers(0, 6, matrix.shape))))
        shape, source = (size,), name
        populations.append(population(name, shape))
    if rng.random() < 0.5:
        target = pick(*populations[-2:])
        projections.append(Dense("dense2", target.name, weights(target.neurons, shape[0])))
    if rng.random() < 0.3:
        inputs.append(Input("values", populations[0].shape, drives="conv1"))
    for name, sign in (("up", 1), ("down", -1)):
        populations.append(Population(name, (3,), du=0, dv=0, vth=2**17 - 1, fires=seed % 2 == 0))
        projections.append(Dense("in", name, sign * rng.integers(200, 256, (3, math.prod(inputs[0].shape)))))
    return Graph(inputs, populations, projections, ("conv2", "dense2", "up", "down"))


def graded_graph(seed):
    """`random_graph` with graded input, other neuron models, first voltages and one-to-one projections."""
    rng, graph = np.random.default_rng(seed), random_graph(seed)

    def spread(shape, low, high):
        return rng.integers(low, high, [(), shape[:1], shape][rng.integers(3)])

    def changed(layer):
        model = rng.choice(["lif", "graded", "relu", "sigma_delta", "sigma"])
        looped = any(link.source == layer.name >= link.target for link in graph.projections)
        if model == "lif" or looped or layer.name not in ("conv2", "dense2"):
            return replace(layer, start=spread(layer.shape, -9000, 9000))
        bias = layer.bias * (model == "sigma_delta")
        return Population(layer.name, layer.shape, vth=layer.vth // 20, bias=bias, bias_exp=seed % 3, model=str(model))

    image, flat = graph.shapes["conv1"], graph.shapes["dense1"]
    more = [
        Population("clock", (1,), dv=0, vth=1, bias=1, bias_exp=6),
        Population("copy", graph.shapes["in"], vth=3, model="graded"),
    ]
    more += [Population("leaky", image, vth=0, model="graded"), Population("above", flat, vth=9, model="relu")]
    links = [
        OneToOne("in", "copy", 2 * spread(graph.shapes["in"], -128, 128), -3),
        OneToOne("conv1", "conv1", -1 - spread(image, 0, 255), int(rng.integers(2))),
        OneToOne("conv1", "leaky", 1 + spread(image, 0, 255), 4, int(rng.integers(3))),
        OneToOne("leaky", "leaky", -77, -7, 1),
        OneToOne("clock", "conv2", 2 + 2 * spread(graph.shapes["conv2"], 0, 9), 0, int(rng.integers(4))),
        OneToOne("dense1", "above", 40),
        OneToOne("clock", "above", -3),
    ]
    inputs = (replace(graph.inputs[0], graded=True), *graph.inputs[1:])
    return Graph(inputs, (*map(changed, graph.populations), *more), (*graph.projections, *links), graph.outputs)


def random_feed(graph, ticks, seed, activity=0.3):
    rng = np.random.default_rng(seed)

    def grades(ticks, port):
        return rng.integers(-1, 4, (ticks, *port.shape)) if port.graded else True

    return {
        port.name: rng.integers(-100, 200, (ticks, *port.shape))
        if port.drives
        else Spikes.from_dense((rng.random((ticks, *port.shape)) < activity) * grades(ticks, port), port.graded)
        for port in graph.inputs
    }


def run_steps(target, graph, entry, steps, record=()):
    """One sample's steps, as arrays."""
    (found,) = run_each(target, graph, entry, [steps], record)
    return {name: as_array(each) for name, each in found.items()}


def synapses(projection, source, target):
    """Every synapse of a projection, as arrays of its source neuron, target neuron, weight and delay."""
    if isinstance(projection, Dense):
        post, pre = np.indices(projection.weight.shape).reshape(2, -1)
        delay = np.zeros_like(projection.weight) if projection.delay is None else projection.delay
        return pre, post, projection.weight.ravel().astype(np.int64), delay.ravel()
    found = []
    (sy, sx), (py, px), (dy, dx) = projection.stride, projection.padding, projection.dilation
    oy, ox = np.indices(target[1:]).reshape(2, -1)
    for out, within, ky, kx in itertools.product(*map(range, projection.weight.shape)):
        channel = out // (target[0] // projection.groups) * projection.weight.shape[1] + within
        y, x = oy * sy - py + ky * dy, ox * sx - px + kx * dx
        inside = (y >= 0) & (y < source[1]) & (x >= 0) & (x < source[2])
        pre = ((channel * source[1] + y) * source[2] + x)[inside]
        post = ((out * target[1] + oy) * target[2] + ox)[inside]
        found.append((pre, post, np.full(len(pre), projection.weight[out, within, ky, kx], np.int64), 0 * pre))
    return tuple(np.concatenate(column) for column in zip(*found, strict=True))


def reference(graph, feed):
    """For each population: its spikes (ticks, *shape), last `u` and `v`, and its counts, synapse by synapse."""

    def decay(x, d):
        return np.sign(x) * (np.abs(x) * (4096 - d) >> 12)

    shapes = graph.shapes
    fed = {name: data.to_dense() if isinstance(data, Spikes) else data for name, data in feed.items()}
    ticks = len(next(iter(fed.values())))
    wires = [(p, synapses(p, shapes[p.source], shapes[p.target])) for p in graph.projections]
    due = {p.name: np.zeros((ticks + 64, p.neurons), np.int64) for p in graph.populations}
    out = {
        p.name: {"spikes": np.zeros((ticks, *p.shape), bool), "u": np.zeros(p.shape, np.int64)}
        | {"v": np.zeros(p.shape, np.int64), "synops": 0, "effective_synops": 0, "dense_synops": 0, "overflows": 0}
        | {"active_updates": 0}
        for p in graph.populations
    }
    for t in range(ticks):
        for p in graph.populations:
            layer = out[p.name]
            bias = next((fed[port.name][t] for port in graph.inputs if port.drives == p.name), p.neuron_bias())
            kept = not p.reset_interval or (t + 1) % p.reset_interval != p.reset_offset % p.reset_interval
            raw = decay(layer["u"] * kept, p.du + 1) + 64 * due[p.name][t].reshape(p.shape)
            u = raw - 2**24 * (raw > 2**23) + 2**24 * (raw <= -(2**23))
            free = decay(layer["v"] * kept, p.dv) + u + bias.astype(np.int64) * 2**p.bias_exp
            layer["active_updates"] += int(((layer["v"] * kept != 0) | (u != 0) | (bias != 0)).sum())
            v = np.clip(free, 1 - 2**23, 2**23 - 1)
            cleared = v > 64 * p.vth
            layer["spikes"][t] = cleared if p.fires else False
            layer["overflows"] += int(((u != raw) | (v != free) | (cleared != layer["spikes"][t])).sum())
            layer["u"], layer["v"] = u, np.where(cleared, 0, v)
        for p, (pre, post, weight, delay) in wires:
            used = (fed[p.source] if p.source in fed else out[p.source]["spikes"])[t].ravel()[pre]
            np.add.at(due[p.target], (t + 1 + delay[used], post[used]), weight[used])
            out[p.target]["synops"] += int(used.sum())
            out[p.target]["effective_synops"] += int((weight[used] != 0).sum())
            out[p.target]["dense_synops"] += len(pre)
    return out
