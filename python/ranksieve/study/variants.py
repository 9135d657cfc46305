"""What a source's columns are to a study, and which of them pass its filters."""

from typing import Any

import numpy as np

from ranksieve._checks import InputError, counted, notice
from ranksieve._types import Mask
from ranksieve.columns.chromosomes import on_chromosomes
from ranksieve.columns.labels import Covariates, code_vector, named_columns
from ranksieve.columns.source import ColumnSource
from ranksieve.execution.options import Execution
from ranksieve.execution.progress import reporting
from ranksieve.study.cohort import Cohort, rows_of
from ranksieve.study.needs import Load
from ranksieve.study.passes import Filters, Job, Projections, Variants, Verdict
from ranksieve.study.scheduler import Scheduler

_WORDS_FOR_SEX = ("sex", "gender", "male")


def variants_of(source: ColumnSource, covariates: Covariates | None) -> Variants:
    if source.loci is None:
        return Variants(source, holds_genotypes=False)
    is_on_x = on_chromosomes(source.loci.chromosomes, {"X"})
    if not is_on_x.any():
        return Variants(source, holds_genotypes=True)
    coding = f"{counted(int(is_on_x.sum()), 'variant')} on X, where a male counts 0 or 2 copies"
    names = " ".join(covariates.columns).lower() if covariates else ""
    if any(word in names for word in _WORDS_FOR_SEX):
        notice(coding)
        return Variants(source, holds_genotypes=True)
    notice(
        f"{coding}. Only females are heterozygous there, so dominance is not tested unless sex "
        "is a covariate (--given sex)"
    )
    return Variants(source, holds_genotypes=True, additive_only=is_on_x)


def passing(source: ColumnSource, y: Any, filters: Filters, execution: Execution) -> Mask:
    """The columns that pass the filters among the people who have y. It takes one pass."""
    has_y = ~np.any(
        [np.isnan(code_vector(v, "y").values) for v in named_columns(y)[0].values()], axis=0
    )
    rows = rows_of(has_y if source.kept is None else has_y & source.kept)
    if not len(rows):
        raise InputError("no sample that is left has a value of y")
    nothing = np.empty((0, len(rows)))
    job = Job([Projections(Cohort(rows, nothing), nothing)], filters)
    with reporting(execution.progress) as report:
        scheduler = Scheduler(Variants(source, source.loci is not None), execution, report)
        passes = scheduler.run(job, [Load(40 * source.n_samples, 8, 1)])
        verdicts = np.concatenate([results[0].astype(np.int8) for _, results in passes])
    verdicts[verdicts == Verdict.constant.value] = Verdict.tested.value
    left_out = filters.describe(np.bincount(verdicts, minlength=len(Verdict.__members__)))
    if verdicts.all():
        raise InputError(f"no variant passes the filters: {left_out}")
    if left_out:
        notice(f"of {counted(len(verdicts), 'variant')}, dropped {left_out}")
    return np.asarray(verdicts == Verdict.tested.value)
