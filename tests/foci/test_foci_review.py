"""What a search says beyond its picks: tail estimates, early stops, pruning and classes."""

import json
import pickle

import numpy as np
import pandas as pd
import pytest
from scipy import stats

import ranksieve as rs
from accuracy import foci_neighbors
from ranksieve._foci import scoring
from ranksieve._foci import search as loop
from ranksieve.data.memory import ArraySource
from support import DATA, shapes


@pytest.mark.slow
def test_power_and_level_beside_one_neighbour():
    power = foci_neighbors.power(seeds=12)
    for task in power.values["auto"]:
        assert power.mean("auto", task) >= 0.75 > 0.35 >= power.mean("1", task)
    assert foci_neighbors.noise(runs=100).mean("continuous", "selected anything") <= 0.1


@pytest.mark.slow
def test_the_tail_estimate_against_many_permutations():
    results = foci_neighbors.tail(seeds=6, n=120, p=30)
    for row in results.values:
        assert -0.3 < results.mean(row, "log10 ratio at 0.001") < 0.7


def test_only_a_step_at_the_floor_has_an_estimate(cli, tmp_path):
    x, y = shapes.interaction(0, 600, 20)
    result = rs.foci(x, y, neighbors=10, alpha=0.05, stop=False, max_features=6)
    assert (np.isnan(result.p_estimates) == (result.p_values > 0.01)).all()
    assert result.p_values[0] == 0.01 > 1e-6 > result.p_estimates[0] > 0
    assert np.isnan(result.p_estimates).any()
    assert list(result.to_frame())[-1] == "p_estimate"
    assert rs.foci(x, y, max_features=1).p_estimates is None


@pytest.fixture
def genotypes():
    rng = np.random.default_rng(3)
    x = rng.binomial(2, 0.4, (500, 60))
    return x, x[:, 1] + rng.normal(size=500)


def test_a_failing_step_stops_permuting(genotypes, monkeypatch, tmp_path):
    x, y = genotypes
    asked, original, path = [], scoring.scan_blocks, tmp_path / "run.json"

    def recorded(problem, question, *others):
        asked.append((len(question.selected), len(question.permutations)))
        return original(problem, question, *others)

    monkeypatch.setattr("ranksieve._foci.scoring.scan_blocks", recorded)
    result = rs.foci(x, y, alpha=0.05, checkpoint=path)
    assert (result.names, result.stop_reason) == (["x1"], "not_significant")
    totals = pd.DataFrame(asked).groupby(0)[1].sum().tolist()
    assert totals[0] == 99 > totals[1]
    assert json.loads(path.read_text())["picks"][1]["is_cut_short"]

    # A rerun that goes on needs that step's whole p-value.
    resumed = rs.foci(x, y, alpha=0.05, stop=False, max_features=2, checkpoint=path)
    monkeypatch.setattr(loop, "batches", lambda problem, _: [range(problem.n_permutations)])
    whole = rs.foci(x, y, alpha=0.05, stop=False, max_features=2)
    np.testing.assert_array_equal(resumed.p_values, whole.p_values)
    assert result.p_estimates[0] == whole.p_estimates[0]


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
    assert result.to_frame().equals(again.to_frame()[list(result.to_frame())])
