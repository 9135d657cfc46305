"""The concrete autoencoder as a selector, and the exchanges that refine its choice."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
from sklearn.utils.validation import check_is_fitted

from ranksieve import _stored
from ranksieve._checks import (
    InputError,
    check_choice,
    check_count,
    check_flag,
    check_number,
    seed_from,
    warn,
)
from ranksieve._types import Array, Indices, Seed
from ranksieve.data.memory import as_source
from ranksieve.data.views import WithoutCodes
from ranksieve.execution.progress import Progress, Report, reporting
from ranksieve.nn.concrete import ConcreteAutoencoder, ConcreteLayer
from ranksieve.nn.networks import mlp
from ranksieve.nn.training import seeded, train
from ranksieve.selectors.base import Selector
from ranksieve.selectors.inputs import input_values
from ranksieve.selectors.training_data import Task, TrainingData, check_training, training_data

import torch  # isort: skip (after ranksieve.nn, whose error says how to install it)


from torch import Tensor

_CHECK_EVERY = 50
_UNSETTLED_BELOW = 0.5


@dataclass(frozen=True)
class Convergence:
    """How training ended."""

    #: The mean, over the k choices, of the top feature's probability.
    top_probability: float
    #: Whether that reached `tol`, which stops training early.
    converged: bool
    steps: int
    #: Choices that wanted a feature already taken, and were assigned another.
    n_reassigned: int


class ConcreteSelector(Selector):
    """Select exactly `n_features` distinct columns from which X, or y, is best recovered.

    Parameters
    ----------
    n_features : int
    supervised : bool or None
        Whether to predict y rather than reconstruct X. By default, if `fit` is given a y.
    refine : bool
        After training, exchange columns while that lowers a linear model's error. A column stays
        if the decoder's nonlinear use of it is worth more than the exchange.
    loss : {"mse", "bce"}
        For reconstruction: squared error in X's own units, so columns that vary more count more, or
        binary cross-entropy for X in [0, 1]. A y has squared error, or cross-entropy if nominal.
    decoder : {"auto", "linear", "mlp"} or callable
        "auto" is linear for X and an MLP for y. A function `(n_features, n_outputs) -> nn.Module`
        makes your own.
    steps, learning_rate, batch_size
        For Adam.
    start_temperature, end_temperature : float
        The temperature falls geometrically between these over `steps`.
    entropy_penalty : float
        Weighs a term that pushes each choice towards one feature.
    tol : float or None
        Stop once the mean top probability reaches this.
    missing, y_type, layer, random_state, progress, device
        As in `ranksieve.foci`.

    Attributes
    ----------
    convergence_ : Convergence
    probabilities_ : ndarray
        For each selected column, the probability that its choice gave it; 0 for the others.
    n_exchanged_ : int
        How many of the selected columns came from `refine`.
    decoder_ : torch.nn.Module
        Refitted on the selected columns, standardised. Of a factor it takes one level's indicator.
    """

    def __init__(
        self,
        n_features: int,
        *,
        supervised: bool | None = None,
        refine: bool = False,
        loss: str = "mse",
        decoder: str | Callable[[int, int], torch.nn.Module] = "auto",
        steps: int = 5000,
        learning_rate: float = 0.003,
        batch_size: int | None = 128,
        start_temperature: float = 10.0,
        end_temperature: float = 0.1,
        entropy_penalty: float = 0.0,
        tol: float | None = 0.99,
        missing: str = "auto",
        y_type: str = "auto",
        layer: str | None = None,
        random_state: Seed = 0,
        progress: Report | bool | None = None,
        device: Any = "cpu",
    ) -> None:
        self.n_features = n_features
        self.supervised = supervised
        self.refine = refine
        self.loss = loss
        self.decoder = decoder
        self.steps = steps
        self.learning_rate = learning_rate
        self.batch_size = batch_size
        self.start_temperature = start_temperature
        self.end_temperature = end_temperature
        self.entropy_penalty = entropy_penalty
        self.tol = tol
        self.missing = missing
        self.y_type = y_type
        self.layer = layer
        self.random_state = random_state
        self.progress = progress
        self.device = device

    def fit(self, X: Any, y: Any = None) -> Self:
        k = check_count("n_features", self.n_features)
        check_training(self)
        check_flag("refine", self.refine)
        check_choice("loss", self.loss, ("mse", "bce"))
        check_number("entropy_penalty", self.entropy_penalty, at_least=0)
        if self.tol is not None:
            check_number("tol", self.tol, above=0, at_most=1)
        if not callable(self.decoder):
            check_choice("decoder", self.decoder, ("auto", "linear", "mlp"))
        supervised = (
            y is not None if self.supervised is None else check_flag("supervised", self.supervised)
        )
        seed = seed_from(self.random_state)

        with seeded(seed, self.device), reporting(self.progress, "updates") as report:
            data = training_data(
                self,
                X,
                y,
                y_type=self.y_type,
                missing=self.missing,
                seed=seed,
                supervised=supervised,
            )
            if k > self.n_features_in_:
                raise InputError(
                    f"can't select {k} columns: X has {self.n_features_in_} feature(s)"
                )
            self._task = task = data.task() if supervised else data.reconstruction(self.loss)
            n_choices = min(k, len(np.unique(data.columns)))
            model = ConcreteAutoencoder(
                len(data.columns),
                n_choices,
                self._new_decoder(n_choices, task.n_outputs, supervised),
                anneal_steps=self.steps,
                start_temperature=self.start_temperature,
                end_temperature=self.end_temperature,
            )
            self._anneal(
                model.to(self.device), data.x.to(self.device), task.to(self.device), report
            )
            model.cpu()
            trained = _of_distinct_columns(model.selector, data.columns)
            self._refit(model.decoder, data.x[:, trained], task)
            chosen = self._refined(data, trained, task) if self.refine else trained
            self.n_exchanged_ = int(torch.isin(chosen, trained, invert=True).sum())
            if not torch.equal(chosen, trained):
                self._refit(model.decoder.train().requires_grad_(), data.x[:, chosen], task)
            self._keep(model, chosen.numpy(), data, k)
        self._task = task.of_rows(torch.arange(0))
        return self

    def _new_decoder(self, k: int, n_outputs: int, supervised: bool) -> torch.nn.Module:
        if callable(self.decoder):
            return self.decoder(k, n_outputs)
        if self.decoder == "linear" or (self.decoder == "auto" and not supervised):
            return torch.nn.Linear(k, n_outputs)
        return mlp([k, 128, 128, n_outputs])

    def _anneal(
        self, model: ConcreteAutoencoder, x: torch.Tensor, task: Task, report: Report
    ) -> None:
        layer = model.selector
        tol = np.inf if self.tol is None else self.tol

        def loss_of(rows: torch.Tensor) -> torch.Tensor:
            loss = task.loss(model(x[rows]), rows)
            return loss + self.entropy_penalty * layer.entropy() if self.entropy_penalty else loss

        def is_done(step: int) -> bool:
            report(Progress(1, step, self.steps))
            return step % _CHECK_EVERY == 0 and layer.convergence() >= tol

        optimizer = torch.optim.Adam(model.parameters(), self.learning_rate, fused=True)
        self.loss_curve_ = train(optimizer, loss_of, len(x), self.steps, self.batch_size, is_done)
        self.convergence_ = _report_on(layer, tol, len(self.loss_curve_))

    def _refined(self, data: TrainingData, chosen: torch.Tensor, task: Task) -> torch.Tensor:
        x, owners = data.x, torch.tensor(data.columns)
        if isinstance(self.decoder_, torch.nn.Linear):
            return exchanged(x, task.as_matrix(), chosen, owners=owners)
        part, costs = nonlinear_part(lambda rows: task.expected(self.decoder_(rows)), x[:, chosen])
        return exchanged(x, task.as_matrix() - part, chosen, costs, owners)

    def _keep(
        self, model: ConcreteAutoencoder, chosen: Indices, data: TrainingData, k: int
    ) -> None:
        columns = data.columns[chosen]
        # Constant columns make up the number only when too few vary.
        spare = np.setdiff1d(np.arange(self.n_features_in_), data.columns)[: k - len(columns)]
        self._set_support(np.r_[columns, spare])
        self.probabilities_ = np.zeros(self.n_features_in_)
        probabilities = model.selector.logits.detach().softmax(1).numpy()
        self.probabilities_[columns] = probabilities[np.arange(len(chosen)), chosen]
        places = np.searchsorted(self.get_support(indices=True), columns).tolist()
        # These are the inputs of what `transform` gives, and not of X.
        self._inputs = [
            replace(data.inputs[k], column=p) for k, p in zip(chosen, places, strict=True)
        ]
        self._codes = {code: applies[self.support_] for code, applies in data.codes.items()}
        self._mean, self._weights = data.mean[chosen], data.weights[chosen]

    def _refit(self, decoder: torch.nn.Module, x: torch.Tensor, task: Task) -> None:
        """Until now the decoder has seen only mixtures of columns."""
        if isinstance(decoder, torch.nn.Linear) and task.kind == "mse" and decoder.bias is not None:
            design = np.column_stack([x.numpy(), np.ones(len(x))])
            solution = torch.tensor(
                np.linalg.lstsq(design, task.targets.numpy(), rcond=1e-6)[0]
            ).float()
            decoder.weight.data, decoder.bias.data = solution[:-1].T.contiguous(), solution[-1]
        else:
            optimizer = torch.optim.Adam(decoder.parameters(), self.learning_rate)
            steps = self.steps // 6 + 1
            train(
                optimizer,
                lambda rows: task.loss(decoder(x[rows]), rows),
                len(x),
                steps,
                self.batch_size,
            )
        self.decoder_ = decoder.eval().requires_grad_(False)

    def __setstate__(self, state: dict[str, Any]) -> None:
        super().__setstate__(_stored.network_state(state))

    def reconstruct(self, selected: Any) -> Array:
        """From the selected columns alone, as `transform` gives them: X, or if supervised, y.

        A nominal y comes back as probabilities, for the classes in sorted order.
        """
        check_is_fitted(self)
        selected = as_source(selected, "selected")
        if selected.shape[1] != self.support_.sum():
            raise InputError(
                f"reconstruct takes the {self.support_.sum()} selected columns; got "
                f"{selected.shape[1]}"
            )
        values = input_values(WithoutCodes(selected, self._codes), self._inputs, "selected")
        standardised = np.nan_to_num((values - self._mean) * self._weights)
        return self._task.decode(self.decoder_(torch.tensor(standardised, dtype=torch.float32)))


def _of_distinct_columns(layer: ConcreteLayer, owners: Indices) -> torch.Tensor:
    """Return each choice's input. One whose column is taken gets its best input of another."""
    chosen = layer.indices()
    for slot in range(len(chosen)):
        if owners[chosen[slot]] in owners[chosen[:slot].numpy()]:
            is_taken = torch.tensor(np.isin(owners, owners[chosen.numpy()]))
            chosen[slot] = layer.logits[slot].detach().masked_fill(is_taken, -np.inf).argmax()
    return chosen


