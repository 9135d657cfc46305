import numpy as np
import pandas as pd
import pytest
from scipy import sparse

import ranksieve as rs
from support import PAPER, shapes
from support.plink_sets import write_set


@pytest.mark.slow
def test_keeps_what_is_stable_and_drops_what_one_run_adds():
    x, y = shapes.interaction(0, 2000, 100)
    assert len(rs.foci(x, y, **PAPER).indices) > 3
    selector = rs.StabilitySelector(rs.FOCISelector(**PAPER), 20).fit(x, y)
    assert selector.get_support(indices=True).tolist() == [0, 1, 2]
    assert selector.frequencies_[3:].max() < 0.5


def test_noise_stays_unselected_as_no_row_is_repeated():
    data = np.random.default_rng(0).normal(size=(300, 51))
    assert (
        not rs.StabilitySelector(rs.FOCISelector(), 20).fit(data[:, 1:], data[:, 0]).support_.any()
    )


@pytest.mark.slow
def test_processes_and_containers_change_nothing():
    x, y = shapes.interaction(0, 400, 10)

    def frequencies(x, y, n_jobs=None):
        selector = rs.StabilitySelector(rs.FOCISelector(), 6, n_jobs=n_jobs)
        return selector.fit(x, y, given=np.arange(400) % 2).frequencies_.tolist()

    expected = frequencies(x, y)
    assert frequencies(x, y, n_jobs=2) == expected
    labels = [f"s{row}" for row in range(400)]
    assert frequencies(pd.DataFrame(x, labels), pd.Series(y, labels)[::-1]) == expected
    assert frequencies(sparse.coo_array(x), y.tolist()) == expected


def test_files_are_subsampled_without_loading_them(tmp_path):
    path, x, y = write_set(tmp_path, n=200, missing=0.05)
    y[::9] = np.nan
    found, expected = (
        rs.StabilitySelector(rs.FOCISelector(2), 5).fit(each, y) for each in (rs.read(path), x)
    )
    np.testing.assert_array_equal(found.frequencies_, expected.frequencies_)
    assert found.frequencies_[1] == 1


@pytest.mark.slow
def test_around_the_neural_selectors():
    x = np.random.default_rng(0).normal(size=(800, 30))
    mirror = rs.StabilitySelector(rs.MirrorSelector(steps=100), 3).fit(x, x[:, :12].sum(axis=1))
    assert mirror.support_[:12].all()
    for inner in (rs.DifFOCISelector(steps=100), rs.ConcreteSelector(1, steps=400)):
        assert rs.StabilitySelector(inner, 2).fit(x, x[:, 4]).get_support(
            indices=True
        ).tolist() == [4]


def test_warnings_are_passed_on_once():
    x, y = shapes.interaction(0, 100, 3)
    with pytest.warns(rs.RanksieveWarning, match="4 of 4 subsamples warned.*class codes") as caught:
        rs.StabilitySelector(rs.FOCISelector(alpha=None), 4).fit(x, np.digitize(y, [-1, 1]))
    assert len(caught) == 1
