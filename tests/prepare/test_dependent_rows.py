"""Copies, subjects and series are recognised once, for the sieve and FOCI alike."""

import numpy as np
import pandas as pd
import pytest

import ranksieve as rs
from accuracy.dependent_rows import copies, series, subjects
from support import PAPER

METHODS = pytest.mark.parametrize("method", [rs.sieve, rs.foci])


@pytest.fixture
def rng():
    return np.random.default_rng(0)


KINDS = {
    "300 rows copy another": copies,
    "share a value of patient_id": subjects,
    "share a value of x0": lambda rng: subjects(rng, has_id=False),
    "neighbouring rows are alike": series,
}


@METHODS
@pytest.mark.parametrize("seen", KINDS)
def test_they_give_no_false_column_and_hide_no_true_one(rng, caplog, method, seen):
    x, y = KINDS[seen](rng)
    assert len(method(x, y, groups="none", max_features=2).indices)
    assert not caplog.text
    assert method(x, y).names == []
    assert seen in caplog.text
    assert "groups='none'" in caplog.text
    assert method(x, y + 2 * np.asarray(x)[:, 3].astype(float)).names[0] == "x3"


@pytest.mark.parametrize("seen", KINDS)
def test_the_papers_method_takes_them_as_they_are(rng, seen):
    x, y = KINDS[seen](rng)
    with pytest.warns(rs.RanksieveWarning, match=seen):
        assert rs.foci(x, y, max_features=1, **PAPER).n_samples == len(y)


@METHODS
def test_copies_count_once(rng, method):
    x = rng.normal(size=(300, 3))
    y, rows = x[:, 0] + rng.normal(size=300), np.r_[np.arange(300), rng.integers(300, size=200)]
    assert method(x[rows], y[rows]).records() == method(x, y).records() != []


@METHODS
def test_series_that_are_too_slow_are_refused(rng, method):
    with pytest.raises(rs.InputError, match=r"autocorrelation.*differences from row to row"):
        method(*series(rng, r=1, n=300))


@METHODS
@pytest.mark.parametrize(
    "order", ["y", "y, in three parts", "class", "class, unsorted", "a column"]
)
def test_a_sorted_file_gives_the_selection_of_a_shuffled_one(rng, caplog, method, order):
    x = rng.normal(size=(800, 12))
    x[:, 1] += x[:, 0]
    y = x[:, 0] + x[:, 2] ** 2 + rng.normal(size=800) / 2
    key = x[:, 0] if order == "a column" else y
    if order.endswith("parts"):
        key = y + 100 * (np.arange(800) % 3)
    if order.startswith("class"):
        codes = np.digitize(y, np.quantile(y, [0.2, 0.4, 0.6, 0.8]))
        y, key = np.array([*"abcde"])[codes], codes if order == "class" else codes * 2 % 5
    rows = np.argsort(key, kind="stable")
    assert method(x[rows], y[rows]).names == method(x, y).names != []
    assert not caplog.text


def test_what_only_looks_dependent_is_left_alone(rng, caplog):
    age, store = rng.integers(20, 80, 2000), rng.integers(30, size=2000)
    effect = rng.normal(size=30)[store] + rng.normal(size=2000)
    flags = rng.integers(2, size=(2000, 5))
    tables = [
        # Few discrete columns repeat by chance, however often they are recoded.
        (np.tile(flags, 12), flags[:, 0] + rng.random(2000) > 1.2),
        (np.column_stack([age, np.log(age), (age - 50) ** 2]), age + rng.normal(size=2000) > 50),
        # Only y is alike within a store, or follows time.
        (pd.DataFrame({"x": rng.normal(size=2000), "store_id": store.astype(str)}), effect),
        (rng.normal(size=(2000, 20)), series(rng, n=2000)[1]),
    ]
    for x, y in tables:
        assert rs.sieve(x, y, pairs=False).n_samples == 2000
    assert "groups" not in caplog.text


@pytest.mark.parametrize("name", ["patient_id", "id"])
@pytest.mark.parametrize("command", ["sieve", "foci"])
def test_the_commands(rng, cli, tmp_path, command, name):
    x, y = subjects(rng)
    x.rename(columns={"patient_id": name}).assign(y=y).to_csv(
        path := tmp_path / "t.csv", index=False
    )
    arguments = command, path, "--target", "y", "--max-features", 1, "--json"
    assert cli(*arguments, "--groups", name).names == []
    if name == "id":  # which should name each row once
        assert "or give --groups id" in cli(*arguments).err
    else:
        assert cli(*arguments).names == []
        assert cli(*arguments, "--groups", "none").names


def test_selectors_take_the_opt_out(rng):
    x, y = series(rng)
    selector = rs.StabilitySelector(rs.SieveSelector(pairs=False), 2, threshold=0.5)
    assert selector.fit(x, y, groups="none").support_.sum() > selector.fit(x, y).support_.sum()
