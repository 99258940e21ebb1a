"""One cap on threads, which the simulator, ONNX Runtime and torch all follow."""

import os
from collections import deque
from collections.abc import Callable, Iterable, Iterator, MutableMapping, Sequence, Sized
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import contextmanager
from contextvars import Context, ContextVar, copy_context
from typing import TypeVar

from spikeport.core.errors import InputError

T = TypeVar("T")
U = TypeVar("U")

_cap: ContextVar[int | None] = ContextVar("threads", default=None)


def let_idle_threads_sleep(variables: MutableMapping[str, str] = os.environ) -> None:
    """Call this before torch and numpy are imported.

    Their threads spin for milliseconds while they wait. With other work on the cores, a spinning thread takes the
    time of the one that it waits for, and a command burns many times the CPU time that it needs.
    """
    if "OMP_WAIT_POLICY" not in variables:
        # A spin of some microseconds still spares most of the wake-ups between two operations.
        variables["OMP_WAIT_POLICY"], variables["GOMP_SPINCOUNT"] = "PASSIVE", variables.get("GOMP_SPINCOUNT", "1000")
    variables.setdefault("OPENBLAS_THREAD_TIMEOUT", "4")


def thread_count() -> int:
    """How many threads the work at hand may use."""
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
    return _cap.get() or cores or 1


@contextmanager
def using_threads(threads: int | None) -> Iterator[None]:
    """Cap the threads inside the block. None keeps the cap that is in force."""
    if threads is not None and threads < 1:
        raise InputError(f"--threads {threads} is too few; give 1 or more")
    token = _cap.set(threads or _cap.get())
    try:
        yield
    finally:
        _cap.reset(token)


def parallel_map(work: Callable[[T], U], items: Iterable[T]) -> Iterator[U]:
    """`map` on all allowed threads, in order, a few items ahead.

    Each call of `work` is capped at one thread or, where the items are known to be few, at its share of them.
    """
    workers = thread_count()
    share = _share(len(items)) if isinstance(items, Sized) else 1
    if workers == 1:
        yield from map(work, items)
        return
    pool = ThreadPoolExecutor(workers)
    waiting: deque[Future[U]] = deque()
    try:
        for item in items:
            waiting.append(pool.submit(_capped(share).run, work, item))
            if len(waiting) > 2 * workers:
                yield waiting.popleft().result()
        while waiting:
            yield waiting.popleft().result()
    finally:
        pool.shutdown(wait=not waiting, cancel_futures=True)


class Crew:
    """Threads that are kept from call to call, for work so short that starting them would take as long."""

    def __init__(self) -> None:
        self._pool: ThreadPoolExecutor | None = None
        self._owner = os.getpid(), 0

    def map(self, work: Callable[[T], U], shares: Sequence[T]) -> list[U]:
        """One thread for each share. The caller's takes the first, which saves waking one and waiting for it."""
        if len(shares) < 2:
            return [work(share) for share in shares]
        pool, cap = self._pool, _share(len(shares))
        # A forked process has none of its parent's threads.
        if pool is None or self._owner[0] != os.getpid() or self._owner[1] < len(shares):
            pool = self._pool = ThreadPoolExecutor(len(shares) - 1)
            self._owner = os.getpid(), len(shares)
        others = [pool.submit(_capped(cap).run, work, share) for share in shares[1:]]
        return [_capped(cap).run(work, shares[0]), *(other.result() for other in others)]

    def close(self) -> None:
        """The next `map` starts new threads."""
        if self._pool is not None:
            self._pool.shutdown()
            self._pool = None

    def __reduce__(self) -> tuple[type, tuple[()]]:
        return Crew, ()


def _share(parts: int) -> int:
    return max(thread_count() // max(parts, 1), 1)


def _capped(threads: int) -> Context:
    context = copy_context()
    context.run(_cap.set, threads)
    return context
