"""Threads, budgets, other traits, checkpoints and clusters: none changes a bit of a study."""

import json
import os
import pickle
import re
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest

import ranksieve as rs
from ranksieve import simulate
from support import DATA
from support.studies import assert_same

pytestmark = pytest.mark.filterwarnings("ignore:.*inflation factor")


@pytest.fixture(scope="module")
def cohort(tmp_path_factory):
    rng, folder = np.random.default_rng(0), tmp_path_factory.mktemp("study")
    people = simulate.simulate_people(rng, 2500)
    calls = simulate.common_genotypes(rng, people, 2400)
    y = simulate.planted_trait(rng, people, calls, (3, 1, 1, 2), strength=110)[0]
    traits = {"y": y, "tied": np.maximum(y, 0.5), "case": 1.0 * (y > 1)}
    traits["tied"][::7] = np.nan
    calls[rng.random(calls.shape) < 0.01] = -1
    simulate.write_plink(folder / "set", calls)
    simulate.write_table(folder / "traits.txt", traits)
    simulate.write_table(folder / "covariates.txt", dict(list(people.covariates.items())[:4]))
    data = rs.read(folder / "set", pheno=folder / "traits.txt", covar=folder / "covariates.txt")

    def study(x=data, traits=data.traits, **settings):
        return rs.gwas(x, traits, covariates=data.given, **settings)

    expected = study(n_threads=1)
    assert "interaction" in expected["y"].loci["effect"].tolist()
    return folder, data, study, expected


def test_threads_and_the_least_budget(cohort):
    _, _, study, expected = cohort
    assert_same(study(n_threads=3), expected)
    with pytest.raises(rs.InputError, match=r"need at least \d+MB, but memory is 1MB") as refusal:
        study(memory="1MB")
    least, reports = re.search(r"\d+MB", str(refusal.value))[0], []
    assert_same(study(memory=least, progress=reports.append), expected)
    assert len(reports) > 2
    assert reports[-1].done == reports[-1].total == 2400


def test_a_trait_is_the_same_alone(cohort):
    _, data, study, expected = cohort
    for name, y in data.traits.items():
        assert_same(study(traits={name: y}), {name: expected[name]})


def test_more_traits_than_fit_take_more_passes(cohort):
    _, data, study, _ = cohort
    traits, reports = {str(k): np.roll(data.traits["y"], k) for k in range(12)}, []
    found = study(traits=traits, loci=False, memory="10MB", progress=reports.append)
    assert reports[-1].step > 1
    assert_same(found, study(traits=traits, loci=False))


@pytest.mark.slow
def test_dosages_in_any_block(cohort, client):
    _, data, study, _ = cohort
    x = data.to_numpy(slice(0, 700)).astype(np.float32)
    x[::3, ::2] *= 0.9
    expected = study(x, n_threads=1)
    assert_same(study(np.ascontiguousarray(x), n_threads=3, memory="45MB"), expected)
    assert_same(study(x, client=client), expected)


def test_on_a_cluster(cohort, client, tmp_path):
    _, _, study, expected = cohort
    settings = {"client": client, "checkpoint": tmp_path / "run.ckpt"}
    with pytest.raises(KeyboardInterrupt):
        study(progress=stop_at(1, 500), **settings)
    assert_same(study(**settings), expected)


@pytest.mark.slow
def test_the_command_s_files_are_equal_however_it_runs(cohort, tmp_path):
    folder = cohort[0]

    def run(name, *options, threads="1"):
        files = "--pheno", folder / "traits.txt", "--covar", folder / "covariates.txt"
        command = "gwas", folder / "set", *files, "--json", "--out", tmp_path / name, *options
        done = subprocess.run(
            [sys.executable, "-m", "ranksieve", *command],
            env=os.environ | {"OMP_NUM_THREADS": threads},
            capture_output=True,
            check=True,
        )
        return [done.stdout, *(path.read_bytes() for path in sorted(tmp_path.glob(f"{name}.*")))]

    expected = run("one")
    assert len(expected) == 11
    assert run("two", threads="2") == expected
    assert run("cluster", "--workers=2", "--memory=50MB") == expected


