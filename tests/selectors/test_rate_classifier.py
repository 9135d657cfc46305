import pickle

import numpy as np
import pandas as pd
import pytest
from sklearn.linear_model import LogisticRegression

import ranksieve as rs


def with_hard_negatives(seed, n=8000):
    """A few negatives score high along the direction that cross-entropy prefers."""
    rng = np.random.default_rng(seed)
    y, x = rng.random(n) < 0.3, rng.normal(size=(n, 2))
    hard = ~y & (rng.random(n) < 0.04)
    x[y] += 3, 1.5
    x[hard] = x[hard] / 2 + (5, 0)
    return x, y


def test_keeps_its_rate_on_new_rows_and_beats_logistic_regression():
    (x, y), (x_test, y_test) = with_hard_negatives(0), with_hard_negatives(1, 100_000)
    model = pickle.loads(pickle.dumps(rs.RateClassifier(fpr=0.01).fit(x, y)))
    found = model.predict(x_test)
    assert model.objective_ == "rate"
    assert model.validation_["fpr"] <= 0.01
    assert found[~y_test].mean() == pytest.approx(0.01, abs=0.006)
    baseline = LogisticRegression().fit(x, y).decision_function(x_test)
    assert 1 - found[y_test].mean() < rs.metrics.fnr_at_fpr(baseline, y_test, 0.01) - 0.05


@pytest.mark.parametrize("names", [("well", "ill"), ("good", "worse")])
def test_a_recall_for_either_class(names):
    (x, y), (x_test, y_test) = with_hard_negatives(0, 16_000), with_hard_negatives(1)
    model = rs.RateClassifier(recall=0.9, pos_label=names[1], hidden=[8], steps=100)
    model.fit(pd.DataFrame(x).assign(constant=1).to_numpy(), np.array(names)[y.astype(int)])
    found = model.predict(np.column_stack([x_test, np.zeros(len(x_test))])) == names[1]
    assert found[y_test].mean() == pytest.approx(0.9, abs=0.04)
    assert y_test[found].mean() > 0.85


def test_says_when_too_few_rows_are_held_out():
    with pytest.warns(rs.RanksieveWarning, match="can't show a rate of 0.001"):
        rs.RateClassifier(fpr=0.001, steps=1).fit(*with_hard_negatives(0, 400))


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"fpr": 0.1, "recall": 0.9}, "not both"),
        ({"fpr": 5}, "fpr|rate"),
        ({"pos_label": "ill"}, "the classes are"),
        ({"validation_fraction": 1}, "validation_fraction"),
    ],
)
def test_bad_options(settings, message):
    with pytest.raises(rs.InputError, match=message):
        rs.RateClassifier(**settings).fit(*with_hard_negatives(0, 100))
