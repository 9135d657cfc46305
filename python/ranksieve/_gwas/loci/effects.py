"""What a table of loci needs: effect sizes, the trait by genotype, and reasons for doubt."""

import math
from dataclasses import replace

import numpy as np

from ranksieve._gwas.loci.locus import Locus
from ranksieve._gwas.loci.working_set import WorkingSet
from ranksieve._gwas.models.linear import LinearModel
from ranksieve._gwas.models.logistic import LogisticModel
from ranksieve._gwas.models.protocol import NullModel
from ranksieve._gwas.models.scores import LOCATION
from ranksieve._gwas.scan.table import ScanTable
from ranksieve._gwas.traits import Trait
from ranksieve._types import Floats, Indices, Mask

QUANTILES = (0.05, 0.25, 0.5, 0.75, 0.95)
#: What 0, 1 and 2 copies of the effect allele do.
MODES = {
    "additive": (0, 1, 2),
    "dominant": (0, 1, 1),
    "recessive": (0, 0, 1),
    "overdominant": (0, 1, 0),
}
# Another mode must fit better than the additive one by this chi-square, on both scales.
_MODE_MARGIN = 4
_HWE_BELOW, _MOST_MISSING, _LEAST_INFO, _FEWEST_CARRIERS, _FEWEST_IN_A_CLASS = (
    1e-6,
    0.05,
    0.8,
    50,
    5,
)
# Calls count as missing by the trait beyond this z.
_UNEVENLY_MISSING = 3.3


def with_joint_effects(
    leads: list[Locus], working: WorkingSet, null: NullModel, most: int
) -> list[Locus]:
    """Of leads in the genome's order. Past `most`, each is fitted with those around it."""
    step, margin = (len(leads), 0) if len(leads) <= most else (most // 2, most // 4)
    found = []
    for first in range(0, len(leads), step):
        start = max(first - margin, 0)
        members = [working.member(x.column) for x in leads[start : first + step + margin]]
        copies = np.array([working.copies(member) for member in members])
        for row, member in zip(copies, members, strict=True):
            row[~working.is_called([member])] = np.nan
        effects = null.effects(copies) / [working.unit(member) for member in members]
        pairs = zip(leads[first : first + step], effects.T[first - start :].tolist(), strict=False)
        found += [replace(lead, beta=beta, standard_error=error) for lead, (beta, error) in pairs]
    return found


class Description:
    """Of one trait's loci, under the fixed effects of its null model."""

    def __init__(self, trait: Trait, plain: NullModel, table: ScanTable) -> None:
        self.trait, self.plain, self.table = trait, plain, table
        self.order = np.argsort(trait.measured, kind="stable")
        self.sorted = trait.measured[self.order]
        self.residuals = plain.residuals(plain)

    def __call__(self, loci: list[Locus], working: WorkingSet) -> list[Locus]:
        counts = self.table.at([x.column for x in loci], "p_hwe", "missing_rate", "info").T
        return [self._described(x, working, *own) for x, own in zip(loci, counts, strict=True)]

    def _described(
        self, locus: Locus, working: WorkingSet, log_p_hwe: float, missing_rate: float, info: float
    ) -> Locus:
        member = working.member(locus.column)
        genotypes = working.genotypes(member)
        is_uneven = missing_rate > 0 and self._follows_the_trait(~working.is_called([member]))
        doubts = {
            "hwe": log_p_hwe < math.log(_HWE_BELOW),
            "missing": missing_rate > _MOST_MISSING or is_uneven,
            "low_info": info < _LEAST_INFO,
            "few_carriers": genotypes is not None and self._has_few_carriers(genotypes),
        }
        locus = replace(locus, flags=[flag for flag, holds in doubts.items() if holds])
        if genotypes is None:
            return locus
        moves_the_mean = locus.is_lead and {locus.effect, *locus.also} & {"additive", "dominance"}
        mode = self._mode(genotypes) if moves_the_mean else None
        return replace(locus, by_genotype=self._by_genotype(genotypes), mode=mode)

    def _follows_the_trait(self, is_missing: Mask) -> bool:
        share_called = 1 - is_missing.mean()
        return any(
            values[is_missing].sum() ** 2
            > _UNEVENLY_MISSING**2 * share_called * variances[is_missing].sum()
            for values, variances in self.residuals
        )

    def _has_few_carriers(self, genotypes: Indices) -> bool:
        counts = np.bincount(genotypes, minlength=4)[:3]
        commoner = 1 if not counts[2] and counts[1] > counts[0] else 2 * (counts[2] > counts[0])
        if counts.sum() - counts[commoner] < _FEWEST_CARRIERS:
            return True
        if self.trait.kind != "binary":
            return False
        cases = self.trait.values[(genotypes != commoner) & (genotypes < 3)]
        return bool(min(cases.sum(), len(cases) - cases.sum()) < _FEWEST_IN_A_CLASS)

    def _by_genotype(self, genotypes: Indices) -> list[list[float]]:
        found, in_order = [], genotypes[self.order]
        for copies in range(3):
            values = self.sorted.compress(in_order == copies)
            summary = [math.nan] * (2 + len(QUANTILES))
            if len(values) and self.trait.kind != "nominal":
                unit = float(max(-values[0], values[-1])) or 1  # so that no square overflows
                scaled, places = values / unit, np.rint(np.array(QUANTILES) * (len(values) - 1))
                deviation = unit * scaled.std(ddof=1) if len(values) > 1 else math.nan
                summary = [unit * scaled.mean(), deviation, *values[places.astype(int)]]
            found.append([len(values), *map(float, summary)])
        return found

    def _mode(self, genotypes: Indices) -> str | None:
        def sums(values: Floats | None) -> Floats:
            return np.asarray(np.bincount(genotypes, values, minlength=4)[:3], float)

        if self.trait.kind == "nominal":
            return None
        if not (counts := sums(None)).all():
            return "additive"
        if isinstance(plain := self.plain, LinearModel):
            columns = plain.columns[LOCATION], plain.measured
            scales = [(sums(y) / counts, counts * len(y) / (y @ y)) for y in columns]
        else:
            assert isinstance(plain, LogisticModel)
            y, residual = self.trait.values, self.residuals[0].values
            seen, expected = sums(y) + 0.5, sums(y - residual) + 0.5
            log_odds = np.log(seen / (counts + 1 - seen) * (counts + 1 - expected) / expected)
            weights = seen * (1 - seen / (counts + 1))
            scales = [(log_odds, weights), (sums(residual) / counts, counts**2 / weights)]
        gains = np.min([_gains(*scale) for scale in scales], axis=0)
        return [*MODES][int(gains.argmax())] if gains.max() >= _MODE_MARGIN else "additive"


def _gains(means: Floats, weights: Floats) -> Floats:
    """Each mode's chi-square for the three genotypes' means, less the additive one's."""
    codings = np.array([*MODES.values()], float)
    codings -= codings @ weights[:, None] / weights.sum()
    explained = (codings @ (weights * means)) ** 2 / (codings**2 @ weights)
    return np.asarray(explained - explained[0])
