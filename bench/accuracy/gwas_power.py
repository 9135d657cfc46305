"""The study's power on 34 planted loci, beside the usual tests'."""

import subprocess
import tempfile
from collections import Counter
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Annotated, Any

import numpy as np
from typer import Option

import ranksieve as rs
from accuracy.limits import Check
from ranksieve import simulate
from ranksieve._types import Array, Floats
from ranksieve.recipes._report import Results, Seeds, without_notices


def score(found: Iterable[int], truth: dict[int, str], clumps: bool) -> dict[str, int]:
    """A locus is found by any variant of its linkage block. Every other finding is false, and so
    is a second one in a block, unless the method only `clumps` its hits by block."""
    kind_of = {place // simulate.BLOCK: kind for place, kind in truth.items()}
    blocks = [index // simulate.BLOCK for index in found]
    kinds = Counter(kind_of[block] for block in set(blocks) if block in kind_of)
    n_false = len(set(blocks) if clumps else blocks) - kinds.total()
    by_kind = {f"{kind} ({count})": kinds[kind] for kind, count in Counter(truth.values()).items()}
    return {f"all ({len(truth)})": kinds.total(), **by_kind, "false": n_false}


def plink2_hits(prefix: Path, threshold: float, test: str = "ADD") -> list[int]:
    files = ["--bfile", prefix, "--pheno", f"{prefix}.pheno", "--covar", f"{prefix}.cov"]
    model = ["hide-covar", *["genotypic"] * (test != "ADD")]
    command = ["plink2", *files, "--glm", *model, "--out", prefix]
    subprocess.run(list(map(str, command)), check=True, capture_output=True)
    header, *rows = map(str.split, Path(f"{prefix}.y.glm.linear").read_text().splitlines())
    p_values = (row[header.index("P")] for row in rows if row[header.index("TEST")] == test)
    return [j for j, p in enumerate(p_values) if p != "NA" and float(p) <= threshold]


def levene_hits(calls: Array, y: Floats, covariates: Floats, threshold: float) -> list[int]:
    """About each genotype's median, of the trait adjusted for the covariates."""
    from scipy.stats import f as fisher

    design = np.column_stack([np.ones(len(y)), covariates])
    left = y - design @ np.linalg.lstsq(design, y, rcond=None)[0]
    order, hits = np.argsort(left), []
    left = left[order]
    for j, column in enumerate(calls.T):
        parts = [part for k in range(3) if len(part := left[column[order] == k])]
        parts = [np.abs(part - part[len(part) // 2]) for part in parts]
        within, df = sum(len(part) * part.var() for part in parts), len(parts) - 1
        between = len(y) * np.concatenate(parts).var() - within
        if fisher.sf(between / df / (within / (len(y) - df - 1)), df, len(y) - df - 1) <= threshold:
            hits.append(j)
    return hits


def share_named_rightly(loci: Any, truth: dict[int, str]) -> float:
    """Of the heterozygote and spread loci that were found."""
    name_of = {"heterozygote": "dominance", "spread": "spread"}
    expected = {k // simulate.BLOCK: name_of[kind] for k, kind in truth.items() if kind in name_of}
    found = zip(loci["index"] // simulate.BLOCK, loci["effect"], strict=True)
    are_right = [expected[block] == effect for block, effect in found if block in expected]
    return float(np.mean(are_right or [np.nan]))


@without_notices()
def main(
    seeds: Seeds = 20,
    people: int = 10_000,
    variants: int = 20_000,
    plink2: Annotated[bool, Option(help="Run the plink2 on the path too.")] = False,
) -> Results:
    """Three admixed ancestries, and covariates that shift the trait's mean and its spread."""
    results = Results(
        f"Loci found among {people:,} people and {variants:,} variants, {seeds} seeds"
    )
    for seed in range(seeds):
        rng = np.random.default_rng(seed)
        cohort = simulate.simulate_people(rng, people)
        calls = simulate.common_genotypes(rng, cohort, variants)
        y, truth = simulate.planted_trait(rng, cohort, calls)
        with tempfile.TemporaryDirectory() as folder:
            prefix = Path(folder, "cohort")
            simulate.write_plink(prefix, calls)
            simulate.write_table(prefix.with_suffix(".pheno"), {"y": y})
            simulate.write_table(prefix.with_suffix(".cov"), cohort.covariates)
            data = rs.read(prefix, pheno=f"{prefix}.pheno", covar=f"{prefix}.cov")
            study = rs.gwas(data, data.y, covariates=data.given)
            named = {"named rightly": share_named_rightly(study.loci, truth)}
            results.add("ranksieve gwas", score(study.loci["index"], truth, clumps=False) | named)
            threshold, covariates = study.threshold, np.column_stack([*cohort.covariates.values()])
            if plink2:
                hits = {"plink2 --glm": plink2_hits(prefix, threshold)}
                hits["plink2 --glm genotypic"] = plink2_hits(prefix, threshold, "GENO_2DF")
            else:
                regression = study.scan.index[study.scan["p_value"] <= threshold]
                hits = {"a linear regression": list(regression)}
            hits["Levene"] = levene_hits(calls, y, covariates, threshold)
            hits["any of those"] = [column for each in hits.values() for column in each]
            for method, columns in hits.items():
                results.add(method, score(columns, truth, clumps=True))
    return results.show(2)


def checks() -> Iterator[Check]:
    """Yield the figures that `make accuracy` holds to limits."""
    results = main(seeds=5)
    ours, regression, *_ = results.values
    yield Check("loci found, of 34", results.mean(ours, "all (34)"), least=32)
    gain = results.mean(ours, "all (34)") - results.mean(regression, "all (34)")
    yield Check("loci beyond a regression's", gain, least=8)
    yield Check("false loci", results.mean(ours, "false"), most=0.6)
    yield Check("effects named rightly", results.mean(ours, "named rightly"), least=0.9)
