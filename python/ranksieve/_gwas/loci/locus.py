"""A locus, and the name that its tests earn it."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np

from ranksieve._gwas.scan.columns import FIELDS, TESTS
from ranksieve._types import Floats

#: An effect is named, beside the strongest, if its test is below this.
CLAIMED_BELOW = 1e-4
#: It stands for any change, so it names an effect only when no other test can.
_VAGUE = "shape"
EFFECTS = [name.removeprefix("p_") for name in TESTS]
#: No figure of the trait is given for fewer people, since results get published.
FEWEST_DESCRIBED = 5


@dataclass(frozen=True)
class Locus:
    """Its columns are those of the study's source. An older pickle has only the first five."""

    column: int
    log_p: float
    effect: str
    proxies: list[int] = field(default_factory=list)
    partner_of: int | None = None
    environment: str | None = None
    #: A lead's, by effect, given the same leads as `log_p`.
    log_p_of: dict[str, float] | None = None
    also: Sequence[str] = ()
    beta: float = math.nan
    standard_error: float = math.nan
    mode: str | None = None
    #: For 0, 1 and 2 copies: the count, then the trait's mean, deviation and five quantiles.
    by_genotype: Sequence[Sequence[float]] = ()
    flags: Sequence[str] = ()
    #: Columns with their posterior inclusion probability, and with their r squared.
    credible: Sequence[tuple[int, float]] = ()
    linked: Sequence[tuple[int, float]] = ()

    @classmethod
    def lead(cls, column: int, results: Floats, proxies: list[int]) -> "Locus":
        """From its row of the kernel's results."""
        log_p_of = {effect: float(results[FIELDS.index(f"p_{effect}")]) for effect in EFFECTS}
        tested = [effect for effect in EFFECTS if not math.isnan(log_p_of[effect])]
        tested.sort(key=log_p_of.__getitem__)
        claimed = [k for k in tested if k != _VAGUE and log_p_of[k] < math.log(CLAIMED_BELOW)]
        effect, *also = claimed or tested[:1]
        log_p = float(results[FIELDS.index("p_any")])
        return cls(column, log_p, effect, proxies, log_p_of=log_p_of, also=also)

    @property
    def is_lead(self) -> bool:
        return self.partner_of is None and self.environment is None


def strongest(log_p: Floats) -> int:
    """The first of those that are least, but for rounding."""
    return int(np.argmax(log_p <= log_p.min() * (1 - 1e-9)))
