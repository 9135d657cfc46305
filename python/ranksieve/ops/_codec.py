"""The hard coefficient: of all columns jointly, and of each beside the covariates."""

from typing import Any

import numpy as np
import torch
from torch import Tensor

from ranksieve._checks import InputError, check_choice, warn
from ranksieve._types import Array
from ranksieve.ops._arguments import (
    is_nominal,
    require_finite,
    result_type,
    widest_float,
)
from ranksieve.ops._neighbor_losses import neighbor_losses
from ranksieve.ops._problems import check_problems, define_over_rows, per_column
from ranksieve.ops._response import ranks_and_null_loss
from ranksieve.ops._weighted_losses import weighted_scores
from ranksieve.stats.codec import codec as codec_array
from ranksieve.stats.neighborhood import Neighborhood
from ranksieve.stats.problem import SCALINGS, SCORE_TOLERANCE, make_problem
from ranksieve.stats.step import Question, scan


def codec(
    x: Tensor,
    y: Tensor,
    given: Tensor | None = None,
    *,
    y_type: str = "auto",
    neighbors: int | str = 1,
    centered: bool | None = None,
    mask: Tensor | None = None,
) -> Tensor:
    """T(y, x | given) as a scalar, as `ranksieve.codec`. See `soft_codec` for a gradient."""
    score: Tensor = _codec_op(x, y, given, y_type, *_for_the_op(neighbors, centered), mask)
    return score


def _for_the_op(neighbors: int | str, centered: bool | None) -> tuple[int, bool | None]:
    """An op's argument has one type, so there 0 stands for "auto"."""
    is_count = isinstance(neighbors, (int, np.integer)) and not isinstance(neighbors, bool)
    if not (int(neighbors) >= 1 if is_count else neighbors == "auto"):
        raise InputError(f"neighbors must be a whole number from 1, or 'auto'; got {neighbors!r}")
    return 0 if neighbors == "auto" else int(neighbors), centered


def foci_scores(
    candidates: Tensor,
    y: Tensor,
    given: Tensor | None = None,
    *,
    y_type: str = "auto",
    standardize: str | None = None,
    neighbors: int | str = 1,
    centered: bool | None = None,
    mask: Tensor | None = None,
) -> Tensor:
    """T(y, given + column) for every column of `candidates`: one FOCI step.

    Like `codec` it scales nothing by default; `standardize="scale"` is what `ranksieve.foci` does.
    A constant column adds nothing, so it scores as `given` alone does.
    """
    scores: Tensor = _scores_op(
        candidates, y, given, y_type, standardize, *_for_the_op(neighbors, centered), mask
    )
    return scores


def _allocate_codec(x: Tensor, y: Tensor, given: Tensor | None, y_type: str, *rest: Any) -> Tensor:
    check_problems("codec", x, y, given, rest[-1], takes_several=True)
    is_nominal(y_type)
    return x.new_empty(x.shape[:-2], dtype=result_type(x))


def _allocate_scores(
    x: Tensor, y: Tensor, given: Tensor | None, y_type: str, standardize: str | None, *rest: Any
) -> Tensor:
    check_problems("foci_scores", x, y, given, rest[-1], takes_several=True)
    is_nominal(y_type)
    check_choice("standardize", standardize, SCALINGS)
    return x.new_empty(per_column(x), dtype=result_type(x))


def _cpu_codec(
    out: Array, x: Array, y: Array, given: Array | None, y_type: str, k: int, centered: bool | None
) -> None:
    threads = torch.get_num_threads()
    out[...] = codec_array(
        x, y, given, neighbors=k or "auto", centered=centered, y_type=y_type, n_threads=threads
    )


