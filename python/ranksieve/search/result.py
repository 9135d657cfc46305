"""What a FOCI search found."""

from dataclasses import dataclass, field
from typing import Any

from ranksieve._types import Floats, Indices
from ranksieve.columns.source import Loci
from ranksieve.reporting.figures import new_figure
from ranksieve.reporting.plots import draw_manhattan, draw_path

RECORD_KEYS = ("name", "index", "score", "gain", "p_value", "equivalents")

STOP_REASONS = {
    "no_gain": "no other column raises the score",
    "not_significant": "the next step does no better than chance",
    "perfect_fit": "the fit is perfect",
    "max_features": "the most features allowed were selected",
    "exhausted": "no usable column is left",
}


@dataclass(frozen=True, eq=False)
class FOCIResult:
    """The selected features, in order of selection.

    Attributes
    ----------
    indices, names
        The selected columns. Unnamed columns are called x0, x1, ...
    scores, gains
        T(y, given + selected) after each step, and its rise.
    p_values
        Each step's permutation p-value; None without `alpha`.
    equivalents, equivalent_names
        Per step, the other columns that scored as well as the one selected.
    marginal_scores
        The first step's score for every column; NaN for the skipped ones.
    stop_reason
        "no_gain", "not_significant", "perfect_fit", "max_features" or "exhausted".
    n_samples, n_features
        The rows used, and the candidate columns.
    n_dropped, n_skipped, n_filled
        Rows left out for missing values, constant or empty columns, and values filled by a draw.
    """

    indices: Indices
    names: list[str]
    scores: Floats
    gains: Floats
    p_values: Floats | None
    equivalents: list[list[int]]
    stop_reason: str
    equivalent_names: list[list[str]] = field(repr=False)
    marginal_scores: Floats = field(repr=False)
    n_samples: int
    n_features: int
    n_dropped: int
    n_skipped: int
    n_filled: int
    loci: Loci | None = field(default=None, repr=False)

    def records(self) -> list[dict[str, Any]]:
        """One plain dictionary per step."""
        return [
            {
                "name": self.names[step],
                "index": int(self.indices[step]),
                "score": float(self.scores[step]),
                "gain": float(self.gains[step]),
                "p_value": None if self.p_values is None else float(self.p_values[step]),
                "equivalents": self.equivalent_names[step],
            }
            for step in range(len(self.indices))
        ]

    def to_frame(self) -> Any:
        """The steps as a pandas DataFrame, numbered from 1."""
        import pandas as pd

        steps = pd.RangeIndex(1, len(self.indices) + 1, name="step")
        frame = pd.DataFrame(self.records(), index=steps, columns=RECORD_KEYS)
        if self.loci is None:
            return frame
        loci = self.loci[self.indices]
        return frame.assign(chromosome=loci.chromosomes, position=loci.positions)

    def plot(self) -> Any:
        """A matplotlib figure of the score path, beside a Manhattan plot of the marginal scores."""
        figure, ((path, manhattan),) = new_figure(1, 2, (13, 4.2), width_ratios=(1, 2.4))
        draw_path(path, self.names, self.scores, self.p_values)
        draw_manhattan(
            manhattan, self.marginal_scores, self.indices.tolist(), self.names, self.loci
        )
        manhattan.set(title="Each column at the first step, with those selected in red", ylabel="T")
        return figure

    def _repr_html_(self) -> str:
        frame = self.to_frame()
        frame["equivalents"] = frame["equivalents"].map(", ".join)
        shown = frame.drop(columns="p_value") if self.p_values is None else frame
        return (
            f"{shown.to_html()}<p>{self.n_samples:,} samples, {self.n_features:,} features. "
            f"Stopped: {STOP_REASONS[self.stop_reason]}.</p>"
        )
