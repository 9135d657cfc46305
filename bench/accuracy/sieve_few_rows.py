"""The sieve's power on few rows: one shifted gene among Golub's 3,051, or among normal columns."""

import warnings
from collections.abc import Iterator

import numpy as np

import ranksieve as rs
from accuracy.limits import Check, real_data
from ranksieve.recipes._report import Results, Seeds, without_notices

#: The samples and the shift in standard deviations, with the least share of runs that must find it.
DESIGNS = {(30, 3): 0.9, (20, 4): 0.5}


def _name(n_samples: int, shift: float) -> str:
    return f"{shift} deviations in {n_samples} samples"


def main(seeds: Seeds = 100) -> Results:
    """Each seed draws the samples, two equal classes of them, and the gene to shift."""
    golub = real_data("golub.csv")
    genes = rs.read(golub, target="class").to_numpy() if golub else None
    results = Results(f"The sieve at alpha 0.1, on {'Golub' if golub else 'normal columns'}")
    with without_notices(), warnings.catch_warnings(action="ignore"):
        for seed in range(seeds):
            rng = np.random.default_rng(seed)
            for n_samples, shift in DESIGNS:
                pool = rng.normal(size=(38, 3051)) if genes is None else genes
                x, y = pool[rng.permutation(len(pool))[:n_samples]], np.arange(n_samples) % 2
                from_noise = len(rs.sieve(x, y).indices) > 0
                gene = rng.integers(x.shape[1])
                x[:, gene] += shift * x[:, gene].std() * y
                shares = {
                    "found": gene in rs.sieve(x, y).indices,
                    "any before the shift": from_noise,
                }
                results.add(_name(n_samples, shift), shares)
    return results.show()


def checks() -> Iterator[Check]:
    """Yield the figures that `make accuracy` holds to limits."""
    results = main()
    for design, least in DESIGNS.items():
        name = _name(*design)
        yield Check(f"power, {name}", results.mean(name, "found"), least=least)
        yield Check(
            f"selects from noise, {name}", results.mean(name, "any before the shift"), most=0.13
        )
