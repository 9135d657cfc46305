"""One trait's results for every variant, kept out of memory as the kernel delivers them."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from ranksieve import _core
from ranksieve._types import Floats, Indices
from ranksieve.columns.spool import Spool
from ranksieve.study.passes import FIELDS

_ROWS_AT_ONCE = 1 << 13
_FLOAT = np.dtype(np.float64)


class ScanTable:
    def __init__(self, spool: Spool) -> None:
        self._spool = spool
        self._parts: list[tuple[int, int, int]] = []
        #: The columns whose results are in, and how many got each verdict.
        self.n_done = 0
        self.verdicts = np.zeros(len(_core.Verdict.__members__), np.int64)

    @property
    def n_tested(self) -> int:
        return int(self.verdicts[_core.Verdict.tested.value])

    def add(self, start: int, results: Floats) -> None:
        """Results for the columns from `start`, of which those already in are skipped."""
        new = results[:, self.n_done - start :]
        self.verdicts += np.bincount(new[0].astype(int), minlength=len(self.verdicts))
        for first in range(0, new.shape[1], _ROWS_AT_ONCE):
            part = new[:, first : first + _ROWS_AT_ONCE]
            self._parts.append((self.n_done, part.shape[1], self._spool.put(part)))
            self.n_done += part.shape[1]

    def add_interleaved(self, parts: list[tuple[Indices, "ScanTable"]]) -> None:
        """Tables of some columns each, which together are all the columns."""
        n_columns = sum(len(columns) for columns, _ in parts)
        for start in range(0, n_columns, _ROWS_AT_ONCE):
            results = np.empty((len(FIELDS), min(_ROWS_AT_ONCE, n_columns - start)))
            for columns, table in parts:
                low, high = np.searchsorted(columns, [start, start + results.shape[1]]).tolist()
                results[:, columns[low:high] - start] = table.between(low, high)
            self.add(start, results)

    def between(self, low: int, high: int) -> Floats:
        pieces = (
            part[:, max(low - first, 0) : high - first] for first, part in self._stored(low, high)
        )
        return np.concatenate([np.empty((len(FIELDS), 0)), *pieces], axis=1)

    def _stored(self, low: int = 0, high: float = np.inf) -> Iterator[tuple[int, Floats]]:
        for first, count, place in self._parts:
            if max(first, low) < min(first + count, high):
                values = self._spool.get(place, 0, len(FIELDS) * count, _FLOAT)
                yield first, values.reshape(-1, count)

    def parts(self) -> Iterator[tuple[Indices, Floats]]:
        """The tested columns, some thousands at a time, with a row of results for each field."""
        for first, results in self._stored():
            tested = np.flatnonzero(results[0] == _core.Verdict.tested.value)
            yield first + tested, results if len(tested) == results.shape[1] else results[:, tested]

    def field(self, name: str) -> tuple[Indices, Floats]:
        """The tested columns, and one of their results."""
        columns, values, done = np.empty(self.n_tested, np.int64), np.empty(self.n_tested), 0
        for part, results in self.parts():
            here = slice(done, done := done + len(part))
            columns[here], values[here] = part, results[FIELDS.index(name)]
        return columns, values

    def below(self, log_p_any: float) -> tuple[Indices, Floats]:
        """The columns whose p_any is at most this, with all their results."""
        found = []
        for columns, results in self.parts():
            passes = results[FIELDS.index("p_any")] <= log_p_any
            found.append((columns[passes], results[:, passes]))
        return np.concatenate([c for c, _ in found]), np.concatenate([r for _, r in found], axis=1)

    def __getstate__(self) -> dict[str, Any]:
        return {"format": 1, "parts": list(self._stored())}

    def __setstate__(self, state: dict[str, Any]) -> None:
        ScanTable.__init__(self, Spool())
        for start, results in state["parts"]:
            self.add(start, results)
