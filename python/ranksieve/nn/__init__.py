"""torch modules and losses."""

from ranksieve._extras import require

require("torch")

from ranksieve.nn.dependence import DependencePenalty, SoftCodecLoss

__all__ = ["DependencePenalty", "SoftCodecLoss"]
