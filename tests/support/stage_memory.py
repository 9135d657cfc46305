"""Print each stage's peak and declared bytes for a study. It needs a process of its own.

python -m support.stage_memory FOLDER TRAIT RELATIVES PEOPLE
"""

import json
import re
import sys
import warnings
from pathlib import Path

import numpy as np

import ranksieve as rs
from ranksieve import simulate
from ranksieve._gwas import pipeline
from ranksieve._gwas.interactions.partners import Screens
from ranksieve._gwas.kinship.relatives import Kinships
from ranksieve._gwas.loci.findings import Findings
from ranksieve.execution import blocks, budget

STAGES = {
    "null models": (Kinships, "fit"),
    "scan": (pipeline, "scan"),
    "leads": (Findings, "_find"),
    "partners": (Screens, "flush"),
}


def resident(field):
    return 1024 * int(re.search(rf"{field}:\s*(\d+)", Path("/proc/self/status").read_text())[1])


def study(folder, kind, relatives, n):
    rng = np.random.default_rng(0)
    people, calls = simulate.simulate_people(rng, n), simulate.sibling_genotypes(rng, n, 1200)
    y = people.mean + calls[:, ::25].sum(axis=1) * np.sqrt(250 / n) + rng.normal(size=n)
    simulate.write_plink(f"{folder}/set", calls, chromosomes=1 + np.arange(1200) // 600)
    y = y if kind == "quantitative" else y > np.median(y)
    data = rs.read(f"{folder}/set")

    def run(memory):
        return rs.gwas(
            data,
            y,
            covariates=people.covariates,
            threshold=0.05 / 1200,
            relatives=relatives,
            memory=memory,
            n_threads=1,
        )

    return run


def main(folder, kind, relatives, n):
    warnings.simplefilter("ignore")
    study(folder, kind, relatives, 600)(None)  # so that every library is loaded
    run = study(folder, kind, relatives, int(n))
    try:
        run("1MB")
    except rs.InputError as refusal:
        least = re.search(r"\d+MB", str(refusal))[0]
    found, plan, declared = {}, blocks.fit_budget, [0]

    def planned(source, needs, *others):
        chosen = plan(source, needs, *others)
        column = source.storage.bytes_per_value * source.n_samples
        n_columns = min(chosen.block_bytes / column, source.n_features)
        declared[0] = needs.shared + needs.per_thread + 3 * n_columns * (column + needs.per_column)
        return chosen

    def measured(name, function):
        def stage(*arguments):
            Path("/proc/self/clear_refs").write_text("5")
            result = function(*arguments)
            if name != "partners" or resident("VmHWM") > resident("VmRSS"):
                found[name] = max(found.get(name, (0, 0)), (resident("VmHWM") - start, declared[0]))
            return result

        return stage

    # The narrowest blocks, or they would fill whatever a stage leaves of the budget.
    blocks.fit_budget, budget.BLOCK_BYTES = planned, 1
    for name, (owner, attribute) in STAGES.items():
        setattr(owner, attribute, measured(name, getattr(owner, attribute)))
    start = resident("VmRSS")
    run(least)
    print(json.dumps(found))


if __name__ == "__main__":
    main(*sys.argv[1:])
