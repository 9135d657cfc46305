"""Builds two commits, runs cases.py on them in turns, and reports what changed beyond the noise."""

import hashlib
import json
import os
import shutil
import subprocess
import sys
import sysconfig
import tempfile
from pathlib import Path
from statistics import median

ROOT, KERNELS = Path(__file__).parents[2], Path(sys.prefix) / "kernels"
ROUNDS, LEAST_CHANGE = 7, 1.12


def verdict(ratios):
    """A change is one of over 12% that all rounds but one show at least half of."""
    for name, sizes in (("SLOWER", ratios), ("faster", [1 / ratio for ratio in ratios])):
        if median(sizes) > LEAST_CHANGE and sorted(sizes)[1] > LEAST_CHANGE**0.5:
            return name
    return ""


def git(*arguments):
    return subprocess.run(["git", *arguments], cwd=ROOT, stdout=subprocess.PIPE, check=True).stdout


def build(commit, folder):
    """Commits with the same kernels share one build of them, which is kept."""
    folder.mkdir()
    subprocess.run(["tar", "-x", "-C", folder], input=git("archive", commit), check=True)
    sources = git("rev-parse", f"{commit}:csrc", f"{commit}:CMakeLists.txt")
    if not (built := KERNELS / hashlib.sha256(sources).hexdigest()[:16]).exists():
        print(f"building {commit}", flush=True)
        options = "--quiet", "--no-deps", "--no-build-isolation", "--target", built
        subprocess.run([sys.executable, "-m", "pip", "install", *options, folder], check=True)
    for extension in built.glob("ranksieve/*.so"):
        shutil.copy(extension, folder / "python/ranksieve")
    return folder / "python"


def seconds(package):
    # Without -S, the editable install would be found first.
    path = {"PYTHONPATH": f"{package}{os.pathsep}{sysconfig.get_path('platlib')}"}
    command = sys.executable, "-S", "-W", "ignore", ROOT / "bench/speed/cases.py"
    return json.loads(subprocess.check_output(command, env=os.environ | path))


def main(base, new):
    with tempfile.TemporaryDirectory() as folder:
        packages = build(base, Path(folder, "old")), build(new, Path(folder, "new"))
        rounds = [
            {side: seconds(packages[side]) for side in (k % 2, 1 - k % 2)} for k in range(ROUNDS)
        ]
    print(f"{'case':20}{base[:10]:>12}{new[:10]:>12}{'ratio':>8}  range")
    verdicts = []
    for case in (case for case in rounds[0][1] if case in rounds[0][0]):
        before, after = ([each[side][case] for each in rounds] for side in (0, 1))
        ratios = [b / a for a, b in zip(before, after, strict=True)]
        verdicts.append(verdict(ratios))
        times = "".join(f"{median(side) * 1e3:9.1f} ms" for side in (before, after))
        spread = f"{min(ratios):.2f} to {max(ratios):.2f}"
        print(f"{case:20}{times}{median(ratios):8.2f}  {spread}  {verdicts[-1]}".rstrip())
    return int("SLOWER" in verdicts)


if __name__ == "__main__":
    for name in sys.argv[1:]:
        if subprocess.run(["git", "cat-file", "-e", f"{name}^{{commit}}"], cwd=ROOT).returncode:
            sys.exit(f"{name} is no commit of this repository")
    sys.exit(main(*sys.argv[1:]))
