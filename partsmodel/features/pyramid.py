"""An image at any scale, rotation and place."""

import numpy as np
from numpy.typing import ArrayLike

from partsmodel._checks import numbers, real, whole
from partsmodel._core import pixels
from partsmodel.errors import InputError

MAX_VIEW_PIXELS = 2**28


class Pyramid:
    """A uint8 image, (H, W) or (H, W, 3), and its halvings, which are made when first needed."""

    def __init__(self, image: np.ndarray) -> None:
        image = np.ascontiguousarray(image)
        if image.dtype != np.uint8 or image.ndim < 2 or image.shape[2:] not in ((), (3,)):
            raise InputError(
                f"an image must be uint8, (H, W) or (H, W, 3), not {image.dtype} {image.shape}"
            )
        self.height, self.width = image.shape[:2]
        whole(self.height * self.width, "an image's number of pixels", 1, MAX_VIEW_PIXELS)
        self._octaves = [pixels.pack(image.reshape(self.height, self.width, -1))]
        # A grey picture counts as grey however it was stored. Most colour ones show it at once.
        words = self._octaves[0]
        self.grey = image.ndim == 2 or not any(
            ((some ^ some >> 8) & 0xFFFF).any() for some in (words[::16, ::16], words)
        )

    def views(self, maps: ArrayLike, shape: tuple[int, int]) -> np.ndarray:
        """Pictures of one (height, width), as (n, height, width) or with 3 more channels.

        maps[i] is 2 x 3, and takes (x, y, 1) in picture i to (x, y) in the image; all have about
        the same scale. The image's border is repeated. In memory each colour is a plane.
        """
        affine = np.array(numbers(maps, "maps", (3,)), float, order="C")
        height, width = (whole(side, "a view's side", 1) for side in shape)
        if affine.shape[1:] != (2, 3) or not 0 < len(affine) * height * width <= MAX_VIEW_PIXELS:
            raise InputError(f"cannot draw {affine.shape} maps at {width} x {height} pixels")
        step, octave = np.hypot(affine[0, 0, 0], affine[0, 1, 0]), 0
        while step >= 1.6 * 2**octave and min(self._octaves[octave].shape) > 1:
            octave += 1
            if octave == len(self._octaves):
                self._octaves.append(pixels.halve(self._octaves[-1]))
        affine[:, :, 2] -= (2**octave - 1) / 2
        planes = np.empty((1 if self.grey else 3, len(affine), height, width), np.uint8)
        pixels.warp(self._octaves[octave], affine / 2**octave, planes)
        return planes[0] if self.grey else planes.transpose(1, 2, 3, 0)

    def rescaled(self, factor: float) -> np.ndarray:
        """The whole image, `factor` times as large."""
        factor = real(factor, "a scale factor", 1e-9, 1e9)
        step, shift = 1 / factor, (1 / factor - 1) / 2
        shape = (max(round(self.height * factor), 1), max(round(self.width * factor), 1))
        return self.views([[[step, 0, shift], [0, step, shift]]], shape)[0]
