"""Covariates: who has them, and the columns that they become."""

from dataclasses import replace
from typing import Any

import numpy as np

from ranksieve._checks import InputError, counted, listing, notice
from ranksieve._types import Floats, Mask, Rows
from ranksieve.data.column import Coded, Covariates, as_covariates, warn_of_near_twins
from ranksieve.data.prepare import Cohort
from ranksieve.data.source import ColumnSource

MOST_COLUMNS = 1000
#: Needed beyond the covariates: for a constant, the variant, its heterozygotes and the error.
SPARE_PEOPLE = 4
# From one value's distance to the median to the next one's, among so many values or more.
_NOTABLE_JUMP, _REFUSED_JUMP, _FEWEST_JUDGED = 100, 10_000, 20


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


def by_name(source: ColumnSource) -> Covariates:
    if source.n_features > MOST_COLUMNS:
        raise _too_many(source.n_features, source.n_samples, "")
    if isinstance(source, Covariates):
        return source
    return Covariates({source.name_of(k): Coded(v) for k, v in enumerate(source.to_numpy().T)})


def checked_covariates(cohort: Cohort) -> Covariates | None:
    """For a regression."""
    if cohort.covariates is None:
        return None
    source, is_in = by_name(cohort.covariates), cohort.having()
    for name, coded in source.columns.items():
        warn_of_near_twins(name, coded.classes or ())
        if np.isinf(coded.values).any():
            row = source.label_of_row(int(np.isinf(coded.values).argmax()))
            raise InputError(f"the covariate {name!r} is infinite in {row}")
        if coded.classes is None:
            _check_for_strays(name, np.where(is_in, coded.values, np.nan), source)
    return source


def with_its_covariates(cohort: Cohort) -> tuple[Mask, Covariates | None]:
    """Return the people who have every covariate, and those, which a notice lists."""
    is_in, covariates = cohort.having(), checked_covariates(cohort)
    if covariates:
        is_in = with_covariates(is_in, covariates)
        names = [f"{k} (factor)" if v.classes else k for k, v in covariates.columns.items()]
        notice(f"{counted(len(names), 'covariate')}: {listing(names, 30)}")
    return is_in, covariates


def _check_for_strays(name: str, values: Floats, source: ColumnSource) -> None:
    """A few values far beyond all the others leave a regression nothing of the rest."""
    known = values[~np.isnan(values)]
    if len(known) < _FEWEST_JUDGED or np.ptp(known / 2) == 0:
        return
    centre = np.partition(known, len(known) // 2)[len(known) // 2]
    distances = np.sort(np.abs(known[known != centre] / 2 - centre / 2))
    distances = distances[(len(distances) - 1) // 2 :]
    jumps = distances[:-1] / distances[1:]
    if not len(jumps) or jumps.min() * _NOTABLE_JUMP > 1:
        return
    row = int(np.nanargmax(np.abs(values / 2 - centre / 2)))
    fact = (
        f"the covariate {name!r} is {values[row]:.12g} in {source.label_of_row(row)}, far beyond "
        "its other values. If that stands for a missing value, write NA"
    )
    if jumps.min() * _REFUSED_JUMP < 1:
        raise InputError(f"{fact}; otherwise transform the covariate, or leave that sample out")
    notice(fact)


def in_pure_levels(covariates: Covariates, rows: Rows, y: Floats) -> tuple[Mask, list[str]]:
    """Who is in a level, of a factor or an indicator, in which y is constant; and those levels."""
    is_pure, labels = np.zeros(len(rows), bool), list[str]()
    while not is_pure.all():
        rest, n_known = np.flatnonzero(~is_pure), len(labels)
        for name, coded in covariates.columns.items():
            values = coded.values[rows[rest]]
            if coded.classes is None and not np.isin(values, (values.min(), values.max())).all():
                continue
            levels, codes = np.unique(values, return_inverse=True)
            is_constant = np.bincount(codes, y[rest]) % np.bincount(codes) == 0
            is_pure[rest] |= is_constant[codes]
            labels += [f"{name}={label}" for label in coded.labels(levels[is_constant])]
        if len(labels) == n_known:
            break
    return is_pure, labels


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


def with_environments(cohort: Cohort, interact: Any) -> tuple[Cohort, tuple[str, ...]]:
    """The environments' names, and the cohort with them among its covariates."""
    names = [interact] if isinstance(interact, str) else () if interact is None else interact
    are_names = isinstance(names, list | tuple) and all(isinstance(each, str) for each in names)
    if are_names and not names:
        return cohort, ()
    known = by_name(cohort.covariates).columns if cohort.covariates else {}
    if not are_names:
        own_name = getattr(interact, "name", None)
        added = by_name(
            as_covariates(interact, own_name if isinstance(own_name, str) else "interact")
        )
        cohort.require_length("interact", added.n_samples, cohort.role, cohort.source.n_samples)
        for name in known.keys() & added.columns.keys():
            if not np.array_equal(known[name].values, added.columns[name].values, equal_nan=True):
                raise InputError(f"interact and covariates have other values for {name!r}")
        names, known = list(added.columns), known | added.columns
        cohort = replace(cohort, covariates=Covariates(known))
    for name in names:
        if name not in known:
            given = listing([*known]) or "none"
            raise InputError(f"the environment {name!r} is not among the covariates ({given})")
        if (n_levels := len(known[name].classes or ())) > 2:
            raise InputError(
                f"the environment {name!r} is a factor of {n_levels:,} levels, and needs to be a "
                "number or have two; give a column of 0 and 1 for each level of interest"
            )
    return cohort, tuple(dict.fromkeys(names))
