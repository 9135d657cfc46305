"""difFOCI's objectives: features that explain a target, or say nothing of an attribute."""

import torch
from torch import Tensor, nn

from ranksieve.ops._arguments import result_type
from ranksieve.ops._soft_codec import pair_kind, soft_codec


class _SoftDependence(nn.Module):
    def __init__(self, beta: float, estimator: str, y_type: str, standardize: bool) -> None:
        super().__init__()
        pair_kind(beta, estimator, y_type)
        self.beta, self.estimator = beta, estimator
        self.y_type, self.standardize = y_type, standardize

    def _coefficient(
        self, features: Tensor, y: Tensor, given: Tensor | None, y_type: str
    ) -> Tensor:
        """0, with a zero gradient, for a batch in which y doesn't vary."""
        z = (features.flatten(1) if features.ndim > 2 else features).to(result_type(features))
        if z.ndim > 0 and z.shape[0] < 2:
            return z.sum() * 0
        if self.standardize:
            # One factor for all units: scaling each alone would blow up those that are nearly dead.
            z = z - z.mean(0)
            z = z * torch.rsqrt(z.square().sum() / z.shape[0] + 1e-12)
        return soft_codec(z, y, given, self.beta, self.estimator, y_type=y_type, undefined=0.0)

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
    """

    def __init__(
        self,
        beta: float = 5.0,
        estimator: str = "expected",
        *,
        y_type: str = "auto",
        standardize: bool = False,
    ) -> None:
        super().__init__(beta, estimator, y_type, standardize)

    def forward(self, features: Tensor, y: Tensor, given: Tensor | None = None) -> Tensor:
        return -self._coefficient(features, y, given, self.y_type)


class DependencePenalty(_SoftDependence):
    """T(groups, features | given): add it to a loss so that the features hide an attribute (dF2).

    Call it as `penalty(features, groups)`. With `y_type="auto"`, integer and boolean groups are
    nominal (ordered for the paper's estimator). Shrinking the features would lower T for free, so
    by default each batch's features are scaled to a total variance of 1.
    """

    def __init__(
        self,
        beta: float = 5.0,
        estimator: str = "expected",
        *,
        y_type: str = "auto",
        standardize: bool = True,
    ) -> None:
        super().__init__(beta, estimator, y_type, standardize)

    def forward(self, features: Tensor, groups: Tensor, given: Tensor | None = None) -> Tensor:
        y_type = self.y_type
        if y_type == "auto" and self.estimator == "expected" and not groups.is_floating_point():
            y_type = "nominal"
        return self._coefficient(features, groups, given, y_type)
