"""Genes that `cis` finds, beside Bonferroni within each window of a linear regression."""

import tempfile
from collections.abc import Iterator
from pathlib import Path

import numpy as np

import ranksieve as rs
from accuracy.limits import Check
from ranksieve import simulate
from ranksieve._gwas.cis.result import DISCOVERED_BELOW, log_q_values
from ranksieve.recipes._report import Results, Seeds, without_notices

# A window then has about 1,000 of `write_plink`'s variants.
WINDOW = 10_000_000


@without_notices()
def main(
    seeds: Seeds = 5, people: int = 500, genes: int = 2000, variants: int = 100_000
) -> Results:
    """Each seed is a new cohort with Fst 0.1. Four genes in ten have a variant that acts."""
    results = Results(f"The share of genes found at q < {DISCOVERED_BELOW}, and of false findings")
    for seed in range(seeds):
        rng = np.random.default_rng(seed)
        cohort = simulate.simulate_people(rng, people)
        calls = simulate.common_genotypes(rng, cohort, variants)
        planted = simulate.simulate_expression(rng, cohort, calls, genes)
        with tempfile.TemporaryDirectory() as folder:
            simulate.write_plink(Path(folder, "set"), calls)
            data, options = rs.read(Path(folder, "set.bed")), (planted.values, planted.starts)
            study = rs.cis(data, *options, covariates=cohort.covariates, window=WINDOW)
        q_values, windows = {"cis": study.traits["q_value"]}, study.tests.groupby("trait")
        for column in ("p_value", "p_any"):
            bounds = (windows[column].min() * windows.size()).clip(upper=1)
            log_p = np.log(bounds.reindex([*planted.values], fill_value=1).to_numpy())
            q_values[f"Bonferroni of {column}"] = np.exp(log_q_values(log_p))
        for method, q in q_values.items():
            is_found, effects = np.asarray(q < DISCOVERED_BELOW), planted.effects
            found = {
                kind: is_found[effects == kind].mean() for kind in dict.fromkeys(effects) if kind
            }
            found |= {
                "all": is_found[effects != ""].mean(),
                "false": np.mean(effects[is_found] == ""),
            }
            if method == "cis":
                is_right = (study.traits["effect"] == effects)[is_found & (effects != "")]
                found["named rightly"] = is_right.mean()
            results.add(method, found)
    return results.show()


def checks() -> Iterator[Check]:
    """Yield the figures that `make accuracy` holds to limits."""
    results = main(seeds=2, genes=1000, variants=50_000)
    yield Check("false discovery rate", results.mean("cis", "false"), most=DISCOVERED_BELOW)
    for effect, least in (("additive", 0.75), ("dominance", 0.7), ("spread", 0.45)):
        yield Check(f"power, {effect}", results.mean("cis", effect), least=least)
    gain = results.mean("cis", "all") - results.mean("Bonferroni of p_value", "all")
    yield Check("power beyond Bonferroni's on a regression", gain, least=0.25)
    yield Check("effects named rightly", results.mean("cis", "named rightly"), least=0.95)
