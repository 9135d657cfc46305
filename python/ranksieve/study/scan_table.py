"""One trait's results for every variant, kept out of memory."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from ranksieve._types import Floats, Indices
from ranksieve.columns.spool import Spool
from ranksieve.genotypes.filters import Verdict
from ranksieve.study.columns import FIELDS

WINDOW = 1 << 13
#: The rows of a pickle or checkpoint of format 1.
FIELDS_OF_FORMAT_1 = (
    *("verdict", "n", "effect_allele_frequency", "beta", "standard_error", "p_value", "p_any"),
    *("p_additive", "p_dominance", "p_spread", "p_shape", "T"),
)


def as_declared(results: Floats, fields: Sequence[str]) -> Floats:
    """Put stored rows in the order of `FIELDS`. One that was not stored is NaN."""
    rows = dict(zip(fields, results.reshape(len(fields), -1), strict=True))
    return np.array([rows.get(name, np.full_like(rows["verdict"], np.nan)) for name in FIELDS])


class ScanTable:
    def __init__(self, spool: Spool | None = None) -> None:
        self._spool = spool or Spool()
        #: By window of columns: where each piece is, and its width.
        self._pieces: dict[int, list[tuple[int, int]]] = defaultdict(list)

    def add(self, columns: Indices, results: Floats) -> None:
        """Store a row for each of `FIELDS`, over any earlier results for these rising columns."""
        cuts = np.flatnonzero(np.diff(columns // WINDOW)) + 1
        for piece in np.split(np.vstack([columns, results.reshape(len(FIELDS), -1)]), cuts, axis=1):
            self._pieces[int(piece[0, 0]) // WINDOW].append(
                (self._spool.put(piece), piece.shape[1])
            )

    def parts(
        self, tested: bool = True, among: Indices | None = None
    ) -> Iterator[tuple[Indices, Floats]]:
        """Yield the columns that were tested, or all that have a verdict, with their results."""
        for window in (
            sorted(self._pieces) if among is None else np.unique(among // WINDOW).tolist()
        ):
            results, first = np.full((len(FIELDS), WINDOW), np.nan), window * WINDOW
            for place, width in self._pieces[window]:
                piece = self._spool.get(place, 0, (1 + len(FIELDS)) * width, np.dtype(float))
                results[:, piece[:width].astype(int) - first] = piece[width:].reshape(-1, width)
            is_in = results[0] == Verdict.tested.value if tested else ~np.isnan(results[0])
            if among is not None:
                is_in &= np.isin(
                    first + np.arange(WINDOW),
                    among[slice(*np.searchsorted(among, [first, first + WINDOW]))],
                )
            yield first + np.flatnonzero(is_in), results.compress(is_in, axis=1)

    def count_verdicts(self) -> Indices:
        counts = np.zeros(len(Verdict.__members__), np.int64)
        for _, results in self.parts(tested=False):
            counts += np.bincount(results[0].astype(int), minlength=len(counts))
        return counts

    def fields(
        self, *names: str, below: float = np.inf, among: Indices | None = None
    ) -> tuple[Indices, Floats]:
        """Return the tested columns whose log p_any is at most `below`, and these of their rows."""
        rows, found = [FIELDS.index(name) for name in names], []
        for columns, results in self.parts(among=among):
            passes = results[FIELDS.index("p_any")] <= below
            found.append((columns[passes], results[rows][:, passes]))
        return np.concatenate([c for c, _ in found]), np.concatenate([r for _, r in found], axis=1)

    def __getstate__(self) -> dict[str, Any]:
        return {"format": 2, "fields": FIELDS, "parts": list(self.parts(tested=False))}

    def __setstate__(self, state: dict[str, Any]) -> None:
        ScanTable.__init__(self)
        for columns, results in state["parts"]:
            columns = columns + np.arange(results.shape[1]) if state["format"] == 1 else columns
            self.add(columns, as_declared(results, state.get("fields", FIELDS_OF_FORMAT_1)))
