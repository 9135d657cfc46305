import numpy as np
from scipy.stats import chatterjeexi, rankdata

import ranksieve as rs
from baselines import seconds
from support import shapes

X, Y = shapes.interaction(0, 2000, 5000)


def test_rank_against_scipy(fastest, figure):
    ranks, ours = fastest(lambda: rs.rank(X, n_threads=1), rounds=5)
    np.testing.assert_array_equal(ranks, rankdata(X, "max", axis=0))
    theirs = seconds(lambda: rankdata(X, "max", axis=0))
    figure(theirs / ours, "times faster", at_least=3, detail=f"{ours:.3f} s")


def test_xi_against_scipy(fastest, figure):
    scores, ours = fastest(lambda: rs.xi(X, Y, n_threads=1), rounds=5)
    np.testing.assert_allclose(scores, chatterjeexi(X, Y[:, None]).statistic, atol=1e-12)
    theirs = seconds(lambda: chatterjeexi(X, Y[:, None]))
    figure(theirs / ours, "times faster", at_least=10, detail=f"{ours:.3f} s")
