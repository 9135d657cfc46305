"""A delimited text file as a grid of numbers and words, before any column has a role."""

import csv
import itertools
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa

from ranksieve._checks import InputError, notice
from ranksieve._types import Floats, Indices
from ranksieve.columns.readers import cells as cell_parser
from ranksieve.columns.readers.layout import Layout, find_layout, is_number, split
from ranksieve.columns.readers.text import Lines, parse_lines

_LINES_EXAMINED = 30
_CELLS_PER_BATCH = 1 << 20
_SUMMARY_ROWS = ("total", "totals", "grand total", "sum", "mean", "average")
# Stands in for the separator once quotes are gone.
_FIELD_BREAK = "\x1f"


@dataclass(frozen=True)
class Grid:
    path: Path
    header: list[str]
    #: NaN where a cell is missing or a word.
    values: Floats
    line_numbers: Indices
    #: The cells that are words: their flat positions in `values`, and an Arrow array of their text.
    word_places: Indices
    words: Any
    #: The exact text of the columns that may hold IDs.
    verbatim: dict[int, list[str]]

    @cached_property
    def word_rows_and_columns(self) -> tuple[Indices, Indices]:
        """Of the words that can't be read as missing."""
        is_word = ~cell_parser.is_among(self.words, cell_parser.MISSING_AMONG_NUMBERS)
        rows, columns = np.divmod(self.word_places[is_word], len(self.header))
        return rows, columns

    def labels(self, column: int) -> list[str | None]:
        """A column as text, with None for missing."""
        labels = [None if v != v else f"{v:.15g}" for v in self.values[:, column].tolist()]
        rows, columns = np.divmod(self.word_places, len(self.header))
        here = columns == column
        for row, word in zip(rows[here], self.words.filter(here).to_pylist(), strict=True):
            labels[row] = word
        return labels


