"""Jobs that share a prefix or a checkpoint, and jobs that are stopped."""

import signal
import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import ranksieve as rs
from ranksieve import simulate
from ranksieve.cli.study_files import StudyFiles
from support.studies import small_cohort


@pytest.fixture
def gwas(cli, tmp_path, monkeypatch):
    """Each trait has an effect of its own size."""
    monkeypatch.chdir(tmp_path)
    problem = small_cohort()
    simulate.write_plink("set", problem["X"][:, :20])

    def run(trait, *options, size=1, out="out"):
        simulate.write_table("p.txt", {trait: size * problem["y"]})
        return cli("gwas", "set", "--pheno=p.txt", f"--out={out}", *options)

    return run


def saved():
    return sorted(path.name for path in Path().iterdir() if not path.name.startswith(("set", "p.")))


def sizes():
    betas = {
        path.name: pd.read_csv(path, sep="\t")["beta"][1] for path in Path().glob("*.scan.tsv")
    }
    return {name: round(beta / min(betas.values())) for name, beta in betas.items()}


@pytest.mark.parametrize(
    "traits", [["BMI>30", "BMI<30", "BMI_30"], ["BMI_30", "BMI<30", "BMI>30"]], ids=" ".join
)
def test_jobs_under_one_prefix_keep_their_files(gwas, traits):
    for order in (range(3), [2, 0, 1]):
        for k in order:
            assert gwas(traits[k], size=k + 1).status == 0
        assert sizes() == {
            f"out.BMI_30{end}.scan.tsv": k for k, end in enumerate(["", "_2", "_3"], 1)
        }
    assert Path("out.BMI_30_2.trait").read_text() == "BMI<30\n"


def test_long_names_that_differ_at_their_ends(gwas):
    for k, end in enumerate("ab", 1):
        assert (
            gwas("t" * 129 + end, "--plot", "--checkpoint", end * 240, size=k, out="p" * 115).status
            == 0
        )
    assert sorted(sizes().values()) == [1, 2]


@pytest.mark.parametrize(
    "option", ["--out=" + "o" * 250, "--out=" + "o" * 300, "--checkpoint=" + "c" * 253]
)
def test_a_name_too_long_is_refused_before_the_run(gwas, option):
    run = gwas("y", option) if "checkpoint" in option else gwas("y", out=option[6:])
    assert (run.status, "name too long" in run.err, "tested" in run.err) == (2, True, False)


def test_a_new_scan_leaves_no_older_loci_beside_it(gwas):
    gwas("y", "--plot")
    endings = "credible.tsv", "loci.png", "loci.tsv", "png", "scan.tsv"
    assert saved() == ["out.log", *(f"out.y.{ending}" for ending in endings)]
    gwas("y", "--no-loci")
    assert saved() == ["out.earlier", "out.log", "out.y.scan.tsv"]
    assert "out.y.* are from an earlier run" in gwas("y", size=0).err


def test_loci_are_not_saved_beside_another_run_s_scan(gwas):
    files, study = StudyFiles(Path("out"), ["y"]), rs.gwas(**small_cohort())
    files.save_scan(study, 1)
    gwas("y", "--no-loci")
    with pytest.raises(rs.InputError, match="is another run's"):
        files.save_loci(study)
    assert saved() == ["out.log", "out.y.scan.tsv"]


@pytest.mark.parametrize(
    "number", [signal.SIGTERM, signal.SIGHUP, signal.SIGINT], ids=lambda n: n.name
)
def test_a_signal_while_the_scan_is_written(gwas, number):
    gwas("y", out="set")
    code = f"""
import signal
from ranksieve.cli.main import main
from ranksieve import Study
def scan_tsv(*_):
    yield b"half"
    signal.raise_signal({int(number)})
signal.signal(signal.SIGHUP, signal.SIG_DFL)
signal.signal(signal.SIGINT, signal.default_int_handler)
Study.scan_tsv = scan_tsv
main("gwas set --pheno=p.txt --out=out --checkpoint=run".split())
"""
    done = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True)
    assert (done.returncode in (-number, 128 + number), "Traceback" in done.stderr) == (True, False)
    assert saved() == ["out.log", "run"]
    assert Path("out.log").read_text().endswith(f"error: stopped by {number.name}\n")


@pytest.mark.parametrize("command", [rs.gwas, rs.foci])
def test_a_checkpoint_belongs_to_one_running_job(tmp_path, command):
    x, y = (small_cohort()[key] for key in "Xy")
    path, refusals = tmp_path / "run", []

    def second_job(_):
        with pytest.raises(rs.InputError, match="another job is using the checkpoint") as refusal:
            command(x[::-1], y, checkpoint=path)
        refusals.append(refusal)

    command(x, y, checkpoint=path, progress=second_job)
    command(x, y, checkpoint=path, progress=pytest.fail)
    assert (len(refusals) > 0, list(tmp_path.iterdir())) == (True, [path])


def test_another_job_s_records_are_never_taken(tmp_path):
    """As where a file system's locks don't reach across machines."""
    x, y = (small_cohort()[key] for key in "Xy")
    ours, theirs = tmp_path / "ours", tmp_path / "theirs"
    rs.gwas(x, y, checkpoint=ours)
    rs.gwas(np.roll(x, 1, axis=1), y, checkpoint=theirs)
    ours.write_bytes(ours.read_bytes() + theirs.read_bytes().partition(b"\n")[2])
    with pytest.raises(rs.InputError, match="holds results of another job"):
        rs.gwas(x, y, checkpoint=ours)
