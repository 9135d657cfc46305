"""Find which features matter: fast, exact FOCI and its relatives."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from ranksieve import _core, _stored
from ranksieve._checks import InputError, RanksieveWarning
from ranksieve._gwas.gwas import gwas
from ranksieve._gwas.output.study import Study
from ranksieve.execution.progress import Progress
from ranksieve.io.dataset import Dataset, read

if TYPE_CHECKING:
    from ranksieve import metrics as metrics
    from ranksieve import nn as nn
    from ranksieve import ops as ops
    from ranksieve import simulate as simulate
    from ranksieve._foci.foci import foci
    from ranksieve._foci.result import FOCIResult
    from ranksieve._gwas.cis.cis import cis
    from ranksieve._gwas.cis.result import CisStudy
    from ranksieve._sieve.result import SieveResult
    from ranksieve._sieve.sieve import sieve
    from ranksieve.dependence.codec import codec, codec_test
    from ranksieve.dependence.xi import xi, xi_test
    from ranksieve.numerics.ranks import rank
    from ranksieve.selectors.concrete import ConcreteSelector as ConcreteSelector
    from ranksieve.selectors.diffoci import DifFOCISelector as DifFOCISelector
    from ranksieve.selectors.diffoci import DifFOCITransformer as DifFOCITransformer
    from ranksieve.selectors.foci import FOCISelector
    from ranksieve.selectors.mirror import MirrorSelector as MirrorSelector
    from ranksieve.selectors.rate_classifier import RateClassifier as RateClassifier
    from ranksieve.selectors.sieve import SieveSelector
    from ranksieve.selectors.stability import StabilitySelector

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
    "CisStudy": "_gwas.cis.result",
    "ConcreteSelector": "selectors.concrete",
    "DifFOCISelector": "selectors.diffoci",
    "DifFOCITransformer": "selectors.diffoci",
    "FOCIResult": "_foci.result",
    "FOCISelector": "selectors.foci",
    "MirrorSelector": "selectors.mirror",
    "RateClassifier": "selectors.rate_classifier",
    "SieveResult": "_sieve.result",
    "SieveSelector": "selectors.sieve",
    "StabilitySelector": "selectors.stability",
    "cis": "_gwas.cis.cis",
    "codec": "dependence.codec",
    "codec_test": "dependence.codec",
    "foci": "_foci.foci",
    "rank": "numerics.ranks",
    "sieve": "_sieve.sieve",
    "xi": "dependence.xi",
    "xi_test": "dependence.xi",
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
