"""Covariates: who has them, and the columns that they become."""

import numpy as np

from ranksieve._checks import InputError, counted, listing, notice
from ranksieve._types import Floats, Mask, Rows
from ranksieve.cohort.people import Cohort
from ranksieve.columns.labels import Coded, Covariates, warn_of_near_twins

MOST_COLUMNS = 1000
#: Needed beyond the covariates: for a constant, the variant, its heterozygotes and the error.
SPARE_PEOPLE = 4


def with_covariates(kept: Mask, covariates: Covariates) -> Mask:
    """The kept samples that have every covariate."""
    lacking = {name: kept & np.isnan(coded.values) for name, coded in covariates.columns.items()}
    is_lacking = np.any(list(lacking.values()), axis=0)
    if not is_lacking.any():
        return kept
    counts = sorted(
        ((int(mask.sum()), name) for name, mask in lacking.items()), key=lambda x: -x[0]
    )
    which = listing([f"{name} {count:,}" for count, name in counts if count], 4)
    if (is_lacking == kept).all():
        raise InputError(f"no sample has every covariate (missing: {which}); leave some out")
    notice(f"dropped {counted(int(is_lacking.sum()), 'sample')} without a covariate ({which})")
    return np.asarray(kept & ~is_lacking)


def checked_covariates(cohort: Cohort) -> Covariates | None:
    """For a regression."""
    if (source := cohort.covariates) is None:
        return None
    if source.n_features > MOST_COLUMNS:
        raise _too_many(source.n_features, source.n_samples, "")
    if not isinstance(source, Covariates):
        source = Covariates(
            {source.name_of(k): Coded(v) for k, v in enumerate(source.to_numpy().T)}
        )
    for name, coded in source.columns.items():
        warn_of_near_twins(name, coded.classes or ())
        if np.isinf(coded.values).any():
            row = source.label_of_row(int(np.isinf(coded.values).argmax()))
            raise InputError(f"the covariate {name!r} is infinite in {row}")
    return source


def count_columns(covariates: Covariates | None, rows: Rows) -> int:
    """The columns that the covariates take among these people. Refuses more than they can bear."""
    widths = {
        name: 1 if coded.classes is None else len(np.unique(coded.values[rows])) - 1
        for name, coded in (covariates.columns if covariates else {}).items()
    }
    total = sum(widths.values())
    if total > min(MOST_COLUMNS, len(rows) - SPARE_PEOPLE):
        widest = max(widths, key=widths.__getitem__, default="")
        levels = f" ({widest!r} is a factor of {widths[widest] + 1:,} levels)"
        raise _too_many(total, len(rows), levels if widths[widest] > 1 else "")
    return total


def _too_many(n_columns: int, n_people: int, detail: str) -> InputError:
    most = min(MOST_COLUMNS, n_people - SPARE_PEOPLE)
    return InputError(
        f"there are {n_columns:,} covariates{detail}, but {n_people:,} people allow at most "
        f"{max(most, 0):,}; leave some out, or name those to use with --given"
    )


def design_matrix(covariates: Covariates, rows: Rows) -> tuple[list[str], Floats]:
    """Each covariate's column or, for a factor, an indicator of each level but the first."""
    names, columns = [], []
    for name, coded in covariates.columns.items():
        values = coded.values[rows]
        if coded.classes is None or values.min() == values.max():
            names.append(name)
            # Scaling first keeps squares of any magnitude within float64.
            columns.append((values - values[0]) / (np.ptp(values) or 1))
            continue
        for level in np.unique(values)[1:]:
            names.append(f"{name}={coded.classes[int(level)]}")
            columns.append(values == level)
    return names, np.array(columns, dtype=float)


def rows_of(mask: Mask) -> Rows:
    return np.flatnonzero(mask).astype(np.int32)
