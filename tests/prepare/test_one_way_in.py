"""One table, in each form that we take, is the same table to every method and estimator."""

import anndata
import numpy as np
import pandas as pd
import pytest
import torch
from scipy import sparse
from sklearn.base import clone

import ranksieve as rs
from ranksieve.data.memory import as_source
from support import forms

pytestmark = pytest.mark.filterwarnings("ignore::ranksieve.RanksieveWarning", "ignore:No features")
N = 200


def tables():
    """A clean table, the same as people keep it, and y, of which the first three are missing."""
    rng = np.random.default_rng(0)
    clean = pd.DataFrame(
        {
            "dose": np.where(rng.random(N) < 0.2, np.nan, rng.normal(size=N).round(2)),
            "price": rng.integers(20, 2000, N).astype(float),
            "city": rng.choice(["Graz", "Lyon", "Porto"], N),
            "hired": pd.Timestamp("2018-01-01") + pd.to_timedelta(rng.integers(0, 1500, N), "D"),
            "note": [f"n{k:03}" for k in range(N)],
            "noise": rng.normal(size=N).round(4),
        }
    )
    y = 3 * (clean.city == "Lyon") + clean.price / 700 + rng.normal(size=N) / 3
    clean.loc[5, "price"], clean.loc[6, "hired"], y[:3] = np.nan, pd.NaT, np.nan
    kept = clean.assign(
        dose=clean.dose.fillna(-999),
        price=clean.price.map("${:,.0f}".format).replace("$nan", "unknown"),
        city=clean.city.mask(np.arange(N) % 9 == 0, clean.city.str.upper()),
        hired=clean.hired.dt.strftime("%d/%m/%Y").fillna("31/12/9999"),
    )
    return clean, kept, y.to_numpy()


def fitted(estimator, measure, classifies=False):
    def fit(x, y):
        model = clone(estimator).fit(x, np.where(y == y, y > 2.5, np.nan) if classifies else y)
        found = getattr(model, measure)
        return getattr(model, "feature_names_in_", None), found(x) if callable(found) else found

    return fit


def of_result(method, measure):
    def run(x, y):
        result = method(x, y)
        assert (result.n_samples, result.n_features) == (N - 3, 6)
        assert result.names == [as_source(x).name_of(k) for k in result.indices]
        return None, getattr(result, measure)

    return run


#: Each gives the names that it saw, if it keeps them, and numbers that depend on every cell.
METHODS = {
    "foci": of_result(rs.foci, "marginal_scores"),
    "sieve": of_result(rs.sieve, "scores"),
    "FOCISelector": fitted(rs.FOCISelector(), "scores_"),
    "SieveSelector": fitted(rs.SieveSelector(), "scores_"),
    "StabilitySelector": fitted(rs.StabilitySelector(rs.SieveSelector(), 2), "frequencies_"),
    "DifFOCISelector": fitted(rs.DifFOCISelector(steps=3), "weights_"),
    "DifFOCITransformer": fitted(rs.DifFOCITransformer(steps=3), "transform"),
    "MirrorSelector": fitted(rs.MirrorSelector(steps=3), "statistics_"),
    "ConcreteSelector": fitted(rs.ConcreteSelector(2, steps=3, refine=True), "probabilities_"),
    "RateClassifier": fitted(rs.RateClassifier(steps=3), "decision_function", classifies=True),
}
FORMULAS = {
    "xi": lambda x, y: rs.xi(x, y, missing="draw"),
    "xi_test": lambda x, y: rs.xi_test(x, y, missing="draw").pvalue,
    "codec": lambda x, y: rs.codec(x, y, missing="draw"),
    "codec_test": lambda x, y: rs.codec_test(x, y, missing="draw", n_permutations=9),
}


def cis(x, y):
    places = {"chromosomes": [1] * 6, "variant_positions": np.arange(1, 7)}
    return rs.cis(x, {"y": y}, {"y": (1, 1)}, **places).tests["beta"]


#: These take only numbers.
OF_NUMBERS = {
    "gwas": lambda x, y: rs.gwas(x, y).scan["beta"],
    "cis": cis,
    "rebuilding": lambda x, y: rs.ConcreteSelector(2, steps=3).fit(x).probabilities_,
}


