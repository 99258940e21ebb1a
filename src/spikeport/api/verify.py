"""`verify`: the proof that Lava, or the chip, gives the simulator's spikes."""

import os
from collections.abc import Iterator, Sequence
from contextlib import closing
from functools import partial
from typing import TYPE_CHECKING, Any

from spikeport.api.sources import open_source
from spikeport.api.verify_result import ModelCheck, Verification
from spikeport.bundle.graph_file import dump_graph
from spikeport.bundle.store import Bundle, BundleLike, load_bundle
from spikeport.core.errors import InputError
from spikeport.core.files import PathLike
from spikeport.core.hdf5_tree import read_tree
from spikeport.core.options import check_keywords
from spikeport.core.threads import using_threads
from spikeport.core.units import Size, SizeLike, parse_size
from spikeport.events.opening import ReadOptions
from spikeport.hw.graph import Graph
from spikeport.hw.netx_write import dump_netx, netx_obstacle
from spikeport.sim.backends import lava_child
from spikeport.sim.compare import Check, check_backend, check_saved
from spikeport.sim.gate_options import GateOptions
from spikeport.sim.lava.backend import LavaBackend
from spikeport.sim.lava.child import Child
from spikeport.sim.lava.estimate import NETX_IMPORT_S, announce, estimate_seconds, tick_seconds
from spikeport.sim.selftest import SUFFIX, load_selftest, make_selftest
from spikeport.sim.spike_file import SpikeFile
from spikeport.sim.tape import Take, Tape, Track, record_tape

if TYPE_CHECKING:
    from typing_extensions import Unpack

DEFAULT_SECONDS = 20
"""By default, a check gets the ticks that should take Lava this long, but no fewer than `MIN_TICKS`."""
MIN_TICKS = 32

_SELF_TEST = "the self-test"


def verify(
    bundle: BundleLike,
    source: Any = None,
    *,
    backend: str | None = None,
    model: PathLike | Sequence[PathLike] | None = None,
    whole: bool = False,
    limit: int | None = None,
    netx: bool = True,
    outputs_only: bool = False,
    replay: PathLike | None = None,
    partition: str | None = None,
    board: str | None = None,
    timeout: str | None = None,
    lava_python: PathLike | None = None,
    seed: int = 0,
    threads: int | None = None,
    **reading: "Unpack[ReadOptions]",
) -> Verification:
    """Compare `fast` with Lava or Loihi: each layer's spikes on every tick, and its currents and voltages at the end.

    A difference raises nothing. The result's `passed` is then false, and its `first` names the tick, layer and neuron.

    Args:
        bundle: A bundle, its folder, or `builtin:attention` or `builtin:recognition`.
        source: Whatever `run` takes. With none, the bundle's own self-test runs, at `sensor` if that is given.
        backend: `lava` (the default) or `loihi`. With `fast`, only the self-test or the model is checked.
        model: The model files that the bundle was compiled from, to compare with it layer by layer.
        whole: Check all of the source. Otherwise, unless `duration` or `limit` is given, the check stops after
            about 20 seconds of Lava's time.
        limit: Check only this many recordings, taken evenly from the source.
        netx: On `lava`, also run the bundle's NetX files through stock lava-dl.
        outputs_only: Read only the layers whose spikes go to the host, which is easier on the chip's link.
        replay: A file from `run --save-spikes`, to compare in place of a back end and a source.
        partition: The SLURM partition, for `loihi`.
        board: The SLURM node, for `loihi`.
        timeout: The most time that Lava may work, as "20min". Time in the queue does not count.
        lava_python: The Python to run Lava in.
        seed: Fixes a scene.
        threads: The most threads for `fast` and torch.
        **reading: `sensor`, `start`, `duration`, `crop`, `downsample`, `columns` and `time_unit`.
    """
    check_keywords(reading, ReadOptions, "verify")
    loaded = load_bundle(bundle)
    models = [model] if isinstance(model, str | os.PathLike) else list(model or ())
    given = {key for key, value in reading.items() if value is not None} | ({"limit"} if limit is not None else set())
    if replay is not None:
        if models or given or any(option is not None for option in (source, backend, partition, board, lava_python)):
            raise InputError("--replay holds the chip's own input and spikes; give only the bundle beside it")
        with using_threads(threads):
            return _verify_saved(loaded, replay)
    backend = backend or "lava"
    if source is None and (needless := sorted(given - {"sensor"} | ({"model"} if models else set()))):
        raise InputError(f"--{needless[0].replace('_', '-')} needs a recording; give one after the bundle")
    if backend == "fast" and source is not None and not models:
        raise InputError("--backend fast leaves nothing to compare a recording with; give --model, or lava or loihi")

    checks: list[Check] = []
    notes: list[str] = []
    compared: list[ModelCheck] = []
    options = {"partition": partition, "board": board, "timeout": timeout}
    with using_threads(threads), lava_child(backend, lava_python=lava_python, **options) as child:
        if source is None:
            tape, checks = _self_tests(loaded, reading.get("sensor"))
        else:
            recordings = open_source(source, loaded.manifest, reading, seed, limit)
            room = None if whole or given & {"duration", "limit"} else partial(_room, child)
            tape = record_tape(loaded, recordings, _gate(loaded, seed), room)
            if not tape.tracks:
                raise InputError("the recording has no events to compare on; give another, or none for the self-test")
            if models:
                from spikeport.api.verify_model import check_model

                compared = [check_model(path, loaded, list(_parts(loaded, tape)), recordings, tape) for path in models]
        if child is not None:
            files = _netx_files(loaded, tape, child, notes) if netx else []
            checks += _run_checks(child, tape, files, outputs_only)
    return _result(backend, checks, compared, notes, tape)


