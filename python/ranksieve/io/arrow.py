"""Arrays to and from Arrow, by their buffers. Its own conversions would import pandas."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from ranksieve._types import Array, Floats, Indices, Mask


def from_texts(texts: Sequence[str]) -> Any:
    encoded = [text.encode() for text in texts]
    ends = np.cumsum([0, *map(len, encoded)], dtype=np.int32)
    buffers = [None, pa.py_buffer(ends), pa.py_buffer(b"".join(encoded))]
    return pa.Array.from_buffers(pa.string(), len(texts), buffers)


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


def to_floats(numbers: Any) -> Floats:
    """With NaN for null."""
    if len(numbers) == 0:
        return np.empty(0)
    values = np.frombuffer(numbers.buffers()[1], np.float64, len(numbers), 8 * numbers.offset)
    return np.where(_bits(numbers, 0), values, np.nan) if numbers.null_count else values.copy()


def parsed(text: Array, ends: Array, wanted: Mask) -> Floats:
    """The numbers that some strings spell, and NaN for the others."""
    buffers = [pa.py_buffer(b) for b in (np.packbits(wanted, bitorder="little"), ends, text)]
    return to_floats(pa.Array.from_buffers(pa.string(), len(wanted), buffers).cast(pa.float64()))
