"""FOCI with one neighbour and with "auto": power, false selections, and the tail estimate."""

from collections.abc import Iterator
from pathlib import Path
from typing import Annotated

import numpy as np
from typer import Option

import ranksieve as rs
from accuracy.limits import Check, most_by_chance, real_data
from ranksieve._foci.search import tail_estimate
from ranksieve._types import Floats
from ranksieve.dependence.codec import CODEC
from ranksieve.dependence.problem import formula_problem
from ranksieve.dependence.step import Question, scan
from ranksieve.recipes._report import Results, Seeds


def power(seeds: int) -> Results:
    results = Results(f"The share of {seeds} seeds with the right answer, by neighbors")
    for seed in range(seeds):
        rng = np.random.default_rng(seed)
        x = rng.normal(size=(500, 100))
        y = (
            0.5 * x[:, 0]
            + 0.7 * np.cos(2 * x[:, 5])
            + 0.6 * abs(x[:, 10])
            + rng.normal(0, 0.8, 500)
        )
        snps, age = rng.binomial(2, rng.uniform(0.2, 0.5, 500), (400, 500)), rng.normal(size=400)
        trait = 0.6 * snps[:, 7] + 0.5 * age + rng.normal(size=400)
        for k in (1, "auto"):
            selected = rs.foci(x, y, neighbors=k, alpha=0.05, random_state=seed).indices
            first = rs.foci(snps, trait, given=age, neighbors=k, stop=False, max_features=1).indices
            right = {
                "exactly the true set": set(selected) == {0, 5, 10},
                "the SNP first": first[0] == 7,
            }
            results.add(str(k), right)
    return results


def noise(runs: int, files: list[Path] | None = None) -> Results:
    """Each run has a new y, which depends on nothing."""
    results = Results(f"Pure noise at alpha = 0.05 with neighbors='auto', {runs} runs")
    rng = np.random.default_rng(0)
    real = {path.name: rs.read(path, text=False) for path in files or ()}
    for seed in range(runs):
        simulated = {
            "continuous": rng.normal(size=(300, 100)),
            "genotypes": rng.binomial(2, 0.3, (300, 100)),
        }
        for name, x in (simulated | real).items():
            y = rng.normal(size=x.shape[0])
            found = rs.foci(x, y, neighbors="auto", alpha=0.05, max_features=1, random_state=seed)
            results.add(name, {"selected anything": len(found.names)})
    return results


def tail(seeds: int, n: int = 300, p: int = 200) -> Results:
    """The estimate from 99 permutations, at gains whose p-value 10,000 others show."""
    results = Results(f"The tail estimate over the p-value of 10,000 permutations, {seeds} seeds")
    for seed in range(seeds):
        rng = np.random.default_rng(seed)
        kinds: dict[str, Floats] = {"continuous": rng.normal(size=(n, p))}
        kinds["genotypes"] = rng.binomial(2, rng.uniform(0.1, 0.5, p), (n, p)).astype(float)
        for kind, x in kinds.items():
            for k in (1, "auto"):
                problem = formula_problem(
                    CODEC, x, rng.normal(size=n), y_type="auto", standardize="scale"
                )
                problem = problem.with_neighbors(k, None)
                best = scan(problem, Question(problem.given, (), range(10_099)), 1).permuted_gains
                for level in (0.001, 0.0003):
                    gain = float(np.quantile(best[99:], 1 - level))
                    if estimate := tail_estimate(gain, best[:99]):
                        results.add(
                            f"{kind}, {k}", {f"log10 ratio at {level}": np.log10(estimate / level)}
                        )
    return results


def main(
    seeds: Seeds = 100,
    data: Annotated[list[Path] | None, Option(help="Real columns for the noise runs.")] = None,
) -> None:
    """Run all three."""
    power(seeds).show(2)
    noise(4 * seeds, data).show()
    tail(max(seeds // 5, 1)).show(2)


def checks() -> Iterator[Check]:
    """Yield the figures that `make accuracy` holds to limits."""
    found = power(seeds=40)
    for task in found.values["auto"]:
        yield Check(f"{task}, with neighbors='auto'", found.mean("auto", task), least=0.7)
    runs, files = 200, list(filter(None, [real_data("golub.csv")]))
    for name, share in noise(runs, files).means("selected anything").items():
        yield Check(f"selects from noise, {name}", share, most=most_by_chance(0.05, runs))
    ratios = tail(seeds=4, n=150, p=50).means("log10 ratio at 0.001").values()
    yield Check("tail estimate over p, least log10", min(ratios), least=-0.3)
