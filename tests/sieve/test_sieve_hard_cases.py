"""The sieve on few rows, rare values, many classes and few groups, and within a budget."""

import itertools
import re
import tracemalloc

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import sparse, stats
from sklearn.ensemble import HistGradientBoostingRegressor
from sklearn.model_selection import cross_val_score
from sklearn.pipeline import make_pipeline

import ranksieve as rs
from accuracy.sieve_errors import additive_classes
from ranksieve import _core
from ranksieve._sieve import budget
from ranksieve._sieve.model import LeavingOut, Model, Weighting
from support import reference_sieve as reference


@pytest.fixture
def rng():
    return np.random.default_rng(0)


def unit(values):
    return (values - values.mean()) / np.linalg.norm(values - values.mean())


@settings(max_examples=20)
@given(
    seed=st.integers(0, 2**32),
    n=st.integers(60, 200),
    effect=st.floats(0.05, 0.6),
    power=st.sampled_from([1, 3]),
    n_groups=st.sampled_from([0, 15, 40]),
)
def test_the_kernel_against_its_definition(seed, n, effect, power, n_groups):
    rng = np.random.default_rng(seed)
    groups = np.arange(n) % (n_groups or n)
    w = unit((rng.normal(size=n) + rng.normal(size=n)[groups]) ** power)
    e = unit(effect * w + unit(rng.normal(size=n) + rng.normal(size=n)[groups])) * n**0.5
    w, leverages = w * np.sign(w @ e), rng.uniform(0, 0.3, n)
    members = 1.0 * (np.arange(n_groups)[:, None] == groups) if n_groups else None
    found = _core.chi_square_along(
        w[None], e[None], leverages, 3 / n, groups if n_groups else None, 0.1
    )
    expected = reference.chi_square_along(w, e, leverages, 3, members, 0.1)
    assert found == pytest.approx(expected, rel=0.02, abs=0.2)


def test_small_p_values_are_near_the_exact_ones():
    """All 12,870 ways to choose 8 cases of 16, and three carriers who are all among 40 cases."""
    w, zeros = unit(stats.norm.ppf((np.arange(16) + 0.5) / 16)), np.zeros(16)
    ways = np.array([np.isin(range(16), c) for c in itertools.combinations(range(16), 8)]) * 2.0 - 1
    squares = [_core.chi_square_along(w[None], e[None], zeros, 1.5 / 16, None, 0) for e in ways]
    for level in (1e-2, 1e-3):
        assert level / 3 < 2 * np.mean(stats.chi2.sf(squares, 1) <= level) < 2 * level

    w, e = unit(1.0 * (np.arange(4000) < 3)), unit(1.0 * (np.arange(4000) < 40)) * 4000**0.5
    p = stats.chi2.sf(_core.chi_square_along(w[None], e[None], w * w, 0, None, 0), 1)
    assert 0.5 < p / stats.hypergeom.sf(2, 4000, 40, 3) < 3


