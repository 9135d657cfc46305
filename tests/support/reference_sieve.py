"""The sieve's tests, by their definitions."""

import numpy as np
import pandas as pd
from scipy import optimize, special, stats

from support.reference_study import residual


def independent(columns):
    """Made orthonormal in order, without those that add nothing."""
    kept = np.empty((len(columns), 0))
    for column in columns.T:
        left = column - kept @ (kept.T @ column)
        left -= kept @ (kept.T @ left)
        if np.linalg.norm(left) > 1e-4 * np.linalg.norm(column):
            kept = np.column_stack([kept, left / np.linalg.norm(left)])
    return kept


def basis(column, count):
    """With a count of 8, also the values themselves."""
    if column.dtype.kind not in "biuf":
        dummies = pd.get_dummies(column).astype(float)
        columns = dummies[dummies.sum().sort_values(ascending=False).index].to_numpy()
    else:
        u = (column.rank() - 0.5) / column.count()
        z = pd.Series(stats.norm.ppf(u))
        functions = [z, np.minimum(z**2, 6), *(np.cos(k * np.pi * u) for k in range(3, count + 1))]
        frame = pd.concat([*functions, *[column] * (count == 8)], axis=1, ignore_index=True)
        columns = np.column_stack([frame.fillna(frame.mean()), column.isna()])
    return independent(np.column_stack([np.ones(len(column)), columns]))[:, 1:]


def products(a, b):
    return np.column_stack([x * y for x in basis(a, 4).T[:2] for y in basis(b, 4).T[:2]])


def dealt_deviate(w, e):
    """Of w'e, if each row drew one of e's values: Barndorff-Nielsen's saddlepoint, with no bins."""
    w, e = w - w.mean(), e - e.mean()

    def cumulants(t):
        exponents = t * np.outer(w, e)
        tilted = special.softmax(exponents, axis=1)
        value = np.sum(special.logsumexp(exponents, axis=1) - np.log(len(e)))
        return value, w @ (tilted @ e), w**2 @ (tilted @ e**2 - (tilted @ e) ** 2)

    high = w @ e
    while cumulants(high)[1] < w @ e:
        high *= 2
    t = optimize.brentq(lambda t: cumulants(t)[1] - w @ e, 0, high, rtol=1e-4)
    value, _, curvature = cumulants(t)
    root = np.sqrt(2 * (t * (w @ e) - value))
    chernoff = stats.norm.isf(min(np.exp(-(root**2) / 2), 0.5))
    return max(root + np.log(t * np.sqrt(curvature) / root) / root, chernoff)


def chi_square_along(w, e, leverages, n_taken, members, share_of_groups):
    """`members` has a row of indicators for each group, or is None."""
    s = w @ e
    scores = w * (e - s * w) / (1 - leverages)
    dealt = (dealt_deviate(w, e) if s >= 2 else s) ** 2 * (1 - n_taken / len(w))
    if members is None:
        return min(dealt, s**2 / (scores @ scores))
    sizes, together = members.sum(axis=1), members.T @ members - np.eye(len(w))
    covariance = e @ together @ e / together.sum()
    by_group = members @ scores / (1 - members @ w**2 * (1 - 1 / sizes))
    shares = members @ (w * (w + np.clip(covariance, 0, 1) * together @ w))
    df = shares.sum() ** 2 / (shares @ shares) - 1
    robust = stats.norm.isf(stats.t.sf(s / np.linalg.norm(by_group), df)) ** 2
    dealt /= max(1 + covariance * w @ together @ w, 1)
    return min(dealt, robust) * (1 - share_of_groups * np.sum((members @ w) ** 2 / sizes))


def log_p_values(frame, y, terms, given=(), groups=None, weights=None):
    """Of each term, given those before it. Whole numbers are both ordered and classes."""
    n = len(y)
    scores = stats.norm.ppf((stats.rankdata(y) - 0.5) / n)[:, None]
    classes = 1.0 * (y[:, None] == np.unique(y)[1:])
    forms = {"f": [scores], "i": [scores, classes]}.get(y.dtype.kind, [classes])
    roots = np.ones((n, 1)) if weights is None else np.sqrt(weights)[:, None]
    members = None if groups is None else 1.0 * (np.unique(groups)[:, None] == groups)
    model = np.column_stack([np.ones(n), *(basis(pd.Series(each), 8) for each in given)])
    for term in terms:
        columns = [frame.iloc[:, k] for k in term]
        with_members = np.column_stack([model, *(basis(column, 8) for column in columns)])
        design = independent((model if len(term) == 1 else with_members) * roots)
        tested = basis(columns[0], 4) if len(term) == 1 else products(*columns)
        x = independent(np.column_stack([design, tested * roots]))[:, design.shape[1] :]

        def log_p(x, responses, design=design):
            e = np.column_stack([residual(each, design) for each in (responses * roots).T])
            e = independent(e) * np.sqrt(n)
            u, _, v = np.linalg.svd(x.T @ e, full_matrices=False)
            leverages = (design**2).sum(axis=1) + (x**2).sum(axis=1)
            n_taken = design.shape[1] + (x.shape[1] + e.shape[1] - 1) / 2
            share = 0
            if members is not None:
                share = np.mean(((members @ design) ** 2).sum(axis=1) / members.sum(axis=1))
            total = sum(
                chi_square_along(w, f, leverages, n_taken, members, share)
                for w, f in zip((x @ u).T, v @ e.T, strict=True)
            )
            return stats.chi2.logsf(total, x.shape[1] * e.shape[1])

        has_a_first = x.shape[1] > 1 and (len(term) == 2 or columns[0].dtype.kind in "biuf")
        parts = [log_p(each, form) for each in [x, x[:, :1]][: 1 + has_a_first] for form in forms]
        yield min(parts) + np.log(len(parts))
        model = with_members if len(term) == 1 else np.column_stack([with_members, tested])
