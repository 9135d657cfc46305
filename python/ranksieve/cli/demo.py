"""ranksieve demo"""

import time
from typing import Any

import numpy as np

from ranksieve.cli.foci import outcome_of
from ranksieve.columns.memory import ArraySource
from ranksieve.search.foci import foci


def demo_command() -> None:
    """Run FOCI on a simulation with a known answer, and on a real data set."""
    from sklearn.datasets import load_breast_cancer

    rng = np.random.default_rng(0)
    X = rng.normal(size=(2000, 1000))
    y = X[:, 0] * X[:, 1] + X[:, 0] - X[:, 2] + rng.normal(size=len(X))
    print("1. Simulated: y = x0 x1 + x0 - x2 + noise. The answer is x0, x1 and x2,")
    print("   though x1 is uncorrelated with y.\n")
    _run(X, y)

    cancer = load_breast_cancer()
    print("\n2. Real: Wisconsin breast tumours, malignant or benign (bundled with scikit-learn).\n")
    features = ArraySource(cancer.data, cancer.feature_names.tolist())
    _run(features, cancer.target_names[cancer.target])
    print("\nOn your own data: ranksieve foci table.csv --target NAME --alpha 0.05")


def _run(X: Any, y: Any) -> None:
    start = time.perf_counter()
    result = foci(X, y, alpha=0.05)
    print(outcome_of(result).to_text(), f"It took {time.perf_counter() - start:.2f} s.")
