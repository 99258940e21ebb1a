"""Simulators that are kept for the next sample, since loading one costs as much as running a short recording."""

from collections import defaultdict
from collections.abc import Callable, Hashable, Iterator
from contextlib import contextmanager
from typing import Generic, TypeVar

from spikeport.core.threads import thread_count
from spikeport.sim.backend import Backend

K = TypeVar("K", bound=Hashable)


class Spares(Generic[K]):
    """`load` gives a new one for a key. Any thread may borrow, and a copy made by pickling has none."""

    def __init__(self, load: Callable[[K], Backend]) -> None:
        self._load = load
        self._idle: dict[tuple[K, int], list[Backend]] = defaultdict(list)

    @contextmanager
    def borrowed(self, key: K) -> Iterator[Backend]:
        """It is not reset."""
        idle = self._idle[key, thread_count()]
        try:
            chip = idle.pop()
        except IndexError:
            chip = None
        chip = chip or self._load(key)
        yield chip
        idle.append(chip)

    def __reduce__(self) -> tuple[type, tuple[Callable[[K], Backend]]]:
        return Spares, (self._load,)