@pytest.mark.parametrize("form", forms.FORMS)
def test_a_mixed_table(tmp_path, form):
    clean, kept, y = tables()
    x = forms.as_form(kept, form, tmp_path)
    for name, method in METHODS.items():
        names, found = method(x, y)
        np.testing.assert_array_equal(found, method(clean, y)[1], err_msg=name)
        if "Selector" in name:
            assert (names is None) if form == "objects" else list(names) == list(clean), name
    # The formulas take -999 as it is.
    x = forms.as_form(kept.assign(dose=clean.dose), form, tmp_path)
    for name, formula in FORMULAS.items():
        np.testing.assert_array_equal(formula(x, y), formula(clean, y), err_msg=name)
    for method in OF_NUMBERS.values():
        with pytest.raises(rs.InputError, match=r"column ('city'|2) of X holds text \(Graz"):
            method(x, y)


MATRICES = {
    "array": np.array,
    "lists": lambda x: x.to_numpy().tolist(),
    "masked": lambda x: np.ma.array(x.fillna(0).to_numpy(), mask=x.isna()),
    "sparse": lambda x: sparse.csr_array(x.to_numpy()),
    "tensor": lambda x: torch.tensor(x.to_numpy()),
    "nullable": lambda x: x.astype("Float64"),
    "AnnData": lambda x: anndata.AnnData(x.set_axis(x.index.map(str))),
}


@pytest.mark.parametrize("form", [*MATRICES, *forms.FILES, "polars", "objects"])
def test_a_table_of_numbers(tmp_path, form):
    clean, _, y = tables()
    clean = clean.assign(city=1.0 * (clean.city == "Lyon"), hired=clean.hired.dt.year, note=0.0)
    x = MATRICES[form](clean) if form in MATRICES else forms.as_form(clean, form, tmp_path)
    for name, method in METHODS.items():
        np.testing.assert_array_equal(method(x, y)[1], method(clean, y)[1], err_msg=name)
    for name, method in (FORMULAS | OF_NUMBERS).items():
        np.testing.assert_array_equal(method(x, y), method(clean, y), err_msg=name)
    selector = rs.SieveSelector(0.001).fit(x, y)
    assert selector.transform(x).shape == (N, 2)


@pytest.mark.parametrize("form", forms.FORMS)
def test_transform_keeps_each_column_s_type(tmp_path, form):
    clean, _, y = tables()
    x = forms.as_form(clean, form, tmp_path)
    selected = rs.SieveSelector(0.001).fit_transform(x, y + clean.hired.dt.year.to_numpy())
    found, expected = as_source(selected), as_source(clean[["price", "city", "hired"]])
    assert found.schema.types == expected.schema.types
    np.testing.assert_array_equal(found.to_numpy(), expected.to_numpy())
    if form in ("pandas", "categories"):
        pd.testing.assert_frame_equal(selected, x[["price", "city", "hired"]])


@pytest.mark.parametrize(
    "selector",
    [
        rs.DifFOCISelector(steps=60, n_features=2),
        rs.MirrorSelector(0.3, offset=0, steps=150),
        rs.ConcreteSelector(2, decoder="linear", steps=200, refine=True),
    ],
)
def test_networks_find_a_middle_level_and_a_telling_gap(selector):
    rng = np.random.default_rng(0)
    x = pd.DataFrame(rng.normal(size=(500, 8))).add_prefix("x")
    x["city"] = rng.choice(["Graz", "Lyon", "Porto"], 500, p=[0.45, 0.33, 0.22])
    x.loc[rng.random(500) < 0.3, "x2"] = np.nan
    y = 3 * (x.city == "Lyon") + 3 * x.x2.isna() + rng.normal(size=500) / 2
    scores = getattr(selector.fit(x, y), "statistics_", selector.get_support())
    assert set(np.argsort(-1.0 * scores)[:2]) == {2, 8}


def test_new_rows_are_coded_as_the_fitted_ones():
    _, kept, y = tables()
    model = rs.DifFOCITransformer(steps=3).fit(kept.drop(columns="hired"), y)
    whole = model.transform(kept.drop(columns="hired"))
    for row in range(12):
        alone = model.transform(kept.drop(columns="hired")[row : row + 1])
        np.testing.assert_allclose(alone[0], whole[row], rtol=1e-12)
