import numpy as np

def search(
    points: np.ndarray,
    unary: np.ndarray,
    absent: np.ndarray,
    template: np.ndarray,
    mean: np.ndarray,
    covariance: np.ndarray,
    dof: float,
    beam: int,
) -> tuple[np.ndarray, np.ndarray]: ...
