"""Arrays to and from Arrow, by their buffers. Its own conversions would import pandas."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pyarrow as pa

from ranksieve._types import Array, Floats, Indices, Mask


def from_texts(texts: Sequence[str]) -> Any:
    encoded = [text.encode() for text in texts]
    offsets = np.cumsum([0, *map(len, encoded)], dtype=np.int64)
    buffers = [None, pa.py_buffer(offsets), pa.py_buffer(b"".join(encoded))]
    return pa.Array.from_buffers(pa.large_string(), len(texts), buffers)


def take(cells: Any, places: Indices) -> Any:
    buffer = pa.py_buffer(np.ascontiguousarray(places, np.int64))
    return cells.take(pa.Array.from_buffers(pa.int64(), len(places), [None, buffer]))


def where(cells: Any, mask: Mask) -> Any:
    return take(cells, np.flatnonzero(mask))


def _bits(array: Any, buffer: int) -> Mask:
    bits = np.unpackbits(np.frombuffer(array.buffers()[buffer], np.uint8), bitorder="little")
    return bits[array.offset : array.offset + len(array)].view(bool)


def to_mask(flags: Any) -> Mask:
    return _bits(flags, 1) if len(flags) else np.empty(0, bool)


def to_floats(numbers: Any) -> Floats:
    """With NaN for null."""
    parts: list[Array] = [np.empty(0)]
    for part in filter(len, getattr(numbers, "chunks", [numbers])):
        values = np.frombuffer(part.buffers()[1], np.float64, len(part), 8 * part.offset)
        parts.append(np.where(_bits(part, 0), values, np.nan) if part.null_count else values)
    return np.concatenate(parts)


def to_texts(cells: Any) -> list[str]:
    """A chunked array of ASCII strings, none of them null or holding a blank."""
    texts: list[str] = []
    for part in cells.chunks:
        offsets = np.frombuffer(part.buffers()[1], np.int32, len(part) + 1, 4 * part.offset)
        content = np.frombuffer(part.buffers()[2], np.uint8, offsets[-1])[offsets[0] :]
        texts += np.insert(content, offsets[1:] - offsets[0], ord(" ")).tobytes().decode().split()
    return texts
