"""Whole commands on a text table."""

import csv
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest

import ranksieve as rs
from support import shapes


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
    figure(theirs / ours, "times faster", at_least=1, detail=f"{ours:.2f} s")
    path.unlink()


@pytest.mark.measurement
def test_start_up_against_importing_pandas(in_turns, figure, tmp_path):
    path = write_table(tmp_path / "small.csv", 20, 5)
    ours, theirs = in_turns(
        python("-m", "ranksieve", "foci", path, "--target=y"), python("-c", "import pandas")
    )
    figure(ours / theirs, "times the cost", detail=f"{ours:.2f} s")


def write_frame(path, n, p, kind="floats", n_texts=0, **options):
    rng = np.random.default_rng(0)
    values = rng.integers(0, 3, (n, p)) if kind == "calls" else rng.normal(size=(n, p)).round(5)
    values = np.where(rng.random((n, p)) < 0.3, np.nan, values) if kind == "gaps" else values
    texts = pd.DataFrame(rng.choice(["north", "east"], (n, n_texts))).add_prefix("t")
    frame = pd.concat([pd.DataFrame(values).add_prefix("g"), texts], axis=1).add_prefix("s", axis=0)
    frame.to_csv(path, **options)
    return path


TIMED_READ = """
import sys, timeit, ranksieve as rs
print(min(timeit.repeat(lambda: rs.read(sys.argv[1], target="g0").y, number=1, repeat=3)))
"""
FORMS = {
    "wide": (200, 20_000, {}),
    "tall": (500_000, 8, {}),
    "calls": (1000, 10_000, {"kind": "calls"}),
    "gaps": (500, 8000, {"kind": "gaps", "na_rep": "NA"}),
    "quoted names": (500, 8000, {"quoting": csv.QUOTE_NONNUMERIC}),
    "decimal commas": (300, 8000, {"sep": ";", "decimal": ","}),
    "text columns": (50_000, 30, {"n_texts": 10}),
}


@pytest.mark.parametrize("form", FORMS)
def test_against_the_first_release(benchmark, figure, first_release, tmp_path, form):
    n, p, options = FORMS[form]
    path = write_frame(tmp_path / "t.csv", n, p, **options)

    def seconds(interpreter):
        command = [*interpreter, "-c", TIMED_READ, path]
        return float(subprocess.run(command, capture_output=True, check=True).stdout)

    def in_turns():
        return np.min(
            [(seconds([sys.executable]), seconds(first_release)) for _ in range(3)], axis=0
        )

    ours, theirs = benchmark.pedantic(in_turns)
    figure(theirs / ours, "times faster", at_least=1, detail=f"{ours:.2f} s")


@pytest.mark.parametrize(
    ("small", "large"),
    [
        ((50_000, 20, 2), (500_000, 20, 2)),
        ((200, 5000, 2), (200, 50_000, 2)),
        ((200, 2, 2000), (200, 2, 20_000)),
    ],
    ids=["rows", "numeric columns", "text columns"],
)
def test_ten_times_the_table(in_turns, figure, tmp_path, small, large):
    def reader(n, p, n_texts):
        path = write_frame(tmp_path / f"{n}.{p}.{n_texts}.csv", n, p, n_texts=n_texts)
        return lambda: rs.read(path, target="g0").y

    long, short = in_turns(reader(*large), reader(*small))
    figure(long / short, "times the cost", at_most=12, detail=f"{long:.2f} s")
