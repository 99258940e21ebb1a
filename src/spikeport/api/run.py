"""`run`: a bundle on recordings, with its scores, counts and energy."""

import os
from collections.abc import Mapping
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

from spikeport.api.sources import open_source, slice_us, source_name
from spikeport.bundle.store import Bundle, BundleLike, load_bundle
from spikeport.core.errors import InputError, warn
from spikeport.core.files import PathLike, check_outputs, write_bytes
from spikeport.core.forks import forked_map
from spikeport.core.options import check_keywords, pick
from spikeport.core.progress import say
from spikeport.core.threads import using_threads
from spikeport.events.noise import NoiseOptions, add_noise, make_noise
from spikeport.events.opening import ReadOptions
from spikeport.events.recording import Recording
from spikeport.report.profile import ProfileLike, load_profile
from spikeport.report.quantities import parse_battery
from spikeport.report.result import RunResult, summarise
from spikeport.sim.backends import BackendOptions, chips
from spikeport.sim.batch import run_each
from spikeport.sim.gate_options import GateOptions, check_gate_options
from spikeport.sim.journal import Journal
from spikeport.sim.lava.estimate import announce
from spikeport.sim.pipeline import open_pipeline
from spikeport.sim.result import RecordingResult

if TYPE_CHECKING:
    from typing_extensions import Unpack

    from spikeport.sim.backends import Chips


class RunOptions(ReadOptions, NoiseOptions, GateOptions, BackendOptions, total=False):
    """The options for reading, noise, the gate and the back end, with `seed`."""


def run(
    bundle: BundleLike,
    source: Any,
    output: PathLike | None = None,
    *,
    report: PathLike | None = None,
    video: PathLike | None = None,
    profile: ProfileLike = None,
    battery: str | None = None,
    limit: int | None = None,
    threads: int | None = None,
    **options: "Unpack[RunOptions]",
) -> RunResult:
    """Run a bundle, with its spiking layers on a back end and the rest on the host.

    Args:
        bundle: A bundle, its folder, or `builtin:attention` or `builtin:recognition`.
        source: A file, a folder (`<class>/<recording>` gives labels), a scene's name, an array of events, an
            iterator of such arrays, or a list of recordings.
        output: Where to save the result as JSON, for `report` to price again. On `lava` and `loihi`, a stopped run
            goes on from its last finished recording when it is given the same output.
        report: Where to write the HTML report.
        video: Where to write a GIF of the first recording's truth, prediction and gate.
        profile: Built-in energy profiles or TOML files, joined by commas.
        battery: A capacity such as "10Wh", to give hours of running.
        limit: Run only this many recordings, taken evenly from the source.
        threads: The most threads to use. By default, all cores.
        **options: The command's other options, with `_` for `-`, such as `backend="lava"`, `gated=0.75`,
            `noise=0.01`, `duration="2s"` and `seed=1`.
    """
    check_keywords(options, RunOptions, "run")
    seed, loaded = options.get("seed") or 0, load_bundle(bundle)
    gate, reading, backend = pick(options, GateOptions), pick(options, ReadOptions), pick(options, BackendOptions)
    _check_gate(loaded, gate, video)
    prices, noise = load_profile(profile), make_noise(**pick(options, NoiseOptions))
    parse_battery(battery)

    with using_threads(threads), chips(**backend) as open_chip:
        clean = open_source(source, loaded.manifest, reading, seed, limit)
        if video is not None and clean[0].live:
            raise InputError("a live source cannot be replayed for --video; record it to a file first")
        recordings = [add_noise(recording, noise, slice_us(loaded.manifest), seed) for recording in clean]
        name = source_name(source, recordings)
        inputs = [bundle, source, profile, *options.values(), *(recording.name for recording in clean)]
        check_outputs([output, report, video], inputs)
        settings = _given({**reading, **gate, "seed": None, "limit": limit}) | noise.settings()
        job = [loaded.checksum, open_chip.label, seed, settings, name, [recording.name for recording in clean]]
        journal = Journal(Path(output), job) if output is not None and open_chip.slow else None
        # A child process must run no code of the user's, and could not share a file of spikes.
        may_fork = isinstance(source, str | os.PathLike) and not (options.get("save_spikes") or options.get("replay"))
        results = _run_all(loaded, recordings, gate, open_chip, journal, may_fork)

    result = summarise(
        loaded,
        results,
        source=name,
        backend=open_chip.label,
        seed=seed,
        settings=settings,
        profile=prices,
        battery=battery,
        measured=open_chip.measured,
        geometry=clean[0].geometry,
        bundle_name=None if isinstance(bundle, Bundle) else os.fspath(bundle),
    )
    if output is not None:
        write_bytes(output, result.model_dump_json().encode())
    if journal is not None:
        journal.discard()
    if loaded.manifest.attention:
        from spikeport.sim.attention import notes

        for note in notes(result.total_work()):
            warn(note)
    if report is not None:
        from spikeport.report.page import write_page

        write_page([result], report)
    if video is not None:
        from spikeport.sim.video import write_video

        with using_threads(threads):
            write_video(loaded, gate, recordings[0], video)
    return result


def _check_gate(bundle: Bundle, options: GateOptions, video: PathLike | None) -> None:
    check_gate_options(options)
    if video is not None and Path(video).suffix.lower() != ".gif":
        raise InputError(f"--video {video} is written as a GIF; end its name with .gif")
    wanted = _given({**options, "video": video, "seed": None, "baselines": None})
    if bundle.manifest.attention is None and wanted not in ({}, {"gate": "none"}):
        option = next(iter(wanted)).replace("_", "-")
        raise InputError(f"--{option} needs a gate, and this bundle has none; compile it together with a predictor")


def _given(options: Mapping[str, Any]) -> dict[str, Any]:
    return {key: value for key, value in options.items() if value is not None and value is not False}


def _run_all(
    bundle: Bundle,
    recordings: list[Recording],
    gate: GateOptions,
    open_chip: "Chips",
    journal: Journal | None,
    may_fork: bool,
) -> list[RecordingResult]:
    results = journal.finished() if journal else []
    left = recordings[len(results) :]
    if results:
        say(f"Going on after {len(results)} of {len(recordings)} recordings, which an earlier run finished.")
    if open_chip.slow and left and not left[0].live:
        advice = "" if journal or len(left) == 1 else " With -o RESULT.json, a stopped run can go on."
        announce(_estimate(bundle, left, gate, open_chip), open_chip.label, advice)
    spread: Any = map if open_chip.slow else partial(forked_map, may_fork=may_fork)
    for result in run_each(partial(open_pipeline, bundle, open_chip, gate), left, spread):
        results.append(result)
        if journal:
            journal.add(result)
    return results


def _estimate(bundle: Bundle, recordings: list[Recording], gate: GateOptions, open_chip: "Chips") -> float:
    """Seconds for all the recordings, from the ticks that the first takes on `fast`."""
    first = recordings[0]
    with chips("fast") as open_fast:
        work = open_pipeline(bundle, open_fast, gate | {"baselines": False})(first).work
    graphs = {
        name: graph.resized(first.size) if graph.convolutional else graph for name, graph in bundle.graphs.items()
    }
    return sum(open_chip.estimate(graphs[name], counts.ticks * len(recordings)) for name, counts in work.chip.items())
