import sys

import pytest

from ranksieve import recipes
from ranksieve.recipes._ico import Flags
from ranksieve.recipes._report import call


def test_lists_every_recipe_with_a_summary(cli):
    lines = cli("recipes").out.splitlines()
    assert [line.split()[0] for line in lines] == list(recipes.summaries())
    assert all(line.endswith(".") for line in lines)
    assert any(line.startswith("ico_letter ") for line in lines)


@pytest.mark.parametrize("name", recipes.summaries())
def test_each_has_help(cli, name):
    run = cli("recipes", name, "--help")
    assert (run.status, f"ranksieve recipes {name}" in run.out) == (0, True)


@pytest.mark.slow
def test_runs_one(cli):
    run = cli("recipes", "diffoci_fairness", "--seeds=1")
    assert (run.status, "| method " in run.out) == (0, True)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["_report"], "the recipe must be one of"),
        (["ico_letter", "absent.data"], "absent.data"),
        (["mirror_fdr", "--seeds=0"], "Invalid value"),
        (["train_celeba_fnr_at_fpr", "--data_dir=.", "--logtostderr=maybe"], "value"),
    ],
)
def test_bad_input(cli, arguments, message):
    run = cli("recipes", *arguments)
    assert (run.status, message in run.err) == (2, True)


def test_says_how_to_get_torch(cli, monkeypatch):
    monkeypatch.setitem(sys.modules, "torch", None)
    monkeypatch.delitem(sys.modules, "ranksieve.recipes.ico_letter", raising=False)
    assert "pip install torch" in cli("recipes", "ico_letter").err


@pytest.mark.parametrize(
    ("written", "expected"),
    [
        ("", (True, False, 0.001)),
        ("--nograd_update_threshold --logtostderr --lr 1", (False, True, 1)),
        ("--grad_update_threshold=False --logtostderr=true", (False, True, 0.001)),
        ("--grad_update_threshold 0 --logtostderr --nologtostderr", (False, False, 0.001)),
        ("--grad_up false --log --lr=2 --lr=3", (False, True, 3)),
    ],
)
def test_the_authors_spellings(written, expected):
    def recipe(flags: Flags):
        return flags.grad_update_threshold, flags.logtostderr, flags.lr

    assert call(recipe, ["--data_dir=.", *written.split()]) == expected


def test_help_groups_the_options(cli):
    text = cli("gwas", "--help").out
    assert all(f" {group} " in text for group in ("Input", "Filters", "Relatives", "Resources"))
