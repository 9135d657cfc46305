"""Improving a set of columns by exchanging one at a time."""

from collections.abc import Callable

import numpy as np
import torch
from torch import Tensor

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
