"""Simulated molecular traits, each with a start among the variants of `write_plink`."""

from dataclasses import dataclass
from os import PathLike
from pathlib import Path

import numpy as np

from ranksieve._types import Array, Floats, Indices
from ranksieve.simulate.files import SPACING
from ranksieve.simulate.genotypes import chromosomes_of
from ranksieve.simulate.people import People

#: In turn, for the genes. Those that are "" have no cause.
_EFFECTS = ("additive", "", "", "additive", "", "dominance", "", "", "spread", "")
_NEAREST, _LEAST_FREQUENCY = 20, 0.25


@dataclass(frozen=True)
class Expression:
    values: dict[str, Floats]
    #: Each gene's chromosome and start.
    starts: dict[str, tuple[int, int]]
    #: Each gene's effect or "", and the variant that has it.
    effects: Array
    causes: Indices

    def write_bed(self, path: str | PathLike[str]) -> None:
        """As tensorQTL takes it."""
        ids = (f"i{i}" for i in range(len(next(iter(self.values.values())))))
        lines = ["\t".join(["#chr", "start", "end", "gene_id", *ids])]
        for name, (chromosome, start) in self.starts.items():
            cells = (f"{value:.6g}" for value in self.values[name].tolist())
            lines.append("\t".join([f"{chromosome}\t{start - 1}\t{start}\t{name}", *cells]))
        Path(path).write_text("\n".join([*lines, ""]))


def simulate_expression(
    rng: np.random.Generator, people: People, calls: Array, n_genes: int, strength: float = 30
) -> Expression:
    """Of ten genes, two have an additive variant, one a dominance and one a spread variant.

    Such a variant is among the 41 nearest, and common. It adds about `strength` to a chi-square.
    """
    (n, p), chromosomes = calls.shape, chromosomes_of(calls.shape[1])
    firsts, ends = (np.searchsorted(chromosomes, chromosomes, side) for side in ("left", "right"))
    homes, effects = np.sort(rng.integers(p, size=n_genes)), np.resize(_EFFECTS, n_genes)
    values, starts, causes, size = {}, {}, [], np.sqrt(strength / n)
    for k, (home, effect) in enumerate(zip(homes.tolist(), effects, strict=True)):
        near = np.arange(max(home - _NEAREST, firsts[home]), min(home + _NEAREST + 1, ends[home]))
        minor = 0.5 - np.abs(calls[:, near].mean(axis=0) / 2 - 0.5)
        causes.append(rng.choice(near[minor >= min(_LEAST_FREQUENCY, minor.max())]))
        x = (copies := calls[:, causes[-1]]) - copies.mean()
        if effect == "dominance":
            het = (copies == 1) - np.mean(copies == 1)
            x = het - x * (x @ het) / (x @ x)
        x, noise = size * x / x.std(), rng.normal(size=n) * people.spread / people.spread.mean()
        own = noise * np.exp(0.85 * x) if effect == "spread" else noise + x * bool(effect)
        values[f"gene{k}"] = rng.normal() * people.mean + own
        starts[f"gene{k}"] = int(chromosomes[home]), int(home - firsts[home] + 1) * SPACING + 1
    return Expression(values, starts, effects, np.array(causes))
