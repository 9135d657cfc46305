"""The power of `gwas --pairs`, what its screen loses, and how often it reports a false pair."""

from collections.abc import Iterator
from pathlib import Path
from statistics import fmean
from typing import Annotated, Any

import numpy as np
import typer

import ranksieve as rs
from accuracy.limits import Check, most_by_chance
from ranksieve import simulate
from ranksieve._types import Array, Floats, Indices
from ranksieve.data.memory import as_source
from ranksieve.genotypes.variants import Variants
from ranksieve.recipes._report import Results, Seeds, without_notices
from ranksieve.simulate.files import SPACING

KINDS = ("product", "checkerboard")
# Of a pair that should be found, and of the many that lie about the threshold.
_STRENGTH, _BORDERLINE, _N_BORDERLINE = 80, 52, 20


def _common(rng: np.random.Generator, calls: Array, count: int) -> Indices:
    """One from each of so many stretches, in any order."""
    is_common = np.abs(calls.mean(axis=0) - 1) < 0.5
    thirds = np.array_split(np.arange(calls.shape[1]), 3 * count)[1::3]
    return rng.permutation(
        [rng.choice(each[is_common[each] | ~is_common[each].any()]) for each in thirds]
    )


def _study(calls: Array, columns: Indices, y: Any, cohort: simulate.People) -> Any:
    chromosomes = simulate.chromosomes_of(calls.shape[1])[columns].astype(str)
    variants = Variants.of(chromosome=chromosomes, position=SPACING * (1 + columns))
    source = as_source(calls[:, columns]).with_schema(
        names=list(map(str, columns)), variants=variants
    )
    return rs.gwas(source, y, covariates=cohort.covariates, pairs=True)


def _blocks(pairs: Any) -> dict[frozenset[int], float]:
    blocks = pairs[["name_1", "name_2"]].astype(int).to_numpy() // simulate.BLOCK
    return dict(zip(map(frozenset, blocks.tolist()), pairs["p_value"], strict=True))


def _nulls(
    rng: np.random.Generator, cohort: simulate.People, calls: Array
) -> tuple[dict[str, Floats], Indices]:
    """Traits without a pair, and the variants that are not left out of the file."""
    causes = _common(rng, calls, 9)
    copies = (calls[:, causes] - calls[:, causes].mean(axis=0)) / calls[:, causes].std(axis=0)
    signal = 0.3 * cohort.mean + copies[:, 1:] @ np.sqrt(np.linspace(0.01, 0.05, 8))
    traits = {"no effect": simulate.null_trait(rng, cohort, "normal")}
    for kind in ("normal", "lognormal", "exponential link", "binary"):
        traits[f"additive loci, {kind}"] = simulate.additive_trait(rng, signal, kind)
    traits["an untyped cause of 20%"] = simulate.additive_trait(rng, 0.45 * copies[:, 0], "normal")
    return traits, np.delete(np.arange(calls.shape[1]), causes[0])


@without_notices()
def main(
    seeds: Seeds = 40,
    people: int = 4000,
    variants: int = 5000,
    relatives: Annotated[
        Path | None, typer.Option(help="Real genotypes of relatives, to try instead.")
    ] = None,
) -> Results:
    """Each seed is a new cohort with Fst 0.1 and 12 covariates, or a new polygenic trait."""
    results = Results("Shares of the runs; and how many pairs a run has at the threshold")
    for seed in range(seeds):
        rng = np.random.default_rng(seed)
        if relatives:
            _among_relatives(rng, rs.read(relatives), results)
            continue
        cohort = simulate.simulate_people(rng, people)
        calls, every = simulate.common_genotypes(rng, cohort, variants), np.arange(variants)
        for kind in KINDS:
            for strength, count in ((_STRENGTH, 1), (_BORDERLINE, _N_BORDERLINE)):
                members = _common(rng, calls, 2 * count).reshape(-1, 2)
                effect = np.sum(
                    [
                        simulate.pure_pair(cohort, calls[:, a], calls[:, b], kind)
                        for a, b in members
                    ],
                    axis=0,
                )
                y = np.sqrt(strength / people) * effect
                y += cohort.mean + rng.normal(size=people) * np.sqrt(max(1 - y.var(), 0.2))
                study, truth = (
                    _study(calls, every, y, cohort),
                    {*map(frozenset, members // simulate.BLOCK)},
                )
                found = _blocks(study.pairs).keys()
                if count == 1:
                    results.add(kind, {"found": truth <= found, "any false": bool(found - truth)})
                    continue
                # Among these few, the screen is far wider.
                exact = _blocks(_study(calls, np.sort(members.ravel()), y, cohort).pairs)
                passing = {pair for pair in truth if exact.get(pair, 1) <= study.pair_threshold}
                results.add(
                    kind, {"pass exactly": len(passing), "of those, lost": len(passing - found)}
                )
        traits, typed = _nulls(rng, cohort, calls)
        for name, study in _study(calls, typed, traits, cohort).items():
            results.add(name, {"any false": len(study.pairs) > 0})
    return results.show()


def _among_relatives(rng: np.random.Generator, data: rs.Dataset, results: Results) -> None:
    y = simulate.polygenic_trait(rng, data.to_numpy(), np.ones(data.n_features, bool), 0.5)
    pairs = rs.gwas(data, y, relatives="mixed", pairs=True).pairs
    results.add("polygenic, mixed model", {"any false": len(pairs) > 0})


def checks() -> Iterator[Check]:
    """Yield the figures that `make accuracy` holds to limits."""
    seeds = 6
    results = main(seeds=seeds, variants=2000)
    for kind, share in results.means("found").items():
        yield Check(f"power, {kind}", share, least=0.8)
    lost, passing = (sum(results.means(key).values()) for key in ("of those, lost", "pass exactly"))
    yield Check("share that the screen loses", lost / passing, most=0.02)
    false = results.means("any false").values()
    yield Check(
        "runs with a false pair", fmean(false), most=most_by_chance(0.05, seeds * len(false))
    )
