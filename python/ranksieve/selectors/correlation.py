"""Columns that pass a feature's signal on to null ones: correlated, or far from Gaussian."""

import torch
from torch import Tensor

from ranksieve._checks import InputError, warn

# About that of a chain of columns with correlation 0.22.
_TOLERATED_OVERLAP = 0.1


def excess_overlap(x: Tensor) -> float:
    """A standardised column's summed squared correlation with the others, or 0 if tolerable."""
    n, p = x.shape
    gram = (x.T @ x if p <= n else x @ x.T).double() / (n - 1)
    overlap = gram.square().sum().item() / p - 1 - (p - 1) / (n - 1)
    return overlap if overlap > _TOLERATED_OVERLAP + 8 / n else 0.0


def warn_if_correlated(x: Tensor) -> None:
    if overlap := excess_overlap(x):
        other = ", or whiten=True (--whiten)" if x.shape[0] > x.shape[1] else ""
        warn(
            "the columns are too correlated for the FDR guarantee (a column's squared correlations "
            f"sum to {overlap:.2f} beyond chance); use groups='auto' (--groups auto){other}"
        )


def warn_if_far_from_gaussian(x: Tensor) -> None:
    """Such columns can depend on each other in ways that whitening doesn't remove."""
    chance = 3 * (6 / len(x)) ** 0.5
    is_far = ((x**3).mean(0).abs() > 1 + chance) | ((x**4).mean(0) < 1.5 - 2 * chance)
    if 4 * (count := int(is_far.sum())) >= x.shape[1]:
        warn(
            f"{count:,} of {x.shape[1]:,} columns are skewed or two-valued, and the FDR guarantee "
            "is for nearly Gaussian ones; use confirm=True (--confirm), or the sieve"
        )


def whitening_if_possible(x: Tensor) -> Tensor | None:
    """The symmetric matrix that decorrelates the standardised `x`."""
    n, p = x.shape
    if n <= p:
        return None
    variances, axes = torch.linalg.eigh(x.double().T @ x.double() / (n - 1))
    if variances[0] < 1e-9 * variances[-1]:
        return None
    return torch.as_tensor((axes * variances.rsqrt()) @ axes.T).float()


def whitening(x: Tensor) -> Tensor:
    n, p = x.shape
    if n <= p:
        raise InputError(
            f"whiten needs more rows than columns; got {n:,} rows and {p:,} columns. groups='auto' "
            "(--groups auto) doesn't"
        )
    if (found := whitening_if_possible(x)) is None:
        raise InputError(
            "whiten needs independent columns, but some are linear in the others; remove those"
        )
    return found
