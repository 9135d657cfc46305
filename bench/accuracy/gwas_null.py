"""The study's error rates on traits that no variant affects."""

import tempfile
from collections.abc import Iterator
from pathlib import Path
from statistics import fmean

import numpy as np

import ranksieve as rs
from accuracy.limits import Check, most_by_chance
from ranksieve import simulate
from ranksieve.recipes._report import Results, Seeds, without_notices

VARIANTS = ("common", "common, 2% missing", "20 to 100 copies", "20 to 100, 2% missing")


@without_notices()
def main(
    seeds: Seeds = 5, people: int = 10_000, variants: int = 20_000, traits: int = 20
) -> Results:
    """Each seed is a new cohort with Fst 0.1, and `traits` draws of each kind of trait."""
    results = Results(
        f"The share of p_any below each level, over that level; {people:,} people, and up to "
        f"{seeds * variants * traits:,} tests a row"
    )
    for seed in range(seeds):
        rng = np.random.default_rng(seed)
        cohort = simulate.simulate_people(rng, people)
        for name in VARIANTS:
            if name == "common":
                calls = simulate.common_genotypes(rng, cohort, variants, linked=False)
            elif "missing" not in name:
                calls = simulate.rare_genotypes(rng, cohort, variants)
            else:
                for column in calls.T:
                    column[rng.integers(people, size=rng.binomial(people, 0.0202))] = -1
            with tempfile.TemporaryDirectory() as folder:
                simulate.write_plink(Path(folder, "null"), calls)
                data = rs.read(Path(folder, "null.bed"))
                for kind in simulate.NULL_TRAITS:
                    ys = {str(k): simulate.null_trait(rng, cohort, kind) for k in range(traits)}
                    studies = rs.gwas(data, ys, covariates=cohort.covariates, loci=False).values()
                    log_p = np.concatenate([study.log10_p() for study in studies])
                    rates = {f"1e-{k}": np.mean(log_p < -k) * 10**k for k in (3, 5)}
                    inflation = np.mean([study.inflation for study in studies])
                    results.add(f"{kind}; {name}", rates | {"inflation": inflation})
    return results.show(2)


def checks() -> Iterator[Check]:
    """Yield the figures that `make accuracy` holds to limits."""
    variants, traits = 10_000, 10
    results = main(seeds=1, people=5000, variants=variants, traits=traits)
    rates = results.means("1e-3").values()
    most = 1000 * most_by_chance(1e-3, variants * traits)
    yield Check("share below 1e-3 over that, highest", max(rates), most=most)
    yield Check("share below 1e-3 over that, mean", fmean(rates), 0.7, 1.05)
    most = 1e5 * most_by_chance(1e-5, variants * traits * len(rates))
    yield Check(
        "share below 1e-5 over that, mean", fmean(results.means("1e-5").values()), most=most
    )
    # With one or two carriers among the cases, p is too coarse for its median to say anything.
    factors = [v for row, v in results.means("inflation").items() if "cases; 20 to" not in row]
    yield Check("inflation factor, highest", max(factors), most=1.05)
