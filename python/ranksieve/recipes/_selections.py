"""Ways to pick k columns: ours, and those that a user would try first."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
from sklearn import ensemble, feature_selection
from sklearn.linear_model import MultiTaskLasso
from sklearn.preprocessing import scale

import ranksieve as rs
from ranksieve._types import Array, Floats, Indices


@dataclass(frozen=True)
class Task:
    x: Floats
    y: Array
    k: int

    @property
    def nominal(self) -> bool:
        return self.y.dtype.kind != "f"

    def of_rows(self, rows: Indices) -> "Task":
        return Task(self.x[rows], self.y[rows], self.k)

    def top(self, scores: Floats) -> Indices:
        return np.argsort(-np.nan_to_num(scores), kind="stable")[: self.k]


def _f_values(task: Task) -> Floats:
    test = feature_selection.f_classif if task.nominal else feature_selection.f_regression
    return np.asarray(np.nan_to_num(test(task.x, task.y)[0], posinf=1e12))


def _mutual_information(task: Task) -> Indices:
    kind = "classif" if task.nominal else "regression"
    estimate = getattr(feature_selection, f"mutual_info_{kind}")
    return task.top(estimate(task.x, task.y, random_state=0))


def _lasso(task: Task) -> Indices:
    """The first k columns on the path. Classes are indicator columns that share their support."""
    targets = task.y[:, None] == np.unique(task.y) if task.nominal else task.y[:, None]
    x, targets = scale(task.x), targets - targets.mean(axis=0)
    strongest = np.linalg.norm(x.T @ targets, axis=1).max() / len(x)
    model = MultiTaskLasso(warm_start=True, tol=1e-3)
    for alpha in strongest * np.geomspace(1, 1e-3, 60):
        sizes = np.linalg.norm(model.set_params(alpha=alpha).fit(x, targets).coef_, axis=0)
        if np.count_nonzero(sizes) >= task.k:
            break
    return task.top(sizes)


def _forest(task: Task) -> Indices:
    kind = ensemble.RandomForestClassifier if task.nominal else ensemble.RandomForestRegressor
    return task.top(kind(200, random_state=0).fit(task.x, task.y).feature_importances_)


def _mrmr(task: Task) -> Indices:
    """Ding and Peng's quotient: F over the mean |r| with the columns already chosen."""
    x, relevance = scale(task.x), _f_values(task)
    chosen, redundancy = list[int](), np.zeros(len(relevance))
    while len(chosen) < task.k:
        quotients = relevance / np.maximum(redundancy / max(len(chosen), 1), 1e-3)
        quotients[chosen] = -1
        chosen.append(int(quotients.argmax()))
        redundancy += abs(x.T @ x[:, chosen[-1]]) / len(x)
    return np.array(chosen)


def _support(make: Callable[[int], Any]) -> Callable[[Task], Indices]:
    return lambda task: np.flatnonzero(make(task.k).fit(task.x, task.y).support_)


def _mirror(task: Task) -> Indices:
    """Its largest statistics, since a fixed count leaves no room for a threshold."""
    return task.top(rs.MirrorSelector().fit(task.x, task.y).statistics_)


OURS: dict[str, Callable[[Task], Indices]] = {
    "FOCI": _support(lambda k: rs.FOCISelector(k, stop=False)),
    "FOCI, auto": _support(lambda k: rs.FOCISelector(k, neighbors="auto", stop=False)),
    "difFOCI, auto": _support(lambda k: rs.DifFOCISelector(n_features=k, weight_decay="auto")),
    "concrete, refined": _support(lambda k: rs.ConcreteSelector(k, refine=True, steps=1500)),
    "mirror": _mirror,
}
BASELINES: dict[str, Callable[[Task], Indices]] = {
    "F-test": lambda task: task.top(_f_values(task)),
    "mutual information": _mutual_information,
    "lasso": _lasso,
    "random forest": _forest,
    "mRMR": _mrmr,
}
