"""FOCI with its defaults, beside the paper's: power, false selections and small p-values."""

import warnings
from collections.abc import Iterator
from pathlib import Path
from typing import Annotated, Any

import numpy as np
from typer import Option

import ranksieve as rs
from accuracy import foci_designs
from accuracy.limits import Check, real_data
from ranksieve.recipes._report import Results, Seeds, without_notices

SETTINGS: dict[str, dict[str, Any]] = {"default": {}, "paper": {"neighbors": 1, "alpha": None}}


def power(seeds: int, designs: list[str] | None = None) -> Results:
    results = Results(f"The share of {seeds} seeds that select exactly the true columns")
    for name in designs or foci_designs.EFFECTS:
        for seed in range(seeds):
            x, y, true, given = foci_designs.EFFECTS[name](np.random.default_rng(seed))
            found = {
                key: rs.foci(x, y, given=given, random_state=seed, **settings).indices
                for key, settings in SETTINGS.items()
            }
            results.add(name, {key: set(each) == true for key, each in found.items()})
    return results


def noise(runs: int, files: list[Path] | None = None, designs: list[str] | None = None) -> Results:
    results = Results(f"The share of {runs} runs that select a column that adds nothing")
    draws = {name: foci_designs.NOISE[name] for name in designs or foci_designs.NOISE}
    for path in files or ():
        draws[path.name] = foci_designs.noise_on(rs.read(path, text=False))
    for name, draw in draws.items():
        for seed in range(runs):
            x, y, _, given = draw(np.random.default_rng(seed))
            with without_notices():
                found = {
                    key: rs.foci(x, y, given=given, max_features=1, random_state=seed, **settings)
                    for key, settings in SETTINGS.items()
                }
            results.add(name, {key: len(each.indices) for key, each in found.items()})
    return results


def tail(seeds: int, n: int = 300, p: int = 100) -> Results:
    """Compare the estimate from 99 permutations with the p-value of 9,999, where that is small."""
    results = Results(f"The tail estimate over the p-value of 9,999 permutations, {seeds} seeds")
    for seed in range(seeds):
        rng = np.random.default_rng(seed)
        kinds = {"continuous": rng.normal(size=(n, p)), "genotypes": rng.binomial(2, 0.3, (n, p))}
        for kind, x in kinds.items():
            y = 5 * x[:, 0] / x[:, 0].std() / np.sqrt(n) + rng.normal(size=n)
            few, many = (
                rs.foci(x, y, max_features=1, stop=False, n_permutations=count)
                for count in (99, 9999)
            )
            assert few.p_estimates is not None
            assert many.p_values is not None
            if few.p_estimates[0] > 0 and many.p_values[0] >= 3e-4:
                results.add(kind, {"log10 ratio": np.log10(few.p_estimates[0] / many.p_values[0])})
    return results


def xi_tails(n_columns: int = 200_000, n: int = 500) -> Results:
    """Compare the share of null columns whose `xi_test` passes a level with that level."""
    results = Results(f"xi_test on {n_columns:,} null variants: p-values below a level, over it")
    rng = np.random.default_rng(0)
    responses = {
        "a continuous y": rng.normal(size=n),
        "5% cases": np.arange(n) < 0.05 * n,
        "1% cases": np.arange(n) < 0.01 * n,
        "a y of 94% zeros": rng.random(n) * (np.arange(n) < 0.06 * n),
    }
    for frequency in (0.3, 0.02, 0.004):
        alleles = (rng.random((n, n_columns), np.float32) < frequency for _ in range(2))
        x = np.add(*alleles, dtype=np.int8)
        for name, y in responses.items():
            p = rs.xi_test(x, y).pvalue
            ratios = {f"{level:g}": np.mean(p <= level) / level for level in (1e-2, 1e-3, 1e-4)}
            results.add(f"{name}, MAF {frequency}", ratios)
    return results


def real_scores() -> Results:
    """Return the final T on real tables, where they are at hand."""
    from sklearn.datasets import load_breast_cancer

    tables = {"breast cancer": load_breast_cancer(return_X_y=True)}
    files = {"spam": ("spam.csv", "type"), "PBMC": ("pbmc68k_sparse_modern.h5ad", "bulk_labels")}
    for name, (file, target) in files.items():
        if path := real_data(file):
            data = rs.read(path, target=target)
            tables[name] = data, data.y
    results = Results("The default search on real tables")
    for name, table in tables.items():
        with warnings.catch_warnings(action="ignore"):  # spam has rows that repeat
            found = rs.foci(*table)
        results.add(name, {"features": len(found.names), "final T": found.scores[-1]})
    return results


def main(
    seeds: Seeds = 100,
    data: Annotated[list[Path] | None, Option(help="Real columns for the noise runs.")] = None,
) -> None:
    """Run all five."""
    power(seeds).show(2)
    noise(4 * seeds, data).show(4)
    tail(seeds).show(2)
    xi_tails().show(2)
    real_scores().show(4)


# What exact scores of every column under 99 permutations reach, with no screen.
_UNSCREENED_T = {"breast cancer": 0.8645, "spam": 0.7608, "PBMC": 0.6043}


def checks() -> Iterator[Check]:
    """Yield the figures that `make accuracy` holds to limits."""
    for name, share in power(seeds=100).means("default").items():
        yield Check(f"exactly the true set, {name}", share, least=0.85)
    files = list(filter(None, [real_data("golub.csv")]))
    for name, share in noise(400, files).means("default").items():
        yield Check(f"selects from noise, {name}", share, most=0.07)
    for name, ratio in tail(seeds=60).means("log10 ratio").items():
        yield Check(f"log10 of the tail estimate over p, {name}", ratio, least=-0.3, most=0.7)
    largest = max(xi_tails().means("0.001").values())
    yield Check("xi_test's null p-values below 0.001, over 0.001, at most", largest, most=3.5)
    for name, score in real_scores().means("final T").items():
        difference = score - _UNSCREENED_T[name]
        yield Check(f"final T less that without a screen, {name}", difference, -0.03, 0.03)
