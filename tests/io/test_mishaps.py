"""Damaged and changing files, other processes, and outputs that fail."""

import csv
import json
import multiprocessing
import os
import pickle
import shutil
import subprocess
import sys
from pathlib import Path

import h5py
import numpy as np
import pandas as pd
import pytest

import ranksieve as rs
from ranksieve.data import spool
from ranksieve.execution import checkpoints
from support import PAPER, ROOT, formats, sweep

COMMAND = [sys.executable, "-m", "ranksieve"]


@pytest.fixture
def y(every_format, save):
    shutil.copytree(every_format[0], ".", dirs_exist_ok=True)
    return every_format[2]


def scores_in_a_child(_):
    return [rs.foci(*_shared, max_features=2).marginal_scores for _ in range(10)]


@pytest.mark.filterwarnings("ignore:.*fork")
@pytest.mark.parametrize("name", ["set.csv", "set.vcf", "csr.h5ad"])
def test_forked_processes_share_no_file_position(y, monkeypatch, name):
    monkeypatch.setattr(spool, "_KEPT_IN_MEMORY", 100)
    monkeypatch.setattr(spool, "_LEAST_BATCH", 100)
    monkeypatch.setattr("ranksieve.io.text.lines._BLOCK_BYTES", 1000)
    monkeypatch.setitem(globals(), "_shared", (rs.read(name), y))
    expected = scores_in_a_child(0)
    with multiprocessing.get_context("fork").Pool(4) as pool:
        np.testing.assert_array_equal(pool.map(scores_in_a_child, range(4)), [expected] * 4)


_shared = ()


@pytest.mark.parametrize("in_memory", [100, 1 << 25])
@pytest.mark.parametrize("name", ["set.csv", "set.vcf", "set.parquet"])
def test_a_dataset_pickles(y, monkeypatch, name, in_memory):
    monkeypatch.setattr(spool, "_KEPT_IN_MEMORY", in_memory)
    data = rs.read(name, pheno="pheno.csv")
    copy = pickle.loads(pickle.dumps(data))
    np.testing.assert_array_equal(copy.to_numpy(), data.to_numpy())
    np.testing.assert_array_equal(copy.y, y)


@pytest.mark.slow
def test_stability_selection_in_processes(y):
    for name in ("set.csv", "set.vcf"):
        data = rs.read(name)
        one, two = (
            rs.StabilitySelector(rs.FOCISelector(2), 4, n_jobs=n).fit(data, y) for n in (1, 2)
        )
        np.testing.assert_array_equal(one.frequencies_, two.frequencies_)


def test_a_client_that_is_not_the_default(y):
    from distributed import Client

    local = {"processes": False, "host": "127.0.0.1", "dashboard_address": None, "n_workers": 1}
    with Client(set_as_default=False, protocol="tcp", **local) as client:
        data = rs.read("set.bed")
        assert rs.foci(data, y, client=client).names == rs.foci(data, y).names
        pd.testing.assert_frame_equal(rs.gwas(data, y, client=client).scan, rs.gwas(data, y).scan)


@pytest.mark.parametrize("name", ["set.bed", "set.pgen", "c.npy", "set.parquet", "dense.h5ad"])
def test_an_input_that_changes_in_mid_run(y, caplog, name):
    def rewrite(progress):
        if progress.step == 1:
            before = os.stat(name)
            content = Path(name).read_bytes()
            Path(name).write_bytes(content[:3] + content[:2:-1] if name == "set.bed" else content)
            os.utime(name, ns=(before.st_atime_ns, before.st_mtime_ns))

    with pytest.raises(rs.InputError, match=f"{name} has changed since it was opened"):
        rs.foci(rs.read(name), y, progress=rewrite, checkpoint="c.json", **PAPER)
    assert [pick["index"] for pick in json.loads(Path("c.json").read_text())["picks"]] == [1]
    assert "cut short after selecting" in caplog.text


def test_a_study_s_input_that_changes(y):
    data = rs.read("set.bed")
    Path("set.bed").write_bytes(b"")
    with pytest.raises(rs.InputError, match="has changed"):
        rs.gwas(data, y)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("shell", "status"),
    [("| head -1", 0), ("2>&1 | true", 0), ("> /dev/full", 2), (">&-", 0)],
)
def test_files_are_whole_whatever_happens_to_standard_output(save, shell, status):
    frame = pd.DataFrame(np.random.default_rng(0).normal(size=(9, 4000))).add_prefix("g")
    frame.assign(note="x").to_csv("wide.csv", index=False)
    command = f"set -o pipefail; {' '.join(COMMAND)} xi wide.csv --target g0 --out o.tsv {shell}"
    run = subprocess.run(["bash", "-c", command], capture_output=True, text=True)
    assert (run.returncode, "Traceback" in run.stderr) == (status, False)
    assert len(Path("o.tsv").read_text().splitlines()) == 1 + 4000


def test_a_name_that_the_terminal_can_t_encode(save):
    save("t.csv", "gène,y / 1,2 / 2,3")
    environment = os.environ | {"PYTHONIOENCODING": "ascii"}
    run = subprocess.run(
        [*COMMAND, "xi", "t.csv", "--target=y"], capture_output=True, env=environment
    )
    assert (run.returncode, rb"g\xe8ne" in run.stdout) == (0, True)


