"""Credible sets: for each lead, the fewest variants that hold its cause with a chance of 95%.

A variant's Bayes factor is Wakefield's, for the effects that the lead has. Leads that are linked
are fitted in turn on each other's expected dosages, as in SuSiE, which may move a lead or drop one
that only tagged others.
"""

import math
from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np

from ranksieve import _core
from ranksieve._checks import InputError
from ranksieve._gwas.loci.leads import Retests
from ranksieve._gwas.loci.locus import CLAIMED_BELOW, Locus
from ranksieve._gwas.loci.working_set import NEAR, REGION, WorkingSet
from ranksieve._gwas.models.protocol import NullModel
from ranksieve._gwas.scan.columns import FIELDS, OMNIBUS
from ranksieve._gwas.scan.passes import Job, Projections
from ranksieve._gwas.scan.table import ScanTable
from ranksieve._gwas.traits import Trait
from ranksieve._types import Floats, Indices
from ranksieve.data.source import ColumnSource
from ranksieve.data.views import ColumnSubset
from ranksieve.genotypes.places import Places

COVERAGE = 0.95
# A candidate is linked to its lead, and lies within NEAR. Linkage reaches that far in inbred and
# founder populations.
_LEAST_R_SQUARED = 0.1
# Linkage to a lone lead lends a variant a p_any below the first, so no others need to be read. The
# second is for those that might lie anywhere.
_WEAKEST, _WEAKEST_UNPLACED = math.log(0.05), math.log(1e-3)
# Two leads are linked if one lends the other more than this z, and more than chance does.
_MOST_LENT, _CHANCE_Z = 0.5, 3
_MOST_ROUNDS, _MOST_LINKED, _LEADS_AT_ONCE = 5, 8, 16
_DRAWN_R_SQUARED = 0.2


@dataclass
class _Signal:
    lead: Locus
    #: The candidates, with their r to the lead.
    columns: Indices
    r: Floats
    #: From the likeliest: members of the set, as places in `columns`, and their probabilities.
    members: Indices
    chances: Floats
    #: Every variant whose r to the lead is known, and that r.
    read: tuple[Indices, Floats] | None = None


