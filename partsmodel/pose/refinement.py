"""Moving each keypoint the last part of a cell, by regression on finer HOG round it."""

from dataclasses import dataclass

import numpy as np

from partsmodel._checks import as_float32, numbers
from partsmodel.errors import InputError
from partsmodel.features.gradients import HOG_CHANNELS
from partsmodel.features.maps import PIXELS_A_CELL, soft_hog
from partsmodel.features.pyramid import Pyramid
from partsmodel.pose.views import affine_maps

SIDE = 5  # fine cells a side
ZOOMS = (0.8, 0.45)  # a fine cell's side at each stage, in the model's cells
LENGTH = SIDE**2 * HOG_CHANNELS + 1


def describe(
    image: Pyramid, centres: np.ndarray, steps: np.ndarray, mirrored: bool = False
) -> np.ndarray:
    """HOG round each of some points, and a 1. `steps` is one fine cell along each patch's x."""
    cells = SIDE + 2  # the border absorbs what leaks between the stacked patches
    pixels = cells * PIXELS_A_CELL
    step = steps / PIXELS_A_CELL
    corner = centres - step * (pixels - 1) / 2 * (1j + (-1 if mirrored else 1))
    patches = image.views(affine_maps(corner, step, mirrored), (pixels, pixels))
    stacked = soft_hog(patches.reshape(-1, *patches.shape[2:]), PIXELS_A_CELL)
    out = np.ones((len(centres), LENGTH), np.float32)
    out[:, :-1] = stacked.reshape(-1, cells, cells, HOG_CHANNELS)[:, 1:-1, 1:-1].reshape(
        len(out), -1
    )
    return out


def patch_turns(points: np.ndarray, guides: np.ndarray | None) -> np.ndarray:
    """Patches are upright, or else point from each keypoint to its guide."""
    if guides is None:
        return np.ones(points.shape, complex)
    return np.exp(1j * np.angle(points[..., guides] - points))


@dataclass(frozen=True, eq=False)
class Refiner:
    weights: np.ndarray  # (stages, k, LENGTH, 2): from a patch to the move, in fine cells
    guides: np.ndarray | None  # (k,) another keypoint for each, if the subject may face any way

    @classmethod
    def checked(cls, weights: np.ndarray, guides: list[int] | None, k: int) -> "Refiner":
        if numbers(weights, "the refinement", (4,)).shape != (len(ZOOMS), k, LENGTH, 2):
            raise InputError("the refinement does not fit the keypoints")
        return cls(as_float32(weights), None if guides is None else np.arange(k)[guides].reshape(k))

    def __call__(self, image: Pyramid, points: np.ndarray, cell: float) -> np.ndarray:
        turns = patch_turns(points, self.guides)
        for zoom, weights in zip(ZOOMS, self.weights, strict=True):
            steps = turns * cell * zoom
            move = np.einsum("kd,kdx->kx", describe(image, points, steps), weights)
            points = points + steps * (move @ [1, 1j])
        return points
