import numpy as np
import pytest

import ranksieve as rs
from support import shapes

X, Y = shapes.interaction(0, 40, 20)


def with_value(array, place, value):
    changed = array.copy()
    changed[place] = value
    return changed


@pytest.mark.parametrize("function", [rs.xi, rs.codec, rs.foci])
@pytest.mark.parametrize(
    ("x", "y", "settings", "message"),
    [
        (X, Y[:-1], {}, "40 rows but y has 39"),
        (with_value(X, (7, 18), np.inf), Y, {}, "column 18 .* infinite in row 7"),
        (X, with_value(Y, 3, -np.inf), {}, "y is infinite in row 3"),
        (X[:1], Y[:1], {}, "at least 2 rows"),
        (X[:0], Y[:0], {}, "is empty: it has 0 samples"),
        (X, Y * np.nan, {"missing": "draw"}, "only 0 of 40"),
        (X[:, :0], Y, {}, "no columns"),
        (X[:, :, None], Y, {}, "vector or a matrix"),
        (X, X[:, :, None], {}, "y must be a vector"),
        (X + 0j, Y, {}, "real numbers"),
        (with_value(X.astype(str), (4, 2), "<1"), Y, {}, "column 2 .* row 4: '<1' is not a number"),
        ([[1, 2], [3]], [1, 2], {}, "unequal lengths"),
        ("data.csv", Y, {}, "ranksieve.read"),
        (with_value(X, (2, 5), np.nan), Y, {"missing": "error"}, "column 5 .* missing .* row 2"),
        (X, Y, {"ties": "first"}, "ties must be one of 'mean', 'random'; got 'first'"),
        (X, Y, {"missing": "mean"}, "missing must be one of"),
        (X, Y, {"y_type": "class"}, "y_type must be one of"),
        (X, Y, {"y_type": "nominal"}, "class of its own"),
        (X, np.resize(["lo", "mid", "hi"], 40), {"y_type": "ordered"}, "order is unknown"),
        (X, Y, {"n_threads": 0}, "n_threads"),
        (X, Y, {"random_state": "a"}, "random_state"),
    ],
)
def test_shared_checks(function, x, y, settings, message):
    with pytest.raises(rs.InputError, match=message):
        function(x, y, **settings)


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"y": np.ones(40)}, "y is constant"),
        ({"given": X[:5]}, "given has 5 rows"),
        ({"given": with_value(X, (1, 2), np.inf)}, "the covariate 'x2' is infinite in row 1"),
        ({"standardize": "zscore"}, "standardize must be one of"),
        ({"max_features": 0}, "max_features"),
        ({"max_features": 2.5}, "max_features"),
        ({"stop": "no"}, "stop must be True or False"),
        ({"progress": "yes"}, "progress"),
        ({"X": X * 1e200, "standardize": None}, "rescale"),
    ],
)
def test_foci_checks(settings, message):
    with pytest.raises(rs.InputError, match=message):
        rs.foci(**{"X": X, "y": Y, **settings})


@pytest.mark.parametrize("unit", [1e-200, 1e200])
def test_scaling_copes_with_extreme_units(unit):
    np.testing.assert_allclose(rs.foci(X * unit, Y).scores, rs.foci(X, Y).scores, atol=1e-12)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (([1, np.nan],), "NaN"),
        (([1], "first"), "method"),
        (([1], "max", 1), "axis"),
        ((["a"],), "text"),
    ],
)
def test_rank_checks(arguments, message):
    with pytest.raises(rs.InputError, match=message):
        rs.rank(*arguments)


@pytest.mark.parametrize("function", [rs.xi, rs.codec])
def test_coefficients_do_not_fill_unasked(function):
    with pytest.raises(rs.InputError, match="y is missing"):
        function(X, with_value(Y, 0, np.nan))
    with pytest.raises(rs.InputError, match="missing"):
        function(with_value(X, (0, 0), np.nan), Y)


def test_codec_gives_a_factor_an_indicator_for_each_level():
    codes = np.arange(40) % 4
    assert rs.codec(np.array([*"abcd"])[codes], Y) == rs.codec(np.eye(4)[codes], Y)
