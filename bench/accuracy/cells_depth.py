"""False markers from sequencing depth: half of the cells have 60% of it, and no gene differs."""

from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

import ranksieve as rs
from accuracy.limits import Check, most_by_chance
from accuracy.panel_f1 import log_normalised
from ranksieve._runtime import require
from ranksieve._types import Indices
from ranksieve.recipes._report import Results, Seeds, without_notices

_N_CELLS, _N_GENES = 1000, 400
#: The level of each method's test, and the genes that it selects.
_METHODS: dict[str, tuple[float, Callable[..., Any]]] = {
    "foci": (0.05, lambda *data, depth: rs.foci(*data, depth=depth, max_features=3).indices),
    "sieve": (0.1, lambda *data, depth: rs.sieve(*data, depth=depth, pairs=False).indices),
    "xi_test, Bonferroni": (
        0.05,
        lambda *data, depth: np.flatnonzero(rs.xi_test(*data, depth=depth)[1] < 0.05 / _N_GENES),
    ),
}


def cells(seed: int, normalised: bool, fold_change: float = 1) -> tuple[Any, Indices]:
    """Return an AnnData and its two types. Gene 0 is `fold_change` times as high in the second."""
    from scipy import sparse

    rng = np.random.default_rng(seed)
    y = np.arange(_N_CELLS) % 2
    depths = rng.lognormal(0, 0.4, _N_CELLS) * np.where(y, 0.6, 1)
    levels = np.outer(depths, np.r_[1, rng.lognormal(-1, 1.3, _N_GENES - 1)])
    levels[y == 1, 0] *= fold_change
    counts = sparse.csr_matrix(rng.poisson(levels), dtype=np.float32)
    return require("anndata").AnnData(log_normalised(counts) if normalised else counts), y


def main(seeds: Seeds = 50) -> Results:
    """Print the share of runs that select any gene, and that find one of three times the level."""
    table = Results("Share of runs")
    with without_notices():
        for seed in range(seeds):
            for name, (_, select) in _METHODS.items():
                shares = {}
                for form in ("counts", "normalised"):
                    null = cells(seed, form == "normalised")
                    shares[f"false, {form}"] = len(select(*null, depth=True)) > 0
                    shares[f"the same without depth, {form}"] = len(select(*null, depth=False)) > 0
                    marked = cells(seed, form == "normalised", fold_change=3)
                    shares[f"marker found, {form}"] = 0 in select(*marked, depth=True)
                table.add(name, {column: float(share) for column, share in shares.items()})
    return table.show()


def checks() -> Iterator[Check]:
    """Yield the figures that `make accuracy` holds to limits."""
    table = main(seeds := 30)
    for name, (alpha, _) in _METHODS.items():
        for form in ("counts", "normalised"):
            false = table.mean(name, f"false, {form}")
            yield Check(f"{name}, depth alone, {form}", false, most=most_by_chance(alpha, seeds))
            yield Check(f"{name}, power, {form}", table.mean(name, f"marker found, {form}"), 0.9)
