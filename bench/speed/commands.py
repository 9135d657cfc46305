"""Whole commands in a process of their own."""

import subprocess
import sys

PEAK = """
import atexit
atexit.register(lambda: print(open("/proc/self/status").read().split("VmHWM:")[1].split()[0]))
"""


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


def gwas(prefix, pheno, *options, data=None):
    arguments = "gwas", data or prefix, *files(prefix, pheno), "--out", prefix, "--json", *options
    return lambda: python("from ranksieve.cli.main import main; main()", *arguments)
