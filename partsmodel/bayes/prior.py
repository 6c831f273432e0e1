"""What is known before a category is seen: clutter, and how parts vary."""

from dataclasses import dataclass, fields
from typing import Any, NamedTuple

import numpy as np

from partsmodel._files import StrPath
from partsmodel.bayes.points import DESCRIPTOR_SIZE, Points
from partsmodel.bayes.storage import Layout, read_arrays, write_arrays

PRIOR_LAYOUT: Layout = {
    "centre": (DESCRIPTOR_SIZE,),
    "axes": (DESCRIPTOR_SIZE, "axes"),
    "spreads": ("dim",),
    "density": (),
    "shape_variance": (3,),
    "shape_count": (),
    "presence": (2,),
    "mean": ("dim",),
    "weight": (),
    "dof": (),
    "scatter": ("dim", "dim"),
    "sizes": ("backgrounds",),
    "places": ("points", 3),
    "projections": ("points", "axes"),
}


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

    def arrays(self) -> dict[str, Any]:
        places, projections = zip(*self.backgrounds, strict=True)
        return {
            **{name: value for name, value in vars(self).items() if name in PRIOR_LAYOUT},
            **self.appearance._asdict(),
            "sizes": list(map(len, places)),
            "places": np.vstack(places),
            "projections": np.vstack(projections),
        }

    @classmethod
    def from_arrays(cls, arrays: dict[str, Any]) -> "Prior":
        ends = np.cumsum(arrays["sizes"][:-1], dtype=int)
        images = (np.split(arrays[name], ends) for name in ("places", "projections"))
        return cls(
            **{field.name: arrays[field.name] for field in fields(cls) if field.name in arrays},
            appearance=Belief(*(arrays[name] for name in Belief._fields)),
            backgrounds=list(zip(*images, strict=True)),
        )

    def save(self, path: StrPath) -> None:
        write_arrays(path, self.arrays())

    @classmethod
    def load(cls, path: StrPath) -> "Prior":
        """Read a saved prior, or the prior of a saved constellation."""
        return cls.from_arrays(read_arrays(path, "prior", PRIOR_LAYOUT))

    def project(self, image: Points) -> np.ndarray:
        return (image.descriptors - self.centre) @ self.axes

    @property
    def whitener(self) -> np.ndarray:
        """From projections to the coefficients that make clutter a standard Gaussian."""
        return np.eye(self.axes.shape[1], len(self.spreads)) / self.spreads

    def coefficients(self, image: Points) -> np.ndarray:
        return self.project(image)[:, : len(self.spreads)] / self.spreads
