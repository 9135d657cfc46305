"""Arrow's string kernels, with NumPy arrays in and out. Its own conversions would import pandas."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from ranksieve._types import Array, Floats, Indices, Mask

_BLANKS = " \t\u00a0\u202f\u200b"


def from_texts(texts: Sequence[str]) -> Any:
    encoded = [text.encode() for text in texts]
    ends = np.cumsum([0, *map(len, encoded)], dtype=np.int32)
    return _strings(ends, b"".join(encoded))


def _strings(ends: Array, text: Any, is_valid: Mask | None = None) -> Any:
    valid = None if is_valid is None else pa.py_buffer(np.packbits(is_valid, bitorder="little"))
    buffers = [valid, pa.py_buffer(ends), pa.py_buffer(text)]
    return pa.Array.from_buffers(pa.string(), len(ends) - 1, buffers)


def offsets(array: Any) -> Array:
    """Where each string or list starts, and where the last ends."""
    return np.frombuffer(array.buffers()[1], np.int32, len(array) + 1, 4 * array.offset)


def content(cells: Any) -> Array:
    """The bytes that `offsets` index. Never empty, so that any index can be clipped to it."""
    size = offsets(cells)[-1]
    return np.frombuffer(cells.buffers()[2], np.uint8, size) if size else np.zeros(1, np.uint8)


def take(cells: Any, places: Indices) -> Any:
    buffer = pa.py_buffer(np.ascontiguousarray(places, np.int64))
    return cells.take(pa.Array.from_buffers(pa.int64(), len(places), [None, buffer]))


def where(cells: Any, mask: Mask) -> Any:
    return take(cells, np.flatnonzero(mask))


def _bits(array: Any, buffer: int) -> Mask:
    if len(array) == 0:
        return np.empty(0, bool)
    bits = np.unpackbits(np.frombuffer(array.buffers()[buffer], np.uint8), bitorder="little")
    return bits[array.offset : array.offset + len(array)].view(bool)


def matches(cells: Any, pattern: str) -> Mask:
    return _bits(pc.match_substring_regex(cells, pattern), 1)


def is_among(cells: Any, words: Sequence[str]) -> Mask:
    return _bits(pc.is_in(cells, from_texts(words)), 1)


def picked(cells: Any, places: Indices) -> tuple[Array, Array]:
    """The offsets and content of some cells."""
    chosen = take(cells, places.ravel())
    return offsets(chosen), content(chosen)


def replaced(cells: Any, replacements: dict[str, str]) -> Any:
    for pattern, replacement in replacements.items():
        cells = pc.replace_substring_regex(cells, pattern, replacement)
    return cells


def split(text: str, separator: str, width: int, is_quoted: bool = False) -> Any:
    """The trimmed cells of all the lines, or None unless each has `width`.

    If `is_quoted`, quotes go, and it is None unless each pair is around the whole of one cell.
    """
    line_bytes = f"{text}\n".encode()
    codes = np.frombuffer(line_bytes, np.uint8)
    is_break = codes == ord("\n")
    is_end = is_break | (codes == ord(separator))
    if np.count_nonzero(is_end) != width * np.count_nonzero(is_break):
        return None
    ends = np.flatnonzero(is_end)
    if not is_break[ends[width - 1 :: width]].all():
        return None
    starts = np.zeros(len(ends) + 1, np.int32)
    np.subtract(ends, np.arange(len(ends)), out=starts[1:], casting="unsafe")
    if is_quoted:
        lengths = np.diff(starts)
        is_wrapped = (
            (codes[ends - lengths] == ord('"')) & (codes[ends - 1] == ord('"')) & (lengths > 1)
        )
        if 2 * np.count_nonzero(is_wrapped) != np.count_nonzero(codes == ord('"')):
            return None
        starts[1:] -= 2 * np.cumsum(is_wrapped, dtype=np.int32)
    joined = line_bytes.translate(None, f"{separator}\n".encode() + b'"' * is_quoted)
    cells = _strings(starts, joined)
    has_blanks = np.frombuffer(joined, np.int8).min(initial=127) <= ord(" ")
    return pc.utf8_trim(cells, _BLANKS) if has_blanks else cells


def digits_at(cells: Any, *places: int) -> list[Array]:
    """Each cell's digit at these places, from its start or end; above 9 where it has none there."""
    text, ends = content(cells), offsets(cells)
    lengths, digits = np.diff(ends), []
    for place in places:
        found = text.take((ends[1:] if place < 0 else ends[:-1]) + place, mode="clip") - ord("0")
        found[lengths <= max(place, -place - 1)] = 255
        digits.append(found)
    return digits


def parsed(cells: Any, mark: str, wanted: Mask) -> Floats:
    """The numbers that some cells spell, and NaN for the others; all NaN if any spells none."""
    text = content(cells)
    wanted = wanted & (wanted.all() or text.take(offsets(cells)[:-1], mode="clip") <= ord("9"))
    if mark != ".":
        text = np.frombuffer(text.tobytes().translate(bytes.maketrans(b".,", b"x.")), np.uint8)
    try:
        numbers = _strings(offsets(cells), text, wanted).cast(pa.float64())
    except pa.ArrowInvalid:
        return np.full(len(cells), np.nan)
    return np.where(wanted, np.frombuffer(numbers.buffers()[1], np.float64, len(cells)), np.nan)
