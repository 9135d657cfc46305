"""The sieve's tests, its selections and its error rates."""

import pickle
import re

import numpy as np
import pandas as pd
import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import sparse

import ranksieve as rs
from accuracy import sieve_errors, sieve_tables
from ranksieve import _core, simulate
from ranksieve._sieve import search
from ranksieve._sieve.bins import sums_of
from support import reference_sieve as reference
from support.reference_study import z_of

N = 900
TRUTH = {"line", "u", "city", "gappy", "count", "a", "b"}


@pytest.fixture(scope="module")
def table():
    rng = np.random.default_rng(0)
    x = pd.DataFrame(rng.normal(size=(N, 25))).add_prefix("noise")
    x = x.assign(
        **dict(zip(["line", "u", "gappy", "a", "b"], rng.normal(size=(5, N)), strict=True))
    )
    x["city"] = rng.choice(["Oslo", "=Lima", "Pune", "Kobe"], N, p=[0.4, 0.3, 0.2, 0.1])
    x["count"], x["flag"] = rng.poisson(0.7, N), rng.random(N) < 0.3
    x.loc[rng.random(N) < 0.25, "gappy"] = np.nan
    y = x.line + 0.8 * x.u**2 + 1.5 * (x.city == "Pune") + 2 * x.gappy.isna() + x["count"]
    return x, (y + x.a * x.b + rng.normal(size=N)).to_numpy()


def named_terms(result, x):
    return [sorted(x.columns[list(term)]) for term in result.terms]


@given(
    n=st.integers(1, 1300), p=st.integers(1, 9), count=st.integers(1, 6), seed=st.integers(0, 99)
)
def test_the_kernels_against_brute_force(n, p, count, seed):
    rng = np.random.default_rng(seed)
    bins, channels = rng.integers(256, size=(p, n), dtype=np.uint8), rng.standard_t(3, (count, n))
    functions = rng.normal(size=(256, 3))
    expected = np.einsum("pif,ci->pfc", functions[bins], channels)
    np.testing.assert_allclose(sums_of(bins, channels, functions, 2), expected, atol=1e-6 * n)
    own, pairs = rng.normal(size=(p, 256, 2)).astype(np.float32), rng.integers(p, size=(20, 2))
    _core.score_products(
        bins, own, channels[0].astype(np.float32), pairs, 2, z := np.empty((20, 4))
    )
    first, second = (own[k[:, None], bins[k]] for k in pairs.T)
    terms = np.einsum("pik,pil,i->pkli", first, second, channels[0]).reshape(20, 4, n)
    np.testing.assert_allclose(z, terms.sum(axis=2) / np.linalg.norm(terms, axis=2), atol=1e-4)


@pytest.mark.parametrize(
    "kind", ["ordered", "binary", "classes", "whole", "given", "groups", "weights"]
)
def test_against_the_definitions(table, kind):
    (x, y), rng, ours, theirs = table, np.random.default_rng(1), {}, {}
    if kind in ("binary", "classes"):
        cuts = np.quantile(y, [0.5] if kind == "binary" else [0.3, 0.7])
        y = np.array([*"lmh"])[np.digitize(y, cuts)]
    elif kind == "whole":
        y = np.digitize(y, np.quantile(y, [0.2, 0.5, 0.8]))
    elif kind == "given":
        ours = {"given": x[["line", "city"]]}
        theirs = {"given": [x.line, x.city]}
    elif kind == "groups":
        ours = theirs = {"groups": rng.integers(300, size=N)}
    elif kind == "weights":
        ours = {"sample_weight": (weights := rng.uniform(1, 5, N))}
        theirs = {"weights": weights}
    result = rs.sieve(x, y, alpha=0.02, **ours)
    assert set(result.names) == TRUTH - ({"line", "city"} if kind == "given" else set())
    # The kernel's saddlepoint is from bins.
    expected = [*reference.log_p_values(x, y, result.terms, **theirs)]
    np.testing.assert_allclose(z_of(result.log_p_values), z_of(expected), rtol=0.005)


def test_equal_bits_and_any_order(table):
    (x, y), rng = table, np.random.default_rng(0)
    x = x.assign(twin=x.u, logged=np.exp(x.line))
    expected = rs.sieve(x, y, n_threads=1)
    with pytest.raises(rs.InputError, match="need at least") as refusal:
        rs.sieve(x, y, memory="1MB")
    least = int(re.search(r"(\d+)MB", str(refusal.value))[1])
    for options in ({"n_threads": 3}, {"memory": f"{least + 1}MB"}):
        found = rs.sieve(x, y, **options)
        assert found.records() == expected.records()
        np.testing.assert_array_equal(found.scores, expected.scores)
    rows, shuffled = rng.permutation(N), x.iloc[:, rng.permutation(x.shape[1])]
    assert named_terms(rs.sieve(shuffled.iloc[rows], y[rows]), shuffled) == named_terms(expected, x)
    copies = {
        frozenset([name, *c])
        for name, c in zip(expected.names, expected.equivalent_names, strict=True)
    }
    assert copies >= {frozenset(["u", "twin"]), frozenset(["line", "logged"])}


