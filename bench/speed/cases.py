"""Prints the seconds of some short jobs as JSON. They use only the public names of any release."""

import json
import logging
import timeit

import numpy as np
import torch

import ranksieve as rs
from ranksieve import ops


def jobs():
    rng = np.random.default_rng(0)
    x, calls = rng.normal(size=(2000, 1000)), rng.binomial(2, 0.3, (4000, 1000)).astype(np.int8)
    y, trait = x[:, 0] * x[:, 1] + x[:, 0] + rng.normal(size=2000), rng.normal(size=4000)
    z = torch.tensor(x, dtype=torch.float32, requires_grad=True)
    steps = {"max_features": 3, "stop": False, "n_threads": 1, "neighbors": 1, "alpha": None}
    yield "rank", lambda: rs.rank(x, n_threads=1)
    yield "xi", lambda: rs.xi(x, y, n_threads=1)
    yield "foci", lambda: rs.foci(x, y, **steps)
    yield "foci on genotypes", lambda: rs.foci(calls, trait, **steps)
    yield "foci with its test", lambda: rs.foci(x[:, :200], y, alpha=0.05, n_threads=1)
    yield "soft_rank", lambda: ops.soft_rank(z[:999], 1e-3).square().sum().backward()
    yield "soft_codec", lambda: ops.soft_codec(z[:, :8], torch.tensor(y)).backward()
    if hasattr(rs, "gwas"):
        yield "gwas", lambda: rs.gwas(calls, trait, n_threads=1)
    if hasattr(rs, "sieve"):
        yield "sieve", lambda: rs.sieve(x[:, :300], y, n_threads=1)


if __name__ == "__main__":
    logging.disable()
    torch.set_num_threads(1)
    print(json.dumps({name: min(timeit.repeat(job, number=1, repeat=4)) for name, job in jobs()}))
