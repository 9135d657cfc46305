"""Simulated people."""

from dataclasses import dataclass

import numpy as np

from ranksieve._types import Floats


@dataclass(frozen=True)
class People:
    """A simulated cohort, before it has genotypes."""

    #: Each person's shares of the three ancestries.
    ancestry: Floats
    #: Age, sex and ten components, of which the first two hold the ancestry.
    covariates: dict[str, Floats]
    #: What the covariates make of a trait's mean and its standard deviation.
    mean: Floats
    spread: Floats


def simulate_people(rng: np.random.Generator, n: int) -> People:
    """People of three admixed ancestries, with 12 covariates."""
    ancestry = rng.dirichlet([0.3, 0.3, 0.3], n)
    age, sex = rng.normal(size=n), rng.integers(2, size=n).astype(float)
    components = rng.normal(size=(10, n))
    components[:2] = (ancestry @ [[1, 1], [-1, 1], [0, -2]]).T
    covariates = {"age": 55 + 8 * age, "sex": 1 + sex}
    covariates |= {f"PC{k}": values for k, values in enumerate(components, 1)}
    mean = 0.3 * age + 0.4 * sex + ancestry @ [0.6, -0.5, 0]
    spread = np.exp(0.15 * age + 0.25 * (sex - 0.5) + ancestry @ [0.2, 0, -0.2])
    return People(ancestry, covariates, mean, spread)
