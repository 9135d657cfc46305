"""The sieve's forward search."""

import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import lru_cache, partial
from itertools import chain

import numpy as np

from ranksieve._checks import notice
from ranksieve._runtime import in_threads
from ranksieve._sieve.bases import N_TESTED, Basis
from ranksieve._sieve.bins import Bins, normal_deviates
from ranksieve._sieve.model import LeastSquares
from ranksieve._sieve.pair_scan import MOST_PAIRED, PairScan
from ranksieve._sieve.problem import SieveProblem, SieveSettings
from ranksieve._sieve.scales import SecondScale
from ranksieve._sieve.testing import least_log_p, log_p_values
from ranksieve._types import Floats, Indices
from ranksieve.execution.blocks import Executor
from ranksieve.execution.budget import Plan
from ranksieve.numerics.ranks import NEAR_COPY
from ranksieve.numerics.tails import chi_square_at

Term = tuple[int, ...]
STOP_REASONS = {
    "not_significant": "no further term passes",
    "max_features": "the most features are selected",
    "model_full": "the model has a third as many columns as there are rows",
    "perfect_fit": "the selected columns determine the response",
}
#: Exact tests come so many at a time. A step gives up after the second number of pairs.
AT_ONCE, _MOST_PAIRS_TESTED = 6, 192
# Pairs are screened against at most so many of the classes' residuals.
_MOST_SCREENED = 24
# A rough z may fall short of the exact one by this much.
_ROUGH_MARGIN = 1.2
# A column that fell far short is tested again after a pair only if its rough z has risen so much.
_RISE = 0.2
# Past so many values, a pass over the model waits for memory, and two threads gain nothing.
_VALUES_IN_CACHE = 2 << 20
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
        held_bytes: float,
        require_room: Callable[[int], object],
    ) -> None:
        """The model may hold `held_bytes`, and `require_room` refuses one of too many columns."""
        self.problem, self.rules, self._executor, self._plan = problem, rules, executor, plan
        self._held_bytes, self._require_room = held_bytes, require_room
        self.bins = Bins(problem.source, problem.rows, executor, plan)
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
        #: The columns whose rough z has proved far too high, as a rare value's can be.
        self._is_overrated = np.zeros(self.bins.n_features, bool)
        #: The rough z of those that fell far short, since the last single column was selected.
        self._short_at = np.full(self.bins.n_features, -np.inf)
        self.refit([])

        #: About the least that any column could have, given the covariates.
        self.least_log_p = least_log_p(self.model.fit)
        if rules.pairs and self.least_log_p > self.log_threshold(2):
            self.rules = replace(rules, pairs=False)  # so that single columns get all of alpha

    def refit(self, found: list[Found]) -> None:
        """Start the model again, with the covariates and these terms."""
        self.found, self.model = list[Found](), self.problem.model(self._held_bytes)
        self._untracked: list[Floats] = []
        for k, covariate in enumerate(self.problem.given):
            added = self.model.add(("given", k), covariate.fitted())
            if k < 4:
                self._untracked.append(added[:_TRACKED].copy())
        self._total = self.model.left
        self._second_scale = SecondScale(self.problem, self.model)
        for each in found:
            self._add(each)

    def _add(self, found: Found) -> None:
        self._require_room(self.model.n_columns)
        before, bases = self.model.left, list(map(self.basis, found.term))
        for column, basis in zip(found.term, bases, strict=True):
            if (column,) not in self.model.parts:
                added = self.model.add((column,), basis.fitted())
                self._untracked = [*self._untracked[-4:], added[:_TRACKED].copy()]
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
        if self.problem.has_both:
            ordered = self.bins.deviates(products[:, :, :1], of_factors[:, :1], self._explained)
            self.deviates = np.maximum(self.deviates, ordered)
        z = self.deviates.copy()
        z[columns_in(self.found)] = -np.inf
        z[z < self._short_at + _RISE] = -np.inf
        if found := self._best(np.arange(len(z))[:, None], z):
            self._short_at[:] = -np.inf
        return found

    def _best_pair(self) -> Found | None:
        """From the last shortlist or, once that is spent, from a fresh one."""
        if not self.n_candidates[2]:
            return None
        scan = self._pair_scan or self._paired()
        values = self.model.fit.whitened[:_MOST_SCREENED] * self.problem.sample.roots
        for is_fresh in (False, True):
            self._shortlist = scan.screened(values) if is_fresh else self._shortlist
            z, terms = scan.deviates(self._shortlist, values), scan.columns[self._shortlist]
            if self.problem.has_both:
                z = np.maximum(z, scan.deviates(self._shortlist, values[:1]))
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
        test = partial(self._tested, threshold)
        # The first batch mostly settles it, so its halves share the threads.
        n_parts = 1 if self.model.n_columns * len(self.problem.rows) > _VALUES_IN_CACHE else 2
        first = next(batches, [])
        parts = [first[k::n_parts] for k in range(min(n_parts, len(first)))]
        early = [found for some in in_threads(test, parts, self.n_threads) for found in some]
        for tested in chain([early], in_threads(test, batches, self.n_threads)):
            if terms.shape[1] == 1:
                far_short = [each.term[0] for each in tested if each.log_p > threshold / 2]
                self._is_overrated[far_short] = True
                self._short_at[far_short] = z[far_short]
            passing = [found for found in tested if found.log_p <= threshold]
            for found in sorted(passing, key=self._precedence):
                if self._holds_on_second_scale(found.term, threshold):
                    return found
        return None

    def _tested(self, threshold: float, batch: list[Term]) -> list[Found]:
        if len(batch[0]) == 2:  # fitting the members costs most, and seldom changes much
            products = [Basis.times(*map(self.basis, term)) for term in batch]
            quick = log_p_values(self.model.fit, products, [True] * len(batch))
            batch = [t for t, log_p in zip(batch, quick, strict=True) if log_p <= _NEAR * threshold]
        return list(map(Found, batch, self.tests(self.model.fit, batch)))

    def _batches(self, terms: Indices, z: Floats) -> Iterator[list[Term]]:
        """Yield the terms that might pass, from the roughly best. Overrated columns come last."""
        order = np.flatnonzero(z >= self._least_deviate(terms.shape[1]))
        falling = -np.round(z[order], 6)
        if terms.shape[1] == 1:
            falling += self._is_overrated[order] * 1e6
        places = np.argsort(falling, kind="stable")
        places = places if terms.shape[1] == 1 else places[:_MOST_PAIRS_TESTED]
        order, falling, start = order[places], falling[places], 0
        while start < len(order):  # equals go together, so that their order doesn't count
            last = min(start + AT_ONCE, len(order)) - 1
            end = int(np.searchsorted(falling, falling[last], "right"))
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
        """Return the log p of each term, which are all single columns or all pairs."""
        if terms and len(terms[0]) == 1:
            return self._tests_of_columns(fit, [column for (column,) in terms])
        products = (Basis.times(*map(self.basis, term)) for term in terms)
        return [
            log_p_values(self._with_members(fit, term), [own], [True])[0]
            for term, own in zip(terms, products, strict=True)
        ]

    def _tests_of_columns(self, fit: LeastSquares, columns: list[int]) -> list[float]:
        """Test a few numbers in one pass over the model, and each factor in a pass of its own."""
        log_p: dict[int, float] = {}
        for first in range(0, len(columns), AT_ONCE):
            bases = {column: self.basis(column) for column in columns[first : first + AT_ONCE]}
            numbers = {k: basis.tested() for k, basis in bases.items() if basis.levels is None}
            if numbers:
                found = log_p_values(fit, list(numbers.values()), [True] * len(numbers))
                log_p |= dict(zip(numbers, found, strict=True))
            for column in bases.keys() - numbers.keys():
                (log_p[column],) = log_p_values(fit, [bases[column].tested()], [False])
        return [log_p[column] for column in columns]

    def _with_members(self, fit: LeastSquares, term: Term) -> LeastSquares:
        new = [self.basis(c).fitted() for c in term if (c,) not in self.model.parts]
        return fit.plus(np.vstack(new)) if new else fit

    def _holds_on_second_scale(self, term: Term, threshold: float) -> bool:
        """Tell whether a pair of columns that the model holds is more than an artefact of scale."""
        if len(term) == 1 or not all(map(self._is_in_model, term)):
            return True
        return all(self.tests(fit, [term])[0] <= threshold for fit in self._second_scale.fits())

    def _is_in_model(self, column: int) -> bool:
        """Tell whether a column is selected, or a covariate or another column all but copies it."""
        if (column,) in self.model.parts:
            return True
        first = self.basis(column).paired()[:1] * self.problem.sample.roots
        left = self.model.fit.left_of(first)
        return bool(np.vdot(left, left) < (1 - NEAR_COPY**2) * np.vdot(first, first))
