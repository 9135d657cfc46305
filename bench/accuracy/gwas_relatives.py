"""False loci among relatives, with and without the mixed model."""

import warnings
from collections.abc import Iterator
from pathlib import Path
from statistics import NormalDist, fmean

import numpy as np

import ranksieve as rs
from accuracy.limits import Check, real_data
from ranksieve import simulate
from ranksieve._types import Array
from ranksieve.recipes._report import Results, without_notices


@without_notices()
def main(
    people: int = 10_000,
    variants: int = 10_000,
    siblings: int = 4,
    traits: int = 20,
    genotypes: Path | None = None,
) -> Results:
    """Half of each trait's variance is from the odd chromosomes. A locus on an even one is false.

    The cohort is simulated sibships, or the file `genotypes`, whose chromosomes must be numbers.
    """
    rng = np.random.default_rng(0)
    if genotypes is None:
        calls, chromosomes = (
            simulate.sibling_genotypes(rng, people, variants, siblings),
            simulate.chromosomes_of(variants),
        )
    else:
        data = rs.read(genotypes)
        if data.variants is None or not all(map(str.isdecimal, set(data.variants.chromosomes))):
            raise rs.InputError(f"{genotypes} must give every variant a numbered chromosome")
        calls, chromosomes = data.to_numpy(), data.variants.chromosomes.astype(int)
    is_null, ys = chromosomes % 2 == 0, dict[str, Array]()
    for k in range(traits):
        y = simulate.polygenic_trait(rng, calls, ~is_null, 0.5)
        ys[f"quantitative;{k}"] = y
        ys[f"zero-heavy;{k}"] = np.maximum(y - np.quantile(y, 0.7), 0)
        ys[f"5% cases;{k}"] = 1.0 * (y > np.quantile(y, 0.95))

    results, quantile = (
        Results(f"The even chromosomes of {len(calls):,} people"),
        NormalDist().inv_cdf,
    )
    for label, relatives in (("plain", "none"), ("mixed", "mixed")):
        with warnings.catch_warnings(action="ignore", category=rs.RanksieveWarning):
            studies = rs.gwas(calls, ys, relatives=relatives, chromosomes=chromosomes)
        for name, study in studies.items():
            null = study.scan[is_null[study.scan.index]]
            figures = {
                "inflation": (quantile(null["p_additive"].median() / 2) / quantile(0.25)) ** 2,
                "below 1e-3": 1000 * np.mean(null["p_any"] < 1e-3),
                "false loci": sum(
                    is_null[x["index"]] or bool(x["partner_of"]) for x in study.records()
                ),
            }
            results.add(f"{name.partition(';')[0]}; {label}", figures)
    return results.show(2)


def checks() -> Iterator[Check]:
    """Yield the figures that `make accuracy` holds to limits."""
    cohorts = {"sibships": main(people=4000, variants=5000, traits=5)}
    if mice := real_data("mouse_hs1940.bed"):
        cohorts["mice"] = main(traits=10, genotypes=mice)
    for name, results in cohorts.items():
        mixed = [row for row in results.values if row.endswith("mixed")]
        inflation, false = (
            fmean(results.mean(row, measure) for row in mixed)
            for measure in ("inflation", "false loci")
        )
        yield Check(f"inflation factor, {name}", inflation, 0.9, 1.15)
        yield Check(f"false loci a trait, {name}", false, most=0.2)
