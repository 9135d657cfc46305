"""A study that is given only its data: relatives, thresholds, skew, gaps and outliers."""

import numpy as np
import pytest
from scipy import stats

import ranksieve as rs
from ranksieve import simulate


@pytest.fixture(scope="module")
def families():
    rng = np.random.default_rng(0)
    calls = simulate.sibling_genotypes(rng, 400, 2000, size=10)
    chromosomes = simulate.chromosomes_of(2000)
    return calls, chromosomes, simulate.polygenic_trait(rng, calls, chromosomes % 2 == 1, 0.6)


def test_relatives_get_the_mixed_model(families, caplog):
    calls, chromosomes, y = families
    auto = rs.gwas(calls, y, chromosomes=chromosomes)
    assert "so a mixed model is used" in caplog.text
    assert auto.scan.equals(rs.gwas(calls, y, chromosomes=chromosomes, relatives="mixed").scan)
    with pytest.warns(rs.RanksieveWarning, match="inflation factor"):
        assert rs.gwas(calls, y, chromosomes=chromosomes, relatives="none").heritability is None


def test_relatives_without_chromosomes_are_refused_with_what_would_work(families):
    calls, _, y = families
    with pytest.raises(rs.InputError, match=r"close relatives.*chromosomes=.*--relatives none"):
        rs.gwas(calls, y)


def test_structure_gets_the_mixed_model_only_if_the_trait_follows_it():
    rng = np.random.default_rng(1)
    groups, chromosomes = np.arange(900) % 3, simulate.chromosomes_of(2000)
    frequencies = np.clip(rng.uniform(0.2, 0.5, 2000) + 0.06 * rng.normal(size=(3, 2000)), 0.02, 1)
    calls, noise = rng.binomial(2, frequencies[groups]), rng.normal(size=900)
    found = rs.gwas(calls, groups + noise, chromosomes=chromosomes)
    assert found.heritability is not None
    with pytest.warns(rs.RanksieveWarning, match="inflation factor"):
        plain = rs.gwas(calls, groups + noise, relatives="none", loci=False)
    assert found.inflation - 1 < 0.1 * (plain.inflation - 1)
    assert rs.gwas(calls, noise, chromosomes=chromosomes).heritability is None
    adjusted = rs.gwas(calls, groups + noise, covariates=groups, chromosomes=chromosomes)
    assert adjusted.heritability is None


def test_a_polygenic_trait_of_unrelated_people_keeps_the_plain_model():
    rng = np.random.default_rng(2)
    calls = rng.binomial(2, rng.uniform(0.1, 0.5, 1000), (2000, 1000))
    y = simulate.polygenic_trait(rng, calls, np.ones(1000, bool), 0.7)
    study = rs.gwas(calls, y, chromosomes=simulate.chromosomes_of(1000), loci=False)
    assert study.heritability is None


def test_part_of_a_genome_gets_the_genome_wide_threshold():
    rng = np.random.default_rng(3)
    calls, y = rng.binomial(2, 0.4, (200, 100)), rng.normal(size=200)
    assert rs.gwas(calls, y, chromosomes=[7] * 100).threshold == 5e-8
    assert rs.gwas(calls, y, chromosomes=simulate.chromosomes_of(100)).threshold == 0.05 / 100


def test_a_skewed_trait_keeps_its_beta_and_gets_calibrated_p_values():
    rng = np.random.default_rng(4)
    calls = (rng.random((1000, 10_000), np.float32) < 0.015).astype(np.int8)
    y = np.exp(1.2 * stats.norm.ppf((rng.permutation(1000) + 0.5) / 1000))
    scan = rs.gwas(calls, y, mac=10, loci=False).scan
    assert (scan.beta / scan.standard_error > 4.42).sum() >= 5  # the regression's p is below 1e-5
    assert (scan.p_value < 1e-5).sum() <= 1
    for column, row in scan.nsmallest(3, "p_value").iterrows():
        carriers = calls[:, column] == 1
        assert row.beta == pytest.approx(y[carriers].mean() - y[~carriers].mean(), 1e-4)
        sums = sum(rng.choice(y, 500_000) for _ in range(carriers.sum()))
        assert row.p_value == pytest.approx(2 * np.mean(sums >= y[carriers].sum()), 0.6)


