"""Opening what earlier releases stored: where their classes are now, and their states' upgrades."""

import sys
from functools import partial
from importlib import import_module
from importlib.machinery import ModuleSpec
from types import ModuleType, SimpleNamespace
from typing import Any

#: Each module that a pickle may name and that is gone, with the modules that have its classes.
_MOVED = {
    "columns.dataset": ["io.dataset"],
    "columns.labels": ["data.column"],
    "columns.memory": ["data.memory"],
    "columns.readers.contents": ["io.contents"],
    "columns.readers.h5ad": ["io.h5ad"],
    "columns.readers.npy": ["io.npy"],
    "columns.readers.parquet": ["io.parquet"],
    "columns.readers.pgen": ["io.pgen"],
    "columns.readers.plink": ["io.plink"],
    "columns.readers.samples": ["io.samples"],
    "columns.source": ["data.source"],
    "columns.spool": ["data.spool"],
    "search.progress": ["execution.progress"],
}
#: Classes that are gone. Each is read as a plain record, which its owner's upgrade takes apart.
_RETIRED = {"_Files"}


def former_name(module: str, name: str) -> Any:
    """Return the class or function that a pickle knows by this module and name."""
    if name in _RETIRED:
        return SimpleNamespace
    homes = [] if name.startswith("__") else _MOVED.get(module.removeprefix("ranksieve."), [])
    for home in homes:
        if found := vars(import_module(f"ranksieve.{home}")).get(name):
            return found
    raise AttributeError(f"module {module!r} has no attribute {name!r}")


class _FormerModules:
    """The last of Python's import hooks. It stands in for the modules of `_MOVED`."""

    def find_spec(self, name: str, *_: Any) -> ModuleSpec | None:
        if any(f"ranksieve.{old}.".startswith(f"{name}.") for old in _MOVED):
            return ModuleSpec(name, self, is_package=True)  # type: ignore[arg-type]
        return None

    def create_module(self, spec: ModuleSpec) -> None:
        return None

    def exec_module(self, module: ModuleType) -> None:
        vars(module)["__getattr__"] = partial(former_name, module.__name__)


def find_former_modules() -> None:
    """Let pickles import the modules that have moved."""
    sys.meta_path.append(_FormerModules())
