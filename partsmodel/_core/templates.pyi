import numpy as np

def pack(templates: np.ndarray) -> np.ndarray: ...
def respond(
    data: np.ndarray,
    offsets: np.ndarray,
    rows: int,
    stride: int,
    packed: np.ndarray,
    constants: np.ndarray,
    out: np.ndarray,
) -> None: ...
