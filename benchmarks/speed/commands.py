"""Whole processes: how soon they start, and how time and memory grow with the data."""

import os
import shutil
import statistics
import subprocess
import sys

import h5py

from benchmarks.speed import inputs
from benchmarks.speed.harness import FEWEST_RUNS, number
from spikeport.core.threads import thread_count
from tests.readers import writers

SPIKEPORT = [sys.executable, "-m", "spikeport"]
_ONE = ("--threads", "1")
# A child's peak memory starts at its parent's size, so a small process starts the command.
_LAUNCHER = """
import resource, subprocess, sys, time
start = time.perf_counter()
subprocess.run(sys.argv[1:], check=True, capture_output=True)
print(time.perf_counter() - start, resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss / 1024)
"""


def arguments(command, path):
    return {
        "info": ["info", path],
        "encode": ["encode", path, "-o", inputs.WORK / "codes.npy"],
        "run": ["run", "builtin:recognition", path],
    }[command]


def _whole(command):
    return subprocess.run(command, capture_output=True, check=True, text=True).stdout


def _seconds_and_megabytes(command):
    return [float(figure) for figure in _whole([sys.executable, "-c", _LAUNCHER, *command]).split()]


def on_a_small_file(command):
    line = [*SPIKEPORT, *arguments(command, inputs.DATA / "nmnist/test/9/801.bin")]
    return lambda: _whole(line) is not None


def import_torch(command):
    return lambda: _whole([sys.executable, "-c", "import torch"]) is not None


def growth():
    """A million events a second on 128 x 128, for 10 and for 100 seconds."""
    path, figures = inputs.WORK / "long.dat", {}
    header = writers.dat(inputs.random_events(0, "128x128", 0, 1), (128, 128))
    path.write_bytes(header)
    for first, stop in ((0, 10), (10, 100)):
        with path.open("ab") as file:
            for second in range(first, stop):
                events = inputs.random_events(10**6, "128x128", second * 10**6, (second + 1) * 10**6)
                file.write(writers.dat(events, (128, 128))[len(header) :])
        for command in ("info", "encode", "run"):
            figures.setdefault(command, []).append(_seconds_and_megabytes([*SPIKEPORT, *arguments(command, path)]))
    path.unlink()
    return [
        {
            "command": f"`{command}`",
            "10 million events": f"{number(short[0])} s, {number(short[1])} MB",
            "100 million events": f"{number(long[0])} s, {number(long[1])} MB",
            "time": f"{number(long[0] / short[0], 2)}x",
            "memory": f"{number(long[1] / short[1])}x",
        }
        for command, (short, long) in figures.items()
    ]


def _repeated_ecf(path, events, rows=2**14):
    """One chunk over and over, each at a later time, as the tests' encoder is slow."""
    with h5py.File(writers.prophesee_hdf5(path, events[:rows], (128, 128), rows), "a") as file:
        stored = file["CD/events"]
        data = stored.id.read_direct_chunk((0,))[1]
        stored.resize((len(events),))
        for first in range(rows, len(events), rows):
            stored.id.write_direct_chunk((first,), data[:4] + (2 * first).to_bytes(8, "little") + data[12:])
    return path


def container_memory():
    """Peak memory of `info` at two sizes."""
    formats = {
        "EVT 2.1": lambda events: writers.write(inputs.WORK / "big.raw", writers.evt21(events, (128, 128))),
        "ROS 1, evt3": lambda events: writers.bag(inputs.WORK / "big.bag", events, "evt3", (128, 128), 5000),
        "ROS 2, mono": lambda events: writers.bag(inputs.WORK / "big_mcap", events, "mono", (128, 128), 5000),
        "MATLAB": lambda events: writers.matlab(inputs.WORK / "big.mat", events),
        "Prophesee HDF5": lambda events: _repeated_ecf(inputs.WORK / "big.hdf5", events),
    }
    sizes, rows = [inputs.random_events(count, "128x128", 0, count) for count in (11 * 10**5, 11 * 10**6)], []
    for label, write in formats.items():
        small, large = (_seconds_and_megabytes([*SPIKEPORT, "info", write(events)])[1] for events in sizes)
        peaks = {"1.1 million events": f"{number(small)} MB", "11 million events": f"{number(large)} MB"}
        rows.append({"format": label, **peaks, "memory": f"{number(large / small)}x"})
    return rows


def streaming():
    """Training on 50,000 events a second on 64 x 64: 8 recordings of 20 seconds, then 16 of 100."""
    folder, figures = inputs.WORK / "streamed", {}
    options = {"classifier": "--neuron tbr --epochs 1 --width 0.05", "predictor": "--steps 50 --evaluator-effort 0"}
    for count, seconds in ((8, 20), (16, 100)):
        for index in range(count):
            events = inputs.random_events(50_000 * seconds, "64x64", index, seconds * 10**6)
            writers.write(folder / "train" / "ab"[index % 2] / f"{index}.dat", writers.dat(events, (64, 64)))
        for kind, chosen in options.items():
            command = [*SPIKEPORT, "train", kind, folder, "-o", inputs.WORK / "timed.safetensors", *chosen.split()]
            figures.setdefault(kind, []).append(
                _seconds_and_megabytes([*command, "--device", "cpu", "--threads", "1"])[1]
            )
    shutil.rmtree(folder)
    return [
        {
            "command": f"`train {kind}`",
            "8 million events (104 MB)": f"{number(small)} MB",
            "80 million events (1,040 MB)": f"{number(large)} MB",
            "memory": f"{number(large / small)}x",
        }
        for kind, (small, large) in figures.items()
    ]


def beside_other_work():
    """CPU time on the default threads and on one, while a busy loop runs on every core."""
    model, digits = inputs.WORK / "timed.safetensors", inputs.DATA / "nmnist"
    network = inputs.DATA / "nir/cnn_sinabs.nir", "--trained-in", "sinabs", "--tick", "1ms"
    bundle = inputs.WORK / "cnn"
    lines = {
        "train predictor": ["balls64", "--steps", "40", "--evaluator-effort", "0", "-o", model],
        "train classifier": [digits, "--epochs", "2", "-o", model],
        "train classifier --network spiking": [digits, "--epochs", "2", "-o", model],
        "finetune": [*network, digits / "test", "--epochs", "1", "--duration", "100ms", "--accept-loss", "-o", bundle],
        "run builtin:attention": [inputs.DATA / "gestures", "--sensor", "128x128"],
        "run builtin:recognition": ["shapes", "--limit", "40"],
        "encode": [inputs.DATA / "formats/davis346_noisy.aedat4", "-o", inputs.WORK / "codes.npy"],
        "compile": [*network, "-o", bundle],
    }

    def cpu_seconds(*words):
        before = sum(os.times()[2:4])
        _whole([*SPIKEPORT, *words])
        return sum(os.times()[2:4]) - before

    loops, rows = [subprocess.Popen([sys.executable, "-c", "while True: pass"]) for _ in range(thread_count())], []
    try:
        for name, words in lines.items():
            # A median also leaves out a first run that compiles kernels.
            pairs = [[cpu_seconds(*name.split(), *words, *more) for more in (_ONE, ())] for _ in range(FEWEST_RUNS)]
            one, default = map(statistics.median, zip(*pairs, strict=True))
            times = {"CPU s, 1 thread": number(one), "CPU s, default": number(default)}
            rows.append({"command": f"`{name}`", **times, "ratio": f"{number(default / one)}x"})
    finally:
        for loop in loops:
            loop.kill()
    return rows
