"""Seeded data of the shapes that real columns have."""

import numpy as np

MAKERS = {
    "continuous": lambda rng, n: rng.normal(size=n) * 10 ** rng.uniform(-1, 1),
    "genotype": lambda rng, n: rng.binomial(2, rng.uniform(0.02, 0.6), n),
    "zero_heavy": lambda rng, n: rng.exponential(size=n) * (rng.random(n) < 0.2),
    "counts": lambda rng, n: rng.poisson(rng.uniform(0.2, 4), n),
    "rounded": lambda rng, n: np.round(rng.normal(size=n), 1),
    "heavy_tailed": lambda rng, n: rng.standard_cauchy(n) ** 3,
    "far_from_origin": lambda rng, n: 1e9 + rng.integers(0, 40, n) / 4,
    "near_ties": lambda rng, n: rng.integers(0, 9, n) + rng.normal(size=n) * 1e-7,
}
KINDS = [*MAKERS, "mixed"]
RESPONSES = ["continuous", "binary", "rare", "counts", "nominal"]

# Between them they take every route of a search.
SEARCHED_KINDS = ["continuous", "genotype", "zero_heavy", "rounded", "mixed"]


def columns(rng, kind, n, p):
    kinds = rng.choice(list(MAKERS), p) if kind == "mixed" else [kind] * p
    return np.array([MAKERS[each](rng, n) for each in kinds], dtype=float).reshape(p, n).T


def response(rng, kind, n):
    """Never constant, and with a repeated class if nominal."""
    y = {
        "continuous": rng.normal(size=n),
        "binary": rng.integers(0, 2, n),
        "rare": np.zeros(n),
        "counts": rng.poisson(2, n),
        "nominal": rng.integers(0, 4, n),
    }[kind].astype(float)
    if kind != "continuous":
        y[:3] = [0, 1, 0][:n]
    return y


def y_type(kind):
    return "nominal" if kind == "nominal" else "ordered"


def interaction(seed, n, p):
    rng = np.random.default_rng(seed)
    x = rng.normal(size=(n, p))
    return x, x[:, 0] * x[:, 1] + x[:, 0] - x[:, 2] + rng.normal(size=n)
