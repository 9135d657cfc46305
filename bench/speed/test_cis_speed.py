"""`ranksieve cis` against tensorQTL's nominal pass, as whole commands on two threads."""

import importlib.metadata
import importlib.util

import numpy as np
import pandas as pd
import pytest

from accuracy.cis_power import WINDOW
from commands import python
from ranksieve import simulate

pytestmark = pytest.mark.full

TENSORQTL = """
import sys, torch
from tensorqtl.tensorqtl import main
torch.set_num_threads(2)
sys.argv[0] = "tensorqtl"
main()
"""


def write_genes(prefix, n=500, p=100_000, n_genes=2000):
    rng = np.random.default_rng(0)
    people = simulate.simulate_people(rng, n)
    simulate.write_plink(prefix, calls := simulate.common_genotypes(rng, people, p))
    simulate.simulate_expression(rng, people, calls, n_genes).write_bed(f"{prefix}_genes.bed")
    covariates = pd.DataFrame(people.covariates, [f"i{i}" for i in range(n)])
    covariates.T.rename_axis("id").to_csv(f"{prefix}.cov", sep="\t")


@pytest.mark.skipif(not importlib.util.find_spec("tensorqtl"), reason="needs tensorqtl")
def test_cis_against_tensorqtl(in_turns, figure, prefix):
    write_genes(prefix)
    genes, covariates, window = f"{prefix}_genes.bed", f"{prefix}.cov", ("--window", WINDOW)
    ours = "cis", prefix, "--pheno", genes, "--covar", covariates, "--out", prefix, "--mac=0"
    theirs = prefix, genes, "peer", "--covariates", covariates, "--mode=cis_nominal"
    times = in_turns(
        lambda: python(
            "from ranksieve.cli.main import main; main()", *ours, *window, "--threads=2"
        ),
        lambda: python(TENSORQTL, *theirs, *window, "--output_dir", prefix.parent),
        rounds=3,
    )
    peer = pd.concat(map(pd.read_parquet, prefix.parent.glob("peer.*.parquet")))
    both = pd.read_parquet(f"{prefix}.cis.parquet").merge(
        peer, left_on=["trait", "name"], right_on=["phenotype_id", "variant_id"]
    )
    assert len(both) > 0.99 * len(peer)
    sign = np.sign(both["beta"] @ both["slope"])  # it may count the other allele
    gaps = (sign * both["slope"] - both["beta"], both["slope_se"] - both["standard_error"])
    worst = max((gap / both["standard_error"]).abs().max() for gap in gaps)
    assert worst < 0.01
    detail = f"{times[0]:.2f} s, {times[1]:.2f} s, {importlib.metadata.version('tensorqtl')}"
    figure(
        times[1] / times[0], "times faster", at_least=3, detail=f"{detail}; {worst:.1g} SE apart"
    )
