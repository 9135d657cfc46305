"""A table's cells, parsed under one plan and stored, with counts that show if the plan was right.

A variable is a column or, where features are in rows, a row.
"""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

import numpy as np

from ranksieve._types import Array, Indices, Mask
from ranksieve.columns.spool import SpooledMatrix, SpooledTexts
from ranksieve.io import arrow
from ranksieve.io.tables.cells import OTHER_MARK, Kind, parse, shows_mark
from ranksieve.io.tables.dialects import COUNTERS, SUMMARIES
from ranksieve.io.tables.rows import Batch


@dataclass(frozen=True)
class Plan:
    mark: str
    #: The columns whose exact text is kept, those that are text only, and those that say nothing
    #: of the decimal mark.
    held: tuple[int, ...]
    ids: tuple[int, ...]
    ignored: tuple[int, ...]
    #: For features in rows: the columns that are samples.
    samples: tuple[int, ...] | None = None


def is_text(counts: Indices) -> Mask:
    return np.asarray(counts[Kind.WORD] > counts[: Kind.WORD].sum(axis=0))


def _count_kinds(kinds: Array) -> Indices:
    """In each column."""
    counts = np.zeros((len(Kind), kinds.shape[1]), np.int32)
    for kind in Kind:
        if (found := kinds == kind.value).any():
            counts[kind] = found.sum(axis=0, dtype=np.int32)
    return counts


class Grid:
    def __init__(self, batches: Iterable[Batch], width: int, plan: Plan) -> None:
        self.plan, self.width, self.in_rows = plan, width, plan.samples is not None
        self.numbers = SpooledMatrix(len(plan.samples or range(width)), np.float64)
        self.column_texts, self.row_texts = SpooledTexts(), SpooledTexts()
        self.by_column = np.zeros((len(Kind), width), np.int32)
        self.is_held, self.is_id, self.is_ignored = (
            np.isin(np.arange(width), columns) for columns in (plan.held, plan.ids, plan.ignored)
        )
        self.n_counters = self.summary_line = 0
        self._by_row, self._lines = list[Indices](), [np.empty(0, np.int64)]
        self._read(batches)
        self.lines = np.concatenate(self._lines)
        self.counts = np.hstack(self._by_row) if self._by_row else self.by_column

    def _read(self, batches: Iterable[Batch]) -> None:
        """Drops a spreadsheet's closing row of totals, unless other rows have such labels."""
        n_summaries, upcoming = 0, iter(batches)
        following = next(upcoming, None)
        while batch := following:
            following = next(upcoming, None)
            places = np.arange(len(batch.cells)).reshape(-1, self.width)
            labels = arrow.take(batch.cells, places[:, 0])
            is_summary = arrow.matches(labels, SUMMARIES)
            is_dropped = arrow.matches(labels, COUNTERS)
            self.n_counters += int(is_dropped.sum())
            is_dropped &= self.in_rows
            n_summaries += int(is_summary.sum())
            if not following and is_summary[-1] and n_summaries == 1:
                self.summary_line, is_dropped[-1] = batch.lines[-1], True
            self._lines.append(batch.lines[~is_dropped])
            if not is_dropped.all():
                kept = places[~is_dropped].ravel() if is_dropped.any() else None
                self._add(batch.cells if kept is None else arrow.take(batch.cells, kept))

    def _add(self, cells: Any) -> None:
        places, mark = np.arange(len(cells)).reshape(-1, self.width), self.plan.mark
        has_words = self.by_column[Kind.UNCLEAR : Kind.ABSENT].sum(axis=0) > self.by_column[0] / 100
        masks = (np.tile(mask, len(places)) for mask in (has_words, self.is_id))
        values, kinds = parse(cells, mark, *masks)
        if not self._shown(Kind.SHOWS_MARK).any():
            kinds[(kinds == Kind.NUMBER) & shows_mark(cells, mark)] = Kind.SHOWS_MARK
        values, kinds = values.reshape(places.shape), kinds.reshape(places.shape)
        self.by_column += _count_kinds(kinds)
        if self.plan.samples is None:
            self.is_held |= self.by_column[Kind.UNCLEAR : Kind.ABSENT].any(axis=0)
        else:
            columns = np.array(self.plan.samples, np.int64)
            values, counts = values[:, columns], _count_kinds(kinds[:, columns].T)
            rows = np.flatnonzero(counts[Kind.UNCLEAR : Kind.ABSENT].any(axis=0))
            own = arrow.take(cells, places[rows][:, columns].ravel())
            self.row_texts.add(self.numbers.n_rows + rows, arrow.offsets(own), arrow.content(own))
            self._by_row.append(counts)
        held = arrow.take(cells, places[:, self.is_held].T.ravel())
        self.column_texts.add(
            np.flatnonzero(self.is_held), arrow.offsets(held), arrow.content(held)
        )
        self.numbers.append(values)

    def _shown(self, kind: Kind) -> Mask:
        """The numeric columns that have such a cell. In rows, a few may be words."""
        has_words = is_text(self.by_column) if self.in_rows else self.by_column[Kind.WORD] > 0
        return np.asarray((self.by_column[kind] > 0) & ~has_words & ~self.is_ignored)

    def votes(self) -> dict[str, int]:
        """How many numeric columns show each decimal mark."""
        mark = self.plan.mark
        kinds = {mark: Kind.SHOWS_MARK, OTHER_MARK[mark]: Kind.FOREIGN}
        return {each: int(self._shown(kind).sum()) for each, kind in kinds.items()}
