"""One pass of the study's kernel over a source's columns, here or on a cluster."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from ranksieve import _core
from ranksieve._checks import InputError, check_number
from ranksieve._types import Floats, Indices, Mask
from ranksieve.columns.source import ColumnSource, ColumnSubset
from ranksieve.execution.cluster import Shards
from ranksieve.study.cohort import Cohort
from ranksieve.study.models import Model

Verdict = _core.Verdict
#: A trait's rows in the kernel's output. The p-values are natural logarithms.
FIELDS = (
    *("verdict", "n", "effect_allele_frequency", "beta", "standard_error", "p_value", "p_any"),
    *("p_additive", "p_dominance", "p_spread", "p_shape", "T"),
)
# A task's results come back in one message, and are the unit of a checkpoint.
_MOST_RESULTS_OF_A_SHARD = 1 << 21


@dataclass(frozen=True)
class Filters:
    maf: float = 0
    mac: float = 0
    max_missing: float = 1

    @classmethod
    def checked(cls, maf: float | None, mac: float | None, max_missing: float | None) -> "Filters":
        return cls(
            check_number("maf", 0 if maf is None else maf, at_least=0, at_most=0.5),
            check_number("mac", 0 if mac is None else mac, at_least=0),
            check_number(
                "max_missing", 1 if max_missing is None else max_missing, at_least=0, at_most=1
            ),
        )

    def describe(self, verdicts: Indices) -> str:
        """The variants that were left out, from the count of each verdict."""
        limits = [f"count below {self.mac:g}"] * bool(self.mac)
        limits += [f"frequency below {self.maf:g}"] * bool(self.maf)
        reasons = {
            Verdict.too_many_missing: f"missing in more than {100 * self.max_missing:g}% of people",
            Verdict.too_rare: f"with a minor allele {' or '.join(limits)}",
            Verdict.constant: "constant",
            Verdict.collinear: "collinear with the covariates",
        }
        return ", ".join(
            f"{verdicts[k.value]:,} {v}" for k, v in reasons.items() if verdicts[k.value]
        )


@dataclass(frozen=True, eq=False)
class Projections:
    """Gives a verdict, then each column's product with the adjusted variant at unit length."""

    cohort: Cohort
    columns: Floats

    n_weights = 0

    def add_to(self, scan: _core.Scan, cohort: int, refits: bool) -> None:
        scan.add_projections(cohort, self.columns)


@dataclass(frozen=True)
class Job:
    tests: Sequence[Model | Projections]
    filters: Filters = field(default_factory=Filters)
    #: Whether strong effects on a binary trait are estimated again, with Firth's penalty.
    refits: bool = False

    @property
    def n_rows(self) -> int:
        return sum(
            1 + len(test.columns) if isinstance(test, Projections) else len(FIELDS)
            for test in self.tests
        )

    def kernel(self, n_stored: int, holds_genotypes: bool) -> _core.Scan:
        cohorts = dict.fromkeys((test.cohort for test in self.tests), 0)
        n_weights, filters = len(cohorts) + sum(t.n_weights for t in self.tests), self.filters
        scan = _core.Scan(
            n_stored, n_weights, filters.mac, filters.maf, filters.max_missing, holds_genotypes
        )
        for cohort in cohorts:
            cohorts[cohort] = scan.add_cohort(cohort.rows, cohort.basis)
        for test in self.tests:
            test.add_to(scan, cohorts[test.cohort], self.refits)
        return scan


@dataclass(frozen=True)
class Variants:
    """A source, and how to run the kernel over it."""

    source: ColumnSource
    holds_genotypes: bool
    #: The columns whose heterozygotes get no test, if any.
    additive_only: Mask | None = None
    block_bytes: int | None = None
    n_threads: int = 1
    client: Any = None
    #: In a mixed model, each column's own variance ratio over the model's.
    factors: Floats | None = None

    def locally(self, source: ColumnSource, columns: Any) -> "Variants":
        """Some of these columns, which `source` holds, without the cluster."""
        flags = None if self.additive_only is None else self.additive_only[columns]
        return replace(self, source=source, additive_only=flags, client=None)

    def among(self, columns: Indices) -> "Variants":
        return self.locally(ColumnSubset(self.source, columns), columns)

    def run(self, job: Job, start: int = 0) -> Iterator[tuple[slice, Floats]]:
        """Consecutive spans from column `start`, each with the job's rows for its columns."""
        if start == self.source.n_features:
            return
        if self.client is not None:
            shards = Shards(
                self.client,
                self.source,
                lambda span: self.locally(self.source.shard(span), span),
                start,
                max(1, _MOST_RESULTS_OF_A_SHARD // job.n_rows),
            )
            yield from shards.map(Variants.run_whole, shards.send(job))
            return
        kernel = job.kernel(self.source.n_samples, self.holds_genotypes)
        for span, block in self.source.blocks(self.block_bytes, start=start):
            out = np.empty((kernel.n_rows, block.n_columns))
            flags = None if self.additive_only is None else self.additive_only[span]
            factors = None if self.factors is None else self.factors[span]
            kernel.run(block, flags, factors, self.n_threads, out)
            for column in np.flatnonzero(block.status)[:1].tolist():
                raise InputError(
                    f"{self.source.label_of_column(span.start + column)} holds an infinite value, "
                    "or one too large to square; replace it with a finite or a missing one"
                )
            yield span, out

    def run_whole(self, job: Job) -> Floats:
        parts = [np.empty((job.n_rows, 0)), *(out for _, out in self.run(job))]
        return np.concatenate(parts, axis=1)
