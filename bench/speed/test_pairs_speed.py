"""`gwas --pairs` against PLINK 1.9, as whole commands on two threads."""

import shutil
import subprocess

import pytest

from commands import gwas
from test_study_speed import write_study

N, P = 10_000, 20_000


@pytest.mark.skipif(not shutil.which("plink1.9"), reason="needs plink1.9")
@pytest.mark.parametrize(
    ("pheno", "mode", "n_timed", "target"),
    [("binary", ["--fast-epistasis", "boost"], P, 8), ("one", ["--epistasis"], 1500, 60)],
)
@pytest.mark.full
def test_pairs_against_plink(in_turns, figure, prefix, pheno, mode, n_timed, target):
    """PLINK takes no covariates there. Its quantitative scan is timed on a subset, and scaled."""
    write_study(prefix, N, P)
    command = ["plink1.9", "--bfile", prefix, "--pheno", f"{prefix}.{pheno}", "--allow-no-sex"]
    command += [*mode, "--snps", f"rs0-rs{n_timed - 1}", "--threads", "2", "--out", prefix]
    ours, theirs = in_turns(
        gwas(prefix, pheno, "--pairs"),
        lambda: subprocess.run(command, capture_output=True, check=True),
        rounds=1,
    )
    theirs *= P * (P - 1) / (n_timed * (n_timed - 1))
    figure(theirs / ours, "times faster", at_least=target, detail=f"{ours:.1f} s, {theirs:.0f} s")
