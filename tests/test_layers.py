"""Imports run one way, and the extension's stubs list what it has."""

import ast
import re
from collections import defaultdict
from graphlib import TopologicalSorter

import pytest

from ranksieve import _core
from support import ROOT

PACKAGE = ROOT / "python" / "ranksieve"
# Each imports only those before it. Private modules, such as _checks, come before all.
# _stored.py alone reaches into any layer, when it opens something that an earlier release saved.
LAYERS = [
    "genotypes",
    "data",
    "numerics",
    "io",
    "plots",
    "results",
    "execution",
    "dependence",
    "metrics",
    "pairs",
    "ops",
    "nn",
    "_foci",
    "_gwas",
    "_sieve",
    "selectors",
    "simulate",
    "recipes",
    "cli",
]


def layers_imported_by(path):
    for node in ast.walk(ast.parse(path.read_text())):
        if isinstance(node, ast.ImportFrom) and node.module.startswith("ranksieve"):
            for alias in node.names:
                yield f"{node.module}.{alias.name}".split(".")[1]


@pytest.mark.parametrize("layer", ["_*", *LAYERS])
def test_imports_run_one_way(layer):
    files = [*PACKAGE.glob(f"{layer}.py"), *(PACKAGE / layer).rglob("*.py")]
    files = [
        path for path in files if path.name != "_stored.py" and not path.name.startswith("__m")
    ]
    files = [path for path in files if path != PACKAGE / "__init__.py"]
    above = LAYERS[LAYERS.index(layer) + 1 :] if layer in LAYERS else LAYERS
    assert files
    assert not [(path.name, n) for path in files for n in layers_imported_by(path) if n in above]


def test_the_stubs_name_everything():
    statements = ast.parse((PACKAGE / "_core.pyi").read_text()).body
    names = {getattr(node, "name", None) for node in statements}
    names |= {node.target.id for node in statements if isinstance(node, ast.AnnAssign)}
    assert {n for n in names if n and n[0] != "_"} == {n for n in dir(_core) if n[0] != "_"}


def modules_imported_by(path):
    """Wherever the import stands, in a function or under TYPE_CHECKING too."""
    for node in ast.walk(ast.parse(path.read_text())):
        if isinstance(node, ast.ImportFrom) and node.module.startswith("ranksieve"):
            for alias in node.names:
                yield from (node.module, f"{node.module}.{alias.name}")


def test_no_files_import_each_other_in_a_circle():
    files = {
        ".".join(path.relative_to(PACKAGE.parent).with_suffix("").parts): path
        for path in PACKAGE.rglob("*.py")
        if path.name not in ("__init__.py", "_stored.py")
    }
    imports = {name: files.keys() & modules_imported_by(path) for name, path in files.items()}
    assert "ranksieve._gwas.scan.passes" in imports["ranksieve._gwas.scan.scan"]
    assert len(list(TopologicalSorter(imports).static_order())) == len(files)


def test_only_execution_knows_of_dask():
    users = {
        p.parent.name
        for p in PACKAGE.rglob("*.py")
        if re.search(r"\bCluster\b|client\.\w", p.read_text())
    }
    assert users == {"execution"}


def test_the_sieve_imports_nothing_from_the_study():
    files = (PACKAGE / "_sieve").rglob("*.py")
    assert not [path.name for path in files if "_gwas" in layers_imported_by(path)]


def test_no_two_classes_share_a_name():
    homes = defaultdict(list)
    for path in PACKAGE.rglob("*.py"):
        for node in ast.walk(ast.parse(path.read_text())):
            if isinstance(node, ast.ClassDef):
                homes[node.name].append(path.name)
    assert "Schema" in homes
    assert not {name: paths for name, paths in homes.items() if len(paths) > 1}
