"""A table's cells, parsed under a plan and stored, with counts that show if the plan was right."""

import itertools
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from ranksieve._runtime import read_ahead
from ranksieve._types import Array, Mask
from ranksieve.data import arrow
from ranksieve.data.arrow import OTHER_MARK, WORDY, CellKind, parse, shows_mark
from ranksieve.data.spool import SpooledMatrix, SpooledTexts
from ranksieve.io.text.dialects import COUNTERS, SUMMARIES
from ranksieve.io.text.layout import Batch


@dataclass(frozen=True)
class ParsePlan:
    header: list[str]
    mark: str
    #: The columns whose text is kept, those that are only text, and those with no say in the mark.
    held: list[int]
    ids: list[int]
    ignored: list[int]
    #: Where features are in rows: the columns that are samples.
    samples: list[int] | None = None


def is_text(counts: Array) -> Mask:
    return np.asarray(counts[CellKind.WORD] > counts[: CellKind.WORD].sum(axis=0))


def _count_by_column(kinds: Array) -> Array:
    counts = np.zeros((len(CellKind), kinds.shape[1]), np.int32)
    for kind in CellKind:
        if (found := kinds == kind.value).any():
            counts[kind] = found.sum(axis=0, dtype=np.int32)
    return counts


class Grid:
    def __init__(self, batches: Iterator[Batch], plan: ParsePlan) -> None:
        self.plan, columns = plan, np.arange(len(plan.header))
        self.numbers = SpooledMatrix(len(plan.samples or columns), np.float64)
        self.column_texts, self.row_texts = SpooledTexts(), SpooledTexts()
        self.by_column, self._by_row = (
            np.zeros((len(CellKind), len(columns)), np.int32),
            list[Array](),
        )
        self.is_held, self.is_id = np.isin(columns, plan.held), np.isin(columns, plan.ids)
        self.has_say = ~np.isin(columns, plan.ignored)
        self.lines, self.n_counters, self.summary_line, n_summaries = list[int](), 0, 0, 0
        for batch, following in itertools.pairwise(itertools.chain(batches, [None])):
            cells, lines = batch  # type: ignore[misc]
            labels = arrow.take(cells, np.arange(0, len(cells), len(columns)))
            is_counter, is_summary = (arrow.matches(labels, kind) for kind in (COUNTERS, SUMMARIES))
            self.n_counters, n_summaries = (
                self.n_counters + is_counter.sum(),
                n_summaries + is_summary.sum(),
            )
            is_kept = ~(is_counter & bool(plan.samples))
            # A spreadsheet's closing row of totals, unless other rows have such labels.
            if not following and is_summary[-1] and n_summaries == 1:
                self.summary_line, is_kept[-1] = lines[-1], False
            self.lines += lines[is_kept].tolist()
            if is_kept.any():
                self._add(
                    cells if is_kept.all() else arrow.where(cells, is_kept.repeat(len(columns)))
                )
        #: Of each kind, for each column or, where features are in rows, for each row.
        self.counts = np.hstack(self._by_row) if self._by_row else self.by_column

    def _add(self, cells: Any) -> None:
        starts, mark = np.arange(0, len(cells), len(self.is_id)), self.plan.mark
        has_words = self.by_column[WORDY].sum(axis=0) > self.by_column[CellKind.NUMBER] / 100
        values, kinds = parse(cells, mark, *np.tile([has_words, self.is_id], len(starts)))
        if not self.votes()[mark]:
            kinds[(kinds == CellKind.NUMBER.value) & shows_mark(cells, mark)] = CellKind.SHOWS_MARK
        values, kinds = values.reshape(len(starts), -1), kinds.reshape(len(starts), -1)
        self.by_column += _count_by_column(kinds)
        if columns := self.plan.samples:
            values, counts = values[:, columns], _count_by_column(kinds[:, columns].T)
            rows = np.flatnonzero(counts[WORDY].any(axis=0))
            self.row_texts.add(
                self.numbers.n_rows + rows, *arrow.picked(cells, starts[rows, None] + columns)
            )
            self._by_row.append(counts)
        else:
            self.is_held |= self.by_column[WORDY].any(axis=0)
        held = np.flatnonzero(self.is_held)
        self.column_texts.add(held, *arrow.picked(cells, held[:, None] + starts))
        self.numbers.append(values)

    def votes(self) -> dict[str, int]:
        """How many numeric columns show each decimal mark. A sample may have a few words."""
        counts, mark = self.by_column, self.plan.mark
        has_say = self.has_say & ~(
            is_text(counts) if self.plan.samples else counts[CellKind.WORD] > 0
        )
        shown = np.count_nonzero(counts[[CellKind.SHOWS_MARK, CellKind.FOREIGN]] * has_say, axis=1)
        return {mark: shown[0], OTHER_MARK[mark]: shown[1]}


def parsed(
    batches: Callable[[], Iterator[Batch]],
    plan: ParsePlan,
    decimal: str | None,
    known_ids: set[str],
) -> Grid:
    """By the plan that the first batch suggests, and again if the whole file proves that wrong."""

    def refined(grid: Grid) -> ParsePlan:
        is_numeric, has_numbers = (
            ~is_text(grid.by_column),
            grid.by_column[: CellKind.WORD].sum(axis=0),
        )
        named = ((k, plan.header[k]) for k in plan.samples or ())
        samples = [
            k for k, n in named if n in known_ids or (is_numeric[k] and (n or has_numbers[k]))
        ]
        mark = decimal or max(".,", key=grid.votes().__getitem__)
        return replace(plan, mark=mark, samples=plan.samples and samples)

    rest = read_ahead(batches())
    first = list(itertools.islice(rest, 1))
    is_plain = not plan.samples and not any(b"," in arrow.content(b[0]).tobytes() for b in first)
    grid = Grid(
        itertools.chain(first, rest), plan if is_plain else refined(Grid(iter(first), plan))
    )
    return grid if (better := refined(grid)) == grid.plan else Grid(batches(), better)
