import pickle
import shutil

import anndata
import numpy as np
import pandas as pd
import pytest
import torch

import ranksieve as rs
from ranksieve.data import hdf5, spool
from ranksieve.execution import budget
from ranksieve.io.formats import npy, vcf
from support import DATA, formats


@pytest.mark.parametrize("small", [False, True])
@pytest.mark.parametrize("name", formats.NAMES)
def test_every_format_gives_the_array_s_result(every_format, name, small, monkeypatch):
    folder, x, y = every_format
    expected = rs.foci(x, y, alpha=0.2, stop=False, max_features=4)
    if small:
        for module, constant in (
            (budget, "BLOCK_BYTES"),
            (spool, "_KEPT_IN_MEMORY"),
            (npy, "_MAPPED_AT_ONCE"),
            (vcf, "_VALUES_PER_BATCH"),
            (hdf5, "_VALUES_PER_BATCH"),
        ):
            monkeypatch.setattr(module, constant, 9000)
    data = rs.read(folder / name, pheno=folder / "pheno.csv")
    np.testing.assert_array_equal(data.to_numpy(), x)
    found = rs.foci(data, data.y, alpha=0.2, stop=False, max_features=4)
    for field in ("indices", "scores", "p_values", "marginal_scores", "n_filled"):
        np.testing.assert_array_equal(getattr(found, field), getattr(expected, field))
    if data.variants:
        assert found.to_frame().loc[1, ["name", "chromosome", "position"]].tolist() == [
            "rs1",
            "1",
            1010,
        ]
    part = rs.read(folder / name, exclude=[data.name_of(70)]).shard(slice(60, 80))
    np.testing.assert_array_equal(
        pickle.loads(pickle.dumps(part)).to_numpy(), np.delete(x, 70, 1)[:, 60:80]
    )


@pytest.mark.parametrize("name", [name for name in formats.NAMES if name != "set.csv"])
def test_truncated_files(every_format, tmp_path, cli, name):
    shutil.copytree(every_format[0], tmp_path, dirs_exist_ok=True)
    content = (tmp_path / name).read_bytes()
    (tmp_path / name).write_bytes(content[: len(content) * 2 // 3])
    run = cli("foci", tmp_path / name, "--pheno", tmp_path / "pheno.csv")
    assert (run.status, run.out) == (2, "")
    assert name in run.err.splitlines()[-1]


@pytest.mark.parametrize("name", ["set.pgen", "set.bcf"])
def test_dosages(every_format, name):
    np.testing.assert_array_equal(
        rs.read(every_format[0] / name, dosages=True).to_numpy(), every_format[1]
    )


def test_a_psam_has_phenotypes(every_format):
    np.testing.assert_array_equal(rs.read(every_format[0] / "set.pgen").y, every_format[2])


def test_vcf_genotype_forms(tmp_path):
    rows = [
        "1\t5\t.\tA\tC,G\t.\t.\t.\tGT:DS\t0/2:0,0.9\t1|2:1,1\t0/.:.\t1:2,0",
        "2\t9\tx\tA\tC\t.\t.\t.\tGT:DS\t0:0.25\t1:2\t.:.\t1:2",
    ]
    (tmp_path / "v.vcf").write_text(formats.VCF_HEADER + "a\tb\tc\td\n" + "\n".join(rows) + "\n")
    data = rs.read(tmp_path / "v.vcf", dosages=False)
    assert data.names == ["1:5", "x"]
    np.testing.assert_array_equal(data.to_numpy().T, [[1, 2, np.nan, 2], [0, 2, np.nan, 2]])
    np.testing.assert_allclose(
        rs.read(tmp_path / "v.vcf").to_numpy().T,
        [[0.9, 2, np.nan, 2], [0.25, 2, np.nan, 2]],
        rtol=1e-6,
    )


def test_h5ad_layers_raw_and_obs(every_format):
    folder, x, y = every_format
    data = rs.read(folder / "csr.h5ad", target="kind", given=["trait"], layer="doubled")
    np.testing.assert_array_equal(data.to_numpy(), 2 * x)
    np.testing.assert_array_equal(data.y == "high", y > 2)
    assert rs.read(folder / "dense.h5ad", layer="raw").shape == (203, 7)
    with pytest.raises(rs.InputError, match="no layer 'counts'; --layer can name: raw, doubled"):
        rs.read(folder / "csc.h5ad", layer="counts")
    with pytest.raises(rs.InputError, match="--transpose doesn't apply"):
        rs.read(folder / "csc.h5ad", transpose=True)


def test_anndata_and_tensors_in_memory(every_format):
    folder, x, y = every_format
    assert rs.foci(anndata.read_h5ad(folder / "csr.h5ad"), y, max_features=1).names == ["rs1"]
    assert rs.foci(torch.tensor(x).requires_grad_(), torch.tensor(y), max_features=1).names == [
        "x1"
    ]


def test_parquet_ids_and_text(tmp_path):
    frame = pd.DataFrame(
        {"id": [7, 8, 9], "site": list("xyx"), "a": [True, False, True], "y": ["u", None, "v"]}
    )
    frame.set_axis([4, 9, 2]).to_parquet(tmp_path / "t.parquet")
    data = rs.read(tmp_path / "t.parquet", target="y")
    assert (data.names, data.sample_ids, data.y.tolist()) == (
        ["site", "a"],
        ["7", "8", "9"],
        ["u", None, "v"],
    )


def test_datasets_that_the_first_release_pickled(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    x, y = formats.write_all(tmp_path, 12, 9)
    content = (DATA / "datasets_0.1.0.pickle").read_bytes()
    expected = [([3], y), ([1], x[:, 1]), ([1], x[:, 1]), ([], y)]
    for data, (taken, target) in zip(pickle.loads(content), expected, strict=True):
        np.testing.assert_array_equal(data.to_numpy(), np.delete(x, taken, axis=1))
        np.testing.assert_array_equal(data.y, target)
