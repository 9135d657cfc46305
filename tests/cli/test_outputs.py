import csv
import json
import os

import numpy as np
import pandas as pd
import pytest

import ranksieve as rs
from support import shapes


@pytest.mark.parametrize("suffix", ["tsv", "csv", "json"])
def test_out_has_chromosome_and_position(cli, every_format, tmp_path, suffix):
    path = tmp_path / f"result.{suffix}"
    run = cli("foci", every_format[0] / "set.bed", "--alpha=0.05", "--out", path, "--json")
    if suffix == "json":
        saved = json.loads(path.read_text())["selected"][0]
    else:
        saved = pd.read_csv(path, sep=None, engine="python", dtype={"chromosome": str}).iloc[0]
    assert [saved[key] for key in ("name", "chromosome", "position", "p_value")] == [
        "rs1",
        "1",
        1010,
        0.01,
    ]
    assert saved["score"] == pytest.approx(run.json["selected"][0]["score"], abs=1e-15)
    assert "uncalibrated" not in run.err
    assert os.listdir(tmp_path) == [path.name]


def test_says_when_the_stop_is_uncalibrated(cli, every_format):
    command = "foci", every_format[0] / "set.bed"
    assert "uncalibrated" not in cli(*command).err
    paper = cli(*command, "--paper")
    assert paper.err.count("uncalibrated") == 1
    assert cli(*command, "--neighbors=1", "--alpha=none").out == paper.out
    assert "--alpha must be a number or none; got 'low'" in cli(*command, "--alpha=low").err


def test_names_stay_text_in_a_spreadsheet(cli, tmp_path):
    risky, safe = (
        ["1-Mar", "=SUM(A1)", "SEPT2", "007", "2310009E13", "@x"],
        ["nan", "NA", "MARS2", "a,b"],
    )
    x, y = shapes.interaction(0, 50, 10)
    pd.DataFrame(x, columns=risky + safe).assign(y=y).to_csv(tmp_path / "t.csv", index=False)
    run = cli("xi", tmp_path / "t.csv", "--target=y", "--json", "--out", tmp_path / "out.csv")
    saved = [row["name"] for row in csv.DictReader((tmp_path / "out.csv").read_text().splitlines())]
    assert sorted(run.names) == sorted(risky + safe)
    assert sorted(saved) == sorted([f"'{name}" for name in risky] + safe)


def test_a_failed_write_keeps_the_old_file_and_prints_the_result(
    cli, every_format, tmp_path, monkeypatch
):
    def full_disk(_):
        raise OSError(28, "No space left on device")

    (tmp_path / "out.tsv").write_text("old")
    monkeypatch.setattr(os, "fsync", full_disk)
    run = cli("foci", every_format[0] / "set.bed", "--out", tmp_path / "out.tsv")
    assert (run.status, "rs1" in run.out, "No space" in run.err) == (2, True, True)
    assert [path.read_text() for path in tmp_path.iterdir()] == ["old"]


@pytest.mark.parametrize(
    ("option", "name"),
    [("--out", "r.xlsx"), ("--out", "absent/r.tsv"), ("--out", "set.csv"), ("--plot", "r.bmp")],
)
def test_bad_destinations_fail_before_the_run(cli, every_format, option, name):
    folder = every_format[0]
    run = cli("foci", folder / "set.csv", "--target=rs1", option, folder / name)
    assert (run.status, run.out, len(run.err.splitlines())) == (2, "", 1)


@pytest.mark.parametrize("command", ["foci", "xi"])
def test_plot_option(cli, every_format, tmp_path, command):
    assert cli(command, every_format[0] / "set.bed", "--plot", tmp_path / "p.png").status == 0
    assert (tmp_path / "p.png").read_bytes().startswith(b"\x89PNG")


def test_plot_and_notebook_table(every_format):
    data = rs.read(every_format[0] / "set.bed")
    result = rs.foci(data, data.y, max_features=2, stop=False)
    path, manhattan = result.plot().axes
    np.testing.assert_array_equal(path.lines[0].get_ydata(), result.scores)
    assert [label.get_text() for label in manhattan.get_xticklabels()] == ["1", "2"]
    np.testing.assert_array_equal(
        manhattan.lines[-1].get_ydata(), result.marginal_scores[result.indices]
    )
    assert "<td>rs1</td>" in result._repr_html_()


def test_an_empty_result_can_be_shown(cli, tmp_path):
    noise = pd.DataFrame(np.random.default_rng(0).normal(size=(100, 5)), columns=list("abcdy"))
    noise.to_csv(tmp_path / "t.csv")
    run = cli(
        "foci",
        tmp_path / "t.csv",
        "--target=y",
        "--alpha=0.01",
        "--out",
        tmp_path / "r.csv",
        "--plot",
        tmp_path / "p.svg",
    )
    assert "No feature was selected" in run.out
    assert (tmp_path / "r.csv").read_text() == "name,index,score,gain,p_value,equivalents\n"
    assert (
        "no better than chance" in rs.foci(noise[list("abcd")], noise.y, alpha=0.01)._repr_html_()
    )


def test_xi_prints_what_xi_ranking_returns(cli, tmp_path):
    rng = np.random.default_rng(0)
    frame = pd.DataFrame(rng.normal(size=(200, 4)), columns=[*"abcy"]).eval("y = y / 9 + b ** 2")
    frame.to_csv(tmp_path / "table.csv", index=False)
    ranking, tested = (f(frame[[*"abc"]], frame.y) for f in (rs.xi_ranking, rs.xi_test))
    assert ranking.names[0] == "b"
    np.testing.assert_array_equal(ranking.scores, tested.statistic)
    np.testing.assert_array_equal(ranking.p_values, tested.pvalue[ranking.indices])
    assert cli("xi", tmp_path / "table.csv", "--target=y").out.strip() == ranking.report()
