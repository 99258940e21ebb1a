"""`map` in forked processes, for many short jobs. Python's share of those is large, and threads only queue for it."""

import gc
import os
import pickle
import signal
import sys
import threading
import time
import warnings
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, suppress
from typing import IO, NoReturn, TypeVar

from spikeport.core.errors import warn
from spikeport.core.progress import Reporter, reporting
from spikeport.core.threads import parallel_map, thread_count, using_threads

T = TypeVar("T")
U = TypeVar("U")

ITEMS_A_PROCESS = 16
"""With fewer, fixed shares are uneven and a fork costs more than it saves."""
SHORT_S = 0.002
"""Items quicker than this take longer on two threads than on one."""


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
    with ExitStack() as stack:
        pipes: dict[int, IO[bytes]] = {}
        with suppress(OSError):
            for rank in range(1, count):
                pipes[rank] = _start(stack, work, items[rank::count], list(pipes.values()))
        children = {rank: pickle.Unpickler(pipe) for rank, pipe in pipes.items()}
        for number in range(1, len(items)):
            rank = number % count
            if rank in children:
                try:
                    result, notices = children[rank].load()
                except (EOFError, pickle.UnpicklingError):
                    # The share of a child that has failed is done here, so any error is raised as it is.
                    del children[rank]
                else:
                    for notice in notices:
                        warn(notice)
                    yield result
                    continue
            yield work(items[number])


def _start(stack: ExitStack, work: Callable[[T], U], share: Sequence[T], others: list[IO[bytes]]) -> IO[bytes]:
    """Fork a child that ends with `stack`, and return the pipe that its results come through."""
    read_end, write_end = os.pipe()
    pipe = stack.enter_context(os.fdopen(read_end, "rb"))
    with os.fdopen(write_end, "wb") as sink, warnings.catch_warnings():
        # Python counts the libraries' idle threads, which the child does not use, and warns of them.
        warnings.filterwarnings("ignore", ".*multi-threaded", DeprecationWarning)
        child = os.fork()
        if not child:
            _serve(work, share, sink, [pipe, *others])
        stack.callback(_end, child)
    return pipe


def _serve(work: Callable[[T], U], share: Sequence[T], sink: IO[bytes], inherited: list[IO[bytes]]) -> NoReturn:
    try:
        # With the parent as the only reader, the next write ends a child whose parent was killed.
        for pipe in inherited:
            pipe.close()
        # A search for garbage would touch, and so copy, the parent's memory.
        gc.freeze()
        # One for all results, so that what they share is sent once.
        pickler = pickle.Pickler(sink)
        with reporting(Reporter()), warnings.catch_warnings(record=True) as caught:
            for item in share:
                pickler.dump((work(item), [str(each.message) for each in caught]))
                sink.flush()
                caught.clear()
    finally:
        os._exit(0)


def _end(child: int) -> None:
    with suppress(ProcessLookupError, ChildProcessError):
        os.kill(child, signal.SIGKILL)
        os.waitpid(child, 0)
