"""Features, response and covariates, checked against each other and cut to the rows in use."""

from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from ranksieve import _core
from ranksieve._checks import InputError, check_choice, counted, listing, look_up, notice, seed_from
from ranksieve._types import Seed
from ranksieve.data.covariates import rows_of
from ranksieve.data.groups import one_of_each_group
from ranksieve.data.prepare import Cohort
from ranksieve.data.responses import response_columns
from ranksieve.data.source import ColumnSource
from ranksieve.stats.features import Features, Points, incomplete_rows
from ranksieve.stats.neighborhood import Neighborhood
from ranksieve.stats.response import Response

MISSING = ("draw", "drop", "error")
SCALINGS = {
    "scale": _core.Scaling.deviation,
    "bounded": _core.Scaling.range,
    None: _core.Scaling.none,
}
#: Scores closer than this are equal.
SCORE_TOLERANCE = 1e-12

# Covariates draw their missing values under keys that no candidate has.
_GIVEN_KEYS = -(2**40)


@dataclass(frozen=True)
class Problem:
    features: Features
    given: Points
    responses: tuple[Response, ...]
    ties: _core.Ties
    #: The columns of the whole matrix, of which `features` may be a shard.
    n_candidates: int
    #: For the calibrated stop; 0 without it.
    n_permutations: int = 0
    neighborhood: Neighborhood = field(default_factory=Neighborhood)
    #: The rows that were left out because another stands for their group.
    n_undrawn: int = 0

    @property
    def response(self) -> Response:
        return self.responses[0]

    @property
    def is_plain(self) -> bool:
        """One response and one uncentred neighbour."""
        return len(self.responses) == 1 and self.neighborhood.is_plain

    @property
    def has_constant_y(self) -> bool:
        return any(response.is_constant for response in self.responses)

    def with_neighbors(self, neighbors: int | str, centered: bool | None) -> "Problem":
        neighborhood = Neighborhood.checked(neighbors, centered, self.features.n_samples)
        problem = replace(self, neighborhood=neighborhood)
        if self.ties.name == "random" and not problem.is_plain:
            raise InputError("ties='random' needs one response and one uncentred neighbour")
        return problem

    @property
    def n_dropped(self) -> int:
        return self.features.source.n_samples - self.features.n_samples - self.n_undrawn

    def require_varying_y(self) -> None:
        for response in self.responses:
            if response.is_constant:
                raise InputError(
                    f"{response.name} is constant (one class or value), so nothing can explain it"
                )

    def given_score(self, n_threads: int) -> float:
        """T(y, given), which is 0 without covariates."""
        return self.score(self.given, n_threads) if self.given else 0.0

    def score(self, points: Points, n_threads: int) -> float:
        """T(y, points). With no columns every row ties for nearest, as with constant ones."""
        if not self.is_plain:
            ranks, nominal = (
                np.array([y.ranks for y in self.responses]),
                [y.nominal for y in self.responses],
            )
            return float(points.scores(ranks, nominal, self.neighborhood, n_threads)[0])
        y, seed = self.response.kernel, self.features.seed
        return _core.codec(points.columns, points.weights, y, self.ties, seed, n_threads)


def make_problem(
    x: Any,
    y: Any,
    given: Any = None,
    *,
    role: str,
    y_type: str,
    ties: str = "mean",
    missing: str = "error",
    random_state: Seed = 0,
    standardize: str | None = None,
    drops_missing_y: bool = False,
    takes_several: bool = False,
    source: ColumnSource | None = None,
    groups: Any = None,
) -> Problem:
    """Check the arguments that every coefficient and search shares.

    `source` is x as columns, if it has been made already.
    """
    kernel_ties = look_up("ties", ties, _core.Ties.__members__)
    scaling = look_up("standardize", standardize, SCALINGS)
    check_choice("missing", missing, MISSING)
    seed = seed_from(random_state)

    cohort = Cohort.of(x, y, given, role, "given", source)
    source, columns = cohort.source, response_columns(y, y_type, takes_several)
    is_used = cohort.having(column.values for column in columns)
    if source.n_samples < 2:
        raise InputError(f"at least 2 rows are needed; got {counted(source.n_samples, 'sample')}")
    if source.n_features == 0:
        raise InputError(f"{role} has no columns")
    if drops_missing_y:
        cohort.notice_of_missing_codes()
    elif missing == "error" and (lacks := np.isnan([c.values for c in columns]).any(axis=0)).any():
        raise InputError(
            f"y is missing (NaN) in row {lacks.argmax()}; set missing to 'drop' to leave it out"
        )
    if missing == "drop":
        is_used &= ~incomplete_rows([source, *filter(None, [cohort.covariates])], is_used)
    if is_used.sum() < 2:
        raise InputError(
            f"at least 2 rows are needed, but only {is_used.sum()} of {source.n_samples:,} "
            + ("are complete; set missing to 'draw'" if missing == "drop" else "have a value of y")
        )

    n_usable = int(is_used.sum())
    if groups is not None:
        is_used = one_of_each_group(groups, is_used, seed)
    rows = None if is_used.all() else rows_of(is_used)
    features = Features(source, role, rows, missing, scaling, seed)
    covariates = Points(np.empty((0, features.n_samples)), np.empty(0))
    if cohort.covariates:
        given = replace(features, source=cohort.covariates, role="given", key_offset=_GIVEN_KEYS)
        covariates = given.points()
        _notice_of_gaps(given)
    responses = tuple(Response.among(column, is_used) for column in columns)
    return Problem(
        features,
        covariates,
        responses,
        kernel_ties,
        source.n_features,
        n_undrawn=n_usable - features.n_samples,
    )


def _notice_of_gaps(given: Features) -> None:
    """A drawn value doesn't adjust for the true one, whose effect other columns can then take."""
    counts = np.isnan(given.source.to_numpy(rows=given.rows)).sum(axis=0).tolist()
    if gaps := [f"{given.source.name_of(k)} {count:,}" for k, count in enumerate(counts) if count]:
        notice(
            f"filled {counted(sum(counts), 'missing value')} of covariates by draws "
            f"({listing(gaps)}), which adjusts less and can give false hits; missing='drop' "
            "(--missing drop) leaves those rows out"
        )
