"""`neighbors`, `centered` and several responses, in every function that takes them."""

import numpy as np
import pandas as pd
import pytest
import torch

import ranksieve as rs
from ranksieve import ops
from support import reference, shapes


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
        rs.foci(x, y, alpha=None, **options).marginal_scores[0],
        rs.FOCISelector(alpha=None, **options).fit(np.c_[x], y).result_.marginal_scores[0],
        ops.codec(*tensors, **options).item(),
        ops.foci_scores(*tensors, **options).item(),
    ]
    assert found == pytest.approx([expected] * 6, abs=1e-12)


@pytest.mark.parametrize("kind", shapes.SEARCHED_KINDS)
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


@pytest.mark.slow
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
        ({"y": {"a": np.arange(40), "b": np.arange(39)}}, "40 rows but y has 39"),
        (
            {"neighbors": 9, "memory": 1000},
            "with 9 neighbours, under 99 permutations, need",
        ),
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
