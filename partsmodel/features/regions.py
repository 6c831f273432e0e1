"""Interest points with scale, and the patches round them."""

from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike, NDArray

from partsmodel._checks import whole
from partsmodel._core import scalespace as _kernel
from partsmodel.errors import InputError
from partsmodel.features.descriptors import blur

LEVELS_PER_OCTAVE = 3
SIGMAS = 0.5 * 2 ** (np.arange(17) / LEVELS_PER_OCTAVE)  # the first is the image's own blur
FIRST_LEVEL = 3  # finer levels only supply patches
WINDOW = 20.0  # a patch's side, in units of its point's scale
MARGIN = 0.15  # the least distance from a point to the border, as a share of its patch's side
MAX_ELONGATION = 30.0  # the ratio of a peak's two curvatures
MIN_CONTRAST = 0.002  # of the image's range of grey


class Regions(NamedTuple):
    """Interest points, strongest first."""

    windows: NDArray[np.float64]  # (n, 3): the centre's x and y and the side, in pixels
    patches: NDArray[np.float32]  # (n, patch_size, patch_size), scaled by the image's range


def find_regions(image: ArrayLike, max_regions: int = 300, patch_size: int = 32) -> Regions:
    """The light and dark blobs of an (H, W) grey image: extrema of a difference of Gaussians.

    Position and scale are refined to a fraction of a step. Scales run from about 1.3 to 16 pixels,
    so shrink a large image first. A window is 20 scales wide; its patch is smoothed to suit its
    sampling step, and repeats the border where it leaves the image. A flat image has no regions.
    Peaks on straight edges or close to the border are left out.
    """
    grey = np.asarray(image)
    if grey.ndim != 2 or not grey.size or grey.dtype.kind not in "buif":
        raise InputError(f"a grey image must be numbers shaped (H, W), not {grey.shape}")
    whole(max_regions, "max_regions", 1)
    whole(patch_size, "patch_size", 1)
    low, span = float(grey.min()), float(grey.max()) - float(grey.min())
    if not np.isfinite(span):
        raise InputError("the image holds NaN or infinite values")
    stack = _scale_space((grey - low) / (span or 1))
    windows = _blobs(stack)[:max_regions]
    wanted = windows[:, 2] / patch_size / 2
    levels = np.abs(np.log(wanted[:, None] / SIGMAS)).argmin(axis=1)
    patches = np.empty((len(windows), patch_size, patch_size), np.float32)
    _kernel.patches(stack, levels, windows, patches)
    return Regions(windows, patches)


def _scale_space(grey: np.ndarray) -> NDArray[np.float32]:
    stack = np.empty((len(SIGMAS), *grey.shape), np.float32)
    stack[0] = grey
    for level, sigma in enumerate(np.sqrt(np.diff(SIGMAS**2))):
        stack[level + 1] = blur(stack[level], sigma, reach=int(np.ceil(4 * sigma)))
    return stack


def _blobs(stack: np.ndarray) -> NDArray[np.float64]:
    response = np.abs(np.diff(stack[FIRST_LEVEL:], axis=0))
    marks = np.zeros(response.shape, np.uint8)
    _kernel.peaks(response, MIN_CONTRAST, marks)
    cells = np.array(np.unravel_index(np.flatnonzero(marks.view(bool)), marks.shape))
    strength = response[tuple(cells)].astype(float)
    refined = []
    for axis, step in enumerate(np.eye(3, dtype=int)[:, :, None]):  # the top of a parabola
        before, after = response[tuple(cells - step)], response[tuple(cells + step)]
        refined.append(cells[axis] + (after - before) / (2 * (2 * strength - before - after)))
    level, y, x = refined
    side = WINDOW * SIGMAS[FIRST_LEVEL] * 2 ** ((level + 0.5) / LEVELS_PER_OCTAVE)
    height, width = stack.shape[1:]
    inside = np.min([x, y, width - 1 - x, height - 1 - y], axis=0) + 0.5 >= MARGIN * side
    kept = np.flatnonzero(inside & _rounded(response, cells))
    return np.column_stack([x, y, side])[kept[np.argsort(-strength[kept], kind="stable")]]


def _rounded(response: np.ndarray, cells: np.ndarray) -> np.ndarray:
    """Which peaks curve both ways. One on a straight edge could lie anywhere along it."""
    level, y, x = cells[:, :, None, None]
    near = response[level, y + np.arange(-1, 2)[:, None], x + np.arange(-1, 2)].astype(float)
    xx, yy = np.diff(near[:, 1], 2)[:, 0], np.diff(near[:, :, 1], 2)[:, 0]
    xy = (near[:, 0, 0] + near[:, 2, 2] - near[:, 0, 2] - near[:, 2, 0]) / 4
    return (xx + yy) ** 2 * MAX_ELONGATION < (MAX_ELONGATION + 1) ** 2 * (xx * yy - xy**2)
