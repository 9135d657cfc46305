"""Partners: variants that act only together with a lead.

A pass screens every variant against each lead's adjusted copies times the trait's residual. That
assumes the two are independent and the residual's variance even, so hits are then tested on their
own product with the lead.
"""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from statistics import NormalDist

import numpy as np

from ranksieve import _core
from ranksieve._types import Floats, Indices
from ranksieve.columns.source import ColumnSource
from ranksieve.study.basis import adjusted, orthonormal
from ranksieve.study.design import Design
from ranksieve.study.loci import Locus, strongest
from ranksieve.study.models.protocol import Residual
from ranksieve.study.passes import Projections
from ranksieve.study.working_set import WorkingSet

# The screen lets through this many times the threshold.
_SCREEN_MARGIN = 10
# A variant this correlated with the lead counts as lying in its region, wherever it is.
_LINKED_R_SQUARED = 0.1


@dataclass(frozen=True, eq=False)
class PartnerSearch:
    """For one trait."""

    design: Design
    residuals: list[Residual]
    #: Holds the leads.
    working: WorkingSet
    threshold: float
    #: On all the chromosomes.
    n_leads: int

    @property
    def _log_threshold(self) -> float:
        return math.log(self.threshold) - math.log(self.n_leads)

    @property
    def least_screened(self) -> float:
        """The absolute projection that makes a hit."""
        p = _SCREEN_MARGIN * math.exp(self._log_threshold) / len(self.residuals)
        return -NormalDist().inv_cdf(min(max(p, 1e-300), 0.5) / 2)

    def screen(self, leads: list[Locus]) -> Projections:
        """A column for each of these leads and each residual."""
        columns = np.empty((len(leads), len(self.residuals), len(self.design.rows)))
        df = len(self.design.rows) - len(self.design.basis) - 1
        for lead, out in zip(leads, columns, strict=True):
            member = int(np.searchsorted(self.working.columns, lead.column))
            copies = adjusted(self.working.copies(member), self.design.basis)
            for k, residual in enumerate(self.residuals):
                product = adjusted(copies * residual.values, self.design.basis)
                out[k] = product * math.sqrt(df / (product @ product or 1))
        return Projections(self.design, columns.reshape(-1, columns.shape[2]))

    def confirm(self, source: ColumnSource, lead: Locus, hits: Indices) -> Iterator[Locus]:
        """The lead's partners among the screen's hits, by forward selection."""
        near = WorkingSet(
            source, np.union1d(hits, [lead.column]), self.design.rows, self.working.plan
        )
        own = int(np.searchsorted(near.columns, lead.column))
        members = np.flatnonzero(~near.in_region(own))
        if len(members):
            members = members[near.r_squared(own, members) < _LINKED_R_SQUARED]
        factor = adjusted(near.copies(own), self.design.basis)

        def product(member: int) -> Floats:
            return factor * adjusted(near.copies(member), self.design.basis)

        known = np.concatenate([self.design.basis, near.covariates(own)])
        while len(members):
            tests = [_ProductTest(residual, known) for residual in self.residuals]
            z = [max(test(column) for test in tests) for column in map(product, members.tolist())]
            log_p = _core.log_two_sided(np.array(z)) + math.log(len(tests))
            passes = log_p <= self._log_threshold
            if not passes.any():
                return
            best = strongest(log_p)
            member, proxies = int(members[best]), near.proxies(int(members[best]))
            columns = int(near.columns[member]), near.columns[proxies].tolist()
            yield Locus(columns[0], float(log_p[best]), "interaction", columns[1], lead.column)
            known = np.vstack([known, product(member)])
            members = np.setdiff1d(members[passes], np.append(proxies, member))


class _ProductTest:
    """The absolute z of a score test, by the larger of the model's variance and the observed one.

    The first is too small where the lead changes the spread, and the second where the product rests
    on a few people who happen to lie near their expected values.
    """

    def __init__(self, residual: Residual, covariates: Floats) -> None:
        self.residual = residual
        self.basis = orthonormal(covariates, residual.variances)[0]

    def __call__(self, column: Floats) -> float:
        values, weights = self.residual.values, self.residual.variances
        column = column - (column @ weights) / weights.sum()
        before = (column * weights) @ column
        column -= (self.basis @ (column * weights)) @ self.basis
        terms, expected = column * values, (column * weights) @ column
        if expected <= 1e-6 * before:
            return 0
        return float(abs(terms.sum()) / math.sqrt(max(expected, terms @ terms)))


def without_mirrors(partners: list[Locus], leads: list[Locus]) -> list[Locus]:
    """Two leads that interact find each other. The first finding stays."""
    lead_of = {c: lead.column for lead in reversed(leads) for c in (*lead.proxies, lead.column)}
    pairs: dict[frozenset[int | None], Locus] = {}
    for partner in partners:
        stands_for = (lead_of[c] for c in (partner.column, *partner.proxies) if c in lead_of)
        pairs.setdefault(frozenset((next(stands_for, partner.column), partner.partner_of)), partner)
    return list(pairs.values())
