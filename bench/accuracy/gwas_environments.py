"""The error rate and the power of the gene-by-environment test."""

from collections.abc import Iterator

import numpy as np

import ranksieve as rs
from accuracy.limits import Check, most_by_chance
from ranksieve import simulate
from ranksieve._types import Array, Floats
from ranksieve.recipes._report import Results, Seeds, without_notices

KINDS = ("normal", "lognormal", "t(3)", "count", "2% cases")
LEVEL, STRENGTH = 1e-3, 55


def usual_share(calls: Array, y: Floats, environment: Floats, covariates: Floats) -> float:
    """Below the level in a linear regression with the product, the two and the covariates."""
    from scipy.stats import norm

    basis = np.linalg.qr(np.column_stack([np.ones(len(y)), environment, covariates]))[0]
    y, g, product = (
        each - basis @ (basis.T @ each) for each in (y, calls, calls * environment[:, None])
    )
    product -= g * (g * product).sum(axis=0) / (g * g).sum(axis=0)
    z = y @ product / np.sqrt((product * product).sum(axis=0) * y.var())
    return float(np.mean(np.abs(z) > norm.isf(LEVEL / 2)))


@without_notices()
def main(seeds: Seeds = 20, people: int = 10_000, variants: int = 20_000) -> Results:
    """The environment follows ancestry, and changes the trait's mean and its spread."""
    results = Results(
        f"Null variants below {LEVEL}, per thousand; and the share of interactions of {STRENGTH} "
        f"chi-square units that became a locus. {people:,} people, {variants:,} variants"
    )
    for seed in range(seeds):
        rng = np.random.default_rng(seed)
        cohort = simulate.simulate_people(rng, people)
        calls = simulate.common_genotypes(rng, cohort, variants, linked=False)
        exposure = rng.normal(size=people) + cohort.ancestry @ [1, -1, 0]
        exposure = (exposure > 0.5).astype(float) if seed % 2 else exposure
        e = (exposure - exposure.mean()) / exposure.std()
        # Its effect differs by ancestry, which a product with any variant would pick up.
        mean = cohort.mean + e * (0.3 + 0.2 * cohort.ancestry[:, 0])
        spread = cohort.spread * np.exp(0.25 * e)
        exposed = simulate.People(cohort.ancestry, cohort.covariates, mean, spread)
        traits = {kind: simulate.null_trait(rng, exposed, kind) for kind in KINDS}

        causal = int(np.argmax(calls[:, :50].var(axis=0)))
        covariates = np.column_stack([*cohort.covariates.values()])
        design = np.column_stack([np.ones(people), covariates])
        product = e * (
            calls[:, causal] - design @ np.linalg.lstsq(design, calls[:, causal], rcond=None)[0]
        )
        size = np.sqrt(STRENGTH * np.sum((product * spread) ** 2)) / (product @ product)
        traits["planted"] = traits["normal"] + size * product

        studies = rs.gwas(calls, traits, covariates=cohort.covariates, interact={"E": exposure})
        for kind in KINDS:
            usual = usual_share(calls[:, :2000], traits[kind], e, covariates)
            share = np.mean(studies[kind].scan["p_x_E"] < LEVEL)
            results.add(kind, {"p_x": 1000 * share, "usual regression": 1000 * usual})
        loci = studies["planted"].loci.set_index("index")
        effects = [loci["effect"][causal], *loci["also"][causal]] if causal in loci.index else []
        results.add("normal", {"found": "environment" in effects})
    return results.show(2)


def checks() -> Iterator[Check]:
    """Yield the figures that `make accuracy` holds to limits."""
    results = main(seeds=4, variants=5000)
    most = 1000 * most_by_chance(LEVEL, 4 * 5000)
    for kind, rate in results.means("p_x").items():
        yield Check(f"per thousand below 1e-3, {kind}", rate, most=most)
    yield Check("power", results.mean("normal", "found"), least=0.75)
