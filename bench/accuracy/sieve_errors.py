"""The sieve's power and false discovery rate, and how often it selects from pure noise."""

from collections.abc import Iterator
from pathlib import Path
from typing import Annotated, Any

import numpy as np
import pandas as pd
from scipy.signal import lfilter
from typer import Option

import ranksieve as rs
from accuracy.limits import Check, real_data
from ranksieve import simulate
from ranksieve._types import Floats
from ranksieve.recipes._report import Results, Seeds, without_notices

NOISES = {"high": 1, "low": 0.05}


def noise_tables(rng: np.random.Generator, n: int, p: int) -> Iterator[tuple[str, Any, Any, Any]]:
    """Names, with an X, a y whose mean follows none of its columns, and the groups."""
    x, y = rng.normal(size=(n, p)), rng.normal(size=n)
    yield "normal", x, y, None
    yield "skewed", np.exp(2 * x), np.exp(2 * y), None
    yield "rare values", (x > 2.3) * np.rint(x), y, None
    yield "rare values, 5% cases", x > 2, y > 1.645, None
    levels = rng.zipf(1.3, (n, p // 4)) % rng.integers(3, 300, p // 4)
    yield "many levels", pd.DataFrame(levels).astype("category"), y, None
    yield "a third missing", np.where(rng.random(x.shape) < 0.3, np.nan, x), y, None
    yield "five classes", x, np.array([*"abcde"])[rng.integers(5, size=n)], None
    yield "uneven noise", x, y * np.exp(0.7 * x[:, 0] + 0.4 * x[:, 1]), None
    subjects = np.arange(n) // 10
    repeated = np.where(np.arange(p) % 2, x[subjects], x)
    yield "repeated subjects", repeated, y[subjects] + rng.normal(size=n), subjects
    yield "20 rows", rng.normal(size=(20, 5 * p)), y[:20], None
    yield "20 rows, two classes", rng.normal(size=(20, 5 * p)), np.arange(20) % 2, None
    yield "rare genotypes, 1% cases", rng.binomial(2, 0.005, (n, p)), y > 2.3, None
    shares = 1 / np.arange(1, 21)
    small = pd.DataFrame(rng.choice(20, (n, p // 10), p=shares / shares.sum())).astype("category")
    yield "small levels, 4% cases, groups", small, y > 1.75, np.arange(n) // 3
    yield (
        "the same, all by subject",
        small.iloc[subjects].reset_index(drop=True),
        y[subjects] > 1,
        subjects,
    )
    sites = np.arange(n) % 12
    by_site = np.where(np.arange(p) % 2, x[sites], x + x[sites])
    yield "12 groups", by_site, y[sites] + rng.normal(size=n), sites
    yield "whole numbers", x, rng.poisson(1.5, n), None
    for r in (0.5, 0.9):
        series = lfilter([1], [1, -r], rng.normal(size=(n + 100, 1 + p // 4)), axis=0)[100:]
        yield f"time series, AR({r})", series[:, 1:], series[:, 0], None
    rows = np.r_[np.arange(n), rng.integers(n // 10, size=n // 2)]
    yield "copied rows", x[rows], rows < n // 10, None


def additive_classes(rng: np.random.Generator, x: Floats) -> Iterator[tuple[str, Any]]:
    """Yield names, with a y whose log odds add up the first columns."""
    yield "a pair, in additive log odds", x[:, :5].sum(axis=1) + rng.logistic(size=len(x)) > 3
    logits = 1.5 * (x[:, :3] + x[:, 1:4]) + rng.gumbel(size=(len(x), 3))
    yield "the same, three classes", np.array([*"abc"])[logits.argmax(axis=1)]


@without_notices()
def main(
    seeds: Seeds = 10,
    rows: int = 5000,
    columns: int = 500,
    data: Annotated[Path | None, Option(help="Plant on this table's numeric columns.")] = None,
    images: Annotated[Path | None, Option(help="Or on the pixels in this IDX folder.")] = None,
    noise_only: Annotated[bool, Option(help="Plant nothing, in tables of several kinds.")] = False,
) -> Results:
    """Each seed plants 20 effects of mixed shapes and 3 pure pairs, by default on AR columns."""
    results = Results("The sieve at alpha 0.1")
    real = rs.read(data, text=False).to_numpy() if data else None
    if images:
        from ranksieve.recipes._images import load_images

        real = np.asarray(load_images(images, rows).pixels.flatten(1), float)
    for seed in range(seeds):
        rng = np.random.default_rng(seed)
        if noise_only:
            for name, x, y, groups in noise_tables(rng, rows, columns):
                results.add(name, {"selects any": len(rs.sieve(x, y, groups=groups).indices) > 0})
            x = rng.normal(size=(3 * rows, 20))
            for name, y in additive_classes(rng, x):
                terms = rs.sieve(x, y).terms
                results.add(name, {"selects any": any(len(term) == 2 for term in terms)})
            continue
        for name, noise in NOISES.items():
            x = simulate.table_columns(rng, "AR(0.5)", rows, columns) if real is None else real
            y, truth = simulate.planted_response(rng, x, noise)
            selected = np.isin(np.arange(len(truth)), rs.sieve(x, y).indices)
            results.add(f"{name} noise", simulate.fdr_and_power(selected, truth))
    return results.show()


def checks() -> Iterator[Check]:
    """Yield the figures that `make accuracy` holds to limits."""
    tables = {"simulated": main(seeds=5)}
    if spam := real_data("spam.csv"):
        tables["spam"] = main(seeds=5, data=spam)
    for name, results in tables.items():
        yield Check(f"FDR, {name}", max(results.means("FDR").values()), most=0.1)
        yield Check(f"power, {name}", min(results.means("power").values()), least=0.95)
    shares = main(200, 1000, 200, noise_only=True).means("selects any")
    for name, share in shares.items():
        yield Check(f"selects from noise, {name}", share, most=0.13)
