"""Each cell's value and kind, under a given decimal mark."""

from contextlib import suppress
from enum import IntEnum
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from ranksieve._types import Array, Floats, Mask
from ranksieve.columns.integers import EXACT_IN_FLOAT64
from ranksieve.io import arrow
from ranksieve.io.words import BOOLEANS, MISSING, MISSING_AMONG_NUMBERS

OTHER_MARK = {".": ",", ",": "."}


class Kind(IntEnum):
    NUMBER = 0
    #: A number under this mark only, as 0.25 is under the point.
    SHOWS_MARK = 1
    #: A number whose thousands separator could be a decimal mark, as 1,234 is under the point.
    UNCLEAR = 2
    #: A number whose text says more than its float: 007, or one above 2^53.
    INEXACT = 3
    INFINITE = 4
    #: A number under the other mark only.
    FOREIGN = 5
    WORD = 6
    #: Missing among numbers, but a label among words.
    ABSENT = 7
    MISSING = 8


def _number(mark: str) -> str:
    grouped = rf"[1-9]\d{{0,2}}([{OTHER_MARK[mark]} '\x{{a0}}\x{{202f}}]\d{{3}})+([{mark}]\d*)?"
    plain = rf"(\d+[{mark}]?\d*|[{mark}]\d+)(e[-+]?\d+)?|inf|infinity"
    return rf"(?i)^[-+\x{{2212}}]?({plain}|{grouped})$"


def parse(cells: Any, mark: str, is_doubtful: Mask, is_id: Mask) -> tuple[Floats, Array]:
    """Values, with NaN where there is none, and kinds. Plain numbers are not asked their mark."""
    content, ends = arrow.content(cells), arrow.offsets(cells)
    first, second, last = (
        content.take(at, mode="clip") for at in (ends[:-1], ends[:-1] + 1, ends[1:] - 1)
    )
    lengths, zero = np.diff(ends), ord("0")
    is_padded = (first == zero) & (second - zero < 10) & (lengths > 1)
    is_plain = (
        ~(is_doubtful | is_id | is_padded)
        & (lengths > 0)
        & (last - zero < 10)
        & (first <= ord("9"))
    )
    values, kinds = np.full(len(cells), np.nan), is_id * np.uint8(Kind.WORD)
    if mark == ",":
        content = np.frombuffer(
            content.tobytes().translate(bytes.maketrans(b".,", b"x.")), np.uint8
        )
    with suppress(pa.ArrowInvalid):
        values = arrow.parsed(content, ends, is_plain)
    places = np.flatnonzero(np.isnan(values) & ~is_id)
    values[places], kinds[places] = _parse_carefully(arrow.take(cells, places), mark)
    kinds[(is_padded & (kinds == Kind.NUMBER)) | (np.abs(values) >= EXACT_IN_FLOAT64)] = (
        Kind.INEXACT
    )
    kinds[np.isinf(values)] = Kind.INFINITE
    return values, kinds


def _parse_carefully(cells: Any, mark: str) -> tuple[Floats, Array]:
    values = np.full(len(cells), np.nan)
    kinds = np.where(arrow.is_among(cells, MISSING), Kind.MISSING, Kind.WORD).astype(np.uint8)
    patterns = _number(mark), _number(OTHER_MARK[mark]), f"(?i)^({'|'.join(BOOLEANS)})$"
    kinds[arrow.is_among(cells, MISSING_AMONG_NUMBERS)] = Kind.ABSENT
    places = np.flatnonzero(kinds == Kind.WORD)
    places = places[arrow.matches(arrow.take(cells, places), "|".join(patterns))]
    if len(places) == 0:
        return values, kinds
    cells = arrow.take(cells, places)
    fits, fits_other, is_boolean = (arrow.matches(cells, pattern) for pattern in patterns)
    is_unclear = arrow.matches(cells, f"[{OTHER_MARK[mark]}]")
    kinds[places] = np.select(
        [is_boolean, ~fits, ~fits_other, is_unclear],
        [Kind.NUMBER, Kind.FOREIGN, Kind.SHOWS_MARK, Kind.UNCLEAR],
        Kind.NUMBER,
    )
    numbers = pc.replace_substring(arrow.where(cells, fits), "\u2212", "-")
    numbers = pc.replace_substring_regex(numbers, rf"[{OTHER_MARK[mark]} '\x{{a0}}\x{{202f}}]", "")
    values[places[fits]] = arrow.to_floats(
        pc.replace_substring(numbers, mark, ".").cast(pa.float64())
    )
    values[places[is_boolean]] = arrow.matches(arrow.where(cells, is_boolean), "^[Tt]")
    return values, kinds


def shows_mark(cells: Any, mark: str) -> Mask:
    """Among plain numbers: 0.25 does, while 1.234 and 7 don't."""
    if not (arrow.content(cells) == ord(mark)).any():
        return np.zeros(len(cells), bool)
    pattern = rf"^[-+]?((0\d*|\d{{4,}})?[{mark}]|\d+[{mark}](\d{{0,2}}|\d{{4,}}|\d*[eE].*)$)"
    return arrow.matches(cells, pattern)
