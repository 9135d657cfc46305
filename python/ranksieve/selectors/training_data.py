"""What the estimators that train a network learn from: standardised inputs, targets and loss."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import torch
from sklearn.base import BaseEstimator
from torch import Tensor
from torch.nn import functional

from ranksieve._checks import InputError, check_count, check_number
from ranksieve._types import Array, Floats, Indices, Mask
from ranksieve.data.memory import ArraySource, as_source
from ranksieve.data.prepare import Method, Prepared, prepare
from ranksieve.data.responses import warn_of_class_codes
from ranksieve.data.views import WithoutCodes
from ranksieve.dependence.points import Features
from ranksieve.dependence.problem import Problem, make_problem
from ranksieve.selectors.base import check_features, require_target
from ranksieve.selectors.inputs import Input, input_values, inputs_of, owners_of


@dataclass(frozen=True)
class Task:
    #: "mse", "bce" or "binary" on a matrix of targets, or "classes" on a vector of codes.
    kind: str
    targets: Tensor
    n_outputs: int
    #: Map an "mse" output back to the user's units.
    centre: Floats | float = 0.0
    spread: float = 1.0

    @classmethod
    def of_response(cls, y: Floats, nominal: bool) -> "Task":
        if not nominal:
            # Dividing by the range first keeps the variance within float64.
            spread = float(np.std((y - y.mean()) / np.ptp(y)) * np.ptp(y))
            targets = torch.tensor((y - y.mean()) / spread).float()[:, None]
            return cls("mse", targets, 1, float(y.mean()), spread)
        if y.max() == 1:
            return cls("binary", torch.tensor(y).float()[:, None], 1)
        return cls("classes", torch.tensor(y).long(), int(y.max()) + 1)

    @classmethod
    def of_features(cls, centred: Array, centre: Floats, loss: str) -> "Task":
        """Reconstruction of `centred + centre`."""
        if loss == "mse":
            spread = float(np.sqrt(np.mean(np.square(centred))))
            return cls("mse", torch.tensor(centred / spread).float(), len(centre), centre, spread)
        values = centred + centre
        if values.min() < -1e-5 or values.max() > 1 + 1e-5:
            raise InputError(
                f"loss='bce' needs X in [0, 1], but it runs from {values.min():g} to "
                f"{values.max():g}"
            )
        return cls("bce", torch.tensor(values).float().clamp(0, 1), len(centre))

    def of_rows(self, rows: Tensor) -> "Task":
        return replace(self, targets=self.targets[rows])

    def to(self, device: Any) -> "Task":
        return replace(self, targets=self.targets.to(device))

    def loss(self, output: Tensor, rows: Tensor) -> Tensor:
        if output.numel() != len(rows) * self.n_outputs:
            raise InputError(
                f"the network must give {self.n_outputs} values per row; "
                f"{len(rows)} rows gave shape {tuple(output.shape)}"
            )
        output, targets = output.reshape(len(rows), -1), self.targets[rows]
        if self.kind == "mse":
            return functional.mse_loss(output, targets)
        if self.kind == "classes":
            return functional.cross_entropy(output, targets)
        return functional.binary_cross_entropy_with_logits(output, targets)

    def as_matrix(self) -> Tensor:
        """The targets, with classes as indicators."""
        return functional.one_hot(self.targets).float() if self.kind == "classes" else self.targets

    def expected(self, output: Tensor) -> Tensor:
        """The output as an estimate of `as_matrix`."""
        output = output.reshape(len(output), -1)
        if self.kind == "mse":
            return output
        return output.softmax(1) if self.kind == "classes" else output.sigmoid()

    def decode(self, output: Tensor) -> Array:
        """The output in the user's units, or as probabilities."""
        output = output.reshape(len(output), -1).double()
        if self.kind == "mse":
            values = output.numpy() * self.spread + self.centre
            return np.asarray(values if np.ndim(self.centre) else values[:, 0])
        if self.kind == "binary":
            output = torch.cat([torch.zeros_like(output), output], 1)
        return (output.sigmoid() if self.kind == "bce" else output.softmax(1)).numpy()


