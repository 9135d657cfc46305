"""Stability selection (Meinshausen and Buehlmann, 2010) around another selector."""

import warnings
from typing import Any, Self

import numpy as np
from sklearn.base import MetaEstimatorMixin, clone
from sklearn.utils import _safe_indexing, get_tags
from sklearn.utils.parallel import Parallel, delayed

from ranksieve._checks import (
    InputError,
    RanksieveWarning,
    check_count,
    check_number,
    seed_from,
    warn,
)
from ranksieve._types import Mask, Rows, Seed
from ranksieve.data.covariates import rows_of
from ranksieve.data.groups import group_numbers
from ranksieve.data.memory import as_source
from ranksieve.data.pairing import warn_of_row_order
from ranksieve.data.source import ColumnSource
from ranksieve.selectors.base import Selector, checked_features


class StabilitySelector(MetaEstimatorMixin, Selector):  # type: ignore[misc]
    """Keep the features that `selector` picks in most subsamples of the rows.

    Subsamples are drawn without replacement: in a bootstrap a repeated row is its own twin's
    neighbour, which makes noise look like signal.

    Parameters
    ----------
    selector : estimator
        Anything with `fit` and `get_support`. Each subsample gets its own `random_state`.
    n_subsamples : int
    fraction : float
        The share of the rows in each subsample.
    threshold : float
        The least share of subsamples that must select a feature.
    n_jobs : int, optional
        Processes, through joblib.
    random_state : int, Generator or None

    Attributes
    ----------
    frequencies_ : ndarray
        The share of subsamples that selected each feature.
    """

    def __init__(
        self,
        selector: Any,
        n_subsamples: int = 50,
        *,
        fraction: float = 0.5,
        threshold: float = 0.6,
        n_jobs: int | None = None,
        random_state: Seed = 0,
    ) -> None:
        self.selector = selector
        self.n_subsamples = n_subsamples
        self.fraction = fraction
        self.threshold = threshold
        self.n_jobs = n_jobs
        self.random_state = random_state

    def fit(self, X: Any, y: Any = None, *, given: Any = None, groups: Any = None) -> Self:
        """With `groups`, a subsample is of whole groups. Both keywords go to the selector."""
        count = check_count("n_subsamples", self.n_subsamples)
        fraction = check_number("fraction", self.fraction, above=0, below=1)
        threshold = check_number("threshold", self.threshold, above=0, at_most=1)
        if not hasattr(self.selector, "get_support"):
            raise InputError(f"selector must have get_support; got {self.selector!r}")
        warn_of_row_order(X=X, y=y, given=given)
        X = checked_features(self, X)
        n = X.shape[0]
        arguments = {"X": X, "y": y} | {
            k: v for k, v in (("given", given), ("groups", groups)) if v is not None
        }
        arguments = {name: _indexable(name, value, n) for name, value in arguments.items()}
        units = np.arange(n, dtype=np.int32)
        units = units if groups is None else group_numbers(groups, n, units).astype(np.int32)
        n = n if groups is None else int(units.max()) + 1
        if int(fraction * n) < 2:
            raise InputError(f"a fraction {fraction:g} of {n} sample(s) is fewer than 2 rows")

        rng = np.random.default_rng(seed_from(self.random_state))
        draws = (
            (rows_of(np.isin(units, rng.choice(n, int(fraction * n), replace=False))), int(seed))
            for seed in rng.integers(2**31, size=count)
        )
        outcomes = Parallel(self.n_jobs)(
            delayed(_fit_subsample)(self.selector, arguments, rows, seed) for rows, seed in draws
        )
        self.frequencies_ = np.mean([support for support, _ in outcomes], axis=0)
        self._set_support(np.flatnonzero(self.frequencies_ >= threshold))
        if warned := [messages for _, messages in outcomes if messages]:
            warn(
                f"{len(warned)} of {count} subsamples warned; the first said: "
                f"{'; '.join(warned[0])}"
            )
        return self

    def __sklearn_tags__(self) -> Any:
        tags, inner = super().__sklearn_tags__(), get_tags(self.selector)
        tags.input_tags, tags.target_tags = inner.input_tags, inner.target_tags
        return tags


def _indexable(name: str, value: Any, n: int) -> Any:
    if value is None:
        return None
    if hasattr(value, "tocsr"):
        value = value.tocsr()
    elif hasattr(value, "obs_names"):
        value = as_source(value)
    elif (
        not hasattr(value, "dtype")
        and not hasattr(value, "columns")
        and not isinstance(value, ColumnSource | list)
    ):
        value = np.asarray(value)
    if (n_rows := len(value) if isinstance(value, list) else value.shape[0]) != n:
        raise InputError(f"X has {n:,} rows but {name} has {n_rows:,}; their lengths must be equal")
    return value


def _take(value: Any, rows: Rows) -> Any:
    if isinstance(value, ColumnSource):
        return value.of_rows(rows)
    return None if value is None else _safe_indexing(value, rows)


def _fit_subsample(
    selector: Any, arguments: dict[str, Any], rows: Rows, seed: int
) -> tuple[Mask, list[str]]:
    """The support, and the warnings, which would be lost in another process."""
    selector = clone(selector)
    if "random_state" in selector.get_params():
        selector.set_params(random_state=seed)
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always", RanksieveWarning)
        selector.fit(**{name: _take(value, rows) for name, value in arguments.items()})
    return selector.get_support(), [str(warning.message) for warning in caught]
