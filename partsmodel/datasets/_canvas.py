"""A small antialiased painter. A shape is its signed distance, computed only near the shape."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike, NDArray

_MARGIN = 5  # room for a shape's shadow


@dataclass(frozen=True)
class Shape:
    """A region of the canvas, with the distance in pixels to the shape's edge (< 0 inside)."""

    window: tuple[slice, slice]
    x: np.ndarray  # (1, w)
    y: np.ndarray  # (h, 1)
    distance: np.ndarray  # (h, w)
    bulge: tuple[np.ndarray, np.ndarray]  # the surface normal's x and y

    def within(self, distance: np.ndarray) -> "Shape":
        """The part of the shape where `distance` is negative too."""
        return Shape(self.window, self.x, self.y, np.maximum(self.distance, distance), self.bulge)


class Canvas:
    """An RGB picture painted back to front, which remembers who owns each pixel."""

    def __init__(self, height: int, width: int, light: float) -> None:
        self.height, self.width, self.light = height, width, light
        self.pixels = np.zeros((3, height, width), np.float32)
        self.owner = np.zeros((height, width), np.uint8)
        self.x = np.arange(width, dtype=np.float32)[None]
        self.y = np.arange(height, dtype=np.float32)[:, None]

    def _near(
        self, low: ArrayLike, high: ArrayLike
    ) -> tuple[tuple[slice, slice], np.ndarray, np.ndarray]:
        columns, rows = (
            slice(max(0, int(a) - _MARGIN), max(0, int(b) + _MARGIN + 1))
            for a, b in zip(np.ravel(low).tolist(), np.ravel(high).tolist(), strict=True)
        )
        return (rows, columns), self.x[:, columns], self.y[rows]

    def capsule(self, start: np.ndarray, end: np.ndarray, first: float, last: float) -> Shape:
        """A rod with round ends, whose radius goes from `first` to `last`."""
        first, last = float(first), float(last)
        reach = max(first, last)
        window, x, y = self._near(np.minimum(start, end) - reach, np.maximum(start, end) + reach)
        (x0, y0), (dx, dy) = start.tolist(), (end - start).tolist()
        square = dx * dx + dy * dy + 1e-6
        along = ((x - x0) * (dx / square) + (y - y0) * (dy / square)).clip(0, 1)
        u, v, radius = x - x0 - along * dx, y - y0 - along * dy, first + along * (last - first)
        return Shape(window, x, y, np.sqrt(u * u + v * v) - radius, (u / radius, v / radius))

    def ellipse(self, centre: np.ndarray, across: float, down: float, tilt: float = 0.0) -> Shape:
        """An ellipse with these radii, turned clockwise by `tilt` radians."""
        across, down = float(across), float(down)
        window, x, y = self._near(centre - max(across, down), centre + max(across, down))
        u, v = _turned(x, y, centre, tilt)
        u, v = u / across, v / down
        distance = (np.sqrt(u * u + v * v) - 1) * min(across, down)
        return Shape(window, x, y, distance, (u, v))

    def box(self, centre: np.ndarray, across: float, down: float) -> Shape:
        """An upright rectangle with these half-sides."""
        half = np.array([across, down])
        window, x, y = self._near(centre - half, centre + half)
        u, v = x - float(centre[0]), y - float(centre[1])
        distance = np.maximum(np.abs(u) - float(across), np.abs(v) - float(down))
        return Shape(window, x, y, distance, (u / float(across), v / float(down)))

    def trunk(self, top: np.ndarray, tilt: float, profile: np.ndarray) -> Shape:
        """A solid that hangs from `top`. `profile` has rows of depth and half-width there."""
        reach = profile[:, 1].max() + abs(tilt) * profile[-1, 0]
        window, x, y = self._near(top - (reach, 0), np.add(top, (reach, profile[-1, 0])))
        u, v = _turned(x, y, top, tilt)
        depths = np.arange(int(profile[-1, 0]) * 4 + 2) / 4
        widths = np.interp(depths, *profile.T)
        foreshortening = 1 / np.hypot(1, np.gradient(widths, depths))
        row = (v * 4).astype(np.intp).clip(0, len(depths) - 1)
        half = widths.astype(np.float32)[row]
        distance = np.maximum((np.abs(u) - half) * foreshortening.astype(np.float32)[row], -v)
        return Shape(window, x, y, distance, (u / half, v / float(profile[-1, 0]) - 0.4))

    def paint(
        self,
        shape: Shape,
        colour: np.ndarray,
        *,
        relief: float = 1.0,
        shadow: float = 0.0,
        owner: int = 0,
        pattern: np.ndarray | None = None,
    ) -> None:
        """Lay a shape over the picture, lit as a rounded solid, darkening what lies around it."""
        cover = (0.5 - shape.distance).clip(0, 1)
        behind, front = 1 - cover, cover
        if shadow:
            behind *= 1 - shadow * (1 - shape.distance / _MARGIN).clip(0, 1) ** 2
        if relief:
            u, v = shape.bulge
            lit = 0.06 + (0.17 * self.light) * u - 0.1 * v - 0.24 * (u * u + v * v)
            front = front * (1 + relief * lit)
        if pattern is not None:
            front = front * pattern
        region = self.pixels[:, *shape.window]
        region *= behind
        region += front * colour.astype(np.float32)[:, None, None]
        if owner:
            self.owner[shape.window][cover > 0.5] = owner

    def soften(self) -> None:
        """Blur what has been painted, as if it were out of focus."""
        for view in self.pixels, self.pixels.swapaxes(1, 2):
            view[:, 1:-1] = (view[:, :-2] + view[:, 1:-1] + view[:, 2:]) * (1 / 3)

    def photograph(self, rng: np.random.Generator) -> NDArray[np.uint8]:
        """The picture as (H, W, 3) uint8, with a random exposure and sensor noise."""
        grain = (rng.random((self.height, self.width), np.float32) - 0.5) * rng.uniform(2, 8)
        exposed = self.pixels * (255 * rng.uniform(0.9, 1.08)) + grain
        return np.dstack(list(exposed.clip(0, 255).astype(np.uint8)))


def _turned(
    x: np.ndarray, y: np.ndarray, centre: np.ndarray, tilt: float
) -> tuple[np.ndarray, np.ndarray]:
    u, v = x - float(centre[0]), y - float(centre[1])
    cos, sin = float(np.cos(tilt)), float(np.sin(tilt))
    return u * cos + v * sin, v * cos - u * sin
