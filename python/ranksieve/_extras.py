"""Optional libraries, and what to say when one is absent."""

from importlib import import_module
from typing import Any

_EXTRA_OF = {
    "torch": "torch",
    "matplotlib": "plot",
    "PIL": "plot",
    "pgenlib": "genomics",
    "cyvcf2": "genomics",
    "anndata": "genomics",
    "h5py": "genomics",
    "distributed": "distributed",
}


class MissingExtraError(ImportError):
    """An optional library is needed. The message says how to install it."""


def require(module: str) -> Any:
    library = module.partition(".")[0]
    try:
        return import_module(module)
    except ModuleNotFoundError as error:
        if (error.name or library).partition(".")[0] != library:
            raise
        package = "pillow" if library == "PIL" else library
        raise MissingExtraError(
            f"this part of ranksieve needs {package}: run `pip install {package}`, or "
            f'`pip install ".[{_EXTRA_OF[library]}]"` in a clone of ranksieve',
            name=library,
        ) from error
