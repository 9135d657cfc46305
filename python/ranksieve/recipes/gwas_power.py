"""The study's power on 34 planted loci, beside linear regression's."""

import shutil
import subprocess
import tempfile
from collections import Counter
from collections.abc import Iterable
from pathlib import Path

import numpy as np

import ranksieve as rs
from ranksieve import simulate
from ranksieve.recipes._report import Results, Seeds, run, without_notices


def score(found: Iterable[int], truth: dict[int, str], clumps: bool) -> dict[str, int]:
    """A locus is found by any variant of its linkage block. Every other finding is false, and so
    is a second one in a block, unless the method only `clumps` its hits by block."""
    kind_of = {place // simulate.BLOCK: kind for place, kind in truth.items()}
    blocks = [index // simulate.BLOCK for index in found]
    kinds = Counter(kind_of[block] for block in set(blocks) if block in kind_of)
    n_false = len(set(blocks) if clumps else blocks) - kinds.total()
    by_kind = {f"{kind} ({count})": kinds[kind] for kind, count in Counter(truth.values()).items()}
    return {f"all ({len(truth)})": kinds.total(), **by_kind, "false": n_false}


def plink2_hits(prefix: Path, threshold: float) -> list[int]:
    files = ["--bfile", prefix, "--pheno", f"{prefix}.pheno", "--covar", f"{prefix}.cov"]
    command = ["plink2", *files, "--glm", "hide-covar", "--out", prefix]
    subprocess.run(list(map(str, command)), check=True, capture_output=True)
    header, *rows = map(str.split, Path(f"{prefix}.y.glm.linear").read_text().splitlines())
    p_values = (row[header.index("P")] for row in rows)
    return [j for j, p in enumerate(p_values) if p != "NA" and float(p) <= threshold]


@without_notices()
def main(seeds: Seeds = 20, people: int = 10_000, variants: int = 20_000) -> Results:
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
            results.add("ranksieve gwas", score(study.loci["index"], truth, clumps=False))
            if shutil.which("plink2"):
                results.add(
                    "plink2 --glm", score(plink2_hits(prefix, study.threshold), truth, True)
                )
            else:
                hits = study.scan.index[study.scan["p_value"] <= study.threshold]
                results.add("its p_value, as plink2 is absent", score(hits, truth, True))
    return results.show(2)


if __name__ == "__main__":
    run(main)
