import pickle

import numpy as np
import pandas as pd
import pytest
from sklearn.neighbors import KNeighborsRegressor
from sklearn.pipeline import make_pipeline

import ranksieve as rs
from support import shapes


def test_in_a_pipeline_with_a_frame():
    x, y = shapes.interaction(0, 1000, 12)
    frame = pd.DataFrame(x).add_prefix("gene")
    pipeline = make_pipeline(rs.FOCISelector(3), KNeighborsRegressor()).fit(frame, y)
    selector = pickle.loads(pickle.dumps(pipeline))[0]
    assert selector.get_feature_names_out().tolist() == ["gene0", "gene1", "gene2"]
    assert selector.result_.names == rs.foci(frame, y, max_features=3).names
    np.testing.assert_array_equal(selector.transform(frame), x[:, :3])


def test_without_a_test_it_says_that_class_codes_are_ranked():
    x, y = shapes.interaction(0, 200, 4)
    codes = np.digitize(y, [-1, 0, 1])
    with pytest.warns(rs.RanksieveWarning, match="y_type='nominal'"):
        rs.FOCISelector(alpha=None).fit(x, codes)
    assert rs.FOCISelector(y_type="nominal").fit(x, codes).get_support().any()
