import numpy as np

from partsmodel._core.working_set import Dual

class Decomposition(Dual):
    penalty: float
    step: float
    rounds: int
    first_rounds: int
    steps: int
    refresh: float
    disagreement: float
    movement: float
    def add(self, term: int, labels: np.ndarray, patience: int) -> None: ...
