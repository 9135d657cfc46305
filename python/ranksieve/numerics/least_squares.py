"""Least squares on covariates. Columns are the rows of an array, one value per person."""

from collections.abc import Iterator

import numpy as np

from ranksieve._types import Floats, Mask

# A column is collinear when the others leave less than this share of its variance.
_LEAST_SHARE_LEFT = 1e-9
# A whitening's error is a rounding times the products' condition. Up to this, one is enough.
_WELL_CONDITIONED = 1e4
_PEOPLE_IN_CACHE = 2048
#: With more covariates than this, work that takes their number squared is done sparingly.
WIDE = 64


def adjusted(columns: Floats, basis: Floats) -> Floats:
    """The residuals on a constant and on a basis from `orthonormal`."""
    centred = columns - columns.mean(axis=-1, keepdims=True)
    if len(basis):
        effects = centred @ basis.T
        for some in _runs(basis.shape[1]):
            centred[..., some] -= effects @ basis[:, some]
    return np.asarray(centred)


def adjusted_among_called(columns: Floats, basis: Floats) -> Floats:
    """As `adjusted`, with each row fitted where it is not NaN, and 0 where it is."""
    out, n = adjusted(np.nan_to_num(columns), basis), basis.shape[1]
    for row, is_missing in zip(out, np.isnan(columns), strict=True):
        if len(gaps := np.flatnonzero(is_missing)):
            left_out = np.vstack([np.full(len(gaps), n**-0.5), basis[:, gaps]])
            products = np.eye(len(left_out)) - left_out @ left_out.T
            step = np.linalg.lstsq(products, left_out @ row[gaps], rcond=_LEAST_SHARE_LEFT)[0]
            row += step[0] * n**-0.5 + step[1:] @ basis
            row[gaps] = 0
    return out


def least_squares(products: Floats, scores: Floats, total: float, df: int) -> Floats:
    """Coefficients and standard errors, from X'X, X'y, y'y and y's degrees of freedom."""
    inverse = np.linalg.pinv(products, hermitian=True)
    variance = max(total - float(scores @ inverse @ scores), 1e-12 * total) / max(
        df - len(scores), 1
    )
    return np.array([inverse @ scores, np.sqrt(variance * np.abs(np.diag(inverse)))])


def _runs(n_people: int) -> Iterator[slice]:
    return (slice(k, k + _PEOPLE_IN_CACHE) for k in range(0, n_people, _PEOPLE_IN_CACHE))


def orthonormal(columns: Floats, weights: Floats | None = None) -> tuple[Floats, Mask]:
    """A basis of the columns, orthogonal to a constant, and which of them add to those before."""
    means = columns.mean(axis=1) if weights is None else columns @ weights / weights.sum()
    basis, is_kept, condition = _whitened(columns - means[:, None], weights)
    if len(basis) > WIDE and condition <= _WELL_CONDITIONED:
        return basis, is_kept
    return _whitened(basis, weights)[0], is_kept  # once leaves errors of the condition's square


def extended(basis: Floats, columns: Floats) -> Floats:
    """The basis, followed by what the columns add to it."""
    n_old, out = len(basis), np.empty((len(basis) + len(columns), basis.shape[1]))
    out[:n_old] = basis
    centred = np.subtract(columns, columns.mean(axis=1, keepdims=True), out=out[n_old:])
    effects, products = centred @ basis.T, centred @ centred.T
    scales = np.diag(products)
    mix, is_kept = whitening(products - effects @ effects.T, scales)
    if not is_kept.all() or (mix**2 @ scales).sum() > _WELL_CONDITIONED:
        added = _whitened(adjusted(centred, basis), None, scales)[0]
        return np.concatenate([basis, _whitened(adjusted(added, basis), None)[0]])
    mix = np.hstack([-mix @ effects, mix])
    for some in _runs(basis.shape[1]):
        out[n_old:, some] = mix @ out[:, some]
    return out


def _whitened(
    columns: Floats, weights: Floats | None, scales: Floats | None = None
) -> tuple[Floats, Mask, float]:
    """With a bound on the condition of the products."""
    rooted = columns if weights is None else columns * np.sqrt(weights)
    products = rooted @ rooted.T
    mix, is_kept = whitening(products, scales := np.diag(products) if scales is None else scales)
    return mix[is_kept] @ columns, is_kept, float((mix**2 @ scales).sum())


def whitening(products: Floats, scales: Floats) -> tuple[Floats, Mask]:
    """Gram-Schmidt, done on the columns' products."""
    mix, is_kept = np.zeros_like(products), np.zeros(len(products), dtype=bool)
    for k in range(len(products)):
        overlaps = mix[:k] @ products[k]
        left = products[k, k] - overlaps @ overlaps
        if left > _LEAST_SHARE_LEFT * scales[k]:
            is_kept[k], mix[k] = True, -overlaps @ mix[:k]
            mix[k, k] = 1
            mix[k] /= np.sqrt(left)
    return mix, is_kept
