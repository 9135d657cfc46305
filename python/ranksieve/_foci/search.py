"""The FOCI loop and its stopping rules. A scorer makes each step, wherever the columns are."""

import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field

import numpy as np

from ranksieve._checks import InputError, check_count, check_flag, check_number
from ranksieve._types import Floats
from ranksieve.dependence.permutations import p_value
from ranksieve.dependence.problem import SCORE_TOLERANCE, Problem
from ranksieve.dependence.step import Question, Scan

_LANES = 16
# With fewer, a search costs about as much as its permutations, so a second one doesn't pay.
_MANY_PERMUTATIONS = 200
_LEAST_FOR_A_FIT = 19


def batches(problem: Problem, alpha: float | None) -> Iterator[range]:
    """The permutations, in batches of a pass each. With `alpha`, a failing step can stop early."""
    count, start = problem.n_permutations, 0
    if count and alpha is not None and (count > _MANY_PERMUTATIONS or _has_genotypes(problem)):
        # A batch can reject only if it has more permutations than a passing step may lose to.
        size = _LANES * math.ceil(3 * alpha * (count + 1) / _LANES)
        while start + 2 * size <= count:
            yield range(start, start := start + size)
            size *= 2
    yield range(start, count)


def _has_genotypes(problem: Problem) -> bool:
    """There the search is cheap, and each permutation costs as much again."""
    source = problem.features.source
    first = source.to_numpy(slice(0, min(source.n_features, 2)))
    return bool(np.isin(first[first == first], (0, 1, 2)).all())


def tail_estimate(gain: float, permuted: Floats) -> float | None:
    """Where no permutation reached the gain, its p-value from a Gumbel law fitted to their best."""
    if len(permuted) < _LEAST_FOR_A_FIT or permuted.max() >= gain or np.ptp(permuted) < 1e-9:
        return None
    scale = float(permuted.std(ddof=1)) * math.sqrt(6) / math.pi
    centre = float(permuted.mean()) - np.euler_gamma * scale
    p = -math.expm1(-math.exp((centre - gain) / scale))
    return min(max(p, float(np.finfo(float).tiny)), 1 / (len(permuted) + 1))


@dataclass(frozen=True)
class StoppingRules:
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
    ) -> "StoppingRules":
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


Scorer = Callable[[Question], Scan]


@dataclass(frozen=True)
class Pick:
    index: int
    score: float
    gain: float
    p_value: float
    equivalents: list[int]
    p_estimate: float | None = None
    #: Whether permuting stopped once the step had failed, so that `p_value` is a lower bound.
    is_cut_short: bool = False


@dataclass
class Steps:
    """Each step's best column, whether or not a stopping rule accepts it."""

    picks: list[Pick] = field(default_factory=list)
    marginal_scores: Floats | None = None
    n_filled: int = 0


class FociSearch:
    """It goes on from `steps`, which are replayed without scoring."""

    def __init__(
        self, problem: Problem, scorer: Scorer, rules: StoppingRules, steps: Steps
    ) -> None:
        self.problem, self.scorer, self.rules = problem, scorer, rules
        self.steps = steps
        self.base, self.selected = problem.given, list[int]()

    def run(self, score: float, save: Callable[[Steps], None]) -> tuple[list[Pick], str]:
        """The accepted picks, and why it stopped. `score` is that of the covariates."""
        steps, rules = self.steps, self.rules
        if steps.marginal_scores is None:
            self._take_step(score)
            save(steps)
        assert steps.marginal_scores is not None
        n_usable = int((~np.isnan(steps.marginal_scores)).sum())
        while True:
            n_selected = len(self.selected)
            endings = {
                "perfect_fit": score >= 1 - SCORE_TOLERANCE,
                "max_features": n_selected == rules.max_features,
                "exhausted": n_selected == n_usable,
            }
            if reason := next((name for name, applies in endings.items() if applies), None):
                break
            saved = steps.picks[n_selected:]
            if not saved or (saved[0].is_cut_short and not rules.rejects(saved[0].p_value)):
                del steps.picks[n_selected:]
                self._take_step(score)
                save(steps)
            pick = steps.picks[n_selected]
            if reason := rules.objection(pick.gain, pick.p_value):
                break
            self.selected.append(pick.index)
            self.base += self.problem.features.points(slice(pick.index, pick.index + 1))
            score = pick.score
        return steps.picks[: len(self.selected)], reason

    def _take_step(self, score_before: float) -> None:
        problem, permuted = self.problem, np.empty(0)
        for batch in batches(problem, self.rules.alpha if self.rules.stop else None):
            found = self.scorer(Question(self.base, self.selected, batch))
            if not self.selected:
                self.steps.marginal_scores, self.steps.n_filled = found.scores, found.n_filled
            scores = np.nan_to_num(found.scores, nan=-np.inf)
            scores[self.selected] = -np.inf
            if not np.isfinite(scores.max()):
                return
            best, *equivalents = np.flatnonzero(scores >= scores.max() - SCORE_TOLERANCE).tolist()
            gain, permuted = (
                float(scores[best]) - score_before,
                np.r_[permuted, found.permuted_gains],
            )
            p = p_value(gain, permuted, problem.n_permutations)
            if self.rules.rejects(p):
                break
        estimate = tail_estimate(gain - SCORE_TOLERANCE, permuted)
        is_cut_short = len(permuted) < problem.n_permutations
        pick = Pick(best, float(scores[best]), gain, p, equivalents, estimate, is_cut_short)
        self.steps.picks.append(pick)
