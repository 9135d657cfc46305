"""Leads by forward selection: each is tested with the leads before it among the covariates.

Up to a number that depends only on the trait's size, all earlier leads are covariates. Past it,
those near the candidate are, and the rest enter through the last model's fitted values. So memory
is bounded, and time is linear in the number of leads.
"""

import math
from dataclasses import dataclass, field

import numpy as np

from ranksieve._checks import InputError, warn
from ranksieve._types import Floats, Indices
from ranksieve.study.models import Model, Modeller
from ranksieve.study.passes import FIELDS, Job
from ranksieve.study.working_set import REGION, WorkingSet

WORKING_SET_BELOW = 1e-3
EFFECTS = ("additive", "dominance", "spread", "shape")
# Of a larger working set, only the best are tested again after each lead.
_MOST_RETESTED = 2000
_NEAR = 5 * REGION
_P_ANY, _FIRST_TEST = FIELDS.index("p_any"), FIELDS.index("p_additive")


@dataclass(frozen=True)
class Locus:
    """Its columns are those of the study's source."""

    column: int
    log_p: float
    effect: str
    proxies: list[int] = field(default_factory=list)
    partner_of: int | None = None


def most_exact_leads(n_people: int, n_models: int) -> int:
    return max(4, min(max(500_000 // n_people, 16), 48) // math.isqrt(n_models))


def strongest(log_p: Floats) -> int:
    """The first of those that are least, but for rounding."""
    return int(np.argmax(log_p <= log_p.min() * (1 - 1e-9)))


class LeadSearch:
    def __init__(
        self, modeller: Modeller, working: WorkingSet, results: Floats, threshold: float
    ) -> None:
        """`results` are the scan's, for the working set."""
        self.modeller, self.working, self.log_threshold = modeller, working, math.log(threshold)
        trait = modeller.trait
        self.most_exact = most_exact_leads(len(trait.rows), trait.n_models)
        self.log_p, self.effects = np.empty((2, len(working.columns)))
        #: How many leads there were when each member was last tested. Leads and proxies have none.
        self.tested_after = np.zeros(len(working.columns))
        self._record(np.arange(len(working.columns)), results)
        self.members: list[int] = []
        self.loci: list[Locus] = []
        #: Holds the effects of all the leads, once the search is over.
        self.model: Model | None = None
        self._modelled = self._swept = 0

    def run(self) -> list[Locus]:
        try:
            while self._step():
                pass
        except InputError as error:
            self.model = None
            warn(
                f"{self.modeller.trait.name}: the search for loci stopped after {len(self.loci)}, "
                f"since with them as covariates {error}"
            )
        return self.loci

    def _step(self) -> bool:
        best, n_leads = strongest(self.log_p), len(self.members)
        passes = self.log_p[best] <= self.log_threshold
        if passes and self.tested_after[best] == n_leads:
            self._accept(best)
        elif n_leads > self.most_exact and (passes or self._modelled < n_leads):
            self._retest_regions()
        elif passes:
            stale = self._stale()
            best_first = np.argsort(self.log_p[stale], kind="stable")
            self._retest(np.union1d(stale[best_first[:_MOST_RETESTED]], [best]))
        elif self._swept < n_leads:
            self._swept = n_leads
            self._retest(self._stale())
        else:
            return False
        return True

    def _stale(self) -> Indices:
        return np.flatnonzero(self.tested_after < len(self.members))

    def _accept(self, member: int) -> None:
        proxies, columns = self.working.proxies(member), self.working.columns
        effect, log_p = EFFECTS[int(self.effects[member])], float(self.log_p[member])
        self.loci.append(Locus(int(columns[member]), log_p, effect, columns[proxies].tolist()))
        self.members.append(member)
        # What a proxy has left to say is mostly the lead's missing calls.
        settled = np.append(proxies, member)
        self.log_p[settled], self.tested_after[settled] = 0, np.inf

    def _retest(self, members: Indices) -> None:
        """With all the leads as covariates or, past the most for that, with their fitted effects.

        The latter understates variants near a lead, so its results only nominate candidates.
        """
        if len(self.members) > self.most_exact:
            self._test(members, self._fit([]))
            return
        if self._modelled < len(self.members):
            newest = self.working.covariates(self.members[-1])
            cohort = self.model.cohort if self.model else self.modeller.cohort
            self._keep(self.modeller.fit(cohort.with_columns(newest), self.model))
        assert self.model is not None
        self._test(members, self.model)
        self.tested_after[members] = len(self.members)

    def _retest_regions(self) -> None:
        """The newest lead's region and the next candidate's, with one model."""
        centres = self.members[-1:] if self._modelled < len(self.members) else []
        log_p = self.log_p
        for centre in centres:
            log_p = np.where(self.working.distances(centre) <= REGION, 0, log_p)
        if log_p.min() <= self.log_threshold:
            centres.append(strongest(log_p))
        leads, near = np.array(self.members), []
        for centre in centres:
            distances = self.working.distances(centre, leads)
            nearest = np.argsort(distances, kind="stable")[: self.most_exact // len(centres)]
            near += leads[nearest[distances[nearest] <= _NEAR]].tolist()
        if self._modelled < len(self.members):
            near.append(self.members[-1])
        self._keep(self._fit(sorted(set(near))))
        stale = self._stale()
        distances = np.min([self.working.distances(centre, stale) for centre in centres], axis=0)
        assert self.model is not None
        self._test(members := stale[distances <= REGION], self.model)
        self.tested_after[members] = len(self.members)

    def _fit(self, leads: list[int]) -> Model:
        assert self.model is not None
        columns = np.concatenate([self.model.fitted, *map(self.working.covariates, leads)])
        return self.modeller.fit(self.modeller.cohort.with_columns(columns), self.model)

    def _keep(self, model: Model) -> None:
        self.model, self._modelled = model, len(self.members)

    def _test(self, members: Indices, model: Model) -> None:
        if len(members):
            variants = self.working.variants.among(members)
            results = self.modeller.sharpened(model, variants, variants.run_whole(Job([model])))
            self._record(members, results)

    def _record(self, members: Indices, results: Floats) -> None:
        self.log_p[members] = np.nan_to_num(results[_P_ANY])
        tests = results[_FIRST_TEST : _FIRST_TEST + len(EFFECTS)]
        self.effects[members] = np.nan_to_num(tests, nan=1).argmin(axis=0)
