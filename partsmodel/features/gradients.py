"""Histograms of oriented gradients."""

import numpy as np
from numpy.typing import ArrayLike, NDArray

from partsmodel._checks import whole
from partsmodel._core import hog as _kernel
from partsmodel.errors import InputError

HOG_CHANNELS = 31
ENERGY_FLOOR = 1e-4  # keeps a flat block at zero; for pixels from 0 to 255


def hog(image: ArrayLike, cell_size: int = 8) -> NDArray[np.float32]:
    """Felzenszwalb's HOG of an (H, W) or (H, W, channels) image; a fourth channel is ignored.

    Returns (H // cell_size, W // cell_size, 31): 18 signed directions, 9 unsigned ones, and the
    gradient energy under each of the four normalising blocks. Directions start at +x and turn
    towards +y. Unlike the original code it keeps the border cells, and it shares a vertical
    gradient between its two nearest bins, so that a mirrored image gives a mirrored map.
    """
    cell_size = whole(cell_size, "cell_size", 1)
    try:
        pixels = np.asarray(image)
    except ValueError as error:
        raise InputError("an image must be a rectangular array of numbers") from error
    if pixels.ndim == 2:
        pixels = pixels[:, :, None]
    if pixels.ndim != 3 or pixels.shape[2] not in (1, 3, 4) or pixels.dtype.kind not in "buif":
        raise InputError(
            f"an image must be numbers shaped (H, W) or (H, W, 3), not {pixels.dtype} "
            f"{np.shape(image)}"
        )
    planes = pixels[:, :, :3].transpose(2, 0, 1)
    out = np.empty((*(side // cell_size for side in pixels.shape[:2]), HOG_CHANNELS), np.float32)
    if not out.size:
        return out
    if planes.dtype != np.uint8:
        peak = max(abs(float(planes.min())), abs(float(planes.max())))
        if not np.isfinite(peak):
            raise InputError("the image holds NaN or infinite values")
        # A power of two rounds nothing, so ties between colours and between bins stay ties.
        wide = planes.astype(np.promote_types(planes.dtype, np.float32), copy=False)
        planes = np.ldexp(wide, 8 - np.frexp(peak)[1]).astype(np.float32, copy=False)
    _kernel.hog(planes, cell_size, ENERGY_FLOOR, out)
    return out
