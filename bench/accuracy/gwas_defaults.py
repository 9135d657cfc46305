"""A study with no option: its choice of model, and the regression's p-values on skewed traits."""

import warnings
from collections.abc import Iterator

import numpy as np

import ranksieve as rs
from accuracy.limits import Check
from ranksieve import simulate
from ranksieve._gwas.scan.inflation import inflation_of
from ranksieve._types import Array
from ranksieve.recipes._report import Results, without_notices

_VARIANTS = 6000


def _three_populations(rng: np.random.Generator, n: int) -> tuple[Array, Array]:
    """Return calls with an Fst of 0.02, and each person's population."""
    groups, ancestral, fst = np.arange(n) % 3, rng.uniform(0.1, 0.5, _VARIANTS), 0.02
    scale = (1 - fst) / fst
    frequencies = rng.beta(ancestral * scale, (1 - ancestral) * scale, (3, _VARIANTS))
    return rng.binomial(2, frequencies[groups]).astype(np.int8), groups


def _choice_of_model(
    results: Results, rng: np.random.Generator, people: int, with_related: bool
) -> None:
    chromosomes = simulate.chromosomes_of(_VARIANTS)
    is_null = chromosomes % 2 == 0
    calls, groups = _three_populations(rng, people)
    cohorts: dict[str, tuple[Array, Array | float]] = {
        "three populations": (calls, 0.5 * groups),
        "sibships": (simulate.sibling_genotypes(rng, people, _VARIANTS, 8), 0),
        "unrelated": (rng.binomial(2, rng.uniform(0.05, 0.5, _VARIANTS), (people, _VARIANTS)), 0),
    }
    for label in cohorts if with_related else ["unrelated"]:
        calls, shift = cohorts[label]
        y = shift + simulate.polygenic_trait(rng, calls, ~is_null, 0.5)
        with warnings.catch_warnings(action="ignore", category=rs.RanksieveWarning):
            study = rs.gwas(calls, y, chromosomes=chromosomes, loci=False)
        null = study.scan.p_value[is_null[study.scan.index]]
        inflation = inflation_of(np.log(null.to_numpy()))
        results.add(label, {"mixed": study.heritability is not None, "inflation": inflation})


def _rare_variants(results: Results, rng: np.random.Generator, people: int) -> None:
    shares = rng.uniform(24, 96, 100_000) / people
    calls = np.array([rng.random(people, np.float32) < share for share in shares], np.int8).T
    traits = {
        "lognormal": rng.lognormal(size=people),
        "t(3)": rng.standard_t(3, people),
        "count": rng.negative_binomial(1, 0.5, people),
    }
    for label, study in rs.gwas(calls, traits, loci=False).items():
        results.add(label, {"below 1e-4": 1e4 * np.mean(study.scan.p_value < 1e-4)})


@without_notices()
def main(people: int = 1500, seeds: int = 20) -> Results:
    """Polygenic traits leave the even chromosomes alone. Rare variants have 20 to 100 copies.

    The unrelated cohorts get every seed, and the slower cases every fourth.
    """
    results = Results(f"Studies of {people:,} people, with no option")
    for seed in range(seeds):
        _choice_of_model(results, np.random.default_rng(seed), people, seed % 4 == 0)
    for seed in range(0, seeds, 4):
        _rare_variants(results, np.random.default_rng(seed), people)
    return results.show(2)


def checks() -> Iterator[Check]:
    results = main()
    for label in ("three populations", "sibships"):
        yield Check(f"{label}: inflation", results.mean(label, "inflation"), most=1.15)
    yield Check("unrelated: the mixed model's share", results.mean("unrelated", "mixed"), most=0.1)
    for label in ("lognormal", "t(3)", "count"):
        share = results.mean(label, "below 1e-4")
        yield Check(f"{label}: p_value below 1e-4, over that level", share, most=2)
