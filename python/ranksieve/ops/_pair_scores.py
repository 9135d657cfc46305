import torch
from torch import Tensor

from ranksieve._checks import InputError
from ranksieve.ops._arguments import result_type
from ranksieve.ops._library import define_composite


def pair_scores(x: Tensor, y: Tensor) -> Tensor:
    """The z of each two centred columns' product against y: sqrt(n) times their correlation.

    It is near standard normal where y is independent of the pair. It costs three matrix products,
    and has derivatives of every order.

    Parameters
    ----------
    x : Tensor, shape (..., n, p)
    y : Tensor, shape (..., n)

    Returns
    -------
    Tensor, shape (..., p, p)
        Symmetric. The diagonal is 0, as is the score of a constant product or a constant y.
    """
    if x.ndim < 2 or y.shape != x.shape[:-1] or x.shape[-2] < 2 or x.is_complex() or y.is_complex():
        raise InputError(
            "pair_scores: x and y must be real, of shapes (n, p) and (n,), with n at least 2; "
            f"got {tuple(x.shape)} and {tuple(y.shape)}"
        )
    dtype, n = result_type(x), x.shape[-2]
    with torch.autocast(x.device.type, enabled=False):
        columns, response = _standardised(x.to(dtype)), _standardised(y.to(dtype)[..., None])
        squares = columns.square()
        sums, mean_squares = columns.mT @ (columns * response), squares.mT @ squares / n
        variances = mean_squares - (columns.mT @ columns / n).square()
    is_constant = variances <= 64 * torch.finfo(dtype).eps * mean_squares
    is_zero = is_constant | torch.eye(x.shape[-1], dtype=torch.bool, device=x.device)
    z = (sums * (n * variances.masked_fill(is_zero, 1)).rsqrt()).masked_fill(is_zero, 0)
    return (z + z.mT) / 2


def _standardised(columns: Tensor) -> Tensor:
    """With zeros for a constant one. No square overflows."""
    shifted = columns - columns[..., :1, :]
    size = shifted.detach().abs().amax(-2, keepdim=True)
    centred = (scaled := shifted / size.masked_fill(size == 0, 1)) - scaled.mean(-2, keepdim=True)
    return centred * centred.square().mean(-2, keepdim=True).masked_fill(size == 0, 1).rsqrt()


define_composite("pair_scores(Tensor x, Tensor y) -> Tensor", pair_scores)
