"""Working out a text table's separator and header from its first lines."""

import csv
import re
from collections import Counter
from dataclasses import dataclass
from pathlib import Path

from ranksieve._checks import InputError, counted, notice
from ranksieve.columns.readers.words import MISSING

SUMMARY_ROWS = ("total", "totals", "grand total", "sum", "mean", "average")
_SEPARATORS = ("\t", ";", ",", "|")
_SPACES = " "
_NUMBER = re.compile(r"[-+]?(\d+[.,]?\d*|[.,]\d+)([eE][-+]?\d+)?")
# Enough of a row to judge it by.
_FIELDS_JUDGED = 200


def split(line: str, separator: str) -> list[str]:
    if separator == _SPACES:
        line = " ".join(line.split())
    if '"' not in line:
        return line.split(separator)
    return next(csv.reader([line], delimiter=separator, skipinitialspace=True))


def is_number(field: str) -> bool:
    return _NUMBER.fullmatch(field.strip()) is not None


@dataclass(frozen=True)
class Layout:
    separator: str
    #: A name for each field of a row; "" where there is none.
    header: list[str]
    #: The index of the header among the lines examined.
    header_index: int

    @property
    def is_spaced(self) -> bool:
        return self.separator == _SPACES


def find_layout(path: Path, lines: list[tuple[int, str]]) -> Layout:
    texts = [line for _, line in lines]
    separator = _find_separator(texts)
    rows = {i: [field.strip() for field in split(text, separator)] for i, text in enumerate(texts)}
    rows = {i: row for i, row in rows.items() if any(row)}
    if not rows:
        raise InputError(f"{path} is empty")
    body = list(rows.values())
    width = _usual_width(body)

    n_titles = 0
    while len(body) > 1 and _is_title(body, width):
        body, n_titles = body[1:], n_titles + 1
    header_index = list(rows)[n_titles]
    if n_titles:
        notice(
            f"{path}: the header is line {lines[header_index][0]}; "
            f"skipped {counted(n_titles, 'line')} above it"
        )
    return Layout(separator, _fit_header(body[0], body[1:], width), header_index)


def _usual_width(rows: list[list[str]]) -> int:
    # Reversed, so that a data row outvotes a header or a title when they are level.
    return Counter(len(row) for row in reversed(rows)).most_common(1)[0][0]


def _count_numbers(row: list[str]) -> int:
    return sum(map(is_number, row[:_FIELDS_JUDGED]))


def _find_separator(lines: list[str]) -> str:
    """The one that splits most lines alike and, among several, lays bare the most numbers."""
    scores = {}
    for separator in _SEPARATORS:
        rows = [split(line, separator) for line in lines if separator in line]
        if 2 * len(rows) >= len(lines) > 0 and _usual_width(rows) > 1:
            scores[separator] = (sum(map(_count_numbers, rows)), len(rows))
    return max(scores, key=scores.__getitem__, default=_SPACES)


def _is_title(rows: list[list[str]], width: int) -> bool:
    line, following = rows[0], rows[1]
    n_filled = sum(map(bool, line))
    if n_filled >= width:
        return line[0].startswith(("# ", "##")) and not _count_numbers(following)
    if 2 * n_filled < width:
        return True
    # Nearly full: a header with an unnamed column, unless the real header follows.
    has_data_after = any(map(_count_numbers, rows[2:]))
    return has_data_after and all(following[1:]) and not _count_numbers(following)


def _fit_header(header: list[str], rows: list[list[str]], width: int) -> list[str]:
    if len(header) == width - 1:
        ends_in_separator = all(not row[-1] for row in rows)
        # Otherwise it is R's layout, which gives the row names no header.
        return [*header, ""] if ends_in_separator else ["", *header]
    return header[:width] if not any(header[width:]) else header


def names_if_headerless(first_row: list[str], unnamed: str) -> list[str] | None:
    """PLINK lets a phenotype or covariate file start straight with FID, IID and values."""
    values = first_row[2:]
    if not values or not first_row[0] or "IID" in (name.lstrip("#").upper() for name in first_row):
        return None
    if not all(is_number(value) or value in MISSING for value in values):
        return None
    return ["FID", "IID", *(f"{unnamed}{i}" for i in range(1, len(values) + 1))]
