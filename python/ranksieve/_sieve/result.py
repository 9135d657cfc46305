"""What the sieve found."""

import html
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from ranksieve._checks import counted
from ranksieve._types import Floats, Indices
from ranksieve.io.result_tables import Logarithms, aligned_table
from ranksieve.plots.shapes import Shape, Surface, shapes_figure

_COLUMNS_DRAWN, _PAIRS_DRAWN = 24, 8


@dataclass(frozen=True, eq=False, repr=False)
class SieveResult:
    """The selected columns, and the terms that brought them in.

    Attributes
    ----------
    indices, names
        The selected columns, in order of entry.
    terms : list of tuple
        Each is one column's index, or the two of a pair.
    p_values, log_p_values : ndarray
        Each term's, given the terms before it. The first stops at 2.2e-308.
    shares : ndarray
        Of the response's variance that `given` leaves, what each term explains beyond those before.
    equivalents, equivalent_names : list of list
        For each selected column, its near copies. Any of them may be the true one.
    leaks : list of str
        Columns that all but equal the response.
    scores : ndarray, shape (p,)
        -log10 p of a selected column's first term. For the others it is rough, and given the model.
    stop_reason : {"not_significant", "max_features", "model_full", "perfect_fit"}
    n_samples, n_features
    """

    indices: Indices
    names: list[str]
    terms: list[tuple[int, ...]]
    log_p_values: Floats
    shares: Floats
    equivalents: list[list[int]]
    equivalent_names: list[list[str]]
    leaks: list[str]
    scores: Floats
    stop_reason: str
    n_samples: int
    n_features: int
    _classes: list[str] = field(default_factory=list)
    _scale: str = ""
    _shapes: list[Shape] = field(default_factory=list)
    _surfaces: list[Surface] = field(default_factory=list)

    @property
    def p_values(self) -> Floats:
        return Logarithms(self.log_p_values).probabilities()

    def records(self) -> list[dict[str, Any]]:
        """One plain dictionary per term."""
        place_of = {column: k for k, column in enumerate(self.indices.tolist())}
        return [
            {
                "term": " x ".join(self.names[place_of[c]] for c in term),
                "names": [self.names[place_of[c]] for c in term],
                "indices": list(term),
                "p_value": p,
                "share": share,
                "equivalents": [name for c in term for name in self.equivalent_names[place_of[c]]],
            }
            for term, p, share in zip(
                self.terms, self.p_values.tolist(), self.shares.tolist(), strict=True
            )
        ]

    def to_frame(self) -> Any:
        """A row for each term."""
        import pandas as pd

        keys = ["term", "names", "indices", "p_value", "share", "equivalents"]
        return pd.DataFrame(self.records(), columns=keys)

    def to_text(self) -> str:
        """An aligned table of the terms."""
        shown = [
            {"term": row["term"], "p_value": Logarithms(np.array(log_p))}
            | {key: row[key] for key in ("share", "equivalents")}
            for row, log_p in zip(self.records(), self.log_p_values, strict=True)
        ]
        return aligned_table(shown) if shown else "No feature was selected."

    def plot(self) -> Any:
        """A matplotlib figure: the fitted shape of the first 24 columns, on one scale, and a heat
        map of what each of the first 8 pairs adds."""
        drawn = self._shapes[:_COLUMNS_DRAWN], self._surfaces[:_PAIRS_DRAWN]
        return shapes_figure(*drawn, self._scale, self._classes)

    def _summary(self) -> str:
        features, samples = counted(self.n_features, "feature"), counted(self.n_samples, "sample")
        return f"{len(self.indices):,} of {features}, from {samples}"

    def __repr__(self) -> str:
        return f"{self._summary()}\n{self.to_text()}"

    def _repr_html_(self) -> str:
        frame = self.to_frame().drop(columns=["names", "indices"])
        shown = frame.assign(equivalents=frame["equivalents"].map(", ".join))
        return f"<p>{html.escape(self._summary())}</p>{shown.to_html(float_format='{:.3g}'.format)}"