def _gate(bundle: Bundle, seed: int) -> GateOptions:
    """The default gate, unless it lacks its evaluator."""
    stage = bundle.manifest.attention
    return {"seed": seed, "gate": "periodic" if stage and stage.evaluator is None else None}


def _room(child: Child | None, graph: Graph) -> int:
    return max(MIN_TICKS, int(DEFAULT_SECONDS / tick_seconds(child.backend if child else "lava", graph)))


def _self_tests(bundle: Bundle, sensor: SizeLike | None) -> tuple[Tape, list[Check]]:
    """The input for the back end, and the check of `fast` against the spikes that the bundle was compiled with."""
    tracks, checks = [], []
    for name, graph in bundle.graphs.items():
        feed, expected = load_selftest(bundle.file(name + SUFFIX), graph, name + SUFFIX)
        checks.append(check_saved(name, graph, list(expected), [(_SELF_TEST, [(feed, expected)])], "self-test"))
        if sensor is not None:
            size = parse_size(sensor)
            graph = graph.resized(bundle.manifest.geometry.on(size).size_after(size))
            feed, _ = load_selftest(make_selftest(graph), graph, name)
        tracks.append(Track(name, graph, [Take(_SELF_TEST, [feed])]))
    return Tape(tracks, [], whole=True), checks


def _parts(bundle: Bundle, tape: Tape) -> Iterator[Track]:
    """A track for each of the bundle's own graphs. A system runs two of them joined."""
    for track in tape.tracks:
        if track.name in bundle.graphs:
            yield track
            continue
        for name, graph in bundle.graphs.items():
            _, height, width = track.graph.shapes[graph.inputs[0].name]
            yield track.part(name, graph.resized(Size(width, height)))


def _netx_files(bundle: Bundle, tape: Tape, child: Child, notes: list[str]) -> list[tuple[Track, bytes]]:
    if child.backend != "lava":
        notes.append("NetX files are checked on --backend lava alone, to spare the chip's time.")
        return []
    if not child.facts["netx"]:
        notes.append(f"NetX files were not checked, since {child.python} lacks lava-dl.")
        return []
    files = []
    for track in _parts(bundle, tape):
        if obstacle := netx_obstacle(track.graph):
            notes.append(f"{track.name} has no NetX file to check: {obstacle}.")
        elif track.graph.shapes == bundle.graph(track.name).shapes:
            data = bundle.file(f"{track.name}.net")
            if data != dump_netx(track.graph):
                # Stock NetX would follow a file's links to other files. This refuses them.
                read_tree(data, f"{track.name}.net")
            files.append((track, data))
        else:
            notes.append(f"The NetX file of {track.name} was written again, for this sensor's size.")
            files.append((track, dump_netx(track.graph)))
    return files


