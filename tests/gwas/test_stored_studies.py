"""Saved studies, and what an earlier release stored."""

import json
import pickle
import shutil

import numpy as np
import pandas as pd
import pyarrow.parquet as pq
import pytest

import ranksieve as rs
from ranksieve._gwas import pipeline
from ranksieve._gwas.output import files
from ranksieve._gwas.scan.columns import FIELDS
from support import DATA
from support.studies import assert_same, small_cohort


def files_of(study):
    return b"".join(study.scan_tsv()), study.loci_tsv()


@pytest.mark.parametrize("settings", [{}, {"relatives": "mixed"}, {"chromosomes": None}])
def test_a_saved_study_loads_whole(tmp_path, settings):
    study = rs.gwas(**small_cohort() | settings, mac=50, threshold=2e-4)
    study.save(tmp_path / "study")
    found = rs.Study.load(tmp_path / "study")
    assert_same({"y": found}, {"y": study})
    assert (files_of(found), found.summary()) == (files_of(study), study.summary())
    assert len(study.loci) > 1
    assert pq.read_table(tmp_path / "study")["name"].to_pylist()[:2] == ["x0", "x1"]


def test_many_variants_with_tiny_p_values(tmp_path):
    rng = np.random.default_rng(0)
    x = rng.binomial(2, 0.4, (1500, 9000)).astype(np.int8)
    y = x[:, 8500] + rng.normal(size=1500) / 1000
    study = rs.gwas(x, y, loci=False, chromosomes=np.arange(9000) // 3000 + 1)
    study.save(tmp_path / "study")
    found = rs.Study.load(tmp_path / "study")
    assert files_of(found) == files_of(study)
    assert found.log10_p("p_value").min() < -1000


def test_a_study_of_format_1_still_loads():
    found, expected = rs.Study.load(DATA / "study_format_1.parquet"), rs.gwas(**small_cohort())
    pd.testing.assert_frame_equal(found.scan.iloc[:, :19], expected.scan.iloc[:, :19], rtol=1e-4)
    assert found.loci["name"].tolist() == ["x1", "x130"]


def test_what_is_no_saved_study(tmp_path, monkeypatch):
    study, path = rs.gwas(**small_cohort()), tmp_path / "study"

    def refusal():
        with pytest.raises(rs.InputError) as error:
            rs.Study.load(path)
        return str(error.value)

    assert "No such file" in refusal()
    study.scan.to_parquet(path)
    assert "is not a study that Study.save wrote" in refusal()
    study.save(path)
    content = bytearray(path.read_bytes())
    page = pq.read_metadata(path).row_group(0).column(10)
    content[page.data_page_offset - 20] ^= 1
    for damaged in (content, content[:-9]):
        path.write_bytes(damaged)
        assert "damaged or cut short" in refusal()
    with monkeypatch.context() as patch:
        patch.setattr(files, "FORMAT", 2)
        study.save(path)
    assert "upgrade ranksieve" in refusal()
    with pytest.raises(rs.InputError, match="doesn't exist"):
        study.save(tmp_path / "absent" / "study")


def test_what_e0ff724_pickled():
    saved = pickle.loads((DATA / "results_e0ff724.pickle").read_bytes())
    data, problem = saved["data"], small_cohort()
    for study in (saved["study"], rs.gwas(data, problem["y"])):
        for now, then in zip(files_of(study), (saved["scan"], saved["loci"]), strict=True):
            lines = zip(now.splitlines(), then.splitlines(), strict=True)
            assert all(a.split(b"\t")[:4] == b.split(b"\t")[:4] for a, b in lines)
        assert study.loci[["name", "index"]].values.tolist() == [["v1", 1]]
    assert files_of(saved["study"])[0].splitlines()[1].startswith(saved["scan"].splitlines()[1])
    np.testing.assert_array_equal(data.to_numpy(), problem["X"][:, 1:8])
    assert (data.variants.positions[0], data.variants.counted_alleles[0]) == (2, "C")
    assert saved["foci"].to_frame()[["chromosome", "position"]].values.tolist() == [["1", 2]]


@pytest.mark.parametrize(("name", "relatives"), [("study", "none"), ("mixed", "mixed")])
def test_a_checkpoint_of_e0ff724_is_kept_but_for_sex_chromosomes(tmp_path, caplog, name, relatives):
    for path in DATA.glob(f"{name}_e0ff724.ckpt*"):
        shutil.copy(path, tmp_path)
    path, problem = tmp_path / f"{name}_e0ff724.ckpt", small_cohort() | {"relatives": relatives}
    expected = rs.gwas(**problem)
    for progress in (None, pytest.fail):
        found = rs.gwas(**problem, checkpoint=path, progress=progress)
        pd.testing.assert_frame_equal(found.scan, expected.scan, rtol=1e-3)
        assert found.loci["name"].tolist() == expected.loci["name"].tolist()
    assert "resuming after 240 variants" in caplog.text
    assert json.loads(path.read_bytes().split(b"\n")[0])["format"] == pipeline.CHECKPOINT.format
    shutil.copy(DATA / path.name, path)
    problem["X"][0, 249] = 1
    with pytest.raises(rs.InputError, match="X has other values"):
        rs.gwas(**problem, checkpoint=path)


@pytest.mark.parametrize("version", [2, 3])
def test_a_stored_checkpoint_still_resumes(tmp_path, version):
    path = shutil.copy(DATA / f"study_format_{version}.ckpt", tmp_path)
    found = rs.gwas(**small_cohort(), threshold=0.05 / 247, checkpoint=path, progress=pytest.fail)
    pd.testing.assert_frame_equal(found.scan, rs.gwas(**small_cohort()).scan, rtol=1e-4)


def test_a_checkpoint_s_columns_are_found_by_name(tmp_path, monkeypatch):
    path = tmp_path / "run.ckpt"
    expected = rs.gwas(**small_cohort(), checkpoint=path)
    renamed = tuple("retired" if name == "T" else name for name in FIELDS)
    path.unlink()
    with monkeypatch.context() as patch:
        patch.setattr(pipeline, "FIELDS", renamed)
        rs.gwas(**small_cohort(), checkpoint=path)
    found = rs.gwas(**small_cohort(), checkpoint=path, progress=pytest.fail)
    pd.testing.assert_frame_equal(found.scan, expected.scan.assign(T=np.nan))