def test_a_rare_variant_with_a_real_effect_on_a_skewed_trait_is_found():
    rng = np.random.default_rng(5)
    calls = (rng.random((2000, 20)) < 0.025).astype(np.int8)
    y = rng.lognormal(size=2000) + 5 * calls[:, 3]
    assert rs.gwas(calls, y).scan.p_value[3] < 1e-12


def test_a_variant_called_in_one_batch_is_tested_among_those_people():
    rng = np.random.default_rng(6)
    calls, y = rng.binomial(2, 0.3, (1000, 30)).astype(float), rng.normal(size=1000)
    calls[200:], y[:200] = np.nan, 3 * y[:200]
    expected = [stats.linregress(column[:200], y[:200]).pvalue for column in calls.T]
    np.testing.assert_allclose(rs.gwas(calls, y).scan.p_value, expected, rtol=1e-3)


def test_one_outlier_erases_no_interaction():
    rng = np.random.default_rng(7)
    calls, e = rng.binomial(2, 0.4, (2000, 40)), rng.normal(size=2000)
    centred, noise = calls - 0.8, rng.normal(size=2000)

    def spoilt(signal):
        return np.r_[999, (signal + noise)[1:]]

    assert len(rs.gwas(calls, spoilt(0.7 * centred[:, 5] * centred[:, 20]), pairs=True).pairs) == 1
    found = rs.gwas(calls, spoilt(0.4 * centred[:, 9] * e), interact={"e": e})
    assert 9 in found.loci["index"].to_numpy()
    X = rng.normal(size=(2000, 8))
    assert (0, 1) in rs.sieve(X, spoilt(X[:, 0] + X[:, 1] + X[:, 0] * X[:, 1])).terms


def test_near_variants_that_are_not_linked_can_be_a_pair(tmp_path):
    rng = np.random.default_rng(8)
    calls = rng.binomial(2, 0.5, (1500, 30))
    simulate.write_plink(tmp_path / "g", calls, chromosomes=np.ones(30, int))
    y = (calls[:, 4] - 1) * (calls[:, 20] - 1) + rng.normal(size=1500)
    pairs = rs.gwas(rs.read(tmp_path / "g.bed"), y, pairs=True).pairs
    assert pairs[["name_1", "name_2"]].to_numpy().tolist() == [["rs4", "rs20"]]


def test_variants_that_one_batch_lacks_do_not_flood_the_pairs_shortlist(monkeypatch):
    from ranksieve._gwas.interactions.pairs import PairTests

    rng = np.random.default_rng(9)
    calls, in_batch = rng.binomial(2, 0.4, (2000, 60)).astype(float), np.arange(2000) < 600
    calls[in_batch, :40] = np.nan
    lengths = []
    monkeypatch.setattr(PairTests, "select", lambda _, pairs, p: lengths.append(len(pairs)) or ())
    rs.gwas(calls, rng.random(2000) < np.where(in_batch, 0.8, 0.2), pairs=True)
    assert sum(lengths) < 80


def test_fewer_than_five_people_are_not_described():
    rng = np.random.default_rng(10)
    calls = rng.binomial(2, 0.3, (1000, 10))
    calls[:, 5] = [2] * 4 + [1] * 60 + [0] * 936
    study = rs.gwas(calls, 2 * calls[:, 5] + rng.normal(size=1000))
    (locus,) = study.records()
    assert (locus["n_2"], locus["mean_2"], locus["sd_2"]) == (4, None, None)
    assert locus["mean_1"] == pytest.approx(2, abs=0.5)
    assert study.plot_locus().axes


def test_a_saved_study_with_a_changed_footer_is_refused(tmp_path):
    rng = np.random.default_rng(11)
    calls = rng.binomial(2, 0.4, (300, 10))
    study = rs.gwas(calls, calls[:, 3] + rng.normal(size=300))
    study.save(tmp_path / "s.parquet")
    whole, right = (tmp_path / "s.parquet").read_bytes(), study.report()
    n_refused = 0
    for place in rng.integers(len(whole) - int.from_bytes(whole[-8:-4], "little"), len(whole), 150):
        (path := tmp_path / "d.parquet").write_bytes(
            whole[:place] + bytes([whole[place] ^ 1]) + whole[place + 1 :]
        )
        try:
            assert rs.Study.load(path).report() == right
        except rs.InputError:
            n_refused += 1
    assert n_refused > 30