def _run_checks(child: Child, tape: Tape, files: list[tuple[Track, bytes]], outputs_only: bool) -> list[Check]:
    jobs: list[tuple[Track, bytes | None]] = [*((track, None) for track in tape.tracks), *files]
    seconds = NETX_IMPORT_S * bool(files) + sum(
        estimate_seconds(child.backend, job.graph, job.ticks) for job, _ in jobs
    )
    announce(seconds, child.backend)
    checks = []
    for track, file in jobs:
        layers = None if outputs_only else [population.name for population in track.graph.populations]
        with LavaBackend(child, track.graph, layers, file) as other:
            checks.append(check_backend(track, other, child.backend if file is None else "netx"))
    return checks


def _verify_saved(bundle: Bundle, path: PathLike) -> Verification:
    checks = []
    with closing(SpikeFile(path)) as file:
        label = f"{file.backend} (replayed)"
        for digest, (name, graph) in file.graphs().items():
            if not any(_holds(graph, own) for own in bundle.graphs.values()):
                raise InputError(f"{path} holds spikes of another bundle's {name}; give the bundle that saved it")
            takes = ((f"saved recording {n}", calls) for n, calls in enumerate(file.takes(digest, graph), 1))
            checks.append(check_saved(name, graph, graph.outputs, takes, label))
    if not checks:
        raise InputError(f"{path} holds no spikes; save some with `spikeport run --save-spikes`")
    return _result(label, checks, [], ["A saved run has the outputs' spikes alone, and no voltages."], None)


def _holds(graph: Graph, own: Graph) -> bool:
    """Whether `own`, at some sensor size, is all or a part of `graph`."""
    try:
        part = Graph(
            tuple(port for port in graph.inputs if port.name in own.shapes),
            tuple(population for population in graph.populations if population.name in own.shapes),
            tuple(link for link in graph.projections if link.target in own.shapes),
            own.outputs,
        )
        return dump_graph(part.resized(Size(*own.inputs[0].shape[:0:-1])) if own.convolutional else part) == dump_graph(
            own
        )
    except InputError:
        return False


def _result(
    backend: str, checks: list[Check], models: list[ModelCheck], notes: list[str], tape: Tape | None
) -> Verification:
    main = [check for check in checks if check.against == backend] or checks
    ticks = sum(track.ticks for track in tape.tracks) if tape else sum(check.ticks for check in main)
    faults = [check.first.describe(check.against) for check in checks if check.first]
    faults += [
        layer.describe(model.model) for model in models for layer in model.layers if layer.error > layer.tolerance
    ]
    whole = tape is None or tape.whole
    if tape and not whole:
        reached = tape.tracks[0].takes
        where = reached[0].source if len(reached) == 1 else f"{len(reached)} recordings"
        notes = [
            f"Only the first {ticks} ticks, of {where}, were checked. Give --whole, --duration or --limit.",
            *notes,
        ]
    if silent := [layer.layer for check in main for layer in check.layers if not layer.spikes]:
        notes = [*notes, f"No spike was fired in {', '.join(silent)}; a busier input would prove more."]
    return Verification(
        passed=not faults,
        backend=backend,
        spikes=sum(check.spikes for check in main) or sum(row.spikes or 0 for each in models for row in each.layers),
        mismatches=sum(check.mismatches for check in checks),
        ticks=ticks,
        whole=whole,
        first=next(iter(faults), None),
        checks=tuple(checks),
        models=tuple(models),
        notes=tuple(notes),
    )
