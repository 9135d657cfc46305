"""difFOCI (Pavasovic, Lopez-Paz, Biroli and Sagun, 2025) as scikit-learn estimators."""

from collections.abc import Callable, Sequence
from typing import Any, Self

import numpy as np
from sklearn.base import BaseEstimator, ClassNamePrefixFeaturesOutMixin, TransformerMixin
from sklearn.utils.validation import check_is_fitted, validate_data

from ranksieve._checks import InputError, check_count, check_number, seed_from
from ranksieve._types import Array, Indices, Seed
from ranksieve.execution.progress import Progress, Report, reporting
from ranksieve.nn.dependence import SoftCodecLoss
from ranksieve.nn.layers import mlp
from ranksieve.nn.training import seeded, train
from ranksieve.selectors.base import Selector
from ranksieve.selectors.training_data import TrainingData, check_training, training_data

import torch  # isort: skip (after ranksieve.nn, whose error says how to install it)


class _DifFOCI(BaseEstimator):  # type: ignore[misc]
    """Trains a map f to maximise T(y, f(X) | sensitive columns and covariates)."""

    def _fit_map(
        self, X: Any, y: Any, given: Any, missing: str, make_map: Callable[[int], torch.nn.Module]
    ) -> tuple[TrainingData, Indices, Any]:
        """The data, the places in it of the columns that f takes, and the trained f."""
        check_training(self)
        decay = check_number("weight_decay", self.weight_decay, at_least=0)
        seed = seed_from(self.random_state)
        data = training_data(
            self, X, y, y_type=self.y_type, missing=missing, seed=seed, given=given
        )

        is_sensitive = np.isin(data.columns, self._sensitive_indices(data))
        if is_sensitive.all():
            raise InputError("every column that varies is sensitive, so none is left to learn from")
        inputs = np.flatnonzero(~is_sensitive)
        covariates = data.problem.given
        centred = covariates.columns.T - covariates.columns.mean(axis=1)
        criterion = SoftCodecLoss(
            self.beta,
            self.estimator,
            y_type="nominal" if data.nominal else "ordered",
            ignore_index=None,
            gather="local",
        )

        with seeded(seed, self.device), reporting(self.progress, "updates") as report:
            x, ranks = data.x[:, inputs], torch.tensor(data.problem.response.ranks)
            held = torch.cat(
                [
                    data.x[:, np.flatnonzero(is_sensitive)],
                    torch.tensor(centred * covariates.weights).float(),
                ],
                1,
            )
            x, ranks, held = (tensor.to(self.device) for tensor in (x, ranks, held))
            model = make_map(len(inputs)).to(self.device)
            self.loss_curve_ = train(
                torch.optim.Adam(model.parameters(), self.learning_rate, weight_decay=decay),
                lambda rows: criterion(
                    model(x[rows]), ranks[rows], held[rows] if held.numel() else None
                ),
                len(x),
                self.steps,
                self.batch_size,
                lambda done: report(Progress(1, done, self.steps)),
            )
        return data, inputs, model.cpu().requires_grad_(False)

    def _sensitive_indices(self, data: TrainingData) -> list[int]:
        source = data.problem.features.source
        named: Any = (
            [] if self.sensitive is None else np.atleast_1d(np.array(self.sensitive, dtype=object))
        )
        index_of = {name: i for i, name in enumerate(source.names or ())}
        indices = [index_of.get(column, column) for column in named]
        for index in indices:
            if isinstance(index, bool) or index not in range(source.n_features):
                raise InputError(f"sensitive: X has no column {index!r}")
        return indices

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.target_tags.required = True
        return tags


class _ColumnWeights(torch.nn.Module):
    def __init__(self, n_columns: int) -> None:
        super().__init__()
        self.theta = torch.nn.Parameter(1 + 0.1 * torch.randn(n_columns))

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        return x * self.theta


