"""The Letter experiment, and the comparison of selectors."""

import numpy as np
import pandas as pd
import pytest

import ranksieve as rs
from ranksieve.recipes import compare_selectors, ico_letter
from ranksieve.recipes.compare_selectors import Benchmark

ROWS = [f"{'AB'[i % 2]}," + ",".join(str((i * j) % 16) for j in range(16)) for i in range(8)]
HEADER = "letter," + ",".join(f"x{j}" for j in range(16))


@pytest.mark.parametrize(
    "text",
    [
        "\n".join(ROWS),
        "\r\n".join([f"\ufeff{HEADER}", *ROWS, "", ""]),
        "\n".join(ROWS).replace(",", "; "),
        "\n".join(["# The letters", HEADER, *(f"{row}.0" for row in ROWS)]),
        "\n".join(f'"{row[0]}"{row[1:]}' for row in ROWS).replace(",", "\t"),
    ],
)
def test_letters_as_people_save_them(tmp_path, text):
    (tmp_path / "letters").write_bytes(text.encode())
    x, y = ico_letter.read_letters(tmp_path / "letters")
    np.testing.assert_array_equal(x, np.outer(range(8), range(16)) % 16)
    assert y.argmax(1).tolist() == [0, 1] * 4


@pytest.mark.parametrize(
    ("rows", "message"),
    [([*ROWS, "A,1,2"], "line 9"), (["A,1", *ROWS], "line 1"), (ROWS[::2], "two letters")],
)
def test_bad_letters(tmp_path, rows, message):
    (tmp_path / "letters").write_text("\n".join(rows))
    with pytest.raises(rs.InputError, match=message):
        ico_letter.read_letters(tmp_path / "letters")


@pytest.mark.slow
@pytest.mark.full
def test_ico_beats_cross_entropy_on_the_letters(real_data):
    results = ico_letter.main(real_data / "letter.csv.gz", seeds=1, steps=100)
    gain = results.mean("ICO", "mean precision") - results.mean("cross-entropy", "mean precision")
    assert gain > 0.05


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore::ranksieve.RanksieveWarning")
@pytest.mark.parametrize("method", compare_selectors.METHODS)
@pytest.mark.parametrize("nominal", [False, True])
def test_each_method_finds_two_plain_effects(method, nominal):
    x = np.random.default_rng(0).normal(size=(200, 6))
    y = x[:, 1] - x[:, 4]
    task = Benchmark(x, np.where(y > 0, "up", "down") if nominal else y, 2)
    assert sorted(compare_selectors.METHODS[method](task)) == [1, 4]


@pytest.mark.slow
def test_selection_never_sees_the_held_out_rows():
    """Chosen on all the rows, ten of 2,000 noise columns would predict well."""
    rng = np.random.default_rng(0)
    task = Benchmark(rng.normal(size=(60, 2000)), np.array(["a", "b"] * 30), 10)
    select = compare_selectors.METHODS["F-test"]
    honest, leaked = (
        next(iter(compare_selectors.measure(task, each).values()))
        for each in (select, lambda _: select(task))
    )
    assert honest < 0.65 < 0.75 < leaked


def test_a_table_of_ones_own(tmp_path):
    x = pd.DataFrame(np.random.default_rng(0).normal(size=(700, 12))).add_prefix("g")
    x.assign(y=x.g3**2).to_csv(path := tmp_path / "own.csv", index=False)
    scores, *_ = compare_selectors.main([path], ["y"], ["FOCI, auto"], built_in=False).values()
    assert scores.mean("FOCI, auto", "own: y (k = 5)") > 0.9
    with pytest.raises(rs.InputError, match="one --target for each"):
        compare_selectors.main([path])