@pytest.mark.parametrize(
    "options",
    [
        "--out=c.json --checkpoint=c.json",
        "--plot=p.png --checkpoint=./p.png",
        "--checkpoint=set.fam",
        "--pheno=pheno.csv --checkpoint=pheno.csv",
    ],
)
def test_outputs_that_collide_are_refused_before_the_run(y, cli, options):
    before = {path: path.read_bytes() for path in Path().iterdir()}
    run = cli("foci", "set.bed", *options.split())
    assert (run.status, run.out, "choose another name" in run.err) == (2, "", True)
    assert {path: path.read_bytes() for path in Path().iterdir()} == before


def test_a_checkpoint_that_can_t_be_written_costs_no_step(y, cli, monkeypatch):
    def refuse(path, _):
        raise rs.InputError(f"can't write {path}: No space left on device")

    expected = cli("foci", "set.bed", "--json").json
    monkeypatch.setattr(checkpoints, "write_atomically", refuse)
    run = cli("foci", "set.bed", "--json", "--checkpoint=c.json")
    assert (run.json, run.err.count("No space left")) == (expected, 1)


def test_a_file_that_can_t_be_written_costs_no_other(y, cli, monkeypatch):
    def refuse(path, _):
        raise rs.InputError(f"can't write {path}")

    monkeypatch.setattr("ranksieve.cli.output.write_atomically", refuse)
    run = cli("xi", "set.bed", "--out=o.tsv", "--plot=p.png")
    assert (run.status, "rs1" in run.out, Path("p.png").exists()) == (2, True, True)


def test_names_stay_text(save, cli):
    names = ["\x1b[2Ja", "\r=1+1", " =2", "\u202eb"]
    pd.DataFrame(dict.fromkeys([*names, "@c", "y"], range(9))).to_parquet("t.parquet")
    for command in ("xi", "foci"):
        run = cli(command, "t.parquet", "--target=y", "--out=o.csv")
        saved = Path("o.csv").read_bytes().decode()
        assert not set("\x1b\r\u202e") & set(run.out + run.err + saved)
        cells = [
            part
            for row in csv.reader(saved.splitlines())
            for cell in row
            for part in cell.split(";")
        ]
        assert not [cell for cell in cells if cell.lstrip().startswith(("=", "@"))]


def test_a_chromosome_that_is_a_formula(y, cli):
    Path("set.bim").write_text(Path("set.bim").read_text().replace("1\trs1\t", "=1+1\trs1\t"))
    cli("xi", "set.bed", "--out=o.csv")
    cli("gwas", "set.bed", "--out=o")
    for name in ("o.csv", "o.PHENO1.scan.tsv", "o.PHENO1.loci.tsv"):
        assert Path(name).read_text().count("=1+1") == Path(name).read_text().count("'=1+1") == 1


def put(name, place, value):
    def change(group):
        group[name][place] = value

    return change


@pytest.mark.parametrize("name", ["csr.h5ad", "csc.h5ad"])
@pytest.mark.parametrize(
    "damage",
    [
        put("indices", 5, 10**8),
        put("indices", 5, -3),
        put("indptr", 4, 10**8),
        put("indptr", -1, 7),
        lambda group: group.attrs.modify("shape", [203, 20]),
        lambda group: group.attrs.modify("shape", [10**9, 150]),
    ],
)
def test_a_sparse_h5ad_out_of_range(y, cli, monkeypatch, name, damage):
    monkeypatch.setattr("ranksieve.io.formats.h5ad.survives", lambda path: True)
    with h5py.File(name, "r+") as file:
        damage(file["X"])
    run = cli("xi", name, "--target=trait")
    assert (run.status, f"{name} is damaged" in run.err) == (2, True)


@pytest.mark.slow
def test_an_h5ad_that_hangs_the_hdf5_library(y, cli):
    content = bytearray(Path("dense.h5ad").read_bytes())
    heap = content.index(b"GCOL")
    content[heap + 16 : heap + 32] = bytes(16)  # free space of no size, so a walk never advances
    Path("dense.h5ad").write_bytes(content)
    run = cli("xi", "dense.h5ad", "--target=trait")
    assert (run.status, "dense.h5ad is damaged" in run.err) == (2, True)


@pytest.mark.parametrize("header", ["", "##contig=<ID=1>\n"])
@pytest.mark.parametrize("calls", ["0/0\t0/x", "0/0\t0/3", "0/0", "0/0\t0/1\t1/1", "0/0\t0/1:7:7"])
def test_a_damaged_vcf(save, cli, header, calls):
    declared = formats.VCF_HEADER.replace("##contig=<ID=1>\n", header)
    save("v.vcf", f"{declared}a\tb\n1\t5\t.\tA\tC\t.\t.\t.\tGT\t{calls}\n", exact=True)
    run = cli("xi", "v.vcf", "--pheno", save("p.csv", "id,y / a,1 / b,2"))
    assert (run.status, run.err.startswith("error: v.vcf")) == (2, True)


@pytest.mark.slow
@sweep("count", "3", os.environ.get("RANKSIEVE_MUTATIONS", "12"))
def test_mutated_files_give_a_result_or_status_2(tmp_path, count):
    command = sys.executable, "-m", "support.mutate", tmp_path, count
    run = subprocess.run(command, cwd=ROOT / "tests", capture_output=True, text=True)
    assert run.returncode == 0, run.stderr
    assert "FAILED" not in run.stdout
    assert run.stdout.count("refused") == len(formats.NAMES) + 8
