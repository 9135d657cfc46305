import torch
from torch import Tensor

from ranksieve._checks import InputError, check_choice, check_number
from ranksieve.ops._arguments import require_finite, result_type, widest_float
from ranksieve.ops._library import define_constant


def mirror_threshold(statistics: Tensor, alpha: float, offset: int = 1) -> Tensor:
    """The least t > 0 with (offset + #{M <= -t}) / max(#{M >= t}, 1) <= alpha; infinite if none.

    Select `statistics >= t`. The negative statistics estimate how many positive ones are false.
    """
    threshold: Tensor = _op(statistics, alpha, offset)
    return threshold


def _allocate(statistics: Tensor, alpha: float, offset: int) -> Tensor:
    check_number("alpha", alpha, above=0, below=1)
    check_choice("offset", offset, (0, 1))
    if statistics.ndim != 1:
        raise InputError(f"statistics must be a vector; got shape {tuple(statistics.shape)}")
    return statistics.new_empty((), dtype=result_type(statistics))


def _portable(out: Tensor, statistics: Tensor, alpha: float, offset: int) -> None:
    require_finite("mirror_threshold", statistics)
    rising = statistics.to(widest_float(statistics)).sort().values
    candidates = rising.abs()
    n_false = offset + torch.searchsorted(rising, -candidates, right=True)
    n_selected = len(rising) - torch.searchsorted(rising, candidates)
    passes = (n_false.to(rising.dtype) / n_selected.clamp(min=1) <= alpha) & (candidates > 0)
    out.copy_(torch.cat([candidates[passes], rising.new_full((1,), torch.inf)]).min())


_op = define_constant(
    "mirror_threshold(Tensor statistics, float alpha, int offset=1) -> Tensor",
    allocate=_allocate,
    portable=_portable,
)
