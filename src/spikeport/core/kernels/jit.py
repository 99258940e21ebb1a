"""How every Numba kernel is compiled: cached on disk, free of the GIL, and announced the first time."""

import zlib
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any, TypeVar, cast

import numba
from numba.core import event
from numba.core.caching import FunctionCache

from spikeport.core.progress import say

F = TypeVar("F", bound=Callable[..., Any])
_njit: Any = numba.njit  # its annotations leave out some of its options


def kernel(function: F) -> F:
    """Compile `function` at its first call. It may run on several threads at once."""
    return _compiled(function)


def lean_kernel(function: F) -> F:
    """A kernel that makes no arrays, and so pays nothing to count references to them."""
    return _compiled(function, _nrt=False)


def inlined(function: F) -> F:
    """A piece of a `lean_kernel` that costs no call."""
    return cast(F, _njit(function, error_model="numpy", forceinline=True, _nrt=False, no_cpython_wrapper=True))


def spliced(function: F) -> F:
    """A large piece with one caller. Numba pastes it in, and so does not compile it on its own first."""
    return cast(F, _njit(function, inline="always"))


def divisor(value: int) -> tuple[int, int]:
    """A factor and a shift for which `n * factor >> shift` is `n // value`, for any n below 2^30, at less cost."""
    shift = 30 + (value - 1).bit_length()
    return -(-(1 << shift) // value), shift


def _compiled(function: F, **options: bool) -> F:
    # Numba tells a stale cache only by the kernel's own file, so its name there also stands for those that it inlines.
    sources = b"".join(Path(path).read_bytes() for path in sorted(_files_inlined(function.__globals__, set())))
    function.__qualname__ += f"_{zlib.crc32(sources):08x}"
    dispatcher = _njit(function, nogil=True, error_model="numpy", **options)
    # Numba tries the package's folder, then the user's cache. If neither can be written, each process compiles.
    with suppress(RuntimeError):
        dispatcher._cache = _Cache(function)
    return cast(F, dispatcher)


class _Cache(FunctionCache):
    """A cache only saves time. So one that is damaged or cannot be written is dropped, and the kernel compiled."""

    def load_overload(self, *arguments: Any) -> Any:
        try:
            return super().load_overload(*arguments)
        except Exception:  # Unpickling damaged bytes may raise anything.
            return self._drop()

    def save_overload(self, *arguments: Any) -> None:
        try:
            super().save_overload(*arguments)
        except Exception:
            # The index is written first, and would now name the code of an older source.
            self._drop()

    def _drop(self) -> None:
        with suppress(OSError):
            Path(self._cache_file._index_path).unlink()


def _files_inlined(names: dict[str, Any], found: set[str]) -> set[str]:
    """Adds the files from which a module takes compiled functions, and those from which they do."""
    for value in names.values():
        if type(value).__module__.startswith("numba.") and hasattr(value, "__wrapped__"):
            theirs = value.__wrapped__.__globals__
            if theirs is not names and theirs["__file__"] not in found:
                found.add(theirs["__file__"])
                _files_inlined(theirs, found)
    return found


class _Announcer(event.Listener):
    announced = False

    def on_start(self, compiling: event.Event) -> None:
        if not self.announced and compiling.data["dispatcher"].py_func.__module__.startswith("spikeport."):
            self.announced = True
            say("Compiling kernels for this machine. Later runs reuse them.")

    def on_end(self, compiling: event.Event) -> None:
        pass


event.register("numba:compile", _Announcer())
