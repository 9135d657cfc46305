"""What every reader needs of a file: that it is there, stays the same, and fails in our words."""

import os
import stat
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import BinaryIO

from ranksieve._checks import InputError


def first_bytes(path: Path, count: int) -> bytes:
    try:
        if stat.S_ISFIFO(path.stat().st_mode) or path.is_char_device():
            raise InputError(f"{path} is a pipe, which can't be read twice; save it to a file")
        with path.open("rb") as file:
            return file.read(count)
    except OSError as error:
        raise InputError(f"{path}: {error.strerror}") from error


@contextmanager
def decompressed(path: Path) -> Iterator[BinaryIO]:
    from xopen import xopen

    # Nameless, so that the compression is judged from the content.
    with open(os.open(path, os.O_RDONLY), "rb") as stored, xopen(stored, "rb", threads=0) as file:
        yield file


def blocks_of(path: Path, stamp: "Stamp", size: int) -> Iterator[bytes]:
    """Decompressed. The last is empty."""
    with unchanged(stamp), reading(path, "text"), decompressed(stamp.path) as file:
        yield from iter(lambda: file.read(size), b"")
    yield b""


def member(prefix: Path, *endings: str) -> Path:
    """The first of a set's possible files that exists, or else the first."""
    paths = [Path(f"{prefix}{ending}") for ending in endings]
    return next((path for path in paths if path.is_file()), paths[0])


class Stamp:
    """A file's size and times when it was opened."""

    def __init__(self, path: Path) -> None:
        self.path = path.absolute()
        self.facts = self._facts()

    def _facts(self) -> tuple[int, ...]:
        try:
            found = self.path.stat()
        except OSError as error:
            raise InputError(f"{self.path}: {error.strerror}") from error
        return found.st_size, found.st_mtime_ns, found.st_ctime_ns

    def __getstate__(self) -> dict[str, object]:
        # A worker may have a copy of its own, which can keep all but the time of the last change.
        return {"path": self.path, "facts": self.facts[:2]}

    def check(self) -> None:
        if self._facts()[: len(self.facts)] != self.facts:
            raise InputError(f"{self.path} has changed since it was opened; start again")


@contextmanager
def unchanged(stamp: Stamp | None) -> Iterator[None]:
    """Checked before a read, so that native code sees no other file, and again after it."""
    if stamp:
        stamp.check()
    try:
        yield
    finally:
        if stamp:
            stamp.check()


@contextmanager
def reading(path: Path, kind: str) -> Iterator[None]:
    """Turn whatever a format's library raises for a bad file into our error."""
    try:
        yield
    except (InputError, ImportError, MemoryError):
        raise
    except Exception as error:
        first = error.args[0] if error.args else None
        cause = first.decode(errors="replace") if isinstance(first, bytes) else str(error)
        raise InputError(
            f"{path} is damaged or cut short, or is not {kind}: {' '.join(cause.split())[:300]}"
        ) from error
