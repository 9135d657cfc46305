"""Screening for partners: the leads of all the traits share as few passes as the budget allows."""

import hashlib
from collections import defaultdict
from dataclasses import dataclass

import numpy as np

from ranksieve._types import Indices
from ranksieve.study.checkpoint import Checkpoint
from ranksieve.study.loci import Locus
from ranksieve.study.needs import Load, Shape, screen_load
from ranksieve.study.partners import PartnerSearch
from ranksieve.study.passes import Filters, Job
from ranksieve.study.scheduler import Scheduler

LEADS_AT_ONCE = 16


@dataclass(frozen=True)
class _Request:
    trait: str
    search: PartnerSearch
    leads: list[Locus]
    load: Load


class Screens:
    def __init__(self, scheduler: Scheduler, filters: Filters, checkpoint: Checkpoint) -> None:
        self.scheduler, self.filters, self.checkpoint = scheduler, filters, checkpoint
        #: By trait, once `flush` has run.
        self.partners: dict[str, list[Locus]] = defaultdict(list)
        self._waiting: list[_Request] = []

    @property
    def loads(self) -> list[Load]:
        return [request.load for request in self._waiting]

    def make_room(self, load: Load) -> None:
        if not self.scheduler.fits([*self.loads, load]):
            self.flush()

    def add(self, shape: Shape, search: PartnerSearch) -> None:
        for first in range(0, len(search.leads), LEADS_AT_ONCE):
            leads = search.leads[first : first + LEADS_AT_ONCE]
            load = screen_load(shape, len(leads))
            self.make_room(load)
            self._waiting.append(_Request(shape.trait.name, search, leads, load))

    def flush(self) -> None:
        if not self._waiting:
            return
        hits, variants, row = self._screen(), self.scheduler.sized_for(self.loads), 0
        for request in self._waiting:
            row += 1  # the verdict's
            for lead in request.leads:
                first, row = row, row + len(request.search.residuals)
                columns = hits[(hits[:, 0] >= first) & (hits[:, 0] < row), 1]
                if len(columns):
                    self.partners[request.trait] += request.search.confirm(variants, lead, columns)
        self._waiting = []

    def _screen(self) -> Indices:
        """Pairs of a row of the job and a column that is a hit in it."""
        requests = self._waiting
        asked = [(r.trait, r.search.threshold, [x.column for x in r.leads]) for r in requests]
        key = hashlib.sha256(repr(asked).encode()).hexdigest()
        hits = self.checkpoint.hits[key]
        job = Job([request.search.screen(request.leads) for request in requests], self.filters)
        least = np.concatenate(
            [np.r_[np.inf, np.full(r.load.n_rows - 1, r.search.least_screened)] for r in requests]
        )
        for span, results in self.scheduler.run(job, self.loads, hits.n_done):
            pairs = np.argwhere(np.abs(results) >= least[:, None]) + np.array([0, span.start])
            self.checkpoint.save_hits(key, span.stop, pairs)
        return np.concatenate(hits.pairs)
