"""Experiments. Run one with `ranksieve recipes NAME` or `python -m ranksieve.recipes.NAME`."""

import ast
from collections.abc import Callable
from pathlib import Path
from types import ModuleType
from typing import Any


def summaries() -> dict[str, str]:
    """Each recipe's docstring, read without importing it, since most need torch."""
    paths = sorted(Path(__file__).parent.glob("[!_]*.py"))
    return {path.stem: ast.get_docstring(ast.parse(path.read_bytes())) or "" for path in paths}


def entry_point(module: ModuleType) -> Callable[..., Any]:
    """The function whose parameters are the options. The CelebA recipes' `main` takes flags."""
    function: Callable[..., Any] = getattr(module, "recipe", module.main)
    return function
