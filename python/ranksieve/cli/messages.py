"""Notices, warnings and errors: one line each on standard error, and a copy in a log."""

import logging
import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import TextIO

from ranksieve._checks import InputError, printable
from ranksieve.reporting.files import write_atomically

_transcripts: list[list[str]] = []


def _line(kind: str, message: object) -> str:
    return f"{kind}: {printable(str(message))}\n"


def tell(kind: str, message: object) -> None:
    for lines in _transcripts:
        lines.append(_line(kind, message))
    with suppress(OSError):  # a run goes on when nobody listens
        _write(sys.stderr, _line(kind, message))


def show(result: str) -> None:
    """Print to standard output. A reader that leaves early, as `head` does, is no error."""
    try:
        _write(sys.stdout, f"{result}\n")
    except BrokenPipeError:
        pass
    except OSError as error:
        raise InputError(f"can't write to standard output: {error.strerror}") from error


def _write(stream: TextIO | None, text: str) -> None:
    if stream is None:
        return
    encoding = stream.encoding or "utf-8"
    try:
        stream.write(text.encode(encoding, "backslashreplace").decode(encoding))
        stream.flush()
    except OSError:
        # Or Python would fail on what is still buffered as it exits.
        os.dup2(os.open(os.devnull, os.O_WRONLY), stream.fileno())
        raise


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
