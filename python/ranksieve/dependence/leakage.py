"""How much of an attribute a set of features gives away."""

from typing import Any

import numpy as np

from ranksieve._checks import InputError, check_count, is_instance, seed_from
from ranksieve._types import Seed
from ranksieve.data.memory import as_real_array, as_variable
from ranksieve.data.responses import Response


def leakage(
    features: Any,
    groups: Any,
    *,
    y_type: str = "auto",
    probe: Any = None,
    n_folds: int = 5,
    random_state: Seed = 0,
) -> float:
    """How well a probe reads `groups` from held-out `features`: 0 at chance, and 1 if perfectly.

    For classes it is the balanced accuracy, rescaled; for a measurement, R^2. A low value says only
    that these probes failed.

    Parameters
    ----------
    features : array or tensor, shape (n, ...)
    groups : array or tensor, shape (n,)
    y_type : {"auto", "ordered", "nominal"}
        "auto" takes text, and whole numbers of up to 20 levels, as classes.
    probe : scikit-learn estimator, optional
        By default the better of a ridge model and a forest.
    """
    from sklearn.metrics import balanced_accuracy_score, r2_score
    from sklearn.model_selection import KFold, StratifiedKFold, cross_val_predict

    features, groups = (
        value.detach().cpu() if is_instance(value, "torch", "Tensor") else value
        for value in (features, groups)
    )
    x = as_real_array(features, "features")
    response = Response.of(as_variable(groups, "y", y_type == "nominal"), y_type, "y")
    y, nominal = response.values, response.nominal
    if x.ndim == 0 or len(x) != len(y) or x.size == 0:
        raise InputError(f"features have shape {x.shape}, but groups has {len(y)} rows")
    x, y = x.reshape(len(x), -1)[~np.isnan(y)], y[~np.isnan(y)]
    if not np.isfinite(x).all():
        raise InputError("features hold a missing (NaN) or infinite value")
    levels, codes, counts = np.unique(y, return_inverse=True, return_counts=True)
    nominal |= y_type == "auto" and len(levels) <= 20 and not (levels % 1).any()
    n_folds, seed = check_count("n_folds", n_folds, least=2), seed_from(random_state) % 2**32
    if len(levels) < 2 or (counts.min() if nominal else len(y) // 2) < n_folds:
        raise InputError(f"groups must vary, with rows of each for all {n_folds} folds")

    folds = (StratifiedKFold if nominal else KFold)(n_folds, shuffle=True, random_state=seed)
    scores = [0.0]
    for model in _probes(nominal, seed) if probe is None else [probe]:
        read = cross_val_predict(model, x, codes if nominal else y, cv=folds)
        scores.append(
            balanced_accuracy_score(codes, read, adjusted=True) if nominal else r2_score(y, read)
        )
    return float(max(scores))


def _probes(nominal: bool, seed: int) -> list[Any]:
    from sklearn.ensemble import ExtraTreesClassifier, ExtraTreesRegressor
    from sklearn.linear_model import RidgeClassifierCV, RidgeCV
    from sklearn.pipeline import make_pipeline
    from sklearn.preprocessing import StandardScaler

    alphas, options = np.logspace(-3, 4, 8), {"class_weight": "balanced"} if nominal else {}
    ridge = (RidgeClassifierCV if nominal else RidgeCV)(alphas, **options)
    forest = (ExtraTreesClassifier if nominal else ExtraTreesRegressor)(
        min_samples_leaf=3, max_features="sqrt", random_state=seed, **options
    )
    return [make_pipeline(StandardScaler(), ridge), forest]
