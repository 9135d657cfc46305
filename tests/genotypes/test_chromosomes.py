import pickle

import numpy as np
import pytest

import ranksieve as rs
from ranksieve import simulate
from ranksieve.genotypes.chromosomes import Linkage
from ranksieve.genotypes.variants import Variants

HUMAN, CODED = "1 2 21 22 X Y XY MT", "1 2 21 22 23 24 25 26"


def table(names):
    names = names.split()
    return Variants.of(
        name=[f"v{k}" for k in range(len(names))], chromosome=names, position=range(len(names))
    )


@pytest.mark.parametrize(
    ("names", "autosomes", "linkages"),
    [
        (HUMAN, None, "AAAAXYPO"),
        (CODED, None, "AAAAXYPO"),
        ("chr1 chr23 PAR1 0", None, "AXPA"),
        ("1 23 26 X", None, "AAAX"),
        ("1 23 25 chrM", None, "AAAO"),
        ("1 23 27", None, "AAA"),
        ("23 28 Z W", None, "AAZW"),
        ("23 29 30 31 32 33 34", 29, "AAXYPOA"),
        ("19 20 X", 19, "AXX"),
        ("chrIV chrV chrX", None, "AAX"),
        ("chrIX chrX chrXI Mito", None, "AAAO"),
    ],
)
def test_a_number_is_a_sex_chromosome_only_where_the_names_allow(names, autosomes, linkages):
    variants = table(names).placed(autosomes)
    assert "".join(Linkage(k).name[0] for k in variants.numbers("linkage")) == linkages


def test_all_the_files_decide_and_a_subset_remembers():
    joined = Variants.joined([table("23 23"), table("X 1")])
    for variants in (joined[np.array([1, 2])], pickle.loads(pickle.dumps(joined[1:3]))):
        assert variants.ploidy.tolist() == [[2, 2], [1, 2]]
        assert (variants.texts("name"), variants.coded[0]) == (["v1", "v0"], ["23", "X"])


def test_any_text_comes_back():
    names = ["", "gène", "a\0b", "\U0001f9ec"]
    assert Variants.of(name=names)[1:].texts("name") == names[1:]
    assert Variants.of(name=names[:2]).texts("name") == names[:2]


@pytest.fixture
def chosen(tmp_path):
    def read(names, wanted):
        names = names.split()
        simulate.write_plink(tmp_path / "set", np.ones((3, len(names))), chromosomes=names)
        return " ".join(rs.read(tmp_path / "set", chromosomes=wanted).variants.chromosomes)

    return read


@pytest.mark.parametrize(
    ("names", "wanted", "expected"),
    [
        (HUMAN, "1,22-X", "1 22 X"),
        (CODED, "1,22-X", "1 22 23"),
        (HUMAN, "chrX \u2013 chrM", "X Y XY MT"),
        (HUMAN, "22-24", "22 X Y"),
        (CODED, "1-22,Y", "1 2 21 22 24"),
        ("1 23 26 X Y", "23-X", "23 26 X"),
        ("1 23 26 X Y", "23", "23"),
        ("1 23 26 X Y", "1-26", "1 23 26"),
        ("1 33 Z W", "33,Z", "33 Z"),
        ("0 1 HLA-A PAR1", "hla-a,0,PAR1", "0 HLA-A PAR1"),
    ],
)
def test_lists_of_chromosomes(chosen, names, wanted, expected):
    assert chosen(names, wanted) == expected


@pytest.mark.parametrize("wanted", ["1,X-22", "1,22-Q", "1,22-", "1,2-21-22"])
def test_a_range_is_never_dropped_silently(chosen, wanted):
    with pytest.raises(rs.InputError, match="not a range of chromosomes"):
        chosen(HUMAN, wanted)


def test_an_absent_chromosome_is_named(chosen, caplog):
    assert chosen(HUMAN, "1,7-9,Q") == "1"
    assert "no variant on chromosome 7-9, Q" in caplog.text
