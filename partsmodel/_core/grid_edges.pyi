from collections.abc import Sequence

import numpy as np

from partsmodel._core.edges import Edge

def distance_transform(
    scores: np.ndarray, wy: float, wx: float, best: np.ndarray, where: np.ndarray
) -> None: ...

class Spring(Edge):
    def __init__(self, rows: int, columns: int, anchor_y: int, anchor_x: int) -> None: ...

class BoxPotts(Edge):
    def __init__(self, rows: int, columns: int, box: Sequence[Sequence[int]]) -> None: ...
