"""How often an additive locus is taken for dominance, spread or an interaction."""

import itertools
from collections import Counter
from collections.abc import Iterator
from statistics import fmean

import numpy as np

import ranksieve as rs
from accuracy.limits import Check, most_by_chance
from ranksieve import simulate
from ranksieve._types import Array, Floats
from ranksieve.recipes._report import Results, Seeds, without_notices

#: Of the variance, for each locus.
SHARES = np.linspace(0.01, 0.05, 8)
LEVEL = 1e-3


def naive_claims(calls: Array, y: Floats) -> tuple[int, int, int]:
    """How many loci, and pairs of them, the usual regressions on the trait as it is would claim."""
    from scipy.stats import levene, norm

    def is_claimed(column: Floats, *others: Floats) -> bool:
        design = np.column_stack([column, np.ones(len(y)), *others])
        fit, (squares,), *_ = np.linalg.lstsq(design, y, rcond=None)
        error = np.sqrt(squares / len(y) * np.linalg.inv(design.T @ design)[0, 0])
        return bool(abs(fit[0]) / error > norm.isf(LEVEL / 2))

    columns = list(calls.T.astype(float))
    return (
        sum(is_claimed(1.0 * (g == 1), g) for g in columns),
        sum(levene(*(y[g == k] for k in np.unique(g))).pvalue < LEVEL for g in columns),
        sum(is_claimed(a * b, a, b) for a, b in itertools.combinations(columns, 2)),
    )


@without_notices()
def main(seeds: Seeds = 50, people: int = 20_000) -> Results:
    """Eight additive loci of 1 to 5% of the variance, at frequencies of 0.05 to 0.5, and an age."""
    results = Results(
        f"Percent of additive loci, or of their pairs, with p below {LEVEL}; {people:,} people, "
        f"{seeds} seeds"
    )
    n_loci = len(SHARES)
    n_pairs, counts = n_loci * (n_loci - 1) // 2, Counter[tuple[str, str]]()
    for seed, kind in itertools.product(range(seeds), simulate.ADDITIVE_TRAITS):
        rng = np.random.default_rng([seed, *kind.encode()])
        calls = rng.binomial(2, rng.uniform(0.05, 0.5, n_loci), (people, n_loci)).astype(np.int8)
        effects, age = np.sqrt(SHARES) * rng.choice([-1, 1], n_loci), rng.normal(size=people)
        y = simulate.additive_trait(rng, calls @ (effects / calls.std(axis=0)) + 0.2 * age, kind)
        # Partners are held to the threshold over the number of leads.
        study = rs.gwas(
            calls, y, covariates=age, threshold=LEVEL * n_loci, chromosomes=1 + np.arange(n_loci)
        )
        leads = study.loci[study.loci["partner_of"].isna()]
        dominance, spread, pairs = naive_claims(calls, y)
        found = {
            "named additive": (leads["effect"] == "additive").sum() / n_loci,
            "with no other effect": (leads["also"].map(len) == 0).sum() / n_loci,
            "p_dominance": (study.scan["p_dominance"] < LEVEL).mean(),
            "p_spread": (study.scan["p_spread"] < LEVEL).mean(),
            "partners": (len(study.loci) - len(leads)) / n_pairs,
            "usual: genotypic": dominance / n_loci,
            "Levene": spread / n_loci,
            "product": pairs / n_pairs,
        }
        counts.update({(kind, measure): share for measure, share in found.items()})
    for (kind, measure), total in counts.items():
        results.add(kind, {measure: 100 * total / seeds})
    return results.show(1)


def checks() -> Iterator[Check]:
    """Yield the figures that `make accuracy` holds to limits."""
    seeds = 20
    results = main(seeds=seeds)
    most = 100 * most_by_chance(LEVEL, seeds * len(SHARES) * len(results.values))
    for measure in ("p_dominance", "p_spread", "partners"):
        yield Check(
            f"percent claimed, {measure}", fmean(results.means(measure).values()), most=most
        )
    yield Check("percent named additive", min(results.means("named additive").values()), least=98)
