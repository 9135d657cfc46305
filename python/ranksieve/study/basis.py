"""Least squares on covariates. Columns are the rows of an array, one value per person."""

import numpy as np

from ranksieve._types import Floats, Mask

# A column is collinear when the others leave less than this share of its variance.
_LEAST_SHARE_LEFT = 1e-9


def adjusted(columns: Floats, basis: Floats) -> Floats:
    """The residuals on a constant and on a basis from `orthonormal`."""
    centred = columns - columns.mean(axis=-1, keepdims=True)
    if len(basis):
        centred -= (centred @ basis.T) @ basis
    return np.asarray(centred)


def orthonormal(columns: Floats, weights: Floats | None = None) -> tuple[Floats, Mask]:
    """A basis of the columns, orthogonal to a constant, and which of them add to those before."""
    means = columns.mean(axis=1) if weights is None else columns @ weights / weights.sum()
    basis, is_kept = _whitened(columns - means[:, None], weights)
    return _whitened(basis, weights)[0], is_kept  # once leaves errors of the condition's square


def extended(basis: Floats, columns: Floats) -> Floats:
    """The basis, followed by what the columns add to it."""
    centred = columns - columns.mean(axis=1, keepdims=True)
    scales = np.einsum("ij,ij->i", centred, centred)
    added, _ = _whitened(adjusted(centred, basis), None, scales)
    return np.concatenate([basis, _whitened(adjusted(added, basis), None)[0]])


def _whitened(
    columns: Floats, weights: Floats | None, scales: Floats | None = None
) -> tuple[Floats, Mask]:
    """Gram-Schmidt, done on the columns' products."""
    products = (columns if weights is None else columns * weights) @ columns.T
    scales = np.diag(products) if scales is None else scales
    mix, is_kept = np.zeros_like(products), np.zeros(len(columns), dtype=bool)
    for k in range(len(columns)):
        overlaps = mix[:k] @ products[k]
        left = products[k, k] - overlaps @ overlaps
        if left > _LEAST_SHARE_LEFT * scales[k]:
            is_kept[k], mix[k] = True, -overlaps @ mix[:k]
            mix[k, k] = 1
            mix[k] /= np.sqrt(left)
    return mix[is_kept] @ columns, is_kept
