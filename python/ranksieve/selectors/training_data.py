"""Checked, complete and standardised data for the estimators that train a network."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from sklearn.base import BaseEstimator
from sklearn.utils.validation import validate_data
from torch import Tensor

from ranksieve._checks import InputError, check_count, check_number
from ranksieve._types import Floats, Indices
from ranksieve.data.responses import response_values
from ranksieve.selectors.base import check_target, checked_features
from ranksieve.selectors.tasks import Task
from ranksieve.stats.problem import Problem, make_problem


@dataclass(frozen=True)
class TrainingData:
    problem: Problem
    #: The columns that vary, each with mean 0 and variance 1.
    x: Tensor
    #: Their indices in the input, and what was taken from and then multiplied into them.
    columns: Indices
    mean: Floats
    weights: Floats
    #: As given, or class codes from 0 if nominal.
    y: Floats

    @property
    def nominal(self) -> bool:
        return self.problem.response.nominal

    def spread(self, per_column: Floats) -> Floats:
        """Values for the varying columns, along the last axis, with 0 for the others."""
        values = np.zeros((*per_column.shape[:-1], self.problem.features.source.n_features))
        values[..., self.columns] = per_column
        return values

    def task(self) -> Task:
        return Task.of_response(self.y, self.nominal)

    def reconstruction(self, loss: str) -> Task:
        """The task of giving back every column of X, the constant ones too."""
        features, centre = self.problem.features, self.spread(self.mean)
        for column in np.setdiff1d(np.arange(len(centre)), self.columns).tolist():
            values = features.source.to_numpy(slice(column, column + 1), features.rows)
            centre[column] = np.nan_to_num(np.fmax.reduce(values, axis=None))
        return Task.of_features(self.spread(self.x.numpy() / self.weights), centre, loss)


def check_training(estimator: Any) -> None:
    """Check the parameters that every estimator passes to the training loop."""
    check_count("steps", estimator.steps)
    check_number("learning_rate", estimator.learning_rate, above=0)
    if estimator.batch_size is not None:
        check_count("batch_size", estimator.batch_size, least=2)


def standardised(estimator: Any, X: Any) -> Tensor:
    """New rows, by the estimator's `columns_`, `mean_` and `scale_`."""
    x = validate_data(estimator, X, reset=False, accept_sparse="csc")[:, estimator.columns_]
    x = x.toarray() if hasattr(x, "toarray") else x
    return torch.from_numpy((x - estimator.mean_) / estimator.scale_)


def training_data(
    estimator: BaseEstimator,
    X: Any,
    y: Any,
    *,
    y_type: str,
    missing: str,
    seed: int,
    given: Any = None,
    supervised: bool = True,
) -> TrainingData:
    """Unless `supervised`, y is ignored."""
    X = checked_features(estimator, X)
    if supervised:
        check_target(estimator, y, y_type)
    else:
        y, y_type = np.zeros(X.shape[0]), "ordered"
    problem = make_problem(
        X,
        y,
        given,
        role="X",
        y_type=y_type,
        missing=missing,
        random_state=seed,
        standardize="scale",
        drops_missing_y=True,
    )
    if supervised:
        problem.require_varying_y()

    features, parts, columns, means, weights = problem.features, [], [], [], []
    for span in features.source.spans(widened=True):
        points, usable, _ = features.filled(span)
        mean = points.columns.mean(axis=1)
        parts.append(
            ((points.columns - mean[:, None]) * points.weights[:, None]).astype(np.float32)
        )
        columns.append(span.start + np.flatnonzero(usable))
        means.append(mean)
        weights.append(points.weights)
    x = torch.from_numpy(np.ascontiguousarray(np.concatenate(parts).T))
    if x.shape[1] == 0:
        raise InputError("every column of X is constant or empty")

    values, nominal = response_values(y, y_type)
    values = values if features.rows is None else values[features.rows]
    if nominal:
        values = np.unique(values, return_inverse=True)[1].astype(np.float64)
    kept, mean, weight = np.concatenate(columns), np.concatenate(means), np.concatenate(weights)
    estimator.n_samples_ = len(x)
    return TrainingData(problem, x, kept, mean, weight, values)
