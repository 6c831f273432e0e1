"""A view: a grid of cells laid over an image at some scale and angle, perhaps mirrored.

Points are complex numbers, x + iy. In a view, the centres of the grid's places are whole numbers.
"""

from dataclasses import dataclass, replace

import numpy as np

from partsmodel._core import cells
from partsmodel.errors import InputError
from partsmodel.features.maps import Features
from partsmodel.features.pyramid import Pyramid

OVERHANG = 2  # cells beyond the image's edge where a part may still lie


def as_complex(points: np.ndarray) -> np.ndarray:
    return points[..., 0] + 1j * points[..., 1]


def as_pairs(points: np.ndarray) -> np.ndarray:
    return np.stack([points.real, points.imag], axis=-1)


def affine_maps(origin: np.ndarray, step: np.ndarray, mirrored: bool = False) -> np.ndarray:
    """The 2 x 3 matrices that take p to origin + step * p, with p mirrored first if asked."""
    columns = np.stack(np.broadcast_arrays(-step if mirrored else step, 1j * step, origin), -1)
    return np.stack([columns.real, columns.imag], -2).reshape(-1, 2, 3)


@dataclass(frozen=True)
class View:
    step: complex  # one cell along the grid's x, in the image's pixels
    mirrored: bool = False
    origin: complex = 0  # the image point at place (0, 0)
    shape: tuple[int, int] = (1, 1)  # rows and columns of places

    def to_image(self, places: np.ndarray) -> np.ndarray:
        return self.origin + self.step * (-np.conj(places) if self.mirrored else places)

    def to_places(self, points: np.ndarray) -> np.ndarray:
        places = (points - self.origin) / self.step
        return -np.conj(places) if self.mirrored else places

    def box(self, points: np.ndarray, margin: float) -> np.ndarray:
        """The low and high (x, y) corners of the places round some image points."""
        places = as_pairs(self.to_places(points))
        return np.array([places.min(0) - margin, places.max(0) + margin])

    def image_box(self, size: tuple[int, int]) -> np.ndarray:
        height, width = size
        return self.box(
            np.array([0, width - 1]).repeat(2) + np.tile([0, (height - 1) * 1j], 2), OVERHANG
        )

    def cropped(self, box: np.ndarray) -> "View":
        """The same cells, with the grid covering this box."""
        low, high = np.rint(box).astype(int)
        columns, rows = np.maximum(high - low + 1, 1).tolist()
        return replace(self, origin=complex(self.to_image(as_complex(low))), shape=(rows, columns))

    def around(self, points: np.ndarray, margin: float, size: tuple[int, int]) -> "View":
        """Cropped to these image points, with as much of the margin as lies in the image."""
        wanted, least, image = self.box(points, margin), self.box(points, 1), self.image_box(size)
        low = np.minimum(np.maximum(wanted[0], image[0]), least[0])
        high = np.maximum(np.minimum(wanted[1], image[1]), least[1])
        return self.cropped(np.array([low, high]))

    def places(self, border: int = 0) -> np.ndarray:
        rows, columns = (np.arange(-border, side + border) for side in self.shape)
        return columns + 1j * rows[:, None]

    def features(self, pyramid: Pyramid, extract: Features, border: int) -> np.ndarray:
        """The feature map, `border` cells wider each way than the grid of places.

        Cells outside the image are 0 but for one more channel, which marks them.
        """
        stride = extract.stride
        rows, columns = (side + 2 * border for side in self.shape)
        first = self._affine(-border, 1)
        picture = pyramid.views(
            self._affine(0.5 / stride - 0.5 - border, 1 / stride)[None],
            (rows * stride, columns * stride),
        )
        given = np.ascontiguousarray(extract(picture[0]), np.float32)
        if given.ndim != 3 or given.shape[:2] != (rows, columns) or not given.size:
            raise InputError(
                f"features with stride {stride} must turn a {rows * stride} x {columns * stride} "
                f"image into ({rows}, {columns}, channels), not {given.shape}"
            )
        out = np.empty((rows, columns, given.shape[2] + 1), np.float32)
        cells.mark_outside(given, first, pyramid.height, pyramid.width, 0.5, out)
        return out

    def _affine(self, start: float, spacing: float) -> np.ndarray:
        """The 2 x 3 map into the image, from a grid that starts at the place (start, start)."""
        across = (-1 if self.mirrored else 1) * self.step
        down = 1j * self.step
        columns = [across * spacing, down * spacing, self.origin + (across + down) * start]
        return np.array([[c.real for c in columns], [c.imag for c in columns]])
