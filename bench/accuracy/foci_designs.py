"""Tables with known effects, and tables of noise, on which FOCI's defaults are measured."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse

from ranksieve._types import Array

Rng = np.random.Generator


class Design(NamedTuple):
    x: Any
    y: Array
    true_columns: frozenset[int] = frozenset()
    given: Array | None = None


def _with_effect(
    n: int, p: int, n_true: int, effect: Callable[[Array, Array], Array], correlation: float = 0
) -> Callable[[Rng], Design]:
    """`effect` makes y of the true columns, as rows, and of standard normal noise."""

    def draw(rng: Rng) -> Design:
        x = rng.normal(size=(n, p))
        for column in range(1, p if correlation else 0):
            own = np.sqrt(1 - correlation**2) * x[:, column]
            x[:, column] = correlation * x[:, column - 1] + own
        true = np.arange(n_true) * 5
        return Design(x, effect(x[:, true].T, rng.normal(size=n)), frozenset(true.tolist()))

    return draw


def _variant_beside_age(rng: Rng) -> Design:
    variants = rng.binomial(2, rng.uniform(0.2, 0.5, 500), (400, 500))
    age = rng.normal(size=400)
    y = 0.6 * variants[:, 7] + 0.5 * age + rng.normal(size=400)
    return Design(variants, y, frozenset([7]), age)


EFFECTS = {
    "three weak effects": _with_effect(
        500, 100, 3, lambda x, e: 0.5 * x[0] + 0.7 * np.cos(2 * x[1]) + 0.6 * abs(x[2]) + 0.8 * e
    ),
    "a variant beside a covariate": _variant_beside_age,
    "the paper's model": _with_effect(2000, 200, 3, lambda x, e: x[0] * x[1] + x[0] - x[2] + e),
    "spread only": _with_effect(1000, 100, 1, lambda x, e: np.exp(x[0] / 2) * e),
    "sin(6 x)": _with_effect(1000, 100, 1, lambda x, e: np.sin(6 * x[0]) + 0.5 * e),
    "a three-way product": _with_effect(2000, 100, 3, lambda x, e: x.prod(axis=0) + 0.1 * e),
    "AR(0.8) at low noise": _with_effect(
        1000, 100, 3, lambda x, e: x.sum(axis=0) + 0.1 * e, correlation=0.8
    ),
    "eight effects": _with_effect(2000, 100, 8, lambda x, e: x.sum(axis=0) + e),
}


def linked_genotypes(rng: Rng, n: int, p: int) -> Array:
    """A haplotype keeps its neighbour's latent value, and so often its allele, 4 times in 5."""
    latent = rng.random((p, 2, n))
    for column in range(1, p):
        latent[column] = np.where(rng.random((2, n)) < 0.8, latent[column - 1], latent[column])
    return np.asarray((rng.uniform(0.05, 0.5, p) > latent.T).sum(axis=1), np.int8)


def _noise(columns: Callable[[Rng], Any], n_cases: int = 0) -> Callable[[Rng], Design]:
    def draw(rng: Rng) -> Design:
        x = columns(rng)
        y = rng.normal(size=x.shape[0])
        return Design(x, y.argsort() < n_cases if n_cases else y)

    return draw


def _rare_values(rng: Rng) -> Array:
    return np.asarray(rng.random((300, 300)) < np.geomspace(0.003, 0.05, 300), float)


def _stand_ins(rng: Rng) -> Design:
    """Eight covariates decide the class, and each column is a noisy mix of them."""
    given = rng.normal(size=(400, 8))
    x = given @ (rng.normal(size=(8, 100)) * (rng.random((8, 100)) < 0.4))
    x = x / np.maximum(x.std(axis=0), 1e-9) + rng.normal(size=x.shape)
    y = (given + 0.5 * rng.normal(size=given.shape)).argmax(axis=1)
    return Design(x, np.array(list("abcdefgh"))[y], given=given)


NOISE = {
    "continuous columns": _noise(lambda rng: rng.normal(size=(300, 300))),
    "skewed columns": _noise(lambda rng: rng.lognormal(0, 2, (300, 300))),
    "rare-valued columns": _noise(_rare_values),
    "sparse columns": _noise(lambda rng: sparse.csc_array(rng.poisson(0.05, (500, 300)))),
    "linked genotypes": _noise(lambda rng: linked_genotypes(rng, 300, 300)),
    "a rare class": _noise(lambda rng: np.c_[_rare_values(rng), rng.normal(size=(300, 100))], 9),
    "15 rows": _noise(lambda rng: rng.normal(size=(15, 300))),
    "130 rows": _noise(lambda rng: rng.normal(size=(130, 300))),
    "stand-ins for the covariates": _stand_ins,
}


def noise_on(columns: Any) -> Callable[[Rng], Design]:
    """Return a design of real columns, with a y that depends on nothing."""
    return _noise(lambda rng: columns)
