"""What the tests and benchmarks share: references, generated data and builds."""

import os
from pathlib import Path

ROOT = Path(__file__).parents[2]
DATA = ROOT / "tests" / "data"
#: Public data sets keep their own licences, and so are not in the repository.
REAL_DATA = Path(os.environ.get("RANKSIEVE_DATA", ROOT.parent / "shared" / "data"))
