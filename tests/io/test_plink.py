import numpy as np
import pytest

import ranksieve as rs
from support.plink_sets import write_set


@pytest.mark.parametrize("n", [60, 61, 62, 63, 64, 257])
@pytest.mark.parametrize("missing", [0, 0.1, 0.9])
def test_a_bed_equals_its_array(tmp_path, isa, n, missing):
    path, x, y = write_set(tmp_path, n, missing=missing)
    data = rs.read(path)
    np.testing.assert_array_equal(data.to_numpy(), x)
    np.testing.assert_array_equal(data.y, y)
    y[[0, 17]] = np.nan
    found, expected = (rs.foci(each, y, stop=False, max_features=5) for each in (data, x))
    np.testing.assert_array_equal(found.marginal_scores, expected.marginal_scores)
    np.testing.assert_array_equal(found.scores, expected.scores)
    assert found.n_filled == expected.n_filled


def test_variants_as_covariates_and_exclusions(tmp_path):
    path, x, _ = write_set(tmp_path)
    data = rs.read(path.with_suffix(""), given=["rs1"], exclude=["rs70"])
    np.testing.assert_array_equal(data.to_numpy(), np.delete(x, [1, 70], axis=1))
    np.testing.assert_array_equal(data.given.to_numpy(), x[:, [1]])


@pytest.mark.parametrize(
    ("codes", "expected", "reading"),
    [
        ([1, 2, -9, 0], [1, 2, np.nan, np.nan], "case/control"),
        ([0, 1, 1, -9], [0, 1, 1, np.nan], "0 is a value"),
        ([0, 1, 2, 3], [0, 1, 2, 3], "0 is a value"),
        ([0.5, "NA", 0, "-9.0"], [0.5, np.nan, 0, np.nan], "0 is a value"),
    ],
)
def test_fam_phenotype_codes(tmp_path, caplog, codes, expected, reading):
    path, *_ = write_set(tmp_path, n=4, phenotype=codes)
    np.testing.assert_array_equal(rs.read(path).y, expected)
    assert reading in caplog.text


@pytest.mark.parametrize(
    ("content", "keys"),
    [
        ("FID IID score\nf3 x 2\nf9 y 1\nf1 2003 -9\nf0 02003 0\n", "FID and IID"),
        ("#FID\tIID\tscore\nf3\tx\t2\nf9\ty\t1\nf1\t2003\t-9\nf0\t02003\t0\n", "FID and IID"),
        ("f3 x 2\nf9 y 1\nf1 2003 -9\nf0 02003 0\n", "FID and IID"),
        ("IID,score\nx,2\nz,1\n2003,-9\n02003,0\n", "IID"),
        ("sample,score\nf3_x,2\nf9_y,1\nf1_2003,-9\nf0_02003,0\n", "FID_IID"),
    ],
)
def test_phenotypes_are_joined_by_id_as_text(tmp_path, caplog, content, keys):
    path, *_ = write_set(tmp_path, n=4, ids=["02003", "2003", "y", "x"])
    (tmp_path / "p.txt").write_text(content)
    y = rs.read(path, pheno=tmp_path / "p.txt", y_type="ordered").y
    np.testing.assert_array_equal(y, [0, np.nan, np.nan, 2])
    assert f"joined 3 samples on {keys}; 1 only in set.fam, 1 only in p.txt" in caplog.text
    assert "-9 is missing (1 found)" in caplog.text
    assert "0 is a value" in caplog.text


def test_a_file_without_ids_joins_by_row_order(tmp_path, caplog):
    path, *_ = write_set(tmp_path, n=3)
    (tmp_path / "p.txt").write_text("trait\n5\n7\n6\n")
    assert rs.read(path, pheno=tmp_path / "p.txt").y.tolist() == [5, 7, 6]
    assert "row order" in caplog.text


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("IID,a\nq,1\nr,2\n", "share no sample ID"),
        ("a\n1\n2\n", "rows must match in order"),
        ("IID,a,b\ni0,1,2\ni1,2,3\n", r"2 phenotypes \(a, b\); name one with --target"),
    ],
)
def test_bad_phenotype_files(tmp_path, content, message):
    path, *_ = write_set(tmp_path, n=4)
    (tmp_path / "p.txt").write_text(content)
    with pytest.raises(rs.InputError, match=message):
        _ = rs.read(path, pheno=tmp_path / "p.txt").y


@pytest.mark.parametrize(
    ("suffix", "damage", "message"),
    [
        (".bed", lambda content: content[:-1], "truncated: it has 2,402 bytes.*need 2,403"),
        (".bed", lambda content: b"", "truncated"),
        (".bed", lambda content: content + b"\0", "too long"),
        (".bed", lambda content: b"chr1" + content[4:], "not a PLINK .bed"),
        (".bed", lambda content: content[:2] + b"\0" + content[3:], "sample-major"),
        (".fam", lambda content: b"f0 i0 0\n" + content, "line 1: 3 fields"),
        (".fam", lambda content: content.replace(b"f1 i1 ", b"f0 i0 "), "'f0 i0' is repeated"),
        (".bim", None, r"set\.bim: No such file"),
    ],
)
def test_damaged_sets(tmp_path, suffix, damage, message):
    path = write_set(tmp_path)[0].with_suffix(suffix)
    if damage:
        path.write_bytes(damage(path.read_bytes()))
    else:
        path.unlink()
    with pytest.raises(rs.InputError, match=message):
        rs.read(path.with_suffix(".bed"))


def test_a_fam_without_a_phenotype(tmp_path):
    path, *_ = write_set(tmp_path, n=4, phenotype=[-9] * 4)
    with pytest.raises(rs.InputError, match="no phenotype; give one with --pheno"):
        _ = rs.read(path).y
