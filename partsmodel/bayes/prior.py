"""What is known before a category is seen: clutter, and how parts vary."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from partsmodel.bayes.points import Points


class Belief(NamedTuple):
    """The arguments of a `NormalWishart`."""

    mean: np.ndarray
    weight: float  # its `count`
    dof: float
    scatter: np.ndarray


@dataclass(frozen=True, eq=False, repr=False)
class Prior:
    """Made by `learn_prior`."""

    centre: np.ndarray  # the mean descriptor of clutter
    axes: np.ndarray  # (descriptor, axes): its principal axes, more than a part's appearance uses
    spreads: np.ndarray  # its standard deviation along the axes that are used
    density: float  # clutter points in a window's area and a unit of log size
    backgrounds: list[tuple[np.ndarray, np.ndarray]]  # some images' places and projections
    appearance: Belief
    shape_variance: np.ndarray  # of a part's x, y and log size
    shape_count: float
    presence: np.ndarray  # pseudo-counts of missing and found

    def __repr__(self) -> str:
        return f"Prior({len(self.spreads)} coefficients, {len(self.backgrounds)} backgrounds)"

    def project(self, image: Points) -> np.ndarray:
        return (image.descriptors - self.centre) @ self.axes

    @property
    def whitener(self) -> np.ndarray:
        """From projections to the coefficients that make clutter a standard Gaussian."""
        return np.eye(self.axes.shape[1], len(self.spreads)) / self.spreads

    def coefficients(self, image: Points) -> np.ndarray:
        return self.project(image)[:, : len(self.spreads)] / self.spreads
