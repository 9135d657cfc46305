"""CSV, TSV and their kin: which columns are IDs, text and numbers."""

from pathlib import Path

import numpy as np

from ranksieve._checks import InputError
from ranksieve._types import Array, Indices
from ranksieve.columns.readers.contents import Contents, ReadOptions
from ranksieve.columns.readers.grid import Grid
from ranksieve.columns.readers.grid_parser import read_grid
from ranksieve.columns.readers.ids import PLINK2_HEADERS, id_columns, samples_of, skip_text_columns
from ranksieve.columns.readers.layout import is_number


class Table(Contents):
    def __init__(self, path: Path, options: ReadOptions, unnamed: str | None = None) -> None:
        """With `unnamed`, the file may lack a header, and its columns are then numbered so."""
        grid = read_grid(path, options, unnamed)
        if options.transpose:
            self.grid, sample_ids = grid.transposed(options.id_column)
            self.id_columns: list[int] = []
            samples = samples_of(path, len(sample_ids), [sample_ids])
        else:
            self.grid, self.id_columns = (
                grid,
                id_columns(grid.header, grid.verbatim.__getitem__, options),
            )
            ids = [grid.verbatim[column] for column in self.id_columns]
            samples = samples_of(path, grid.source.n_samples, ids, grid.line_numbers)
        super().__init__(path, self.grid.source, samples)
        self.source.names, self.source.sample_ids = self.grid.header, samples.iids
        self.is_from_plink2 = grid.header[0] in PLINK2_HEADERS

    def variable_names(self) -> list[str]:
        return [name for i, name in enumerate(self.names()) if name and i not in self.id_columns]

    def values(self, column: int, as_labels: bool = False) -> Array:
        grid = self.grid
        if column in self.id_columns[-1:]:
            raise InputError(f"{self.path}: column {grid.header[column]!r} holds sample IDs")
        if grid.is_text[column] and not as_labels:
            _require_one_decimal_mark(grid, column)
        if grid.is_text[column] or (as_labels and grid.n_words[column]):
            return np.array(grid.labels(column), dtype=object)
        _require_numbers(grid, np.array([column]))
        return super().values(column)

    def candidates(self, taken: Indices) -> Indices:
        grid = self.grid
        is_padding = (np.array(grid.header) == "") & (grid.n_words + grid.n_numbers == 0)
        columns = super().candidates(np.r_[taken, self.id_columns, np.flatnonzero(is_padding)])
        for column in columns[grid.is_text[columns]]:
            _require_one_decimal_mark(grid, column)
        columns = skip_text_columns(self.path, grid.header, columns, grid.is_text)
        _require_numbers(grid, columns)
        return columns


def _require_numbers(grid: Grid, columns: Indices) -> None:
    for row, column in grid.true_words[np.isin(grid.true_words[:, 1], columns)][:1].tolist():
        raise InputError(
            f"{grid.place(row, column)}: {grid.labels(column)[row]!r} is not a number, though most "
            "of the column is; correct it, write NA, or --exclude the column"
        )
    for row, column in grid.infinities[np.isin(grid.infinities[:, 1], columns)][:1].tolist():
        raise InputError(
            f"{grid.place(row, column)}: the value is infinite; correct it or write NA"
        )


def _require_one_decimal_mark(grid: Grid, column: int) -> None:
    labels = grid.labels(column)
    if all(label is None or is_number(label) for label in labels):
        row = int(grid.true_words[grid.true_words[:, 1] == column][0, 0])
        raise InputError(
            f"{grid.place(row, column)}: {labels[row]!r} has another decimal mark than the rest of "
            "the file; use one throughout, or --exclude the column"
        )
