"""A column has one type and one set of values, whatever holds its cells."""

from datetime import date

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

import ranksieve as rs
from ranksieve.data.memory import as_column, as_source, as_variable
from support import forms

NAN = np.nan
DAYS = pd.to_datetime(["2024-03-02", "2023-12-25", "2024-01-05"])
SECONDS = [day.timestamp() for day in DAYS]
MANY = [f"{k / 8}" for k in range(1, 40)]
ISO = list(pd.date_range("2020-01-01", periods=30, freq="13D").strftime("%Y-%m-%d"))


@pytest.fixture(params=forms.FORMS)
def typed(request, tmp_path):
    """The type and the values of a table's first column, where it could pass for sample IDs."""

    def run(cells):
        frame = pd.DataFrame({"c": cells, "other": np.arange(len(cells)) / 4})
        source = as_source(forms.as_form(frame, request.param, tmp_path))
        assert source.n_features == 2
        return source.type_of(0), source.to_numpy()[:, 0]

    return run


@pytest.mark.parametrize(
    ("cells", "expected"),
    [
        (["$120", "$1,200", "-$5", "$-7.25"], [120, 1200, -5, -7.25]),
        (["($1,200.50)", "$ (3)", "$ -", "12"], [-1200.5, -3, 0, 12]),
        (["(120.5)", "7.25", "(3)"], [-120.5, 7.25, -3]),
        (["29.5%", "3 %", "-0.5%", "0"], [0.295, 0.03, -0.005, 0]),
        (["1.234,50 €", "12,5 €", "980 €"], [1234.5, 12.5, 980]),
        (["USD 5", "USD 7.5", None], [5, 7.5, NAN]),
        (["12 kg", "7.5 kg", "unknown"], [12, 7.5, NAN]),
        ([" 1.5", "Unknown", "N/A", "-", "2e3", " "], [1.5, NAN, NAN, NAN, 2000, NAN]),
        (["TRUE", "false", None], [1, 0, NAN]),
    ],
)
def test_numbers(typed, cells, expected):
    column_type, values = typed(cells)
    assert column_type.kind == "number"
    np.testing.assert_allclose(values, expected, rtol=1e-15)


@pytest.mark.parametrize(
    ("cells", "message"),
    [
        (["<0.01", *MANY], "'<0.01' is not a number"),
        ([*MANY, *["<LOD"] * 20], "'<LOD' is not a number"),
        ([*MANY, "12 kg"], "'12 kg' is not a number"),
        (["$5.5", "$6", "€7"], "'€7' is in another unit"),
        (["5%", "6%", "0.07"], "'0.07' is in another unit"),
        ([*ISO, "soon"], "'soon' is not a date"),
        ([*ISO, "2020-02-30"], "'2020-02-30' is not a date"),
        ([*ISO[:15], *["25/12/2020", "26/12/2020"] * 6], "'25/12/2020' is not a date in the form"),
        (["01/02/2024", "03/04/2024"], "whether the day or the month comes first"),
    ],
)
def test_an_odd_cell_is_refused_by_name(typed, cells, message):
    with pytest.raises(rs.InputError, match=rf"column ('c'|0).*{message}"):
        typed(cells)


def test_thousands_or_decimals_of_a_euro_are_refused():
    with pytest.raises(rs.InputError, match=r"€1\.234 is ambiguous"):
        as_column(["€980", "€1.234"], "price")


@pytest.mark.parametrize(
    "form",
    [
        *("%Y-%m-%d", "%Y/%m/%d", "%d/%m/%Y", "%m/%d/%y", "%d.%m.%Y", "%d.%m.%y", "%d-%b-%Y"),
        *("%B %d, %Y", "%d%b%Y", "%a, %d %b %Y", "%Y-%m-%dT%H:%M:%SZ", "%m/%d/%Y %I:%M %p"),
        *("%d%b%Y:%H:%M:%S", "%Y-%m-%d %H:%M:%S UTC", "%a, %d %b %Y %H:%M:%S +0000"),
    ],
)
def test_dates(form):
    column = as_column(list(DAYS.strftime(form)), "day")
    assert (column.type.kind, column.values.tolist()) == ("date", SECONDS)


