"""Max-margin learning of tree-structured models. Nothing here knows about images."""

from partsmodel.learning.candidates import Candidates
from partsmodel.learning.compact_qp import CompactQP
from partsmodel.learning.decomposition import DualDecomposition
from partsmodel.learning.isvm import ISVM1, ISVM2
from partsmodel.learning.problems import DetectionProblem, RankingProblem

__all__ = [
    "ISVM1",
    "ISVM2",
    "Candidates",
    "CompactQP",
    "DetectionProblem",
    "DualDecomposition",
    "RankingProblem",
]
