"""What the selectors' better settings cost beside a plain fit."""

import pytest

import ranksieve as rs
from ranksieve.recipes._images import load_images
from ranksieve.recipes.diffoci_selection import sine_task
from support import REAL_DATA


def test_tuned_decay_against_a_plain_fit(in_turns, figure):
    x, _, y, _ = sine_task(0)
    tuned, plain = in_turns(
        lambda: rs.DifFOCISelector(weight_decay="auto").fit(x, y),
        lambda: rs.DifFOCISelector().fit(x, y),
    )
    figure(tuned / plain, "times the cost", at_most=6, detail=f"{tuned:.2f} s")


@pytest.mark.skipif(not REAL_DATA.is_dir(), reason="needs RANKSIEVE_DATA, for Fashion-MNIST")
@pytest.mark.full
def test_refining_50_pixels_against_a_plain_fit(in_turns, figure):
    x = load_images(REAL_DATA / "fashion-mnist").pixels[:4000].flatten(1).numpy()
    refined, plain = in_turns(
        lambda: rs.ConcreteSelector(50, refine=True).fit(x),
        lambda: rs.ConcreteSelector(50).fit(x),
        rounds=2,
    )
    figure(refined / plain, "times the cost", at_most=1.5, detail=f"{refined:.1f} s")
