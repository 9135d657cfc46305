"""Turning a table's cells into numbers, a batch of rows at a time."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

from ranksieve._types import Array, Floats, Indices, Mask
from ranksieve.columns.readers.arrow import from_texts, take, to_floats, to_mask, where
from ranksieve.columns.readers.words import BOOLEANS, MISSING

_NUMBER = r"(?i)^[-+]?((\d+\.?\d*|\.\d+)(e[-+]?\d+)?|inf|infinity)$"
_BLANKS = " \t\u00a0\u202f\u200b"
_OTHER_MARK = {".": ",", ",": "."}


def _grouped(mark: str) -> str:
    """Digits in threes, where `mark` is the decimal mark."""
    return (
        rf"^[-+]?[1-9]\d{{0,2}}([{_OTHER_MARK[mark]} '\x{{a0}}\x{{202f}}]\d{{3}})+([{mark}]\d*)?$"
    )


def _matches(cells: Any, pattern: str) -> Mask:
    return to_mask(pc.match_substring_regex(cells, pattern))


def split_cells(rows: list[str], separator: str) -> Any:
    """All the rows' cells as one flat array of trimmed strings."""
    cells = pc.split_pattern(from_texts(rows), separator).flatten()
    return pc.utf8_trim(cells, _BLANKS)


def is_among(cells: Any, words: tuple[str, ...]) -> Mask:
    return to_mask(pc.is_in(cells, from_texts(words)))


@dataclass(frozen=True)
class MarkEvidence:
    """What a batch shows of the decimal mark. 1,234 and 1.234 could each be either."""

    mark: str | None
    is_unaffected: bool
    first_unclear_comma: int | None


def find_mark(cells: Any) -> MarkEvidence:
    valid = {
        mark: _matches(cells, rf"(?i)^[-+]?\d*[{mark}]\d+(e[-+]?\d+)?$|{_grouped(mark)}")
        for mark in _OTHER_MARK
    }
    only = {mark: int((valid[mark] & ~valid[other]).sum()) for mark, other in _OTHER_MARK.items()}
    if any(only.values()):
        return MarkEvidence(max(only, key=only.__getitem__), False, None)
    unclear = valid["."] & valid[","]
    commas = unclear & to_mask(pc.match_substring(cells, ","))
    return MarkEvidence(None, not unclear.any(), int(commas.argmax()) if commas.any() else None)


def parse_cells(cells: Any, mark: str, likely_words: Mask) -> tuple[Floats, Indices]:
    """The cells' values, NaN where there is none, and which of the cells are words."""
    is_missing = is_among(cells, MISSING)
    values = np.full(len(cells), np.nan)
    doubtful = ~is_missing
    if mark == ".":
        # Most batches hold nothing but plain numbers outside the text columns.
        plain = doubtful & ~likely_words
        try:
            values[plain] = _parsed(where(cells, plain))
            doubtful &= likely_words
        except pa.ArrowInvalid:
            pass
    places = np.flatnonzero(doubtful)
    values[places] = _parse_carefully(take(cells, places), mark)
    return values, places[np.isnan(values[places])]


def parse_plain(rows: list[str], separator: str) -> Floats | None:
    """The rows' values, or None unless every cell is a plain number or missing.

    Arrow pays for each column of a wide table, so it reads the cells as one long column.
    """
    text = separator.join([*rows, ""]).encode().replace(separator.encode(), b"\n")
    try:
        table = pa.csv.read_csv(
            pa.py_buffer(text),
            pa.csv.ReadOptions(column_names=["cell"], use_threads=False),
            pa.csv.ParseOptions(delimiter=separator, quote_char=False, ignore_empty_lines=False),
            pa.csv.ConvertOptions(column_types={"cell": pa.float64()}, null_values=MISSING),
        )
    except pa.ArrowInvalid:
        return None
    return to_floats(table["cell"]).reshape(len(rows), -1)


def _parsed(cells: Any) -> Array:
    return to_floats(pc.cast(cells, pa.float64()))


def _parse_carefully(cells: Any, mark: str) -> Floats:
    cells = pc.replace_substring(cells, "\u2212", "-")
    is_grouped = pc.match_substring_regex(cells, _grouped(mark))
    if pc.any(is_grouped).as_py():
        cells = pc.if_else(
            is_grouped, pc.replace_substring_regex(cells, rf"[^-+\d{mark}]", ""), cells
        )
    # Under a decimal comma, a number with a point is not trusted.
    is_trusted = ~to_mask(pc.match_substring(cells, _OTHER_MARK[mark]))
    cells = pc.replace_substring(cells, mark, ".")
    is_number = _matches(cells, _NUMBER) & is_trusted
    values = np.full(len(cells), np.nan)
    values[is_number] = _parsed(where(cells, is_number))
    lowered = pc.ascii_lower(cells)
    for word, value in BOOLEANS.items():
        values[is_among(lowered, (word,))] = value
    return values
