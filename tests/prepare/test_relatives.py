"""FOCI and the sieve give no p-values on genotypes where relatives or structure spoil them."""

import numpy as np
import pytest

import ranksieve as rs
from accuracy.foci_designs import linked_genotypes

METHODS = {"foci": rs.foci, "sieve": lambda *data, **more: rs.sieve(*data, pairs=False, **more)}
pytestmark = pytest.mark.parametrize("method", METHODS.values(), ids=METHODS)


def populations(seed, n=800, p=1200, fst=0.1):
    rng = np.random.default_rng(seed)
    group, shared, size = np.arange(n) % 2, rng.uniform(0.2, 0.8, p), (1 - fst) / fst
    x = rng.binomial(2, rng.beta(size * shared, size * (1 - shared), (2, p))[group])
    return x.astype(np.int8), group, rng.normal(size=n)


@pytest.mark.parametrize("fst", [0.1, 0.02])
@pytest.mark.parametrize("trait", ["number", "case"])
def test_structure_that_y_follows_is_refused(method, trait, fst):
    x, group, noise = populations(0, fst=fst)
    y = group + noise if trait == "number" else group + noise > 1
    with pytest.raises(rs.InputError, match=r"structure.*ranksieve gwas.*--relatives none"):
        method(x, y)
    assert method(x, y, relatives="none").n_samples == 800


def test_structure_that_does_no_harm_is_not(method):
    for seed in range(5):
        x, group, noise = populations(seed)
        assert method(x, noise).n_samples == 800
        assert method(x, group + noise + x[:, 9], given=group).names[0] == "x9"


def test_linkage_and_a_polygenic_trait_are_no_structure(method):
    for seed in range(3):
        rng = np.random.default_rng(seed)
        x = linked_genotypes(rng, 1500, 400)
        y = x @ rng.normal(size=400) + 30 * x[:, 200]
        assert method(x, y, max_features=1).names == ["x200"]


@pytest.mark.parametrize(
    "coded",
    [
        lambda z: z > 0,
        lambda z: z > 2,
        lambda z: 1 / (1 + np.exp(-3 * z)),
        lambda z: np.digitize(z, [-0.6, 0.6]),
        lambda z: np.digitize(z, [2, 3.5]),
    ],
    ids=["flags", "rare flags", "shares", "ratings", "low counts"],
)
def test_other_columns_between_0_and_2_may_follow_y_together(method, coded):
    rng = np.random.default_rng(0)
    shared = rng.normal(size=600)
    x = coded(shared[:, None] + rng.normal(size=(600, 300)))
    assert method(x, shared + rng.normal(size=600), max_features=1).names


def test_inbred_lines_are_genotypes(method):
    x, group, noise = populations(0)
    with pytest.raises(rs.InputError, match="structure"):
        method(2 * (x > 0), group + noise)


def test_siblings_are_refused_unless_they_are_grouped(method):
    rng = np.random.default_rng(0)
    parents = rng.random((2, 2, 200, 1, 1000)) < 0.4
    x = np.where(rng.random((2, 200, 3, 1000)) < 0.5, *parents).sum(axis=0).reshape(600, -1)
    y = x[:, 5] + rng.normal(size=600)
    with pytest.raises(rs.InputError, match=r"close relatives.*--relatives none"):
        method(x, y)
    assert method(x, y, groups=np.arange(600) // 3).names[0] == "x5"
    with pytest.raises(rs.InputError, match="relatives must be"):
        method(x, y, relatives="mixed")
