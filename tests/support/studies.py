import pandas as pd


def assert_same(found, expected):
    assert list(found) == list(expected)
    for one, other in zip(found.values(), expected.values(), strict=True):
        pd.testing.assert_frame_equal(one.scan, other.scan, check_exact=True)
        assert (one.records(), one.inflation) == (other.records(), other.inflation)
