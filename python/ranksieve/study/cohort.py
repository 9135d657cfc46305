"""The people of one trait, with their covariates as a basis."""

from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from ranksieve._checks import InputError, counted
from ranksieve._types import Floats, Mask, Rows
from ranksieve.columns.labels import Coded, Covariates, as_covariates, warn_of_near_twins
from ranksieve.study.basis import extended, orthonormal

MOST_COLUMNS = 1000
#: Needed beyond the covariates: for a constant, the variant, its heterozygotes and the error.
SPARE_PEOPLE = 4


@dataclass(frozen=True, eq=False)
class Cohort:
    rows: Rows
    basis: Floats
    #: The covariates that add nothing, with the reason.
    dropped: dict[str, str] = field(default_factory=dict)

    def with_columns(self, columns: Floats) -> "Cohort":
        basis = extended(self.basis, columns)
        if len(basis) > len(self.rows) - SPARE_PEOPLE:
            raise InputError("there are too few people")
        return replace(self, basis=basis)


def checked_covariates(covariates: Any, n_samples: int) -> Covariates | None:
    if covariates is None:
        return None
    source = as_covariates(covariates, "covariates")
    if source.n_samples != n_samples:
        raise InputError(
            f"covariates has {counted(source.n_samples, 'row')} but X has {n_samples:,}; "
            "their lengths must be equal"
        )
    if source.n_features > MOST_COLUMNS:
        raise _too_many(source.n_features, n_samples, "")
    if source.n_features == 0:
        return None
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


def design(covariates: Covariates, rows: Rows) -> tuple[list[str], Floats]:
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


def make_cohort(covariates: Covariates | None, rows: Rows) -> Cohort:
    if covariates is None:
        return Cohort(rows, np.empty((0, len(rows))))
    names, columns = design(covariates, rows)
    basis, is_kept = orthonormal(columns)
    dropped = {
        names[k]: "collinear with earlier covariates" if columns[k].any() else "constant"
        for k in np.flatnonzero(~is_kept)
    }
    return Cohort(rows, basis, dropped)


def rows_of(mask: Mask) -> Rows:
    return np.flatnonzero(mask).astype(np.int32)
