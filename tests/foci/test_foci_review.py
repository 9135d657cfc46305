"""What a search says beyond its picks: tail estimates, early stops, pruning and classes."""

import json
import pickle

import numpy as np
import pandas as pd
import pytest
from scipy import sparse, stats

import ranksieve as rs
from accuracy import foci_errors
from ranksieve.data.memory import ArraySource
from support import DATA, shapes


@pytest.mark.slow
@pytest.mark.parametrize("n", [pytest.param(120, marks=pytest.mark.full), 150])
def test_the_tail_estimate_against_many_permutations(n):
    ratios = foci_errors.tail(seeds=150, n=n, p=30).means("log10 ratio")
    assert len(ratios) == 2
    assert all(-0.3 < ratio < 0.7 for ratio in ratios.values())


def test_only_a_step_at_the_floor_has_an_estimate(cli, tmp_path):
    x, y = shapes.interaction(0, 600, 20)
    result = rs.foci(x, y, neighbors=10, alpha=0.05, stop=False, max_features=6)
    assert (np.isnan(result.p_estimates) == (result.p_values > 0.01)).all()
    assert result.p_values[0] == 0.01 > 1e-6 > result.p_estimates[0] > 0
    assert np.isnan(result.p_estimates).any()
    assert list(result.to_frame())[-1] == "p_estimate"
    assert rs.foci(x, y, max_features=1, alpha=None).p_estimates is None


@pytest.fixture
def genotypes():
    rng = np.random.default_rng(3)
    x = rng.binomial(2, 0.4, (500, 60))
    return x, x[:, 1] + rng.normal(size=500)


def test_steps_that_are_clear_don_t_permute_every_column(tmp_path):
    x, y = shapes.interaction(0, 1500, 4000)
    reports, path = [], tmp_path / "run.json"
    result = rs.foci(x, y, checkpoint=path, progress=reports.append, n_threads=1)
    assert (sorted(result.indices), result.stop_reason) == ([0, 1, 2], "not_significant")
    # Each step ranks the columns once, and the last pass looks for near copies.
    assert [report.step for report in reports if report.done == 4000] == [1, 2, 3, 4, 4]
    assert json.loads(path.read_text())["picks"][3]["is_cut_short"]

    # A rerun that goes on needs the last step's whole p-value.
    resumed = rs.foci(x, y, stop=False, max_features=4, checkpoint=path)
    whole = rs.foci(x, y, stop=False, max_features=4)
    assert resumed.records() == whole.records()
    assert whole.p_values[3] > 0.05


@pytest.mark.parametrize("seed", range(12))
def test_the_shortlist_changes_no_p_value(monkeypatch, seed):
    rng = np.random.default_rng(seed)
    x = rng.normal(size=(400, 600))
    y = (0.2 + seed / 30) * x[:, 500] + rng.normal(size=400)
    found = rs.foci(x, y)
    monkeypatch.setattr("ranksieve._foci.screening._SHORTLIST_BOUNDS", (600, 600))
    expected = rs.foci(x, y)
    assert (found.names, found.p_values.tolist()) == (expected.names, expected.p_values.tolist())


@pytest.mark.parametrize("form", [np.asarray, sparse.csr_array])
def test_near_copies_are_named(form):
    rng = np.random.default_rng(0)
    x = rng.normal(size=(800, 300))
    x[:, 40] = -np.exp(x[:, 3] + 0.2 * x[:, 40])  # its normal scores have r = -0.98
    x[:, 90] = x[:, 3] + 0.28 * x[:, 90]  # 0.963
    x[:, 200] = x[:, 3] + 0.45 * x[:, 200]  # 0.91
    x[:, 250] = x[:, 3] ** 2
    result = rs.foci(form(x), x[:, 3] + 0.05 * rng.normal(size=800))
    assert (result.names, result.equivalent_names) == (["x3"], [["x40", "x90"]])


def test_marginal_scores_estimate_each_column_s_t():
    x, y = shapes.interaction(0, 3000, 200)
    result = rs.foci(x, y)
    exact = rs.foci(x, y, alpha=None, max_features=1).marginal_scores
    np.testing.assert_allclose(result.marginal_scores, exact, atol=0.04)
    assert result.marginal_scores.max() == result.scores[0]
    assert set(np.argsort(result.marginal_scores)[-2:]) == {0, 2}


@pytest.mark.parametrize("n_classes", [40, 300])
def test_many_classes(n_classes):
    rng = np.random.default_rng(0)
    codes = rng.integers(n_classes, size=3000)
    x = rng.normal(size=(3000, 150))
    x[:, 77] += 3 * rng.normal(size=n_classes)[codes]
    assert rs.foci(x, codes, y_type="nominal").names == ["x77"]


@pytest.mark.parametrize(
    ("frequency", "n_cases"), [(0.02, 25), (0.004, 25), (0.004, 5), (0.3, 5), (None, 5)]
)
def test_xi_s_p_values_hold_for_a_rare_class(frequency, n_cases):
    rng = np.random.default_rng(0)
    x = rng.binomial(2, frequency, (500, 5000)) if frequency else rng.random((500, 5000))
    p = rs.xi_test(x, np.arange(500) < n_cases).pvalue
    assert np.count_nonzero(p < 1e-3) <= 13
    assert p.min() > 1e-6


