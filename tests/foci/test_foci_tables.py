"""FOCI on tables as they come: repeated subjects, outliers, telling gaps and categories."""

import numpy as np
import pandas as pd
import pytest

import ranksieve as rs
from support import sweep

SETTINGS = {"neighbors": "auto", "alpha": 0.05}


def subjects(seed, effect=0):
    rng, groups = np.random.default_rng(seed), np.arange(1000) // 10
    x = rng.normal(size=(100, 20))[groups]
    return x, effect * x[:, 7] + rng.normal(size=100)[groups] + rng.normal(size=1000) / 2, groups


@sweep("n_runs", 100, 400)
def test_groups_hold_the_level_and_keep_power(n_runs):
    def selected(seed, effect):
        x, y, groups = subjects(seed, effect)
        return rs.foci(x, y, groups=groups, **SETTINGS).indices.tolist()

    false = np.mean([bool(selected(seed, 0)) for seed in range(n_runs)])
    found = np.mean([7 in selected(seed, 1) for seed in range(n_runs // 4)])
    print(false, found)
    assert false <= 0.08
    assert found >= 0.9


def test_groups_in_selectors_and_the_command(cli, tmp_path):
    x, y, groups = subjects(0, 3)
    selector = rs.FOCISelector(**SETTINGS).fit(x, y, groups=groups)
    assert (selector.result_.n_samples, selector.result_.n_dropped) == (100, 0)
    stable = rs.StabilitySelector(selector, 5).fit(x, y, groups=groups)
    assert stable.get_support(indices=True).tolist() == selector.result_.indices.tolist() == [7]
    pd.DataFrame(x).add_prefix("x").assign(y=y, who=groups).to_csv(path := tmp_path / "t.csv")
    found = cli("foci", path, "--target=y", "--groups=who", "--alpha=0.05", "--json").json
    assert (found["n_features"], found["selected"][0]["name"]) == (20, "x7")
    with pytest.raises(rs.InputError, match="groups has 3 groups"):
        rs.foci(x, y, groups=groups % 3)


def test_ranks_ignore_a_monotone_change():
    x = np.random.default_rng(0).normal(size=(400, 8))
    y, ranks = x[:, 0] + x[:, 1] ** 2 + x[:, 7], rs.rank(x, "average")
    found = rs.foci(np.exp(9 * x[:, :7]), y, given=x[:, 7] ** 3, standardize="rank", memory="8MB")
    expected = rs.foci(ranks[:, :7], y, given=ranks[:, 7])
    assert found.indices.tolist() == expected.indices.tolist()
    np.testing.assert_allclose(found.scores, expected.scores, atol=1e-9)


def test_a_gap_that_predicts():
    rng = np.random.default_rng(0)
    x, is_missing = rng.normal(size=(600, 10)), rng.random((600, 10)) < 0.3
    y, x[is_missing] = 2 * is_missing[:, 4] + x[:, 2] + rng.normal(size=600) / 2, np.nan
    assert 4 not in rs.foci(x, y, missing="draw", **SETTINGS).indices
    found = rs.foci(x, y, **SETTINGS)
    assert (sorted(found.indices), found.n_filled) == ([2, 4], 0)
    x[5, 1] = np.inf
    with pytest.raises(rs.InputError, match="column 1 of X is infinite in row 5"):
        rs.foci(x, y, missing="indicator")


def test_categories(cli, tmp_path, caplog):
    rng = np.random.default_rng(0)
    x, level = pd.DataFrame(rng.normal(size=(600, 5))).add_prefix("x"), rng.integers(6, size=600)
    y = 2 * (level % 2) + x.x1 + rng.normal(size=600) / 2
    x = x.assign(site=np.array([*"abcdef"])[level], note=[f"n{k:03}" for k in y.rank().astype(int)])
    found = rs.foci(x, y, **SETTINGS)
    assert sorted(found.names) == ["site", "x1"]
    assert "skipped 1 identifier column: note" in caplog.text
    alone = rs.codec(np.eye(6)[level], y)
    assert rs.foci(x, y, max_features=1).marginal_scores[5] == pytest.approx(alone)
    x.assign(y=y).to_csv(path := tmp_path / "t.csv")
    ran = cli("foci", path, "--target=y", "--text", "--neighbors=auto", "--alpha=0.05", "--json")
    assert [each["name"] for each in ran.json["selected"]] == found.names


def test_min_features():
    x = np.random.default_rng(0).normal(size=(300, 9))
    x[:, 0] = 1
    selector = rs.FOCISelector(min_features=4, **SETTINGS).fit(x, x[:, 5])
    assert selector.result_.indices.tolist() == [5]
    assert {*selector.get_support(indices=True)} == {*np.argsort(-selector.scores_)[:4]}
