"""One small genotype matrix, written in every format by that format's own library."""

import anndata
import cyvcf2
import numpy as np
import pandas as pd
import pgenlib
from bgen import BgenWriter
from scipy import sparse

from support.plink_sets import write_set

VCF_HEADER = (
    "##fileformat=VCFv4.2\n##contig=<ID=1>\n##contig=<ID=2>\n"
    '##FORMAT=<ID=GT,Number=1,Type=String,Description="">\n'
    '##FORMAT=<ID=DS,Number=A,Type=Float,Description="">\n'
    "#CHROM\tPOS\tID\tREF\tALT\tQUAL\tFILTER\tINFO\tFORMAT\t"
)
NAMES = [
    "set.bed",
    "set.pgen",
    "set.vcf",
    "set.vcf.gz",
    "set.bcf",
    "set.bgen",
    "set.parquet",
    "set.csv",
    "c.npy",
    "f.npy",
    "dense.h5ad",
    "csr.h5ad",
    "csc.h5ad",
]


def write_all(folder, n=203, p=150):
    """Also writes pheno.csv. Returns the matrix and y."""
    _, x, y = write_set(folder, n, p, missing=0.03)
    ids, names = [f"i{i}" for i in range(len(x))], [f"rs{j}" for j in range(x.shape[1])]
    sites = [f"{1 + j // 100}\t{1000 + 10 * j}\t{name}\tA\tC" for j, name in enumerate(names)]
    calls, frame = np.nan_to_num(x, nan=-9).astype(np.int8), pd.DataFrame(x, ids, names)
    pd.DataFrame({"IID": ids, "y": y}).to_csv(folder / "pheno.csv", index=False)

    with pgenlib.PgenWriter(bytes(folder / "set.pgen"), len(x), x.shape[1], False) as writer:
        writer.append_biallelic_batch(np.ascontiguousarray(calls.T))
    (folder / "set.pvar").write_text("#CHROM\tPOS\tID\tREF\tALT\n" + "\n".join(sites) + "\n")
    (folder / "set.psam").write_text(
        "#IID\tSEX\ttrait\n" + "".join(f"{i}\tNA\t{v}\n" for i, v in zip(ids, y, strict=True))
    )

    text = {0: "0/0:0", 1: "0|1:1", 2: "1/1:2", -9: "./.:."}
    rows = [
        "\t".join([site, ".\t.\t.\tGT:DS", *map(text.get, column)])
        for site, column in zip(sites, calls.T.tolist(), strict=True)
    ]
    (folder / "set.vcf").write_text(VCF_HEADER + "\t".join(ids) + "\n" + "\n".join(rows) + "\n")
    for name, mode in (("set.vcf.gz", "wz"), ("set.bcf", "wb")):
        records = cyvcf2.VCF(str(folder / "set.vcf"))
        writer = cyvcf2.Writer(str(folder / name), records, mode)
        for record in records:
            writer.write_record(record)
        writer.close()

    chances = np.where(np.isnan(x.T[..., None]), np.nan, x.T[..., None] == [2, 1, 0])
    with BgenWriter(folder / "set.bgen", len(x), ids) as writer:
        for j, name in enumerate(names):
            writer.add_variant(name, name, str(1 + j // 100), 1000 + 10 * j, ["C", "A"], chances[j])
    (folder / "set.bgen.bgi").unlink()

    frame.to_parquet(folder / "set.parquet")
    frame.to_csv(folder / "set.csv")
    np.save(folder / "c.npy", np.ascontiguousarray(x))
    np.save(folder / "f.npy", np.asfortranarray(x, np.float32))
    obs = pd.DataFrame({"trait": y, "kind": pd.Categorical(np.where(y > 2, "high", "low"))}, ids)
    for name, layout in (
        ("dense", np.array),
        ("csr", sparse.csr_matrix),
        ("csc", sparse.csc_matrix),
    ):
        data = anndata.AnnData(
            layout(x), obs, pd.DataFrame(index=names), layers={"doubled": layout(2 * x)}
        )
        data.raw = data[:, :7].copy()
        data.write_h5ad(folder / f"{name}.h5ad")
    return x, y
