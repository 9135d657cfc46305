"""The hard coefficient: of all columns jointly, and of each beside the covariates."""

import numpy as np
import torch
from torch import Tensor

from ranksieve._checks import check_choice, warn
from ranksieve._types import Array
from ranksieve.ops._arguments import (
    check_samples,
    is_nominal,
    require_finite,
    result_type,
    widest_float,
)
from ranksieve.ops._library import define_constant
from ranksieve.ops._neighbor_losses import neighbor_losses
from ranksieve.ops._response import ranks_and_null_loss
from ranksieve.stats.codec import codec as codec_array
from ranksieve.stats.problem import SCALINGS, SCORE_TOLERANCE, make_problem
from ranksieve.stats.step import scan


def codec(x: Tensor, y: Tensor, given: Tensor | None = None, *, y_type: str = "auto") -> Tensor:
    """T(y, x | given) as a scalar, as `ranksieve.codec`. See `soft_codec` for a gradient."""
    score: Tensor = _codec_op(x, y, given, y_type)
    return score


def foci_scores(
    candidates: Tensor,
    y: Tensor,
    given: Tensor | None = None,
    *,
    y_type: str = "auto",
    standardize: str | None = None,
) -> Tensor:
    """T(y, given + column) for every column of `candidates`: one FOCI step.

    Like `codec` it scales nothing by default; `standardize="scale"` is what `ranksieve.foci` does.
    A constant column adds nothing, so it scores as `given` alone does.
    """
    scores: Tensor = _scores_op(candidates, y, given, y_type, standardize)
    return scores


def _allocate_codec(x: Tensor, y: Tensor, given: Tensor | None, y_type: str) -> Tensor:
    check_samples("codec", x, y, given)
    is_nominal(y_type)
    return x.new_empty((), dtype=result_type(x))


def _allocate_scores(
    x: Tensor, y: Tensor, given: Tensor | None, y_type: str, standardize: str | None
) -> Tensor:
    check_samples("foci_scores", x, y, given)
    is_nominal(y_type)
    check_choice("standardize", standardize, SCALINGS)
    return x.new_empty(x.shape[1:], dtype=result_type(x))


def _cpu_codec(out: Array, x: Array, y: Array, given: Array | None, y_type: str) -> None:
    out[...] = codec_array(x, y, given, y_type=y_type, n_threads=torch.get_num_threads())


def _cpu_scores(
    out: Array, x: Array, y: Array, given: Array | None, y_type: str, standardize: str | None
) -> None:
    problem = make_problem(x, y, given, role="candidates", y_type=y_type, standardize=standardize)
    scores = scan(problem, problem.given, torch.get_num_threads()).scores
    if problem.response.is_constant:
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


def _losses(
    base: Tensor, candidates: Tensor, ranks: Tensor, nominal: bool, standardize: str | None = None
) -> Tensor:
    weights = _weights(base, standardize), _weights(candidates, standardize)
    return neighbor_losses(base, weights[0], candidates, weights[1], ranks, nominal)


def _portable_codec(out: Tensor, x: Tensor, y: Tensor, given: Tensor | None, y_type: str) -> None:
    require_finite("codec", x, y, given)
    nominal = is_nominal(y_type)
    ranks, null_loss = ranks_and_null_loss(y, nominal, widest_float(x))

    def loss(points: Tensor) -> Tensor:
        return _losses(points[:, :-1], points[:, -1:], ranks, nominal)[0]

    base = _matrix(given, y)
    before = loss(base) if (base != base[:1]).any() else null_loss
    if before <= SCORE_TOLERANCE * null_loss:
        warn("y is constant, or given fits it perfectly, so codec is undefined")
        out.fill_(torch.nan)
    else:
        out.copy_(1 - loss(torch.cat([base, _matrix(x, y)], 1)) / before)


def _portable_scores(
    out: Tensor, x: Tensor, y: Tensor, given: Tensor | None, y_type: str, standardize: str | None
) -> None:
    require_finite("foci_scores", x, y, given)
    nominal = is_nominal(y_type)
    ranks, null_loss = ranks_and_null_loss(y, nominal, widest_float(x))
    if null_loss == 0:
        warn("y is constant, so the scores are undefined")
    losses = _losses(_matrix(given, y), _matrix(x, y), ranks, nominal, standardize)
    out.view(-1).copy_(1 - losses / null_loss)


_codec_op = define_constant(
    'codec(Tensor x, Tensor y, Tensor? given=None, str y_type="auto") -> Tensor',
    allocate=_allocate_codec,
    cpu=_cpu_codec,
    portable=_portable_codec,
)
_scores_op = define_constant(
    'foci_scores(Tensor candidates, Tensor y, Tensor? given=None, str y_type="auto", '
    "str? standardize=None) -> Tensor",
    allocate=_allocate_scores,
    cpu=_cpu_scores,
    portable=_portable_scores,
)