@pytest.mark.parametrize("held_bytes", [0, np.inf])
def test_leaving_parts_out_equals_fitting_without_them(rng, held_bytes):
    n, weighting = 400, Weighting(np.sqrt(rng.uniform(0.5, 1.5, 400)), np.arange(400) // 4)
    parts = {k: rng.normal(size=(9, n)) for k in range(12)}
    parts[7][:2], y = parts[3][:2] + parts[4][:2], rng.normal(size=(2, n))

    def fitted(keys):
        model = Model(weighting, y, False, held_bytes)
        for key in keys:
            model.add(key, parts[key])
        return model

    fits = LeavingOut(model := fitted(parts))
    fits.drop([3, 9])
    found = fits.without(model.columns.at(fits.freed([7])))
    expected = fitted(parts.keys() - {3, 9, 7}).fit
    np.testing.assert_allclose(found.residuals, expected.residuals, atol=1e-5)
    np.testing.assert_allclose(found.leverages, expected.leverages, atol=1e-5)
    np.testing.assert_allclose(found.left_of(y**2), expected.left_of(y**2), atol=1e-5)
    assert found.share_of_groups == pytest.approx(expected.share_of_groups, abs=1e-5)


def test_a_gene_that_parts_few_cases_is_found(rng):
    y, x = np.arange(60) < 15, rng.normal(size=(60, 20_000))
    x[:, 7] += 8 * y
    assert rs.sieve(x, y, pairs=False).terms == [(7,)]


def test_a_dummy_of_ten_rows_is_found(rng):
    x = 1.0 * (rng.random((1000, 200)).argsort(axis=0) < 10)
    found = rs.sieve(x, 6 * x[:, 3] + rng.normal(size=1000), alpha=0.01, pairs=False)
    assert found.terms == [(3,)]
    assert found.p_values[0] < 1e-10


def test_golub_gives_a_gene(real_data):
    found = rs.sieve(rs.read(real_data / "golub.csv", target="class"), "class")
    assert found.names[0] in ("M55150_at", "X95735_at", "M27891_at")


def test_rare_genotypes_against_a_rare_class_give_nothing(rng):
    for _ in range(3):
        x, y = rng.binomial(2, 0.0125, (4000, 500)), rng.random(4000) < 0.0125
        assert rs.sieve(x, y, alpha=0.01, control="fwer", pairs=False).terms == []


def test_singletons_hide_no_column(rng):
    x, y = rng.random(1000) < 0.4, np.zeros(1000, bool)
    y[np.flatnonzero(x)[:30]] = True
    singletons = sparse.eye(1000, format="csc")[:, rng.choice(np.flatnonzero(y), 300)]
    assert rs.sieve(sparse.hstack([singletons, x[:, None] * 1.0]), y, pairs=False).terms == [(300,)]


def test_class_codes_are_tested_as_classes_too(rng):
    y, x = rng.integers(10, size=1000), rng.normal(size=(1000, 30))
    x[np.arange(1000), y] += 1
    assert set(rs.sieve(x, y, pairs=False).indices) >= set(range(10))
    assert len(rs.sieve(x, y, pairs=False, y_type="ordered").indices) < 9


def test_foci_tests_class_codes_as_classes_too(rng):
    y, x = rng.integers(12, size=600), rng.normal(size=(600, 10))
    x[:, 4] += 1.2 * (y % 2)
    assert rs.foci(x, y).names == rs.FOCISelector().fit(x, y).result_.names == ["x4"]
    assert rs.foci(x, y, y_type="ordered").names == []


def test_hundreds_of_classes(rng):
    user, x = np.arange(1000) % 200, rng.normal(size=(1000, 20))
    x[:, :5] += 3 * rng.normal(size=(200, 5))[user]
    assert sorted(rs.sieve(x, user, y_type="nominal", alpha=0.02).indices) == [*range(5)]


def test_effects_that_add_in_the_log_odds_give_no_pair_but_a_product_does(rng):
    x = rng.normal(size=(3000, 10))
    for _, y in additive_classes(rng, x):
        assert max(map(len, rs.sieve(x, y, alpha=0.02).terms)) == 1
    y = x[:, :5].sum(axis=1) + 0.7 * x[:, 0] * x[:, 1] + rng.logistic(size=3000) > 2
    assert [term for term in rs.sieve(x, y, alpha=0.02).terms if len(term) == 2] == [(0, 1)]


def test_a_pair_survives_a_covariate_that_copies_a_member(rng):
    x = rng.normal(size=(1000, 10))
    y = x[:, 1] * x[:, 2] + rng.normal(size=1000)
    assert rs.sieve(x, y, given=2024 - x[:, 1], alpha=0.01).terms == [(1, 2)]


def test_few_groups_find_what_varies_within_them(rng):
    x = rng.normal(size=(600, 300))
    y = x[:, 0] + rng.normal(size=600)
    assert rs.sieve(x, y, groups=np.arange(600) % 12, pairs=False).terms == [(0,)]


def test_it_says_when_no_column_could_pass(rng):
    x, sites = rng.normal(size=(10, 2000)), np.arange(100) // 10
    with pytest.warns(
        rs.RanksieveWarning, match="no column could have been selected: with 10 rows"
    ):
        rs.sieve(x, np.arange(10) % 2)
    with pytest.warns(rs.RanksieveWarning, match="with 10 groups"):
        rs.sieve(x[sites], sites % 2, groups=sites)


def named_budget(x, y, memory):
    with pytest.raises(rs.InputError, match="need at least") as refusal:
        rs.sieve(x, y, pairs=False, memory=memory)
    return re.search(r"at least ([\d,]+MB)", str(refusal.value))[1].replace(",", "")


def test_a_refusal_names_a_budget_that_suffices(rng, monkeypatch):
    x = rng.normal(size=(3000, 20))
    y = x[:, :14].sum(axis=1) + rng.normal(size=3000)
    expected, least = rs.sieve(x, y, pairs=False), named_budget(x, y, "1MB")
    assert rs.sieve(x, y, pairs=False, memory=least).records() == expected.records()

    # A model may still outgrow the least budget. The second refusal is then the last.
    monkeypatch.setattr(budget, "_WIDTH_IN_ANY_BUDGET", 10)
    enough = named_budget(x, y, named_budget(x, y, "1MB"))
    assert rs.sieve(x, y, pairs=False, memory=enough).records() == expected.records()


def test_factors_keep_within_the_budget(rng):
    codes = rng.integers(60, size=(70, 4000))
    x = pd.DataFrame(codes.T).astype("category")
    y = rng.normal(size=60)[codes[:3]].sum(axis=0) + rng.normal(size=4000)
    least = named_budget(x, y, "1MB")
    tracemalloc.start()
    found = rs.sieve(x, y, pairs=False, alpha=0.01, memory=least)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert sorted(found.indices) == [0, 1, 2]
    assert peak < 1e6 * int(least[:-2])


def test_a_pipeline_with_a_boosted_model_takes_categories(rng):
    x = pd.DataFrame(rng.normal(size=(300, 5))).add_prefix("x")
    x["city"] = pd.Series(rng.choice([*"abcd"], 300), dtype="category")
    y = x.x0 + 2 * x.city.isin(["b", "d"]) + rng.normal(size=300) / 2
    model = make_pipeline(rs.SieveSelector(), HistGradientBoostingRegressor(max_iter=30))
    assert cross_val_score(model, x, y, cv=2, error_score="raise").mean() > 0.7
