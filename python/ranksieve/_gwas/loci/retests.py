"""Testing a few variants again, under a model that has leads among its covariates."""

from dataclasses import dataclass

import numpy as np

from ranksieve._gwas.models.protocol import NullModel
from ranksieve._gwas.scan.columns import HIT_BELOW, OMNIBUS, TESTS, rows_named
from ranksieve._gwas.scan.inflation import Inflation
from ranksieve._gwas.scan.passes import Job
from ranksieve._gwas.scan.scan import DECISIVE, retested
from ranksieve._types import Array, Floats, Indices, Rows
from ranksieve.data.schema import Schema
from ranksieve.data.source import ColumnSource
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
