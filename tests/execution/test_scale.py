"""Budgets, several files, checkpoints and clusters: none changes a bit of the result."""

import json
import os
import re
import signal
import subprocess
import sys
import threading
import time

import numpy as np
import pytest
from bed_reader import to_bed
from scipy import sparse

import ranksieve as rs
from support import DATA, PAPER, shapes
from support.plink_sets import write_set

SETTINGS = {"alpha": 0.1, "stop": False, "max_features": 4}


def assert_same(found, expected):
    for field in (
        "indices",
        "scores",
        "gains",
        "p_values",
        "marginal_scores",
        "n_filled",
        "stop_reason",
    ):
        np.testing.assert_array_equal(getattr(found, field), getattr(expected, field))
    assert found.equivalents == expected.equivalents


@pytest.fixture(scope="module")
def cohort(tmp_path_factory):
    path, x, y = write_set(tmp_path_factory.mktemp("cohort"), n=900, p=1500, missing=0.02)
    y[::40] = np.nan
    return path, x, y, rs.foci(x, y, **SETTINGS)


def test_the_least_budget_that_is_asked_for_gives_the_same_result(cohort):
    path, _, y, expected = cohort
    with pytest.raises(rs.InputError, match=r"need at least \d+MB, but memory is 1MB") as refusal:
        rs.foci(rs.read(path), y, memory="1MB", **SETTINGS)
    least, reports = re.search(r"\d+MB", str(refusal.value))[0], []
    assert_same(
        rs.foci(rs.read(path), y, memory=least, progress=reports.append, **SETTINGS), expected
    )
    assert len(reports) > 4 * 3


@pytest.mark.parametrize("kept_bytes", [0, 100_000])
def test_bins_that_are_not_all_kept_change_nothing(monkeypatch, kept_bytes):
    x, y = shapes.interaction(0, 300, 900)
    expected = rs.foci(x, y)
    monkeypatch.setattr("ranksieve.execution.budget.BLOCK_BYTES", 200_000)
    monkeypatch.setattr("ranksieve._foci.screening._MOST_CACHED_BYTES", kept_bytes)
    assert_same(rs.foci(x, y, n_threads=1), expected)


@pytest.mark.parametrize("memory", ["lots", "1,500GB", "-1GB", 0, 2.5])
def test_bad_sizes(memory):
    with pytest.raises(rs.InputError, match="memory must be"):
        rs.foci(*shapes.interaction(0, 20, 3), memory=memory)


@pytest.mark.slow
def test_k_neighbours_and_two_responses_however_they_run(cohort, client, tmp_path):
    path, x, y, _ = cohort
    settings = {"y": np.c_[y, np.roll(y, 1) > 2], "given": np.arange(900) % 2, "neighbors": "auto"}
    settings |= {"alpha": 0.1, "max_features": 2}
    expected = rs.foci(x[:, :300], **settings, n_threads=1)
    data = rs.read(path).where(np.arange(1500) < 300)
    assert_same(rs.foci(data, **settings, memory="20MB"), expected)
    assert_same(rs.foci(data, **settings, client=client, checkpoint=tmp_path / "run"), expected)
    resumed = rs.foci(data, **settings, checkpoint=tmp_path / "run", progress=pytest.fail)
    assert_same(resumed, expected)
    np.testing.assert_array_equal(resumed.p_estimates, expected.p_estimates)


def test_files_side_by_side(cohort, tmp_path, cli):
    _, x, y, expected = cohort
    paths = [tmp_path / f"chr{i}.bed" for i in range(3)]
    for i, (path, part) in enumerate(zip(paths, np.split(x, [1, 700], axis=1), strict=True)):
        names = [f"c{i}_{j}" for j in range(part.shape[1])]
        to_bed(
            path,
            part.copy(),
            properties={"sid": names, "pheno": np.nan_to_num(y, nan=-9).astype(str)},
        )
    data = rs.read(paths)
    assert_same(rs.foci(data, data.y, **SETTINGS), expected)
    assert cli("foci", *paths, "--max-features=1", "--json").names == ["c1_0"]
    np.testing.assert_array_equal(rs.read(paths, exclude=["c2_0"]).to_numpy(), np.delete(x, 700, 1))

    fam = paths[2].with_suffix(".fam")
    fam.write_text("".join(reversed(fam.read_text().splitlines(keepends=True))))
    with pytest.raises(rs.InputError, match=r"chr2\.fam have .* as sample 1; .* same order"):
        rs.read(paths)


@pytest.mark.slow
def test_on_a_cluster(cohort, client):
    path, x, y, expected = cohort
    for data in (rs.read(path), x, sparse.csr_array(x)):
        assert_same(rs.foci(data, y, client=client, **SETTINGS), expected)
    x, y = shapes.interaction(0, 500, 300)
    x[::9, ::2] = np.nan
    settings = {"given": x[:, 0], **SETTINGS}
    assert_same(rs.foci(x, y, client=client, **settings), rs.foci(x, y, **settings))


@pytest.mark.slow
@pytest.mark.parametrize("name", ["set.pgen", "set.vcf.gz", "set.parquet", "c.npy", "csr.h5ad"])
def test_every_kind_of_file_on_a_cluster(every_format, client, name):
    folder, x, y = every_format
    assert_same(
        rs.foci(rs.read(folder / name), y, client=client, **SETTINGS), rs.foci(x, y, **SETTINGS)
    )


