"""Feature maps: what a pose model sees of an image."""

from dataclasses import dataclass
from typing import Any, Protocol

import numpy as np

from partsmodel._checks import whole
from partsmodel._core import hog as _kernel
from partsmodel.errors import InputError
from partsmodel.features.gradients import HOG_CHANNELS
from partsmodel.features.skin import SkinModel

PIXELS_A_CELL = 5
SKIN_SCALE = 0.5  # brings a share to about the size of a cell's HOG


class Features(Protocol):
    """Turns a uint8 image, (H, W) or (H, W, 3), into a (H // stride, W // stride, C) map."""

    @property
    def stride(self) -> int: ...

    def __call__(self, image: np.ndarray) -> np.ndarray: ...


def soft_hog(image: np.ndarray, cell_size: int, spare: int = 0) -> np.ndarray:
    """HOG of a uint8 image that leaves faint texture faint, with `spare` more channels to fill."""
    planes = np.atleast_3d(image).transpose(2, 0, 1)
    shape = (image.shape[0] // cell_size, image.shape[1] // cell_size, HOG_CHANNELS + spare)
    out = np.empty(shape, np.float32)
    if out.size:  # the floor is the energy of a gradient of about half a grey level
        _kernel.hog(planes, cell_size, cell_size**4, out)
    return out


@dataclass(frozen=True, eq=False)
class HogSkin:
    """The default features: 31 channels of HOG, then x and x^2, x being a cell's share of skin."""

    skin: SkinModel
    stride: int = PIXELS_A_CELL

    def __call__(self, image: np.ndarray) -> np.ndarray:
        share = self.skin.shares(image, self.stride)
        out = soft_hog(image, self.stride, spare=2)
        out[..., -2] = SKIN_SCALE * share
        out[..., -1] = SKIN_SCALE * share**2
        return out


def features_state(features: Features) -> tuple[dict[str, Any], dict[str, np.ndarray]]:
    """What a model file keeps of its features. Of a user's own it keeps only the name."""
    if isinstance(features, HogSkin):
        tables = {"skin_colour": features.skin.colour, "skin_grey": features.skin.grey}
        return {"own": None, "stride": features.stride}, tables
    return {"own": type(features).__name__, "stride": int(features.stride)}, {}


def features_from_state(
    settings: dict[str, Any], arrays: dict[str, np.ndarray], given: Features | None
) -> Features:
    if settings["own"] is None:
        skin = SkinModel(arrays["skin_colour"], arrays["skin_grey"])
        return HogSkin(skin, whole(settings["stride"], "the stride", 1, 16))
    if given is None or given.stride != settings["stride"]:
        raise InputError(
            f"it was trained on your own features ({settings['own']}, stride "
            f"{settings['stride']}): load it from Python, and pass them as `features`"
        )
    return given
