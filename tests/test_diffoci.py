import numpy as np
import pandas as pd
import pytest
from sklearn.neighbors import KNeighborsRegressor

import ranksieve as rs


def sines(seed, n=1000, p=10):
    rng = np.random.default_rng(seed)
    x = rng.normal(size=(n, p))
    return x, np.sin(x[:, :3]) @ [1, 2, 3] + rng.normal(0, 0.1, n)


def selected(x, y, given=None, **settings):
    return rs.DifFOCISelector(**settings).fit(x, y, given=given).get_support(indices=True).tolist()


def test_defaults_find_exactly_the_true_features():
    assert sum(selected(*sines(seed), random_state=seed) == [0, 1, 2] for seed in range(10)) >= 9


def test_minibatches_and_progress():
    reports = []
    assert selected(*sines(0, n=50_000), batch_size=256, progress=reports.append) == [0, 1, 2]
    assert (len(reports), reports[-1]) == (300, rs.Progress(1, 300, 300))


def test_units_constants_gaps_and_classes():
    x, y = sines(0, n=600)
    x[:, 0] *= 1e6
    x[:, 5], x[::50, 1] = 3, np.nan
    labels = np.array(["low", "mid", "high"])[np.digitize(y, [-1, 1])]
    assert selected(x, labels) == [0, 1, 2]
    assert selected(x, y, max_features=1) == [2]


def test_a_proxy_adds_nothing_to_the_sensitive_column():
    x, _ = sines(0, n=800, p=5)
    x[:, 0] = x[:, 0] > 0
    x[:, 1] = x[:, 0] + x[:, 1] / 5
    y = 2 * x[:, 0] + x[:, 2]
    frame = pd.DataFrame(x, columns=["sex", "proxy", "merit", "a", "b"])
    assert selected(x[:, 1:], y) == [0, 1]
    assert selected(frame, y, sensitive=["sex"]) == selected(x, y, sensitive=0) == [2]
    assert selected(x[:, 1:], y, given=x[:, 0]) == [1]


def test_learned_features_predict_better_than_the_columns():
    x, y = sines(0, n=1500, p=20)
    z = rs.DifFOCITransformer().fit(x[:1000], y[:1000]).transform(x)
    learned, raw = (
        KNeighborsRegressor().fit(f[:1000], y[:1000]).score(f[1000:], y[1000:]) for f in (z, x)
    )
    assert learned > 0.9 > raw


def test_sensitive_columns_stay_out_of_the_network():
    x, y = sines(0, n=100)
    transformer = rs.DifFOCITransformer(sensitive=[1], steps=5).fit(x, y)
    changed = x.copy()
    changed[:, 1] = 0
    np.testing.assert_array_equal(transformer.transform(changed), transformer.transform(x))


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"sensitive": ["sex"]}, "no column 'sex'"),
        ({"sensitive": range(10)}, "none is left"),
        ({"learning_rate": 0}, "learning_rate must be a number above 0"),
        ({"batch_size": 1}, "batch_size"),
        ({"estimator": "hard"}, "estimator"),
    ],
)
def test_bad_options(settings, message):
    with pytest.raises(rs.InputError, match=message):
        selected(*sines(0, n=50), **settings)


def test_command(cli, tmp_path):
    x, y = sines(0, n=500, p=6)
    pd.DataFrame(x, columns=list("abcdef")).assign(y=y).to_csv(tmp_path / "t.csv", index=False)
    run = cli("diffoci", tmp_path / "t.csv", "--target", "y", "--json")
    assert (run.names, run.json["n_samples"], run.json["n_features"]) == (["c", "b", "a"], 500, 6)
    assert list(run.json["selected"][0]) == ["name", "index", "score"]
