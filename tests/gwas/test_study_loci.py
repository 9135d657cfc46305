"""Leads, proxies and partners; and the study's error rate and power, beside a regression's."""

import numpy as np
import pytest

import ranksieve as rs
from accuracy import gwas_null, gwas_power
from ranksieve import simulate
from ranksieve._gwas.loci import leads
from support import reference_study as reference

pytestmark = pytest.mark.filterwarnings("ignore:.*inflation factor")


def unlinked(seed, n, p):
    rng = np.random.default_rng(seed)
    return rng, rng.binomial(2, rng.uniform(0.2, 0.5, p), (n, p)).astype(float)


@pytest.mark.parametrize("model", [reference.Quantitative, reference.Binary])
def test_leads_are_those_of_forward_selection(model):
    rng, x = unlinked(0, 1500, 30)
    x[:, 4] = np.where(rng.random(1500) < 0.6, x[:, 3], x[:, 4])
    age = rng.normal(size=(1500, 1))
    y = x[:, [3, 4, 9]] @ [0.4, 0.35, -0.3] + 0.5 * (x[:, 20] == 1) + age[:, 0] * 0.3
    y += rng.normal(size=1500) * np.exp(0.25 * x[:, 25])
    y = (y > 1) * 1.0 if model is reference.Binary else y
    x[rng.random(x.shape) < 0.02] = np.nan
    expected = reference.forward_selection(model, x, y, age, 1e-3)
    found = rs.gwas(x, y, covariates=age, threshold=1e-3, partners=False).loci
    assert len(expected) >= 3
    assert found["index"].tolist() == [column for column, _ in expected]
    z = reference.z_of([log_p for _, log_p in expected])
    np.testing.assert_allclose(reference.z_of(np.log(found["p_any"])), z, atol=1e-3)


def test_proxies_are_near_and_correlated(tmp_path):
    rng, x = unlinked(0, 3000, 4000)
    lead = x[:, 10].copy()
    x[:, 11], x[:, 12], x[:, 150] = 2 - lead, np.where(np.arange(3000) % 20, lead, x[:, 12]), lead
    x[:, 13] = np.where(np.arange(3000) % 3, lead, x[:, 13])
    y = lead + rng.normal(size=3000)
    simulate.write_plink(tmp_path / "set", x.astype(np.int8))
    (found,) = rs.gwas(rs.read(tmp_path / "set"), y).records()
    assert (found["name"], found["proxies"]) == ("rs10", ["rs11", "rs12"])
    # Without positions, correlation alone decides.
    assert rs.gwas(x, y).loci["proxies"].tolist() == [["x11", "x12", "x150"]]


@pytest.mark.parametrize("kind", ["quantitative", "binary", "nominal"])
def test_a_partner_is_found_once_with_its_proxy(tmp_path, kind):
    rng, x = unlinked(0, 5000, 2000)
    x[:, 1501] = x[:, 1500]
    a, near, b = (x[:, j] - x[:, j].mean() for j in (100, 110, 1500))
    y = 0.4 * a + 0.4 * a * b + 0.4 * a * near + rng.normal(size=5000)
    y = {"binary": y > 0.5, "nominal": np.array(list("abc"))[np.digitize(y, [-1, 1])]}.get(kind, y)
    simulate.write_plink(tmp_path / "set", x.astype(np.int8))
    data = rs.read(tmp_path / "set")
    study = rs.gwas(data, y, threshold=1e-7)
    assert study.kind == kind
    assert study.loci[["name", "partner_of", "proxies"]].values.tolist() == [
        ["rs100", None, []],
        ["rs1500", "rs100", ["rs1501"]],
    ]
    assert study.loci["effect"][1] == "interaction"
    assert len(rs.gwas(data, y, threshold=1e-7, partners=False).loci) == 1
    assert rs.gwas(data, y, loci=False).loci.empty


def test_two_leads_that_interact_are_one_pair():
    rng, x = unlinked(0, 4000, 100)
    found = rs.gwas(x, 0.5 * x[:, 1] * x[:, 2] + rng.normal(size=4000), threshold=1e-6).loci
    assert found["effect"].tolist()[2:] == ["interaction"]
    assert {found["name"][2], found["partner_of"][2]} == set(found["name"][:2]) == {"x1", "x2"}


