"""Writing a file so that it is either whole or untouched."""

import os
import secrets
from collections.abc import Iterable
from pathlib import Path

from ranksieve._checks import InputError


def check_writable(path: Path) -> None:
    """Fail before a long run, not after it."""
    if path.is_dir():
        raise InputError(f"can't write {path}: it is a folder")
    if not path.parent.is_dir():
        raise InputError(f"can't write {path}: the folder {path.parent} doesn't exist")
    if not os.access(path.parent, os.W_OK):
        raise InputError(f"can't write {path}: its folder is read-only")


def write_atomically(path: Path, content: bytes | Iterable[bytes]) -> None:
    target = path.resolve()
    partial = target.with_name(f".{target.name}.{secrets.token_hex(4)}.partial")
    try:
        with partial.open("xb") as file:
            file.writelines([content] if isinstance(content, bytes) else content)
            file.flush()
            os.fsync(file.fileno())
        partial.replace(target)
    except OSError as error:
        raise InputError(f"can't write {path}: {error.strerror}") from error
    finally:
        partial.unlink(missing_ok=True)


def check_apart(outputs: Iterable[Path], inputs: Iterable[Path]) -> None:
    """Each output can be written, and would replace no input and no other output."""
    roles = {path.resolve(): "an input" for path in inputs}
    for path in outputs:
        check_writable(path)
        if role := roles.get(path.resolve()):
            raise InputError(f"{path} is {role}; choose another name for the output")
        roles[path.resolve()] = "named for two outputs"
