"""The FOCI loop. It asks a scorer for each step, and doesn't know where the columns are."""

from collections.abc import Callable
from dataclasses import dataclass, field

import numpy as np

from ranksieve._foci.request import Rules
from ranksieve._foci.significance import batches, tail_estimate
from ranksieve._types import Floats
from ranksieve.dependence.permutations import p_value
from ranksieve.dependence.problem import SCORE_TOLERANCE, Problem
from ranksieve.dependence.step import Question, Scan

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


class Search:
    """It goes on from `steps`, which are replayed without scoring."""

    def __init__(self, problem: Problem, scorer: Scorer, rules: Rules, steps: Steps) -> None:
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
