"""The sieve and FOCI on copies, subjects and series that nobody has told them of."""

from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
from scipy.signal import lfilter

import ranksieve as rs
from accuracy.limits import Check, most_by_chance
from ranksieve._types import Floats
from ranksieve.recipes._report import Results, Seeds, without_notices


def copies(rng: np.random.Generator) -> tuple[Any, Floats]:
    """Return 400 rows, and 300 copies of the 50 whose y is highest."""
    rows = np.r_[np.arange(400), rng.integers(50, size=300)]
    y = np.r_[2 + rng.random(50), rng.normal(size=350).clip(max=2)]
    rows = rng.permutation(rows)
    return rng.normal(size=(400, 20))[rows], y[rows]


def subjects(rng: np.random.Generator, has_id: bool = True) -> tuple[Any, Floats]:
    """Return 125 subjects' eight visits. Without an ID, their measurements repeat exactly."""
    subject = rng.permutation(1000) // 8
    x = pd.DataFrame(rng.normal(size=(125, 20))[subject]).add_prefix("x")
    if has_id:
        x = (x + rng.normal(size=x.shape) / 10).assign(patient_id=[f"P{k}" for k in subject])
    return x, rng.normal(size=125)[subject] + rng.normal(size=1000) / 2


def series(rng: np.random.Generator, r: float = 0.9, n: int = 1000) -> tuple[Any, Floats]:
    """Return 15 autoregressive series, and another as y."""
    values = lfilter([1], [1, -r], rng.normal(size=(n + 100, 16)), axis=0)[100:]
    return values[:, 1:], values[:, 0]


KINDS: dict[str, Callable[[np.random.Generator], tuple[Any, Floats]]] = {
    "copies": copies,
    "subjects, with an ID": subjects,
    "subjects, without": partial(subjects, has_id=False),
    "AR(0.5)": partial(series, r=0.5),
    "AR(0.9)": series,
}
_LEVELS = {"sieve": 0.1, "foci": 0.05}


def main(seeds: Seeds = 100) -> Results:
    """Print how often each selects from noise, and finds a column that explains half of y."""
    results = Results("Share of runs")
    with without_notices():
        for seed in range(seeds):
            for kind, make in KINDS.items():
                x, y = make(np.random.default_rng(seed))
                planted = y + np.asarray(x)[:, 3].astype(float)
                for name in _LEVELS:
                    select = partial(getattr(rs, name), x, max_features=2)
                    shares = {
                        f"{name}, false": len(select(y).indices) > 0,
                        f"{name}, as independent": len(select(y, groups="none").indices) > 0,
                        f"{name}, found": 3 in select(planted).indices,
                    }
                    results.add(kind, shares)
    return results.show(2)


def checks() -> Iterator[Check]:
    """Yield the figures that `make accuracy` holds to limits."""
    results = main(seeds := 40)
    for name, alpha in _LEVELS.items():
        worst = max(results.means(f"{name}, false").values())
        yield Check(f"{name} selects from noise", worst, most=most_by_chance(alpha, seeds))
        yield Check(f"{name}'s power", min(results.means(f"{name}, found").values()), least=0.8)