@dataclass(frozen=True)
class FineMapping:
    """Of one trait, within one stratum."""

    source: ColumnSource
    places: Places
    table: ScanTable
    trait: Trait
    retests: Retests

    def __call__(self, leads: list[Locus], null: NullModel) -> dict[int, Locus]:
        """By their places, the leads that are left. They are of one fold, as the model is."""
        linked = self._linked_leads(leads, null)
        signals = dict(enumerate(self._signals(leads, [bool(each) for each in linked], null)))
        due = {k for k in signals if linked[k]}
        for k in due:  # the scan's own tests would give linked leads the strongest one's set
            own = np.flatnonzero(signals[k].columns == leads[k].column)
            signals[k] = replace(signals[k], members=own, chances=np.ones(1))
        for _ in range(_MOST_ROUNDS):
            for k in sorted(due):
                due.discard(k)
                before = signals[k].columns[signals[k].members].tolist()
                others = [j for j in linked[k] if j in signals]
                taken = [each.lead.column for j, each in signals.items() if j != k]
                if signal := self._refitted(signals[k], [signals[j] for j in others], taken, null):
                    signals[k] = signal
                else:
                    del signals[k]
                    for j in others:  # or each would take the variant that tagged them all
                        linked[j] += [i for i in others if i != j and i not in linked[j]]
                if not signal or signal.columns[signal.members].tolist() != before:
                    due.update(others)
            due &= signals.keys()
        return {k: _with_its_set(signal) for k, signal in signals.items()}

    def _working(self, columns: Indices) -> WorkingSet:
        return WorkingSet(self.source, columns, self.trait.rows, self.retests.plan)

    def _correlations(
        self, leads: list[int], others: list[Indices], null: NullModel
    ) -> Iterator[Floats]:
        """Each lead's r with its own others, once the covariates are taken out."""
        for first in range(0, len(leads), _LEADS_AT_ONCE):
            span = slice(first, first + _LEADS_AT_ONCE)
            some, wanted = leads[span], others[span]
            working, union = self._working(np.unique(some)), np.unique(np.concatenate(wanted))
            copies = np.array(
                [working.adjusted(working.member(c), null.design.basis) for c in some]
            )
            copies /= np.maximum(np.linalg.norm(copies, axis=1, keepdims=True), 1e-300)
            job = Job([Projections(null.design, copies)])
            r = np.nan_to_num(job.results(ColumnSubset(self.source, union), working.plan)[1:])
            yield from (
                row[np.searchsorted(union, own)] for row, own in zip(r, wanted, strict=True)
            )

    def _linked_leads(self, leads: list[Locus], null: NullModel) -> list[list[int]]:
        columns = np.array([lead.column for lead in leads])
        scanned = self.table.at(columns.tolist(), "p_any")[0]
        z = np.sqrt(_core.chi_square_of(np.minimum(scanned, [lead.log_p for lead in leads])))
        are_far = (np.isinf(self.places.distances(column, columns)) for column in columns)
        near = {
            k: np.flatnonzero(~is_far) for k, is_far in enumerate(are_far) if (~is_far).sum() > 1
        }
        linked: list[list[int]] = [[] for _ in leads]
        all_r = self._correlations(
            columns[[*near]].tolist(), [columns[o] for o in near.values()], null
        )
        for (k, others), r in zip(near.items(), map(np.abs, all_r), strict=True):
            is_real = (others != k) & (r * math.sqrt(len(self.trait.rows)) > _CHANCE_Z)
            lent = is_real * r * np.maximum(z[others], z[k])
            most = np.argsort(-lent, kind="stable")[:_MOST_LINKED]
            linked[k] = others[most[lent[most] > _MOST_LENT]].tolist()
        return linked

    def _signals(
        self, leads: list[Locus], have_company: list[bool], null: NullModel
    ) -> Iterator[_Signal]:
        """With the sets that the scan's own tests give."""
        names, read = ["p_any", "n", *OMNIBUS.values()], []
        for first in range(0, len(leads), _LEADS_AT_ONCE):
            some = leads[first : first + _LEADS_AT_ONCE]
            windows = [self.places.near(lead.column, NEAR) for lead in some]
            among = np.intersect1d(np.concatenate(windows), self.trait.stratum.columns)
            tested, results = self.table.fields(*names, among=among)
            for lead, window, has_company in zip(some, windows, have_company[first:], strict=False):
                own = np.intersect1d(tested, window, True, return_indices=True)[1]
                gaps = self.places.distances(lead.column, tested[own])
                weakest = np.where(has_company & (gaps <= REGION), 0, _WEAKEST)
                weakest[np.isnan(gaps)] = _WEAKEST_UNPLACED
                own = own[(results[0, own] <= weakest) | (tested[own] == lead.column)]
                read.append((tested[own], results[:, own]))
        all_r = self._correlations([x.column for x in leads], [each for each, _ in read], null)
        for lead, (columns, results), r in zip(leads, read, all_r, strict=True):
            is_in = (r * r >= _LEAST_R_SQUARED) | (columns == lead.column)
            rows = dict(zip(names, results[:, is_in], strict=True))
            yield replace(self._weighed(lead, columns[is_in], r[is_in], rows), read=(columns, r))

    def _weighed(
        self, lead: Locus, columns: Indices, r: Floats, rows: dict[str, Floats], n_gaps: int = 0
    ) -> _Signal:
        """`rows` are the tests' results, which left out `n_gaps` people for the other leads."""
        n, own = len(self.trait.rows), int(np.searchsorted(columns, lead.column))
        n_called = np.fmin(rows["n"] + n_gaps, n)
        log_p = [rows[OMNIBUS[f"p_{effect}"]] for effect in (lead.effect, *lead.also)]
        evidence = _core.chi_square_of(np.nan_to_num(log_p)).sum(axis=0) * n / n_called
        if not self.trait.classes:  # from a score test to the likelihood ratio
            evidence = -n * np.log1p(-np.minimum(evidence / n, 1 - 1e-9))
        # Where two variants were tested on other people, that much of their difference is noise.
        unshared = 2 - (n_called + n_called[own]) / n
        trust = np.clip(1 - unshared / np.maximum(1 - r * r, 1e-9), 0, 1)
        # The prior's variance is the one that fits the best variant.
        log_factors = trust * (evidence - evidence[own]) / 2 * (1 - 1 / max(evidence.max(), 2))
        chances = np.exp(log_factors - log_factors.max())
        chances = np.round(chances / chances.sum(), 9)
        order = np.argsort(-chances, kind="stable")
        last = order[min(int(np.searchsorted(np.cumsum(chances[order]), COVERAGE)), len(order) - 1)]
        members = order[chances[order] >= chances[last] * (1 - 1e-6)]  # equals go in together
        return _Signal(lead, columns, r, members, chances[members])

    def _expected(self, signal: _Signal) -> tuple[Floats, Indices]:
        """Its copies and heterozygotes, averaged over its set; and where its lead has no call."""
        columns = signal.columns[signal.members]
        working = self._working(np.union1d(columns, [signal.lead.column]))
        total = np.zeros((2, len(self.trait.rows)))
        for column, chance, r in zip(
            columns, signal.chances, signal.r[signal.members], strict=True
        ):
            own = working.covariates(working.member(column))
            total[0] += math.copysign(chance, r) * own[0]
            total[1] += chance * own[1:].sum(axis=0)
        is_called = working.is_called([working.member(signal.lead.column)])
        is_additive = signal.lead.effect == "additive" and not signal.lead.also
        return total[: 2 - is_additive], np.flatnonzero(~is_called)

    def _refitted(
        self, signal: _Signal, others: list[_Signal], taken: list[int], null: NullModel
    ) -> _Signal | None:
        """Given the `others`. Its lead may move into its set, but not to a `taken` column."""
        model, gaps = null, self.trait.rows[:0]
        if others:
            expected, missing = zip(*map(self._expected, others), strict=True)
            gaps = self.trait.rows[np.unique(np.concatenate(missing))]
            try:
                model = null.given(null.design.with_columns(np.vstack(expected)), afresh=True)
            except InputError:  # with too few people, the set stays as it was
                return signal
        lead, results = signal.lead, self.retests(model, self.source, signal.columns, gaps)
        rows = dict(zip(FIELDS, results, strict=True))
        if np.nan_to_num(rows["p_any"]).min() >= max(math.log(CLAIMED_BELOW), lead.log_p / 2):
            return None
        new = self._weighed(lead, signal.columns, signal.r, rows, len(gaps))
        new.read = signal.read
        columns = new.columns[new.members]
        is_free = ~np.isin(columns, taken)
        if lead.column in columns:
            return new
        if not is_free.any():
            return None
        columns, working = columns[is_free], self._working(new.columns)
        results = self.retests(model, self.source, columns[:1], gaps, is_thorough=True)[:, 0]
        proxies = new.columns[working.proxies(working.member(columns[0]))].tolist()
        assert new.read is not None
        (r,) = self._correlations([int(columns[0])], [known := new.read[0]], null)
        lead, own = Locus.lead(int(columns[0]), results, proxies), np.isin(known, new.columns)
        return replace(new, lead=lead, r=r[own], read=(known, r))


def _with_its_set(signal: _Signal) -> Locus:
    assert signal.read is not None
    (columns, r), members = signal.read, signal.columns[signal.members]
    is_drawn = r * r >= _DRAWN_R_SQUARED
    linked = zip(columns[is_drawn].tolist(), np.round(r[is_drawn] ** 2, 2).tolist(), strict=True)
    credible = zip(members.tolist(), signal.chances.tolist(), strict=True)
    return replace(signal.lead, credible=list(credible), linked=list(linked))
