"""difFOCI (Pavasovic, Lopez-Paz, Biroli and Sagun, 2025) as scikit-learn estimators."""

import itertools
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any, Self

import numpy as np
from sklearn.base import BaseEstimator, ClassNamePrefixFeaturesOutMixin, TransformerMixin
from sklearn.utils.validation import check_is_fitted

from ranksieve import _stored
from ranksieve._checks import InputError, check_choice, check_count, check_number, seed_from
from ranksieve._types import Array, Floats, Indices, Seed
from ranksieve.execution.progress import Progress, Report, reporting
from ranksieve.io.writing import plot_text
from ranksieve.nn.dependence import SoftCodecLoss
from ranksieve.nn.networks import mlp
from ranksieve.nn.training import seeded, train
from ranksieve.plots.figures import new_figure
from ranksieve.selectors.base import Selector
from ranksieve.selectors.decay_path import DecayPath, PathSearch
from ranksieve.selectors.training_data import (
    TrainingData,
    check_training,
    standardised,
    training_data,
)

import torch  # isort: skip (after ranksieve.nn, whose error says how to install it)

_MOST_DRAWN, _MOST_NAMED = 500, 10


class _DifFOCI(BaseEstimator):  # type: ignore[misc]
    """Trains a map f to maximise T(y, f(X) | sensitive columns and covariates)."""

    _USUAL_DECAY: float

    def _fit_map(
        self,
        X: Any,
        y: Any,
        given: Any,
        missing: str,
        make_map: Callable[[Indices], torch.nn.Module],
    ) -> tuple[TrainingData, Indices, Any, list[Any]]:
        """Return the data, the places of the inputs that f takes, the trained f, and its path.

        `make_map` gets the column of X that each of those inputs comes from.
        """
        check_training(self)
        if isinstance(self.weight_decay, str):
            check_choice("weight_decay", self.weight_decay, ("auto",))
        else:
            check_number("weight_decay", self.weight_decay, at_least=0)
        seed = seed_from(self.random_state)
        data = training_data(
            self,
            X,
            y,
            y_type=self.y_type,
            missing=missing,
            seed=seed,
            given=given,
            takes_covariates=True,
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
            self.loss_curve_: list[float] = []
            updates = itertools.count(1)

            def advance(
                model: torch.nn.Module, own: torch.Tensor, decay: float, steps: int
            ) -> None:
                def loss_of(places: torch.Tensor) -> Any:
                    rows = own[places]
                    return criterion(
                        model(x[rows]), ranks[rows], held[rows] if held.numel() else None
                    )

                losses = train(
                    torch.optim.Adam(model.parameters(), self.learning_rate, weight_decay=decay),
                    loss_of,
                    len(own),
                    steps,
                    self.batch_size,
                    lambda _: report(Progress(1, next(updates), total)),
                )
                if len(own) == len(x):
                    self.loss_curve_ += losses

            search = PathSearch(
                lambda: make_map(data.columns[inputs]).to(self.device),
                advance,
                lambda model, rows: torch.cat([self._features(model, x[rows]), held[rows]], 1),
                data.y if data.nominal else data.problem.response.ranks,
                data.nominal,
                self.steps,
            )
            if self.weight_decay == "auto":
                total = search.total_steps
                self.path_, models = search.run(self._USUAL_DECAY)
                model = models[self.path_.best]
                self.weight_decay_ = float(self.path_.decays[self.path_.best])
            else:
                self.__dict__.pop("path_", None)
                total, model, models = self.steps, search.new_model(), []
                self.weight_decay_ = float(self.weight_decay)
                advance(model, torch.arange(len(x)), self.weight_decay_, self.steps)
        return data, inputs, model.cpu().requires_grad_(False), models

    def _features(self, model: Any, x: torch.Tensor) -> torch.Tensor:
        """What `transform` would give."""
        return torch.as_tensor(model(x))

    def _fitted_path(self) -> DecayPath:
        check_is_fitted(self)
        if not hasattr(self, "path_"):
            raise InputError("there is no path to plot; fit with weight_decay='auto'")
        return self.path_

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
    """A weight for each column, which its inputs share."""

    def __init__(self, owners: Indices) -> None:
        super().__init__()
        self.columns, places, counts = np.unique(owners, return_inverse=True, return_counts=True)
        n_columns = len(self.columns)
        self.places: torch.Tensor
        self.register_buffer("places", torch.tensor(places))
        # A column's inputs together have variance 1, however many they are.
        self.shares: torch.Tensor
        self.register_buffer("shares", torch.tensor(counts[places] ** -0.5).float())
        self.theta = torch.nn.Parameter(1 + 0.1 * torch.randn(n_columns))
        # Ranks the columns whose weights have died by how long they lasted.
        self.lifetime: torch.Tensor
        self.register_buffer("lifetime", torch.zeros(n_columns))

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        self.lifetime += self.theta.detach().abs()
        return x * (self.theta[self.places] * self.shares)

    def sizes(self) -> Floats:
        return self.theta.detach().abs().cpu().double().numpy()


class DifFOCISelector(Selector, _DifFOCI):
    """Learn a weight per standardised column by maximising the soft coefficient; keep large ones.

    Parameters
    ----------
    threshold : float
        Columns whose weight is larger than this in size are kept.
    max_features : int, optional
        Keep at most this many, the largest first.
    n_features : int, optional
        Keep exactly this many. If too few weights are large, those that lasted longest follow.
    sensitive : column indices or names, optional
        Never selected. The others count only for what they add to these (dF3).
    beta, estimator
        As in `ops.soft_codec`.
    steps, learning_rate
        For Adam.
    weight_decay : float or "auto"
        More selects fewer columns. "auto" chooses it on held-out rows, for about four fits' time.
    batch_size : int or None
        Rows per step, whose cost grows as its square. None takes all.
    missing, y_type, layer, random_state, progress, device
        As in `ranksieve.foci`.

    Attributes
    ----------
    weights_ : ndarray
        The size of each column's weight; 0 for constant and sensitive columns.
    loss_curve_ : list of float
        Minus the coefficient, at each step.
    weight_decay_, path_
        The decay that was used, and with "auto" those that were tried.
    """

    _USUAL_DECAY = 0.02

    def __init__(
        self,
        *,
        threshold: float = 0.1,
        max_features: int | None = None,
        n_features: int | None = None,
        sensitive: Sequence[int | str] | None = None,
        beta: float = 5.0,
        estimator: str = "expected",
        steps: int = 300,
        learning_rate: float = 0.05,
        weight_decay: float | str = 0.02,
        batch_size: int | None = 1024,
        missing: str = "auto",
        y_type: str = "auto",
        layer: str | None = None,
        random_state: Seed = 0,
        progress: Report | bool | None = None,
        device: Any = "cpu",
    ) -> None:
        self.threshold = threshold
        self.max_features = max_features
        self.n_features = n_features
        self.sensitive = sensitive
        self.beta = beta
        self.estimator = estimator
        self.steps = steps
        self.learning_rate = learning_rate
        self.weight_decay = weight_decay
        self.batch_size = batch_size
        self.missing = missing
        self.y_type = y_type
        self.layer = layer
        self.random_state = random_state
        self.progress = progress
        self.device = device

    def fit(self, X: Any, y: Any = None, *, given: Any = None) -> Self:
        """Train the weights. `given` holds further sensitive columns that are not part of X."""
        check_number("threshold", self.threshold, at_least=0)
        for name in ("max_features", "n_features"):
            if getattr(self, name) is not None:
                check_count(name, getattr(self, name))
        if self.max_features and self.n_features:
            raise InputError("give max_features or n_features, not both")
        data, _, model, along = self._fit_map(X, y, given, self.missing, self._new_weights)
        sizes = np.zeros((1 + len(along), self.n_features_in_))
        sizes[:, model.columns] = [each.sizes() for each in (model, *along)]
        self.weights_, self._names = sizes[0], data.problem.features.source.names
        if along:
            self.path_ = replace(self.path_, weights=sizes[1:])
        self._set_support(model.columns[self._kept(model)])
        return self

    def _new_weights(self, owners: Indices) -> _ColumnWeights:
        if (self.n_features or 0) > (n_columns := len(np.unique(owners))):
            raise InputError(
                f"can't select {self.n_features} columns: X has {n_columns} feature(s) that vary "
                "and are not sensitive"
            )
        return _ColumnWeights(owners)

    def _kept(self, model: _ColumnWeights) -> Indices:
        large = np.where(model.sizes() > self.threshold, model.sizes(), 0)
        order = np.lexsort((-model.lifetime.cpu().numpy(), -large))
        return order[: self.n_features or np.count_nonzero(large)][: self.max_features]

    def _features(self, model: Any, x: torch.Tensor) -> torch.Tensor:
        places = model.places.cpu().numpy()
        kept = np.flatnonzero(np.isin(places, self._kept(model)))
        return torch.as_tensor(x * model.shares)[:, kept]

    def plot(self) -> Any:
        """Draw the weights and the held-out error along the path; return the matplotlib figure."""
        path = self._fitted_path()
        assert path.weights is not None
        figure, ((left, right),) = new_figure(1, 2, size=(10, 4))
        names = self._names
        order = np.lexsort((-path.weights.sum(0), -self.weights_, ~self.support_))[:_MOST_DRAWN]
        for place, column in enumerate(order):
            style: dict[str, Any] = {"color": "0.8", "zorder": 0}
            if self.support_[column]:
                name = plot_text(f"x{column}" if names is None else names[column])
                style = {"label": name} if place < _MOST_NAMED else {"color": "0.4"}
            left.plot(path.decays, path.weights[:, column], **style)
        path.mark(left, "weight")
        path.draw_errors(right)
        return figure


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
    y_type, layer, random_state, progress, device
        As in `DifFOCISelector`.

    Attributes
    ----------
    network_ : torch.nn.Module
        Takes the standardised `columns_`. A factor's column is there for each of its indicators.
    weight_decay_, path_
        As in `DifFOCISelector`.
    """

    _USUAL_DECAY = 0.005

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
        weight_decay: float | str = 0.005,
        batch_size: int | None = 512,
        y_type: str = "auto",
        layer: str | None = None,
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
        self.layer = layer
        self.random_state = random_state
        self.progress = progress
        self.device = device

    def fit(self, X: Any, y: Any = None, *, given: Any = None) -> Self:
        """Train the network. `given` holds further sensitive columns that are not part of X."""
        widths = [check_count("hidden", width) for width in self.hidden]
        self._n_features_out = check_count("n_components", self.n_components)
        data, inputs, network, _ = self._fit_map(
            X, y, given, "auto", lambda owners: mlp([len(owners), *widths, self._n_features_out])
        )
        # In float64, a row's features don't depend on which rows come with it.
        self.network_ = network.double()
        data.keep_inputs(self, inputs)
        return self

    def __setstate__(self, state: dict[str, Any]) -> None:
        super().__setstate__(_stored.network_state(_stored.with_added_attributes(self, state)))

    def transform(self, X: Any) -> Array:
        check_is_fitted(self)
        return np.asarray(self.network_(standardised(self, X)))

    def plot(self) -> Any:
        """Draw the held-out error along the path, and return the matplotlib figure."""
        path = self._fitted_path()
        figure, axes = new_figure()
        path.draw_errors(axes[0, 0])
        return figure

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = tags.input_tags.allow_nan = True
        return tags
