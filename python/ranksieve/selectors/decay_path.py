"""Choosing difFOCI's weight decay on held-out rows, along a warm-started path."""

import copy
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any, Generic, TypeVar

import numpy as np
import torch
from torch import Tensor, nn

from ranksieve._checks import InputError
from ranksieve._types import Array, Floats

Model = TypeVar("Model", bound=nn.Module)

# The path rises, because a weight that a strong decay has killed never comes back.
_FACTORS = 2.0 ** np.arange(-2, 6)
_N_FOLDS, _ONE_FOLD_FROM = 3, 1500
_JUDGE_ROWS, _JUDGE_RIDGES = 600, (0.03, 0.3, 1.0, 5.0)
# Losing a useful column costs more than keeping a useless one, so a near tie goes to less decay.
_NEAR_TIE = 1.05


@dataclass(frozen=True)
class DecayPath:
    """What `weight_decay="auto"` tried."""

    decays: Floats
    #: The share of the variance of y's ranks, or classes, that was missed on held-out rows.
    errors: Floats
    #: For a selector, the size of every column's weight at each decay.
    weights: Floats | None = None

    @property
    def best(self) -> int:
        return int(np.argmax(self.errors <= _NEAR_TIE * self.errors.min()))

    def draw_errors(self, axes: Any) -> None:
        axes.plot(self.decays, self.errors, "o-", color="0.3")
        self.mark(axes, "held-out error")

    def mark(self, axes: Any, ylabel: str) -> None:
        axes.axvline(self.decays[self.best], color="C3", linestyle=":", label="chosen")
        axes.set(xscale="log", xlabel="weight decay", ylabel=ylabel)
        axes.legend(fontsize="small")


@dataclass(frozen=True)
class PathSearch(Generic[Model]):
    new_model: Callable[[], Model]
    #: Trains a model on some rows, at a decay, for some steps.
    advance: Callable[[Model, Tensor, float, int], None]
    #: What a model makes of some rows.
    features: Callable[[Model, Tensor], Tensor]
    #: Ranks, or class codes.
    y: Array
    nominal: bool
    steps: int

    @property
    def total_steps(self) -> int:
        return sum(self._stages) * (1 + self._n_folds)

    @property
    def _stages(self) -> list[int]:
        return [-(-self.steps // 4)] + [-(-self.steps // 9)] * (len(_FACTORS) - 1)

    @property
    def _n_folds(self) -> int:
        return _N_FOLDS if len(self.y) < _ONE_FOLD_FROM else 1

    def run(self, usual_decay: float) -> tuple[DecayPath, list[Model]]:
        """The path, and at each of its decays a model trained on all the rows."""
        n, decays = len(self.y), usual_decay * _FACTORS
        if n < 2 * _N_FOLDS:
            raise InputError(f"weight_decay='auto' needs at least {2 * _N_FOLDS} rows; got {n}")
        # Dealing the rows out in y's order gives every fold each class.
        shuffled = torch.randperm(n)
        folds = torch.empty(n, dtype=torch.long)
        folds[torch.tensor(self.y)[shuffled].argsort(stable=True)] = torch.arange(n) % _N_FOLDS
        errors = torch.zeros(len(decays), len(_JUDGE_RIDGES))
        for fold in range(self._n_folds):
            own, others = shuffled[folds != fold], shuffled[folds == fold]
            known, unseen = own[:_JUDGE_ROWS], others[: 2 * _JUDGE_ROWS]
            targets = self._targets(torch.cat([known, unseen]))
            for stage, model in enumerate(self._walk(own, decays)):
                with torch.no_grad():
                    features = self.features(model, torch.cat([known, unseen])).cpu()
                errors[stage] += _kernel_ridge_errors(features, targets, len(known))
        models = [copy.deepcopy(model) for model in self._walk(torch.arange(n), decays)]
        return DecayPath(decays, errors.amin(1).double().numpy() / self._n_folds), models

    def _walk(self, rows: Tensor, decays: Floats) -> Iterator[Model]:
        model = self.new_model()
        for decay, steps in zip(decays.tolist(), self._stages, strict=True):
            self.advance(model, rows, decay, steps)
            yield model

    def _targets(self, rows: Tensor) -> Tensor:
        """Centred, with a total variance of 1."""
        y = torch.tensor(self.y)[rows, None]
        wide = (y == y.unique()).double() if self.nominal else y.double()
        wide = wide - wide.mean(0)
        return (wide / wide.square().mean(0).sum().sqrt().clamp(min=1e-12)).float()


def _kernel_ridge_errors(features: Tensor, targets: Tensor, n_known: int) -> Tensor:
    """The coefficient itself would be a poor judge: one neighbour's noise favours few features."""
    squares = torch.cdist(features, features[:n_known]).square()
    kernel = torch.exp(-squares / squares.mean().clamp(min=1e-12))
    errors = []
    for ridge in _JUDGE_RIDGES:
        system = kernel[:n_known] + ridge * torch.eye(n_known)
        predicted = kernel[n_known:] @ torch.linalg.solve(system, targets[:n_known])
        errors.append((predicted - targets[n_known:]).square().sum(1).mean())
    return torch.stack(errors)
