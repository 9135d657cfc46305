"""k neighbours, centring and several responses, on every route, against brute force."""

import numpy as np
import pandas as pd
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st

import ranksieve as rs
import reference
import shapes
from ranksieve import _core, ops
from ranksieve.stats.problem import make_problem
from ranksieve.stats.step import Question, scan

KINDS = ["continuous", "genotype", "zero_heavy", "rounded", "mixed"]
ROUTES = list(_core.Algorithm.__members__)[1:]


def step(base, x, y, route, k, centered, list_length=0, y_type="auto", width=0, **options):
    """The scores, each permutation's best, and how many columns took the route."""
    problem = make_problem(
        x, y, base, role="X", y_type=y_type, standardize="scale", takes_several=True
    )
    p, route, points = x.shape[1], _core.Algorithm.__members__[route], problem.given
    first, *further = (response.kernel for response in problem.responses)
    options |= {"neighbors": k, "centered": centered, "further_responses": further}
    arguments = points.columns, points.weights, first, problem.features.scaling, problem.ties
    kernel = _core.Step(*arguments, 0, p, 2, route, list_length, **options)
    scores, best = (
        np.empty(p),
        np.full(len(options.get("permutations", ())) // (1 + len(further)), -np.inf),
    )
    for span in (slice(s, min(s + (width or p), p)) for s in range(0, p, width or p)):
        kernel.score(problem.features.block(span), 2, scores[span], best)
    return scores, best, kernel.n_routed(route)


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("k", [1, 2, 7, 20, "n - 1"])
@settings(max_examples=max(2, settings().max_examples // 12))
@given(shapes.seeds, st.integers(22, 120), st.integers(0, 3), st.sampled_from(shapes.RESPONSES))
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
                found, _, n_routed = step(
                    base, x, y, route, k, centered, list_length, shapes.y_type(y_kind)
                )
                np.testing.assert_allclose(found, expected, rtol=0, atol=1e-10, err_msg=route)
            assert n_routed >= least[route]
            assert (
                n_routed == n_usable or kind == "mixed" or not least[route] or route in ROUTES[:2]
            )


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


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize(("k", "centered"), [(1, False), (1, True), (6, False), (6, True)])
def test_responses_and_permutations_share_a_search(isa, kind, k, centered):
    rng, n = np.random.default_rng(0), 130
    base, x = shapes.columns(rng, kind, n, 1), shapes.columns(rng, kind, n, 3)
    y = {
        "size": rng.normal(size=n),
        "colour": rng.choice(list("rgb"), n),
        "count": rng.poisson(1, n),
    }
    ranks = np.array([rs.rank(np.unique(v, return_inverse=True)[1]) for v in y.values()], np.int32)
    orders = [np.arange(n), *(rng.permutation(n) for _ in range(6))]
    expected = [
        np.mean(
            [
                reference.step_scores(base, x, r[order], "scale", i == 1, k, centered)
                for i, r in enumerate(ranks)
            ],
            axis=0,
        )
        for order in orders
    ]
    table = np.ascontiguousarray(np.vstack([ranks[:, order] for order in orders[1:]]))
    for route in ROUTES:
        scores, best, _ = step(base, x, y, route, k, centered, permutations=table)
        np.testing.assert_allclose(scores, expected[0], rtol=0, atol=1e-10, err_msg=route)
        np.testing.assert_allclose(best, np.max(expected[1:], axis=1), rtol=0, atol=1e-10)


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
    problem = make_problem(x, y, covariates, role="X", y_type="auto", standardize="scale")
    assert scan(problem.with_neighbors(k, None), Question(problem.given), 2).routes == {route: p}


@pytest.mark.parametrize(
    ("x", "k", "centered", "expected"),
    [
        ([0, 1, 2, 3, 5, 8], 1, True, -3 / 35),
        ([0, 1, 2, 3, 5, 8], 2, None, 1 / 20),
        ([0, 1, 2, 3, 5, 8], 3, None, -1 / 21),
        ([0, 1, 2, 3, 5, 8], "auto", None, -1 / 21),
        ([0, 1, 2, 3, 5, 8], 1, None, -4 / 35),
        ([0, 0, 0, 1, 1, 2], 2, None, 3 / 14),
    ],
)
def test_known_values(backend, x, k, centered, expected):
    y, options = [1, 3, 2, 5, 4, 6], {"neighbors": k, "centered": centered, "y_type": "ordered"}
    tensors = torch.tensor(x, dtype=torch.float64), torch.tensor(y)
    found = [
        rs.codec(x, y, **options),
        rs.codec_test(x, y, n_permutations=9, **options).statistic,
        rs.foci(x, y, **options).marginal_scores[0],
        rs.FOCISelector(**options).fit(np.c_[x], y).result_.marginal_scores[0],
        ops.codec(*tensors, **options).item(),
        ops.foci_scores(*tensors, **options).item(),
    ]
    assert found == pytest.approx([expected] * 6, abs=1e-12)


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("y_type", ["ordered", "nominal"])
@pytest.mark.parametrize(("k", "centered"), [(1, False), (5, False), (5, True)])
def test_the_conditional_form_of_several_responses(backend, kind, y_type, k, centered):
    rng, options = (
        np.random.default_rng(0),
        {"neighbors": k, "centered": centered, "y_type": y_type},
    )
    x, z, y = (
        shapes.columns(rng, kind, 90, 2),
        shapes.columns(rng, kind, 90, 1),
        rng.poisson(2, (90, 3)),
    )

    def score(points):
        return np.mean(
            [reference.coefficient(points, v, None, y_type == "nominal", k, centered) for v in y.T]
        )

    expected = (score(np.c_[z, x]) - score(z)) / (1 - score(z))
    tensors = [torch.tensor(each) for each in (x, y, z)]
    assert rs.codec(x, y, z, **options) == pytest.approx(expected, abs=1e-10)
    assert ops.codec(*tensors, **options).item() == pytest.approx(expected, abs=1e-10)
    each = [score(np.c_[z, column]) for column in x.T]
    np.testing.assert_allclose(ops.foci_scores(*tensors, **options), each, rtol=0, atol=1e-10)


def test_the_ops_compile_with_neighbors():
    x, y = (torch.tensor(each) for each in shapes.interaction(0, 60, 3))
    torch.library.opcheck(torch.ops.ranksieve.codec.default, (x, y, None, "auto", 0, None))
    compiled = torch.compile(ops.foci_scores, fullgraph=True, backend="aot_eager")
    assert compiled(x, y, neighbors="auto").equal(ops.foci_scores(x, y, neighbors=8))


@pytest.mark.parametrize("k", [0, -1, 40, 2.5, "many", True, None])
def test_bad_values_of_k(k):
    x, y = shapes.interaction(0, 40, 3)
    for function in (rs.foci, rs.codec, rs.codec_test):
        with pytest.raises(rs.InputError, match="neighbors must"):
            function(x, y, neighbors=k)
    with pytest.raises(rs.InputError, match="neighbors must"):
        ops.codec(torch.tensor(x), torch.tensor(y), neighbors=k)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"neighbors": 3, "ties": "random"}, "needs one response and one uncentred neighbour"),
        ({"centered": "yes"}, "centered must be True or False"),
        ({"y": {"a": np.arange(40), "b": np.ones(40)}}, "the response 'b' is constant"),
        ({"y": {"a": np.arange(40), "b": np.arange(39)}}, "unequal lengths"),
        ({"neighbors": 9, "memory": 1000}, "with 9 neighbours, need at least"),
    ],
)
def test_bad_settings(options, message):
    x, y = shapes.interaction(0, 40, 3)
    with pytest.raises(rs.InputError, match=message):
        rs.foci(**{"X": x, "y": y} | options)


def test_the_command(cli, tmp_path):
    x, _ = shapes.interaction(0, 400, 12)
    noise = np.random.default_rng(1).normal(0, 0.3, (2, 400))
    frame = pd.DataFrame(x).add_prefix("g").assign(a=x[:, 3] + noise[0], b=x[:, 7] ** 2 + noise[1])
    frame.loc[:4, "a"], frame.loc[3:6, "b"] = np.nan, np.nan
    frame.to_csv(tmp_path / "t.csv", index=False)
    command = "foci", tmp_path / "t.csv", "--alpha=0.05", "--json", "--target=a", "--target=b"
    run = cli(*command, "--neighbors=auto")
    expected = rs.foci(x, frame[["a", "b"]], neighbors=20, alpha=0.05)
    assert (sorted(run.names), run.json["n_samples"]) == (["g3", "g7"], 393)
    assert [entry["score"] for entry in run.json["selected"]] == pytest.approx(expected.scores)
    assert cli(*command, "--neighbors=20", "--no-centered").json != run.json
    assert "neighbors must be" in cli(*command, "--neighbors=ten").err
    assert "one target is needed" in cli("xi", tmp_path / "t.csv", "--target=a,b").err
