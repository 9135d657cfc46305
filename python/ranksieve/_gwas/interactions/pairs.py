"""All pairs of variants: a screen against the residual, then exact tests of its shortlist."""

import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from ranksieve._checks import counted, notice, warn
from ranksieve._gwas.interactions.products import ProductFit, ProductTest
from ranksieve._gwas.loci.leads import given_all
from ranksieve._gwas.loci.locus import FEWEST_DESCRIBED, Locus
from ranksieve._gwas.loci.working_set import NEAR, REGION, WorkingSet
from ranksieve._gwas.models.fitting import fitting_bytes, model_load
from ranksieve._gwas.models.protocol import NullModel, Residual
from ranksieve._gwas.output.tables import Pair
from ranksieve._gwas.scan.columns import HIT_BELOW
from ranksieve._gwas.scan.table import ScanTable
from ranksieve._gwas.traits import Trait
from ranksieve._types import Floats, Indices, Mask
from ranksieve.data.source import ColumnSource
from ranksieve.data.views import ColumnSubset
from ranksieve.execution.blocks import Executor
from ranksieve.execution.budget import Needs, Plan
from ranksieve.execution.checkpoints import digest
from ranksieve.genotypes.places import Places
from ranksieve.numerics.least_squares import adjusted, extended, orthonormal
from ranksieve.numerics.tails import chi_square_at, log_chi_square_tail
from ranksieve.pairs.screen import PairRules, Planes, pair_needs

#: Variants this correlated count as one locus, wherever they are.
LINKED_R_SQUARED = 0.1
# As in csrc/pairs/planes.cpp: in each genotype, for the heterozygotes to get terms of their own.
_LEAST_IN_A_CLASS = 10
# Of the pairs of two loci, so many are compared; and so many known pairs may join a test.
_MOST_RIVALS, _MOST_KNOWN = 32, 4


