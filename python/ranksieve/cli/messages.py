"""Notices, warnings and errors: one line each on standard error, and a copy in a log."""

import logging
import sys
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from ranksieve._checks import InputError
from ranksieve.reporting.files import write_atomically
from ranksieve.reporting.text import printable

_transcripts: list[list[str]] = []


def _line(kind: str, message: object) -> str:
    return f"{kind}: {printable(str(message))}\n"


def tell(kind: str, message: object) -> None:
    for lines in _transcripts:
        lines.append(_line(kind, message))
    sys.stderr.write(_line(kind, message))


class Notices(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        tell("note", record.getMessage())


@contextmanager
def transcript(path: Path) -> Iterator[None]:
    """Save what is told in this context, and the error that ends it."""
    _transcripts.append(lines := list[str]())
    try:
        yield
    except InputError as error:
        lines.append(_line("error", error))
        raise
    finally:
        _transcripts.pop()
        with suppress(InputError):  # all of it has been shown, and it must hide no other error
            write_atomically(path, "".join(lines).encode(errors="backslashreplace"))
