"""`map` in forked processes, for many short jobs. Python's share of those is large, and threads only queue for it."""

import gc
import multiprocessing
import os
import signal
import sys
import threading
import time
import warnings
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ProcessPoolExecutor
from contextlib import contextmanager
from itertools import chain
from typing import Any, TypeVar

from spikeport.core.progress import Reporter, reporting
from spikeport.core.threads import parallel_map, thread_count, using_threads

T = TypeVar("T")
U = TypeVar("U")

ITEMS_A_PROCESS = 16
"""With fewer, fixed shares are uneven and a fork costs more than it saves."""
SHORT_S = 0.002
"""Items quicker than this take longer on two threads than on one."""
_LARGEST_SHARE = 32
"""The items that a child takes at once."""

_job: tuple[Callable[[Any], Any], Sequence[Any]]


def forked_map(work: Callable[[T], U], items: Sequence[T], may_fork: bool = True) -> Iterator[U]:
    """`parallel_map` for many items. `may_fork` says that the work is spikeport's own, and changes only its result.

    It forks where that is safe: on Linux, in a program with no other thread. Elsewhere short items stay on one thread.
    """
    count = thread_count()
    if count == 1 or len(items) < count * ITEMS_A_PROCESS:
        return parallel_map(work, items)

    def on_one_thread(item: T) -> U:
        with using_threads(1):
            return work(item)

    # Another thread could hold a lock that a child would wait on for ever. The progress bar's holds none that it needs.
    others = (thread for thread in threading.enumerate() if thread is not threading.current_thread())
    if may_fork and sys.platform == "linux" and all(type(thread).__module__.startswith("rich.") for thread in others):
        return _in_processes(on_one_thread, items, count)
    return _on_threads_once_long(on_one_thread, items)


def _on_threads_once_long(work: Callable[[T], U], items: Sequence[T]) -> Iterator[U]:
    spent = 0.0
    for number, item in enumerate(items):
        start = time.thread_time()
        result = work(item)
        # The first item also loads all that the others need.
        spent += time.thread_time() - start if number else 0
        yield result
        if spent > SHORT_S * (number + 1):
            yield from parallel_map(work, items[number + 1 :])
            return


def _in_processes(work: Callable[[T], U], items: Sequence[T], count: int) -> Iterator[U]:
    # The first item loads all that the others need, which the children then share.
    yield work(items[0])
    done, size = 1, min(-(-len(items) // (4 * count)), _LARGEST_SHARE)
    shares = (range(first, min(first + size, len(items))) for first in range(1, len(items), size))
    lifeline = os.pipe()
    pool = ProcessPoolExecutor(count, multiprocessing.get_context("fork"), _start, (work, items, *lifeline))
    try:
        with warnings.catch_warnings(), _no_collection():
            # Python counts the libraries' idle threads, which a child does not use, and warns of them.
            warnings.filterwarnings("ignore", ".*multi-threaded", DeprecationWarning)
            # `pool.map` would cancel those left at an error, and Python 3.10 then fails as the children end.
            waiting = deque(pool.submit(_do, share) for share in shares)
        answers = (waiting.popleft().result() for _ in range(len(waiting)))
        for result, caught in chain.from_iterable(answers):
            for warning in caught:
                warnings.warn_explicit(*warning)
            done += 1
            yield result
    except Exception:
        # What a child failed at is done again here, so an error is raised as it is and a killed child loses nothing.
        pass
    finally:
        for end in lifeline:
            os.close(end)
        pool.shutdown()
    yield from map(work, items[done:])


@contextmanager
def _no_collection() -> Iterator[None]:
    """A child must never finalise its parent's garbage: an ONNX session would wait for ever for threads it lacks."""
    was_on = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if was_on:
            gc.enable()


def _start(work: Callable[[Any], Any], items: Sequence[Any], watched: int, held: int) -> None:
    """Begin a child, which inherits its arguments. It ends once the parent lets go of `held`, or is killed."""
    global _job
    _job = work, items
    os.close(held)
    threading.Thread(target=lambda: os.read(watched, 1) or os._exit(0), daemon=True).start()
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    signal.signal(signal.SIGTERM, signal.SIG_DFL)
    # A search for garbage would touch, and so copy, the parent's memory.
    gc.freeze()
    gc.enable()


def _do(share: range) -> list[tuple[Any, list[Any]]]:
    (work, items), answers = _job, []
    for number in share:
        with reporting(Reporter()), warnings.catch_warnings(record=True) as caught:
            result = work(items[number])
        answers.append((result, [(str(each.message), each.category, each.filename, each.lineno) for each in caught]))
    return answers
