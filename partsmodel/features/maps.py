"""Feature maps: what a pose model sees of an image."""

from dataclasses import dataclass
from typing import Any, Protocol

import numpy as np

from partsmodel._checks import whole
from partsmodel._core import hog as _kernel
from partsmodel.errors import InputError
from partsmodel.features.gradients import HOG_CHANNELS
from partsmodel.features.skin import SkinModel
from partsmodel._tuning import K


class Features(Protocol):
    """Turns a uint8 image, (H, W) or (H, W, 3), into an (H // stride, W // stride, channels) map."""

    @property
    def stride(self) -> int: ...

    def __call__(self, image: np.ndarray) -> np.ndarray: ...


@dataclass(frozen=True, eq=False)
class HogSkin:
    skin: SkinModel
    stride: int = K("STRIDE", 5)

    def __call__(self, image: np.ndarray) -> np.ndarray:
        planes = np.ascontiguousarray(np.atleast_3d(image).transpose(2, 0, 1))
        s = self.skin.shares(planes, self.stride)
        extra = [s[..., 0], s[..., 0] ** 2] + [s[..., int(c)] for c in K("EXTRA", "")]
        out = np.empty((*s.shape[:2], HOG_CHANNELS + len(extra)), np.float32)
        _kernel.hog(planes, self.stride, K("FLOOR", 1.0) * self.stride**4, out)
        for i, e in enumerate(extra):
            out[..., HOG_CHANNELS + i] = e * K("SKINW", 0.5)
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
