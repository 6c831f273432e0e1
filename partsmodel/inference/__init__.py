"""Exact inference on trees of parts."""

from partsmodel.inference.exact import distance_transform, max_marginals, tree_map
from partsmodel.inference.terms import BoxPotts, PairFeatures, Potts, Spring

__all__ = [
    "BoxPotts",
    "PairFeatures",
    "Potts",
    "Spring",
    "distance_transform",
    "max_marginals",
    "tree_map",
]
