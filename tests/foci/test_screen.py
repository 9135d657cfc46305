"""The screen's kernels, on every instruction set, against NumPy."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import sparse, stats

from ranksieve import _core
from ranksieve._foci.bins import BinCache, SparseBins
from ranksieve._foci.screen import Screen, scores_of
from ranksieve.dependence.codec import CODEC
from ranksieve.dependence.problem import formula_problem
from support import shapes
from support.strategies import seeds


def problem_of(x, y, base=None, y_type="auto"):
    return formula_problem(CODEC, x, y, base, y_type=y_type, missing="draw", standardize="scale")


def reference_bins(x):
    bins = 8 * (2 * stats.rankdata(x, axis=0) - 1).astype(int) // len(x)
    return np.where(np.ptp(x, axis=0) > 0, bins, 0)


def bins_of(features):
    ((_, bins),) = BinCache().blocks(features, 2)
    if isinstance(bins, SparseBins):
        matrix = np.tile(bins.zero_bins, (features.n_samples, 1))
        matrix[bins.rows, np.repeat(np.arange(len(bins.used)), np.diff(bins.starts))] = bins.bins
    else:
        matrix = np.hstack(list(bins.tiles))[:, : len(bins.used)]
    assert bins.used.tolist() == [sum(1 << b for b in set(each)) for each in matrix.T.tolist()]
    return matrix


@pytest.mark.parametrize("kind", shapes.KINDS)
@settings(max_examples=settings().max_examples // 4)
@given(seeds, st.one_of(st.integers(2, 70), st.integers(71, 3000)), st.integers(1, 70))
def test_bins_are_those_of_the_mid_ranks(isa, kind, seed, n, p):
    rng = np.random.default_rng(seed)
    x = shapes.columns(rng, kind, n, p) * rng.choice([1, -1], p) ** (seed % 2)
    x[:, 0] *= rng.random(n) < 0.5
    for form in (x, np.asfortranarray(x), sparse.csc_array(x)):
        found = bins_of(problem_of(form, np.arange(n)).features)
        np.testing.assert_array_equal(found, reference_bins(x))


@pytest.mark.parametrize("kind", ["genotype", "continuous"])
def test_missing_values_are_binned_as_the_exact_step_fills_them(kind):
    rng = np.random.default_rng(0)
    x = shapes.columns(rng, kind, 500, 40)
    x[rng.random(x.shape) < np.linspace(0, 0.95, 40)] = np.nan
    features, some = problem_of(x, np.arange(500)).features, np.array([3, 4, 17, 30])
    filled, is_usable, _ = features.filled(slice(0, 40))
    found = bins_of(features)
    np.testing.assert_array_equal(found[:, is_usable], reference_bins(filled.columns.T))
    np.testing.assert_array_equal(bins_of(features.of_columns(some)), found[:, some])


def reference_sums(x, versions):
    """Each column's chi-squares, degrees of freedom and fewest rows, by resolution."""
    cells, scores, n = versions.cells, versions.scores().astype(float), len(x)
    finest = np.repeat(np.arange(len(cells.starts) - 1), np.diff(cells.starts))
    shape = x.shape[1], 3 * len(cells.levels)
    values, df, least = np.zeros((*shape, versions.count)), np.zeros(shape), np.zeros(shape)
    for column, bins in enumerate(reference_bins(x)[cells.order].T):
        for level, cell_of in enumerate(cells.levels):
            n_cells, n_coarser = cell_of.max() + 1, 1
            for binning, width in enumerate([8, 4, 1]):
                n_used = len(set(bins // width))
                is_filled = n >= 8 * n_cells * n_used or level + binning == 0
                if is_filled and n_used > n_coarser:
                    keys = 16 * cell_of[finest] + bins // width
                    _, entry_of, counts = np.unique(keys, return_inverse=True, return_counts=True)
                    sums = np.zeros((len(counts), *scores.shape[1:]))
                    np.add.at(sums, entry_of, scores)
                    at = column, 3 * level + binning
                    values[at] = (sums**2 / counts[:, None, None]).sum(axis=(0, 2))
                    df[at], least[at] = len(counts) - n_cells, counts.min()
                n_coarser = n_used
    return values, df, least


def kernel_sums(versions, x, device=None):
    blocks = BinCache().blocks(problem_of(x, np.arange(x.shape[0])).features, 2)
    parts = [chi for _, _, chi in versions.chi_squares(blocks, 2, device)]
    return [np.concatenate(each) for each in zip(*parts, strict=True)]


def screen_of(base, y, y_type="auto"):
    problem = problem_of(np.zeros(len(base)), y, base, y_type)
    return Screen.of(problem, scores_of(problem.responses, 0), problem.given)


def assert_sums(found, expected):
    np.testing.assert_allclose(found[0], expected[0], rtol=2e-5)
    np.testing.assert_array_equal(found[1:], expected[1:])


@pytest.mark.parametrize("kind", shapes.SEARCHED_KINDS)
@settings(max_examples=settings().max_examples // 5)
@given(
    seeds,
    st.one_of(st.integers(3, 100), st.integers(101, 2500)),
    st.integers(0, 3),
    st.sampled_from(shapes.RESPONSES),
    st.sampled_from([2, 10, 33]),
)
def test_sums_match_numpy(isa, kind, seed, n, n_base, y_kind, n_versions):
    rng = np.random.default_rng(seed)
    x = np.hstack([shapes.columns(rng, kind, n, 16), shapes.columns(rng, "genotype", n, 3)])
    base, y = shapes.columns(rng, kind, n, n_base), shapes.response(rng, y_kind, n)
    versions = screen_of(base, y, shapes.y_type(y_kind)).versions(n_versions, 2)
    found = kernel_sums(versions, x)
    assert_sums(found, reference_sums(x, versions))
    np.testing.assert_equal(kernel_sums(versions, sparse.csc_array(x)), found)
    _core.set_active_isa(_core.Isa.baseline)
    try:
        np.testing.assert_equal(kernel_sums(versions, x), found)
    finally:
        _core.set_active_isa(_core.Isa.__members__[isa])


@pytest.mark.parametrize("kind", ["continuous", "genotype"])
def test_sums_of_a_perfect_fit_on_many_rows_don_t_overflow(isa, kind):
    rng = np.random.default_rng(0)
    x = shapes.columns(rng, kind, 150_000, 3)
    versions = screen_of(x[:, 2:], x[:, 0] > 0).versions(2, 1)
    for form in (x, sparse.csc_array(x)):
        assert_sums(kernel_sums(versions, form), reference_sums(x, versions))


@pytest.mark.parametrize("n_base", [0, 2])
def test_the_torch_product_gives_the_same_sums(n_base):
    torch = pytest.importorskip("torch")
    rng = np.random.default_rng(0)
    x = np.c_[shapes.columns(rng, "mixed", 1100, 36), np.ones(1100)]
    versions = screen_of(rng.normal(size=(1100, n_base)), rng.normal(size=1100)).versions(12, 1)
    assert_sums(kernel_sums(versions, x, torch.device("cpu")), reference_sums(x, versions))


@pytest.mark.parametrize("kind", ["continuous", "genotype", "zero_heavy"])
def test_permutations_stay_within_blocks_that_stay_within_cells(kind):
    rng = np.random.default_rng(0)
    screen = screen_of(shapes.columns(rng, kind, 1500, 2), rng.normal(size=1500))
    cells, scores = screen.cells, screen.versions(25, 2).scores()
    assert sorted(cells.order) == list(range(1500))
    assert set(cells.starts) <= set(cells.block_starts)
    assert screen.is_exact == (kind == "genotype")
    np.testing.assert_array_equal(scores[:, 0], screen.scores)
    np.testing.assert_array_equal(screen.versions(7, 1).scores(), scores[:, :7])
    assert len({scores[:, version].tobytes() for version in range(25)}) == 25
    for block in np.split(scores, cells.block_starts[1:-1]):
        assert not block.sum(axis=0).any()
        assert (np.sort(block, axis=0) == np.sort(block[:, :1], axis=0)).all()


def test_every_order_of_a_block_is_as_likely():
    screen = screen_of(np.zeros((4, 0)), np.arange(4))
    orders = np.unique(screen.versions(4801, 1).scores()[:, 1:, 0], axis=1, return_counts=True)[1]
    assert len(orders) == 24
    assert stats.chisquare(orders).pvalue > 0.001


def test_deviates_match_numpy():
    rng = np.random.default_rng(0)
    x = np.c_[shapes.columns(rng, "mixed", 600, 30), np.arange(600) < 2, np.ones(600)]
    screen = screen_of(x[:, :1], x[:, 1] + x[:, 1].std() * rng.normal(size=600))
    values, df, least = reference_sums(x, screen.versions(100, 1))
    score_df, largest_row, total = screen.shape()
    roots = np.cbrt(values / (1 - values / (2 * total)) + 1)
    rest = np.sort(roots)[:, :, :-1]
    centre = rest.mean(axis=2)
    least_deviation = centre * np.sqrt(2 / (9 * np.maximum(df, 1) * score_df))
    jump = (np.cbrt(centre**3 + largest_row / np.maximum(least, 1)) - centre) / 1.5
    deviation = np.max([rest.std(axis=2, ddof=1), least_deviation, jump], axis=0)
    z = np.where(df[..., None] > 0, (roots - centre[..., None]) / deviation[..., None], np.nan)
    blocks = BinCache().blocks(problem_of(x, np.arange(600)).features, 1)
    ((_, _, found),) = screen.deviates(blocks, 100, 1, None)
    np.testing.assert_allclose(found.by_version, np.fmax.reduce(z, axis=1), atol=2e-4)
