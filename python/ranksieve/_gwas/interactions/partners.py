"""Partners: variants that act only together with a lead.

A pass screens every variant against each lead's adjusted copies times the trait's residual. That
assumes the two are independent and the residual's variance even, so hits are then tested on their
own product with the lead, and then by the two-scale rule.
"""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from statistics import NormalDist

import numpy as np

from ranksieve import _core
from ranksieve._gwas.interactions.products import Claim, ProductTest, selected
from ranksieve._gwas.loci.locus import Locus
from ranksieve._gwas.loci.working_set import WorkingSet
from ranksieve._gwas.models.design import Design
from ranksieve._gwas.models.protocol import Residual
from ranksieve._gwas.scan.passes import Projections
from ranksieve._gwas.traits import Trait
from ranksieve._types import Floats, Indices
from ranksieve.data.source import ColumnSource
from ranksieve.numerics.least_squares import adjusted, extended, orthonormal

# The screen lets through this many times the threshold.
_SCREEN_MARGIN = 10
# A variant this correlated with the lead counts as lying in its region, wherever it is.
_LINKED_R_SQUARED = 0.1


@dataclass(frozen=True, eq=False)
class PartnerSearch:
    """For one trait."""

    trait: Trait
    design: Design
    residuals: list[Residual]
    #: The covariates' and the leads' effects.
    fitted: Floats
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
            copies = self.working.adjusted(self.working.member(lead.column), self.design.basis)
            for k, residual in enumerate(self.residuals):
                product = adjusted(copies * residual.values, self.design.basis)
                out[k] = product * math.sqrt(df / (product @ product or 1))
        return Projections(self.design, columns.reshape(-1, columns.shape[2]))

    def confirm(self, source: ColumnSource, lead: Locus, hits: Indices) -> Iterator[Locus]:
        """The lead's partners among the screen's hits, by forward selection."""
        near = WorkingSet(
            source, np.union1d(hits, [lead.column]), self.design.rows, self.working.plan
        )
        own = near.member(lead.column)
        members = np.flatnonzero(~near.in_region(own))
        if len(members):
            members = members[near.r_squared(own, members) < _LINKED_R_SQUARED]
        if not len(members):
            return
        basis, mains = self.design.basis, near.own_effects(own)
        factor, unit = near.adjusted(own, basis), near.unit(own)

        def product(member: int) -> Floats:
            return factor * near.adjusted(member, basis)

        tests = [
            _ScoreTest(residual, np.concatenate([basis, mains])) for residual in self.residuals
        ]
        z = [max(test(column) for test in tests) for column in map(product, members.tolist())]
        log_p = _core.log_two_sided(np.array(z)) + math.log(len(tests))
        if log_p.min() > self._log_threshold:
            return
        claims = ProductTest(self.trait, extended(basis, self.fitted))

        def claim_of(member: int, known: list[int]) -> Claim:
            covariates = [mains, near.own_effects(member), *map(product, known)]
            return claims(product(member), covariates, near.is_called([own, member, *known]))

        bounds = dict(zip(members.tolist(), log_p.tolist(), strict=True))
        for member, claim, proxies in selected(near, bounds, claim_of, self._log_threshold):
            beta, error = (value / (unit * near.unit(member)) for value in claim[1:])
            yield Locus(
                int(near.columns[member]),
                claim.log_p,
                "interaction",
                proxies,
                lead.column,
                beta=beta,
                standard_error=error,
            )


class _ScoreTest:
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
