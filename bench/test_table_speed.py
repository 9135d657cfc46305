"""Whole commands on a text table."""

import subprocess
import sys

import numpy as np
import pandas as pd
import pytest

import ranksieve as rs
import shapes


def write_table(path, n, p):
    x, y = shapes.interaction(0, n, p)
    with path.open("w") as file:
        file.write(f"id,y,{','.join(f'g{j}' for j in range(p))}\n")
        for i, row in enumerate(np.column_stack([y, x])):
            file.write(f"s{i},{','.join(map('{:.5f}'.format, row.tolist()))}\n")
    return path


def python(*arguments):
    return lambda: subprocess.run([sys.executable, *arguments], capture_output=True, check=True)


@pytest.mark.parametrize("n", [200, 2000])
def test_20_000_columns_against_pandas(in_turns, figure, tmp_path, n):
    path = write_table(tmp_path / "wide.csv", n, 20_000)
    expected = pd.read_csv(path, nrows=50, float_precision="round_trip").iloc[:, 2:]
    np.testing.assert_array_equal(rs.read(path, target="y").to_numpy()[:50], expected)
    ours, theirs = in_turns(lambda: rs.read(path, target="y"), lambda: pd.read_csv(path), rounds=2)
    figure(theirs / ours, "times faster", detail=f"{ours:.2f} s")
    path.unlink()


def test_start_up_against_importing_pandas(in_turns, figure, tmp_path):
    path = write_table(tmp_path / "small.csv", 20, 5)
    ours, theirs = in_turns(
        python("-m", "ranksieve", "foci", path, "--target=y"), python("-c", "import pandas")
    )
    figure(ours / theirs, "times the cost", detail=f"{ours:.2f} s")
