"""A delimited text file as a grid of numbers and words, before any column has a role."""

from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np

from ranksieve._checks import InputError
from ranksieve._types import Indices, Mask
from ranksieve.columns.readers.arrow import where
from ranksieve.columns.readers.cells import is_among
from ranksieve.columns.readers.ids import skip_text_columns
from ranksieve.columns.readers.words import MISSING_AMONG_NUMBERS
from ranksieve.columns.source import ColumnSource
from ranksieve.columns.spool import SpooledMatrix, SpooledSource


@dataclass(frozen=True)
class Grid:
    path: Path
    header: list[str]
    #: NaN where a cell is missing or a word.
    source: ColumnSource
    #: The cells that are words, as (row, column) pairs, and an Arrow array of their text.
    word_cells: Indices
    words: Any
    infinities: Indices
    #: Names a cell as the user sees it in the file.
    place: Callable[[int, int], str]
    line_numbers: list[int] = field(default_factory=list)
    #: The exact text of the columns that may hold IDs.
    verbatim: dict[int, list[str]] = field(default_factory=dict)

    @cached_property
    def true_words(self) -> Indices:
        """The word cells that can't be read as missing."""
        return np.asarray(self.word_cells[~is_among(self.words, MISSING_AMONG_NUMBERS)])

    @cached_property
    def n_words(self) -> Indices:
        return np.bincount(self.true_words[:, 1], minlength=len(self.header))

    @cached_property
    def n_numbers(self) -> Indices:
        blocks = (self.source.read(span) for span in self.source.spans())
        return np.concatenate([(~np.isnan(block)).sum(axis=0) for block in blocks])

    @cached_property
    def is_text(self) -> Mask:
        return self.n_words > self.n_numbers

    def labels(self, column: int) -> list[str | None]:
        """A column as text, with None for missing."""
        values = self.source.read(slice(column, column + 1))[:, 0].tolist()
        labels = [None if value != value else f"{value:.15g}" for value in values]
        here = self.word_cells[:, 1] == column
        for row, word in zip(
            self.word_cells[here, 0], where(self.words, here).to_pylist(), strict=True
        ):
            labels[row] = word
        return labels

    def transposed(self, name_column: str | None) -> tuple["Grid", list[str]]:
        """For features in rows: the grid with samples in rows, and the samples' IDs.

        One column names the features, by default the first. Other text columns describe them.
        """
        if name_column is not None and name_column not in self.header:
            raise InputError(f"{self.path} has no column {name_column!r} to name its features")
        named = 0 if name_column is None else self.header.index(name_column)
        is_padding = (np.array(self.header) == "") & (self.n_numbers == 0)
        others = np.setdiff1d(np.flatnonzero(~is_padding), [0, named])
        kept = skip_text_columns(self.path, self.header, others, self.is_text)
        if len(kept) == 0:
            raise InputError(f"{self.path} has no numeric columns to take as samples")
        matrix = SpooledMatrix(self.source.n_samples, np.float64)
        for span in self.source.spans():
            if len(here := kept[(kept >= span.start) & (kept < span.stop)]):
                matrix.append(self.source.read(span)[:, here - span.start].T)

        def flipped(cells: Indices) -> tuple[Indices, Mask]:
            stays = np.isin(cells[:, 1], kept)
            return np.column_stack([np.searchsorted(kept, cells[stays, 1]), cells[stays, 0]]), stays

        word_cells, stays = flipped(self.word_cells)
        place = self.place
        grid = Grid(
            self.path,
            self.verbatim[named],
            SpooledSource(matrix),
            word_cells,
            where(self.words, stays),
            flipped(self.infinities)[0],
            lambda row, column: place(column, kept[row]),
        )
        return grid, [self.header[column] for column in kept]
