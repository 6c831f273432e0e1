"""Made-up categories in clutter, to try the constellation model without any data."""

import numpy as np
from numpy.typing import NDArray
from PIL import Image, ImageDraw

SIZE = 256, 192
MARKS = 12  # in an object
CLUTTER = 30


def _marks(rng: np.random.Generator, count: int) -> np.ndarray:
    """Rows of x, y, radius, number of sides, rotation and grey."""
    return rng.uniform([-1, -1, 4, 3, 0, 0], [1, 1, 11, 8, 360, 1], (count, 6))


def toy_images(
    category: int | None, count: int, seed: int = 0
) -> tuple[list[NDArray[np.uint8]], np.ndarray]:
    """Grey images of random polygons, and the (count, 4) boxes x0, y0, x1, y1 of their objects.

    Each category number is one arrangement of polygons, drawn at a random place and scale with
    some jitter. Category None gives backgrounds, whose arrangements never recur.
    """
    rng = np.random.default_rng([seed, 0 if category is None else category + 1])
    images, boxes = [], []
    for _ in range(count):
        clutter = _marks(rng, CLUTTER)
        clutter[:, :2] = (clutter[:, :2] + 1) / 2 * SIZE
        marks = _marks(rng if category is None else np.random.default_rng(category), MARKS)
        zoom = rng.uniform(0.8, 1.25)
        reach = 50 * zoom
        centre = rng.uniform(reach, np.subtract(SIZE, reach))
        marks[:, :2] = centre + 0.8 * reach * marks[:, :2] + rng.normal(0, 1, (MARKS, 2))
        marks[:, 2] *= zoom
        outside = np.abs(clutter[:, :2] - centre).max(axis=1) > reach
        picture = Image.new("L", SIZE, 128)
        pen = ImageDraw.Draw(picture)
        for x, y, radius, sides, turn, grey in np.vstack([clutter[outside], marks]).tolist():
            pen.regular_polygon((x, y, radius), int(sides), turn, int(192 + 128 * grey) % 256)
        images.append(np.asarray(picture))
        boxes.append([*(centre - reach), *(centre + reach)])
    return images, np.array(boxes)
