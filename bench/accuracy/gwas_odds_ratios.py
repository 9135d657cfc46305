"""Large odds ratios of rare variants: the estimates, and how often they are within two errors."""

import warnings
from collections.abc import Iterator
from statistics import fmean

import numpy as np

import ranksieve as rs
from accuracy.limits import Check
from ranksieve import simulate
from ranksieve.recipes._report import Results, Seeds, without_notices

ODDS_RATIOS = (4, 6, 8)


@without_notices()
def main(seeds: Seeds = 100, people: int = 5000, variants: int = 2000) -> Results:
    """Sibships of four with 5% cases, a polygenic effect, and three variants of frequency 1%."""
    results = Results(f"Odds ratios among {people:,} people, {seeds} seeds")
    warnings.filterwarnings("ignore", ".*close relatives")
    for seed in range(seeds):
        rng = np.random.default_rng(seed)
        calls = simulate.sibling_genotypes(rng, people, variants)
        polygenic = simulate.polygenic_trait(rng, calls, np.ones(variants, bool), 1)
        causal = np.arange(len(ODDS_RATIOS)) * variants // len(ODDS_RATIOS)
        calls[:, causal] = rng.binomial(2, 0.01, (people, len(causal)))
        age = rng.normal(size=people)
        log_odds = -3.3 + 0.3 * age + 0.5 * polygenic + calls[:, causal] @ np.log(ODDS_RATIOS)
        y = rng.logistic(size=people) < log_odds
        for relatives in ("none", "mixed"):
            scan = rs.gwas(
                calls,
                y,
                covariates=age,
                relatives=relatives,
                chromosomes=1 + 4 * np.arange(variants) // variants,
                loci=False,
            ).scan
            for column, ratio in zip(causal, ODDS_RATIOS, strict=True):
                beta, error = scan.loc[column, ["beta", "standard_error"]]
                is_close = abs(beta - np.log(ratio)) < 2 * error
                row = f"{ratio}; {'plain' if relatives == 'none' else relatives}"
                results.add(row, {"estimate": np.exp(beta), "within 2 errors": is_close})
    return results.show(2)


def checks() -> Iterator[Check]:
    """Yield the figures that `make accuracy` holds to limits."""
    results = main(seeds=30, variants=600)
    covered = fmean(results.means("within 2 errors").values())
    yield Check("estimates within two standard errors", covered, least=0.88)
    for row, estimate in results.means("estimate").items():
        truth = int(row.partition(";")[0])
        yield Check(f"odds ratio {row}", estimate, 0.75 * truth, 1.25 * truth)
