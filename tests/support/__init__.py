"""What the tests and benchmarks share: references, generated data and builds."""

import os
from pathlib import Path

ROOT = Path(__file__).parents[2]
DATA = ROOT / "tests" / "data"
#: Public data sets keep their own licences, and so are not in the repository.
REAL_DATA = Path(os.environ.get("RANKSIEVE_DATA", ROOT.parent / "shared" / "data"))
#: The arguments that make `foci` the paper's method.
PAPER = {"neighbors": 1, "alpha": None}


def sweep(names, quick, whole):
    """Run a test at a small size, and under `make test-full` also at the size of its claim."""
    import pytest  # run_on_gpu.py uses this package without it

    values = whole if isinstance(whole, tuple) else (whole,)
    return pytest.mark.parametrize(names, [quick, pytest.param(*values, marks=pytest.mark.full)])
