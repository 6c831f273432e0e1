"""A view: a grid of cells laid over an image at some scale and angle, perhaps mirrored.

Points are complex numbers, x + iy. In a view, the centres of the grid's places are whole numbers.
"""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass

import numpy as np

from partsmodel._core import cells
from partsmodel.errors import InputError
from partsmodel.features.maps import Features
from partsmodel.features.pyramid import Pyramid

OVERHANG = 2  # cells beyond the image's edge where a part may still lie

Box = tuple[Sequence[float], Sequence[float]]  # its low and high (x, y) corners


def as_complex(points: np.ndarray) -> np.ndarray:
    return points[..., 0] + 1j * points[..., 1]


def as_pairs(points: np.ndarray) -> np.ndarray:
    pairs = np.empty((*np.shape(points), 2), np.real(points).dtype)
    pairs[..., 0], pairs[..., 1] = np.real(points), np.imag(points)
    return pairs


def affine_maps(origin: np.ndarray, step: np.ndarray, mirrored: bool = False) -> np.ndarray:
    """The 2 x 3 matrices that take p to origin + step * p, with p mirrored first if asked."""
    columns = np.empty((*np.broadcast(origin, step).shape, 3), complex)
    columns[..., 0], columns[..., 1] = -step if mirrored else step, 1j * step
    columns[..., 2] = origin
    return columns.view(float).reshape(-1, 3, 2).swapaxes(1, 2).copy()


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

    def box(self, points: Iterable[complex], margin: float) -> Box:
        """The places round some image points. On so few, plain Python is quicker than NumPy."""
        places = [(point - self.origin) / self.step for point in points]
        xs = [-p.real if self.mirrored else p.real for p in places]
        ys = [p.imag for p in places]
        return (min(xs) - margin, min(ys) - margin), (max(xs) + margin, max(ys) + margin)

    def image_box(self, size: tuple[int, int]) -> Box:
        right, bottom = size[1] - 1, (size[0] - 1) * 1j
        return self.box((0, right, bottom, right + bottom), OVERHANG)

    def cropped(self, box: Box | np.ndarray) -> "View":
        """The same cells, with the grid covering this box."""
        left, top, right, bottom = (round(value) for corner in box for value in corner)
        origin = self.origin + self.step * complex(-left if self.mirrored else left, top)
        shape = max(bottom - top + 1, 1), max(right - left + 1, 1)
        return View(self.step, self.mirrored, complex(origin), shape)

    def around(self, points: np.ndarray, margin: float, size: tuple[int, int]) -> "View":
        """Cropped to these image points, with as much of the margin as lies in the image."""
        (lows, highs), (firsts, lasts) = self.box(points.tolist(), 0), self.image_box(size)
        low = [min(max(x - margin, end), x - 1) for x, end in zip(lows, firsts, strict=True)]
        high = [max(min(x + margin, end), x + 1) for x, end in zip(highs, lasts, strict=True)]
        return self.cropped((low, high))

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
