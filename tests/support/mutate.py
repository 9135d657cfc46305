"""Damages small files of each format at random, and runs a command on each in a forked process.

    cd tests; python -m support.mutate FOLDER COUNT [NAME ...]

It prints each case that ended in anything but a result or status 2.
"""

import gzip
import os
import random
import shutil
import signal
import sys
import traceback
from contextlib import redirect_stderr, redirect_stdout
from pathlib import Path

from bgen import BgenReader, BgenWriter

from ranksieve.cli.main import main
from support import formats

#: The file to damage, with the data that the command names.
CASES = {
    **{name: name for name in formats.NAMES},
    **dict.fromkeys(["set.bim", "set.fam", "pheno.csv"], "set.bed"),
    **dict.fromkeys(["set.pvar", "set.psam"], "set.pgen"),
    "plain.bcf": "plain.bcf",
    "bare.vcf": "bare.vcf",
    "plain.bgen": "plain.bgen",
}
PIECES = [
    b'"',
    b"\n",
    b"\r",
    b"\t",
    b",",
    b" ",
    b"#",
    b"\0",
    b"\xff",
    b"-1",
    b"x",
    b"/",
    b":",
    b".",
]
PIECES += [b"1e999", b"9" * 30, b"\xff\xff\xff\x7f"]


def damaged(content, rng):
    content = bytearray(content)
    for _ in range(rng.choice([1, 1, 2, 8])):
        filled = [k for k, byte in enumerate(content) if byte] or [0]
        at, piece = rng.choice(filled) + rng.choice([0, 0, 0, 1, 3]), rng.choice(PIECES)
        match rng.randrange(8):
            case 0:
                del content[at:]
            case 1:
                del content[at : at + rng.randint(1, 20)]
            case 2:
                content[at:at] = piece
            case 3 | 4:
                content[at : at + len(piece)] = piece
            case _:
                content[at : at + 1] = rng.randbytes(1)
    return content


def status_of(arguments, log):
    """Negative for a signal, as for the alarm that ends a hang."""
    if child := os.fork():
        return os.waitstatus_to_exitcode(os.waitpid(child, 0)[1])
    status = 1
    try:
        signal.alarm(30)
        for stream in (1, 2):
            os.dup2(os.open(log, os.O_WRONLY | os.O_CREAT | os.O_TRUNC), stream)
        main(arguments)
    except SystemExit as end:
        status = end.code or 0
    except BaseException:
        traceback.print_exc()
    finally:
        os._exit(status)


def run(folder, count, names):
    formats.write_all(folder, *map(int, os.environ.get("RANKSIEVE_SHAPE", "12 9").split()))
    os.chdir(folder)
    Path("plain.bcf").write_bytes(gzip.decompress(Path("set.bcf").read_bytes()))
    with (
        BgenReader("set.bgen") as bgen,
        BgenWriter("plain.bgen", len(bgen.samples), bgen.samples, None) as plain,
    ):
        for v in bgen:
            plain.add_variant(
                v.varid, v.rsid, v.chrom, v.pos, v.alleles, v.probabilities.astype(float)
            )
    os.remove("plain.bgen.bgi")
    lines = Path("set.vcf").read_text().splitlines(keepends=True)
    Path("bare.vcf").write_text("".join(line for line in lines if not line.startswith("##contig")))
    for name in names or CASES:
        command = ["xi", CASES[name], "--pheno=pheno.csv", "--threads=1"]
        warm_up(command)
        whole, statuses = Path(name).read_bytes(), []
        for seed in range(count):
            Path(name).write_bytes(damaged(whole, random.Random(f"{name}{seed}")))
            dosages = ["--dosages"] * (seed % 2) * CASES[name].endswith(("cf", "pgen"))
            statuses.append(status_of([*command, *dosages], "log"))
            if statuses[-1] not in (0, 2):
                shutil.copy(name, f"{seed}.{name}")
                print(
                    "FAILED", name, seed, statuses[-1], Path("log").read_bytes()[-200:], flush=True
                )
        Path(name).write_bytes(whole)
        print(name, "read", statuses.count(0), "refused", statuses.count(2), flush=True)


def warm_up(command):
    """So that the children find the libraries loaded. The whole file must give a result."""
    try:
        with open(os.devnull, "w") as null, redirect_stdout(null), redirect_stderr(null):
            main(command)
    except SystemExit as end:
        if end.code:
            raise


if __name__ == "__main__":
    run(Path(sys.argv[1]), int(sys.argv[2]), sys.argv[3:])
