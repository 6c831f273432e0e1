"""The one image loader, for training and prediction."""

import numpy as np
from numpy.typing import NDArray
from PIL import Image, ImageOps

from partsmodel._files import StrPath

ImageSource = StrPath | np.ndarray


def load_image(source: ImageSource) -> NDArray[np.uint8]:
    """A file or an array as contiguous uint8: (H, W) if it is grey, else (H, W, 3) RGB."""
    if isinstance(source, np.ndarray):
        return np.ascontiguousarray(source, dtype=np.uint8)
    with Image.open(source) as image:
        upright = ImageOps.exif_transpose(image)
        return np.asarray(upright if upright.mode == "L" else upright.convert("RGB"))
