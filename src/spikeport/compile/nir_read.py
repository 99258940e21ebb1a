"""NIR graphs, read as chip graphs. A graph comes as NIR stores it: nested dictionaries of arrays and text."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from spikeport.bundle.quantisation import Quantisation
from spikeport.compile.layers import VALUE_SCALE, Layer, cropped, lower_layer
from spikeport.compile.linear import Kernel, Linear
from spikeport.compile.nir_neurons import READOUTS, SPIKING, by_row, exporters_step, neuron_layer
from spikeport.core.errors import InputError, LimitError
from spikeport.core.spikes import Shape
from spikeport.core.units import Size
from spikeport.hw.fields import Fields
from spikeport.hw.graph import MAX_LAYERS, MAX_NEURONS, Graph, Input
from spikeport.hw.widening import check_weights, merge_groups

LINEAR = ("Conv2d", "Linear", "Affine", "SumPool2d", "AvgPool2d", "Flatten", "Scale", "Delay")
MAX_NODES = 4 * MAX_LAYERS

Route = tuple[str, ...]
"""The input or a layer of neurons, and then the nodes that its spikes pass before the next neurons."""


@dataclass(frozen=True)
class Lowered:
    graph: Graph
    quantisation: tuple[Quantisation, ...]
    notes: tuple[str, ...]
    input_weight: float = 1.0
    input_bias: float = 0.0


def read_nir(root: Mapping[str, Any], dt: float | None, sensor: Size | None = None, *, sure: bool = True) -> Lowered:
    """`sensor` replaces the size of an input image.

    `dt` is the step of the neurons' equations, in seconds. Unless it is `sure`, the exporter's own step overrides it.
    """
    wiring = _Wiring()
    wiring.add("", Fields("the NIR graph", root))
    source, sink = wiring.only("Input"), wiring.only("Output")
    notes: list[str] = []
    if not sure and (step := exporters_step(wiring.nodes.values())) and step != dt:
        dt = step
        notes.append("the graph has snnTorch's fixed step of 0.1ms, so each of its steps is one tick; see --dt")
    shape = wiring.input_shape(source)
    port = Input(source, (shape[0], *sensor.shape) if sensor and len(shape) == 3 else shape)
    routes = {name: wiring.routes(name) for name, kind in wiring.kinds.items() if kind in (*SPIKING, *READOUTS)}
    last = wiring.routes(sink)
    if len(last) == 1 and last[0][0] != source and wiring.plain(last[0]):
        output = last[0][0]
    else:
        output, routes[sink] = sink, last

    shapes: dict[str, Shape] = {source: port.shape}
    layers: dict[str, Layer] = {}
    transform = (1.0, 0.0)
    for name in _in_order(source, routes):
        if wiring.kinds[name] in READOUTS and name != output:
            raise wiring.nodes[name].refuse("it never fires, so only the last layer can be of its type; use LIF or IF")
        forward = [(way[0], wiring.fold(way, shapes[way[0]], dt)) for way in routes[name] if way[0] != name]
        shapes[name] = shape = forward[0][1].shape
        inputs = forward + [(name, wiring.fold(way, shape, dt)) for way in routes[name] if way[0] == name]
        if name == sink:  # Weights with no neurons after them: the voltage is their output.
            node = Fields(f"node {name}", {"type": "LI", "r": 1, "tau": 1})
            layers[name], _ = neuron_layer(name, node, shape, inputs, 1, notes)
            continue
        node = wiring.nodes[name]
        if any(linear.shape != shape for _, linear in inputs):
            raise node.refuse("its inputs differ in shape; give them one shape")
        if _takes_values(wiring, routes, name, source):
            layer, gain = neuron_layer(name, node, shape, [], dt, notes)
            if np.ndim(gain) == layer.bias.ndim == 0:
                port, layers[name] = replace(port, drives=name), replace(layer, bias=np.zeros(()))
                transform = float(gain) * VALUE_SCALE, float(layer.bias) * VALUE_SCALE
                continue
        layers[name], _ = neuron_layer(name, node, shape, inputs, dt, notes)

    lowered = [lower_layer(layer) for layer in _without_unseen(layers, output, notes)]
    graph = Graph(
        (port,),
        tuple(population for population, _, _ in lowered),
        tuple(projection for _, projections, _ in lowered for projection in projections),
        (output,),
    )
    records = tuple(record for _, _, records in lowered for record in records)
    return Lowered(graph, records, tuple(dict.fromkeys(notes)), *transform)


def _takes_values(wiring: "_Wiring", routes: dict[str, list[Route]], name: str, source: str) -> bool:
    """Whether the input goes straight into these neurons and nowhere else, so that it need not be spikes."""
    from_input = [way for ways in routes.values() for way in ways if way[0] == source]
    return wiring.kinds[name] in ("LIF", "IF") and routes[name] == from_input == [(source,)]


def _in_order(source: str, routes: dict[str, list[Route]]) -> Iterator[str]:
    """Each layer after those that feed it. A synapse takes a tick on the chip, so all ways must be equally long."""
    depths, waiting = {source: 0}, {name: {way[0] for way in ways} - {name} for name, ways in routes.items()}
    while waiting:
        name = next((name for name, feeds in waiting.items() if feeds and feeds <= depths.keys()), None)
        if name is None:
            raise InputError(
                f"node {next(iter(waiting))}: no input reaches it, or it is in a loop through several layers, which "
                "would take more ticks on the chip; a layer may feed back only to itself"
            )
        depth, *others = {depths[feed] for feed in waiting.pop(name)}
        if others:
            raise InputError(f"node {name}: a connection skips a layer, so it would come early on the chip; remove it")
        depths[name] = depth + 1
        yield name


def _without_unseen(layers: dict[str, Layer], output: str, notes: list[str]) -> list[Layer]:
    """Drop the rows and columns that pooling leaves over, where a padded convolution would else read them."""
    for name in reversed(list(layers)):
        for source, linear in layers[name].inputs:
            if linear.seen in (None, linear.source):
                continue
            readers = sum(feed == source for layer in layers.values() for feed, _ in layer.inputs)
            if source not in layers or source == output or readers > 1 or not layers[source].inputs:
                raise InputError(f"node {name}: the pooling before it does not divide {linear.source}; crop the input")
            layers[source] = cropped(layers[source], linear.seen or linear.source)
            notes.append(f"layer {source}: the last rows or columns, which pooling drops, are left out")
    return list(layers.values())


@dataclass
class _Wiring:
    """The nodes of a graph and of the graphs nested in it, whose own inputs and outputs are plain wires."""

    nodes: dict[str, Fields] = field(default_factory=dict)
    kinds: dict[str, str] = field(default_factory=dict)
    feeds: dict[str, list[str]] = field(default_factory=dict)

    def add(self, prefix: str, graph: Fields) -> None:
        if graph.text("type") != "NIRGraph":
            raise graph.refuse("it is a single node; wrap it in a NIRGraph")
        ends = {}
        for key, entries in Fields(f"{graph.where}'s list of nodes", graph.entries.get("nodes")).entries.items():
            node = Fields(f"node {prefix}{key}", entries)
            name, kind = f"{prefix}{key}", node.text("type")
            if kind == "NIRGraph":
                self.add(f"{name}.", node)
                ends[name] = self.only("Input", f"{name}."), self.only("Output", f"{name}.")
                self.kinds.update(dict.fromkeys(ends[name], "wire"))
                continue
            if kind not in ("Input", "Output", *LINEAR, *SPIKING, *READOUTS):
                raise node.refuse(f"{kind} has no equivalent on the chip; use {', '.join((*SPIKING, *LINEAR))}")
            if len(self.nodes) == MAX_NODES:
                raise LimitError(f"the NIR graph is past the limit of {MAX_NODES} nodes")
            self.nodes[name], self.kinds[name] = node, kind
        edges = graph.entries.get("edges")
        if not isinstance(edges, list | tuple) or not all(isinstance(e, list | tuple) and len(e) == 2 for e in edges):
            raise graph.refuse("its edges are missing, or are not pairs of names; export it again")
        for edge in edges:
            start, end = (f"{prefix}{name}" for name in edge)
            start, end = ends.get(start, (start, start))[1], ends.get(end, (end, end))[0]
            if not {start, end} <= self.nodes.keys():
                raise graph.refuse(f"an edge joins {start} to {end}, but there is no such node; export it again")
            if start not in self.feeds.setdefault(end, []):
                self.feeds[end].append(start)

    def only(self, kind: str, prefix: str = "") -> str:
        names = [name for name in self.kinds if self.kinds[name] == kind and name.startswith(prefix)]
        if len(names) != 1:
            where = f"node {prefix[:-1]}" if prefix else "the NIR graph"
            raise InputError(f"{where} has {len(names)} {kind} nodes; give it one")
        return names[0]

    def input_shape(self, name: str) -> Shape:
        """Without the batch axis that some exporters leave in. A matrix acts on the last axis alone."""
        node = self.nodes[name]
        sides = node.array("shape").ravel()
        into = {self.kinds[end] for end, starts in self.feeds.items() if name in starts}
        sides = sides[1:] if len(sides) == 4 or (len(sides) == 2 and into <= {"Linear", "Affine"}) else sides
        return Fields(node.where, {"shape": sides}).shape()

    def routes(self, name: str) -> list[Route]:
        """Every way into a node from the nearest neurons."""
        found: list[Route] = []
        waiting: list[Route] = [(feed,) for feed in self.feeds.get(name, [])]
        for _ in range(MAX_NODES):
            if not waiting:
                return found
            way = waiting.pop(0)
            if self.kinds[way[0]] in ("Input", *SPIKING, *READOUTS):
                found.append(way)
                continue
            feeds = self.feeds.get(way[0], [])
            if not feeds:
                raise self.nodes[way[0]].refuse("nothing feeds it; connect it, or remove it")
            # A node adds its bias once, however many ways meet in it.
            if len(feeds) > 1 and any(self.nodes[step].array("bias", 0).any() for step in way):
                raise self.nodes[way[0]].refuse("ways meet before a bias is added; let them meet in a layer of neurons")
            waiting += [(feed, *way) for feed in feeds]
        raise self.nodes[name].refuse("it is fed through a loop with no neurons in it; put some there")

    def plain(self, way: Route) -> bool:
        return all(self.kinds[name] in ("wire", "Flatten") for name in way[1:])

    def fold(self, way: Route, shape: Shape, dt: float | None) -> Linear:
        linear = Linear(shape)
        for name in way[1:]:
            linear = _through(linear, self.nodes[name], self.kinds[name], dt)
        return linear


def _through(linear: Linear, node: Fields, kind: str, dt: float | None) -> Linear:
    if kind == "Conv2d":
        return linear.conv(node.where, *_kernel(node))
    if kind in ("SumPool2d", "AvgPool2d"):
        size, channels = node.pair("kernel_size", 1), linear.shape[0]
        check_weights(node.where, channels * channels * size[0] * size[1])
        window = np.ones(size) / (size[0] * size[1] if kind == "AvgPool2d" else 1)
        weight = np.eye(channels)[:, :, None, None] * window
        return linear.conv(node.where, Kernel(weight, node.pair("stride", 1, size), node.pair("padding", 0, 0)))
    if kind in ("Linear", "Affine"):
        weight = _weight(node, 2)
        return linear.dense(node.where, weight, _bias(node, len(weight)))
    if kind == "Scale":
        return linear.scaled(node.where, by_row(node, "scale", linear.shape), by_row(node, "bias", linear.shape, 0))
    if kind == "Delay":
        if dt is None:
            raise node.refuse("it has delays, but NIR holds no time step; give the one it was trained at as --tick")
        ticks = node.array("delay") / dt
        if not np.allclose(ticks, np.rint(ticks), atol=1e-3):
            raise node.refuse("its delays are not whole ticks; check --tick, or round them")
        return linear.delayed(node.where, np.rint(ticks))
    if kind == "Flatten" and len(linear.shape) == 3 and node.number("end_dim", -1) not in (-1, 2, 3):
        raise node.refuse("it flattens only some axes; flatten channels, rows and columns together")
    return linear


def _kernel(node: Fields) -> tuple[Kernel, np.ndarray]:
    weight, groups = _weight(node, 4), node.whole("groups", 1, MAX_NEURONS, 1)
    if len(weight) % groups:
        raise node.refuse(f"{len(weight)} channels do not divide into {groups} groups; export it again")
    weight = merge_groups(node.where, weight, groups)
    kernel = Kernel(weight, node.pair("stride", 1, 1), dilation=node.pair("dilation", 1, 1))
    if not isinstance(padding := node.entries.get("padding"), str):
        kernel = replace(kernel, padding=node.pair("padding", 0, 0))
    elif padding == "same" and (kernel.span % 2).all():
        kernel = replace(kernel, padding=tuple((kernel.span // 2).tolist()))
    elif padding != "valid":
        raise node.refuse(f"its padding {padding!r} is not the same on both sides; use an odd kernel")
    return kernel, _bias(node, len(weight))


def _weight(node: Fields, axes: int) -> np.ndarray:
    weight = node.array("weight")
    if weight.ndim != axes:
        raise node.refuse(f"its weights have {weight.ndim} axes, not {axes}; export it again")
    return weight


def _bias(node: Fields, rows: int) -> np.ndarray:
    bias = node.array("bias", 0).ravel()
    if len(bias) not in (1, rows):
        raise node.refuse(f"its {len(bias)} biases do not fit {rows} outputs; export it again")
    return bias
