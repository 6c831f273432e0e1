"""Poses drawn over their images, with Pillow alone."""

from collections.abc import Sequence
from colorsys import hsv_to_rgb
from pathlib import Path

import numpy as np
from numpy.typing import NDArray
from PIL import Image, ImageDraw, ImageOps

from partsmodel._checks import whole
from partsmodel._files import StrPath, atomic_path
from partsmodel.datasets.images import load_image
from partsmodel.datasets.poses import Poses
from partsmodel.errors import InputError

Colour = tuple[int, int, int]

JPEG_SUFFIXES = (".jpg", ".jpeg")
_OUTLINE, _TRUTH = (16, 16, 16), (255, 255, 255)
_LAYER_PIXELS = 2_000_000  # Pillow does not smooth edges, so a pose is drawn larger, up to this


def keypoint_colours(count: int) -> list[Colour]:
    """A colour for each keypoint, with neighbours in the list far apart in hue."""
    shades = (hsv_to_rgb(number * 0.382 % 1, 0.7, 255) for number in range(count))
    return [(round(red), round(green), round(blue)) for red, green, blue in shades]


def draw_poses(
    poses: Poses, index: int = 0, *, truth: Poses | None = None, max_side: int | None = None
) -> NDArray[np.uint8]:
    """Image `index` of `poses` with its poses over it, as (H, W, 3) RGB.

    A visible keypoint is a disc. An occluded one is a ring, and its limbs are dashed. The poses
    that `truth` has in the same image go underneath, thin and white. An image with a side longer
    than `max_side` is shrunk to fit.
    """
    whole(index, "index", 0, len(poses.images) - 1)
    picture = Image.fromarray(load_image(poses.images[index]))
    size = np.array(picture.size)
    if max_side is not None:
        picture.thumbnail((whole(max_side, "max_side", 1), max_side))
    zoom, picture = picture.size / size, picture.convert("RGB")

    def draw(some: Poses, colours: list[Colour], thickness: float) -> None:
        for row in np.flatnonzero(some.image_index == index)[::-1]:  # the best goes on top
            points = (some.keypoints[row] + 0.5) * zoom
            _draw_pose(picture, points, some.visible[row], some.skeleton.edges, colours, thickness)

    if truth is not None:
        draw(truth, [_TRUTH] * len(truth.skeleton.names), 0.6)
    draw(poses, keypoint_colours(len(poses.skeleton.names)), 1)
    return np.array(picture)


def _draw_pose(
    picture: Image.Image,
    points: np.ndarray,
    visible: np.ndarray,
    limbs: Sequence[tuple[int, int]],
    colours: list[Colour],
    thickness: float,
) -> None:
    """`points` are measured from the picture's top left corner."""
    known = np.flatnonzero(~np.isnan(points[:, 0]))
    if not len(known):
        return
    side = max(picture.size)
    extent = np.ptp(points[known], axis=0).max()
    width = thickness * max(np.clip(extent / 70, side / 400, side / 120), 1.5)
    low = np.floor(points[known].min(axis=0) - 3 * width).clip(0, picture.size).astype(int)
    high = np.ceil(points[known].max(axis=0) + 3 * width).clip(0, picture.size).astype(int)
    if (high <= low).any():
        return
    factor = int(np.clip(np.sqrt(_LAYER_PIXELS / (high - low).prod()), 1, 3))
    layer = Image.new("RGBA", tuple((high - low) * factor))
    pen = ImageDraw.Draw(layer)
    points, width = (points - low) * factor - 0.5, width * factor
    strokes = [
        (ends.ravel().tolist(), colours[b])
        for a, b in limbs
        if a in known and b in known
        for ends in _strokes(points[a], points[b], 0 if visible[a] and visible[b] else 2.5 * width)
    ]
    for ends, _ in strokes:
        pen.line(ends, (*_OUTLINE, 150), round(1.6 * width))
    for ends, colour in strokes:
        pen.line(ends, colour, round(width))
    for k in known:
        centre, radius = points[k].tolist(), (1.5 if visible[k] else 1.9) * width
        pen.circle(centre, radius + 0.4 * width, _OUTLINE)
        pen.circle(centre, radius, colours[k])
        if not visible[k]:
            pen.circle(centre, 0.6 * radius, (0, 0, 0, 0))
    layer = layer.reduce(factor)
    picture.paste(layer, tuple(low), layer)


def _strokes(start: np.ndarray, end: np.ndarray, dash: float) -> np.ndarray:
    """(strokes, 2 ends, 2): the whole line, or dashes of about this length."""
    dashes = min(int(np.hypot(*(end - start)) / dash / 2), 200) + 1 if dash else 1
    return np.linspace(start, end, 2 * dashes).reshape(-1, 2, 2)


def contact_sheet(pictures: Sequence[np.ndarray], columns: int = 6) -> NDArray[np.uint8]:
    """Pictures in rows, each fitted to the first one's size."""
    if not len(pictures):
        raise InputError("a contact sheet needs at least one picture")
    columns, gap = min(whole(columns, "columns", 1), len(pictures)), 4
    height, width = load_image(pictures[0]).shape[:2]
    rows = -(-len(pictures) // columns)
    sheet = Image.new("RGB", (columns * (width + gap) - gap, rows * (height + gap) - gap), "white")
    for number, pixels in enumerate(pictures):
        row, column = divmod(number, columns)
        tile = ImageOps.pad(Image.fromarray(load_image(pixels)), (width, height), color="white")
        sheet.paste(tile, (column * (width + gap), row * (height + gap)))
    return np.array(sheet)


def save_picture(pixels: np.ndarray, path: StrPath) -> None:
    """Write a PNG or JPEG file, whole or not at all."""
    if Path(path).suffix.lower() not in (".png", *JPEG_SUFFIXES):
        raise InputError(f"{path}: a picture's name must end in .png or .jpg")
    with atomic_path(path) as temporary:
        Image.fromarray(load_image(pixels)).save(temporary, quality=92, compress_level=1)
