"""Groups of correlated columns, and the decorrelated inputs that stand for them."""

from dataclasses import dataclass

import numpy as np
import torch
from scipy import sparse
from scipy.cluster.hierarchy import fcluster, linkage
from scipy.sparse.csgraph import connected_components
from scipy.spatial.distance import squareform
from torch import Tensor

from ranksieve._checks import warn
from ranksieve._types import Floats, Indices
from ranksieve.selectors.correlation import excess_overlap, whitening_if_possible

_CUT = 0.7
# The most columns whose correlations are held at once.
_TILE = 3000
_NEGLIGIBLE_VARIANCE = 1e-6


def members_of(labels: Indices) -> list[Indices]:
    """The places of each label, in the labels' order."""
    order = np.argsort(labels, kind="stable")
    return np.split(order, np.flatnonzero(np.diff(labels[order])) + 1)


def correlated_groups(x: Tensor) -> Indices:
    """Each standardised column's group, as its first column: average linkage, cut at |r| = 0.7.

    No such group spans two components of the graph of |r| >= 0.7, so each is clustered alone. One
    that is wider than a tile is cut into runs of columns first.
    """
    firsts = np.arange(x.shape[1])
    for component in members_of(_components(x)):
        for run in np.array_split(component, -(-len(component) // _TILE)):
            if len(run) > 1:
                distances = (1 - _correlations(x[:, run], x[:, run])).clip(0)
                tree = linkage(squareform(distances, checks=False), "average")
                for group in members_of(fcluster(tree, 1 - _CUT, "distance")):
                    firsts[run[group]] = run[group[0]]
    return firsts


def _correlations(left: Tensor, right: Tensor) -> Floats:
    return (left.T @ right).abs_().div_(len(left) - 1).numpy()


def _components(x: Tensor) -> Indices:
    p = x.shape[1]
    labels = np.arange(p)
    for i in range(0, p, _TILE):
        for j in range(i, p, _TILE):
            close = _correlations(x[:, i : i + _TILE], x[:, j : j + _TILE]) >= _CUT
            rows, columns = np.nonzero(close)
            edges = np.ones(len(rows), bool), (labels[i + rows], labels[j + columns])
            labels = connected_components(sparse.coo_array(edges, (p, p)), False)[1][labels]
    return labels


@dataclass(frozen=True)
class GroupBasis:
    """Each group's principal components, with variance 1, whitened across groups if possible.

    With more rows than columns a group keeps all its components, and otherwise its first.
    """

    #: (columns, components).
    loadings: sparse.csc_array
    #: The components of each group.
    spans: list[Indices]
    whitening: Floats | None
    inputs: Tensor

    @classmethod
    def of(cls, x: Tensor, groups: list[Indices]) -> "GroupBasis":
        (n, p), blocks, parts = x.shape, [], []
        for columns in groups:
            left, sizes, axes = torch.linalg.svd(x[:, columns].double(), full_matrices=False)
            count = int((sizes**2 > _NEGLIGIBLE_VARIANCE * (n - 1)).sum()) if n > p else 1
            parts.append((left[:, :count] * (n - 1) ** 0.5).float())
            blocks.append((axes[:count].T * (n - 1) ** 0.5 / sizes[:count]).numpy())
        components = torch.cat(parts, 1)
        owners = np.repeat(np.arange(len(groups)), [part.shape[1] for part in parts])
        loadings = sparse.csr_array(sparse.block_diag(blocks))[np.argsort(np.concatenate(groups))]
        whitening = whitening_if_possible(components)
        # Whitening first components doesn't stop what they miss from leaking to other groups.
        if (whitening is None or len(owners) < p >= n) and (overlap := excess_overlap(components)):
            cause = "some are linear in others" if n > p else "there are no more rows than columns"
            warn(
                "the groups are still too correlated for the FDR guarantee (a group's squared "
                f"correlations sum to {overlap:.2f} beyond chance), and {cause}; remove columns"
            )
        return cls(
            loadings.tocsc(),
            members_of(owners),
            None if whitening is None else whitening.double().numpy(),
            components if whitening is None else components @ whitening,
        )

    def on_components(self, gradients: Floats) -> Floats:
        return gradients if self.whitening is None else gradients @ self.whitening

    def on_columns(self, gradients: Floats) -> Floats:
        flat = self.on_components(gradients).reshape(-1, gradients.shape[-1])
        return np.reshape((self.loadings @ flat.T).T, (*gradients.shape[:-1], -1))

    def mirrors(self, gradients: Floats) -> Floats:
        """From (splits, 2, outputs, inputs): the halves' inner product within each group.

        It is taken in the metric of the noise, so that it is symmetric and alike for null groups.
        """
        first, second = self.on_components(gradients).swapaxes(0, 1)
        found = []
        for span in self.spans:
            rows = np.eye(len(span)) if self.whitening is None else self.whitening[span]
            weighted = first[..., span] @ np.linalg.inv(rows @ rows.T)
            found.append((weighted * second[..., span]).sum((1, 2)) / len(span) ** 0.5)
        return np.transpose(found)
