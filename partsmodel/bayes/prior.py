"""What is known before a category is seen: clutter, and how parts vary."""

from dataclasses import dataclass

import numpy as np


@dataclass(frozen=True, eq=False)
class Prior:
    centre: np.ndarray
    basis: np.ndarray
    density: float
    appearance_mean: np.ndarray
    appearance_count: float
    appearance_strength: float
    appearance_covariance: np.ndarray
    shape_variance: np.ndarray
    shape_count: float
    shape_strength: float
    presence: np.ndarray

    def coefficients(self, descriptors: np.ndarray) -> np.ndarray:
        return ((descriptors - self.centre) @ self.basis).astype(float)
