"""Timing contenders, each in a process of its own, in the environment that suits it, on the same cores.

A contender is a function that sets a job up and returns a callable, or several by the name of their mode, of which the
fastest counts, or a context manager that yields one. The callable does the job and returns a number, such as a count
of spikes, that shows what it did.
"""

import importlib
import json
import multiprocessing
import os
import resource
import statistics
import subprocess
import sys
import time
import warnings
from concurrent.futures import ProcessPoolExecutor
from contextlib import AbstractContextManager, ExitStack
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

from spikeport.core.threads import let_idle_threads_sleep, using_threads

ROOT = Path(__file__).resolve().parents[2]
OURS = "spikeport"
THREADS = (1, 2)
SECONDS_A_JOB = 0.5
FEWEST_RUNS, MOST_RUNS = 3, 200
_THREAD_VARIABLES = ("_NUM_THREADS", "OMP_WAIT_POLICY", "GOMP_SPINCOUNT", "OPENBLAS_THREAD_TIMEOUT")


@dataclass(frozen=True)
class Contender:
    name: str
    function: str
    """As "module:function", in this package."""
    environment: str = ".venv"
    tolerance: float | None = 0.02
    """How far its check may be from spikeport's, as a share. None for a peer whose method gives other output."""


@dataclass(frozen=True)
class Timing:
    seconds: list[float]
    check: float
    peak_mb: float
    mode: str

    @property
    def median(self):
        return statistics.median(self.seconds)

    def __str__(self):
        low, _, high = statistics.quantiles(self.seconds, method="inclusive")
        return f"{number(self.median * 1e3)} ± {number((high - low) * 500, 1)}"


class OwnTime(NamedTuple):
    """What a job returns if it times the part of itself that counts."""

    seconds: float
    check: float


def number(value, digits=3):
    return f"{float(f'{value:.{digits}g}'):,.10g}"


def measure(contender, jobs):
    """A `Timing` for each (parameters, threads) of `jobs`."""
    python = ROOT / contender.environment / "bin" / "python"
    if not python.exists():
        sys.exit(f"{contender.environment} is missing; run the benchmarks with `make bench`")
    print(f"timing {contender.function}", file=sys.stderr, flush=True)
    command = [python, "-m", __spec__.name, contender.function, json.dumps(jobs)]
    variables = {key: value for key, value in os.environ.items() if not key.endswith(_THREAD_VARIABLES)}
    if contender.name == OURS:
        # As its command line does. A peer keeps torch's spinning threads, which are quicker on an idle machine.
        let_idle_threads_sleep(variables)
    output = subprocess.run(command, cwd=ROOT, env=variables, stdout=subprocess.PIPE, check=True, text=True).stdout
    return [Timing(**timing) for timing in json.loads(output.splitlines()[-1])]


def compare(works, ours, peers, threads=THREADS):
    """Rows of a table: each work of `works` (label: parameters) by each contender, with spikeport's lead."""
    jobs = [(parameters, count) for parameters in works.values() for count in threads]
    keys = [(label, count) for label in works for count in threads]
    timings = {each: dict(zip(keys, measure(each, jobs), strict=True)) for each in (ours, *peers)}
    rows = []
    for label in works:
        for contender, mine in timings.items():
            row = {"work": label if contender is ours else "", "by": contender.name}
            for count in threads:
                timing, base = mine[label, count], timings[ours][label, count]
                check_same_work(contender, label, timing, base)
                row[f"ms, {count} thread{'s' * (count > 1)}"] = str(timing)
                row[f"lead, {count}"] = "" if contender is ours else f"{number(timing.median / base.median, 2)}x"
            if mode := mine[label, threads[0]].mode:
                row["by"] += f" ({mode})"
            rows.append(row | {"peak MB": number(max(mine[label, count].peak_mb for count in threads), 2)})
    return rows


def check_same_work(contender, label, timing, ours):
    if contender.tolerance is not None and abs(timing.check - ours.check) > contender.tolerance * ours.check:
        sys.exit(f"{contender.name} did other work on {label}: {timing.check} against {ours.check}")


def checked_once(job, check):
    """A contender that leaves its check out of the timed runs."""
    value = check(job())
    return lambda: (job(), value)[1]


def _timed(job):
    start = time.perf_counter()
    check = job()
    return check if isinstance(check, tuple) else (time.perf_counter() - start, float(check))


def _time_job(function, parameters, threads):
    os.sched_setaffinity(0, sorted(os.sched_getaffinity(0))[:threads])
    if "torch" in sys.modules:
        sys.modules["torch"].set_num_threads(threads)
    with using_threads(threads), ExitStack() as stack:
        made = function(**parameters)
        made = stack.enter_context(made) if isinstance(made, AbstractContextManager) else made
        modes = made if isinstance(made, dict) else {"": made}
        trials = {mode: _timed(job)[0] for mode, job in modes.items()}
        if len(modes) > 1:
            trials = {mode: _timed(job)[0] for mode, job in modes.items()}
        mode = min(trials, key=trials.get)
        runs = []
        while len(runs) < FEWEST_RUNS or (sum(run[0] for run in runs) < SECONDS_A_JOB and len(runs) < MOST_RUNS):
            runs.append(_timed(modes[mode]))
    peak_mb = max(resource.getrusage(who).ru_maxrss for who in (resource.RUSAGE_SELF, resource.RUSAGE_CHILDREN)) / 1024
    return {"seconds": [run[0] for run in runs], "check": runs[-1][1], "peak_mb": peak_mb, "mode": mode}


def _serve(target, jobs):
    warnings.simplefilter("ignore")
    module, name = target.split(":")
    function = getattr(importlib.import_module(f"{__package__}.{module}"), name)
    timings = []
    for job in json.loads(jobs):
        # A fork pays for the imports once, and still gives each job its own threads and its own peak memory.
        with ProcessPoolExecutor(1, multiprocessing.get_context("fork")) as child:
            timings.append(child.submit(_time_job, function, *job).result())
    print(json.dumps(timings))


if __name__ == "__main__":
    _serve(*sys.argv[1:])
