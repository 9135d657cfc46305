"""Turning a text table's rows into a grid, a batch at a time."""

from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa

from ranksieve._checks import InputError
from ranksieve._types import Floats, Indices
from ranksieve.columns.readers import cells as cell_parser
from ranksieve.columns.readers.arrow import take
from ranksieve.columns.readers.contents import ReadOptions
from ranksieve.columns.readers.grid import Grid
from ranksieve.columns.readers.ids import fid_and_iid, is_id_name
from ranksieve.columns.readers.layout import Layout
from ranksieve.columns.spool import SpooledMatrix, SpooledSource

#: Stands in for the separator once quotes are gone.
FIELD_BREAK = "\x1f"


class GridBuilder:
    def __init__(self, path: Path, layout: Layout, options: ReadOptions) -> None:
        self.path, self.header, self.mark = path, layout.header, options.decimal
        self.width = len(layout.header)
        pair = fid_and_iid(layout.header)
        self.verbatim: dict[int, list[str]] = {
            column: []
            for column, name in enumerate(layout.header)
            if column < 2
            or column in pair
            or name == options.id_column
            or (name and is_id_name(name))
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
        self.line_numbers += [number for number, _ in batch]
        may_show_mark = self.mark is None and any("." in row or "," in row for row in rows)
        if not (may_show_mark or self.waiting or self.mark == ",") and self._add_if_plain(rows):
            return

        self.waiting.append(cells := self._split(rows, np.arange(self.width)))
        if may_show_mark:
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

    def _add_if_plain(self, rows: list[str]) -> bool:
        """The fast way, for plain numbers between a few columns of text at either end."""
        texts, half = np.r_[np.flatnonzero(self.has_words), list(self.verbatim)], self.width // 2
        start = int(texts[texts < half].max(initial=-1)) + 1
        stop = int(texts[texts >= half].min(initial=self.width))
        if stop - start <= half:
            return False
        middles, ends = [], []
        for row in rows:
            *first, rest = row.split(FIELD_BREAK, start)
            middle, *last = rest.rsplit(FIELD_BREAK, self.width - stop)
            middles.append(middle)
            ends.append(FIELD_BREAK.join(first + last))
        if (numbers := cell_parser.parse_plain(middles, FIELD_BREAK)) is None:
            return False
        values, columns = np.empty((len(rows), self.width)), np.r_[:start, stop : self.width]
        values[:, start:stop] = numbers
        values[:, columns] = self._parse(self._split(ends, columns), columns)
        self._store(values)
        return True

    def _split(self, rows: list[str], columns: Indices) -> Any:
        """The cells of rows that hold only these columns."""
        cells = cell_parser.split_cells(rows, FIELD_BREAK)
        for column, texts in self.verbatim.items():
            places = np.arange(np.searchsorted(columns, column), len(cells), len(columns))
            texts += take(cells, places).to_pylist()
        return cells

    def _parse(self, cells: Any, columns: Indices) -> Floats:
        """The values of the rows to be stored next. Their words are recorded."""
        likely_words = np.tile(self.has_words[columns], len(cells) // len(columns))
        values, places = cell_parser.parse_cells(cells, self.mark or ".", likely_words)
        rows, within = np.divmod(places, len(columns))
        self.has_words[columns[within]] = True
        self.word_places.append((self.matrix.n_rows + rows) * self.width + columns[within])
        self.words.append(take(cells, places))
        return values.reshape(-1, len(columns))

    def _store(self, values: Floats) -> None:
        offset = self.matrix.n_rows * self.width
        self.infinite_places.append(offset + np.flatnonzero(np.isinf(values)))
        self.matrix.append(values)

    def _parse_waiting(self) -> None:
        for cells in self.waiting:
            self._store(self._parse(cells, np.arange(self.width)))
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
