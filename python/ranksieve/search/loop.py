"""The FOCI loop. It asks a scorer for each step, and doesn't know where the columns are."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field

import numpy as np

from ranksieve._types import Floats
from ranksieve.execution.progress import Progress, Report
from ranksieve.search.result import FOCIResult
from ranksieve.stats.permutations import p_value
from ranksieve.stats.problem import SCORE_TOLERANCE, Points, Problem
from ranksieve.stats.step import Scan

#: Takes the base, the selected columns, and a function to tell how many columns are done.
Scorer = Callable[[Points, Sequence[int], Callable[[int], None]], Scan]


@dataclass(frozen=True)
class Pick:
    index: int
    score: float
    gain: float
    p_value: float
    equivalents: list[int]


@dataclass
class Steps:
    """Each step's best column, whether or not a stopping rule accepts it."""

    picks: list[Pick] = field(default_factory=list)
    marginal_scores: Floats | None = None
    n_filled: int = 0


@dataclass(frozen=True)
class Rules:
    max_features: int | None
    stop: bool
    alpha: float | None

    def objection(self, pick: Pick) -> str | None:
        if self.stop and self.alpha is not None and pick.p_value > self.alpha:
            return "not_significant"
        return "no_gain" if self.stop and pick.gain <= SCORE_TOLERANCE else None


def search(
    problem: Problem,
    scorer: Scorer,
    rules: Rules,
    score: float,
    steps: Steps,
    save: Callable[[Steps], None],
    report: Report,
) -> FOCIResult:
    """Go on from `steps`, which are replayed without scoring. `score` is that of the covariates."""
    base, selected = problem.given, list[int]()

    def take_step() -> None:
        found = scorer(
            base,
            selected,
            lambda done: report(Progress(len(selected) + 1, done, problem.n_candidates)),
        )
        if not selected:
            steps.marginal_scores, steps.n_filled = found.scores, found.n_filled
        scores = np.nan_to_num(found.scores, nan=-np.inf)
        scores[selected] = -np.inf
        if np.isfinite(scores.max()):
            best, *equivalents = np.flatnonzero(scores >= scores.max() - SCORE_TOLERANCE).tolist()
            gain = float(scores[best]) - score
            steps.picks.append(
                Pick(
                    best,
                    float(scores[best]),
                    gain,
                    p_value(gain, found.permuted_gains),
                    equivalents,
                )
            )
        save(steps)

    if steps.marginal_scores is None:
        take_step()
    assert steps.marginal_scores is not None
    n_usable = int((~np.isnan(steps.marginal_scores)).sum())
    while True:
        endings = {
            "perfect_fit": score >= 1 - SCORE_TOLERANCE,
            "max_features": len(selected) == rules.max_features,
            "exhausted": len(selected) == n_usable,
        }
        if reason := next((name for name, applies in endings.items() if applies), None):
            break
        if len(steps.picks) == len(selected):
            take_step()
        pick = steps.picks[len(selected)]
        if reason := rules.objection(pick):
            break
        selected.append(pick.index)
        base, score = base + problem.features.points(slice(pick.index, pick.index + 1)), pick.score
    return _result(
        problem, steps.picks[: len(selected)], steps.marginal_scores, steps.n_filled, reason
    )


def _result(
    problem: Problem, picks: list[Pick], marginal_scores: Floats, n_filled: int, stop_reason: str
) -> FOCIResult:
    source = problem.features.source
    return FOCIResult(
        indices=np.array([pick.index for pick in picks], dtype=np.int64),
        names=[source.name_of(pick.index) for pick in picks],
        scores=np.array([pick.score for pick in picks]),
        gains=np.array([pick.gain for pick in picks]),
        p_values=np.array([pick.p_value for pick in picks]) if problem.n_permutations else None,
        equivalents=[pick.equivalents for pick in picks],
        equivalent_names=[[source.name_of(i) for i in pick.equivalents] for pick in picks],
        marginal_scores=marginal_scores,
        stop_reason=stop_reason,
        n_samples=problem.features.n_samples,
        n_features=source.n_features,
        n_dropped=problem.n_dropped,
        n_skipped=int(np.isnan(marginal_scores).sum()),
        n_filled=n_filled,
        loci=source.loci,
    )
