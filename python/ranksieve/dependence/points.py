"""Columns as the kernels take them: cut to the rows in use, filled and scaled."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np

from ranksieve import _core
from ranksieve._checks import InputError
from ranksieve._types import Floats, Mask, Rows
from ranksieve.data.column import one_hot
from ranksieve.data.memory import ArraySource
from ranksieve.data.prepare import missing_value_error
from ranksieve.data.source import ColumnSource, columns_of
from ranksieve.dependence.neighborhood import Neighborhood

_Status = _core.ColumnStatus


@dataclass(frozen=True)
class Points:
    """Complete columns, one per row of `columns`, and the weights of their differences."""

    columns: Floats
    weights: Floats

    def __add__(self, other: "Points") -> "Points":
        return Points(
            np.concatenate([self.columns, other.columns]),
            np.concatenate([self.weights, other.weights]),
        )

    def __len__(self) -> int:
        return len(self.weights)

    def scores(
        self, ranks: Rows, nominal: Sequence[bool], neighborhood: Neighborhood, n_threads: int
    ) -> Floats:
        """T of each row of ranks, averaged over `len(nominal)` rows at a time, from one search."""
        k, centered, scores = (
            neighborhood.k,
            neighborhood.centered,
            np.empty(len(ranks) // len(nominal)),
        )
        _core.channel_codec(
            self.columns, self.weights, ranks, nominal, k, centered, n_threads, scores
        )
        return scores


@dataclass(frozen=True)
class Features:
    """A column source, with the rows to use and the rules for filling and scaling it."""

    source: ColumnSource
    role: str
    rows: Rows | None
    missing: str
    scaling: _core.Scaling
    seed: int
    key_offset: int = 0
    block_bytes: int | None = None
    #: Whether `points` gives a factor an indicator for each level, and not its one column.
    spreads_factors: bool = False

    @property
    def n_samples(self) -> int:
        return self.source.n_samples if self.rows is None else len(self.rows)

    def block(self, span: slice) -> _core.Block:
        return self.source.block(span, self.rows, self.key_offset)

    def blocks(self) -> Iterator[tuple[slice, _core.Block]]:
        return self.source.blocks(self.block_bytes, self.rows, self.key_offset)

    def check(self, block: _core.Block, span: slice) -> None:
        """Raise for what a kernel reported about the block's columns."""
        is_bad = block.status >= _Status.infinite.value
        if self.missing == "error":
            is_bad |= block.n_missing > 0
        if not is_bad.any():
            return
        column = span.start + int(is_bad.argmax())
        place = f"{self.source.label_of_column(column)} of {self.role}"
        values = self.source.to_numpy(slice(column, column + 1), self.rows)[:, 0]
        if np.isinf(values).any():
            row_label = self.source.label_of_row(self._first_row(np.isinf(values)))
            raise InputError(
                f"{place} is infinite in {row_label}; "
                "replace infinities with finite or missing values"
            )
        if self.missing == "error" and np.isnan(values).any():
            row = self._first_row(np.isnan(values))
            raise missing_value_error(self.source, column, row, self.role)
        raise InputError(
            f"{place} runs from {np.nanmin(values):g} to {np.nanmax(values):g}, "
            "so its distances don't fit float64; rescale it"
        )

    def _first_row(self, mask: Mask) -> int:
        first = int(mask.argmax())
        return first if self.rows is None else int(self.rows[first])

    def filled(self, span: slice) -> tuple[Points, Mask, Rows]:
        """The columns that vary, filled; which those are; and how many values each was missing."""
        block = self.block(span)
        columns, weights = np.empty((block.n_columns, block.n_samples)), np.empty(block.n_columns)
        block.read(True, self.scaling, self.seed, columns, weights)
        self.check(block, span)
        usable = block.status == _Status.usable.value
        keep = slice(None) if usable.all() else usable
        return Points(columns[keep], weights[keep]), usable, block.n_missing

    def points(self, span: slice | None = None) -> Points:
        """The filled columns (all, by default), with nominal ones one-hot coded."""
        span = span or slice(0, self.source.n_features)
        filled, usable, _ = self.filled(span)
        is_factor = np.isin(columns_of(span), self.source.factors if self.spreads_factors else [])
        if not is_factor.any():
            return filled
        # Classes are filled before they are spread out, so that each row is in exactly one.
        nominal = is_factor[usable]
        points = Points(filled.columns[~nominal], filled.weights[~nominal])
        for codes in filled.columns[nominal]:
            points += replace(self, source=ArraySource(one_hot(codes).T), rows=None).points()
        return points


def count_filled(n_missing: Rows, scores: Floats) -> int:
    """The values drawn for some columns. A column without a score was skipped, not filled."""
    return int(n_missing[~np.isnan(scores)].sum(dtype=np.int64))