def _report_on(layer: ConcreteLayer, tol: float, steps: int) -> Convergence:
    top = layer.convergence()
    n_reassigned = int((layer.indices() != layer.logits.argmax(1)).sum())
    if top < _UNSETTLED_BELOW:
        warn(
            f"the selection has not settled (mean top probability {top:.2f}), so some columns may "
            "be arbitrary; train for more steps, set entropy_penalty, or select fewer"
        )
    return Convergence(top, top >= tol, steps, n_reassigned)


_MOST_SWEEPS = 10
# As shares of a column's and of the targets' sum of squares.
_RIDGE, _LEAST_GAIN = 1e-8, 1e-6
_MOST_PROBED_ROWS = 2000


def exchanged(
    x: Tensor,
    targets: Tensor,
    chosen: Tensor,
    costs: Tensor | None = None,
    owners: Tensor | None = None,
) -> Tensor:
    """Replace each chosen column in turn by the one that most lowers the linear residual.

    `x` is standardised. `costs` is what else giving up each first choice would add to the
    residual's mean square. No matrix is formed that is larger than x or the targets. Inputs with
    the same `owners` are of one column of the table, so only one of them is chosen.
    """
    x, targets, chosen = x.double(), targets.double() - targets.mean(0), chosen.clone()
    if targets.shape[1] > len(targets):
        targets = torch.linalg.qr(targets.T, mode="r")[1].T
    costs = x.new_zeros(len(chosen)) if costs is None else len(x) * costs.double()
    sizes, with_targets = x.square().sum(0), targets.T @ x
    least_gain, with_chosen = _LEAST_GAIN * targets.square().sum(), x[:, chosen].T @ x
    n_unchanged = 0
    for turn in range(_MOST_SWEEPS * len(chosen)):
        if n_unchanged == 0:
            inverse = torch.linalg.inv(with_chosen[:, chosen] + _RIDGE * sizes[chosen].diag())
            slopes = inverse @ with_chosen
            left = sizes - (with_chosen * slopes).sum(0)
            unexplained = with_targets - with_targets[:, chosen] @ slopes
            squares = unexplained.square().sum(0)
        # Taking a column out gives back one direction, to the columns and to the targets.
        slot = turn % len(chosen)
        to_columns = slopes[slot] / inverse[slot, slot].sqrt()
        to_targets = with_targets[:, chosen] @ inverse[slot] / inverse[slot, slot].sqrt()
        gains = (
            squares
            + 2 * to_columns * (to_targets @ unexplained)
            + to_columns.square() * to_targets.square().sum()
        ) / (left + to_columns.square() + 100 * _RIDGE * sizes)
        to_beat = gains[chosen[slot]] + costs[slot] + least_gain
        gains[chosen] = -np.inf
        if owners is not None:
            others = torch.cat([chosen[:slot], chosen[slot + 1 :]])
            gains[torch.isin(owners, owners[others])] = -np.inf
        n_unchanged += 1
        if gains.max() > to_beat:
            chosen[slot], costs[slot], n_unchanged = gains.argmax(), 0, 0
            with_chosen[slot] = x[:, chosen[slot]] @ x
        elif n_unchanged == len(chosen):
            break
    return chosen


def nonlinear_part(predict: Callable[[Tensor], Tensor], selected: Tensor) -> tuple[Tensor, Tensor]:
    """What no linear model gives of `predict(selected)`, and each column's share of its square."""
    design = torch.cat([selected, torch.ones_like(selected[:, :1])], 1).double()
    slopes = (torch.linalg.pinv(design) @ predict(selected).double()).float()

    def beyond_linear(rows: Tensor) -> Tensor:
        return predict(rows).sub(rows @ slopes[:-1] + slopes[-1])

    probed = selected[torch.randperm(len(selected))[:_MOST_PROBED_ROWS]]
    before, costs = beyond_linear(probed), []
    for column in range(probed.shape[1]):
        shuffled = probed.clone()
        shuffled[:, column] = probed[:, column].roll(1)
        costs.append((beyond_linear(shuffled) - before).square().sum(1).mean() / 2)
    return beyond_linear(selected), torch.stack(costs)
