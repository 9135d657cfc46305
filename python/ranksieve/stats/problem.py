"""Features, response and covariates, checked against each other and cut to the rows in use."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from ranksieve import _core
from ranksieve._checks import InputError, check_choice, counted, look_up, seed_from
from ranksieve._types import Floats, Mask, Rows, Seed
from ranksieve.columns.labels import Covariates, as_covariates, one_hot
from ranksieve.columns.memory import ArraySource, as_source
from ranksieve.columns.source import ColumnSource
from ranksieve.stats.response import Response, response_values

MISSING = ("draw", "drop", "error")
SCALINGS = {
    "scale": _core.Scaling.deviation,
    "bounded": _core.Scaling.range,
    None: _core.Scaling.none,
}
#: Scores closer than this are equal.
SCORE_TOLERANCE = 1e-12

_Status = _core.ColumnStatus
# Small, since rows are screened for missing values before any memory budget applies.
_SCREENED_BYTES = 4 << 20
# Covariates draw their missing values under keys that no candidate has.
_GIVEN_KEYS = -(2**40)


@dataclass(frozen=True)
class Points:
    """Complete columns, one per row of `columns`, and the weights of their differences."""

    columns: Floats
    weights: Floats

    def __add__(self, other: "Points") -> "Points":
        return Points(
            np.concatenate([self.columns, other.columns]),
            np.concatenate([self.weights, other.weights]),
        )

    def __len__(self) -> int:
        return len(self.weights)


@dataclass(frozen=True)
class Features:
    """A column source, with the rows to use and the rules for filling and scaling it."""

    source: ColumnSource
    role: str
    rows: Rows | None
    missing: str
    scaling: _core.Scaling
    seed: int
    key_offset: int = 0
    block_bytes: int | None = None

    @property
    def n_samples(self) -> int:
        return self.source.n_samples if self.rows is None else len(self.rows)

    def block(self, span: slice) -> _core.Block:
        return self.source.block(span, self.rows, self.key_offset)

    def blocks(self) -> Iterator[tuple[slice, _core.Block]]:
        return self.source.blocks(self.block_bytes, self.rows, self.key_offset)

    def check(self, block: _core.Block, span: slice) -> None:
        """Raise for what a kernel reported about the block's columns."""
        is_bad = block.status >= _Status.infinite.value
        if self.missing == "error":
            is_bad |= block.n_missing > 0
        if not is_bad.any():
            return
        column = span.start + int(is_bad.argmax())
        place = f"{self.source.label_of_column(column)} of {self.role}"
        values = self.source.to_numpy(slice(column, column + 1), self.rows)[:, 0]
        if np.isinf(values).any():
            raise InputError(
                f"{place} is infinite in {self._first_row(np.isinf(values))}; "
                "replace infinities with finite or missing values"
            )
        if self.missing == "error" and np.isnan(values).any():
            raise InputError(
                f"{place} is missing (NaN) in {self._first_row(np.isnan(values))}; "
                "set missing to 'draw' to fill such values, or to 'drop' to leave their rows out"
            )
        raise InputError(
            f"{place} runs from {np.nanmin(values):g} to {np.nanmax(values):g}, "
            "so its distances don't fit float64; rescale it"
        )

    def _first_row(self, mask: Mask) -> str:
        first = int(mask.argmax())
        return self.source.label_of_row(first if self.rows is None else int(self.rows[first]))

    def filled(self, span: slice) -> tuple[Points, Mask, Rows]:
        """The columns that vary, filled; which those are; and how many values each was missing."""
        block = self.block(span)
        columns, weights = np.empty((block.n_columns, block.n_samples)), np.empty(block.n_columns)
        block.read(True, self.scaling, self.seed, columns, weights)
        self.check(block, span)
        usable = block.status == _Status.usable.value
        keep = slice(None) if usable.all() else usable
        return Points(columns[keep], weights[keep]), usable, block.n_missing

    def points(self, span: slice | None = None) -> Points:
        """The filled columns (all, by default), with nominal ones one-hot coded."""
        span = span or slice(0, self.source.n_features)
        filled, usable, _ = self.filled(span)
        if not isinstance(self.source, Covariates):
            return filled
        # Classes are filled before they are spread out, so that each row is in exactly one.
        nominal = np.array(self.source.is_nominal[span])[usable]
        points = Points(filled.columns[~nominal], filled.weights[~nominal])
        for codes in filled.columns[nominal]:
            points += replace(self, source=ArraySource(one_hot(codes).T), rows=None).points()
        return points


