"""Leads by forward selection: each is tested with the leads before it among the covariates.

Up to a number that depends only on the trait's size, all earlier leads are covariates. Past it,
those near the candidate are, and the rest enter through the last model's fitted values. So memory
is bounded, and time is linear in the number of leads.
"""

import heapq
import itertools
import math
import threading
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, replace

import numpy as np

from ranksieve._checks import InputError, warn
from ranksieve._gwas.loci.locus import Locus, strongest
from ranksieve._gwas.loci.working_set import NEAR, REGION, WorkingSet
from ranksieve._gwas.models.fitting import fitting_bytes, model_load
from ranksieve._gwas.models.protocol import NullModel
from ranksieve._gwas.scan.columns import FIELDS, HIT_BELOW, OMNIBUS, TESTS, rows_named
from ranksieve._gwas.scan.conditioning import Conditions
from ranksieve._gwas.scan.inflation import Inflation
from ranksieve._gwas.scan.passes import SPOOLED_IN_MEMORY, Job, Load
from ranksieve._gwas.scan.scan import DECISIVE, retested
from ranksieve._gwas.traits import Trait
from ranksieve._types import Array, Floats, Indices, Rows
from ranksieve.data.schema import Schema
from ranksieve.data.source import BLOCK_BYTES, ColumnSource
from ranksieve.data.views import ColumnSubset
from ranksieve.execution.budget import Plan

_CLAIMS = rows_named(OMNIBUS[name] for name, test in TESTS.items() if test.is_claim)


class _WithGaps(ColumnSource):
    """Variants with some further people's calls missing."""

    def __init__(self, source: ColumnSource, gaps: Rows) -> None:
        # Without the variants, since its values are on the diploid scale already.
        self.source, self.gaps, self.schema = source, gaps, Schema(source.names)
        self.n_samples, self.n_features = source.shape

    def read(self, span: slice) -> Array:
        dosages = self.source.dosages(span)
        dosages[:, self.gaps] = np.nan
        return dosages.T


@dataclass(frozen=True)
class Retests:
    plan: Plan
    inflation: Inflation

    def __call__(
        self,
        model: NullModel,
        source: ColumnSource,
        members: Indices,
        gaps: Rows | None = None,
        is_thorough: bool = False,
    ) -> Floats:
        """The kernel's results, without the people in `gaps`.

        Where a lead has no call its neighbours still show its effect, and would pass for a locus.
        """
        variants: ColumnSource = ColumnSubset(source, members)
        variants = variants if gaps is None or not len(gaps) else _WithGaps(variants, gaps)
        results = Job([model.scores], is_thorough=is_thorough).results(variants, self.plan)
        if model.is_approximate:
            tested = iter([(np.arange(len(members)), results[rows_named(DECISIVE)])])
            for _, some, exact in retested(
                variants, self.plan, [model], tested, False, is_thorough
            ):
                results[:, some] = exact
        return self.inflation.corrected(results)


def makes_a_claim(results: Floats) -> bool:
    """Whether a variant's results, if they are not thorough, may overstate what it does."""
    return bool((results[_CLAIMS] < np.log(HIT_BELOW)).any())


WORKING_SET_BELOW = 1e-3
# Of a larger working set, only the best are tested again after each lead.
_MOST_RETESTED = 2000
# A lead's missing calls can make a locus of a variant that has this r squared with it.
_LINKED_R_SQUARED = 0.01
_P_ANY = FIELDS.index("p_any")


