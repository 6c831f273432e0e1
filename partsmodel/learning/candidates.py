"""An example whose labels are listed, each with its feature vector."""

from collections.abc import Mapping, Sequence
from math import prod

import numpy as np
from numpy.typing import ArrayLike

from partsmodel._checks import as_float32, items, numbers
from partsmodel.errors import InputError
from partsmodel.inference.terms import Pairwise, Potts, Table, bind_terms, edge_terms
from partsmodel.inference.tree import Labels, tree_of


class Candidates:
    """The candidate labels of each part of one example.

    `features[a]` is (h_a, d_a), or (H, W, d_a) for labels on a grid. `edges[a, b]` is an (n, 2)
    list of valid pairs, which gives a Potts term, or any term from `partsmodel.inference`.
    The edges form a tree or a forest.

    A weight vector holds each part's d_a weights in order, then each edge's in sorted order.
    """

    def __init__(
        self,
        features: Sequence[ArrayLike],
        edges: Mapping[tuple[int, int], Pairwise | ArrayLike] | None = None,
    ) -> None:
        arrays = [
            as_float32(numbers(given, f"the features of part {part}", (2, 3)))
            for part, given in enumerate(items(features, "the features"))
        ]
        shapes = [array.shape[:-1] for array in arrays]
        self.sizes = [prod(shape) for shape in shapes]
        if 0 in self.sizes:
            raise InputError(f"part {self.sizes.index(0)} has no candidates")
        edges = {} if edges is None else edge_terms(edges)
        self.tree = tree_of(len(arrays), sorted(tree_of(len(arrays), edges).edges))
        terms, kernels = bind_terms({edge: edges[edge] for edge in self.tree.edges}, shapes, Potts)
        if any(isinstance(term, Table) for term in terms):
            raise InputError("a table of fixed scores cannot be learned: use PairFeatures")
        self.graph = self.tree.graph([_listed(array) for array in arrays], kernels)
        self.nonnegative: list[int] = []
        start = sum(array.shape[-1] for array in arrays)
        for term, kernel in zip(terms, kernels, strict=True):
            self.nonnegative += range(start, start + kernel.n_weights * term.nonnegative)
            start += kernel.n_weights

    def prepare(self, weights: np.ndarray) -> np.ndarray:
        return weights

    def score_labels(self, prepared: np.ndarray, out: np.ndarray) -> None:
        self.graph.score_labels(prepared, out)


def _listed(features: np.ndarray) -> Labels:
    places, length = prod(features.shape[:-1]), features.shape[-1]
    offsets = np.arange(places) * length
    return Labels(places, 1, int(length > 0), features.reshape(-1), offsets, (1, length, length))
