"""Each cell's value and kind, under a given decimal mark."""

from enum import IntEnum
from typing import Any

import numpy as np

from ranksieve._arrow import from_texts
from ranksieve._types import Array, Floats, Mask
from ranksieve.data import strings as arrow
from ranksieve.data.column import EXACT_IN_FLOAT64
from ranksieve.data.words import MISSING, MISSING_AMONG_NUMBERS

OTHER_MARK = {".": ",", ",": "."}
_SPACERS = r" '\x{a0}\x{202f}"


class CellKind(IntEnum):
    NUMBER = 0
    SHOWS_MARK = 1  # under the point, 0.25
    UNCLEAR = 2  # under the point, 1,234
    INEXACT = 3  # its text says more than its float, as with 007 or above 2^53
    INFINITE = 4
    FOREIGN = 5  # under the point, 0,25
    WORD = 6
    ABSENT = 7  # missing among numbers, but a label among words
    MISSING = 8


#: The kinds whose text must be kept.
WORDY = slice(CellKind.UNCLEAR, CellKind.ABSENT)


def _number(mark: str) -> str:
    grouped = rf"[1-9]\d{{0,2}}([{OTHER_MARK[mark]}{_SPACERS}]\d{{3}})+([{mark}]\d*)?"
    plain = rf"(\d+[{mark}]?\d*|[{mark}]\d+)(e[-+]?\d+)?|inf|infinity"
    return rf"(?i)^([-+\x{{2212}}]?({plain}|{grouped})|true|false)$"


def parse(cells: Any, mark: str, is_doubtful: Mask, is_id: Mask) -> tuple[Floats, Array]:
    """Values, with NaN where there is none, and kinds. Plain numbers are not asked their mark."""
    is_plain, is_padded = arrow.look_plain(cells)
    values = arrow.parsed(cells, mark, is_plain & ~(is_doubtful | is_id | is_padded))
    kinds = is_id * np.uint8(CellKind.WORD)
    places = np.flatnonzero(np.isnan(values) & ~is_id)
    values[places], kinds[places] = parse_carefully(arrow.take(cells, places), mark)
    places = np.flatnonzero(
        is_padded | (values >= EXACT_IN_FLOAT64) | (values <= -EXACT_IN_FLOAT64)
    )
    kinds[places[kinds[places] == CellKind.NUMBER]] = CellKind.INEXACT
    kinds[places[np.isinf(values[places])]] = CellKind.INFINITE
    return values, kinds


def parse_carefully(cells: Any, mark: str) -> tuple[Floats, Array]:
    values, kinds = np.full(len(cells), np.nan), np.full(len(cells), CellKind.MISSING, np.uint8)
    other, places = OTHER_MARK[mark], np.flatnonzero(~arrow.is_among(cells, MISSING))
    cells = arrow.take(cells, places)
    kinds[places] = np.where(
        arrow.is_among(cells, MISSING_AMONG_NUMBERS), CellKind.ABSENT, CellKind.WORD
    )
    is_number = arrow.matches(cells, f"{_number(mark)}|{_number(other)}")
    if is_number.any():
        cells, places = arrow.where(cells, is_number), places[is_number]
        fits, fits_other = (arrow.matches(cells, _number(each)) for each in (mark, other))
        cases = [~fits, ~fits_other, arrow.matches(cells, f"[{other}]")]
        kinds[places] = np.select(
            cases, [CellKind.FOREIGN, CellKind.SHOWS_MARK, CellKind.UNCLEAR], CellKind.NUMBER
        )
        spellings = {f"[{other}{_SPACERS}]": "", "\u2212": "-", "(?i)true": "1", "(?i)false": "0"}
        plain = arrow.replaced(arrow.where(cells, fits), spellings)
        values[places[fits]] = arrow.parsed(plain, mark, fits[fits])
        kinds[places[fits & np.isnan(values[places])]] = CellKind.WORD
    return values, kinds


def parse_texts(texts: list[str], mark: str) -> tuple[Floats, Array]:
    """Return the values and kinds of a list of cells."""
    return parse_carefully(from_texts(texts), mark)


def shows_mark(cells: Any, mark: str) -> Mask:
    """Among plain numbers: 0.25 does, while 1.234 and 7 don't."""
    pattern = rf"^[-+]?((0\d*|\d{{4,}})?[{mark}]|\d+[{mark}](\d{{0,2}}|\d{{4,}}|\d*[eE].*)$)"
    has_any = (arrow.content(cells) == ord(mark)).any()
    return arrow.matches(cells, pattern) if has_any else np.zeros(len(cells), bool)
