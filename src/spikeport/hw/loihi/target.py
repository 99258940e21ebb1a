"""Loihi 2 as a `Target`. Its back ends load on first use, since `info` needs none of them."""

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from contextlib import AbstractContextManager
from pathlib import Path
from typing import Any

import numpy as np

from spikeport.core.errors import InputError
from spikeport.core.files import PathLike
from spikeport.core.units import Size
from spikeport.hw.design import ClassifierDesign
from spikeport.hw.graph import Graph, Input
from spikeport.hw.loihi import placement
from spikeport.hw.loihi.arithmetic import BIAS_RANGE, SCALE_BITS, WEIGHT_RANGE, round_weights
from spikeport.hw.loihi.graph_file import dump_graph, load_graph
from spikeport.hw.loihi.lava.estimate import LOAD_S, reset_seconds, tick_seconds
from spikeport.hw.loihi.limits import check_limits
from spikeport.hw.loihi.readout import HostReadout
from spikeport.hw.placement import WHOLE, Placement, View
from spikeport.hw.target import Lowered, Readout, Target
from spikeport.net.network import Net
from spikeport.sim.backend import Backend
from spikeport.sim.platform import Connection, ConnectionOptions


class Loihi2(Target[Graph]):
    name = Graph.target
    backends = ("fast", "lava", "loihi")
    options = {  # noqa: RUF012
        "lava": ("timeout", "lava_python"),
        "loihi": ("timeout", "lava_python", "partition", "board"),
    }
    cores_per_chip = placement.CORES_PER_CHIP
    profiles = Path(__file__).parent / "profiles"
    formats = dict.fromkeys((".net", ".h5", ".hdf5"), "netx")
    cures = {  # noqa: RUF012
        "overflow": "its 24-bit current or voltage overflowed; give it more leak, less weight or --reset-interval",
        "accumulator": "its input passed the 16-bit accumulator, so the chip differs; halve its weights and threshold",
    }

    @property
    def design(self) -> ClassifierDesign:
        from spikeport.hw.loihi.design import LoihiDesign

        return LoihiDesign()

    def lowerings(self, net: Net, only: str | None = None) -> Iterator[Lowered[Graph]]:
        from spikeport.hw.loihi.lowering import lowerings

        return lowerings(net, only)

    def read(self, path: PathLike, sensor: Size | None) -> Lowered[Graph]:
        from spikeport.hw.loihi.netx_read import read_netx

        return read_netx(path, sensor=sensor)

    def held_weights(self, scaled: Any) -> Any:
        return round_weights(scaled).clip(*WEIGHT_RANGE)

    def check(self, graph: Graph) -> list[str]:
        return check_limits(graph)

    def place(self, graphs: Mapping[str, Graph] | Graph, view: View = WHOLE) -> Placement:
        return placement.place(graphs, view=view)

    def export(self, name: str, graph: Graph, tick_us: float) -> tuple[dict[str, bytes], list[str]]:
        from spikeport.hw.loihi.netx_write import dump_netx, netx_obstacle
        from spikeport.hw.loihi.nir_write import dump_nir, nir_obstacle

        files, notes = {}, []
        if obstacle := netx_obstacle(graph):
            notes.append(f"{name} has no NetX file, and reaches the chip as a Lava Process: {obstacle}")
        else:
            files[f"{name}.net"] = dump_netx(graph)
            if any(pop.start.any() for pop in graph.populations):
                notes.append(f"{name}.net starts every voltage at 0, as NetX does, so its biases act a few ticks early")
        if obstacle := nir_obstacle(graph):
            notes.append(f"{name} has no NIR file: {obstacle}")
        else:
            files[f"{name}.nir"] = dump_nir(graph, tick_us)
        return files, notes

    def export_nir(self, graph: Graph, tick_us: float, reader: str | None) -> tuple[bytes, list[str]]:
        from spikeport.hw.loihi.nir_write import write_nir

        return write_nir(graph, tick_us, reader)

    def readout(self, graph: Graph, layer: str) -> Readout:
        return HostReadout(graph.population(layer))

    def watched(self, graph: Graph, faults: Counter[tuple[str, str]]) -> Backend:
        from spikeport.hw.loihi.fast.watched import watched_backend

        return watched_backend(graph, faults)

    def simulator(self, graph: Graph, record: Sequence[str] | None = None) -> Backend:
        from spikeport.hw.loihi.fast.graded.backend import fast_backend

        return fast_backend(graph, record)

    def reference(self, graph: Graph, record: Sequence[str] | None = None) -> Backend:
        from spikeport.hw.loihi.reference import ReferenceBackend

        return ReferenceBackend(graph, record)

    def connect(self, backend: str, options: ConnectionOptions) -> AbstractContextManager[Connection | None]:
        from spikeport.hw.loihi.lava.connection import connect

        return connect(backend, options)

    def seconds(self, backend: str, graph: Graph) -> tuple[float, float]:
        return LOAD_S[backend], tick_seconds(backend, graph)

    def reset_seconds(self, backend: str, graph: Graph) -> float:
        return reset_seconds(backend, graph)

    def firing_values(self, graph: Graph, layer: str, random: np.random.Generator) -> np.ndarray:
        population = graph.population(layer)
        firing = min(BIAS_RANGE[1], (population.vth << SCALE_BITS >> population.bias_exp) + 1)
        return random.integers(firing // 2, firing + 1, population.shape)

    def behind(self, graph: Graph, first: Graph) -> Graph | None:
        inputs = tuple(Input(name, first.shapes[name], graded=name in first.graded) for name in first.outputs)
        layers = tuple(layer for layer in graph.populations if layer.name not in first.shapes)
        links = tuple(link for link in graph.projections if link.target not in first.shapes)
        try:
            rest = Graph(inputs, layers, links, graph.outputs[len(first.outputs) :], graph.period)
            whole = Graph(
                first.inputs,
                first.populations + layers,
                first.projections + links,
                first.outputs + rest.outputs,
                first.period,
            )
        except InputError:
            return None
        return rest if dump_graph(whole) == dump_graph(graph) else None

    def dump(self, graph: Graph) -> bytes:
        return dump_graph(graph)

    def load(self, data: bytes, where: object) -> Graph:
        return load_graph(data, where)


TARGET = Loihi2()
