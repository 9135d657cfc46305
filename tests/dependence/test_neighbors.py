"""k neighbours, centring and several responses, on every route, against brute force."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import ranksieve as rs
from ranksieve import _core
from ranksieve.dependence.codec import CODEC
from ranksieve.dependence.problem import formula_problem
from ranksieve.dependence.step import scan
from support import reference, shapes
from support.strategies import seeds

ROUTES = list(_core.Algorithm.__members__)[1:]


def step(base, x, y, route, k, centered, list_length=0, y_type="auto", width=0):
    """The scores, and how many columns took the route."""
    problem = formula_problem(CODEC, x, y, base, y_type=y_type, standardize="scale")
    p, route, points = x.shape[1], _core.Algorithm.__members__[route], problem.given
    first, *further = (response.kernel for response in problem.responses)
    options = {"neighbors": k, "centered": centered, "further_responses": further}
    arguments = points.columns, points.weights, first, problem.features.scaling, problem.ties
    kernel = _core.Step(*arguments, 0, p, 2, route, list_length, **options)
    scores = np.empty(p)
    for span in (slice(s, min(s + (width or p), p)) for s in range(0, p, width or p)):
        kernel.score(problem.features.block(span), 2, scores[span])
    assert not kernel.n_routed(route) or route.name == "tree" or getattr(kernel.plan, route.name)
    return scores, kernel.n_routed(route)


@pytest.mark.parametrize("kind", shapes.SEARCHED_KINDS)
@pytest.mark.parametrize("k", [1, 2, 7, 20, "n - 1"])
@settings(max_examples=max(2, settings().max_examples // 12))
@given(seeds, st.integers(22, 120), st.integers(0, 3), st.sampled_from(shapes.RESPONSES))
def test_matches_brute_force(isa, kind, k, seed, n, n_base, y_kind):
    rng, k = np.random.default_rng(seed), n - 1 if k == "n - 1" else k
    base, y = shapes.columns(rng, kind, n, n_base), shapes.response(rng, y_kind, n)
    x = np.hstack([shapes.columns(rng, kind, n, 5), shapes.columns(rng, "genotype", n, 3)])
    x[:2, -1] = 0, 1
    for centered in (False, True):
        expected = reference.step_scores(base, x, y, "scale", y_kind == "nominal", k, centered)
        n_usable, n_genotypes = (~np.isnan(expected)).sum(), (~np.isnan(expected[5:])).sum()
        # A first match is one neighbour, and the lists' screen holds 31.
        least = {"genotypes": n_genotypes, "matches": n_genotypes * (k == 1), "tree": n_usable}
        least |= {"lists": n_genotypes * (k <= 31), "cells": n_genotypes}
        for route in ROUTES:
            # Short lists send rows to the exact fallbacks.
            for list_length in (2, 200):
                found, n_routed = step(
                    base, x, y, route, k, centered, list_length, shapes.y_type(y_kind)
                )
                np.testing.assert_allclose(found, expected, rtol=0, atol=1e-10, err_msg=route)
            assert n_routed >= least[route]
            assert (
                n_routed == n_usable or kind == "mixed" or not least[route] or route in ROUTES[:2]
            )


@pytest.mark.slow
@pytest.mark.parametrize("k", [3, 11, 12, 21, 31, 32])
@pytest.mark.parametrize("n_base", [0, 1, 3])
def test_routes_agree_on_many_rows(isa, k, n_base):
    rng, n = np.random.default_rng(k), 4200 if k == 11 else 900
    base, y = rng.normal(size=(n, n_base)), rng.normal(size=n)
    x = np.column_stack([make(rng, n) for make in shapes.MAKERS.values()])
    expected = step(base, x, y, "tree", k, True)[0]
    for route in ("automatic", "cells", "lists" if n_base else "genotypes"):
        found = step(base, x, y, route, k, True, 600)[0]
        np.testing.assert_allclose(found, expected, rtol=0, atol=1e-12)
        np.testing.assert_array_equal(step(base, x, y, route, k, True, 600, width=3)[0], found)


@pytest.mark.parametrize("kind", shapes.SEARCHED_KINDS)
@pytest.mark.parametrize(("k", "centered"), [(1, False), (1, True), (6, False), (6, True)])
def test_responses_share_a_search(isa, kind, k, centered):
    rng, n = np.random.default_rng(0), 130
    base, x = shapes.columns(rng, kind, n, 1), shapes.columns(rng, kind, n, 3)
    y = {
        "size": rng.normal(size=n),
        "colour": rng.choice(list("rgb"), n),
        "count": rng.poisson(1, n),
    }
    ranks = np.array([rs.rank(np.unique(v, return_inverse=True)[1]) for v in y.values()], np.int32)
    each = [
        reference.step_scores(base, x, r, "scale", i == 1, k, centered) for i, r in enumerate(ranks)
    ]
    for route in ROUTES:
        scores, _ = step(base, x, y, route, k, centered)
        np.testing.assert_allclose(scores, np.mean(each, axis=0), rtol=0, atol=1e-10, err_msg=route)


@pytest.mark.parametrize(
    ("base", "candidates", "p", "k", "route"),
    [
        (None, "continuous", 50, 1, "cells"),
        (None, "continuous", 50, 10, "cells"),
        ("continuous", "continuous", 50, 1, "lists"),
        ("continuous", "continuous", 50, 10, "lists"),
        ("continuous", "continuous", 50, 40, "tree"),
        ("continuous", "continuous", 3, 1, "tree"),
        ("genotype", "continuous", 50, 10, "cells"),
        ("genotype", "genotype", 50, 1, "genotypes"),
        ("genotype", "genotype", 50, 10, "genotypes"),
        ("continuous", "genotype", 50, 1, "matches"),
        ("continuous", "genotype", 50, 10, "lists"),
    ],
)
def test_the_route_that_is_planned(base, candidates, p, k, route):
    rng = np.random.default_rng(0)
    covariates = base and shapes.columns(rng, base, 1000, 2)
    x, y = shapes.columns(rng, candidates, 1000, p), rng.normal(size=1000)
    problem = formula_problem(CODEC, x, y, covariates, y_type="auto", standardize="scale")
    assert scan(problem.with_neighbors(k, None), problem.given, 2).routes == {route: p}
