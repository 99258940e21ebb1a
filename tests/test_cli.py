"""What all commands share."""

import json
import re
import shlex
import subprocess
import sys

import nir
import numpy as np
import pytest
import typer

from spikeport.cli.app import build_app, invoke
from tests.exchange.builders import chain, integrate_and_fire


def commands(group=None, path=()):
    for name, command in (group or typer.main.get_command(build_app())).commands.items():
        if hasattr(command, "commands"):
            yield from commands(command, (*path, name))
        else:
            yield " ".join((*path, name)), command


EXAMPLES = {name: command.epilog for name, command in commands()}
SHORTER = {
    "train classifier": "--epochs 1 --duration 100ms --threads 1",
    "train predictor": "--steps 2 --width 8 --duration 200ms --evaluator-effort 0 --threads 1",
    "sweep": "--dry-run",
}


@pytest.mark.parametrize("name", [pytest.param(n, marks=[pytest.mark.lava] * (n == "verify")) for n in EXAMPLES])
def test_each_commands_example_works_and_prints_one_object(name, users_folder, capsys):
    example = re.fullmatch(rf"Example: spikeport ({name}\b.*)", EXAMPLES[name])[1]
    if name == "report":
        assert invoke(["demo"]) == 0
        capsys.readouterr()
    if name == "finetune":
        weight = nir.Linear(np.random.default_rng(0).normal(0.02, 0.1, (4, 64 * 48)))
        nir.write("model.nir", chain([64 * 48], weight, integrate_and_fire([4])))
    assert invoke(shlex.split(f"{example} {SHORTER.get(name, '')} --json")) == 0
    assert isinstance(json.loads(capsys.readouterr().out), dict)


@pytest.mark.parametrize("name", EXAMPLES)
def test_help_shows_the_example(name, capsys):
    assert invoke([*name.split(), "--help"]) == 0
    assert "Example" in capsys.readouterr().out


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ("nonsense", "nonsense"),
        ("run builtin:recognition", "INPUT"),
        ("run builtin:nothing shapes", "builtin:recognition"),
        ("run builtin:recognition shaeps", "not a scene"),
        ("run builtin:recognition missing.raw -o out.json", "does not exist"),
        ("run builtin:recognition shapes --gate threshold", "predictor"),
        ("run builtin:recognition shapes --limit x", "--limit"),
        ("run builtin:recognition walk.aedat4 -o walk.aedat4", "would replace the input"),
        ("run builtin:attention walk.aedat4 --video out.mp4", "GIF"),
    ],
)
def test_bad_input_gets_one_line_and_leaves_nothing(line, cause, users_folder, capsys):
    assert invoke(line.split()) == 2
    out, err = capsys.readouterr()
    assert (out, err.count("\n")) == ("", 1)
    assert cause in err
    assert [path.name for path in users_folder.iterdir()] == ["walk.aedat4"]


def test_info_encode_and_run_load_neither_torch_nor_lava(users_folder):
    script = """
import sys
from spikeport.cli.app import invoke
assert invoke(["info", "walk.aedat4"]) == 0 and "numba" not in sys.modules
for line in ("encode -o out.npy", "run builtin:recognition", "run builtin:attention"):
    assert invoke([*line.split(), "walk.aedat4"]) == 0
print("loaded:", sorted({"torch", "lava", "norse", "matplotlib"} & set(sys.modules)))
"""
    done = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True)
    assert done.stdout.endswith("loaded: []\n"), done.stderr


def test_a_command_that_loads_torch_collects_its_garbage_at_exit(users_folder):
    script = """
import os, sys, torch
from spikeport.cli.app import main
class Cycle:
    def __del__(self, write=os.write):
        write(2, b"collected")
kept = Cycle()
kept.itself = kept
sys.argv[1:] = ["info", "walk.aedat4"]
main()
"""
    assert subprocess.run([sys.executable, "-c", script], capture_output=True).stderr.endswith(b"collected")
