"""A graph as the few flat arrays that the graded kernel takes."""

import math
from typing import NamedTuple

import numpy as np

from spikeport.core.errors import LimitError
from spikeport.core.kernels.lanes import LANES
from spikeport.hw.graph import Conv, Graph, OneToOne, Population
from spikeport.hw.loihi.arithmetic import SCALE_BITS
from spikeport.hw.loihi.fast.graded import kernel
from spikeport.hw.loihi.fast.graded.links import LINK, LinkTables
from spikeport.hw.loihi.fast.neuron import Neuron
from spikeport.hw.loihi.fast.wiring import record_type
from spikeport.net.limits import MAX_NEURONS

LAYER = record_type(
    *(*Neuron._fields, "model", "first", "tiles", "last_lanes", "links", "link_count"),
    *("memory", "history", "slots", "counted", "record"),
    dtype=np.int64,
)
"""An input or a population. `first` is its first tile, and `last_lanes` has a bit for each neuron of its last.

The history holds `memory` ticks of it, whose tiles begin at `history` and whose counts at `slots`. It is `counted`
neuron by neuron if those differ in their synapses. `record` is its number among the recorded layers, or -1."""

_MODELS = {"graded": kernel.GRADED, "relu": kernel.RELU, "sigma_delta": kernel.SIGMA_DELTA, "sigma": kernel.SIGMA}


class Tables(NamedTuple):
    layers: np.ndarray
    """The inputs, then the populations."""
    links: np.ndarray
    """In the order of their targets."""
    arrays: tuple[np.ndarray, ...]
    history_tiles: int
    image_bytes: int


def tabulate(graph: Graph) -> Tables:
    shapes, tables = graph.shapes, LinkTables()
    numbers = {name: number for number, name in enumerate(shapes)}
    layers, first = [], 0
    for shape in shapes.values():
        tiles, spare = -(-math.prod(shape) // LANES), -math.prod(shape) % LANES
        layers.append({"first": first, "tiles": tiles, "last_lanes": (1 << LANES - spare) - 1, "memory": 1})
        first += tiles
    links: list[dict[str, int]] = []
    for pop in graph.populations:
        target = layers[numbers[pop.name]]
        target |= _neuron(pop) | {"links": len(links)}
        for link in graph.into(pop.name):
            source = layers[numbers[link.source]]
            fields = tables.add(link, shapes[link.source], pop.shape, target["first"])
            delays = [0] if isinstance(link, Conv) or link.delay is None else np.unique(link.delay).tolist()
            links += [fields | {"source": numbers[link.source], "delay": delay} for delay in delays]
            # A later layer is stepped first, so what it sent must last a tick longer.
            source["memory"] = max(source["memory"], delays[-1] + 1 + (source["first"] > target["first"]))
            if not (isinstance(link, OneToOne) and link.weight.all()):
                source["counted"] = 1
        target["link_count"] = len(links) - target["links"]
    kept = slots = 0
    for layer in layers:
        layer |= {"history": kept, "slots": slots, "record": -1}
        kept, slots = kept + layer["tiles"] * layer["memory"], slots + layer["memory"]
    if kept * LANES > 4 * MAX_NEURONS:
        raise LimitError("the graph's delays hold too many spikes to simulate; shorten them, or shrink its layers")
    for link_fields in links:
        link_fields["spare"], kept = kept, kept + (link_fields.get("kind") == kernel.ONE_TO_ALL)
    return Tables(_rows(layers, LAYER), _rows(links, LINK), tables.arrays(), kept + 1, tables.image_bytes)


def _rows(rows: list[dict[str, int]], kind: np.dtype) -> np.ndarray:
    return np.array([tuple(row.get(key, 0) for key in kind.names or ()) for row in rows], kind)


def _neuron(pop: Population) -> dict[str, int]:
    if not pop.graded:
        return Neuron.of(pop, math.inf)._asdict() | {"model": kernel.LIF}
    if pop.model == "graded" and not pop.vth:
        return {"model": kernel.PASSING}
    threshold = pop.vth << (pop.bias_exp + SCALE_BITS if pop.model == "sigma_delta" else 0)
    return {"model": _MODELS[pop.model], "threshold": threshold}
