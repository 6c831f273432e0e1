"""Local descriptors of upright square patches: SIFT-style, HOG and colour.

A frame is a row x, y, size: the patch covers `size` pixels each way from x - size / 2 and
y - size / 2. Sizes are multiples of 4. Beyond the image, its border repeats.
"""

from collections.abc import Callable, Sequence
from functools import partial

import numpy as np
from numpy.typing import ArrayLike, NDArray

from partsmodel._core import patches as _kernel
from partsmodel._core.scalespace import smooth
from partsmodel.errors import InputError
from partsmodel.features.gradients import HOG_CHANNELS, hog

Floats = NDArray[np.float32]

LARGEST_PATCH = 1024
CONTRAST = 2.0  # a SIFT patch with less gradient than this, in grey levels, fades to zero
_LUMA = np.array([0.299, 0.587, 0.114], np.float32)
_OPPONENT = np.array([[1, 1, 1], [3, -3, 0], [1.5, 1.5, -3]], np.float32) / (3 * 255)
_BELL = np.exp(-((np.arange(4) - 1.5) ** 2) / 8)  # a Gaussian of half the patch, at each cell
_WINDOW = np.repeat(np.outer(_BELL, _BELL), 8).astype(np.float32)


def grey(image: np.ndarray) -> Floats:
    """The luminance of an (H, W) or (H, W, 3) image."""
    pixels = np.ascontiguousarray(image, np.float32)
    return pixels if pixels.ndim == 2 else pixels @ _LUMA


def blur(plane: Floats, sigma: float, reach: int | None = None) -> Floats:
    """A Gaussian blur of an (H, W) plane, cut off at `reach` pixels, or at three sigma."""
    reach = int(3 * sigma + 0.5) if reach is None else reach
    taps = np.exp(-0.5 * (np.arange(-reach, reach + 1) / sigma) ** 2)
    out = np.empty(plane.shape, np.float32)
    smooth(np.ascontiguousarray(plane, np.float32), (taps / taps.sum()).astype("f4"), out)
    return out


def grid_frames(shape: Sequence[int], step: int = 8, sizes: Sequence[int] = (16,)) -> np.ndarray:
    """Frames every `step` pixels, centred in an image of `shape`. A small image gets one a size."""
    if step < 1 or not len(sizes):
        raise InputError(f"a grid needs a positive step and a size, not {step!r} and {sizes!r}")
    grids = []
    for size in sizes:
        spans = [max(side - size, 0) // step * step for side in shape[:2]]
        ys, xs = (
            (side - span) // 2 + np.arange(0, span + 1, step)
            for side, span in zip(shape[:2], spans, strict=True)
        )
        grid = np.empty((len(ys), len(xs), 3), np.intc)
        grid[..., 0], grid[..., 1], grid[..., 2] = xs, ys[:, None], size
        grids.append(grid.reshape(-1, 3))
    return np.concatenate(grids)


def _pool(maps: Floats, corners: np.ndarray, size: int) -> Floats:
    out = np.empty((len(corners), 128), np.float32)
    _kernel.pool(maps, corners, size // 4, out)
    return out


def _sift(image: np.ndarray, corners: np.ndarray, size: int, root: bool) -> Floats:
    maps = np.empty((*image.shape[:2], 8), np.float32)
    _kernel.orientations(blur(grey(image), size / 48), maps)
    out = _pool(maps, corners, size)
    _kernel.normalise(out, _WINDOW, CONTRAST * 16 / size, root)
    return out


def _hog(image: np.ndarray, corners: np.ndarray, size: int) -> Floats:
    cell = size // 2
    cells = hog(image, cell)
    if not cells.size:
        return np.zeros((len(corners), 4 * HOG_CHANNELS), np.float32)
    x, y = ((corners + cell // 2) // cell).T[:, :, None]
    rows = np.clip(y + np.array([0, 0, 1, 1]), 0, cells.shape[0] - 1)
    columns = np.clip(x + np.array([0, 1, 0, 1]), 0, cells.shape[1] - 1)
    return cells[rows, columns].reshape(len(corners), -1)


def _colour(image: np.ndarray, corners: np.ndarray, size: int) -> Floats:
    pixels = image.reshape(image.shape[0] * image.shape[1], -1).T.astype(np.float32)
    colours = (_OPPONENT if image.ndim == 3 else _OPPONENT.sum(axis=1, keepdims=True)) @ pixels
    maps = np.zeros((pixels.shape[1], 8), np.float32)
    for k, plane in enumerate([*colours, *colours**2]):
        maps[:, k] = plane
    cells = _pool(maps.reshape(*image.shape[:2], 8), corners, size).reshape(-1, 16, 8)
    out = cells[..., :6].swapaxes(1, 2).reshape(-1, 96)
    out[:, 48:] = np.sqrt(np.maximum(out[:, 48:] - out[:, :48] ** 2, 0))
    return out


DESCRIPTORS: dict[str, tuple[int, Callable[[np.ndarray, np.ndarray, int], Floats]]] = {
    "sift": (128, partial(_sift, root=False)),
    "rootsift": (128, partial(_sift, root=True)),
    "hog": (4 * HOG_CHANNELS, _hog),
    "colour": (96, _colour),
}


def describe(image: ArrayLike, frames: ArrayLike, kind: str = "sift") -> Floats:
    """One row for each frame of an (H, W) or (H, W, 3) image with values from 0 to 255.

    - "sift": 4 x 4 cells of 8 gradient directions, turning from +x towards +y. As in dense SIFT,
      patches are upright and the Gaussian window weights whole cells. The length is 1, or less
      for a nearly flat patch.
    - "rootsift": the same with square roots, so that Euclidean distance is Hellinger's.
    - "hog": the 2 x 2 cells of `hog` nearest to the patch.
    - "colour": 4 x 4 cells of the means of three opponent colours, then of their deviations.
    """
    if kind not in DESCRIPTORS:
        raise InputError(f"the descriptor must be one of {', '.join(DESCRIPTORS)}, not {kind!r}")
    pixels, places = np.asarray(image), np.asarray(frames)
    shaped = pixels.ndim >= 2 and pixels.shape[2:] in ((), (3,)) and pixels.size
    if not shaped or pixels.dtype.kind not in "buif":
        raise InputError(
            f"an image must be (H, W) or (H, W, 3) numbers, not {pixels.dtype} {pixels.shape}"
        )
    if pixels.dtype != np.uint8 and not np.abs(pixels).max() < np.float32(1e9):
        raise InputError("the image holds NaN, infinite or huge values")
    if places.ndim != 2 or places.shape[1] != 3 or places.dtype.kind not in "uif":
        raise InputError(f"frames must be numbers shaped (n, 3), not {places.dtype} {places.shape}")
    if not ((places[:, :2] >= 0) & (places[:, :2] <= pixels.shape[1::-1])).all():
        raise InputError("the centre of a frame lies outside the image")
    length, function = DESCRIPTORS[kind]
    out = np.empty((len(places), length), np.float32)
    for size in np.unique(places[:, 2]):
        if not 4 <= size <= LARGEST_PATCH or size % 4:
            raise InputError(f"a patch size must be 4, 8, 12... up to {LARGEST_PATCH}, not {size}")
        chosen = places[:, 2] == size
        corners = np.ascontiguousarray(places[chosen, :2].round(), np.intc) - int(size) // 2
        rows = function(pixels, corners, int(size))
        if len(rows) == len(out):
            return rows
        out[chosen] = rows
    return out
