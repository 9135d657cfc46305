"""The inputs behind the files of ea26542 in tests/data. They are the same in every NumPy."""

from pathlib import Path

import numpy as np
import pandas as pd
import torch

from support.formats import VCF_HEADER

#: The arguments of `read` for each pickled dataset, on the files of `write_files`.
READS = {
    "table": {"path": "table.csv", "target": "y", "given": ["site"], "text": True},
    "vcf": {"path": "calls.vcf", "pheno": "table.csv", "target": "y", "covar": "covariates.csv"},
}


def mixed_table():
    rng = np.random.RandomState(0)
    frame = pd.DataFrame(rng.normal(size=(200, 4)), columns=[*"abcd"])
    frame["line"] = rng.choice(["north", "south", "west"], 200)
    frame["day"] = pd.date_range("2020-01-01", periods=200)
    frame["dose"] = np.where(rng.rand(200) < 0.2, np.nan, rng.rand(200))
    y = frame.a + 1.5 * frame.b * frame.d + 2 * (frame.line == "west") + rng.normal(size=200) / 2
    return frame, y.to_numpy()


def write_files(folder):
    frame, y = mixed_table()
    ids = [f"s{k}" for k in range(12)]
    table = frame.assign(y=y, site=["east", "west"] * 100)[:12].set_axis(ids).round(3)
    table.to_csv(Path(folder, "table.csv"), index_label="id")
    ages = pd.Series([np.nan, *range(30, 41)], ids, name="age")
    ages.to_csv(Path(folder, "covariates.csv"), index_label="id")
    calls = np.random.RandomState(0).choice(["0/0", "0/1", "1/1"], (3, 12))
    rows = (f"1 {k} v{k} A C . . . GT {' '.join(row)}\n" for k, row in enumerate(calls, 1))
    body = " ".join(ids) + "\n" + "".join(rows)
    Path(folder, "calls.vcf").write_text(VCF_HEADER + body.replace(" ", "\t"))


def output_of(estimator, x):
    is_classifier = hasattr(estimator, "decision_function")
    return estimator.decision_function(x) if is_classifier else estimator.transform(x)


def called(module, seed):
    """A module's output on one seeded batch."""
    rng = np.random.RandomState(seed)
    x = torch.tensor(rng.normal(size=(40, 4)), dtype=torch.float32)
    labels = (x[:, 0] + x[:, 1] > 0).float()
    name = type(module).__name__
    if name.startswith("Concrete"):
        return module.eval()(x).detach()
    if name == "DiversityRegularizer":
        return module(x)
    takes_features = name in ("DependencePenalty", "SoftCodecLoss")
    return module(x if takes_features else x[:, 0], labels)
