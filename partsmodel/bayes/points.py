"""An image as a set of described interest points."""

import os
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import TypeVar

import numpy as np
from PIL import Image

from partsmodel._threads import ordered_map
from partsmodel.datasets.images import ImageSource, load_image
from partsmodel.errors import InputError
from partsmodel.features.gradients import HOG_CHANNELS, hog
from partsmodel.features.regions import find_regions

WIDTH = 256  # every image is brought to this width, in grey
MAX_HEIGHT = 4 * WIDTH
MAX_POINTS = 300
CELLS, CELL_SIZE = 4, 8  # of a patch's HOG
DESCRIPTOR_SIZE = CELLS**2 * HOG_CHANNELS


@dataclass(frozen=True, eq=False)
class Points:
    """What `describe` finds. It stands for its image wherever one is asked for, except to draw."""

    places: np.ndarray  # (n, 3): x, y and the log of the side, in units of the image's width
    descriptors: np.ndarray  # (n, DESCRIPTOR_SIZE)
    unit: float  # that width in pixels
    area: float  # the image's, in those units

    def windows(self, rows: np.ndarray) -> np.ndarray:
        """x, y and side in pixels, of these points."""
        x, y, log_side = self.places[rows].T * [[self.unit], [self.unit], [1]]
        return np.column_stack([x - 0.5, y - 0.5, np.exp(log_side) * self.unit])


Source = ImageSource | Points
T = TypeVar("T")


def describe(image: Source) -> Points:
    """The interest points of a file or array, each with the HOG of its patch."""
    if isinstance(image, Points):
        return image
    picture = Image.fromarray(load_image(image)).convert("L")
    unit = max(picture.width, picture.height * WIDTH / MAX_HEIGHT)
    size = np.maximum(np.round(np.multiply(picture.size, WIDTH / unit)), 1)
    small = picture.resize((int(size[0]), int(size[1])), Image.Resampling.BICUBIC)
    windows, patches = find_regions(np.asarray(small), MAX_POINTS, CELLS * CELL_SIZE)
    centres = (windows[:, :2] + 0.5) / size * picture.size / unit
    descriptors = np.array([hog(patch, CELL_SIZE) for patch in patches], np.float32)
    return Points(
        np.column_stack([centres, np.log(windows[:, 2] / WIDTH)]),
        descriptors.reshape(-1, DESCRIPTOR_SIZE),
        float(unit),
        picture.width * picture.height / unit**2,
    )


def listed(images: Iterable[T], role: str) -> Iterable[T]:
    """Refuse one image where several are due: a path or an array would iterate too."""
    single = (
        isinstance(images, np.ndarray)
        and images.dtype.kind in "buif"
        and (images.ndim < 3 or (images.ndim == 3 and images.shape[2] <= 4))
    )
    if single or isinstance(images, str | os.PathLike) or not isinstance(images, Iterable):
        raise InputError(f"{role} must be a list of images, not one {type(images).__name__}")
    return images


def with_points(images: Iterable[Source], role: str, n_jobs: int | None) -> list[Points]:
    """The described images, less the blank ones, which teach nothing."""
    described: Iterator[Points] = ordered_map(describe, listed(images, role), n_jobs)
    found = [points for points in described if len(points.places)]
    if not found:
        raise InputError(f"{role} must hold at least one image that is not blank")
    return found