def test_shares_and_shapes(table):
    result = pickle.loads(pickle.dumps(rs.sieve(*table, alpha=0.02)))
    frame = result.to_frame().set_index("term")
    assert frame["share"].sum() == pytest.approx(0.82, abs=0.05)
    shapes = {shape.axis.name: shape for shape in result._shapes}
    assert np.corrcoef(shapes["u"].axis.points ** 2, shapes["u"].effects[0])[0, 1] > 0.98
    assert shapes["city"].axis.labels[shapes["city"].effects.argmax()] == "Pune"
    assert np.isnan(shapes["gappy"].axis.points[shapes["gappy"].effects.argmax()])
    (surface,) = result._surfaces
    assert surface.effects[0, 0] > 0.5 > -0.5 > surface.effects[0, -1]
    titles = [axes.get_title() for axes in result.plot().axes]
    assert {*titles} >= {*TRUTH, "together"}
    assert "a * b" in result._repr_html_()


@pytest.mark.parametrize("form", ["datetime", "zoned", "text", "date", "polars", "duration"])
def test_dates(form):
    rng = np.random.default_rng(0)
    days = pd.Series(pd.to_timedelta(rng.integers(3000, size=400), "D")).mask(
        rng.random(400) < 0.05
    )
    dates, y = (
        pd.Timestamp("2015-01-01") + days,
        days.dt.days.fillna(0) / 900 + rng.normal(size=400),
    )
    forms = {"zoned": dates.dt.tz_localize("UTC"), "text": dates.dt.strftime("%Y-%m-%d")}
    forms |= {"date": dates.dt.date.where(dates.notna(), None), "duration": days}
    x = pd.DataFrame({"when": forms.get(form, dates), "other": rng.choice([*"abc"], 400)})
    found = rs.sieve(pl.from_pandas(x) if form == "polars" else x, y, alpha=0.01)
    expected = rs.sieve(x.assign(when=days.dt.days), y, alpha=0.01)
    assert (found.names, found.log_p_values) == (["when"], pytest.approx(expected.log_p_values))
    found.plot()


def test_sparse_counts_and_arrays_of_objects(table):
    rng = np.random.default_rng(0)
    x = rng.poisson(0.1, (2000, 60))
    y = x[:, 5] + rng.normal(size=2000)
    assert (
        rs.sieve(sparse.csr_matrix(x), y, alpha=0.01).records()
        == rs.sieve(x, y, alpha=0.01).records()
        != []
    )
    assert rs.sieve(table[0].to_numpy(), table[1]).terms == rs.sieve(*table).terms


def test_identifiers_are_skipped_and_leaks_flagged(table, caplog):
    x, y = table
    order = y.argsort().argsort()
    result = rs.sieve(x.assign(email=[f"{k}@x" for k in order], patient_id=order), y, alpha=0.02)
    assert set(result.names) == TRUTH
    assert "skipped 2 identifier columns: email, patient_id" in caplog.text
    with pytest.warns(rs.RanksieveWarning, match="'twice' all but equals the response"):
        result = rs.sieve(x.assign(twice=2 * y), y)
    assert (result.leaks, result.names, result.stop_reason) == (["twice"], ["twice"], "perfect_fit")


def test_effects_that_add_give_no_pair():
    rng = np.random.default_rng(0)
    x = rng.lognormal(size=(3000, 8))
    assert sorted(rs.sieve(x, x[:, :3].sum(axis=1) + 0.1 * rng.normal(size=3000)).terms) == [
        (0,),
        (1,),
        (2,),
    ]


def test_a_column_that_only_tracks_a_sum_is_dropped():
    rng = np.random.default_rng(0)
    x = rng.normal(size=(3000, 30))
    x[:, 29] = x[:, :6].sum(axis=1) + rng.normal(size=3000)
    y = np.maximum(x[:, :6].sum(axis=1), 0) + 0.1 * rng.normal(size=3000)
    assert sorted(rs.sieve(x, y, alpha=0.02, pairs=False).indices) == [*range(6)]


