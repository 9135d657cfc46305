"""Simulated cohorts: three admixed ancestries, linkage blocks, and traits with planted loci."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np

from ranksieve._checks import InputError
from ranksieve._types import Array, Floats, Mask
from ranksieve.columns.packing import packed_calls

BLOCK = 10
FST = 0.1
NULL_TRAITS = ("normal", "lognormal", "t(3)", "count", "graded", "zero-heavy", "2% cases")
_CHROMOSOMES, _SPACING = 20, 20_000
# The chance that a haplotype keeps its state from one variant of a block to the next.
_LINKAGE = 0.9


@dataclass(frozen=True)
class People:
    #: Each person's shares of the three ancestries.
    ancestry: Floats
    #: Age, sex and ten components, of which the first two hold the ancestry.
    covariates: dict[str, Floats]
    #: What the covariates make of a trait's mean and its standard deviation.
    mean: Floats
    spread: Floats


def simulate_people(rng: np.random.Generator, n: int) -> People:
    ancestry = rng.dirichlet([0.3, 0.3, 0.3], n)
    age, sex = rng.normal(size=n), rng.integers(2, size=n).astype(float)
    components = rng.normal(size=(10, n))
    components[:2] = (ancestry @ [[1, 1], [-1, 1], [0, -2]]).T
    covariates = {"age": 55 + 8 * age, "sex": 1 + sex}
    covariates |= {f"PC{k}": values for k, values in enumerate(components, 1)}
    mean = 0.3 * age + 0.4 * sex + ancestry @ [0.6, -0.5, 0]
    spread = np.exp(0.15 * age + 0.25 * (sex - 0.5) + ancestry @ [0.2, 0, -0.2])
    return People(ancestry, covariates, mean, spread)


def _drifted(rng: np.random.Generator, ancestral: Floats) -> Floats:
    """Each ancestry's frequencies, by Balding and Nichols' model."""
    size = (1 - FST) / FST
    return rng.beta(size * ancestral[:, None], size * (1 - ancestral[:, None]), (len(ancestral), 3))


def common_genotypes(
    rng: np.random.Generator, people: People, p: int, linked: bool = True
) -> Array:
    """Calls of p variants, in columns. Those of a linkage block have similar frequencies."""
    n, ancestry = len(people.mean), people.ancestry.T.astype(np.float32)
    width = BLOCK if linked else 1
    frequencies = np.repeat(_drifted(rng, rng.uniform(0.05, 0.5, -(-p // width))), width, axis=0)
    frequencies *= rng.uniform(0.85, 1, (len(frequencies), 1))
    calls, states = np.empty((p, n), np.int8), np.empty((2, n), np.float32)
    for j in range(p):
        fresh = rng.random((2, n), np.float32)
        # A draw above the linkage, stretched back to (0, 1), is the new state.
        states = (
            np.where(fresh < _LINKAGE, states, (fresh - _LINKAGE) / (1 - _LINKAGE))
            if j % width
            else fresh
        )
        calls[j] = (states < frequencies[j].astype(np.float32) @ ancestry).sum(
            axis=0, dtype=np.int8
        )
    return calls.T


def rare_genotypes(rng: np.random.Generator, people: People, p: int) -> Array:
    """Variants with 20 to 100 copies. Drift leaves most of them in one ancestry."""
    n = len(people.mean)
    calls, counts = np.zeros((p, n), np.int8), rng.integers(20, 101, p)
    shares = rng.dirichlet(np.full(3, 60 / (2 * n) * (1 - FST) / FST), p)
    cumulative = np.repeat(people.ancestry, 2, axis=0).cumsum(axis=0).T
    for row, count, share in zip(calls, counts, shares, strict=True):
        haplotypes = set[int]()
        while missing := count - len(haplotypes):
            for chances, k in zip(cumulative, rng.multinomial(missing, share), strict=True):
                haplotypes.update(np.searchsorted(chances, rng.random(k) * chances[-1]).tolist())
        np.add.at(row, np.array(list(haplotypes)) // 2, 1)
    return calls.T


def sibling_genotypes(rng: np.random.Generator, n: int, p: int, size: int = 4) -> Array:
    """Calls in columns, for sibships of `size`, in no order. A chromosome is three stretches."""
    family, calls = rng.permutation(n) // size, np.empty((p, n), np.int8)
    length = -(-p // _CHROMOSOMES)
    for j, frequency in enumerate(rng.uniform(0.05, 0.5, p)):
        if j % length % -(-length // 3) == 0:
            maternal, paternal = 4 * family + rng.integers(2, size=(2, n)) + [[0], [2]]
        parents = (rng.random(4 * -(-n // size), np.float32) < frequency).view(np.int8)
        np.add(parents[maternal], parents[paternal], out=calls[j])
    return calls.T


def chromosomes_of(p: int) -> Array:
    return 1 + np.arange(p) // -(-p // _CHROMOSOMES)


def polygenic_trait(
    rng: np.random.Generator, calls: Array, is_causal: Mask, share: float
) -> Floats:
    """Of variance 1, with `share` of it from up to 1,000 of the causal variants."""
    genetic = np.zeros(len(calls))
    for j in rng.permutation(np.flatnonzero(is_causal))[:1000]:
        copies = np.nan_to_num(calls[:, j] - np.nanmean(calls[:, j]))
        genetic += rng.normal() * copies / (copies.std() or 1)
    noise = rng.normal(size=len(calls))
    return np.asarray(np.sqrt(share) * genetic / genetic.std() + np.sqrt(1 - share) * noise)


def null_trait(rng: np.random.Generator, people: People, kind: str) -> Floats:
    """A trait that depends on the covariates alone."""
    n = len(people.mean)
    noise = rng.standard_t(3, n) if kind == "t(3)" else rng.normal(size=n)
    latent = people.mean + people.spread * noise
    match kind:
        case "lognormal":
            return np.exp(latent)
        case "count":
            return rng.poisson(np.exp(people.mean)).astype(float)
        case "graded":
            return np.digitize(latent, np.quantile(latent, [0.4, 0.7, 0.85, 0.95])).astype(float)
        case "zero-heavy":
            return np.asarray(np.maximum(latent - np.quantile(latent, 0.7), 0))
        case "2% cases":
            odds = np.exp(people.mean)
            odds *= 0.02 / odds.mean()
            return np.asarray(rng.random(n) < odds / (1 + odds), dtype=float)
    return np.asarray(latent)


def planted_trait(
    rng: np.random.Generator,
    people: People,
    calls: Array,
    counts: tuple[int, int, int, int] = (20, 4, 4, 3),
    strength: float = 55,
) -> tuple[Floats, dict[int, str]]:
    """A trait, and the kind of each variant that acts on it.

    `counts` are of additive, heterozygote and spread loci, and of leads with a partner. Each has
    about `strength` chi-square units in the test that suits it.
    """
    n, p = calls.shape
    kinds = [
        kind
        for kind, count in zip(("additive", "heterozygote", "spread", "lead"), counts, strict=True)
        for _ in range(count)
    ]
    kinds += ["partner"] * counts[-1]
    if p < 2 * BLOCK * len(kinds):
        raise InputError(f"{len(kinds)} loci need at least {2 * BLOCK * len(kinds):,} variants")
    # One to each stretch of the genome, so that no two are linked.
    stretch, places = p // len(kinds), []
    for start in stretch * rng.permutation(len(kinds)):
        middle = np.arange(start + stretch // 4, start + 3 * stretch // 4)
        rarity = np.abs(calls[:, middle].mean(axis=0) - 1)
        places.append(int(rng.choice(middle[(rarity < 0.6) | (rarity == rarity.min())])))

    def standardised(values: Array, *beside: Array) -> Floats:
        design = np.column_stack([people.ancestry, *beside])
        residual = values - design @ np.linalg.lstsq(design, values, rcond=None)[0]
        return np.asarray(residual / residual.std())

    effect, size = np.zeros(n), np.sqrt(strength / n)
    # The loci that move the mean take this much of the variance from the noise.
    noise_share = max(1 - size**2 * (len(kinds) - counts[2]), 0.2)
    noise = rng.standard_normal((n,))
    for k, (place, kind) in enumerate(zip(places, kinds, strict=True)):
        copies, signed = standardised(calls[:, place]), size * rng.choice([-1, 1])
        if kind == "spread":
            noise *= np.exp(signed * copies / np.sqrt(2) / noise_share)
        elif kind == "heterozygote":
            effect += signed * standardised(calls[:, place] == 1, calls[:, place])
        elif kind == "partner":
            effect += signed * copies * standardised(calls[:, places[k - counts[-1]]])
        else:
            effect += signed * copies
    noise *= np.sqrt(noise_share) / noise.std()
    return people.mean + people.spread * (effect + noise), dict(zip(places, kinds, strict=True))


def write_plink(prefix: Path, calls: Array) -> None:
    """A .bed, .bim and .fam. A call of -1 is missing."""
    n, p = calls.shape
    with Path(f"{prefix}.bed").open("wb") as bed:
        bed.write(b"\x6c\x1b\x01")
        for first in range(0, p, 256):
            bed.write(packed_calls(calls[:, first : first + 256].T).tobytes())
    write_bim_and_fam(prefix, n, p)


def write_bim_and_fam(prefix: Path, n: int, p: int) -> None:
    length = -(-p // _CHROMOSOMES)
    sites = (
        f"{name}\trs{j}\t0\t{(1 + j % length) * _SPACING}\tA\tG\n"
        for j, name in enumerate(chromosomes_of(p).tolist())
    )
    Path(f"{prefix}.bim").write_text("".join(sites))
    Path(f"{prefix}.fam").write_text("".join(f"f{i} i{i} 0 0 0 -9\n" for i in range(n)))


def write_table(path: Path, columns: dict[str, Floats]) -> None:
    """Phenotypes or covariates of the people in `write_plink`'s .fam."""
    rows = np.column_stack(list(columns.values())).tolist()
    cells = ("\t".join("NA" if v != v else f"{v:.6g}" for v in row) for row in rows)
    lines = (f"f{i}\ti{i}\t{text}\n" for i, text in enumerate(cells))
    path.write_text("\t".join(["FID", "IID", *columns]) + "\n" + "".join(lines))
