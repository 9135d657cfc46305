"""Who is in an analysis."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

import numpy as np

from ranksieve._checks import InputError, counted, notice
from ranksieve._types import Floats, Mask
from ranksieve.data.column import as_covariates
from ranksieve.data.memory import as_source
from ranksieve.data.pairing import warn_of_row_order
from ranksieve.data.source import ColumnSource

# What PLINK, EIGENSTRAT and BLUPF90 write for a missing call, and their like.
_MISSING_CODES = (-1, -9, -99, -999, 5, 9)
_VALUES_EXAMINED = 1 << 19


@dataclass(frozen=True)
class Cohort:
    """Features and covariates of the same samples. `role` names the features in messages."""

    source: ColumnSource
    covariates: ColumnSource | None
    role: str

    @classmethod
    def of(
        cls,
        x: Any,
        y: Any,
        covariates: Any,
        role: str,
        covariates_role: str,
        source: ColumnSource | None = None,
    ) -> "Cohort":
        """`source` is x as columns, if it has been made already."""
        warn_of_row_order(**{role: x, "y": y, covariates_role: covariates})
        given = None if covariates is None else as_covariates(covariates, covariates_role)
        cohort = cls(
            source or as_source(x, role), given if given and given.n_features else None, role
        )
        if given is not None:
            cohort.require_length(covariates_role, given.n_samples, role, cohort.source.n_samples)
        return cohort

    @staticmethod
    def require_length(name: str, length: int, other: str, expected: int) -> None:
        if length != expected:
            raise InputError(
                f"{name} has {counted(length, 'row')} but {other} has {expected:,}; "
                "their lengths must be equal"
            )

    def having(self, responses: Iterable[Floats] = ()) -> Mask:
        """The samples that the user's filters keep, and that have each of these responses."""
        n, kept = self.source.n_samples, self.source.kept
        is_in = np.ones(n, bool) if kept is None else kept.copy()
        for values in responses:
            self.require_length(self.role, n, "y", len(values))
            is_in &= ~np.isnan(values)
        return is_in

    def notice_of_missing_codes(self) -> None:
        """As far as the first columns show."""
        source = self.source
        if source.encoding != "values" or source.dosage_steps or source.n_features < 2:
            return
        first = source.to_numpy(slice(0, 1))
        if not np.isin(first[first == first], (0, 1, 2, *_MISSING_CODES)).all():
            return
        width = min(max(_VALUES_EXAMINED // source.n_samples, 2), source.n_features)
        values = source.to_numpy(slice(0, width))
        others = np.unique(
            values[(values != 0) & (values != 1) & (values != 2) & (values == values)]
        )
        if len(others) == 1 and others[0] in _MISSING_CODES and (values == 2).any():
            notice(
                f"{self.role} holds 0, 1, 2 and {others[0]:g}, which is taken as a value. If it "
                "stands for a missing call, that can give false findings: write NA (NaN) for it"
            )