@pytest.mark.parametrize("kind", ["normal", "2% cases"])
def test_rare_or_spread_leads_bring_no_false_partners(kind):
    rng = np.random.default_rng(0)
    people = simulate.simulate_people(rng, 4000)
    x = simulate.rare_genotypes(rng, people, 3000)
    x[:, 0] = rng.binomial(2, 0.3, 4000)
    mean = x[:, 1:9].sum(axis=1) * 2.5
    affected = simulate.People(people.ancestry, {}, mean, np.exp(0.5 * x[:, 0]))
    y = simulate.null_trait(rng, affected, kind)
    found = rs.gwas(x, y).loci
    assert len(found) >= 3
    assert "interaction" not in found["effect"].tolist()


@pytest.mark.slow
@pytest.mark.parametrize("is_binary", [False, True])
def test_more_leads_than_fit_among_the_covariates(tmp_path, monkeypatch, is_binary):
    rng = np.random.default_rng(0)
    people = simulate.simulate_people(rng, 6000)
    calls = simulate.common_genotypes(rng, people, 3000)
    y, truth = simulate.planted_trait(rng, people, calls, (24, 0, 0, 0), strength=200)
    y = (y > np.median(y)) * 1.0 if is_binary else y
    first = min(truth)
    calls[:, -1] = calls[:, first]  # a copy on another chromosome
    simulate.write_plink(tmp_path / "set", calls)
    settings = {"covariates": people.ancestry, "threshold": 1e-7, "partners": False}
    exact = rs.gwas(rs.read(tmp_path / "set"), y, **settings).loci
    monkeypatch.setattr(leads, "most_exact_leads", lambda *_: 4)
    found = rs.gwas(rs.read(tmp_path / "set"), y, **settings).loci
    for each in (exact, found):
        indices = each["index"].replace(2999, first)
        scored = gwas_power.score(indices, truth, clumps=False)
        assert (scored["all (24)"], scored["false"]) == (24, 0)
    assert found[:5].equals(exact[:5])


def test_the_search_stops_when_the_people_run_out():
    rng, x = unlinked(0, 14, 300)
    with pytest.warns(rs.RanksieveWarning, match=r"stopped after \d+, since .* too few people"):
        study = rs.gwas(x, rng.normal(size=14), mac=0, threshold=0.5)
    assert 2 <= len(study.loci) < 14


@pytest.mark.slow
def test_power_beside_a_regression():
    results = gwas_power.main(seeds=2, people=5000, variants=6000)
    ours, regression, *_ = results.values
    assert results.mean(ours, "all (34)") >= 31 > 24 >= results.mean(regression, "all (34)")
    assert results.mean(ours, "false") <= 0.5
    assert results.mean(ours, "named rightly") >= 0.85
    assert results.mean("Levene", "spread (4)") >= 2
    for kind in ("heterozygote (4)", "spread (4)", "partner (3)"):
        assert results.mean(ours, kind) >= 2.5 > 0.5 >= results.mean(regression, kind)


@pytest.mark.slow
def test_error_rates_under_the_null():
    results = gwas_null.main(seeds=1, people=3000, variants=4000, traits=5)
    rates = [results.mean(row, "1e-3") for row in results.values]
    assert len(rates) == 28
    assert 0.6 < np.mean(rates) < 1.15
    assert max(rates) < 1.8  # 20 are expected in each


def test_the_inflation_factor():
    rng = np.random.default_rng(0)
    people = simulate.simulate_people(rng, 2000)
    x, y = simulate.common_genotypes(rng, people, 3000, False), people.mean + rng.normal(size=2000)
    with pytest.warns(rs.RanksieveWarning, match="inflation factor is .*principal components"):
        assert rs.gwas(x, y, relatives="none", loci=False).inflation > 3
    study = rs.gwas(x, y, covariates=people.ancestry, loci=False)
    z = reference.z_of(np.log(study.scan["p_additive"]))
    assert study.inflation == pytest.approx(np.median(z**2) / 0.4549364, rel=1e-4)
    assert study.inflation == pytest.approx(1, abs=0.12)
