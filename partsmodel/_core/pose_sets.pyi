import numpy as np

from partsmodel._core.working_set import Dual

class PoseSets(Dual):
    steps: int
    def add(self, term: int, pose: np.ndarray, replace: bool) -> None: ...
