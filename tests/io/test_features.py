"""Dates and positions as people write them."""

import numpy as np
import pandas as pd
import pytest

import ranksieve as rs
from ranksieve.io.features import Features
from ranksieve.io.positions import starts_of

DAYS = pd.to_datetime(["2024-03-02", "2023-12-25", "2024-01-05"])


@pytest.mark.parametrize(
    "form", ["%Y-%m-%d", "%Y/%m/%d", "%d/%m/%Y", "%m/%d/%y", "%d.%m.%Y", "%d-%b-%Y", "%B %d, %Y"]
)
def test_dates(form):
    features = Features.of(pd.DataFrame({"day": DAYS.strftime(form)}))
    assert features.dates == {0}
    np.testing.assert_array_equal(features.coded[0].values, [day.timestamp() for day in DAYS])


def test_dates_that_read_two_ways_are_refused():
    with pytest.raises(rs.InputError, match="whether the day or the month comes first"):
        Features.of(pd.DataFrame({"day": ["01/02/2024", "03/04/2024"]}))
    assert not Features.of(pd.DataFrame({"version": ["1.2.10", "1.3.11"]})).dates


@pytest.mark.parametrize(
    "text", ["650000", "650,000", "650.000", "650\xa0000", "6.5e5", "650000.0"]
)
def test_positions(text):
    assert starts_of({"a": (1, text)}, ["a"])["a"].position == 650_000