def _cpu_scores(
    out: Array,
    x: Array,
    y: Array,
    given: Array | None,
    y_type: str,
    standardize: str | None,
    k: int,
    centered: bool | None,
) -> None:
    problem = make_problem(
        x, y, given, role="candidates", y_type=y_type, standardize=standardize, takes_several=True
    ).with_neighbors(k or "auto", centered)
    scores = scan(problem, Question(problem.given), torch.get_num_threads()).scores
    if problem.has_constant_y:
        warn("y is constant, so the scores are undefined")
        scores[:] = np.nan
    elif np.isnan(scores).any():
        scores[np.isnan(scores)] = problem.score(problem.given, torch.get_num_threads())
    out.reshape(-1)[:] = scores


def _matrix(x: Tensor | None, y: Tensor) -> Tensor:
    return (y.new_empty(len(y), 0) if x is None else x.reshape(len(x), -1)).to(widest_float(y))


def _weights(x: Tensor, standardize: str | None) -> Tensor:
    extent = x.amax(0) - x.amin(0)
    if standardize is None or x.shape[1] == 0:
        return torch.ones_like(extent)
    return torch.where(extent > 0, 1 / (x.std(0) if standardize == "scale" else extent), 0)


def _scores(
    base: Tensor,
    x: Tensor,
    y: Tensor,
    y_type: str,
    standardize: str | None,
    neighborhood: Neighborhood,
) -> Tensor:
    """T of the base with each column of x. It is NaN if a response is constant."""
    nominal, columns = is_nominal(y_type), y.reshape(len(y), -1).unbind(1)
    responses = [ranks_and_null_loss(column, nominal, widest_float(x)) for column in columns]
    weighted = (base, _weights(base, standardize)), (x, _weights(x, standardize))
    if len(responses) > 1 or not neighborhood.is_plain:
        return weighted_scores(
            *weighted, [(ranks, nominal) for ranks, _ in responses], neighborhood
        )
    ranks, null_loss = responses[0]
    return 1 - neighbor_losses(*weighted[0], *weighted[1], ranks, nominal) / null_loss


def _portable_codec(
    out: Tensor,
    x: Tensor,
    y: Tensor,
    given: Tensor | None,
    y_type: str,
    k: int,
    centered: bool | None,
) -> None:
    require_finite("codec", x, y, given)
    neighborhood = Neighborhood.checked(k or "auto", centered, len(x))

    def score(points: Tensor) -> Tensor:
        return _scores(points[:, :-1], points[:, -1:], y, y_type, None, neighborhood)[0]

    base = _matrix(given, y)
    before = score(base) if (base != base[:1]).any() else 0
    found = (score(torch.cat([base, _matrix(x, y)], 1)) - before) / (1 - before)
    if found.isnan() or before >= 1 - SCORE_TOLERANCE:
        warn("y is constant, or given fits it perfectly, so codec is undefined")
        found.fill_(torch.nan)
    out.copy_(found)


def _portable_scores(
    out: Tensor,
    x: Tensor,
    y: Tensor,
    given: Tensor | None,
    y_type: str,
    standardize: str | None,
    k: int,
    centered: bool | None,
) -> None:
    require_finite("foci_scores", x, y, given)
    neighborhood = Neighborhood.checked(k or "auto", centered, len(x))
    scores = _scores(_matrix(given, y), _matrix(x, y), y, y_type, standardize, neighborhood)
    if scores.isnan().any():
        warn("y is constant, so the scores are undefined")
    out.view(-1).copy_(scores)


_codec_op = define_over_rows(
    'codec(Tensor x, Tensor y, Tensor? given=None, str y_type="auto", int neighbors=1, '
    "bool? centered=None, Tensor? mask=None) -> Tensor",
    result="scalar",
    allocate=_allocate_codec,
    cpu=_cpu_codec,
    portable=_portable_codec,
)
_scores_op = define_over_rows(
    'foci_scores(Tensor candidates, Tensor y, Tensor? given=None, str y_type="auto", '
    "str? standardize=None, int neighbors=1, bool? centered=None, Tensor? mask=None) -> Tensor",
    result="column",
    allocate=_allocate_scores,
    cpu=_cpu_scores,
    portable=_portable_scores,
)