def stop_at(step, done):
    def report(progress):
        if (progress.step, progress.done) >= (step, done):
            raise KeyboardInterrupt

    return report


@pytest.mark.parametrize("step", [1, 2])
@pytest.mark.parametrize("cut", [0, 9])
def test_a_stopped_study_resumes(cohort, tmp_path, monkeypatch, step, cut):
    monkeypatch.setattr("ranksieve.execution.budget.BLOCK_BYTES", 1 << 20)
    _, _, study, expected = cohort
    path, reports = tmp_path / "run.ckpt", []
    with pytest.raises(KeyboardInterrupt):
        study(checkpoint=path, progress=stop_at(step, 1000))
    path.write_bytes(path.read_bytes()[: path.stat().st_size - cut])  # as if killed in mid-write
    monkeypatch.setattr("ranksieve.execution.budget.BLOCK_BYTES", 700_000)
    assert_same(study(checkpoint=path, progress=reports.append), expected)
    assert reports[0].step == step
    assert reports[0].done > 700
    assert_same(study(checkpoint=path, progress=pytest.fail), expected)


def small_problem():
    x = (np.arange(1200).reshape(200, 6) ** 2 * 7919 % 1009 % 3).astype(float)
    return {
        "X": x,
        "y": x[:, 1] + np.arange(200) * 37 % 101 / 32,
        "covariates": np.arange(200.0) % 7,
        "numeric": "covariates",
    }


@pytest.mark.parametrize(
    ("change", "reason"),
    [
        (lambda p: p["X"].__setitem__((39, 5), 0.5), "X has other values"),
        (lambda p: p.update(y=-p["y"]), "y has other values"),
        (lambda p: p.update(covariates=None, numeric=()), "a covariate has other values"),
        (lambda p: p.update(mac=5), "mac was 20.0, not 5.0"),
        (lambda p: p.update(y={"LDL": p["y"]}), "the traits was"),
    ],
)
def test_a_checkpoint_for_something_else_is_refused(tmp_path, change, reason):
    problem, path = small_problem(), tmp_path / "run.ckpt"
    rs.gwas(**problem, checkpoint=path)
    before = path.read_bytes()
    change(problem)
    with pytest.raises(rs.InputError, match=reason):
        rs.gwas(**problem, checkpoint=path)
    with pytest.raises(rs.InputError, match="not a ranksieve checkpoint of this command"):
        rs.foci(problem["X"], np.arange(200), checkpoint=path)
    assert path.read_bytes() == before


def test_a_checkpoint_that_fails_in_mid_run_loses_nothing(cohort, tmp_path):
    _, _, study, expected = cohort
    path = tmp_path / "run.ckpt"

    def block_it(_):
        if path.is_file():
            path.unlink()
            path.mkdir()

    with pytest.warns(rs.RanksieveWarning, match="goes on without its checkpoint"):
        assert_same(study(checkpoint=path, progress=block_it), expected)


def test_format_1_files_still_open(tmp_path):
    expected, path = rs.gwas(**small_problem()), tmp_path / "run.ckpt"
    path.write_bytes((DATA / "study_format_1.ckpt").read_bytes())
    assert json.loads(path.read_bytes().split(b"\n")[0])["format"] == 1
    resumed = rs.gwas(**small_problem(), checkpoint=path)
    pd.testing.assert_frame_equal(resumed.scan, expected.scan)
    pd.testing.assert_frame_equal(resumed.loci, expected.loci)
    found = pickle.loads((DATA / "study_format_1.pickle").read_bytes())
    pd.testing.assert_frame_equal(found.scan, expected.scan.iloc[:, :16])
    pd.testing.assert_frame_equal(found.loci.iloc[:, :11], expected.loci.iloc[:, :11])
    assert found.loci["name"].tolist() == ["x1"]
    assert found.loci["beta"].isna().all()
    assert (found.credible.empty, found.inflation_by_test) == (True, {"additive": found.inflation})


def test_a_study_pickles(cohort):
    assert_same(pickle.loads(pickle.dumps(cohort[3])), cohort[3])
