"""A rerun on a checkpoint or under the same prefix loses nothing, and mixes nothing."""

import errno
import fcntl
import shutil
from pathlib import Path

import numpy as np
import pytest

from ranksieve import simulate

N, P = 300, 240
STUDY = "g.bed --pheno y.tsv --covar c.tsv --interact age --threads 1"


@pytest.fixture
def cohort(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    rng = np.random.default_rng(0)
    calls = rng.binomial(2, rng.uniform(0.05, 0.5, P), (N, P))
    calls[rng.random((N, P)) < 0.01] = -1
    chromosomes = np.array(["1", "2", "3", "X"]).repeat(P // 4)
    simulate.write_plink("g", calls, chromosomes=chromosomes, sexes=1 + np.arange(N) % 2)
    y = np.exp(0.6 * calls[:, 3] + 0.5 * rng.normal(size=N))
    simulate.write_table("y.tsv", {"y": y})
    simulate.write_table("logs.tsv", {"y": np.log(y)})
    simulate.write_table("c.tsv", {"age": rng.normal(size=N), "bmi": rng.normal(size=N)})
    Path("some.txt").write_text("".join(f"i{k}\n" for k in range(40)))
    Path("variants.txt").write_text("".join(f"rs{k}\n" for k in range(0, P, 2)))
    Path("genes.tsv").write_text("gene\tchromosome\tposition\ny\t1\t100000\n")


def edit(name, old, new):
    def change():
        text = Path(name).read_text()
        assert old in text
        Path(name).write_text(text.replace(old, new, 1))

    return change


def flip_a_call():
    data = bytearray(Path("g.bed").read_bytes())
    data[3] ^= 3
    Path("g.bed").write_bytes(data)


EDITS = {
    "a call": flip_a_call,
    "a position": edit("g.bim", "rs3\t0\t80000", "rs3\t0\t9080000"),
    "a chromosome": edit("g.bim", "1\trs3\t", "X\trs3\t"),
    "a variant's name": edit("g.bim", "rs3\t", "other\t"),
    "an allele": edit("g.bim", "80000\tA\tG", "80000\tG\tA"),
    "a sex": edit("g.fam", "i0 0 0 1", "i0 0 0 2"),
    "an ID": edit("g.fam", "f0 i0 ", "f0 nobody "),
    "the trait's scale": lambda: shutil.copy("logs.tsv", "y.tsv"),
    "the covariates' names": edit("c.tsv", "age\tbmi", "bmi\tage"),
}
OPTIONS = [
    *("--interact bmi", "--given age", "--maf 0.2", "--mac 80", "--max-missing 0.01"),
    *("--min-hwe 0.1", "--remove some.txt", "--extract variants.txt", "--chr 1-2"),
    *("--relatives mixed", "--autosomes 2", "--rint"),
]
OWN_OPTIONS = {
    "gwas": ["--condition rs3", "--region 1:1-500000", "--threshold 0.01", "--pairs"],
    "cis": ["--window 100000"],
}


@pytest.mark.parametrize("command", ["gwas", "gwas --rint", "cis --positions genes.tsv"])
def test_each_change_is_refused_or_equals_a_fresh_run(cohort, cli, command):
    def run(out, *more):
        for path in Path().glob(f"{out}.*"):
            path.unlink()
        done = cli(*f"{command} {STUDY} --out {out}".split(), *more)
        tables = (path for path in Path().glob(f"{out}.*") if path.suffix in (".tsv", ".parquet"))
        return done, {path.name.removeprefix(out): path.read_bytes() for path in tables}

    assert run("first", "--checkpoint", "saved")[0].status == 0
    inputs = {
        path: path.read_bytes() for path in map(Path, ("g.bed", "g.bim", "g.fam", "y.tsv", "c.tsv"))
    }
    outcomes = set()
    for change in [*EDITS, *OPTIONS, *OWN_OPTIONS[command.split()[0]]]:
        for path, content in inputs.items():
            path.write_bytes(content)
        shutil.copy("saved", "copy")
        EDITS.get(change, lambda: None)()
        more = [] if change in EDITS else change.split()
        done, resumed = run("resumed", "--checkpoint", "copy", *more)
        outcomes.add(done.status)
        if done.status:
            assert "is for other data or options" in done.err, change
        else:
            assert resumed == run("fresh", *more)[1], change
    assert outcomes == {0, 2}


def test_earlier_files_that_are_not_written_again_move_aside(cohort, cli):
    assert cli(*f"gwas {STUDY} --out o --pairs".split()).status == 0
    pairs, log = Path("o.y.pairs.tsv").read_bytes(), Path("o.log").read_bytes()
    for path in Path().glob("o.*"):
        path.chmod(0o600)
    assert "o.y.pairs.tsv to o.earlier" in cli(*f"gwas {STUDY} --out o".split()).err
    kept = {path.name: path.read_bytes() for path in Path("o.earlier").iterdir()}
    assert kept == {"o.y.pairs.tsv": pairs, "o.log": log}
    assert {path.stat().st_mode & 0o777 for path in Path().glob("o.*") if path.is_file()} == {0o600}
    cli(*f"gwas {STUDY} --out o".split())
    assert not Path("o.earlier2").exists()


def test_a_failed_run_keeps_the_earlier_log(cohort, cli):
    cli(*f"gwas {STUDY} --out o".split())
    log = Path("o.log").read_bytes()
    assert cli(*f"gwas {STUDY} --out o --target z".split()).status == 2
    assert Path("o.log").read_bytes() == log
    assert "no column 'z'" in Path("o.failed.log").read_text()


def test_a_checkpoint_may_not_name_a_file_of_the_set(cohort, cli):
    assert "g.bim is an input" in cli(*f"gwas {STUDY} --out o --checkpoint g.bim".split()).err


@pytest.mark.parametrize("number", [errno.ENOSYS, errno.ENOLCK])
def test_a_checkpoint_works_without_locks(cohort, cli, monkeypatch, number):
    def refuse(*_):
        raise OSError(number, "no locks")

    monkeypatch.setattr(fcntl, "flock", refuse)
    Path("c.lock").touch()
    done = cli(*f"gwas {STUDY} --out o --checkpoint c".split())
    assert done.status == 0
    assert "without locks" in done.err
