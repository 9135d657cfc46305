"""All pairs of variants: a screen against the residual, then exact tests of its shortlist."""

import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from ranksieve._checks import counted, notice, warn
from ranksieve._gwas.interactions.pair_tests import LINKED_R_SQUARED, PairTests
from ranksieve._gwas.interactions.products import ProductTest
from ranksieve._gwas.loci.leads import given_all
from ranksieve._gwas.loci.locus import Locus
from ranksieve._gwas.loci.working_set import REGION, WorkingSet
from ranksieve._gwas.models.fitting import fitting_bytes, model_load
from ranksieve._gwas.models.protocol import NullModel
from ranksieve._gwas.output.pair_table import Pair
from ranksieve._gwas.scan.table import ScanTable
from ranksieve._gwas.traits import Trait
from ranksieve._types import Floats, Indices
from ranksieve.data.source import ColumnSource
from ranksieve.data.views import ColumnSubset
from ranksieve.execution.blocks import Executor
from ranksieve.execution.budget import Needs, Plan
from ranksieve.execution.checkpoints import digest
from ranksieve.genotypes.places import Places
from ranksieve.numerics.least_squares import extended
from ranksieve.numerics.tails import chi_square_at
from ranksieve.pairs.screen import PairRules, Planes, pair_needs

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
        key = f"pairs {digest(planes.values, np.array(rules.least), *tested)}"
        return planes.shortlist(rules, self.executor, plan, first, key)


def _duration(seconds: float) -> str:
    for unit, size in (("day", 86400), ("hour", 3600), ("minute", 60)):
        if seconds >= 2 * size:
            return counted(round(seconds / size), unit)
    return counted(math.ceil(seconds), "second")
