"""Simulated people and their calls, with a variant to a column."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from ranksieve._types import Array, Floats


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


#: The variants of an LD block, and how far the ancestries have drifted apart.
BLOCK, FST = 10, 0.1
_CHROMOSOMES = 20
# The chance that a haplotype keeps its state from one variant of a block to the next.
_LINKAGE = 0.9


def _drifted(rng: np.random.Generator, ancestral: Floats) -> Floats:
    """Each ancestry's frequencies, by Balding and Nichols' model."""
    size = (1 - FST) / FST
    return rng.beta(size * ancestral[:, None], size * (1 - ancestral[:, None]), (len(ancestral), 3))


def common_genotypes(
    rng: np.random.Generator, people: People, p: int, linked: bool = True
) -> Array:
    """Calls of p variants, in columns. Those of a linkage block have similar frequencies."""
    n, ancestry = len(people.mean), people.ancestry.T.astype(np.float32)
    width = BLOCK if linked else 1
    frequencies = np.repeat(_drifted(rng, rng.uniform(0.05, 0.5, -(-p // width))), width, axis=0)
    frequencies *= rng.uniform(0.85, 1, (len(frequencies), 1))
    calls, states = np.empty((p, n), np.int8), np.empty((2, n), np.float32)
    for j in range(p):
        fresh = rng.random((2, n), np.float32)
        # A draw above the linkage, stretched back to (0, 1), is the new state.
        states = (
            np.where(fresh < _LINKAGE, states, (fresh - _LINKAGE) / (1 - _LINKAGE))
            if j % width
            else fresh
        )
        calls[j] = (states < frequencies[j].astype(np.float32) @ ancestry).sum(
            axis=0, dtype=np.int8
        )
    return calls.T


def rare_genotypes(rng: np.random.Generator, people: People, p: int) -> Array:
    """Variants with 20 to 100 copies. Drift leaves most of them in one ancestry."""
    n = len(people.mean)
    calls, counts = np.zeros((p, n), np.int8), rng.integers(20, 101, p)
    shares = rng.dirichlet(np.full(3, 60 / (2 * n) * (1 - FST) / FST), p)
    cumulative = np.repeat(people.ancestry, 2, axis=0).cumsum(axis=0).T
    for row, count, share in zip(calls, counts, shares, strict=True):
        haplotypes = set[int]()
        while missing := count - len(haplotypes):
            for chances, k in zip(cumulative, rng.multinomial(missing, share), strict=True):
                haplotypes.update(np.searchsorted(chances, rng.random(k) * chances[-1]).tolist())
        np.add.at(row, np.array(list(haplotypes)) // 2, 1)
    return calls.T


def sibling_genotypes(rng: np.random.Generator, n: int, p: int, size: int = 4) -> Array:
    """Calls in columns, for sibships of `size`, in no order. A chromosome is three stretches."""
    family, calls = rng.permutation(n) // size, np.empty((p, n), np.int8)
    length = -(-p // _CHROMOSOMES)
    for j, frequency in enumerate(rng.uniform(0.05, 0.5, p)):
        if j % length % -(-length // 3) == 0:
            maternal, paternal = 4 * family + rng.integers(2, size=(2, n)) + [[0], [2]]
        parents = (rng.random(4 * -(-n // size), np.float32) < frequency).view(np.int8)
        np.add(parents[maternal], parents[paternal], out=calls[j])
    return calls.T


def chromosomes_of(p: int) -> Array:
    """The chromosome of each of p variants: 20 equal stretches."""
    return 1 + np.arange(p) // -(-p // _CHROMOSOMES)


def packed_genotypes(
    frequency: float, missing: float = 0
) -> Callable[[np.random.Generator, int], Array]:
    """A function that draws one variant's calls as a .bed holds them, four people at a time.

    It is fast enough for files of gigabytes. The number of people must be a multiple of four.
    """
    shares = np.array([frequency**2, 0, 2 * frequency * (1 - frequency), (1 - frequency) ** 2]) * (
        1 - missing
    )
    shares[1] = missing
    per_byte = shares[np.arange(256)[:, None] >> np.arange(0, 8, 2) & 3].prod(axis=1)
    table = np.searchsorted(per_byte.cumsum(), (np.arange(2**16) + 0.5) / 2**16).astype(np.uint8)
    return lambda rng, n: table.take(rng.integers(2**16, size=n // 4, dtype=np.uint16))
