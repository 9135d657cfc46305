"""The sieve's forward search, and its review.

In the review each selected column must pass against all the others, and against its stand-in: its
linear prediction from them. Where noise is low, a column that only tracks a sum of true ones
explains what their separate effects can't.
"""

import math
from collections.abc import Callable, Collection, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import lru_cache, partial
from itertools import chain, islice

import numpy as np

from ranksieve._checks import notice
from ranksieve._runtime import in_threads
from ranksieve._sieve.bases import N_TESTED, Basis
from ranksieve._sieve.bins import Bins, normal_deviates
from ranksieve._sieve.model import LeastSquares, Model
from ranksieve._sieve.pair_scan import MOST_PAIRED, PairScan
from ranksieve._sieve.problem import SieveProblem, SieveSettings
from ranksieve._types import Floats, Indices
from ranksieve.execution.blocks import Executor
from ranksieve.execution.budget import Plan
from ranksieve.numerics.tails import chi_square_at

Term = tuple[int, ...]
STOP_REASONS = {
    "not_significant": "no further term passes",
    "max_features": "the most features are selected",
    "model_full": "the model has a third as many columns as there are rows",
    "perfect_fit": "the selected columns determine the response",
}
#: Exact tests come so many at a time, and up to the second number before a step gives up.
AT_ONCE, _MOST_TESTED = 6, 192
# A rough z may fall short of the exact one by this much.
_ROUGH_MARGIN = 1.2
# A pair's members are fitted only if its log p without them has this share of the threshold's.
_NEAR = 0.75
# A term's first columns, whose overlap with every candidate the next pass measures.
_TRACKED = 3
MOST_CACHED = 64


@dataclass(frozen=True)
class Found:
    term: Term
    log_p: float
    #: Of the variance that the covariates leave, beyond the terms before it.
    share: float = 0


def columns_in(found: Sequence[Found]) -> list[int]:
    return list(dict.fromkeys(column for each in found for column in each.term))


