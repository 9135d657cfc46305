"""Nothing about how the data is stored or the work is shared out changes a result."""

import numpy as np
import pandas as pd
import polars as pl
import pytest
from scipy import sparse

import ranksieve as rs
from ranksieve import _core
from ranksieve.data import source
from ranksieve.execution import budget
from support import PAPER, shapes


def data(kind, n=600, p=150):
    rng = np.random.default_rng(0)
    x = shapes.columns(rng, kind, n, p)
    return x, rs.rank(x[:, 3]) / n + rng.normal(size=n) / 4


def outputs(x, y, methods=({}, PAPER), **settings):
    parts = []
    for method in methods:
        result = rs.foci(x, y, max_features=5 if method else 3, stop=False, **method, **settings)
        parts += [result.indices, result.scores, result.marginal_scores]
        parts += [] if result.p_values is None else [result.p_values]
    xi = rs.xi(x, y, missing="draw", **settings)
    return np.concatenate([*parts, xi])


@pytest.mark.parametrize("ties", ["mean", "random"])
@pytest.mark.parametrize("kind", shapes.KINDS)
def test_threads_and_blocks(kind, ties, monkeypatch):
    x, y = data(kind)
    x[::17, ::3] = np.nan
    expected = outputs(x, y, n_threads=1, ties=ties)
    np.testing.assert_array_equal(outputs(x, y, n_threads=5, ties=ties), expected)
    monkeypatch.setattr(source, "BLOCK_BYTES", 50_000)
    monkeypatch.setattr(budget, "BLOCK_BYTES", 50_000)
    np.testing.assert_array_equal(outputs(x, y, n_threads=2, ties=ties), expected)


@pytest.mark.parametrize("kind", shapes.KINDS)
def test_row_order_and_instruction_set(isa, kind):
    x, y = data(kind)
    order = np.random.default_rng(1).permutation(len(y))
    # Which rows of equal values a permutation swaps depends on their order.
    shuffled, found = outputs(x[order], y[order], [PAPER]), outputs(x, y)
    _core.set_active_isa(_core.Isa.baseline)
    np.testing.assert_allclose(shuffled, outputs(x, y, [PAPER]), rtol=0, atol=1e-12)
    np.testing.assert_allclose(found, outputs(x, y), rtol=0, atol=1e-12)


def unaligned(x):
    copy = np.empty(x.nbytes + 1, np.uint8)[1:].view(x.dtype).reshape(x.shape)
    copy[:] = x
    return copy


DTYPES = ["i1", "u1", "i2", "u2", "i4", "u4", "i8", "u8", "f2", "f4", ">f8", ">i2", "g", "O"]
FORMS = {
    **{dtype: lambda x, dtype=dtype: x.astype(dtype) for dtype in DTYPES},
    "fortran": np.asfortranarray,
    "fortran int8": lambda x: np.asfortranarray(x, dtype=np.int8),
    "strided": lambda x: np.repeat(np.repeat(x.astype(np.int8), 2, 0), 3, 1)[::2, ::3],
    "reversed": lambda x: x[::-1, ::-1].copy()[::-1, ::-1],
    "unaligned": unaligned,
    "lists": np.ndarray.tolist,
    "pandas": pd.DataFrame,
    "pandas mixed": lambda x: pd.DataFrame(x).astype({0: "int8", 1: "Int64", 2: "float32"}),
    "polars": pl.DataFrame,
    "polars int8": lambda x: pl.DataFrame(x.astype(np.int8)),
    "csr": sparse.csr_matrix,
    "coo": sparse.coo_array,
}


@pytest.mark.parametrize("form", FORMS)
@pytest.mark.parametrize("kind", ["genotype", "counts"])
def test_types_and_layouts(kind, form):
    x, y = data(kind, n=203, p=70)
    y[5] = np.nan
    np.testing.assert_array_equal(outputs(FORMS[form](x), y), outputs(x, y))


def test_booleans():
    x, y = data("genotype")
    np.testing.assert_array_equal(outputs(x > 0, y > 0.5), outputs((x > 0) * 1.0, (y > 0.5) * 1.0))


def test_every_spelling_of_missing():
    x, y = data("genotype", n=200, p=10)
    x[::9, 2] = np.nan
    masked = np.ma.array(np.nan_to_num(x).astype(np.int8), mask=np.isnan(x))
    for form in (masked, pd.DataFrame(x).astype("Int8"), pl.DataFrame(x).fill_nan(None)):
        np.testing.assert_array_equal(outputs(form, y), outputs(x, y))


def test_a_read_only_memmap_is_left_alone(tmp_path):
    x, y = data("mixed")
    x[::5, 1] = np.nan
    np.save(tmp_path / "x.npy", x)
    mapped = np.load(tmp_path / "x.npy", mmap_mode="r")
    np.testing.assert_array_equal(outputs(mapped, y), outputs(x, y))
    assert np.isnan(x[::5, 1]).all()


LABELS = np.array(["low", "mid", "top"])
RESPONSE_FORMS = {
    "list": lambda text: [np.nan if label is None else label for label in text],
    "series": pd.Series,
    "string": lambda text: pd.Series(text, dtype="string"),
    "category": lambda text: pd.Series(text, dtype="category"),
    "frame": pd.DataFrame,
    "polars": lambda text: pl.Series(list(text)),
    "polars category": lambda text: pl.Series(list(text), dtype=pl.Categorical),
}


def labelled():
    x, y = data("continuous", n=200, p=10)
    codes = np.digitize(y, [0.3, 0.7]).astype(float)
    text = LABELS[codes.astype(int)].astype(object)
    codes[3], text[3] = np.nan, None
    return x, codes, text


@pytest.mark.parametrize("form", RESPONSE_FORMS)
def test_text_is_nominal(form):
    x, codes, text = labelled()
    found = outputs(x, RESPONSE_FORMS[form](text))
    np.testing.assert_array_equal(found, outputs(x, codes, y_type="nominal"))


def test_ordered_categories_keep_their_order():
    x, codes, text = labelled()
    falling = LABELS[::-1].tolist()
    for y in (
        pd.Categorical(text, falling, ordered=True),
        pl.Series(list(text), dtype=pl.Enum(falling)),
    ):
        np.testing.assert_array_equal(outputs(x, y), outputs(x, -codes, y_type="ordered"))
