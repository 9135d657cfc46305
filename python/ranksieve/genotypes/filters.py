"""Which variants are tested."""

from dataclasses import dataclass

from ranksieve import _core
from ranksieve._checks import check_number
from ranksieve._types import Indices

Verdict = _core.Verdict


@dataclass(frozen=True)
class Filters:
    maf: float = 0
    mac: float = 0
    max_missing: float = 1
    min_hwe: float = 0

    @classmethod
    def checked(
        cls,
        maf: float | None,
        mac: float | None,
        max_missing: float | None,
        min_hwe: float | None = None,
    ) -> "Filters":
        return cls(
            check_number("maf", 0 if maf is None else maf, at_least=0, at_most=0.5),
            check_number("mac", 0 if mac is None else mac, at_least=0),
            check_number(
                "max_missing", 1 if max_missing is None else max_missing, at_least=0, at_most=1
            ),
            check_number("min_hwe", 0 if min_hwe is None else min_hwe, at_least=0, below=1),
        )

    def describe(self, verdicts: Indices) -> str:
        """The variants that were left out, from the count of each verdict."""
        limits = [f"count below {self.mac:g}"] * bool(self.mac)
        limits += [f"frequency below {self.maf:g}"] * bool(self.maf)
        reasons = {
            Verdict.too_many_missing: f"missing in more than {100 * self.max_missing:g}% of people",
            Verdict.too_rare: f"with a minor allele {' or '.join(limits)}",
            Verdict.out_of_equilibrium: f"with a Hardy-Weinberg p below {self.min_hwe:g}",
            Verdict.constant: "constant",
            Verdict.collinear: "collinear with the covariates",
        }
        return ", ".join(
            f"{verdicts[k.value]:,} {v}" for k, v in reasons.items() if verdicts[k.value]
        )
