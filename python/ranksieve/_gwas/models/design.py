"""The people of one trait, with their covariates as an orthonormal basis."""

import threading
from dataclasses import dataclass, field, replace
from weakref import WeakValueDictionary

import numpy as np

from ranksieve._checks import InputError
from ranksieve._gwas.covariates import SPARE_PEOPLE, design_matrix
from ranksieve._gwas.strata import Stratum
from ranksieve._types import Floats, Rows
from ranksieve.numerics.least_squares import extended, orthonormal


@dataclass(frozen=True, eq=False)
class Design:
    rows: Rows
    basis: Floats
    #: The covariates that add nothing, with the reason.
    dropped: dict[str, str] = field(default_factory=dict)
    #: As the stratum's.
    is_male: Floats | None = None
    adjusts_for_sex: bool = False

    def with_columns(self, columns: Floats) -> "Design":
        basis = extended(self.basis, columns)
        if len(basis) > len(self.rows) - SPARE_PEOPLE:
            raise InputError("there are too few people")
        return replace(self, basis=basis)


_in_use: WeakValueDictionary[tuple[Stratum, bytes], Design] = WeakValueDictionary()
_making = threading.Lock()


def design_of(stratum: Stratum, rows: Rows) -> Design:
    """Traits of the same people get one design, and so share the sums of its covariates."""
    with _making:
        if (design := _in_use.get(key := (stratum, rows.tobytes()))) is None:
            design = _in_use[key] = _design_of(stratum, rows)
    return design


def _design_of(stratum: Stratum, rows: Rows) -> Design:
    basis, dropped = np.empty((0, len(rows))), {}
    if stratum.covariates:
        names, columns = design_matrix(stratum.covariates, rows)
        basis, is_kept = orthonormal(columns)
        dropped = {
            names[k]: "collinear with earlier covariates" if columns[k].any() else "constant"
            for k in np.flatnonzero(~is_kept)
        }
    is_male = None if stratum.is_male is None else stratum.is_male[rows].astype(float)
    return Design(rows, basis, dropped, is_male, stratum.adjusts_for_sex)