def test_a_worker_s_error_names_the_column(client):
    x, y = shapes.interaction(0, 50, 300)
    x[7, 250] = np.inf
    with pytest.raises(rs.InputError, match=r"x250.* infinite in row 7"):
        rs.foci(x, y, client=client)


@pytest.mark.slow
def test_a_worker_killed_mid_step(cohort, client):
    path, _, y, expected = cohort
    victim, killed = next(iter(client.run(os.getpid).values())), threading.Event()

    def kill_once(progress):
        if progress.step == 2 and progress.done < progress.total and not killed.is_set():
            killed.set()
            os.kill(victim, signal.SIGKILL)

    assert_same(rs.foci(rs.read(path), y, client=client, progress=kill_once, **SETTINGS), expected)
    assert killed.is_set()


@pytest.mark.slow
def test_cluster_options(cohort, client, cli):
    command = ["foci", cohort[0], "--alpha=0.1", "--json"]
    expected = cli(*command).out
    assert cli(*command, "--scheduler", client.scheduler.address).out == expected
    run = subprocess.run(
        [sys.executable, "-m", "ranksieve", *command, "--workers=2"], capture_output=True, text=True
    )
    assert run.stdout == expected
    assert all(line.startswith("note: ") for line in run.stderr.splitlines()), run.stderr
    assert cli(*command, "--workers=1", "--scheduler=127.0.0.1:1").status == 2


@pytest.mark.slow
def test_a_killed_command_resumes(cohort, tmp_path, cli):
    command = ["foci", cohort[0], "--alpha=0.1", "--no-stop", "--max-features=9", "--json"]
    checkpoint = tmp_path / "run.json"
    with subprocess.Popen(
        [sys.executable, "-m", "ranksieve", *command, "--checkpoint", checkpoint]
    ) as process:
        while not checkpoint.exists() and process.poll() is None:
            time.sleep(0.002)
        process.kill()
    assert 1 <= len(json.loads(checkpoint.read_text())["picks"]) < 9
    resumed = cli(*command, "--checkpoint", checkpoint)
    assert "resuming after" in resumed.err
    assert resumed.out == cli(*command).out


def test_saved_steps_are_not_scored_again(cohort, tmp_path):
    _, x, y, expected = cohort
    settings, reports = {**SETTINGS, "checkpoint": tmp_path / "run.json"}, []
    rs.foci(x, y, **{**settings, "max_features": 2})
    assert_same(rs.foci(x, y, progress=reports.append, **settings), expected)
    assert {report.step for report in reports} == {3, 4}
    assert_same(rs.foci(x, y, progress=pytest.fail, **settings), expected)
    # Another level admits other rivals, so the steps are made again.
    assert_same(
        rs.foci(x, y, **{**settings, "stop": True}), rs.foci(x, y, alpha=0.1, max_features=4)
    )


def small_problem():
    x = (np.arange(240.0).reshape(40, 6) ** 2 * 7919) % 101
    return {"X": x, "y": x[:, 1] + x[:, 4], "stop": False, "max_features": 3, **PAPER}


@pytest.mark.parametrize(
    ("change", "reason"),
    [
        (lambda p: p["X"].__setitem__((39, 5), 0.5), "X has other values"),
        (lambda p: p.update(y=-p["y"]), "y has other values"),
        (lambda p: p.update(given=p["y"] % 2), "a covariate has other values"),
        (lambda p: p.update(X=p["X"][:, :5]), "n_features was 6, not 5"),
        (lambda p: p.update(random_state=1), "the seed was 0, not 1"),
        (lambda p: p.update(alpha=0.05), "alpha"),
        (lambda p: p.update(neighbors=3), "neighbors was 1, not 3"),
        (lambda p: p.update(standardize=None), "standardize was scale, not none"),
    ],
)
def test_a_checkpoint_for_something_else_is_refused(tmp_path, change, reason):
    problem, path = small_problem(), tmp_path / "run.json"
    rs.foci(**problem, checkpoint=path)
    before = path.read_bytes()
    change(problem)
    with pytest.raises(rs.InputError, match=reason):
        rs.foci(**problem, checkpoint=path)
    assert path.read_bytes() == before


@pytest.mark.parametrize(
    ("damage", "reason"),
    [
        (lambda text: text[:100], "damaged"),
        (lambda text: "id,y\n", "not a ranksieve checkpoint"),
        (lambda text: text.replace('"n_filled": 0', '"n_filled": 1'), "checksum"),
        (lambda text: text.replace('"format": 2', '"format": 3'), "upgrade"),
    ],
)
def test_a_damaged_checkpoint_is_refused(tmp_path, damage, reason):
    path = tmp_path / "run.json"
    rs.foci(**small_problem(), checkpoint=path)
    path.write_text(damage(path.read_text()))
    with pytest.raises(rs.InputError, match=reason):
        rs.foci(**small_problem(), checkpoint=path)


def test_a_format_1_checkpoint_still_resumes(tmp_path):
    path, reports = tmp_path / "run.json", []
    path.write_bytes((DATA / "checkpoint_format_1.json").read_bytes())
    assert_same(
        rs.foci(**small_problem(), checkpoint=path, progress=reports.append),
        rs.foci(**small_problem()),
    )
    assert [report.step for report in reports] == [3]
