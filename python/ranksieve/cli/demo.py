"""ranksieve demo"""

import time
from typing import Any

import numpy as np

from ranksieve import simulate
from ranksieve.cli.foci import outcome_of
from ranksieve.cli.gwas import to_text
from ranksieve.columns.memory import ArraySource
from ranksieve.search.foci import foci
from ranksieve.study.gwas import gwas


def demo_command() -> None:
    """Run FOCI and a small cohort study on simulations with known answers, and on real data."""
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
    _study()
    print(
        "\nOn your own data: ranksieve foci table.csv --target NAME --neighbors auto --alpha 0.05"
    )
    print("or: ranksieve gwas cohort.bed --pheno traits.tsv --covar covariates.tsv --out study")


def _study() -> None:
    rng = np.random.default_rng(0)
    people = simulate.simulate_people(rng, 4000)
    calls = simulate.common_genotypes(rng, people, 3000, linked=False)
    y, truth = simulate.planted_trait(rng, people, calls, (2, 1, 1, 1), strength=90)
    print("\n3. A simulated cohort of three ancestries, with 12 covariates. The answer is")
    print("  ", ", ".join(f"x{column} ({kind})" for column, kind in truth.items()) + ".\n")
    start = time.perf_counter()
    study = gwas(calls, y, covariates=people.covariates)
    seconds = time.perf_counter() - start
    n_linear = int((study.scan["p_value"][list(truth)] <= study.threshold).sum())
    print(to_text(study))
    print(f"\nIt took {seconds:.2f} s. A linear regression finds {n_linear} of the {len(truth)}.")


def _run(X: Any, y: Any) -> None:
    start = time.perf_counter()
    result = foci(X, y, neighbors="auto", alpha=0.05)
    print(outcome_of(result).to_text(), f"It took {time.perf_counter() - start:.2f} s.")
