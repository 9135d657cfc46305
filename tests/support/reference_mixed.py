"""The linear mixed model from its definition, with dense matrices."""

import numpy as np
from scipy.optimize import minimize_scalar


def kinship(x):
    """Of the common, well-called columns, with a missing call at its nearest whole mean."""
    frequency = np.nanmean(x, axis=0) / 2
    x = x[:, (np.minimum(frequency, 1 - frequency) >= 0.01) & (np.isnan(x).mean(axis=0) <= 0.1)]
    x = np.where(np.isnan(x), np.rint(np.nanmean(x, axis=0)), x)
    z = (x - x.mean(axis=0)) / x.std(axis=0)
    return z @ z.T / z.shape[1]


def precision(k, h, design):
    inverse = np.linalg.inv(h * k + (1 - h) * np.eye(len(k)))
    weighted = inverse @ design
    return inverse - weighted @ np.linalg.solve(design.T @ weighted, weighted.T)


def reml(k, design, y):
    contrasts = np.linalg.qr(design, "complete")[0][:, design.shape[1] :]
    eigenvalues, vectors = np.linalg.eigh(contrasts.T @ k @ contrasts)
    squares = (y @ contrasts @ vectors) ** 2

    def deviance(h):
        variances = h * eigenvalues + 1 - h
        return np.log(variances).sum() + len(squares) * np.log((squares / variances).sum())

    return minimize_scalar(deviance, bounds=(0, 0.99), options={"xatol": 1e-7}).x


def regression(p, df, g, y):
    """For each column of g: the slope, its error, and the score statistic's z."""
    products, squares, total = g.T @ p @ y, np.einsum("ij,ij->j", g, p @ g), y @ p @ y
    left = (total - products**2 / squares) / (df - 1)
    return products / squares, np.sqrt(left / squares), products / np.sqrt(squares * total / df)
