"""Outputs that are written beside their target and renamed, so that a crash leaves the old one whole."""

import os
import secrets
import shutil
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

from spikeport.core.errors import InputError

PathLike = str | os.PathLike[str]


def check_output(target: PathLike, inputs: Iterable[object] = (), *, folder: bool = False) -> Path:
    """Refuse a target that would destroy an input or cannot be written. Call it before the work starts.

    Items of `inputs` that are not existing paths, such as scene names and arrays, are passed over.
    """
    path = Path(target)
    real = path.resolve()
    for source in inputs if real.exists() else ():
        if isinstance(source, str | os.PathLike) and Path(source).exists() and _overlap(real, Path(source).resolve()):
            raise InputError(f"writing {path} would replace the input {source}, or part of it; choose another output")
    if real.exists() and not (real.is_dir() if folder else real.is_file()):
        raise InputError(f"{path} exists and is not a {'folder' if folder else 'plain file'}; choose another output")
    parent = existing_parent(real)
    if not parent.is_dir() or not os.access(parent, os.W_OK):
        raise InputError(f"cannot write {path}, since {parent} is not a writable folder; choose another output")
    return path


def existing_parent(target: PathLike) -> Path:
    """The nearest folder above a target that is there already."""
    return next(parent for parent in Path(target).resolve().parents if parent.exists())


def check_outputs(targets: Iterable[PathLike | None], inputs: Sequence[object] = ()) -> None:
    """`check_output` for each file that was asked for. No two may be the same."""
    taken = set()
    for target in (target for target in targets if target is not None):
        real = check_output(target, inputs).resolve()
        if real in taken:
            raise InputError(f"{target} is named for two outputs; give each its own file")
        taken.add(real)


@contextmanager
def replacing(target: PathLike) -> Iterator[Path]:
    """Yield a path, with the target's suffix, to write a file or a folder at. On success it is the target."""
    real = Path(target).resolve()
    real.parent.mkdir(parents=True, exist_ok=True)
    draft = real.with_name(f".{real.stem[:64]}.{secrets.token_hex(4)}.part{real.suffix}")
    try:
        yield draft
        _flush(draft)
        if draft.is_dir() and real.exists():
            _swap_folder(draft, real)
        else:
            draft.replace(real)
    except OSError as error:
        # A failed write names the draft or nothing. The user knows only the target.
        if error.filename is None or Path(os.fsdecode(error.filename)).is_relative_to(draft):
            error.filename = os.fspath(target)
        raise
    finally:
        if draft.is_dir():
            shutil.rmtree(draft)
        else:
            draft.unlink(missing_ok=True)


def write_bytes(target: PathLike, data: bytes) -> None:
    """Replace `target` with `data`, whole or not at all."""
    with replacing(target) as draft:
        draft.write_bytes(data)


def _overlap(target: Path, source: Path) -> bool:
    """Whether an existing target is the input, holds it, or is one of an input folder's files."""
    return target.samefile(source) or target in source.parents or source in target.parents


def _flush(draft: Path) -> None:
    for file in draft.rglob("*") if draft.is_dir() else [draft]:
        if file.is_file():
            with file.open("rb+") as handle:
                os.fsync(handle.fileno())


def _swap_folder(draft: Path, target: Path) -> None:
    # No portable call swaps two folders. A kill between the renames leaves the old one whole, under this name.
    old = target.with_name(f"{target.name}.old-{secrets.token_hex(4)}")
    target.rename(old)
    try:
        draft.rename(target)
    except BaseException:
        if not target.exists():
            old.rename(target)
        raise
    shutil.rmtree(old)
