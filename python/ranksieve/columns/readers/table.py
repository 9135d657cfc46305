"""CSV, TSV and their kin: which columns are IDs, text and numbers."""

import re
from pathlib import Path

import numpy as np

from ranksieve._checks import InputError, counted, listing, notice
from ranksieve._types import Array, Indices
from ranksieve.columns.memory import ArraySource
from ranksieve.columns.readers.cells import BOOLEANS, MISSING, MISSING_AMONG_NUMBERS
from ranksieve.columns.readers.contents import Contents
from ranksieve.columns.readers.grid import Grid, read_grid
from ranksieve.columns.readers.layout import is_number
from ranksieve.columns.readers.samples import Samples

_ID_NAME = re.compile(r"|#?(iid|id|sample|sample[ ._-]?(id|name))|unnamed: 0", re.IGNORECASE)
_ZERO_PADDED = re.compile(r"0\d+")
_NOT_WORDS = {word.lower() for word in (*MISSING, *MISSING_AMONG_NUMBERS, *BOOLEANS)}
# Text with this share of distinct values is an ID column with a repeat, not a category.
_NEARLY_UNIQUE = 0.9


def read_table(
    path: Path,
    decimal: str | None,
    id_column: str | None,
    named: list[str],
    is_pheno: bool = False,
) -> "Table":
    """`named` are the columns that the user gave another role, which can't be guessed to be IDs."""
    grid = read_grid(path, decimal, id_column, is_pheno)
    return Table(grid, _id_columns(grid, id_column, named))


def _id_columns(grid: Grid, id_column: str | None, named: list[str]) -> list[int]:
    """The IID column, after the FID column if there is one."""
    header = grid.header
    if id_column is not None and id_column in header:
        return [header.index(id_column)]
    if [name.lstrip("#").upper() for name in header[:2]] == ["FID", "IID"]:
        return [0, 1]
    if header[0] in named or not (
        _ID_NAME.fullmatch(header[0]) or _looks_like_ids(grid.verbatim[0])
    ):
        return [header.index("IID")] if "IID" in header and "IID" not in named else []
    return [0]


def _looks_like_ids(texts: list[str]) -> bool:
    numbers = [text for text in texts if is_number(text)]
    if all(text.isdecimal() for text in texts) and any(map(_ZERO_PADDED.fullmatch, texts)):
        return len(set(texts)) >= _NEARLY_UNIQUE * len(texts)
    n_words = sum(text.lower() not in _NOT_WORDS for text in texts) - len(numbers)
    if n_words > len(numbers):
        return len(set(texts)) >= _NEARLY_UNIQUE * len(texts)
    # One word among whole numbers is more likely a slip in a numeric column than an ID.
    return n_words > 1 and len(set(texts)) == len(texts) and all(map(str.isdecimal, numbers))


class Table(Contents):
    def __init__(self, grid: Grid, id_columns: list[int]) -> None:
        self.grid, self.id_columns = grid, id_columns
        ids = [grid.verbatim[column] for column in id_columns]
        lines = grid.line_numbers.tolist()
        if ids and "" in ids[-1]:
            raise InputError(
                f"{grid.path}, line {lines[ids[-1].index('')]}: the sample ID is empty"
            )
        iids, fids = ids[-1] if ids else None, ids[0] if len(ids) == 2 else None
        samples = Samples(grid.path, len(lines), iids, fids, lines)
        samples.require_unique()
        super().__init__(grid.path, ArraySource(grid.values, grid.header), samples)
        self.source.sample_ids = samples.iids

        _, word_columns = grid.word_rows_and_columns
        self.n_words = np.bincount(word_columns, minlength=len(grid.header))
        self.n_numbers = (~np.isnan(grid.values)).sum(axis=0)
        self.is_text = self.n_words > self.n_numbers

    def variable_names(self) -> list[str]:
        return [name for i, name in enumerate(self.names()) if name and i not in self.id_columns]

    def values(self, column: int, as_labels: bool = False) -> Array:
        if column in self.id_columns[-1:]:
            raise InputError(
                f"{self.grid.path}: column {self.grid.header[column]!r} holds sample IDs"
            )
        if self.is_text[column] and not as_labels:
            self._require_one_decimal_mark(column)
        if self.is_text[column] or (as_labels and self.n_words[column]):
            return np.array(self.grid.labels(column), dtype=object)
        self._require_numbers(np.array([column]))
        return self.grid.values[:, column].copy()

    def candidates(self, taken: Indices) -> Indices:
        header = self.grid.header
        is_padding = (np.array(header) == "") & (self.n_words + self.n_numbers == 0)
        columns = super().candidates(np.r_[taken, self.id_columns, np.flatnonzero(is_padding)])
        for column in columns[self.is_text[columns]]:
            self._require_one_decimal_mark(column)
        if skipped := [header[column] for column in columns[self.is_text[columns]]]:
            count = counted(len(skipped), "text column")
            notice(f"{self.path}: skipped {count}: {listing(skipped)}")
        columns = columns[~self.is_text[columns]]
        self._require_numbers(columns)
        return np.asarray(columns)

    def _require_numbers(self, columns: Indices) -> None:
        grid = self.grid
        word_rows, word_columns = grid.word_rows_and_columns
        if len(strays := np.flatnonzero(np.isin(word_columns, columns))):
            row, column = word_rows[strays[0]], int(word_columns[strays[0]])
            raise InputError(
                f"{self._place(row, column)}: {grid.labels(column)[row]!r} is not a number, though "
                "most of the column is; correct it, write NA, or --exclude the column"
            )
        for row, column in np.argwhere(np.isinf(grid.values)):
            if column in columns:
                raise InputError(
                    f"{self._place(row, column)}: the value is infinite; correct it or write NA"
                )

    def _require_one_decimal_mark(self, column: int) -> None:
        labels = self.grid.labels(column)
        if all(label is None or is_number(label) for label in labels):
            row = next(i for i, v in enumerate(self.grid.values[:, column]) if v != v and labels[i])
            raise InputError(
                f"{self._place(row, column)}: {labels[row]!r} has another decimal mark than the "
                "rest of the file; use one throughout, or --exclude the column"
            )

    def _place(self, row: int, column: int) -> str:
        grid = self.grid
        return f"{grid.path}, line {grid.line_numbers[row]}, column {grid.header[column]!r}"
