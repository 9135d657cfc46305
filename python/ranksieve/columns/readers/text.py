"""Opening a text file, whatever its compression and encoding."""

import bz2
import codecs
import gzip
import io
import lzma
import zlib
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any, TypeVar

from ranksieve._checks import InputError

Result = TypeVar("Result")
#: Lines that are not blank, without their ending, each with its number from 1.
Lines = Iterator[tuple[int, str]]

_OPENERS: dict[bytes, Any] = {
    b"\x1f\x8b": gzip.open,
    b"\xfd7zXZ": lzma.open,
    **{b"BZh%d1AY&" % level: bz2.open for level in range(1, 10)},
}
_MARKS = {
    codecs.BOM_UTF8: "utf-8-sig",
    codecs.BOM_UTF32_LE: "utf-32",
    codecs.BOM_UTF32_BE: "utf-32",
    codecs.BOM_UTF16_LE: "utf-16",
    codecs.BOM_UTF16_BE: "utf-16",
}
_WORKBOOKS = (b"PK\x03\x04", b"\xd0\xcf\x11\xe0")


def first_bytes(path: Path, count: int) -> bytes:
    try:
        with path.open("rb") as file:
            if not file.seekable():
                raise InputError(f"{path} is a pipe, which can't be read twice; save it to a file")
            return file.read(count)
    except OSError as error:
        raise InputError(f"{path}: {error.strerror}") from error


def parse_lines(path: Path, parse: Callable[[Lines], Result]) -> Result:
    """Run `parse` on the file's lines, again if its encoding turns out to be another."""
    magic = first_bytes(path, 8)
    opener = next((opener for mark, opener in _OPENERS.items() if magic.startswith(mark)), open)
    try:
        with opener(path, "rb") as file:
            encodings = _possible_encodings(path, file.read(4096))
        for encoding in encodings:
            with io.TextIOWrapper(opener(path, "rb"), encoding=encoding) as text:
                lines = enumerate((line.rstrip("\n\x1a") for line in text), 1)
                try:
                    return parse((n, line) for n, line in lines if line and not line.isspace())
                except UnicodeDecodeError:
                    continue
    except (OSError, EOFError, zlib.error, lzma.LZMAError) as error:
        raise InputError(f"{path} is damaged or cut short ({error}); copy it again") from error
    raise InputError(f"{path} is not valid {encodings[0]} text; save it again as UTF-8")


def _possible_encodings(path: Path, start: bytes) -> list[str]:
    for mark, encoding in _MARKS.items():
        if start.startswith(mark):
            return [encoding]
    if start.startswith(_WORKBOOKS):
        raise InputError(f"{path} is a workbook or a zip archive; save the table as CSV")
    if b"\0" not in start:
        return ["utf-8", "cp1252", "latin-1"]
    for encoding, high_bytes in (("utf-16-le", start[1::2]), ("utf-16-be", start[::2])):
        if high_bytes.count(0) > 0.8 * len(high_bytes) and b"\0\0\0" not in start:
            return [encoding]
    raise InputError(f"{path} is not a text table or any other format that ranksieve reads")