def read_grid(path: Path, decimal: str | None, id_column: str | None, is_pheno: bool) -> Grid:
    def parse(lines: Lines) -> Grid:
        start = list(itertools.islice(lines, _LINES_EXAMINED))
        layout = find_layout(path, start)
        if is_pheno and (names := _names_if_headerless(layout.header)):
            layout = Layout(layout.separator, names, layout.header_index - 1)
        body = itertools.chain(start[layout.header_index + 1 :], lines)
        builder = _GridBuilder(path, layout, decimal, id_column)
        rows = _without_summary(path, _rows(path, layout, body))
        while batch := list(itertools.islice(rows, _CELLS_PER_BATCH // len(layout.header) + 1)):
            builder.add(batch)
        return builder.finish()

    try:
        return parse_lines(path, parse)
    except csv.Error as error:
        raise InputError(f"{path} is not a valid table: {error}") from error


def _names_if_headerless(first_row: list[str]) -> list[str] | None:
    """PLINK lets a phenotype file start straight with FID, IID and values."""
    values = first_row[2:]
    if not values or not first_row[0] or "IID" in (name.lstrip("#").upper() for name in first_row):
        return None
    if not all(is_number(value) or value in cell_parser.MISSING for value in values):
        return None
    return ["FID", "IID", *(f"PHENO{i}" for i in range(1, len(values) + 1))]


def _rows(path: Path, layout: Layout, lines: Lines) -> Lines:
    """Each row with its fields unquoted and joined by _FIELD_BREAK."""
    separator, width = layout.separator, len(layout.header)
    for number, line in lines:
        if '"' in line or layout.is_spaced:
            while _ends_inside_quotes(line, separator):
                if (following := next(lines, None)) is None:
                    raise InputError(f"{path}, line {number}: a quote opens but never closes")
                line += " " + following[1]
            row = _FIELD_BREAK.join(split(line, separator))
        else:
            row = line.replace(separator, _FIELD_BREAK)
        if row.isspace() or not row:
            continue
        n_fields = row.count(_FIELD_BREAK) + 1
        while n_fields > width and row.rstrip(" ").endswith(_FIELD_BREAK):
            row, n_fields = row.rstrip(" ")[:-1], n_fields - 1
        if n_fields == width - 1 and not layout.header[-1]:
            row, n_fields = row + _FIELD_BREAK, width
        if n_fields != width:
            raise InputError(
                f"{path}, line {number}: {n_fields} fields where the header has {width}; "
                "give every row one field per column"
            )
        yield number, row


def _without_summary(path: Path, rows: Lines) -> Lines:
    """Drops a spreadsheet's closing row of totals, unless such words are labels in other rows."""
    held, n_found = None, 0
    for row in rows:
        if held:
            yield held
        is_summary = row[1][:16].partition(_FIELD_BREAK)[0].strip(" :").lower() in _SUMMARY_ROWS
        held, n_found = row, n_found + is_summary
    if held and is_summary and n_found == 1:
        notice(f"{path}: skipped line {held[0]}, which summarises the rows above it")
    elif held:
        yield held


def _ends_inside_quotes(line: str, separator: str) -> bool:
    # A quote in the middle of a field, as in 5", opens nothing.
    return line.count('"') % 2 == 1 and len(split(f"{line}{separator}x", separator)) == len(
        split(line, separator)
    )


class _GridBuilder:
    def __init__(self, path: Path, layout: Layout, decimal: str | None, id_column: str | None):
        self.path, self.header, self.mark = path, layout.header, decimal
        self.width = len(layout.header)
        self.verbatim: dict[int, list[str]] = {
            column: []
            for column, name in enumerate(layout.header)
            if column < 2 or name in (id_column, "IID")
        }
        self.line_numbers: list[int] = []
        # Batches wait here until some cell shows which decimal mark the file uses.
        self.waiting: list[Any] = []
        self.unclear_comma = ""
        self.values: list[Floats] = []
        self.word_places: list[Indices] = []
        self.words: list[Any] = []
        self.has_words = np.zeros(self.width, dtype=bool)

    def add(self, batch: list[tuple[int, str]]) -> None:
        rows = [row for _, row in batch]
        cells = cell_parser.split_cells(rows, _FIELD_BREAK)
        self.line_numbers += [number for number, _ in batch]
        for column, texts in self.verbatim.items():
            texts += cells.take(np.arange(column, len(cells), self.width)).to_pylist()

        self.waiting.append(cells)
        if self.mark is None and any("." in row or "," in row for row in rows):
            evidence = cell_parser.find_mark(cells)
            self.mark = evidence.mark
            if (place := evidence.first_unclear_comma) is not None and not self.unclear_comma:
                row, column = divmod(place, self.width)
                self.unclear_comma = (
                    f"line {batch[row][0]}, column {self.header[column]!r}: {cells[place]}"
                )
            if not (self.mark or evidence.is_unaffected):
                return
        if self.mark or len(self.waiting) == 1:
            self._parse_waiting()

    def _parse_waiting(self) -> None:
        for cells in self.waiting:
            likely_words = np.tile(self.has_words, len(cells) // self.width)
            values, places = cell_parser.parse_cells(cells, self.mark or ".", likely_words)
            self.has_words[places % self.width] = True
            self.word_places.append(places + sum(part.size for part in self.values))
            self.words.append(cells.take(places))
            self.values.append(values.reshape(-1, self.width))
        self.waiting = []

    def finish(self) -> Grid:
        if not self.line_numbers:
            raise InputError(f"{self.path} has a header but no rows")
        if self.mark is None and self.unclear_comma:
            raise InputError(
                f"{self.path}, {self.unclear_comma} is ambiguous, as its comma could be a decimal "
                "mark or separate thousands; name the decimal mark with --decimal , or --decimal ."
            )
        self._parse_waiting()
        return Grid(
            self.path,
            self.header,
            np.concatenate(self.values),
            np.array(self.line_numbers),
            np.concatenate(self.word_places),
            pa.concat_arrays(self.words),
            self.verbatim,
        )
