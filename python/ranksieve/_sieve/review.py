"""The sieve's last step: each selected column must pass against all the others, and its stand-in.

That is its linear prediction from the other columns. Where noise is low, a column that only tracks
a sum of true ones explains what their separate effects can't.
"""

import math
from collections.abc import Collection

import numpy as np

from ranksieve._runtime import in_threads
from ranksieve._sieve.bases import Basis
from ranksieve._sieve.search import Found, Search, Term, columns_in

# Each drop tightens the thresholds, so a column that passed by less than this is judged again.
_DOUBTFUL = math.log(1e4)


class Review:
    """Parts that are dropped stay in the search's model until a round is over."""

    def __init__(self, search: Search) -> None:
        self.search, self.kept, self._dropped = search, list(search.found), set[Term]()
        self.columns = columns_in(self.kept)

    def run(self) -> None:
        due = self.columns[::-1]
        while due:
            doubtful = self._round(due)
            if not self._dropped and self.kept == self.search.found:
                return
            self.search.refit(self.kept)
            self.kept, self._dropped = list(self.search.found), set()
            due = [column for column in doubtful if column in self.columns]

    def _round(self, due: list[int]) -> list[int]:
        """From the latest. Threads run ahead, and what they found before a drop is not used."""
        doubtful = []
        while due:
            margins = in_threads(self._margin, due, self.search.n_threads)
            for column, (margin, log_p) in zip(due, margins, strict=True):
                due = due[1:]
                if margin > 0:
                    margins.close()
                    due += [other for other in self._drop(column) if other not in due]
                    break
                doubtful += [column] * (margin > -_DOUBTFUL)
                if not self._terms_of(column):  # its partner has gone, and it passes alone
                    margins.close()
                    self.kept.append(Found((column,), log_p))
                    break
        return doubtful

    def _terms_of(self, column: int) -> list[Term]:
        return [each.term for each in self.kept if column in each.term]

    def _drop(self, column: int) -> Collection[int]:
        """Return its partners, which must be judged without it."""
        own = self._terms_of(column)
        self._dropped |= {(column,), *own}
        self.kept = [each for each in self.kept if column not in each.term]
        self.columns.remove(column)
        return sorted({other for term in own for other in term} - {column})

    def _log_threshold(self, size: int, further: bool = False) -> float:
        count = sum(len(each.term) == size for each in self.kept) + further
        return self.search.rules.log_threshold(size, count, self.search.n_candidates[size])

    def _margin(self, column: int) -> tuple[float, float]:
        """Its best term's log p less that term's threshold; and its own log p."""
        search, own = self.search, self._terms_of(column)
        others = [*search.problem.given, *(search.basis(c) for c in self.columns if c != column)]
        basis, pairs = search.basis(column), [term for term in own if len(term) == 2]
        fit = search.model.without({(column,), *own, *self._dropped})
        if predictors := [each.tested[0] for each in others if len(each.tested)]:
            x = np.array(predictors)
            prediction = np.linalg.lstsq(x @ x.T, x @ basis.tested[0], rcond=1e-10)[0] @ x
            stand_in = Basis(np.round(prediction, 9))
            partners = [search.basis(c) for term in pairs for c in term if c != column]
            fit = fit.plus(np.vstack([stand_in.fitted(), *map(stand_in.times, partners)]))
        (log_p,) = search.tests(fit, [(column,)])
        margin = log_p - self._log_threshold(1, further=(column,) not in own)
        if pairs and margin > -_DOUBTFUL:
            best = min(search.tests(fit.plus(basis.fitted()), pairs))
            margin = min(margin, best - self._log_threshold(2))
        return margin, log_p