class DifFOCISelector(Selector, _DifFOCI):
    """Learn a weight per standardised column by maximising the soft coefficient; keep large ones.

    Parameters
    ----------
    threshold : float
        Columns whose weight is larger than this in size are kept.
    max_features : int, optional
        Keep at most this many, the largest first.
    sensitive : column indices or names, optional
        Never selected. The others count only for what they add to these (dF3).
    beta, estimator
        As in `ops.soft_codec`.
    steps, learning_rate, weight_decay
        For Adam. More decay selects fewer columns.
    batch_size : int or None
        Rows per step, whose cost grows as its square. None takes all.
    missing, y_type, random_state, progress, device
        As in `ranksieve.foci`.

    Attributes
    ----------
    weights_ : ndarray
        The size of each column's weight; 0 for constant and sensitive columns.
    loss_curve_ : list of float
        Minus the coefficient, at each step.
    """

    def __init__(
        self,
        *,
        threshold: float = 0.1,
        max_features: int | None = None,
        sensitive: Sequence[int | str] | None = None,
        beta: float = 5.0,
        estimator: str = "expected",
        steps: int = 300,
        learning_rate: float = 0.05,
        weight_decay: float = 0.02,
        batch_size: int | None = 1024,
        missing: str = "draw",
        y_type: str = "auto",
        random_state: Seed = 0,
        progress: Report | bool | None = None,
        device: Any = "cpu",
    ) -> None:
        self.threshold = threshold
        self.max_features = max_features
        self.sensitive = sensitive
        self.beta = beta
        self.estimator = estimator
        self.steps = steps
        self.learning_rate = learning_rate
        self.weight_decay = weight_decay
        self.batch_size = batch_size
        self.missing = missing
        self.y_type = y_type
        self.random_state = random_state
        self.progress = progress
        self.device = device

    def fit(self, X: Any, y: Any = None, *, given: Any = None) -> Self:
        """Train the weights. `given` holds further sensitive columns that are not part of X."""
        threshold = check_number("threshold", self.threshold, at_least=0)
        limit = (
            None if self.max_features is None else check_count("max_features", self.max_features)
        )
        data, inputs, model = self._fit_map(X, y, given, self.missing, _ColumnWeights)
        self.weights_ = np.zeros(self.n_features_in_)
        self.weights_[data.columns[inputs]] = model.theta.abs().numpy()
        largest = np.argsort(-self.weights_, kind="stable")[:limit]
        self._set_support(largest[self.weights_[largest] > threshold])
        return self


class DifFOCITransformer(ClassNamePrefixFeaturesOutMixin, TransformerMixin, _DifFOCI):  # type: ignore[misc]
    """Learn a few features, with a small ReLU network, that y is a function of.

    Parameters
    ----------
    n_components : int
        The number of features to learn.
    hidden : sequence of int
        The widths of the hidden layers.
    sensitive : column indices or names, optional
        Kept out of the network, whose features count only for what they add to these (dF3).
    beta, estimator, steps, learning_rate, weight_decay, batch_size
        As in `DifFOCISelector`.
    y_type, random_state, progress, device
        As in `DifFOCISelector`.

    Attributes
    ----------
    network_ : torch.nn.Module
        Takes the standardised `columns_`.
    """

    def __init__(
        self,
        n_components: int = 2,
        *,
        hidden: Sequence[int] = (32,),
        sensitive: Sequence[int | str] | None = None,
        beta: float = 5.0,
        estimator: str = "expected",
        steps: int = 300,
        learning_rate: float = 0.01,
        weight_decay: float = 0.005,
        batch_size: int | None = 512,
        y_type: str = "auto",
        random_state: Seed = 0,
        progress: Report | bool | None = None,
        device: Any = "cpu",
    ) -> None:
        self.n_components = n_components
        self.hidden = hidden
        self.sensitive = sensitive
        self.beta = beta
        self.estimator = estimator
        self.steps = steps
        self.learning_rate = learning_rate
        self.weight_decay = weight_decay
        self.batch_size = batch_size
        self.y_type = y_type
        self.random_state = random_state
        self.progress = progress
        self.device = device

    def fit(self, X: Any, y: Any = None, *, given: Any = None) -> Self:
        """Train the network. `given` holds further sensitive columns that are not part of X."""
        widths = [check_count("hidden", width) for width in self.hidden]
        self._n_features_out = check_count("n_components", self.n_components)
        data, inputs, network = self._fit_map(
            X, y, given, "error", lambda p: mlp([p, *widths, self._n_features_out])
        )
        # In float64, a row's features don't depend on which rows come with it.
        self.network_, self.columns_ = network.double(), data.columns[inputs]
        self.mean_, self.scale_ = data.mean[inputs], 1 / data.weights[inputs]
        return self

    def transform(self, X: Any) -> Array:
        check_is_fitted(self)
        x = validate_data(self, X, reset=False, accept_sparse="csc")[:, self.columns_]
        x = x.toarray() if hasattr(x, "toarray") else x
        return np.asarray(self.network_(torch.from_numpy((x - self.mean_) / self.scale_)))

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        return tags
