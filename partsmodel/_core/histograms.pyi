from collections.abc import Sequence
from enum import IntEnum

import numpy as np

class Term(IntEnum):
    L1 = 0
    CHI2 = 1
    INTERSECTION = 2

def sum_over_bins(term: Term, x: np.ndarray, y: np.ndarray, out: np.ndarray) -> None: ...
def number_bins(points: np.ndarray, origin: np.ndarray, side: float, out: np.ndarray) -> int: ...
def add_sparse_intersections(
    x: Sequence[np.ndarray], y: Sequence[np.ndarray], weight: float, out: np.ndarray
) -> None: ...