@pytest.mark.parametrize("cells", [DAYS, list(DAYS.strftime("%d/%m/%Y")), list(DAYS.date)])
def test_dates_in_every_form(typed, cells):
    column_type, values = typed(cells)
    assert (column_type.kind, values.tolist()) == ("date", SECONDS)


@pytest.mark.parametrize("word", ["0000-00-00", "9999-12-31", "unknown", "1900-01-01", None])
def test_a_placeholder_among_dates_is_missing(typed, word):
    column_type, values = typed([word, *ISO])
    assert column_type.kind == "date"
    np.testing.assert_array_equal(values, [NAN, *(pd.Timestamp(day).timestamp() for day in ISO)])


def test_a_typed_placeholder_is_missing(typed):
    np.testing.assert_array_equal(typed([date(9999, 12, 31), *DAYS.date])[1], [NAN, *SECONDS])


@given(st.integers(1900, 2030), st.sampled_from(["%m/%d/%y", "%d-%m-%y", "%y-%m-%d", "%d-%b-%y"]))
def test_two_digit_years_keep_their_order(first_year, form):
    n_years = 12 if form[:2] == "%y" or form == "%d-%m-%y" else 85
    offsets = np.random.default_rng(first_year).integers(0, 365 * n_years, 300)
    days = pd.Timestamp(f"{first_year}-01-01") + pd.to_timedelta(offsets, "D")
    values = as_column(list(days.strftime(form)), "born").values
    # A century has 24 or 25 leap days.
    np.testing.assert_allclose((values - values.min()) / 86400, offsets - offsets.min(), atol=1)


def test_times_of_day(typed):
    assert typed(["9:30", "14:05", "0:00"])[1].tolist() == [34200, 50700, 0]


@pytest.mark.parametrize(
    ("cells", "levels"),
    [
        (["Lyon", "LYON", "Lyon.", "Lyon", "\uff2cyon", "Graz ", "Graz", "NA"], ("Graz", "Lyon")),
        (["yes", "no", "unknown", "no", "yes"], ("no", "unknown", "yes")),
        (["0", "1", "2", "3+"] * 5, ("0", "1", "2", "3+")),
        (["AA", "Aa", "aa"] * 2, ("AA", "Aa", "aa")),
        (["1.2.10", "1.3.11"] * 2, ("1.2.10", "1.3.11")),
        (
            ["1 year", "2 years", "3 years", "< 1 year"] * 2,
            ("1 year", "2 years", "3 years", "< 1 year"),
        ),
    ],
)
def test_labels(typed, cells, levels):
    column_type, _ = typed(cells)
    assert (column_type.kind, tuple(sorted(column_type.levels))) == ("factor", levels)


def test_spellings_are_merged_in_y_and_in_covariates(caplog):
    rng = np.random.default_rng(0)
    calls, site = rng.binomial(2, 0.3, (400, 9)), rng.choice(["east", "west"], 400)
    status = rng.choice(["case", "control"], 400)
    clean = rs.gwas(calls, status, covariates=site)
    status[:20], site[:20] = np.char.title(status[:20]), np.char.upper(site[:20])
    pd.testing.assert_frame_equal(rs.gwas(calls, status, covariates=site).scan, clean.scan)
    assert "'Case' as 'case'" in caplog.text
    assert "'EAST' as 'east'" in caplog.text


def test_whole_numbers_as_text_stay_classes_in_y():
    assert as_variable(np.arange(300).astype(str), "y").type.kind == "number"
    assert as_variable((np.arange(300) % 40).astype(str), "y").type.kind == "factor"
    assert as_variable(["1", "2", "3", "unknown"] * 9, "y").type.kind == "number"


def test_ids_that_differ_in_case_are_different_groups():
    groups = [f"{letter}{k}" for letter in "aA" for k in range(9)] * 3
    x = np.random.default_rng(0).normal(size=(54, 2))
    assert rs.foci(x, x[:, 0], groups=groups).n_samples == 18


def test_a_cell_that_is_a_list_is_refused():
    with pytest.raises(rs.InputError, match="column 'tags' of X holds an unhashable"):
        rs.sieve(pd.DataFrame({"tags": [["a"]] * 20}), np.arange(20))
