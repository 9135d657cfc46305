"""Past a limit, a refusal comes within a few seconds of processor time and little memory."""

import gzip
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

import ranksieve as rs
from ranksieve.io.text import lines

CAPPED = """
import resource, sys
seconds = int(sys.argv.pop(1))
resource.setrlimit(resource.RLIMIT_CPU, (seconds, seconds))
from ranksieve.cli.main import main
try:
    main(sys.argv[1:])
finally:
    print(next(line for line in open("/proc/self/status") if "VmHWM" in line).split()[1])
"""
pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="reads /proc")


def capped(*arguments, seconds=20):
    """The status, the messages and the peak memory in MB."""
    command = [sys.executable, "-c", CAPPED, str(seconds), *arguments]
    run = subprocess.run(command, capture_output=True, text=True)
    return run.returncode, run.stderr, int(run.stdout.split()[-1]) / 1000


def repeated(start, piece, megabytes):
    """Gzip's members may follow one another, so a huge file is made at once."""
    return gzip.compress(start) + gzip.compress(piece * (10**6 // len(piece))) * megabytes


CASES = {
    "a 1 GB line": (
        lambda: repeated(b"", b"1,", 1000),
        "line 1: the limit of 64,000,000 characters in a line",
    ),
    "a 1 GB line below a header": (
        lambda: repeated(b"g,y\n1,2\n", b"7", 1000),
        "line 3: the limit of 64,000,000",
    ),
    "columns": (lambda: repeated(b"", b"a,", 11), "line 1: the limit of 5,000,000 columns"),
    "a cell": (
        lambda: b"g,y\n1,2\n" + b"x" * (lines.LONGEST_CELL + 1) + b",3\n",
        "line 3: the limit of 1,000,000 characters in a cell",
    ),
    "100,000 digits and an x": (
        lambda: b"g,y\n1,2\n2,3\n" + b"1" * 10**5 + b"x,4\n",
        "(100,001 characters)' is not a number",
    ),
    "100,000 digits": (
        lambda: b"g,y\n1,2\n2,3\n" + b"1" * 10**5 + b",4\n",
        "line 4, column 'g': the value is infinite",
    ),
    "an unclosed quote": (
        lambda: repeated(b'g,y\n1,2\n"', b"3,4\n", 1000),
        "line 3: a quote opens but never closes",
    ),
    "two stray quotes": (
        lambda: b'g,n,y\n1,a,2\n2,"b,3\n3,c,4\n4,d",5\n',
        "line 3: a quote opens but never closes",
    ),
}


@pytest.mark.slow
@pytest.mark.parametrize("case", CASES)
def test_text_past_a_limit(save, case):
    content, message = CASES[case]
    status, told, peak = capped("xi", save("t.csv", content()), "--target=y")
    assert (status, message in told, len(told) < 500) == (2, True, True), told[:500]
    assert peak < 250


@pytest.mark.slow
@pytest.mark.parametrize(
    ("command", "message"), [("foci", "10,000 levels"), ("gwas --out=o", "10,000 levels")]
)
def test_a_factor_of_10_000_levels(save, command, message):
    rows = "".join(f"{k % 3},{k / 7},site{k // 2}\n" for k in range(20_000))
    save("t.csv", "g,y,site\n" + rows, exact=True)
    status, told, peak = capped(*command.split(), "t.csv", "--target=y", "--given=site")
    assert (status, message in told, peak < 250) == (2, True, True), told


@pytest.mark.parametrize("option", ["--alpha=5e-324", "--alpha=0.05 --permutations=10000000000"])
def test_endless_permutations(save, option):
    status, told, peak = capped(
        "foci", save("t.csv", "g,y / 1,2.5 / 2,3 / 3,5"), "--target=y", *option.split()
    )
    assert (status, peak < 250) == (2, True), told


@pytest.mark.slow
def test_20_000_text_columns(save):
    row = ",".join(["ab", "cd"] * 10_000)
    header = ",".join(f"t{k}" for k in range(20_000))
    save("t.csv", f"g,y,{header}\n" + "".join(f"{k},{k}.5,{row}\n" for k in range(100)), exact=True)
    status, told, peak = capped("xi", "t.csv", "--target=y", "--no-text")
    assert (status, "skipped 20,000 text columns" in told, peak < 250) == (0, True, True)
    status, told, peak = capped("xi", "t.csv", "--target=y")
    assert (status, "skipped" in told, peak < 300) == (0, False, True)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("cell", "text", "seconds"),
    [
        (b"12.345,", "--text", 20),
        (b"note x,", "--no-text", 20),
        pytest.param(b"note x,", "--text", 120, marks=pytest.mark.full),
    ],
)
def test_a_table_is_not_held_whole(save, cell, text, seconds):
    header = b",".join(b"g%d" % k for k in range(10_000)) + b",h,y\n"
    rows = b"".join(cell * 10_000 + b"%d,%d\n" % (k, k * k) for k in range(10))
    save("t.csv", gzip.compress(header) + gzip.compress(rows, 1) * 200)  # 160 MB as float64
    options = "--target=y", "--memory=64MB", text
    small = capped("xi", save("s.csv", header + rows), *options)[2]
    status, told, peak = capped("xi", "t.csv", *options, seconds=seconds)
    assert status == 0, told
    assert peak - small < 64 + 48  # the budget, and what the spools hold before they spill


def test_a_long_chromosome_name(save, every_format):
    for ending in ("bed", "bim", "fam"):
        content = (every_format[0] / f"set.{ending}").read_bytes()
        Path(f"set.{ending}").write_bytes(b"c" * 10**6 * (ending == "bim") + content)
    with pytest.raises(rs.InputError, match="the limit is 250"):
        rs.read("set.bed")


def test_cells_up_to_the_limit_are_read(save):
    save("t.csv", f"g,exons,y\n1,{'1;' * (lines.LONGEST_CELL // 2)},2\n3,x,4\n", exact=True)
    np.testing.assert_array_equal(rs.read("t.csv", target="y").to_numpy(), [[1, 0], [3, 1]])