def most_exact_leads(trait: Trait) -> int:
    return max(4, min(max(500_000 // len(trait.rows), 16), 48) // math.isqrt(trait.n_models))


def search_load(trait: Trait, is_mixed: bool) -> Load:
    """The search at its widest model. The null model and the one before are held beside that."""
    n_added = 2 * most_exact_leads(trait) + trait.n_models
    held, n_scores, n_rows = model_load(trait, is_mixed, n_added)
    fitting = trait.n_stored * n_added * (24 * bool(trait.classes) + 32 * is_mixed * trait.n_models)
    return Load(2 * held + fitting + SPOOLED_IN_MEMORY, n_scores, n_rows)


def find_leads(
    source: ColumnSource,
    columns: Indices,
    results: Floats,
    threshold: float,
    retests: Retests,
    trait: Trait,
    null: NullModel,
    conditions: Conditions,
) -> tuple[list[Locus], NullModel | None, bool]:
    """Search the working set's columns, which have these results, a fold at a time.

    Return the leads, their fixed effects' model if the search has made it, and whether it stopped.
    """
    is_hit = results[FIELDS.index("p_any")] <= math.log(threshold)
    own = np.intersect1d(columns, trait.stratum.columns, assume_unique=True)
    folds = {fold: np.searchsorted(columns, some) for fold, some in null.folds(own).items()}
    folds = {fold: members for fold, members in folds.items() if is_hit[members].any()}
    size = search_load(trait, is_mixed=True).held + fitting_bytes(trait) + BLOCK_BYTES
    plan, reading = retests.plan, threading.Lock()
    at_once = min(plan.n_threads, null.n_searches_at_once([*folds], size))
    retests = replace(retests, plan=replace(plan, n_threads=plan.n_threads // at_once))
    given = [dosages[trait.rows] for dosages in conditions.dosages]
    is_plain = null.heritability is None

    def search(fold: int) -> tuple[list[Locus], NullModel | None]:
        with reading:
            working = WorkingSet(source, columns[folds[fold]], trait.rows, retests.plan)
        own = results[:, folds[fold]]
        each = LeadSearch(trait, null.leaving_out(fold), working, own, threshold, retests, given)
        return each.run(), each.model if is_plain else None

    with ThreadPoolExecutor(at_once) as pool:
        found = list((pool.map if at_once > 1 else map)(search, folds))
    leads = heapq.merge(*(leads for leads, _ in found), key=lambda lead: lead.log_p)
    final = found[0][1] if len(found) == 1 else None
    return list(leads), final, is_plain and bool(found) and final is None


def given_all(trait: Trait, null: NullModel, leads: WorkingSet) -> NullModel:
    """Return the model with every lead. Where they are many, earlier ones enter as their fit."""
    model, count, step = null, len(leads.columns), most_exact_leads(trait)
    for first in range(0, count, step):
        columns = [model.fitted, *map(leads.covariates, range(first, min(first + step, count)))]
        model = model.given(null.design.with_columns(np.concatenate(columns)))
    return model


class LeadSearch:
    def __init__(
        self,
        trait: Trait,
        null: NullModel,
        working: WorkingSet,
        results: Floats,
        threshold: float,
        retests: Retests,
        given: list[Floats],
    ) -> None:
        """`results` are the scan's, for the working set, and were `given` these dosages."""
        self.results, self.retests, self.given = results, retests, given
        self.name, self.null, self.working = trait.name, null, working
        self.log_threshold, self.most_exact = math.log(threshold), most_exact_leads(trait)
        self.log_p = np.nan_to_num(results[_P_ANY])
        #: How many leads there were when each member was last tested. Leads and proxies have none.
        self.tested_after = np.zeros(len(working.columns))
        self.members: list[int] = []
        self.loci: list[Locus] = []
        self._with_gaps: list[int] = []
        #: Holds the effects of all the leads, once the search has ended well.
        self.model: NullModel | None = null
        self._modelled = self._swept = 0

    def run(self) -> list[Locus]:
        try:
            while self._step():
                pass
        except InputError as error:
            self.model = None
            warn(
                f"{self.name}: the search for loci stopped after {len(self.loci)}, "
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
        assert self.model is not None
        working, results, gaps = self.working, self.results[:, member], self._gaps_for(member)
        if len(gaps) or (self.members and makes_a_claim(results)):
            alone = np.array([member])
            results = self.retests(self.model, working.source, alone, gaps, is_thorough=True)[:, 0]
        settled = np.array([member])
        if results[_P_ANY] <= self.log_threshold:
            proxies, columns = working.proxies(member), working.columns
            self.loci.append(Locus.lead(int(columns[member]), results, columns[proxies].tolist()))
            self.members.append(member)
            self._with_gaps += [] if working.is_called([member]).all() else [member]
            settled = np.append(proxies, member)
        self.log_p[settled], self.tested_after[settled] = 0, np.inf

    def _gaps_for(self, member: int) -> Rows:
        """The people who lack a call at a lead, or at a given variant, that it is linked to."""
        working, leads = self.working, np.array(self._with_gaps, int)
        is_near = (working.distances(member, leads) <= NEAR) | (working.chromosomes[leads] < 0)
        is_gap, copies = np.zeros(len(working.rows), bool), working.copies(member)
        with_gaps = (
            np.where(working.is_called([k]), working.copies(k), np.nan) for k in leads[is_near]
        )
        for dosages in itertools.chain(self.given, with_gaps):
            if (is_missing := np.isnan(dosages)).any() and not is_missing.all():
                other = np.nan_to_num(dosages - np.nanmean(dosages))
                if (copies @ other) ** 2 > _LINKED_R_SQUARED * (copies @ copies) * (other @ other):
                    is_gap |= is_missing
        return working.rows[is_gap]

    def _retest(self, members: Indices) -> None:
        """With all the leads as covariates or, past the most for that, with their fitted effects.

        The latter understates variants near a lead, so its results only nominate candidates.
        """
        if len(self.members) > self.most_exact:
            self._test(members, self._fit([]))
            return
        assert self.model is not None
        if self._modelled < len(self.members):
            newest = self.working.covariates(self.members[-1])
            design = self.model.design.with_columns(newest)
            self._keep(self.model.given(design, afresh=not self._modelled))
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
            near += leads[nearest[distances[nearest] <= NEAR]].tolist()
        if self._modelled < len(self.members):
            near.append(self.members[-1])
        self._keep(self._fit(sorted(set(near))))
        stale = self._stale()
        distances = np.min([self.working.distances(centre, stale) for centre in centres], axis=0)
        assert self.model is not None
        self._test(members := stale[distances <= REGION], self.model)
        self.tested_after[members] = len(self.members)

    def _fit(self, leads: list[int]) -> NullModel:
        assert self.model is not None
        columns = np.concatenate([self.model.fitted, *map(self.working.covariates, leads)])
        return self.model.given(self.null.design.with_columns(columns))

    def _keep(self, model: NullModel) -> None:
        self.model, self._modelled = model, len(self.members)

    def _test(self, members: Indices, model: NullModel) -> None:
        if len(members):
            self.results[:, members] = self.retests(model, self.working.source, members)
            self.log_p[members] = np.nan_to_num(self.results[_P_ANY, members])
