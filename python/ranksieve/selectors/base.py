"""What every selector shares: it supplies `support_` and inherits the rest from scikit-learn."""

from typing import Any

import numpy as np
from sklearn.base import BaseEstimator
from sklearn.feature_selection import SelectorMixin
from sklearn.utils.validation import check_is_fitted, validate_data

from ranksieve._checks import InputError, check_count, is_instance
from ranksieve._types import Floats, Indices, Mask
from ranksieve.data.responses import warn_of_class_codes
from ranksieve.data.source import ColumnSource


class Selector(SelectorMixin, BaseEstimator):  # type: ignore[misc]
    n_features_in_: int

    def _set_support(self, indices: Indices, least: int = 0, scores: Floats | None = None) -> None:
        """With the best of the others by `scores`, up to `least` in all."""
        self.support_ = np.zeros(self.n_features_in_, dtype=bool)
        self.support_[indices] = True
        if scores is not None and least > len(indices):
            order = np.argsort(-scores, kind="stable")
            self.support_[order[~self.support_[order]][: least - len(indices)]] = True

    def _get_support_mask(self) -> Mask:
        check_is_fitted(self)
        return self.support_

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        tags.input_tags.allow_nan = getattr(self, "missing", "error") != "error"
        tags.transformer_tags.preserves_dtype = ["float64", "float32"]
        return tags


def checked_features(estimator: BaseEstimator, X: Any) -> Any:
    """Record X's width and names on the estimator, and return it as a matrix."""
    if isinstance(X, ColumnSource) or is_instance(X, "anndata", "AnnData"):
        estimator.n_features_in_ = X.shape[1]
        vars(estimator).pop("feature_names_in_", None)
        return X
    # A frame goes through as it is: converting it would widen all its columns at once.
    return validate_data(
        estimator,
        X,
        skip_check_array=hasattr(X, "columns"),
        accept_sparse=True,
        ensure_all_finite=False,
    )


def check_target(estimator: BaseEstimator, y: Any, y_type: str) -> None:
    if y is None:
        name = type(estimator).__name__
        raise InputError(f"{name} requires y to be passed, but the target y is None")
    warn_of_class_codes(y, y_type)


def checked_least(min_features: int, max_features: int | None) -> int:
    least = check_count("min_features", min_features, 0)
    if max_features is not None and least > check_count("max_features", max_features):
        raise InputError(f"min_features is {least}, which is above max_features, {max_features}")
    return least
