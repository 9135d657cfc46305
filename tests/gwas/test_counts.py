"""Hardy-Weinberg's test, missingness, INFO and the cases' counts; and the flags that they raise."""

from fractions import Fraction
from math import factorial, log10

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import ranksieve as rs
from ranksieve import simulate


def log10_hardy_weinberg(genotypes):
    counts = np.bincount(genotypes.astype(int), minlength=3).tolist()
    copies, n = counts[1] + 2 * min(counts[0], counts[2]), sum(counts)

    def ways(het):
        rare = (copies - het) // 2
        return (
            2**het * factorial(n) // (factorial(het) * factorial(rare) * factorial(n - het - rare))
        )

    every = [ways(het) for het in range(copies % 2, copies + 1, 2)]
    share = Fraction(sum(w for w in every if w <= ways(counts[1])), sum(every))
    return log10(share.numerator) - log10(share.denominator)


@pytest.mark.filterwarnings("ignore:.*inflation factor")
@given(
    seed=st.integers(0, 2**32),
    n=st.sampled_from([12, 63, 130, 515]),
    inbreeding=st.sampled_from([0, 0.2, 1, -1]),
    is_dosage=st.booleans(),
)
def test_against_counting(isa, seed, n, inbreeding, is_dosage):
    rng = np.random.default_rng(seed)
    x = rng.binomial(2, rng.uniform(0, 1, 5), (n, 5)).astype(float)
    is_changed = rng.random(x.shape) < abs(inbreeding)
    x = np.where(is_changed, 1 if inbreeding < 0 else 2 * (x > 0), x)
    x = np.abs(x - is_dosage * rng.choice([0, 0.05, 0.3], x.shape))
    x[rng.random(x.shape) < 0.1] = np.nan
    y = np.where(rng.random(n) < 0.1, np.nan, rng.random(n) < 0.4)
    x[:4], y[:4] = np.array([[0], [2], [1], [1]]), [0, 1, 0, 1]
    study = rs.gwas(x, y, mac=0, loci=False)
    x, y = x[~np.isnan(y)], y[~np.isnan(y)]
    certain = [np.rint(v[np.abs(v - np.rint(v)) <= 0.1]) for v in x.T]
    expected = list(map(log10_hardy_weinberg, certain))
    np.testing.assert_allclose(study.log10_p("p_hwe"), expected, 1e-6, 1e-6)
    share, has_dosages = np.nanmean(x, axis=0) / 2, np.nanmax(x % 1, axis=0) > 0
    info = np.minimum(np.nanvar(x, axis=0) / (2 * share * (1 - share)), 1)
    for key, values in {
        "missing_rate": np.isnan(x).mean(axis=0),
        "n_cases": (~np.isnan(x[y == 1])).sum(axis=0),
        "frequency_in_cases": np.nanmean(x[y == 1], axis=0) / 2,
        "frequency_in_controls": np.nanmean(x[y == 0], axis=0) / 2,
    }.items():
        np.testing.assert_allclose(study.scan[key], values, atol=1e-4, err_msg=key)
    np.testing.assert_allclose(study.scan["info"][has_dosages], info[has_dosages], atol=1e-3)
    assert is_dosage or (study.scan["info"] == 1).all()


def test_only_diploids_are_in_equilibrium(tmp_path):
    rng, is_male = np.random.default_rng(0), np.arange(600) % 2 == 0
    x = rng.binomial(2, 0.4, (600, 3)).astype(np.int8)
    x[is_male, 1], x[:, 2] = 2 * rng.binomial(1, 0.4, 300), 2 * rng.binomial(1, 0.4, 600)
    simulate.write_plink(tmp_path / "set", x, chromosomes=["1", "X", "MT"], sexes=2 - is_male)
    study = rs.gwas(rs.read(tmp_path / "set"), rng.normal(size=600), min_hwe=1e-6)
    expected = log10_hardy_weinberg(x[:, 0]), log10_hardy_weinberg(x[~is_male, 1]), np.nan
    np.testing.assert_allclose(study.log10_p("p_hwe"), expected, 1e-6)


def test_flags_and_the_filter(caplog):
    rng = np.random.default_rng(0)
    x = rng.binomial(2, 0.4, (4000, 60)).astype(float)
    x[:, 1], x[:, 4] = 2 * rng.binomial(1, 0.4, 4000), np.arange(4000) < 30
    y = x[:, :5] @ [0.3, 0.3, 0.3, 0.3, 2] + rng.normal(size=4000)
    x[::10, 2], x[:, 3] = np.nan, np.where(rng.random(4000) < 0.4, 0.8, x[:, 3])
    found = rs.gwas(x, y, threshold=1e-6).loci.sort_values("index")
    assert found["flags"].tolist() == [[], ["hwe"], ["missing"], ["low_info"], ["few_carriers"]]
    assert 1 not in rs.gwas(x, y, min_hwe=1e-6).scan.index
    assert "dropped 1 with a Hardy-Weinberg p below 1e-06" in caplog.text
    with pytest.raises(rs.InputError, match="min_hwe"):
        rs.gwas(x, y, min_hwe=5)
