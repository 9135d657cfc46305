"""Screening for partners: the leads of all the traits share as few passes as the budget allows."""

import hashlib
from collections import defaultdict
from collections.abc import Iterator, Mapping
from dataclasses import dataclass

import numpy as np

from ranksieve._gwas.interactions.partners import PartnerSearch
from ranksieve._gwas.loci.leads import given_all
from ranksieve._gwas.loci.locus import Locus
from ranksieve._gwas.loci.working_set import WorkingSet
from ranksieve._gwas.models.protocol import NullModel
from ranksieve._gwas.scan.passes import SPOOLED_IN_MEMORY, Job, Load, needs_of
from ranksieve._gwas.scan.scan import subset
from ranksieve._gwas.strata import Stratum
from ranksieve._gwas.traits import Trait
from ranksieve._types import Floats, Indices
from ranksieve.data.source import ColumnSource
from ranksieve.execution.blocks import Executor
from ranksieve.execution.budget import Plan
from ranksieve.genotypes.filters import Filters

LEADS_AT_ONCE = 16


def screen_load(trait: Trait, n_leads: int) -> Load:
    n_scores = 2 + trait.n_covariates + n_leads * trait.n_models
    held = 8 * trait.n_stored * (n_scores + 3 * trait.n_models) + SPOOLED_IN_MEMORY
    return Load(held, n_scores, 1 + n_leads * trait.n_models)


@dataclass(frozen=True)
class _Request:
    trait: Trait
    search: PartnerSearch
    leads: list[Locus]
    load: Load


@dataclass(frozen=True)
class _Screen:
    """Gives pairs of a row of the job and a column whose projection in it reaches `least`."""

    job: Job
    least: Floats

    def __call__(
        self, source: ColumnSource, first: int, plan: Plan
    ) -> Iterator[tuple[slice, list[Floats]]]:
        for span, results in self.job(source, first, plan):
            pairs = np.argwhere(np.abs(np.concatenate(results)) >= self.least[:, None])
            yield span, [pairs + np.array([0.0, first + span.start])]


class Screens:
    def __init__(self, source: ColumnSource, filters: Filters, executor: Executor) -> None:
        self.source, self.filters, self.executor = source, filters, executor
        #: By trait, once `flush` has run.
        self.partners: dict[str, list[Locus]] = defaultdict(list)
        #: By the stratum whose variants are to be screened.
        self._waiting: dict[Stratum, list[_Request]] = defaultdict(list)
        #: The bytes that searches hold meanwhile.
        self.reserved = 0.0

    @property
    def loads(self) -> list[Load]:
        waiting = (request.load for requests in self._waiting.values() for request in requests)
        return [Load(self.reserved, 0, 0), *waiting]

    def make_room(self, load: Load) -> None:
        needs = needs_of(self.source, [*self.loads, load])
        if self.executor.spare(self.source, needs, self.executor.n_threads) < 0:
            self.flush()

    def add(
        self,
        trait: Trait,
        model: NullModel,
        final: NullModel | None,
        leads: Mapping[Trait, list[Locus]],
        threshold: float,
        plan: Plan,
    ) -> None:
        """Queue the pairs whose narrower stratum is this trait's. `final` has its leads."""
        wider = list(leads)[: list(leads).index(trait)]
        if not (known := [*leads[trait], *(lead for each in wider for lead in leads[each])]):
            return
        working = WorkingSet(
            self.source, np.sort([lead.column for lead in known]), trait.rows, plan
        )
        final, n_leads = (
            final or given_all(trait, model.fixed_effects, working),
            sum(map(len, leads.values())),
        )
        search = PartnerSearch(
            trait, model.design, model.residuals(final), final.fitted, working, threshold, n_leads
        )
        for stratum, screened in [
            (trait.stratum, known),
            *((t.stratum, leads[trait]) for t in wider),
        ]:
            for first in range(0, len(screened) if len(stratum.columns) else 0, LEADS_AT_ONCE):
                some = screened[first : first + LEADS_AT_ONCE]
                self.make_room(load := screen_load(trait, len(some)))
                self._waiting[stratum].append(_Request(trait, search, some, load))

    def flush(self) -> None:
        for stratum, requests in self._waiting.items():
            plan, row = self.executor.plan(self.source, needs_of(self.source, self.loads)), 0
            hits = self._screen(stratum, requests, plan)
            for request in requests:
                row += 1  # the verdict's
                for lead in request.leads:
                    first, row = row, row + len(request.search.residuals)
                    if len(own := hits[(hits[:, 0] >= first) & (hits[:, 0] < row), 1]):
                        found = request.search.confirm(self.source, lead, stratum.columns[own])
                        self.partners[request.trait.name] += found
        self._waiting.clear()

    def _screen(self, stratum: Stratum, requests: list[_Request], plan: Plan) -> Indices:
        asked: list[object] = [
            (r.trait.name, r.search.threshold, [x.column for x in r.leads]) for r in requests
        ]
        if len(stratum.columns) < self.source.n_features:
            asked += [stratum.name, *((r.trait.stratum.name, r.search.n_leads) for r in requests)]
        key = hashlib.sha256(repr(asked).encode()).hexdigest()
        job = Job([request.search.screen(request.leads) for request in requests], self.filters)
        least = [
            np.r_[np.inf, np.full(r.load.n_rows - 1, r.search.least_screened)] for r in requests
        ]
        work, source = _Screen(job, np.concatenate(least)), subset(self.source, stratum.columns)
        found = (
            hits[key].reshape(-1, 2)
            for _, hits in self.executor.map_blocks(work, source, plan, [key])
        )
        return np.concatenate(list(found)).astype(np.int64)
