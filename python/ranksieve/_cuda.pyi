"""The CUDA extension. Tensors are contiguous and on the stream's device; results are filled in."""

from collections.abc import Callable

from torch import Tensor

from ranksieve._core import PairValue, Projected, RankMethod

toolkit: str

class Stream:
    def __init__(self, handle: int, device: int, allocate: Callable[[int], int]) -> None: ...
    def rank(self, x: Tensor, method: RankMethod, out: Tensor, has_nan: Tensor) -> None:
        """Of each row of x, (rows, n). `has_nan` is (rows,)."""

    def project(
        self,
        x: Tensor,
        mask: Tensor | None,
        counts: Tensor | None,
        kind: Projected,
        k: int,
        strength: float,
        out: Tensor,
        pools: Tensor,
    ) -> None:
        """Of each row of x, (rows, n). `counts` sum the mask, and `pools` is (rows, 1 or 2, n)."""

    def nearest_rows(self, columns: Tensor, weights: Tensor, out: Tensor) -> None:
        """From (d, n) and (d,), to (n, k)."""

    def neighbor_losses(
        self,
        base: Tensor,
        base_weights: Tensor,
        candidates: Tensor,
        weights: Tensor,
        ranks: Tensor,
        is_nominal: Tensor,
        offsets: Tensor | None,
        k: int,
        out: Tensor,
    ) -> None:
        """From columns (d, n) and (p, n), with ranks and offsets (n, m), to (p, m)."""

    def soft_neighbors(
        self, z: Tensor, ranks: Tensor, beta: float, value: PairValue, state: Tensor
    ) -> None:
        """From (problems, n, d) and (problems, n), to (problems, 3, n)."""

    def soft_neighbors_backward(
        self,
        z: Tensor,
        ranks: Tensor,
        beta: float,
        value: PairValue,
        state: Tensor,
        scale: Tensor,
        out: Tensor,
    ) -> None:
        """`scale` has the shape of the ranks, and `out` that of z."""

    def diversity(self, x: Tensor, out: Tensor) -> None:
        """From (n, d) to (n,)."""

    def diversity_backward(self, x: Tensor, grad: Tensor, out: Tensor) -> None:
        """`out` has the shape and type of x."""

    def column_sums(self, values: Tensor, out: Tensor) -> None:
        """From (n, p) to (3, p)."""