def test_limits(table, monkeypatch, caplog):
    x, y = table
    assert (len((few := rs.sieve(x, y, max_features=6)).indices), few.stop_reason) in (
        (5, "not_significant"),
        (6, "max_features"),
    )
    assert not {"a", "b"} & set(rs.sieve(x, y, pairs=False, control="fwer").names)
    numbers = x.filter(like="noise")[:60]
    full = rs.sieve(numbers, numbers.iloc[:, :9].sum(axis=1), alpha=0.9, pairs=False)
    assert full.stop_reason == "model_full"
    monkeypatch.setattr(search, "MOST_PAIRED", 9)
    assert ["a", "b"] in named_terms(rs.sieve(x, y), x)
    assert "pairs are limited to 9 of the 33 columns" in caplog.text


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"y": np.ones(N)}, "y is constant"),
        ({"y": np.where(np.arange(N) < 5, np.arange(N), np.nan)}, "needs 8 rows.* has 5 samples"),
        ({"y": [f"c{k}" for k in range(N)]}, "900 classes"),
        ({"y": np.arange(5.0)}, "lengths must be equal"),
        ({"groups": np.ones(N)}, "groups has 1 group,"),
        ({"groups": np.where(np.arange(N) == 3, np.nan, np.arange(N))}, "no label in row 3"),
        ({"sample_weight": -np.ones(N)}, "none of them negative"),
        ({"given": np.arange(N) * 1.0, "y": np.arange(N) ** 2.0}, "covariates determine y"),
        ({"given": [f"site {k // 1.5:g}" for k in range(N)]}, "too many for 900 rows"),
        ({"X": np.ones((N, 3))}, "every column of X is constant"),
        ({"X": np.full((N, 1), np.inf)}, "column 0 holds an infinite"),
        ({"X": np.empty((N, 0))}, "X is empty"),
        ({"control": "bh"}, "control"),
        ({"alpha": 0}, "alpha"),
    ],
)
def test_bad_input(table, change, message):
    with pytest.raises(rs.InputError, match=message):
        rs.sieve(**{"X": table[0], "y": table[1]} | change)


def test_the_selector(table):
    x, y = table
    selector = rs.SieveSelector(0.02).set_output(transform="pandas").fit(x, y)
    assert set(selector.transform(x)) == TRUTH
    assert set(x.columns[np.argsort(-selector.scores_)[:7]]) == TRUTH
    assert selector.terms_ == selector.result_.terms
    assert selector.set_params(min_features=9).fit(x, y).support_.sum() == 9


@pytest.mark.parametrize("name", ["t.csv", "t.parquet"])
def test_the_command(table, cli, tmp_path, monkeypatch, name):
    monkeypatch.chdir(tmp_path)
    (x, y), about = table, {"who": np.arange(N) // 3, "w": 1 + np.arange(N) % 4}
    frame = x.assign(y=y, **about)
    frame.to_csv(name, index=False) if name == "t.csv" else frame.to_parquet(name)
    options = "--groups=who", "--sample-weight=w", "--out=o.tsv", "--plot=o.png", "--json"
    done = cli("sieve", name, "--target=y", *options)
    expected = rs.sieve(x, y, groups=about["who"], sample_weight=about["w"])
    assert (done.names, done.json["n_features"]) == (expected.names, x.shape[1])
    assert [term["indices"] for term in done.json["terms"]] == list(map(list, expected.terms))
    assert pd.read_csv("o.tsv", sep="\t")["name"].tolist() == expected.names
    assert "a * b" in cli("sieve", name, "--target=y").out
    assert (
        cli("sieve", name, "--target=y", "--missing=drop", "--json").json["n_samples"]
        == x.gappy.count()
    )
    assert "'gappy'" in cli("sieve", name, "--target=y", "--missing=error").err


def test_power_and_false_discoveries():
    results = sieve_errors.main(seeds=2, rows=3000, columns=150)
    for noise in results.values:
        assert results.mean(noise, "power") >= 0.9
        assert results.mean(noise, "FDR") <= 0.12
    rng = np.random.default_rng(0)
    y, truth = simulate.planted_response(rng, x := rng.normal(size=(3000, 150)))
    linear = np.abs(np.corrcoef(x.T, y)[-1, :-1]) * 3000**0.5 > 3
    assert simulate.fdr_and_power(linear, truth)["power"] < 0.7


def test_pure_noise():
    results = sieve_errors.main(seeds=8, rows=400, columns=40, noise_only=True)
    assert np.mean([results.mean(name, "selects any") for name in results.values]) <= 0.12


def test_a_model_on_its_picks():
    scores, counts, _ = sieve_tables.main(
        method=["all columns", "sieve", "lasso"], folds=2
    ).values()
    assert scores.mean("sieve", "diabetes") > scores.mean("all columns", "diabetes") - 0.1
    assert counts.mean("sieve", "diabetes") < counts.mean("lasso", "diabetes")


@pytest.mark.parametrize("name", ["missing_values", "mixed_columns", "pair_in_1000"])
def test_gametes(real_data, name):
    table = pd.read_csv(real_data / "gametes" / f"{name}.tsv.gz", sep="\t")
    result = rs.sieve(x := table.iloc[:, :-1], table.iloc[:, -1])
    assert named_terms(result, x) == [[name for name in x if not name.startswith("N")]]
