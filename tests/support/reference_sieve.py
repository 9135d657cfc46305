"""The sieve's tests, by their definitions."""

import numpy as np
import pandas as pd
from scipy import stats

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


def log_p_values(frame, y, terms, given=(), groups=None, weights=None):
    """Of each term, given those before it."""
    n = len(y)
    if y.dtype.kind == "f":
        responses = stats.norm.ppf((stats.rankdata(y) - 0.5) / n)[:, None]
    else:
        responses = 1.0 * (y[:, None] == np.unique(y)[1:])
    roots = np.ones((n, 1)) if weights is None else np.sqrt(weights)[:, None]
    members = np.eye(n) if groups is None else 1.0 * (np.unique(groups)[:, None] == groups)
    model = np.column_stack([np.ones(n), *(basis(pd.Series(each), 8) for each in given)])
    for term in terms:
        columns = [frame.iloc[:, k] for k in term]
        with_members = np.column_stack([model, *(basis(column, 8) for column in columns)])
        design = independent((model if len(term) == 1 else with_members) * roots)
        tested = basis(columns[0], 4) if len(term) == 1 else products(*columns)
        x = independent(np.column_stack([design, tested * roots]))[:, design.shape[1] :]
        e = np.column_stack([residual(each, design) for each in (responses * roots).T])

        def log_p(x, e=e):
            shares = members @ np.einsum("ij,ik->ijk", x, e).reshape(n, -1)
            s, variances = shares.sum(axis=0), [shares.T @ shares]
            variances += [np.kron(np.eye(x.shape[1]), e.T @ e / n)] * (groups is None)
            return stats.chi2.logsf(min(s @ np.linalg.solve(v, s) for v in variances), len(s))

        scale = 1 - np.mean(((members @ design) ** 2).sum(axis=1) / members.sum(axis=1))
        has_a_first = x.shape[1] > 1 and (len(term) == 2 or columns[0].dtype.kind in "biuf")
        both = min(log_p(x[:, :1]), log_p(x)) * scale + np.log(2)
        yield both if has_a_first else log_p(x) * scale
        model = with_members if len(term) == 1 else np.column_stack([with_members, tested])
