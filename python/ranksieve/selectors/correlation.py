"""Correlated columns, which pass a feature's signal on to its null neighbours."""

import torch
from torch import Tensor

from ranksieve._checks import InputError, warn

# About that of a chain of columns with correlation 0.22.
_TOLERATED_OVERLAP = 0.1


def warn_if_correlated(x: Tensor) -> None:
    """`x` is standardised."""
    n, p = x.shape
    gram = (x.T @ x if p <= n else x @ x.T).double() / (n - 1)
    # A column's summed squared correlation with the others, beyond what sampling gives.
    overlap = gram.square().sum().item() / p - 1 - (p - 1) / (n - 1)
    if overlap > _TOLERATED_OVERLAP + 8 / n:
        remedy = "use whiten=True (--whiten)" if n > p else "prune them to fewer than the rows"
        warn(
            "the columns are too correlated for the FDR guarantee (a column's squared correlations "
            f"sum to {overlap:.2f} beyond chance); {remedy}"
        )


def whitening(x: Tensor) -> Tensor:
    """The symmetric matrix that decorrelates the standardised `x`."""
    n, p = x.shape
    if n <= p:
        raise InputError(f"whiten needs more rows than columns; got {n:,} rows and {p:,} columns")
    variances, axes = torch.linalg.eigh(x.double().T @ x.double() / (n - 1))
    if variances[0] < 1e-9 * variances[-1]:
        raise InputError(
            "whiten needs independent columns, but some are linear in the others; remove those"
        )
    return torch.as_tensor((axes * variances.rsqrt()) @ axes.T).float()
