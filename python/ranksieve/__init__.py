"""Find which features matter: fast, exact FOCI and its relatives."""

import lazy_loader

# Importing _runtime applies RANKSIEVE_ISA.
from ranksieve import _core, _runtime, _stored  # noqa: F401

__version__: str = _core.version
_stored.find_former_modules()

# The names are in __init__.pyi. Each loads on first use, as scikit-learn and torch take seconds.
__getattr__, __dir__, _names = lazy_loader.attach_stub(__name__, __file__)

# `import *` must work without torch, and leave a program's own `nn` or `metrics` alone.
_NEED_TORCH = {
    "ConcreteSelector",
    "DifFOCISelector",
    "DifFOCITransformer",
    "MirrorSelector",
    "RateClassifier",
}
__all__ = sorted(set(_names) - _NEED_TORCH - {"metrics", "nn", "ops", "simulate"})
