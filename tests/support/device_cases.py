"""The torch path of the scan, the pairs and the sieve, beside the CPU's kernels.

Each case takes a torch device, or None for the CPU's kernels, and returns what must be the same.
They need torch and NumPy alone.
"""

from functools import partial

import numpy as np

from ranksieve import _core
from ranksieve._gwas.scan.device_sums import DeviceSums
from ranksieve._sieve.bins import sum_by_bin
from ranksieve.genotypes.block import packed_calls
from ranksieve.pairs.device import DevicePairs

_FIELDS = (
    "verdict",
    "n",
    "effect_allele_frequency",
    "beta",
    "standard_error",
    "p_value",
    "p_any",
    "T",
)


def _calls(rng, n, p):
    """Either allele may be the rarer, or heterozygotes the commonest; -1 is missing."""
    chances = rng.beta(0.6, 0.6, (p, 1)).astype(np.float32)
    calls = sum((rng.random((p, n), np.float32) < chances).view(np.int8) for _ in range(2))
    calls[rng.random((p, n), np.float32) < 0.03] = -1
    return calls


def _block(rng, encoding, n, p):
    calls = _calls(rng, n, p)
    if encoding == "packed":
        return _core.Block(packed_calls(calls).T, n_packed_rows=n)
    blurred = np.clip(calls + rng.normal(size=calls.shape) * (np.arange(p) % 2)[:, None] / 4, 0, 2)
    if encoding == "dosages":
        rounded = np.where(calls < 0, 0xFFFF, np.rint(blurred * 32767)).astype(np.uint16)
        return _core.Block(rounded.T, dosage_steps=32767)
    return _core.Block(np.where(calls < 0, np.nan, blurred).astype(np.float32).T[::-1])


def scan(encoding, n, p, n_scores):
    rng = np.random.default_rng(n)
    block, rows = _block(rng, encoding, n, p), np.flatnonzero(rng.random(n) < 0.9).astype(np.int32)
    kernel = _core.Scan(n, 1, (0, 0, 1, 0), _FIELDS, [])
    cohort = kernel.add_cohort(rows, np.full((1, len(rows)), len(rows) ** -0.5), None, False)
    kernel.add_projections(cohort, rng.normal(size=(n_scores, len(rows))))
    held = {}

    def run(device, n_threads=2):
        if device and device not in held:
            held[device] = DeviceSums(kernel, n, device, n_threads)
        out = np.empty((kernel.n_rows, p))
        kernel.run(block, None, None, None, n_threads, out, held[device](block) if device else None)
        assert np.isfinite(out[1]).mean() > 0.5
        return out

    return run


def pairs(n, p, least):
    rng = np.random.default_rng(n)
    values = rng.standard_t(3, n)
    screen = _core.PairScreen(np.arange(n, dtype=np.int32), values - values.mean())
    words, limits = np.empty((p, screen.row_length), np.uint64), [least + 2 * k for k in range(4)]
    screen.make_planes(_block(rng, "packed", n, p), True, 2, words)
    seconds = words[p // 3 :]

    def run(device, n_threads=2):
        passing = DevicePairs(screen, limits, device).against(seconds)(words) if device else None
        rules = limits, None, 0, np.inf, 10**6
        found = screen.shortlist(words, 0, seconds, p // 3, *rules, n_threads, passing)
        assert len(found)
        return found

    return run


def bins(n, p):
    rng = np.random.default_rng(n)
    codes, functions = rng.integers(0, 256, (p, n), np.uint8), rng.normal(size=(256, 6))
    values = rng.integers(-(2**30) // n, 2**30 // n, (n, 4), np.int32)

    def run(device, n_threads=2):
        out = np.empty((1, p, 6, 4))
        if device:
            sum_by_bin(codes, [values], functions, device, out)
        else:
            _core.sum_by_bin(codes, values, functions, n_threads, out)
        return out

    return run


PASSES = [
    *[partial(scan, encoding, 2301, 70, 11) for encoding in ("packed", "dosages", "matrix")],
    partial(scan, "packed", 61, 300, 1),
    partial(pairs, 203, 1100, 7.0),
    partial(pairs, 70_001, 40, 2.0),
    partial(bins, 77, 1100),
    partial(bins, 5003, 9),
]


def assert_like_the_kernel(device, case):
    run = case()
    np.testing.assert_array_equal(run(device), run(None))
