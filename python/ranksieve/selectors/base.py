"""What every selector shares: it supplies `support_` and inherits the rest from scikit-learn."""

from typing import Any

import numpy as np
from sklearn.base import BaseEstimator
from sklearn.feature_selection import SelectorMixin
from sklearn.utils.validation import check_is_fitted

from ranksieve._checks import InputError, warn
from ranksieve._types import Indices, Mask
from ranksieve.stats.response import class_code_advice


class Selector(SelectorMixin, BaseEstimator):  # type: ignore[misc]
    n_features_in_: int

    def _set_support(self, indices: Indices) -> None:
        self.support_ = np.zeros(self.n_features_in_, dtype=bool)
        self.support_[indices] = True

    def _get_support_mask(self) -> Mask:
        check_is_fitted(self)
        return self.support_


def check_target(estimator: BaseEstimator, y: Any, y_type: str) -> None:
    if y is None:
        name = type(estimator).__name__
        raise InputError(f"{name} requires y to be passed, but the target y is None")
    if advice := class_code_advice(y, y_type):
        warn(advice)
