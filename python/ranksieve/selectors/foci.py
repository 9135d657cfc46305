"""FOCI as a scikit-learn selector."""

from typing import Any, Self

from ranksieve._types import Seed
from ranksieve.execution.progress import Report
from ranksieve.search.foci import foci
from ranksieve.selectors.base import Selector, check_target, checked_features


class FOCISelector(Selector):
    """Keep the features that `ranksieve.foci` selects. The parameters are those of `foci`.

    Attributes
    ----------
    result_ : FOCIResult
        The search, with the order of selection. `transform` keeps the input's column order.
    support_ : ndarray of bool

    Examples
    --------
    >>> import numpy as np
    >>> X = np.random.default_rng(0).normal(size=(500, 20))
    >>> FOCISelector().fit(X, np.abs(X[:, 3]) + X[:, 7] ** 2).get_support(indices=True)
    array([3, 7])
    """

    # For pickles from before these were parameters.
    neighbors: int | str = 1
    centered: bool | None = None
    prune = False

    def __init__(
        self,
        max_features: int | None = None,
        *,
        neighbors: int | str = 1,
        centered: bool | None = None,
        prune: bool = False,
        stop: bool = True,
        alpha: float | None = None,
        n_permutations: int | None = None,
        standardize: str | None = "scale",
        ties: str = "mean",
        missing: str = "draw",
        y_type: str = "auto",
        n_threads: int | None = None,
        random_state: Seed = 0,
        progress: Report | bool | None = None,
        device: Any = "cpu",
        memory: int | str | None = None,
    ) -> None:
        self.max_features = max_features
        self.neighbors = neighbors
        self.centered = centered
        self.prune = prune
        self.stop = stop
        self.alpha = alpha
        self.n_permutations = n_permutations
        self.standardize = standardize
        self.ties = ties
        self.missing = missing
        self.y_type = y_type
        self.n_threads = n_threads
        self.random_state = random_state
        self.progress = progress
        self.device = device
        self.memory = memory

    def fit(self, X: Any, y: Any = None, *, given: Any = None) -> Self:
        """Run the search, with `given` as covariates."""
        X = checked_features(self, X)
        check_target(self, y, self.y_type)
        self.result_ = foci(X, y, given=given, **self.get_params(deep=False))
        self._set_support(self.result_.indices)
        return self

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.target_tags.required = tags.target_tags.multi_output = True
        return tags
