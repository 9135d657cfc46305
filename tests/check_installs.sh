#!/usr/bin/env bash
# Installs the last commit as a stranger would, outside the checkout: from a wheel built from the
# sdist, and from a git URL. FOCI and a study must run without torch, and the ops once torch is added.
set -euo pipefail
root=$(cd "$(dirname "$0")/.." && pwd)
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
cd "$work"

install() { "$1/bin/python" -m pip --quiet --disable-pip-version-check install "${@:2}"; }

check() {
  "${PYTHON:-python3}" -m venv "$1"
  install "$1" "$2"
  "$1/bin/ranksieve" foci "$root/tests/data/tie_free.csv" --target y --exclude y_binary,y_counts \
    --alpha 0.05 | grep "^1  x3 "
  "$1/bin/python" - <<'END'
import importlib.resources, importlib.util
from pathlib import Path
import numpy as np, ranksieve as rs
from ranksieve.simulate import write_plink, write_table

assert importlib.util.find_spec("torch") is None
assert all((importlib.resources.files(rs) / name).is_file() for name in ("py.typed", "_core.pyi"))
X = np.random.default_rng(0).normal(size=(1000, 100))
assert sorted(rs.foci(X, X[:, 0] * X[:, 1] + X[:, 0]).indices) == [0, 1]

calls = np.random.default_rng(1).binomial(2, 0.3, (1000, 200))
write_plink(Path("cohort"), calls)
write_table(Path("traits.tsv"), {"height": calls[:, 7] + X[:, 0]})
END
  "$1/bin/ranksieve" gwas cohort.bed --pheno traits.tsv --out "$1-study" | grep -E "^1 +\S+ +7 "
  test -s "$1-study.height.scan.tsv"
  "$1/bin/ranksieve" recipes | grep "^ico_letter "
  install "$1" "$(grep -o -m1 'torch==[0-9.]*' "$root/pyproject.toml")"
  "$1/bin/python" - <<'END'
import torch
from ranksieve import ops

x = torch.randn(512, 4, requires_grad=True)
ops.soft_codec(x, x[:, 2].abs()).backward()
assert x.grad.any() and ops.xi(x, x[:, 2].abs()).argmax() == 2
END
  echo "$1: FOCI and a study ran without torch, and the ops with it"
}

git clone --quiet "$root" clone
"${PYTHON:-python3}" -m venv builder
install builder build
builder/bin/python -m build clone --outdir dist >build.log 2>&1 || { cat build.log; exit 1; }
check from-wheel dist/*.whl
check from-git "git+file://$root"
