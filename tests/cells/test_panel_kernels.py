"""A panel's kernels and its linear algebra, against plain NumPy."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import sparse
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import f1_score

import ranksieve as rs
from ranksieve import _core
from ranksieve._foci.markers import marked_classes
from ranksieve._foci.panels import held_out
from ranksieve._foci.panels.contrasts import Contrasts, shrunken_means
from ranksieve._foci.panels.steps import KeptNeighbors
from ranksieve.numerics.logistic import fit_logistic


def brute_force_t(columns, types, k):
    distances = ((columns[:, None] - columns[None]) ** 2).sum(axis=2)
    np.fill_diagonal(distances, np.inf)
    kth = np.sort(distances, axis=1)[:, k - 1 : k]
    nearer, tied = distances < kth, distances == kth
    weights = nearer + tied * (k - nearer.sum(1, keepdims=True)) / tied.sum(1, keepdims=True)
    shares = (weights * (types == types[:, None])).sum(axis=1) / k
    chance = np.mean([(np.sum(types == t) - 1) / (len(types) - 1) for t in set(types)])
    return (np.mean([shares[types == t].mean() for t in set(types)]) - chance) / (1 - chance)


@given(
    seed=st.integers(0, 2**32),
    counts=st.lists(st.integers(1, 30), min_size=2, max_size=5),
    n_base=st.integers(0, 12),
    n_candidates=st.integers(1, 16),
    n_levels=st.sampled_from([1, 2, 4, 300]),
)
def test_t_matches_brute_force(isa, seed, counts, n_base, n_candidates, n_levels):
    rng, types = np.random.default_rng(seed), np.repeat(range(len(counts)), counts)
    x = rng.integers(n_levels, size=(len(types), n_base + n_candidates)).astype(np.float32)
    neighbors = KeptNeighbors(types, 1)
    for column in x.T[:n_base]:
        neighbors.add(column)
    expected = [
        brute_force_t(x[:, [*range(n_base), j]].astype(float), types, neighbors.k)
        for j in range(n_base, x.shape[1])
    ]
    np.testing.assert_allclose(neighbors.scores(x[:, n_base:]), expected, atol=1e-6)


def test_with_equal_types_t_is_codec():
    rng, types = np.random.default_rng(0), np.repeat(range(4), 50)
    x = (rng.normal(size=(200, 2)) + types[:, None]).astype(np.float32)
    neighbors = KeptNeighbors(types, 1)
    neighbors.add(x[:, 0])
    options = {"neighbors": 10, "centered": False, "y_type": "nominal"}
    assert neighbors.scores(x[:, 1:])[0] == pytest.approx(rs.codec(x, types, **options), abs=0.005)


@given(seed=st.integers(0, 2**32), n=st.integers(1, 20), p=st.integers(1, 40))
def test_row_sums(seed, n, p):
    rng = np.random.default_rng(seed)
    x, weights = rng.poisson(0.7, (n, p)), rng.poisson(0.7, n).astype("f4")
    matrix, sums = sparse.csr_matrix(x, dtype=np.float32), np.empty(p)
    _core.sum_rows(matrix.indptr, matrix.indices, matrix.data, weights, sums)
    np.testing.assert_array_equal(sums, weights @ x)


def test_row_sums_refuse_a_column_out_of_range():
    with pytest.raises(ValueError, match="out of range"):
        _core.sum_rows([0, 1], [-1], [1], [1], np.empty(3))


def test_a_copy_of_a_chosen_gene_falls_behind_a_weaker_new_one():
    rng, types = np.random.default_rng(0), np.repeat([0, 1], 1000)
    x = rng.normal(size=(2000, 30)) + np.outer(types, np.r_[2, 0, 1, np.zeros(27)])
    x[:, 1] = x[:, 0] + 0.1 * x[:, 1]
    contrasts, is_open = Contrasts(sparse.csr_matrix(x, dtype="f4"), types, 1), np.ones(30, bool)
    assert set(contrasts.shortlist(is_open, 2)[0]) == {0, 1}
    assert contrasts.add(0, x[:, 0].astype("f4")) == (1, 0)
    is_open[0] = False
    assert contrasts.shortlist(is_open, 1)[0] == [2]
    centred = x - np.array([x[:1000].mean(0), x[1000:].mean(0)])[types]
    expected = centred[:, 0] @ centred / 2000
    np.testing.assert_allclose(contrasts.covariances_of_added[0], expected, atol=1e-5)


def test_shrinking_brings_small_types_nearer_their_true_means():
    rng, noise = np.random.default_rng(0), 1 / np.array([200, 200, 200, 5, 5, 5])
    true = np.tile(rng.standard_t(3, (3, 2000)), (2, 1)) / 3 + rng.normal(size=(6, 2000)) / 10
    seen = true + rng.normal(size=true.shape) * noise[:, None] ** 0.5
    true -= true.mean(axis=0)
    error = np.mean((shrunken_means(seen, noise) - true) ** 2)
    assert error < 0.3 * np.mean((seen - seen.mean(axis=0) - true) ** 2)


def test_the_logistic_model_is_scikit_learns():
    rng = np.random.default_rng(0)
    codes, weights = rng.choice(4, 500, p=[0.6, 0.3, 0.07, 0.03]), rng.uniform(1, 3, 500)
    x = rng.normal(size=(500, 6)) + rng.normal(size=(4, 6))[codes]
    rows = np.vstack([np.ones(500), x.T]).astype("f4")
    ours = fit_logistic(rows, codes, weights, np.zeros((4, 7)), 1e-9)
    theirs = LogisticRegression(tol=1e-8).fit(x, codes, weights / weights.mean())
    np.testing.assert_allclose(ours[:, 1:], theirs.coef_, atol=0.02)


def test_f1_is_that_of_the_population():
    rng = np.random.default_rng(0)
    true = np.repeat([0, 1, 2], 40)
    predicted = np.where(rng.random(120) < 0.7, true, rng.integers(3, size=120))
    counts, n_cells = np.zeros((3, 3), int), np.array([4000, 400, 40])
    np.add.at(counts, (true, predicted), 1)
    expected = f1_score(true, predicted, average=None, sample_weight=n_cells[true])
    np.testing.assert_allclose(held_out.f1_scores(counts, n_cells), expected)


@pytest.mark.parametrize(
    ("means", "classes", "direction"),
    [
        ([0, 3], [1], "up"),
        ([0.1, 2, 0, 2.5, 0.2], [3, 1], "up"),
        ([2, 2.1, 0, 2.2, 0.1, 0.2, 2.3], [6, 3, 1, 0], "up"),
        ([2, 2.1, 0, 2.2, 1.9], [2], "down"),
    ],
)
def test_marked_classes(means, classes, direction):
    marked, found = marked_classes(np.array(means, float))
    assert (marked.tolist(), found) == (classes, direction)
