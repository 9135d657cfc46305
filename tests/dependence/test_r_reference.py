"""What R's FOCI and XICOR return on data without ties in x."""

import json

import numpy as np
import pandas as pd
import pytest

import ranksieve as rs
from support import DATA, PAPER

FRAME = pd.read_csv(DATA / "tie_free.csv", float_precision="round_trip")
X = FRAME.filter(like="x").to_numpy()
EXPECTED = json.loads((DATA / "tie_free.json").read_text())

pytestmark = pytest.mark.parametrize("target", list(EXPECTED))


def assert_close(found, expected):
    np.testing.assert_allclose(found, expected, rtol=0, atol=1e-10)


def test_xi(isa, target):
    assert_close(rs.xi(X, FRAME[target]), EXPECTED[target]["xi"])


def test_xi_null_deviation(target):
    from ranksieve.dependence.problem import RankedResponse
    from ranksieve.dependence.xi_null import xi_null_sd

    assert_close(
        xi_null_sd(RankedResponse.of(FRAME[target], False)), EXPECTED[target]["xi_null_sd"]
    )


def test_xi_p_values(target):
    found = rs.xi_test(X, FRAME[target])
    np.testing.assert_allclose(found.pvalue, EXPECTED[target]["xi_pvalue"], rtol=0, atol=1e-9)
    assert (found.pvalue > 0).all()
    assert rs.xi_test(X[:, 0], FRAME[target]) == (found.statistic[0], found.pvalue[0])


def test_codec(isa, target):
    y, expected = FRAME[target], EXPECTED[target]
    assert_close([rs.codec(column, y) for column in X.T], expected["codec_each_column"])
    assert_close(rs.codec(X[:, :2], y), expected["codec_x0_x1"])
    assert_close(rs.codec(X[:, 2], y, X[:, :2]), expected["codec_x2_given_x0_x1"])
    assert_close(rs.codec(X[:, 1:3], y, X[:, 0]), expected["codec_x1_x2_given_x0"])


@pytest.mark.parametrize("standardize", ["scale", "bounded", None])
def test_foci(isa, target, standardize):
    y, expected = FRAME[target], EXPECTED[target]["foci"][standardize or "none"]
    result = rs.foci(X, y, **PAPER, standardize=standardize, stop=False, max_features=6)
    assert result.indices.tolist() == expected["order"]
    assert_close(result.scores, expected["scores"])
    assert_close(result.marginal_scores, EXPECTED[target]["codec_each_column"])
    assert (
        rs.foci(X, y, **PAPER, standardize=standardize).indices.tolist()
        == expected["selected_with_stop"]
    )
