import os
import subprocess
import sys
from pathlib import Path

CODE = """
from numba.core.registry import cpu_target
from spikeport.core.kernels.products import dot_lanes
from tests.graphs import random_feed, random_graph
from tests.sim import test_graded
from tests.sim.test_fast import assert_runs_as_reference

assert cpu_target.target_context.codegen().magic_tuple()[1:] == ("generic", "")
assert dot_lanes() == 0
for seed in (1, 2):
    graph = random_graph(seed)
    assert_runs_as_reference(graph, random_feed(graph, 50, seed, activity=(0.05, 0.5)[seed - 1]))
for seed in range(12):
    test_graded.test_a_conv_equals_the_reference_whether_busy_or_quiet(seed)
"""


def test_fast_is_exact_on_a_cpu_without_wide_vectors():
    variables = {**os.environ, "NUMBA_CPU_NAME": "generic"}
    subprocess.run([sys.executable, "-c", CODE], cwd=Path(__file__).parents[2], env=variables, check=True)
