"""A classifier for one operating point, trained by implicit constrained optimisation."""

import copy
from collections.abc import Callable, Sequence
from typing import Any, Self

import numpy as np
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import check_is_fitted, column_or_1d

from ranksieve import _stored, metrics
from ranksieve._checks import InputError, check_count, check_number, listing, seed_from, warn
from ranksieve._types import Array, Floats, Seed
from ranksieve.data.memory import as_column
from ranksieve.data.pairing import Pairing
from ranksieve.nn.networks import mlp
from ranksieve.nn.rate_losses import FNRAtFPRLoss, PrecisionAtRecallLoss
from ranksieve.nn.training import seeded, train
from ranksieve.selectors.base import require_target
from ranksieve.selectors.training_data import check_training, standardised, training_data

import torch  # isort: skip (after ranksieve.nn, whose error says how to install it)


class RateClassifier(ClassifierMixin, BaseEstimator):  # type: ignore[misc]
    """Find most positives at a false positive rate, or be most precise at a recall.

    It trains by cross-entropy and then for the rate, and keeps whichever model is better on
    validation rows. Those rows also set the threshold.

    Parameters
    ----------
    fpr, recall : float
        Give one. With neither, `fpr` is 0.05.
    pos_label : optional
        The class to find; by default the last in sorted order.
    hidden : sequence of int
        The widths of hidden ReLU layers. The default is a linear model.
    validation_fraction : float
        The share of each class that is held out.
    steps, learning_rate, weight_decay, batch_size
        For Adam, in each of the two stages. None takes all rows.
    random_state, device
        As in `ranksieve.foci`.

    Attributes
    ----------
    classes_ : ndarray
    threshold_ : float
        On the output of `network_`, which takes the standardised `columns_`.
    validation_ : dict
        The "fpr", "recall" and "precision" at that threshold. They are a little optimistic.
    objective_ : {"rate", "cross-entropy"}
        Which model was kept.
    """

    def __init__(
        self,
        *,
        fpr: float | None = None,
        recall: float | None = None,
        pos_label: Any = None,
        hidden: Sequence[int] = (),
        validation_fraction: float = 0.25,
        steps: int = 300,
        learning_rate: float = 0.03,
        weight_decay: float = 1e-5,
        batch_size: int | None = 8192,
        random_state: Seed = 0,
        device: Any = "cpu",
    ) -> None:
        self.fpr = fpr
        self.recall = recall
        self.pos_label = pos_label
        self.hidden = hidden
        self.validation_fraction = validation_fraction
        self.steps = steps
        self.learning_rate = learning_rate
        self.weight_decay = weight_decay
        self.batch_size = batch_size
        self.random_state = random_state
        self.device = device

    def fit(self, X: Any, y: Any = None) -> Self:
        check_training(self)
        check_number("validation_fraction", self.validation_fraction, above=0, below=1)
        check_number("weight_decay", self.weight_decay, at_least=0)
        widths = [check_count("hidden", width) for width in self.hidden]
        if self.fpr is not None and self.recall is not None:
            raise InputError("give fpr or recall, not both")
        rate_loss = (
            FNRAtFPRLoss(self._fpr, gather="local")
            if self.recall is None
            else PrecisionAtRecallLoss(self.recall, gather="local")
        )
        seed, labels = seed_from(self.random_state), self._labels(Pairing(X, "X")(y, "y"))
        data = training_data(self, X, labels, y_type="nominal", missing="auto", seed=seed)
        data.keep_inputs(self, slice(None))
        labels = data.y.astype(bool)

        with seeded(seed, self.device):
            is_held = self._validation_rows(labels)
            x, truth = data.x[~is_held].to(self.device), torch.tensor(labels[~is_held]).float()
            model, models = mlp([x.shape[1], *widths, 1]).to(self.device), {}
            losses = {"cross-entropy": torch.nn.BCEWithLogitsLoss(), "rate": rate_loss}
            for name, loss in losses.items():
                self._train(model, loss, x, truth.to(self.device))
                # In float64, a row's score doesn't depend on which rows come with it.
                models[name] = copy.deepcopy(model).cpu().double().requires_grad_(False)
        scores = {k: m(data.x[is_held].double())[:, 0].numpy() for k, m in models.items()}
        self.objective_ = min(
            reversed(scores), key=lambda k: self._error(scores[k], labels[is_held])
        )
        self.network_ = models[self.objective_]
        self._set_threshold(scores[self.objective_], labels[is_held])
        return self

    @property
    def _fpr(self) -> float:
        return 0.05 if self.fpr is None else self.fpr

    def _labels(self, y: Any) -> Array:
        """Set the classes. Return 1 for the one to find, 0 for the other and NaN for missing."""
        require_target(self, y)
        given = column_or_1d(y, warn=True)
        column = as_column(given, "y", as_labels=True)
        is_known = ~np.isnan(column.values)
        if column.is_factor:
            levels = [str(level) for level in column.type.levels]
            known = np.array(levels, given.dtype)[column.values[is_known].astype(int)]
        else:
            known = given[is_known] if given.dtype != object else column.values[is_known]
        check_classification_targets(known)
        self.classes_ = np.unique(known)
        classes = self.classes_.tolist()
        if len(classes) != 2:
            raise InputError(
                f"Only binary classification is supported. y has {len(classes)} class(es): "
                f"{listing(list(map(str, classes)))}"
            )
        if self.pos_label is not None and self.pos_label not in classes:
            raise InputError(f"pos_label is {self.pos_label!r}, but the classes are {classes}")
        self._positive = 1 if self.pos_label is None else classes.index(self.pos_label)
        labels = np.full(len(given), np.nan)
        labels[is_known] = known == self.classes_[self._positive]
        return labels

    def _validation_rows(self, labels: Array) -> Array:
        is_held = np.zeros(len(labels), bool)
        for label in (False, True):
            rows = np.flatnonzero(labels == label)
            if len(rows) < 2:
                raise InputError("each class needs 2 samples: to train on, and to validate")
            count = np.clip(round(self.validation_fraction * len(rows)), 1, len(rows) - 1)
            is_held[rows[torch.randperm(len(rows))[:count].numpy()]] = True
        return is_held

    def _train(
        self, model: torch.nn.Module, loss: Callable[..., Any], x: torch.Tensor, y: torch.Tensor
    ) -> None:
        optimizer = torch.optim.Adam(
            model.parameters(), self.learning_rate, weight_decay=self.weight_decay
        )
        train(
            optimizer, lambda r: loss(model(x[r])[:, 0], y[r]), len(x), self.steps, self.batch_size
        )

    def _error(self, scores: Floats, labels: Array) -> float:
        if self.recall is None:
            return float(metrics.fnr_at_fpr(scores, labels, self._fpr))
        return float(1 - metrics.precision_at_recall(scores, labels, self.recall))

    def _set_threshold(self, scores: Floats, labels: Array) -> None:
        if self.recall is None:
            self.threshold_ = metrics.threshold_at_fpr(scores, labels, self._fpr)
            count, errors, kind = (~labels).sum(), self._fpr, "negatives"
        else:
            self.threshold_ = metrics.threshold_at_recall(scores, labels, self.recall)
            count, errors, kind = labels.sum(), 1 - self.recall, "positives"
        if count * errors < 1 - 1e-9:
            warn(
                f"the {count} {kind} held out can't show a rate of {errors:g}, so expect one "
                f"near {1 / (count + 1):.2g}; give more rows, or raise validation_fraction"
            )
        found = scores >= self.threshold_
        self.validation_ = {
            "fpr": float(found[~labels].mean()),
            "recall": float(found[labels].mean()),
            "precision": float(labels[found].mean()) if found.any() else np.nan,
        }

    def __setstate__(self, state: dict[str, Any]) -> None:
        super().__setstate__(_stored.network_state(state))

    def decision_function(self, X: Any) -> Floats:
        """The score less the threshold, signed so that above 0 means `classes_[1]`."""
        check_is_fitted(self)
        scores = self.network_(standardised(self, X))[:, 0].numpy()
        margins = scores - np.nextafter(self.threshold_, -np.inf)
        return np.asarray(margins if self._positive else self.threshold_ - scores)

    def predict(self, X: Any) -> Array:
        is_second = self.decision_function(X) > 0
        return np.asarray(self.classes_[is_second.astype(int)])

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = tags.input_tags.allow_nan = True
        tags.classifier_tags.multi_class = False
        return tags
