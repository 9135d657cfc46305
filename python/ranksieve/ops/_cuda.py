"""The ops' CUDA implementations: torch allocates every buffer, and csrc/cuda fills them."""

from typing import Any

import torch
from torch import Tensor

from ranksieve import _core
from ranksieve._checks import InputError
from ranksieve._devices import cuda_module
from ranksieve.ops._arguments import chunks, result_type

# Enough threads to fill a large GPU.
_THREADS_WANTED = 1 << 17


def _module() -> Any:
    if (module := cuda_module()) is None:
        raise InputError(
            "RANKSIEVE_CUDA_KERNELS is 1, but the CUDA module wasn't built; reinstall with "
            "`pip install . -C cmake.define.RANKSIEVE_CUDA=ON`, or unset it"
        )
    return module


def _run(kernel: str, buffers: list[Tensor], integers: list[int], real: float = 0.0) -> None:
    device = buffers[0].device
    if any(buffer.device != device or not buffer.is_contiguous() for buffer in buffers):
        raise InputError(f"{kernel}: all tensors must be contiguous and on {device}")
    with torch.cuda.device(device):
        stream = torch.cuda.current_stream(device).cuda_stream
        _module().run(kernel, [(b.data_ptr(), b.nbytes) for b in buffers], integers, real, stream)


def _sort_workspace(values: Tensor) -> Tensor:
    with torch.cuda.device(values.device):
        size = _module().sort_workspace_bytes(values.shape[1], values.shape[0])
    return values.new_empty(max(size, 1), dtype=torch.uint8)


def _kind(name: str) -> int:
    return int(_core.PairValue.__members__[name].value)


def ranks(values: Tensor, method: str) -> Tensor:
    """Of each row of a matrix, as float64."""
    (count, n), device = values.shape, values.device
    out = values.new_empty(values.shape, dtype=torch.float64)
    for rows in chunks(count, n):
        # Adding zero turns -0 into 0, which a radix sort could otherwise tell apart.
        part = (values[rows].double() + 0.0).contiguous()
        places = torch.arange(n, device=device).repeat(len(part))
        starts = torch.arange(len(part) + 1, device=device) * n
        scratch = [torch.empty_like(part), torch.empty_like(places), _sort_workspace(part)]
        code = int(_core.RankMethod.__members__[method].value)
        _run("rank", [part, places, starts, *scratch, out[rows]], [n, len(part), code])
    return out


def nearest(
    base: Tensor,
    base_weights: Tensor,
    candidates: Tensor,
    weights: Tensor,
    ranks: Tensor,
    kind: str,
) -> tuple[Tensor, Tensor]:
    """Per candidate column and row: the mean pair value of its nearest rows, and the lowest one."""
    inputs = [t.contiguous() for t in (base.T, base_weights, candidates.T, weights, ranks)]
    means = torch.empty_like(inputs[2], memory_format=torch.contiguous_format)
    lowest = torch.empty_like(means, dtype=torch.int64)
    _run("nearest", [*inputs, means, lowest], [len(ranks), base.shape[1], len(means), _kind(kind)])
    return means, lowest


def project_sorted(
    rising: Tensor, counts: Tensor, kind: str, k: int, strength: float
) -> tuple[Tensor, Tensor]:
    rising = rising.contiguous()
    out, begins = torch.zeros_like(rising), torch.zeros_like(rising, dtype=torch.int32)
    integers = [rising.shape[1], len(rising), int(_core.Projected.__members__[kind].value), k]
    scratch = rising.new_empty(*rising.shape, 2)
    _run("project", [rising, counts, scratch, out, begins], integers, strength)
    return out, begins


def _soft_sizes(z: Tensor, kind: str) -> list[int]:
    return [z.numel() // z.shape[-1], z.shape[-1], _kind(kind), z.shape[-2]]


def soft(out: Tensor, z: Tensor, ranks: Tensor, beta: float, kind: str) -> None:
    _run("soft", [z.mT.contiguous(), ranks.contiguous(), out], _soft_sizes(z, kind), beta)
    out.masked_fill_(~z.isfinite().all((-2, -1), keepdim=True), torch.nan)


def soft_backward(
    out: Tensor, scale: Tensor, z: Tensor, ranks: Tensor, state: Tensor, beta: float, kind: str
) -> None:
    inputs = [t.contiguous() for t in (z.mT, ranks, state, scale)]
    by_columns = z.new_zeros(z.mT.shape)
    _run("soft_backward", [*inputs, by_columns], _soft_sizes(z, kind), beta)
    out.copy_(by_columns.mT)


def diversity(out: Tensor, x: Tensor, total: bool) -> None:
    rows = x.new_empty(len(x))
    _run("diversity", [x.contiguous(), rows], [*x.shape])
    out.copy_(rows.sum() if total else rows)


def diversity_backward(out: Tensor, x: Tensor, grad: Tensor) -> None:
    _run("diversity_backward", [x.contiguous(), grad.expand(len(x)).contiguous(), out], [*x.shape])


def column_sums(out: Tensor, values: Tensor) -> None:
    n, p = values.shape
    parts = out.new_empty(max(1, min(n // 32, _THREADS_WANTED // max(p, 1))), 3, p)
    wide = values.to(result_type(values)).contiguous()
    _run("column_sums", [wide, parts], [n, p, len(parts)])
    out.copy_(parts.sum(0))
