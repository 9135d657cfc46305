"""Find which features matter: fast, exact FOCI and its relatives."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from ranksieve import _core, _stored
from ranksieve._checks import InputError, RanksieveWarning
from ranksieve.execution.progress import Progress
from ranksieve.io.dataset import Dataset, read
from ranksieve.study.gwas import gwas
from ranksieve.study.result import Study

if TYPE_CHECKING:
    from ranksieve import metrics as metrics
    from ranksieve import nn as nn
    from ranksieve import ops as ops
    from ranksieve import simulate as simulate
    from ranksieve.search.foci import foci
    from ranksieve.search.result import FOCIResult
    from ranksieve.selectors.concrete import ConcreteSelector as ConcreteSelector
    from ranksieve.selectors.diffoci import DifFOCISelector as DifFOCISelector
    from ranksieve.selectors.diffoci import DifFOCITransformer as DifFOCITransformer
    from ranksieve.selectors.foci import FOCISelector
    from ranksieve.selectors.mirror import MirrorSelector as MirrorSelector
    from ranksieve.selectors.rate_classifier import RateClassifier as RateClassifier
    from ranksieve.selectors.sieve import SieveSelector
    from ranksieve.selectors.stability import StabilitySelector
    from ranksieve.sieving.result import SieveResult
    from ranksieve.sieving.sieve import sieve
    from ranksieve.stats.codec import codec
    from ranksieve.stats.rank import rank
    from ranksieve.stats.significance import codec_test, xi_test
    from ranksieve.stats.xi import xi
    from ranksieve.study.cis.cis import cis
    from ranksieve.study.cis.result import CisStudy

__version__: str = _core.version
_stored.find_former_modules()

# What needs torch is left out, so that `import *` works without it.
__all__ = [
    "CisStudy",
    "Dataset",
    "FOCIResult",
    "FOCISelector",
    "InputError",
    "Progress",
    "RanksieveWarning",
    "SieveResult",
    "SieveSelector",
    "StabilitySelector",
    "Study",
    "cis",
    "codec",
    "codec_test",
    "foci",
    "gwas",
    "rank",
    "read",
    "sieve",
    "xi",
    "xi_test",
]

# These load on first use. The estimators import scikit-learn or torch, which takes seconds.
_HOMES = {
    "CisStudy": "study.cis.result",
    "ConcreteSelector": "selectors.concrete",
    "DifFOCISelector": "selectors.diffoci",
    "DifFOCITransformer": "selectors.diffoci",
    "FOCIResult": "search.result",
    "FOCISelector": "selectors.foci",
    "MirrorSelector": "selectors.mirror",
    "RateClassifier": "selectors.rate_classifier",
    "SieveResult": "sieving.result",
    "SieveSelector": "selectors.sieve",
    "StabilitySelector": "selectors.stability",
    "cis": "study.cis.cis",
    "codec": "stats.codec",
    "codec_test": "stats.significance",
    "foci": "search.foci",
    "rank": "stats.rank",
    "sieve": "sieving.sieve",
    "xi": "stats.xi",
    "xi_test": "stats.significance",
}
_MODULES = ("metrics", "nn", "ops", "simulate")


def __getattr__(name: str) -> Any:
    if name in _MODULES:
        return import_module(f"ranksieve.{name}")
    if name in _HOMES:
        found = globals()[name] = getattr(import_module(f"ranksieve.{_HOMES[name]}"), name)
        return found
    raise AttributeError(f"module 'ranksieve' has no attribute {name!r}")


def __dir__() -> list[str]:
    return sorted({*globals(), *_HOMES, *_MODULES})
