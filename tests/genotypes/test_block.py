"""The kernels that make a block, against their definitions."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import ranksieve as rs
from ranksieve import _core
from ranksieve.genotypes.block import Genotypes, packed_calls
from ranksieve.genotypes.variants import Variants


def values_of(block):
    out = np.empty((block.values.n_columns, block.values.n_samples))
    block.values.read(False, _core.Scaling.none, 0, out, np.empty(len(out)))
    return out


def autosomal(p):
    return Variants.of(name=[f"v{k}" for k in range(p)], chromosome=["1"] * p, position=range(p))


@given(n=st.integers(1, 300), seed=st.integers(0, 99))
def test_calls_come_back(isa, n, seed):
    calls = np.random.default_rng(seed).choice([0, 1, 2, -1, -9, 11], (3, n))
    found = values_of(Genotypes.from_packed(packed_calls(calls), n, None))
    np.testing.assert_array_equal(found, np.where(np.isin(calls, [0, 1, 2]), calls, np.nan))


@given(n=st.integers(1, 300), steps=st.sampled_from([16384, 30000, 32640]), seed=st.integers(0, 99))
def test_dosages_come_back_to_half_a_step(isa, n, steps, seed):
    rng = np.random.default_rng(seed)
    on_the_grid = rng.integers(2 * steps + 1, size=n) / steps
    dosages = np.array([on_the_grid, rng.uniform(-0.01, 2.01, n), rng.choice([0, 2, np.nan], n)])
    found = values_of(Genotypes.from_dosages(dosages, steps, autosomal(3)))
    np.testing.assert_array_equal(found[[0, 2]], dosages[[0, 2]])
    np.testing.assert_allclose(found[1], np.clip(dosages[1], 0, 2), rtol=0, atol=0.51 / steps)


@pytest.mark.parametrize("value", [-1, 2.1, np.inf, -np.inf])
def test_a_dosage_out_of_range(isa, value):
    dosages = np.ones((3, 70))
    dosages[1, 69] = value
    with pytest.raises(rs.InputError, match="variant v1 has a dosage below 0 or above its ploidy"):
        Genotypes.from_dosages(dosages, 30000, autosomal(3))
