"""Numbers that stand for a missing value, and numbers that only look like them."""

import numpy as np
import pandas as pd
import pytest
from scipy import sparse

import ranksieve as rs
from ranksieve.data.missing import far_codes, without_codes

N = 400
RNG = np.random.default_rng(0)
NORMAL, AGES = RNG.normal(size=N), RNG.integers(18, 90, N).astype(float)


@pytest.mark.parametrize(
    ("values", "added", "expected"),
    [
        (NORMAL, [-999], [-999]),
        (NORMAL, [-9, -999, 9999], [-999, -9, 9999]),
        (AGES, [-9], [-9]),
        (AGES, [888, 999], [888, 999]),
        (AGES, [99], []),
        (AGES - 20, [-9], []),
        (1000 * NORMAL, [-999], []),
        (NORMAL, [-1000], []),
        ([0, 9] * 20, [-9], []),
        ([0] * 40, [999], []),
        ([1, 2, 4], [-9], []),
        ([1, 2, 4], [-999], [-999]),
    ],
)
def test_only_a_code_far_from_the_others_is_missing(values, added, expected):
    assert far_codes(np.array([*values, *added], float)) == expected


def test_minus_nine_in_a_phenotype_file():
    def n_missing(values, rule=None):
        return np.isnan(without_codes(np.array(values, float), "y", rule, is_plink=True)).sum()

    whole = np.rint(4 * NORMAL - 8)
    assert n_missing(whole) == n_missing(np.round(4 * NORMAL - 8, 1)) == 0
    assert n_missing([*(4 * NORMAL - 8), -9]) == n_missing([1, 2, -9]) == 1
    assert n_missing(whole, (-9,)) == np.sum(whole == -9)
    assert n_missing([1, 2, -9], ()) == 0
    with pytest.raises(rs.InputError, match="--missing-value -9 or --missing-value none"):
        n_missing([*whole, *[-9] * 100])


METHODS = {
    "foci": lambda x, y, z, **more: rs.foci(x, y, given=z, **more).marginal_scores,
    "sieve": lambda x, y, z, **more: rs.sieve(x, y, given=z, **more).scores,
    "gwas": lambda x, y, z, **more: rs.gwas(x, y, covariates=z, **more).scan["beta"],
}


@pytest.mark.parametrize("method", METHODS)
@pytest.mark.parametrize("place", [0, 4, 5])
@pytest.mark.parametrize("layout", [np.array, sparse.csr_array])
def test_a_code_gives_the_result_of_nan(method, place, layout):
    def run(value, **options):
        table = np.random.default_rng(1).normal(size=(N, 6))
        table[:, 4] += table[:, 0] + table[:, 5]
        table[:9, place] = value
        return METHODS[method](layout(table[:, :4]), table[:, 4], table[:, 5], **options)

    np.testing.assert_array_equal(run(-999), run(np.nan))
    np.testing.assert_array_equal(run(-0.5, missing_values=-0.5), run(np.nan))
    assert not np.array_equal(run(-999, missing_values="none"), run(np.nan))


@pytest.mark.parametrize("method", METHODS)
@pytest.mark.parametrize("code", [-1, -9, 5, 9])
def test_a_code_among_calls(method, code):
    rng = np.random.default_rng(2)
    calls, is_missing = rng.binomial(2, 0.3, (N, 8)).astype(np.int8), rng.random((N, 8)) < 0.05
    with_code, with_nan = (np.where(is_missing, value, calls) for value in (code, np.nan))
    expected = METHODS[method](with_nan, NORMAL, None)
    np.testing.assert_array_equal(METHODS[method](with_code, NORMAL, None), expected)


def test_an_even_scale_from_minus_one_is_no_code(caplog):
    rs.foci(RNG.integers(-1, 3, (N, 5)), NORMAL)
    assert "is missing" not in caplog.text


def test_the_formulas_take_numbers_as_they_are():
    x = np.where(np.arange(N) < 9, -999, NORMAL)
    assert rs.xi(x, NORMAL) == rs.xi(np.maximum(x, -100), NORMAL)


def test_gaps_are_a_level_but_in_genotypes():
    is_missing = np.arange(N) < 120
    y = 3 * is_missing + NORMAL
    for values, n_filled in ((RNG.normal(size=(N, 6)), 0), (RNG.binomial(2, 0.4, (N, 6)), 120)):
        x = values.astype(float)
        x[is_missing, 2] = np.nan
        found = rs.foci(x, y)
        assert (found.n_filled, found.marginal_scores[2] > 0.3) == (n_filled, not n_filled)


@pytest.mark.parametrize(("flags", "n_samples"), [("", N - 3), ("none", N), ("-999 20", None)])
def test_the_flag_reaches_y_and_covariates(cli, tmp_path, flags, n_samples):
    table = pd.DataFrame({"x": NORMAL, "age": AGES, "y": NORMAL[::-1]})
    table.loc[0, "y"] = table.loc[[1, 2], "age"] = -999
    table.to_csv(tmp_path / "t.csv", index=False)
    options = [f"--missing-value={value}" for value in flags.split()]
    run = cli("sieve", tmp_path / "t.csv", "--target=y", "--given=age", "--json", *options)
    assert run.json["n_samples"] == (n_samples or N - 3 - np.sum(AGES[3:] == 20))