@dataclass(frozen=True)
class Problem:
    features: Features
    given: Points
    response: Response
    ties: _core.Ties
    #: The columns of the whole matrix, of which `features` may be a shard.
    n_candidates: int
    #: For the calibrated stop; 0 without it.
    n_permutations: int = 0

    @property
    def n_dropped(self) -> int:
        return self.features.source.n_samples - self.features.n_samples

    def require_varying_y(self) -> None:
        if self.response.is_constant:
            raise InputError("y is constant (one class or value), so no feature can explain it")

    def given_score(self, n_threads: int) -> float:
        """T(y, given), which is 0 without covariates."""
        return self.score(self.given, n_threads) if self.given else 0.0

    def score(self, points: Points, n_threads: int) -> float:
        """T(y, points). With no columns every row ties for nearest, as with constant ones."""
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
) -> Problem:
    """Check the arguments that every coefficient and search shares."""
    kernel_ties = look_up("ties", ties, _core.Ties.__members__)
    scaling = look_up("standardize", standardize, SCALINGS)
    check_choice("missing", missing, MISSING)
    seed = seed_from(random_state)

    sources = {role: as_source(x, role)}
    if given is not None:
        sources["given"] = as_covariates(given)
    values, nominal = response_values(y, y_type)
    for name, source in sources.items():
        if source.n_samples != len(values):
            raise InputError(
                f"{name} has {counted(source.n_samples, 'row')} but y has {len(values):,}; "
                "their lengths must be equal"
            )
    if len(values) < 2:
        raise InputError(f"at least 2 rows are needed; got {counted(len(values), 'sample')}")
    if sources[role].n_features == 0:
        raise InputError(f"{role} has no columns")

    is_used = ~np.isnan(values)
    if missing == "error" and not drops_missing_y and not is_used.all():
        raise InputError(
            f"y is missing (NaN) in row {is_used.argmin()}; set missing to 'drop' to leave it out"
        )
    if (kept := sources[role].kept) is not None:
        is_used &= kept
    if missing == "drop":
        is_used &= ~_incomplete_rows(list(sources.values()), is_used)
    if is_used.sum() < 2:
        raise InputError(
            f"at least 2 rows are needed, but only {is_used.sum()} of {len(values):,} "
            + ("are complete; set missing to 'draw'" if missing == "drop" else "have a value of y")
        )

    rows = None if is_used.all() else np.flatnonzero(is_used).astype(np.int32)
    features = Features(sources[role], role, rows, missing, scaling, seed)
    covariates = Points(np.empty((0, features.n_samples)), np.empty(0))
    if "given" in sources and sources["given"].n_features:
        covariates = replace(
            features, source=sources["given"], role="given", key_offset=_GIVEN_KEYS
        ).points()
    response = Response.of(values[is_used], nominal)
    return Problem(features, covariates, response, kernel_ties, sources[role].n_features)


def count_filled(n_missing: Rows, scores: Floats) -> int:
    """The values drawn for some columns. A column without a score was skipped, not filled."""
    return int(n_missing[~np.isnan(scores)].sum(dtype=np.int64))


def _incomplete_rows(sources: list[ColumnSource], is_used: Mask) -> Mask:
    """Rows with a missing value. An empty column is skipped later, so it costs no rows."""
    incomplete = np.zeros_like(is_used)
    for source in sources:
        for span in source.spans(_SCREENED_BYTES, widened=True):
            is_missing = np.isnan(source.to_numpy(span))
            incomplete |= is_missing[:, ~is_missing[is_used].all(axis=0)].any(axis=1)
    return incomplete
