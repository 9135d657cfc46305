"""Whole numbers too large for float64 to keep apart."""

from collections.abc import Callable

import numpy as np

from ranksieve._types import Array, Floats, Mask

EXACT_IN_FLOAT64 = 2**53


def has_large_integers(values: Array) -> bool:
    if values.dtype.kind not in "iu" or values.itemsize < 8 or np.ma.count(values) == 0:
        return False
    return max(int(values.max()), -int(values.min())) > EXACT_IN_FLOAT64


def exact_floats(integers: Array, is_present: Mask | None = None) -> Floats:
    """A vector of integers, or of Python's, as floats in the same order, with NaN for missing.

    Where converting would round, the least is subtracted first, which changes no statistic. Values
    that still meet are moved apart by the least step.
    """
    present = np.ones(len(integers), bool) if is_present is None else is_present
    levels, level_of = np.unique(integers[present], return_inverse=True)
    exact, rounded = levels.astype(object), levels.astype(np.float64)
    if (rounded.astype(object) != exact).any():
        steps = np.arange(len(levels))
        # Floats that aren't negative are ordered as their bits are.
        bits = (exact - exact[0]).astype(np.float64).view(np.int64)
        rounded = (np.maximum.accumulate(bits - steps) + steps).view(np.float64)
    values = np.full(len(integers), np.nan)
    values[present] = rounded[level_of]
    return values


def as_floats(values: Array) -> Floats:
    """A vector or matrix, perhaps masked, as float64 with NaN for missing."""
    floats = np.asarray(np.ma.filled(values.astype(np.float64), np.nan))
    if has_large_integers(values):
        columns, out = values.reshape(len(values), -1).T, floats.reshape(len(values), -1).T
        for k in np.flatnonzero((np.abs(out) >= EXACT_IN_FLOAT64).any(axis=1)):
            out[k] = exact_floats(np.ma.getdata(columns[k]), ~np.ma.getmaskarray(columns[k]))
    return floats


def exact_from_texts(
    key: int, values: Floats, texts_of: Callable[[], list[str]]
) -> dict[int, Floats]:
    """A parsed column again, under `key`, if it holds integers that parsing may have rounded."""
    is_present = ~np.isnan(values)
    if not EXACT_IN_FLOAT64 <= np.abs(values[is_present]).max(initial=0) < 1e300:
        return {}
    try:
        texts = np.where(is_present, np.array(texts_of(), object), "0")
        return {key: exact_floats(np.array(list(map(int, texts)), object), is_present)}
    except ValueError:
        return {}
