"""Version 0.1.0 kept the readers under `columns`, and its pickled datasets name them there."""

import sys
from importlib import import_module
from types import ModuleType, SimpleNamespace
from typing import Any

from ranksieve.io.variables import Variables

_READERS = ("contents", "h5ad", "npy", "parquet", "pgen", "plink", "samples")
_MOVED = {"dataset": "dataset", **{f"readers.{name}": name for name in _READERS}}


class _Moved(ModuleType):
    def __getattr__(self, name: str) -> Any:
        if name.startswith("__"):
            raise AttributeError(name)
        if name == "_Files":
            return SimpleNamespace
        new_name = _MOVED[self.__name__.removeprefix("ranksieve.columns.")]
        return getattr(import_module(f"ranksieve.io.{new_name}"), name)


def register_old_modules() -> None:
    for old_name in (f"ranksieve.columns.{name}" for name in _MOVED):
        sys.modules[old_name] = _Moved(old_name)


def variables_of(files: SimpleNamespace) -> Variables:
    """No dataset with a text table or a phenotype file could be pickled then."""
    return Variables(files.data, None, [])
