"""A FOCI search's rules, checked. With the `Problem`, they are all that its result depends on."""

import math
from dataclasses import dataclass

from ranksieve._checks import InputError, check_count, check_flag, check_number
from ranksieve.dependence.problem import SCORE_TOLERANCE


@dataclass(frozen=True)
class Rules:
    """When the search stops, and what it keeps."""

    max_features: int | None
    stop: bool
    alpha: float | None
    n_permutations: int
    prune: bool

    @classmethod
    def checked(
        cls,
        max_features: int | None,
        stop: bool,
        alpha: float | None,
        n_permutations: int | None,
        prune: bool,
    ) -> "Rules":
        return cls(
            None if max_features is None else check_count("max_features", max_features),
            check_flag("stop", stop),
            alpha,
            _permutation_count(alpha, n_permutations),
            check_flag("prune", prune),
        )

    def rejects(self, p_value: float) -> bool:
        return self.stop and self.alpha is not None and p_value > self.alpha

    def objection(self, gain: float, p_value: float) -> str | None:
        if self.rejects(p_value):
            return "not_significant"
        return "no_gain" if self.stop and gain <= SCORE_TOLERANCE else None


def _permutation_count(alpha: float | None, asked: int | None) -> int:
    if alpha is None:
        if asked is not None:
            raise InputError("n_permutations needs alpha")
        return 0
    check_number("alpha", alpha, above=0, below=1)
    if alpha < 1e-8:
        raise InputError(f"alpha is {alpha:g}, which would take more than 500 million permutations")
    if asked is None:
        return max(99, math.ceil(5 / alpha - 1 - 1e-9))
    # With fewer, no p-value could reach alpha.
    return check_count("n_permutations", asked, least=math.ceil(1 / alpha - 1 - 1e-9))
