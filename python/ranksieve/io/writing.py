"""Writing a file so that it is either whole or untouched."""

import os
import secrets
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import BinaryIO

from ranksieve._checks import InputError


def check_writable(path: Path) -> None:
    """Fail before a long run, not after it."""
    try:
        if path.is_dir():
            raise InputError(f"can't write {path}: it is a folder")
        if not path.parent.is_dir():
            raise InputError(f"can't write {path}: the folder {path.parent} doesn't exist")
    except OSError as error:
        raise InputError(f"can't write {path}: {error.strerror}") from error
    if not os.access(path.parent, os.W_OK):
        raise InputError(f"can't write {path}: its folder is read-only")


@contextmanager
def replacing(path: Path) -> Iterator[BinaryIO]:
    """A file that takes this one's place once it is whole."""
    target = path.resolve()
    # Short, so that it fits wherever the target does.
    partial = target.with_name(f".{target.name[:40]}.{secrets.token_hex(4)}.partial")
    try:
        with partial.open("xb") as file:
            yield file
            file.flush()
            os.fsync(file.fileno())
        partial.replace(target)
    except OSError as error:
        raise InputError(f"can't write {path}: {error.strerror}") from error
    finally:
        with suppress(OSError):
            partial.unlink()


def write_atomically(path: Path, content: bytes | Iterable[bytes]) -> None:
    with replacing(path) as file:
        file.writelines([content] if isinstance(content, bytes) else content)


def check_apart(outputs: Iterable[Path], inputs: Iterable[Path]) -> None:
    """Each output can be written, and would replace no input and no other output."""
    roles = {path.resolve(): "an input" for path in inputs}
    for path in outputs:
        check_writable(path)
        if role := roles.get(path.resolve()):
            raise InputError(f"{path} is {role}; choose another name for the output")
        roles[path.resolve()] = "named for two outputs"
