"""Feature maps: what a pose model sees of an image."""

from dataclasses import dataclass
from typing import Any, ClassVar, Protocol

import numpy as np

from partsmodel._checks import whole
from partsmodel._core import cells, pixels
from partsmodel._core import hog as _kernel
from partsmodel.errors import InputError
from partsmodel.features.gradients import HOG_CHANNELS
from partsmodel.features.skin import SkinModel

PIXELS_A_CELL = 5
SKIN_SCALE = 0.5  # brings a share to about the size of a cell's HOG
FAINT_SKIN = 40  # only a clear edge between skin and the rest counts in full


class Features(Protocol):
    """Turns a uint8 image, (H, W) or (H, W, 3), into a (H // stride, W // stride, C) map."""

    @property
    def stride(self) -> int: ...

    def __call__(self, image: np.ndarray) -> np.ndarray: ...


def soft_hog(image: np.ndarray, cell_size: int, spare: int = 0, faint: float = 1) -> np.ndarray:
    """HOG of a uint8 image that leaves faint texture faint, with `spare` more channels to fill.

    Contrast is normalised from gradients of about half a grey level on, times `faint`.
    """
    planes = np.atleast_3d(image).transpose(2, 0, 1)
    shape = (image.shape[0] // cell_size, image.shape[1] // cell_size, HOG_CHANNELS + spare)
    out = np.empty(shape, np.float32)
    if out.size:
        _kernel.hog(planes, cell_size, cell_size**4 * faint**2, out)
    return out


@dataclass(frozen=True, eq=False)
class HogSkin:
    """The default features: 31 channels of HOG, then x and x^2, x being a cell's share of skin.

    With `outline`, six more channels hold the edges of the skin, by direction.
    """

    ceiling: ClassVar[float] = 0.75  # that a feature hardly ever passes

    skin: SkinModel
    stride: int = PIXELS_A_CELL
    outline: bool = False

    def __call__(self, image: np.ndarray) -> np.ndarray:
        chances = self.skin.chances(image)
        share = pixels.cell_means(chances, whole(self.stride, "the stride", 1, 256))
        out = soft_hog(image, self.stride, spare=8 if self.outline else 2)
        out[..., HOG_CHANNELS] = SKIN_SCALE * share
        out[..., HOG_CHANNELS + 1] = SKIN_SCALE * share**2
        if self.outline:
            cells.pool_directions(soft_hog(chances, self.stride, faint=FAINT_SKIN), out[..., -6:])
        return out


def features_state(features: Features) -> tuple[dict[str, Any], dict[str, np.ndarray]]:
    """What a model file keeps of its features. Of a user's own it keeps only the name."""
    if isinstance(features, HogSkin):
        tables = {"skin_colour": features.skin.colour, "skin_grey": features.skin.grey}
        return {"own": None, "stride": features.stride, "outline": features.outline}, tables
    return {"own": type(features).__name__, "stride": int(features.stride)}, {}


def features_from_state(
    settings: dict[str, Any], arrays: dict[str, np.ndarray], given: Features | None
) -> Features:
    if settings["own"] is None:
        skin = SkinModel(arrays["skin_colour"], arrays["skin_grey"])
        stride = whole(settings["stride"], "the stride", 1, 16)
        return HogSkin(skin, stride, bool(settings["outline"]))
    if given is None or given.stride != settings["stride"]:
        raise InputError(
            f"it was trained on your own features ({settings['own']}, stride "
            f"{settings['stride']}): load it from Python, and pass them as `features`"
        )
    return given
