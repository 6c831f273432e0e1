import numpy as np

class Templates:
    ceiling: float
    def __init__(
        self, templates: np.ndarray, constants: np.ndarray, ceiling: float = 0
    ) -> None: ...
    def respond(
        self, data: np.ndarray, offsets: np.ndarray, stride: int, out: np.ndarray
    ) -> None: ...
