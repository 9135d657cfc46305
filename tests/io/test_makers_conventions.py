"""Codes in genotype and phenotype files mean what their makers' tools mean."""

import numpy as np
import pytest

import ranksieve as rs
from ranksieve import simulate
from ranksieve.genotypes.chromosomes import Linkage


def linkages(folder, calls, chromosomes, **options):
    simulate.write_plink(folder / "g", calls, chromosomes=chromosomes, sexes=1 + np.arange(200) % 2)
    return rs.read(folder / "g", **options).variants.numbers("linkage")[::10].tolist()


def test_qctools_names_of_the_sex_chromosomes(tmp_path):
    names = np.repeat(["01", "0X", "0Y", "0M"], 10)
    expected = [Linkage.AUTOSOME, Linkage.X, Linkage.Y, Linkage.ORGANELLE]
    assert linkages(tmp_path, np.zeros((200, 40), int), names) == expected


def test_23_to_26_are_autosomes_where_both_sexes_are_heterozygous(tmp_path):
    calls = np.random.default_rng(0).binomial(2, 0.3, (200, 50))
    names = np.arange(22, 27).repeat(10)
    assert linkages(tmp_path, calls, names) == [Linkage.AUTOSOME] * 5
    assert linkages(tmp_path, calls, names, autosomes=22)[1] == Linkage.X
    calls[::2, 10:20] = 2 * (calls[::2, 10:20] > 0)
    assert linkages(tmp_path, calls, names)[1] == Linkage.X


@pytest.mark.parametrize(
    ("ids", "options", "first"),
    [("FID IID", {}, np.nan), ("FID IID", {"missing_values": "none"}, 0), ("IID", {}, 0)],
)
def test_0_beside_1_and_2_is_a_missing_trait_in_plinks_tables(tmp_path, ids, options, first):
    simulate.write_plink(tmp_path / "g", np.ones((6, 3), int))
    rows = (f"f{k} " * ("FID" in ids) + f"i{k} {k % 3} {k % 3}\n" for k in range(6))
    (tmp_path / "y.txt").write_text(f"{ids} y smoking\n" + "".join(rows))
    data = rs.read(tmp_path / "g", pheno=tmp_path / "y.txt", given="smoking", **options)
    np.testing.assert_array_equal(data.y, [first, 1, 2] * 2)
    assert data.kept is None
