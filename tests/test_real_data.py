"""Known results on public data sets, from the command line."""

import pandas as pd
import pytest


def scores(run):
    return [entry["score"] for entry in run.json["selected"]]


def test_golub(cli, real_data):
    run = cli("foci", real_data / "golub.csv", "--target", "class", "--json")
    assert (run.names, scores(run), run.json["n_features"]) == (["X61587_at"], [1], 3051)
    assert run.json["selected"][0]["equivalents"] == ["X95735_at"]


def test_spam(cli, real_data):
    command = ["foci", real_data / "spam.csv", "--target=type", "--max-features=3", "--json"]
    nominal, ordered = cli(*command), cli(*command, "--y-type=ordered")
    assert nominal.names[0] == "charExclamation"
    assert scores(nominal)[0] == pytest.approx(0.39547042, abs=1e-8)
    assert ordered.names == ["charExclamation", "capitalAve", "remove"]
    assert scores(ordered) == pytest.approx([0.39478692, 0.58238473, 0.67552123], abs=1e-8)
    assert "391 rows duplicate" in nominal.err


def test_hyper(cli, real_data):
    names = cli("foci", real_data / "hyper.csv", "--target", "bp", "--json").names
    chromosome = pd.read_csv(real_data / "hyper_map.csv", index_col="marker")["chr"]
    assert (names[0], chromosome[names[1]]) == ("D4Mit214", "1")


def test_mouse(cli, real_data):
    command = ["foci", real_data / "mouse_hs1940.bed", "--max-features=2", "--json"]
    run = cli(*command)
    assert (run.json["n_samples"], run.json["n_features"]) == (1410, 12226)
    assert (run.names[0], run.json["selected"][0]["index"]) == ("rs3665150", 11107)
    assert scores(run)[0] == pytest.approx(0.09957, abs=5e-6)
    assert cli(*command, "--pheno", real_data / "mouse_hs1940.pheno", "--target=CD8").out == run.out
