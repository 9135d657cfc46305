"""Parsing a delimited text file into a grid, a batch of rows at a time."""

import csv
import itertools
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa

from ranksieve._checks import InputError, notice
from ranksieve._types import Indices
from ranksieve.columns.readers import cells as cell_parser
from ranksieve.columns.readers.contents import ReadOptions
from ranksieve.columns.readers.grid import Grid
from ranksieve.columns.readers.ids import is_id_name
from ranksieve.columns.readers.layout import Layout, find_layout, is_number, split
from ranksieve.columns.readers.text import Lines, parse_lines
from ranksieve.columns.spool import SpooledMatrix, SpooledSource

_LINES_EXAMINED = 30
_CELLS_PER_BATCH = 1 << 19
_SUMMARY_ROWS = ("total", "totals", "grand total", "sum", "mean", "average")
# Stands in for the separator once quotes are gone.
_FIELD_BREAK = "\x1f"


def read_grid(path: Path, options: ReadOptions, is_pheno: bool) -> Grid:
    def parse(lines: Lines) -> Grid:
        start = list(itertools.islice(lines, _LINES_EXAMINED))
        layout = find_layout(path, start)
        if is_pheno and (names := _names_if_headerless(layout.header)):
            layout = Layout(layout.separator, names, layout.header_index - 1)
        body = itertools.chain(start[layout.header_index + 1 :], lines)
        builder = _GridBuilder(path, layout, options)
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
    def __init__(self, path: Path, layout: Layout, options: ReadOptions) -> None:
        self.path, self.header, self.mark = path, layout.header, options.decimal
        self.width = len(layout.header)
        self.verbatim: dict[int, list[str]] = {
            column: []
            for column, name in enumerate(layout.header)
            if column < 2 or name == options.id_column or (name and is_id_name(name))
        }
        self.line_numbers: list[int] = []
        # Batches wait here until some cell shows which decimal mark the file uses.
        self.waiting: list[Any] = []
        self.unclear_comma = ""
        self.matrix = SpooledMatrix(self.width, np.float64)
        self.word_places: list[Indices] = []
        self.infinite_places: list[Indices] = []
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
            offset = self.matrix.n_rows * self.width
            self.word_places.append(offset + places)
            self.infinite_places.append(offset + np.flatnonzero(np.isinf(values)))
            self.words.append(cells.take(places))
            self.matrix.append(values.reshape(-1, self.width))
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
        path, header, lines = self.path, self.header, self.line_numbers
        word_cells, infinities = (
            np.column_stack(np.divmod(np.concatenate(places), self.width))
            for places in (self.word_places, self.infinite_places)
        )
        return Grid(
            path,
            header,
            SpooledSource(self.matrix),
            word_cells,
            pa.concat_arrays(self.words),
            infinities,
            lambda row, column: f"{path}, line {lines[row]}, column {header[column]!r}",
            lines,
            self.verbatim,
        )
