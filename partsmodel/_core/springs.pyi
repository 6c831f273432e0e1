import numpy as np

from partsmodel._core.edges import Edge

MAX_REACH: int
MAX_TYPES: int

class SpringShape:
    def __init__(
        self, anchors: np.ndarray, reach: np.ndarray, units: np.ndarray, pairing: np.ndarray
    ) -> None: ...

class Springs(Edge):
    def __init__(self, shape: SpringShape, rows: int, columns: int) -> None: ...