@dataclass(frozen=True)
class TrainingData:
    problem: Problem
    #: The inputs that vary, each with mean 0 and variance 1.
    x: Tensor
    inputs: list[Input]
    #: Each one's column in X, and what was taken from and then multiplied into it.
    columns: Indices
    mean: Floats
    weights: Floats
    #: As given, or class codes from 0 if nominal.
    y: Floats
    #: As `Prepared.codes`.
    codes: Mapping[float, Mask]
    #: Each cell's, if it was asked for and X holds single cells.
    depth: Floats | None

    @property
    def nominal(self) -> bool:
        return self.problem.response.nominal

    @property
    def is_value(self) -> Mask:
        """Which inputs are a column's value, and no indicator."""
        return np.array([each.is_value for each in self.inputs])

    def spread(self, per_input: Floats) -> Floats:
        """Turn the last axis from inputs into columns, each of which takes its largest input's."""
        values = np.zeros((*per_input.shape[:-1], self.problem.features.source.n_features))
        sizes = np.abs(per_input).reshape(-1, len(self.columns)).sum(axis=0)
        largest_first = np.argsort(-sizes, kind="stable")
        columns, firsts = np.unique(self.columns[largest_first], return_index=True)
        values[..., columns] = per_input[..., largest_first[firsts]]
        return values

    def summed(self, per_input: Floats) -> Floats:
        """Turn the last axis from inputs into columns, by adding up each column's inputs."""
        values = np.zeros((*per_input.shape[:-1], self.problem.features.source.n_features))
        np.add.at(values.T, self.columns, per_input.T)
        return values

    def keep_inputs(self, estimator: Any, places: Indices | slice) -> None:
        """Record on an estimator what `standardised` needs to make these inputs of new rows."""
        estimator.columns_ = self.columns[places]
        estimator.mean_, estimator.scale_ = self.mean[places], 1 / self.weights[places]
        estimator._inputs = [self.inputs[k] for k in np.arange(len(self.inputs))[places]]
        estimator._codes = self.codes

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
    """Return the inputs of new rows, as `keep_inputs` recorded them. A missing one is its mean."""
    check_features(estimator, X, reset=False)
    source = as_source(X, layer=getattr(estimator, "layer", None))
    source = WithoutCodes(source, estimator._codes) if estimator._codes else source
    values = input_values(source, estimator._inputs)
    if np.isinf(values).any():
        row, place = np.argwhere(np.isinf(values))[0].tolist()
        column = source.label_of_column(int(estimator.columns_[place]))
        raise InputError(f"{column} of X is infinite in {source.label_of_row(row)}")
    return torch.from_numpy(np.nan_to_num((values - estimator.mean_) / estimator.scale_))


def training_data(
    estimator: BaseEstimator,
    X: Any,
    y: Any,
    *,
    y_type: str,
    missing: str,
    seed: int,
    given: Any = None,
    takes_covariates: bool = False,
    supervised: bool = True,
    depth: bool = False,
) -> TrainingData:
    """Prepare an estimator's arguments. Unless `supervised`, y is ignored and X is rebuilt."""
    check_features(estimator, X)
    name, role = type(estimator).__name__, "given" if takes_covariates else None
    if supervised:
        require_target(estimator, y)
        warn_of_class_codes(y, y_type)
        method = Method(name, covariates_role=role)
    else:
        # X is rebuilt in its own units, which text has none of; and no gap can tell of y.
        method = Method(f"{name} without y", "none", covariates_role=role, takes_text=False)
        y, missing = None, "draw" if missing in ("auto", "indicator") else missing
    layer = getattr(estimator, "layer", None)
    prepared = prepare(
        method, X, y, given, y_type=y_type, missing=missing, layer=layer, depth=depth
    )
    problem = make_problem(prepared, random_state=seed, standardize="scale")
    problem.require_varying_y()

    # Factors and missing values become indicators, and then all inputs are standardised.
    features, inputs = _as_inputs(problem.features, prepared)
    parts, varying, means, weights = [], [], [], []
    for span in features.source.spans(widened=True):
        points, usable, _ = features.filled(span)
        mean = points.columns.mean(axis=1)
        centred = points.columns - mean[:, None]
        parts.append((centred * points.weights[:, None]).astype(np.float32))
        varying += (span.start + np.flatnonzero(usable)).tolist()
        means.append(mean)
        weights.append(points.weights)
    if not varying:
        raise InputError("every column of X is constant or empty")
    x = torch.from_numpy(np.ascontiguousarray(np.concatenate(parts).T))

    values = np.zeros(len(x))
    for response in prepared.responses:
        values = response.values[prepared.is_in]
        if response.nominal:
            values = np.unique(values, return_inverse=True)[1].astype(np.float64)
    estimator.n_samples_ = len(x)
    inputs = [inputs[k] for k in varying]
    scaling = np.concatenate(means), np.concatenate(weights)
    depths = None if prepared.depth is None else prepared.depth.values[prepared.is_in]
    return TrainingData(
        problem, x, inputs, owners_of(inputs), *scaling, values, prepared.codes, depths
    )


def _as_inputs(features: Features, prepared: Prepared) -> tuple[Features, list[Input]]:
    """Return the features with a column for each input, and those inputs."""
    source, marks_missing = prepared.source, prepared.missing == "indicator"
    if not (source.factors or marks_missing):
        return features, list(map(Input, range(source.n_features)))
    if not (inputs := inputs_of(source, prepared.rows, marks_missing)):
        raise InputError("every column of X is constant or empty")
    values = input_values(source, inputs)
    for column in values.T if marks_missing else ():
        known = column[prepared.is_in & np.isfinite(column)]
        column[np.isnan(column)] = (
            np.clip(known.mean(), known.min(), known.max()) if len(known) else 0
        )
    names = [source.name_of(each.column) for each in inputs]
    expanded = ArraySource(values).with_schema(names=names, sample_ids=source.sample_ids)
    return replace(features, source=expanded), inputs
