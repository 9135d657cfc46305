"""Short runs of the recipes. Their full results are in the manual."""

import gzip
import subprocess
import sys

import numpy as np
import pytest

import ranksieve as rs
from ranksieve.recipes import (
    concrete_pixels,
    diffoci_fairness,
    diffoci_selection,
    diffoci_spurious,
    mirror_fdr,
    mirror_normality,
)
from ranksieve.recipes._images import load_images
from support import sweep

pytestmark = pytest.mark.slow


def test_selection():
    sines, _ = diffoci_selection.main(seeds=1)
    assert sines.mean("difFOCI", "test MSE") < 0.05
    assert sines.mean("difFOCI", "columns") < 60


@sweep(("steps", "gain"), (20, -1), (200, 0.1))
def test_spurious(tmp_path, steps, gain):
    results = diffoci_spurious.main(seeds=1, steps=steps, picture=tmp_path / "maps.png")
    assert results.mean("ERM + dF2", "worst group") > results.mean("ERM", "worst group") + gain
    assert (tmp_path / "maps.png").stat().st_size > 1000


def test_fairness():
    results = diffoci_fairness.main(seeds=1)
    leaks = [
        results.mean(m, "sensitive attribute")
        for m in ("dF3 selection", "sensitive column dropped")
    ]
    assert leaks[0] < 0.6 < 0.8 < leaks[1]


@pytest.mark.full
def test_mirror_normality(tmp_path):
    normality = mirror_normality.main(seeds=1, picture=tmp_path / "normality.png")
    assert all(normality.mean(body, "KS distance") < 0.08 for body in normality.values)


def test_mirror_fdr(tmp_path):
    assert mirror_fdr.main(seeds=1, picture=tmp_path / "fdr.png").mean("gaussian", "power") > 0.8


def test_concrete_pixels(tmp_path):
    results = concrete_pixels.main(seeds=1, picture=tmp_path / "pixels.png")
    assert results.mean("concrete", "test MSE") < results.mean("random", "test MSE")


def test_image_sources(tmp_path):
    pixels = np.random.default_rng(0).integers(0, 256, (6, 4, 5), dtype=np.uint8)
    targets = np.arange(6, dtype=np.uint8)
    for name, array in (("images-idx3", pixels), ("labels-idx1", targets)):
        header = bytes([0, 0, 8, array.ndim]) + np.array(array.shape, ">u4").tobytes()
        (tmp_path / f"t-{name}-ubyte.gz").write_bytes(gzip.compress(header + array.tobytes()))
    np.savez(tmp_path / "set.npz", images=pixels[..., None], targets=targets)
    for source in (tmp_path, tmp_path / "set.npz"):
        images = load_images(source)
        np.testing.assert_allclose(images.pixels[:, 0] * 255, pixels, atol=1e-4)
        assert images.targets.tolist() == targets.tolist()
    (tmp_path / "t-images-idx3-ubyte.gz").write_bytes(gzip.compress(b"\0\0\x08\x01\0\0\0\x09"))
    with pytest.raises(rs.InputError, match="not a whole IDX"):
        load_images(tmp_path)


def test_bad_input_gets_one_message(tmp_path):
    command = [sys.executable, "-m", "ranksieve", "recipes", "diffoci_spurious"]
    command += ["--images", tmp_path]
    run = subprocess.run(command, capture_output=True, text=True)
    assert (run.returncode, len(run.stderr.splitlines())) == (2, 1)
