"""One pass over the variants, with the null models of the traits whose windows are open."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from ranksieve._checks import InputError
from ranksieve._gwas.cis.windows import Windows
from ranksieve._gwas.covariates import SPARE_PEOPLE, count_columns
from ranksieve._gwas.models.fitting import (
    fit_null_model,
    fitting_bytes,
    model_load,
    rank_normalised,
)
from ranksieve._gwas.models.protocol import NullModel
from ranksieve._gwas.scan.columns import FIELDS, rows_named
from ranksieve._gwas.scan.passes import Job, needs_of
from ranksieve._gwas.strata import Stratum
from ranksieve._gwas.traits import Trait
from ranksieve._runtime import in_threads
from ranksieve._types import Floats
from ranksieve.data.source import ColumnSource, rows_of
from ranksieve.execution.budget import Needs, Plan
from ranksieve.genotypes.block import Genotypes
from ranksieve.genotypes.filters import Filters, Verdict

#: What is kept of each test.
KEPT = (
    *("effect_allele_frequency", "n", "beta", "standard_error", "p_value", "p_any"),
    *("p_additive", "p_dominance", "p_spread", "p_shape"),
)
_ROWS = rows_named(KEPT)


@dataclass(frozen=True)
class CisScan:
    """Gives a row for each test: its trait, its variant's column in the study, and `KEPT`."""

    stratum: Stratum
    windows: Windows
    #: A row for each of the study's traits.
    values: Floats
    filters: Filters
    rint: bool

    def _trait(self, values: Floats) -> Trait:
        rows = rows_of(self.stratum.is_eligible & ~np.isnan(values))
        if len(rows) < SPARE_PEOPLE:
            raise InputError(f"fewer than {SPARE_PEOPLE} people have a value")
        if not np.ptp(values := values[rows]):
            raise InputError("the value is constant")
        n_covariates = count_columns(self.stratum.covariates, rows)
        return Trait("", self.stratum, "quantitative", rows, values, [], n_covariates)

    def model(self, trait: int) -> NullModel | InputError:
        try:
            own = self._trait(self.values[trait])
            return fit_null_model(rank_normalised(own) if self.rint else own)
        except InputError as error:
            return error

    def needs(self, source: ColumnSource) -> Needs:
        """Each thread has a block of its own, and one more is being prepared."""
        everybody = self._trait(np.arange(source.n_samples, dtype=float))
        each = needs_of(source, [model_load(everybody, False)] * self.windows.most_open)
        own = each.shared + each.per_thread + 3 * each.per_column * self.windows.block_width
        return replace(each, shared=own + fitting_bytes(everybody), per_thread=own, per_column=0)

    def __call__(
        self, source: ColumnSource, first: int, plan: Plan
    ) -> Iterator[tuple[slice, list[Floats]]]:
        widest = self.windows.block_width * source.storage.bytes_per_value * source.n_samples
        spans = source.spans(int(min(plan.block_bytes / plan.n_threads, widest)) + 1)
        blocks = self._blocks(source, spans, first)
        return in_threads(partial(self._test, source, first), blocks, plan.n_threads)

    def _blocks(
        self, source: ColumnSource, spans: Iterator[slice], first: int
    ) -> Iterator[tuple[slice, Genotypes, dict[int, NullModel]]]:
        """Each with the models of its open windows, by their places in `windows`."""
        fits: dict[int, NullModel | InputError] = {}
        for span in spans:
            fits = {
                k: fits.get(k) or self.model(int(self.windows.traits[k]))
                for k in self.windows.open_in(first + span.start, first + span.stop)
            }
            models = {k: fit for k, fit in fits.items() if not isinstance(fit, InputError)}
            yield span, source.genotypes(span), models

    def _test(
        self, source: ColumnSource, first: int, task: tuple[slice, Genotypes, dict[int, NullModel]]
    ) -> tuple[slice, list[Floats]]:
        span, block, models = task
        if not models:
            return span, [np.empty((0, 2 + len(KEPT)))]
        start, windows = first + span.start, self.windows
        tests = [model.scores for model in models.values()]
        job = Job(tests, self.filters, True, ranges=windows.ranges[[*models]] - start)
        results = np.stack(job.on_block(job.kernel(source.n_samples), source, span, block, 1), 1)
        is_tested = results[FIELDS.index("verdict")] == Verdict.tested.value
        traits, columns = np.nonzero(is_tested)
        places = windows.traits[[*models]][traits], windows.columns[start + columns]
        return span, [np.column_stack([*places, *(results[row][is_tested] for row in _ROWS)])]
