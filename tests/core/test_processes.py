import io
import itertools
import os
import signal
import subprocess
import sys
import threading
import time
import warnings

import psutil
import pytest
from rich.console import Console
from rich.progress import Progress

from spikeport import InputError, SpikeportWarning
from spikeport.core.errors import warn
from spikeport.core.processes import ITEMS_A_PROCESS, forked_map
from spikeport.core.threads import thread_count, using_threads

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="forks only on Linux")
ITEMS = range(3 * ITEMS_A_PROCESS + 1)


@pytest.fixture(autouse=True)
def three_processes(monkeypatch):
    """The test runner's own threads are hidden, and no child may be left."""
    monkeypatch.setattr(threading, "enumerate", lambda: [threading.current_thread()])
    before = set(psutil.Process().children())
    with using_threads(3):
        yield
    assert set(psutil.Process().children()) <= before


def slow_id(_):
    """Slow enough for every child to get a share."""
    time.sleep(0.02)
    return os.getpid()


def test_many_items_go_to_one_process_a_thread_and_keep_their_order():
    numbers, threads, ids = zip(*forked_map(lambda n: (n, thread_count(), slow_id(n)), ITEMS), strict=True)
    assert (numbers, set(threads), len(set(ids) - {os.getpid()})) == (tuple(ITEMS), {1}, 3)


def test_results_that_share_parts_arrive_whole():
    parts = [[str(number)] * 3 for number in range(4)]

    def work(number):
        return {"own": [number, str(number)], "shared": parts[number % 4]}

    assert list(forked_map(work, ITEMS)) == list(map(work, ITEMS))


def test_few_items_or_another_thread_keep_to_this_process(monkeypatch):
    assert set(forked_map(lambda _: os.getpid(), ITEMS[:-2])) == {os.getpid()}
    monkeypatch.setattr(threading, "enumerate", lambda: [threading.current_thread(), threading.Thread(daemon=True)])
    assert set(forked_map(lambda _: os.getpid(), ITEMS)) == {os.getpid()}


@pytest.mark.parametrize(("seconds", "threaded"), [(0.0005, False), (0.02, True)])
def test_without_forks_only_long_items_go_to_threads(seconds, threaded, monkeypatch):
    clock = itertools.count(step=seconds)
    monkeypatch.setattr(time, "thread_time", lambda: next(clock))
    done = list(forked_map(lambda item: (item, os.getpid(), threading.get_ident()), ITEMS, may_fork=False))
    assert [(item, process) for item, process, _ in done] == [(item, os.getpid()) for item in ITEMS]
    assert (done[-1][2] != threading.get_ident()) == threaded


def test_a_childs_warning_and_error_reach_the_caller():
    def work(number):
        if number == 4:
            warn("four")
        if number == 8:
            raise InputError("eight")

    with pytest.warns(SpikeportWarning, match="four") as caught, pytest.raises(InputError, match="eight"):
        list(forked_map(work, ITEMS))
    assert len(caught) == 1


def test_another_librarys_warning_keeps_its_category():
    with pytest.warns(RuntimeWarning, match="theirs") as caught:
        list(forked_map(lambda n: n == 4 and warnings.warn("theirs", RuntimeWarning, stacklevel=1), ITEMS))
    assert [each.category for each in caught] == [RuntimeWarning]


@pytest.mark.filterwarnings("error")
def test_a_childs_warning_is_an_error_where_the_caller_says_so():
    with pytest.raises(SpikeportWarning, match="four"):
        list(forked_map(lambda number: number == 4 and warn("four"), ITEMS))


def test_a_progress_bar_does_not_stop_the_fork(monkeypatch):
    monkeypatch.undo()
    before = threading.enumerate()
    with Progress(console=Console(file=io.StringIO(), force_terminal=True)):
        (bar,) = set(threading.enumerate()) - set(before)
        monkeypatch.setattr(threading, "enumerate", lambda: [threading.current_thread(), bar])
        assert len(set(forked_map(slow_id, ITEMS)) - {os.getpid()}) == 3


def test_the_share_of_a_killed_child_is_not_lost():
    parent = os.getpid()

    def work(number):
        if number == 7 and os.getpid() != parent:
            os.kill(os.getpid(), signal.SIGKILL)
        return number

    assert list(forked_map(work, ITEMS)) == list(ITEMS)


def test_children_end_with_a_parent_that_is_killed():
    code = """
import os, time
from spikeport.core.processes import forked_map
from spikeport.core.threads import using_threads
with using_threads(3):
    for number in forked_map(lambda n: time.sleep(0.01) or n, range(10**6)):
        if number == 5:
            os._exit(0)
"""
    # The children hold its output open, so this returns only once they have ended.
    assert subprocess.run([sys.executable, "-c", code], capture_output=True, timeout=60).stderr == b""


def test_a_child_finalises_none_of_the_garbage_that_it_starts_with():
    """An ONNX session among it would wait for ever for its threads, which a child does not have."""
    script = """
import gc, os
from spikeport.core.processes import _in_processes
class Cycle:
    def __init__(self):
        self.itself = self
    def __del__(self):
        os.write(1, b"finalised ")
os.register_at_fork(after_in_child=Cycle)
gc.set_threshold(1)
parent = os.getpid()
found = list(_in_processes(lambda _: (os.getpid() != parent, gc.isenabled()), range(40), 2))
print(found == [(False, True)] + [(True, True)] * 39, gc.isenabled())
"""
    done = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True, timeout=60)
    assert done.stdout == "True True\n", done.stderr
