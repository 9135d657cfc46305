import numpy as np
from bed_reader import to_bed


def write_set(folder, n=61, p=150, phenotype=None, missing=0.0, ids=None):
    rng = np.random.default_rng(0)
    x = rng.binomial(2, rng.uniform(0.1, 0.5, p), (n, p)).astype(float)
    y = np.round(x[:, 1] * 3 + rng.normal(size=n), 4)
    x[rng.random(x.shape) < missing] = np.nan
    properties = {
        "fid": [f"f{i}" for i in range(n)],
        "iid": ids or [f"i{i}" for i in range(n)],
        "sid": [f"rs{j}" for j in range(p)],
        "chromosome": [str(1 + j // 100) for j in range(p)],
        "bp_position": [1000 + 10 * j for j in range(p)],
        "pheno": list(map(str, y if phenotype is None else phenotype)),
    }
    to_bed(folder / "set.bed", x, properties=properties)
    return folder / "set.bed", x, y