@pytest.mark.parametrize(("n_carriers", "n_ill"), [(1, 1), (3, 3), (20, 8), (20, 15)])
def test_xi_s_p_value_for_a_rare_class_is_near_fisher_s(n_carriers, n_ill):
    y, x = np.arange(500) < 25, np.zeros(500)
    x[25 - n_ill :][:n_carriers] = 1
    exact = stats.hypergeom.sf(n_ill - 1, 500, 25, n_carriers)
    assert 0.5 * exact < rs.xi_test(x, y).pvalue < 5 * exact


@pytest.mark.parametrize("n", [300, 3000])
@pytest.mark.parametrize("y_kind", ["continuous", "binary", "counts", "nominal"])
@pytest.mark.parametrize("kind", ["genotype", "counts", "zero_heavy", "rounded"])
def test_xi_s_p_values_are_uniform_on_tied_columns(kind, y_kind, n):
    rng = np.random.default_rng(0)
    x = np.array(shapes.columns(rng, kind, n, 1500))
    p = rs.xi_test(x, shapes.response(rng, y_kind, n), y_type=shapes.y_type(y_kind)).pvalue
    assert 0.003 <= np.mean(p < 0.01) <= 0.02
    assert stats.kstest(p, "uniform").statistic < 0.07


def test_xi_s_p_value_follows_a_real_effect(genotypes):
    x, y = genotypes
    p = rs.xi_test(np.c_[x, np.ones(500)], y).pvalue
    assert p[1] < 1e-25
    assert p[-1] == 1


def test_xi_test_reads_its_columns_once(genotypes, monkeypatch):
    x, y = genotypes
    expected, spans, original = rs.xi_test(x, y, n_permutations=19), [], ArraySource.read

    def read(source, span):
        spans.extend([span] if source.n_features > 1 else [])
        return original(source, span)

    monkeypatch.setattr(ArraySource, "read", read)
    monkeypatch.setattr("ranksieve.data.source.BLOCK_BYTES", 20 * 500 * 8)
    np.testing.assert_array_equal(rs.xi_test(x, y, n_permutations=19), expected)
    assert spans == [slice(0, 20), slice(20, 40), slice(40, 60)]


def test_pruning_drops_a_stand_in(cli, tmp_path):
    rng = np.random.default_rng(0)
    x = rng.normal(size=(1500, 6))
    y = x[:, 1] + x[:, 2]
    x[:, 0] = y + 0.6 * x[:, 0]
    options = {"neighbors": "auto", "max_features": 3, "stop": False}
    assert rs.foci(x, y, **options).names[0] == "x0"
    result = rs.foci(x, y, prune=True, **options)
    assert (sorted(result.names), result.pruned) == (["x1", "x2"], ("x0",))
    direct = rs.foci(x[:, 1:3], y, neighbors="auto", stop=False)
    assert result.scores[-1] == pytest.approx(direct.scores[-1]) == result.gains.sum()
    assert rs.foci(x[:, 1:], y, neighbors="auto", prune=True).pruned == ()
    assert rs.FOCISelector(prune=True, **options).fit(x, y).get_support(True).tolist() == [1, 2]
    pd.DataFrame(x).assign(y=y).add_prefix("c").to_csv(tmp_path / "t.csv")
    flags = "--target=cy", "--neighbors=auto", "--max-features=3", "--no-stop", "--prune"
    assert "Pruned as redundant: c0." in cli("foci", tmp_path / "t.csv", *flags).out


def test_the_classes_that_each_feature_separates(cli, tmp_path):
    rng = np.random.default_rng(0)
    y, x = rng.choice(["B", "NK", "T", "=x"], 800), rng.normal(size=(800, 10))
    x[:, 2] += 5 * (y == "NK")
    x[:, 5] += 3.5 * (y == "=x")
    result = rs.foci(x, y, neighbors="auto", alpha=0.05)
    assert sorted(result.to_frame()[["name", "separates"]].values.tolist()) == [
        ["x2", ["NK"]],
        ["x5", ["=x"]],
    ]
    scaled = x[:, [2, 5]] / x[:, [2, 5]].std(axis=0)
    alone = [rs.codec(scaled, y == label, neighbors="auto") for label in result.classes]
    np.testing.assert_allclose(result.class_gains.sum(axis=0), alone, atol=1e-10)
    assert rs.foci(x, y == "T").class_gains is None
    pd.DataFrame(x).assign(y=y).add_prefix("c").to_csv(tmp_path / "t.csv")
    cli("foci", tmp_path / "t.csv", "--target=cy", "--neighbors=auto", "--out", tmp_path / "o.csv")
    assert set(pd.read_csv(tmp_path / "o.csv")["separates"][:2]) == {"NK", "'=x"}


def test_a_perfect_fit_says_why_it_ends_early(caplog):
    x, _ = shapes.interaction(0, 40, 5)
    x[:, 0] += 20 * (np.arange(40) % 2)
    assert rs.foci(x, np.arange(40) % 2, stop=False, max_features=3).names == ["x0"]
    assert "ended after 1 feature despite stop=False" in caplog.text


def test_what_the_first_release_pickled_still_works():
    selector, result, progress = pickle.loads((DATA / "foci_0.1.0.pickle").read_bytes())
    x, y = shapes.interaction(0, 300, 8)
    assert (result.neighbors, result.p_estimates, progress.total) == (1, None, 3)
    assert selector.get_params()["neighbors"] == 1
    assert selector.transform(x).shape == (300, len(result.names))
    again = selector.fit(x, y).result_
    assert result.to_frame().equals(again.to_frame()[list(result.to_frame())][: len(result.names)])