class SieveSearch:
    def __init__(
        self,
        problem: SieveProblem,
        rules: SieveSettings,
        executor: Executor,
        plan: Plan,
        require_room: Callable[[int], object],
    ) -> None:
        """`require_room` refuses a model of more columns than the budget holds."""
        self.problem, self.rules, self._executor, self._plan = problem, rules, executor, plan
        self.bins, self._require_room = (
            Bins(problem.source, problem.rows, executor, plan),
            require_room,
        )
        self.n_threads = plan.n_threads
        self.basis = lru_cache(MOST_CACHED)(problem.basis)
        self.n_candidates = {
            size: math.comb(int((self.bins.df > 0).sum()), size) for size in (1, 2)
        }
        self._explained = np.zeros((self.bins.n_features, N_TESTED + 1))
        self._pair_scan: PairScan | None = None
        self._shortlist = np.empty((0, 2), np.int64)
        #: Each column's rough z in the last pass.
        self.deviates = np.full(self.bins.n_features, -np.inf)
        self.refit([])

    def refit(self, found: list[Found]) -> None:
        self.found, self.model = list[Found](), Model(self.problem.sample, self.problem.responses)
        for k, covariate in enumerate(self.problem.given):
            self.model.add(("given", k), covariate.fitted())
        self._total, self._untracked = (
            self.model.left,
            [self.model.fit.chunks[0][1:][: 4 * _TRACKED]],
        )
        for each in found:
            self._add(each)

    def _add(self, found: Found) -> None:
        self._require_room(self.model.n_columns)
        before, bases = self.model.left, list(map(self.basis, found.term))
        for column, basis in zip(found.term, bases, strict=True):
            if (column,) not in self.model.parts:
                self._untracked.append(self.model.add((column,), basis.fitted())[:_TRACKED])
        if len(bases) == 2:
            self.model.add(found.term, Basis.times(*bases))
        self.found.append(replace(found, share=(before - self.model.left) / self._total))

    def log_threshold(self, size: int) -> float:
        """For the next term of so many columns."""
        count = sum(len(each.term) == size for each in self.found) + 1
        return self.rules.log_threshold(size, count, self.n_candidates[size])

    def run(self) -> str:
        """Return why it stopped."""
        while not (reason := self._reason_to_stop()):
            if not (found := self._best_column() or (self.rules.pairs and self._best_pair())):
                reason = "not_significant"
                break
            self._add(found)
        return reason

    def _reason_to_stop(self) -> str:
        endings = {
            "perfect_fit": self.model.left <= 1e-12 * self._total
            or not len(self.model.fit.whitened),
            "max_features": len(columns_in(self.found)) >= self.rules.max_features,
            "model_full": bool(self.found) and 3 * self.model.n_columns >= len(self.problem.rows),
        }
        return next((name for name, applies in endings.items() if applies), "")

    def _best_column(self) -> Found | None:
        residuals, roots = self.model.fit.whitened, self.problem.sample.roots
        products, of_factors = self.bins.products(np.vstack([residuals, *self._untracked]) * roots)
        self._explained += (products[:, :, len(residuals) :] ** 2).sum(axis=2)
        self._untracked, own = [], slice(len(residuals))
        self.deviates = self.bins.deviates(products[:, :, own], of_factors[:, own], self._explained)
        z = self.deviates.copy()
        z[columns_in(self.found)] = -np.inf
        return self._best(np.arange(len(z))[:, None], z)

    def _best_pair(self) -> Found | None:
        """From the last shortlist or, once that is spent, from a fresh one."""
        if not self.n_candidates[2]:
            return None
        scan, values = (
            self._pair_scan or self._paired(),
            self.model.fit.whitened * self.problem.sample.roots,
        )
        for is_fresh in (False, True):
            self._shortlist = scan.screened(values) if is_fresh else self._shortlist
            z, terms = scan.deviates(self._shortlist, values), scan.columns[self._shortlist]
            n_new = (~np.isin(terms, selected := columns_in(self.found))).sum(axis=1)
            z[n_new > self.rules.max_features - len(selected)] = -np.inf
            self._shortlist = self._shortlist[z > self._least_deviate(2) - _ROUGH_MARGIN]
            if found := self._best(terms, z):
                return found
        return None

    def _paired(self) -> PairScan:
        columns = np.flatnonzero(self.bins.df > 0)
        if len(columns) > MOST_PAIRED:
            notice(
                f"pairs are limited to {MOST_PAIRED:,} of the {len(columns):,} columns: those "
                "selected, and those that most move the residual's mean or its size"
            )
            sizes = (sizes := (self.model.fit.whitened**2).sum(axis=0)) - sizes.mean()
            z = np.maximum(
                self.deviates,
                self.bins.deviates(*self.bins.products(sizes[None] / (sizes.std() or 1))),
            )
            z[columns_in(self.found)] = np.inf
            columns = np.sort(np.argsort(-z, kind="stable")[:MOST_PAIRED])
        self._pair_scan = PairScan(self.bins, columns, self._executor, self._plan)
        return self._pair_scan

    def _least_deviate(self, size: int) -> float:
        return (
            float(normal_deviates(np.array(chi_square_at(self.log_threshold(size), 1)), 1))
            - _ROUGH_MARGIN
        )

    def _best(self, terms: Indices, z: Floats) -> Found | None:
        """Test the roughly best exactly, a few at a time, until some pass."""
        threshold, batches = self.log_threshold(terms.shape[1]), self._batches(terms, z)
        test = partial(self._passing, threshold)
        # The first batch mostly settles it, so its halves share the threads.
        halves = [
            half for first in islice(batches, 1) for half in (first[::2], first[1::2]) if half
        ]
        early = [found for some in in_threads(test, halves, self.n_threads) for found in some]
        for passing in chain([early], in_threads(test, batches, self.n_threads)):
            for found in sorted(passing, key=self._precedence):
                if self._holds_as_measured(found.term, threshold):
                    return found
        return None

    def _passing(self, threshold: float, batch: list[Term]) -> list[Found]:
        if len(batch[0]) == 2:  # fitting the members costs most, and seldom changes much
            products = [Basis.times(*map(self.basis, term)) for term in batch]
            quick = self.model.fit.tests(products, [True] * len(batch))
            batch = [t for t, log_p in zip(batch, quick, strict=True) if log_p <= _NEAR * threshold]
        tested = map(Found, batch, self.tests(self.model.fit, batch))
        return [found for found in tested if found.log_p <= threshold]

    def _batches(self, terms: Indices, z: Floats) -> Iterator[list[Term]]:
        order = np.flatnonzero(z >= self._least_deviate(terms.shape[1]))
        order = order[np.argsort(-z[order], kind="stable")][:_MOST_TESTED]
        falling, start = -np.round(z[order], 6), 0
        while start < len(order):  # equals go together, so that their order doesn't count
            end = int(
                np.searchsorted(falling, falling[min(start + AT_ONCE, len(order)) - 1], "right")
            )
            batch = map(tuple, terms[order[start:end]].tolist())
            if new := [term for term in batch if term not in self.model.parts]:
                yield new
            start = end

    def _precedence(self, found: Found) -> tuple[object, ...]:
        """Among equals, by what the columns are and not by where."""
        sizes = sorted(float(f"{np.nanmax(self.basis(c).values):.9g}") for c in found.term)
        names = self.problem.source.names
        return float(f"{found.log_p:.8g}"), sizes, names and sorted(names[c] for c in found.term)

    def tests(self, fit: LeastSquares, terms: Sequence[Term]) -> list[float]:
        bases = [list(map(self.basis, term)) for term in terms]
        if terms and len(terms[0]) == 1:
            some = (bases[k : k + AT_ONCE] for k in range(0, len(bases), AT_ONCE))
            return [
                log_p
                for each in some
                for log_p in fit.tests(
                    [b.tested for (b,) in each], [b.levels is None for (b,) in each]
                )
            ]
        return [
            self._with_members(fit, term).tests([Basis.times(*both)], [True])[0]
            for term, both in zip(terms, bases, strict=True)
        ]

    def _with_members(self, fit: LeastSquares, term: Term) -> LeastSquares:
        new = [self.basis(c).fitted() for c in term if (c,) not in self.model.parts]
        return fit.plus(np.vstack(new)) if new else fit

    def _holds_as_measured(self, term: Term, threshold: float) -> bool:
        """Effects that add in y as measured interact in its normal scores, which is no finding."""
        if self.problem.measured is None or any((c,) not in self.model.parts for c in term):
            return True
        fit = self.model.fit
        left = fit.left_of(self.problem.measured[None] * self.problem.sample.roots)
        return self.tests(replace(fit, residuals=left), [term])[0] <= threshold


# Each drop tightens the thresholds, so a column that passed by less than this is judged again.
_DOUBTFUL = math.log(1e4)


class Review:
    """Parts that are dropped stay in the search's model until a round is over."""

    def __init__(self, search: SieveSearch) -> None:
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
