"""Find which features matter: fast, exact FOCI and its relatives."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from ranksieve import _core
from ranksieve._checks import InputError, RanksieveWarning
from ranksieve.columns.dataset import Dataset, read
from ranksieve.search.foci import foci
from ranksieve.search.progress import Progress
from ranksieve.search.result import FOCIResult
from ranksieve.stats.codec import codec
from ranksieve.stats.rank import rank
from ranksieve.stats.xi import xi

if TYPE_CHECKING:
    from ranksieve.selectors.foci import FOCISelector

__version__: str = _core.version

__all__ = [
    "Dataset",
    "FOCIResult",
    "FOCISelector",
    "InputError",
    "Progress",
    "RanksieveWarning",
    "codec",
    "foci",
    "rank",
    "read",
    "xi",
]

# These import scikit-learn or torch, which takes seconds, so they load on first use.
_LAZY = {"FOCISelector": "selectors.foci"}


def __getattr__(name: str) -> Any:
    if name in _LAZY:
        return getattr(import_module(f"ranksieve.{_LAZY[name]}"), name)
    raise AttributeError(f"module 'ranksieve' has no attribute {name!r}")


def __dir__() -> list[str]:
    return sorted({*globals(), *_LAZY})
