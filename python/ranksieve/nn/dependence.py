"""difFOCI's objectives: features that explain a target, or say nothing of an attribute."""

from typing import Any

import torch
from torch import Tensor

from ranksieve.nn.batches import Gathering, check_ignore_index, taken_as_ordered, without_ignored
from ranksieve.ops._arguments import check_mask, result_type, warn_when_traced
from ranksieve.ops._problems import as_columns, check_problems, rows_of
from ranksieve.ops._soft_codec import pair_kind, soft_codec

_WIDEST_SEEN = 32


def _as_problems(features: Tensor, y: Tensor) -> Tensor:
    """(..., n, d) is a batch if y is (..., n). Otherwise each row is flattened."""
    rows = features.shape[:-1]
    if features.ndim > 2 and not (y.shape[: len(rows)] == rows and rows[-1] > 1):
        features = features.flatten(1)
    return features.to(result_type(features))


def _standardized(z: Tensor, mask: Tensor | None) -> Tensor:
    """One factor for all units: scaling each alone would blow up those that are nearly dead."""
    if mask is None:
        z, n = z - z.mean(-2, keepdim=True), z.new_full((), z.shape[-2])
    else:
        kept = mask[..., None]
        z, n = z.where(kept, 0), kept.sum(-2, keepdim=True).clamp(min=1)
        z = (z - z.sum(-2, keepdim=True) / n).where(kept, 0)
    return z * torch.rsqrt(z.square().sum((-2, -1), keepdim=True) / n + 1e-12)


class _SoftDependence(Gathering):
    ignore_index: int | None = -100

    def __init__(
        self,
        beta: float,
        estimator: str,
        y_type: str,
        standardize: bool,
        ignore_index: int | None,
        gather: Any,
    ) -> None:
        super().__init__(gather)
        pair_kind(beta, estimator, y_type)
        self.beta, self.estimator = beta, estimator
        self.y_type, self.standardize = y_type, standardize
        self.ignore_index = check_ignore_index(ignore_index)

    def _coefficient(
        self, z: Tensor, y: Tensor, given: Tensor | None, mask: Tensor | None, y_type: str
    ) -> Tensor:
        """The mean over problems and responses, to which a y that doesn't vary adds 0."""
        name = type(self).__name__
        if self._gathers():
            if mask is None:
                mask = z.new_ones(rows_of(z), dtype=torch.bool)
            check_mask(name, mask, z, rows_of(z))
            z, y, given, mask = self._gathered(z, y, given, mask)
        elif z.ndim <= 2:
            self._warn_if_alone()
        rows = rows_of(z)
        if rows and (rows[-1] < 2 or 0 in rows):
            return z.flatten()[:0].sum()
        check_problems(name, z, y, given, mask, takes_several=True)

        # Each response is a problem of its own, since it ignores its own rows.
        y = as_columns(y.detach(), rows).mT
        if mask is not None:
            mask = as_columns(mask, rows).mT.expand(y.shape)
        mask = without_ignored(y, mask, self.ignore_index)
        if y_type == "auto":
            y = taken_as_ordered(y, mask)
        z = as_columns(z, rows).unsqueeze(-3).expand(*y.shape, -1)
        if given is not None:
            given = as_columns(given, rows).unsqueeze(-3).expand(*y.shape, -1)
        if self.standardize:
            z = _standardized(z, mask)
        return soft_codec(
            z, y, given, self.beta, self.estimator, y_type=y_type, undefined=0.0, mask=mask
        ).mean()

    def extra_repr(self) -> str:
        return (
            f"beta={self.beta}, estimator={self.estimator!r}, y_type={self.y_type!r}, "
            f"standardize={self.standardize}"
        )


class SoftCodecLoss(_SoftDependence):
    """-T(y, features | given): minimise it to learn features that y is a function of.

    Call it as `loss(features, y)` (dF1), or with `given=sensitive` to reward only what the features
    add to the sensitive columns (dF3). `beta`, `estimator` and `y_type` are those of
    `ops.soft_codec`. `standardize` scales each batch's features to a total variance of 1.

    Features (..., n, d) with y (..., n) are separate problems; otherwise each row is flattened.
    Rows are left out where `mask` is False or y is `ignore_index`, if y holds whole numbers only.
    `gather=True` joins the rows of all processes.
    """

    def __init__(
        self,
        beta: float = 5.0,
        estimator: str = "expected",
        *,
        y_type: str = "auto",
        standardize: bool = False,
        ignore_index: int | None = -100,
        gather: Any = False,
    ) -> None:
        super().__init__(beta, estimator, y_type, standardize, ignore_index, gather)

    def forward(
        self,
        features: Tensor,
        y: Tensor,
        given: Tensor | None = None,
        *,
        mask: Tensor | None = None,
    ) -> Tensor:
        return -self._coefficient(_as_problems(features, y), y, given, mask, self.y_type)


class DependencePenalty(_SoftDependence):
    """T(groups, features | given): add it to a loss so that the features hide an attribute (dF2).

    Call it as `penalty(features, groups)`. With `y_type="auto"`, integer and boolean groups are
    nominal (ordered for the paper's estimator). Shrinking the features would lower T for free, so
    by default each batch's features are scaled to a total variance of 1. Its other options are
    those of `SoftCodecLoss`.

    It goes blind in wide features: neighbours there are set by everything else, so T can be near 0
    while a linear probe reads the groups perfectly. Use it on a narrow layer, and measure what is
    left with `metrics.leakage`.
    """

    def __init__(
        self,
        beta: float = 5.0,
        estimator: str = "expected",
        *,
        y_type: str = "auto",
        standardize: bool = True,
        ignore_index: int | None = -100,
        gather: Any = False,
    ) -> None:
        super().__init__(beta, estimator, y_type, standardize, ignore_index, gather)

    def forward(
        self,
        features: Tensor,
        groups: Tensor,
        given: Tensor | None = None,
        *,
        mask: Tensor | None = None,
    ) -> Tensor:
        z, y_type = _as_problems(features, groups), self.y_type
        if z.ndim > 1 and z.shape[-1] > _WIDEST_SEEN:
            warn_when_traced(
                f"DependencePenalty can read about 0 on more than {_WIDEST_SEEN} features that "
                "fully encode the groups; apply it to a narrow layer, and check with "
                "metrics.leakage"
            )
        if y_type == "auto" and self.estimator == "expected" and not groups.is_floating_point():
            y_type = "nominal"
        return self._coefficient(z, groups, given, mask, y_type)
