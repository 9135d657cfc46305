"""Whole commands in a process of their own, and genotypes to run them on."""

import subprocess
import sys

import numpy as np

PEAK = """
import atexit
atexit.register(lambda: print(open("/proc/self/status").read().split("VmHWM:")[1].split()[0]))
"""


def random_calls(f, missing=0.0):
    """A function that draws n packed calls of a variant whose first allele has frequency f."""
    shares = np.array([f * f, 0, 2 * f * (1 - f), (1 - f) ** 2]) * (1 - missing)
    shares[1] = missing
    per_byte = shares[np.arange(256)[:, None] >> np.arange(0, 8, 2) & 3].prod(axis=1)
    table = np.searchsorted(per_byte.cumsum(), (np.arange(2**16) + 0.5) / 2**16).astype(np.uint8)
    return lambda rng, n: table.take(rng.integers(2**16, size=n // 4, dtype=np.uint16))


def python(code, *arguments):
    """The lines that a new process prints, and its peak resident megabytes."""
    run = subprocess.run(
        [sys.executable, "-c", f"{PEAK}\n{code}", *map(str, arguments)],
        capture_output=True,
        check=True,
    )
    *lines, peak = run.stdout.splitlines()
    return lines, int(peak) * 1024 / 1e6


def files(prefix, pheno):
    return "--pheno", f"{prefix}.{pheno}", "--covar", f"{prefix}.cov", "--threads", "2"


def gwas(prefix, pheno, *options):
    arguments = "gwas", prefix, *files(prefix, pheno), "--out", prefix, "--json", *options
    return lambda: python("from ranksieve.cli.main import main; main()", *arguments)