@dataclass(frozen=True, eq=False)
class PairTests:
    """A pair's p is the larger of its score test's under the null model, which knows of relatives
    and of the leads, and the two-scale rule's."""

    working: WorkingSet
    basis: Floats
    residuals: list[Residual]
    claims: ProductTest
    #: Each member's own log p_any.
    alone: Floats

    def select(self, shortlist: Indices, log_threshold: float) -> Iterator[Pair]:
        """From rows of two members, the strongest first."""
        is_open, known = ~self._could_tag_one_variant(shortlist), list[tuple[int, int]]()
        for k, (a, b) in enumerate(shortlist.tolist()):
            if not is_open[k] or self._scored(a, b).min() > log_threshold:
                continue
            is_alike = self._share_loci(shortlist, a, b) & is_open
            rivals = list(map(tuple, shortlist[is_alike][:_MOST_RIVALS].tolist()))
            scored = {each: self._scored(*each) for each in rivals}
            for each in sorted(rivals, key=lambda each: float(f"{scored[each].min():.9g}")):
                if scored[each].min() > log_threshold:
                    break
                if (pair := self._tested(each, scored[each], known)).log_p <= log_threshold:
                    known.append(each)
                    is_open &= ~is_alike & ~self._share_loci(shortlist, *each)
                    yield pair
                    break
            is_open[np.flatnonzero(is_alike)[:_MOST_RIVALS]] = False

    def _could_tag_one_variant(self, pairs: Indices) -> Mask:
        """An untyped cause fakes an interaction among its tags (Hemani et al., 2021)."""
        chromosomes, positions = self.working.chromosomes[pairs].T, self.working.positions[pairs].T
        is_near = (chromosomes[0] == chromosomes[1]) & (chromosomes[0] >= 0)
        is_near &= np.abs(positions[0] - positions[1]) <= 2 * NEAR
        return np.asarray(is_near & (self.alone[pairs] < math.log(HIT_BELOW)).all(axis=1))

    def _locus(self, member: int) -> Mask:
        working = self.working
        others = np.flatnonzero((working.distances(member) < np.inf) | (working.chromosomes < 0))
        is_in = (working.distances(member) <= REGION) & (working.chromosomes >= 0)
        is_in[others] |= working.r_squared(member, others) >= LINKED_R_SQUARED
        return np.asarray(is_in | (np.arange(len(is_in)) == member))

    def _share_loci(self, pairs: Indices, a: int, b: int) -> Mask:
        with_a, with_b = self._locus(a)[pairs], self._locus(b)[pairs]
        return np.asarray((with_a & with_b[:, ::-1]).any(axis=1))

    def _terms(self, a: int, b: int) -> tuple[Floats, Floats, Mask]:
        """The members' products, from the dosages'; their own effects; and who has both."""
        mains, factors, is_called = [], [], np.ones(len(self.working.rows), bool)
        for member in (a, b):
            mains.append(own := self.working.own_effects(member))
            genotypes = self.working.genotypes(member)
            is_rare = (
                genotypes is not None
                and np.bincount(genotypes, minlength=3)[:3].min() < _LEAST_IN_A_CLASS
            )
            factors.append(adjusted(own[: 2 - is_rare], self.basis))
            is_called &= self.working.is_called([member])
        products = (factors[0][:, None] * factors[1]).reshape(-1, len(is_called))
        return products, np.vstack(mains), is_called

    def _scored(self, a: int, b: int) -> Floats:
        """The log p of the dosages' product and of all the products, each at half the level."""
        products, mains, is_called = self._terms(a, b)
        people, found = slice(None) if is_called.all() else is_called, []
        for values, variances in self.residuals:
            basis = orthonormal(mains[:, people], weights := variances[people])[0]
            left = values[people] - weights * (
                values[people].sum() / weights.sum() + basis @ values[people] @ basis
            )
            fit = ProductFit.weighted(products[:, people], left, weights, basis)
            found.append(
                [
                    log_chi_square_tail(fit.of_the_first()[0] ** 2, 1),
                    log_chi_square_tail(*fit.of_all()[:2]),
                ]
            )
        return np.asarray(np.min(found, axis=0) + math.log(2 * len(found)))

    def _tested(
        self, members: tuple[int, int], scored: Floats, known: list[tuple[int, int]]
    ) -> Pair:
        """With the known pairs that lie on the same two chromosomes in the model."""
        (a, b), working = members, self.working
        products, mains, is_called = self._terms(a, b)

        def distance(pair: tuple[int, int]) -> float:
            to_a, to_b = (working.distances(member, np.array(pair)) for member in (a, b))
            return float((to_a + to_b[::-1]).min())

        nearest = sorted((each for each in known if distance(each) < np.inf), key=distance)
        others = [term for each in nearest[:_MOST_KNOWN] for term in self._terms(*each)[:2]]
        claim, together = self.claims.claims(products, [mains, *others], is_called)
        claimed = np.array([claim.log_p, together if len(products) > 1 else claim.log_p])
        log_p, unit = np.maximum(scored, claimed + math.log(2)), working.unit(a) * working.unit(b)
        return Pair(
            int(working.columns[a]),
            int(working.columns[b]),
            float(log_p.min()),
            "pattern" if log_p[1] < log_p[0] - 1e-6 else "product",
            claim.beta / unit,
            claim.standard_error / unit,
            self._cells(a, b),
        )

    def _cells(self, a: int, b: int) -> list[list[float]]:
        trait, first, second = self.claims.trait, *map(self.working.genotypes, (a, b))
        if first is None or second is None or trait.kind == "nominal":
            return []
        unit, cells = float(np.abs(trait.measured).max()), []  # so that no square overflows
        for cell in range(9):
            values = trait.measured[(first == cell // 3) & (second == cell % 3)] / unit
            summary = [math.nan, math.nan]
            if len(values) >= FEWEST_DESCRIBED:
                summary = [float(unit * values.mean()), float(unit * values.std(ddof=1))]
            cells.append([len(values), *summary])
        return cells


LEVEL = 0.05
MOST_SHORTLISTED = 50_000
# The screen knows of no covariates, so it lets through what is this much weaker in z.
_SCREEN_MARGIN = 1.4
# In pairs times people.
_WORTH_TIMING = 1e11
_FAR = 1 << 41


def search_needs(trait: Trait, n_variants: int, is_mixed: bool) -> Needs:
    needs = pair_needs(len(trait.rows), n_variants, MOST_SHORTLISTED)
    held = 3 * model_load(trait, is_mixed).held + fitting_bytes(trait) + 64 * n_variants
    return Needs(needs.job, needs.shared + held, needs.per_thread)


def screen_thresholds(log_p: float) -> list[float]:
    """By degrees of freedom, for tests that will have to reach this."""
    return [max(math.sqrt(chi_square_at(log_p, df)) - _SCREEN_MARGIN, 0) ** 2 for df in range(1, 5)]


@dataclass(frozen=True)
class PairSearch:
    """Of one trait. A pair is tested among the people of its narrower stratum."""

    source: ColumnSource
    executor: Executor
    #: The trait in each stratum, from the widest.
    traits: list[Trait]
    table: ScanTable
    leads: list[Locus]
    model_of: Callable[[Trait], NullModel]
    is_mixed: bool

    @cached_property
    def _places(self) -> Places:
        return Places(self.source.variants, self.source.n_features)

    def __call__(self) -> tuple[list[Pair], float]:
        """The pairs from the strongest, and the threshold that they pass."""
        tested = [self.table.fields(among=t.stratum.columns)[0] for t in self.traits]
        n_pairs = math.comb(sum(map(len, tested)), 2)
        threshold = LEVEL / max(n_pairs, 1)
        found = [
            pair
            for k, trait in enumerate(self.traits)
            if len(tested[k]) and n_pairs
            for pair in self._within(trait, tested[: k + 1], threshold)
        ]
        return sorted(found, key=lambda pair: pair.log_p), threshold

    def _within(self, trait: Trait, tested: list[Indices], threshold: float) -> Iterator[Pair]:
        columns, model = np.concatenate(tested), self.model_of(trait)
        plan = self.executor.plan(self.source, search_needs(trait, len(columns), self.is_mixed))
        leads = np.intersect1d([x.column for x in self.leads if x.is_lead], columns).astype(int)
        final, basis = model.fixed_effects, model.design.basis
        if len(leads):
            final = given_all(trait, final, WorkingSet(self.source, leads, trait.rows, plan))
            basis = extended(basis, final.fitted)
        residuals = model.residuals(final)
        # Half the level goes to the dosages' product, and half to all four terms.
        least = screen_thresholds(math.log(threshold / 2 / len(residuals)))
        rules = PairRules(
            least, MOST_SHORTLISTED, self._coordinates(columns), REGION, LINKED_R_SQUARED
        )
        found = np.concatenate(
            [
                self._screen(trait, tested, values, rules, plan, len(residuals) * (k == 0))
                for k, (values, _) in enumerate(residuals)
            ]
        )
        if len(found) >= MOST_SHORTLISTED:
            warn(
                f"{trait.name}: over {MOST_SHORTLISTED:,} pairs passed the screen, and only the "
                "strongest are tested. Prune the variants for LD, and check for relatives"
            )
        shortlist = np.sort(columns[found[np.argsort(-found[:, 2], kind="stable"), :2].astype(int)])
        if not len(shortlist):
            return iter(())
        working = WorkingSet(self.source, np.unique(shortlist), trait.rows, plan)
        claims = ProductTest(trait, basis)
        alone = self.table.at(working.columns.tolist(), "p_any")[0]
        tests = PairTests(working, model.design.basis, residuals, claims, alone)
        return tests.select(np.searchsorted(working.columns, shortlist), math.log(threshold))

    def _coordinates(self, columns: Indices) -> Indices:
        """Far apart, unless two share a chromosome and have positions."""
        positions, chromosomes = self._places.positions[columns], self._places.chromosomes[columns]
        unplaced = -2 * REGION * (1 + np.arange(len(columns)))
        return np.where(
            (positions > 0) & (positions < _FAR // 2), chromosomes * _FAR + positions, unplaced
        )

    def _screen(
        self,
        trait: Trait,
        tested: list[Indices],
        values: Floats,
        rules: PairRules,
        plan: Plan,
        n_announced: int,
    ) -> Floats:
        """The pairs with a member in the last of `tested`."""
        planes = Planes(trait.rows, values - values.mean())
        for columns in filter(len, tested):
            planes.extend(ColumnSubset(self.source, columns), plan)
        first = planes.n_features - len(tested[-1])
        n_pairs = math.comb(planes.n_features, 2) - math.comb(first, 2)
        if n_announced:
            where = trait.stratum.name and f" with a variant on {trait.stratum.name}"
            message = f"{trait.name}: scanning {counted(n_pairs, 'pair')}{where}"
            if n_pairs * len(values) >= _WORTH_TIMING and plan.device is None:
                seconds = n_announced * planes.seconds_for(n_pairs, plan.n_threads)
                message += f", in about {_duration(seconds)} on {counted(plan.n_threads, 'thread')}"
                message += "; --extract or --maf narrows them"
            notice(message)
        key = f"pairs {digest(planes.values, np.array(rules.least), rules.places, *tested)}"
        return planes.shortlist(rules, self.executor, plan, first, key)


def _duration(seconds: float) -> str:
    for unit, size in (("day", 86400), ("hour", 3600), ("minute", 60)):
        if seconds >= 2 * size:
            return counted(round(seconds / size), unit)
    return counted(math.ceil(seconds), "second")
