"""Skin, in a wide sense: the colour that the annotated subjects most reliably show somewhere.

For people that is the face and hands; for an animal it may be its fur or its paws.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from partsmodel._core import pixels
from partsmodel.errors import InputError

LEVELS = 32  # of each of red, green and blue
LUMA = (0.299, 0.587, 0.114)
ODDS = 2.0  # against a pixel's being skin, before its colour is seen
LIKENESS = 0.6  # how much of the best spot's colour another must show to be pooled with it


@dataclass(frozen=True, eq=False)
class SkinModel:
    """The chance, from 0 to 255, that a pixel of each colour or grey level is skin."""

    colour: np.ndarray  # (32, 32, 32) uint8, by red, green and blue
    grey: np.ndarray  # (256,) uint8, for grey images

    def __post_init__(self) -> None:
        for table, shape in (self.colour, (LEVELS,) * 3), (self.grey, (256,)):
            if table.dtype != np.uint8 or table.shape != shape:
                raise InputError(f"a skin table must be uint8 {shape}")

    @cached_property
    def _words(self) -> list[np.ndarray]:
        """The tables as a vector lane can fetch from them."""
        return [table.astype(np.uint32).ravel() for table in (self.grey, self.colour)]

    def chances(self, image: np.ndarray) -> np.ndarray:
        """The (H, W) uint8 chances of a uint8 image, (H, W) or (H, W, 3)."""
        if image.dtype != np.uint8 or image.ndim < 2 or image.shape[2:] not in ((), (3,)):
            raise InputError(f"an image must be uint8, (H, W) or (H, W, 3), not {image.shape}")
        if not image.size:
            return np.empty(image.shape[:2], np.uint8)
        planes = np.ascontiguousarray(np.atleast_3d(image).transpose(2, 0, 1))
        return pixels.look_up(planes, self._words[image.ndim - 2])


def learn_skin(spots: np.ndarray, surroundings: np.ndarray) -> SkinModel:
    """Learn from uint8 colours: (instances, spots, pixels, 3) on the subjects, (n, 3) round them.

    The spot whose colours in one half of the instances best predict those in the other half is
    taken for skin, with any other spot that looks like it.
    """
    around, half = _density(surroundings), (len(spots) + 1) // 2
    merits = []
    for spot in spots.swapaxes(0, 1):
        a, b = _density(spot[:half]), _density(spot[-half:])
        merits.append((a * np.log(b / (b + around)) + b * np.log(a / (a + around))).sum())
    best = int(np.argmax(merits))
    chance = _chance(_density(spots[:, best]), around)
    likeness = np.array([((_density(s) - around) * chance).sum() for s in spots.swapaxes(0, 1)])
    skin = spots[:, likeness >= min(LIKENESS * likeness[best], likeness[best])]
    colour = _chance(_density(skin), around)
    grey = _chance(_density(skin, grey=True), _density(surroundings, grey=True))
    return SkinModel(np.rint(255 * colour).astype(np.uint8), np.rint(255 * grey).astype(np.uint8))


def _chance(skin: np.ndarray, around: np.ndarray) -> np.ndarray:
    return skin / (skin + ODDS * around)


def _density(colours: np.ndarray, grey: bool = False) -> np.ndarray:
    """A smoothed histogram that gives every colour some chance."""
    from scipy.ndimage import gaussian_filter

    rgb = colours.reshape(-1, 3)
    if grey:
        counts = np.bincount(np.rint((rgb * LUMA).sum(axis=1)).astype(int), minlength=256)
    else:
        codes = np.ravel_multi_index(tuple(rgb.T >> 3), (LEVELS,) * 3)
        counts = np.bincount(codes, minlength=LEVELS**3).reshape((LEVELS,) * 3)
    return gaussian_filter(counts / len(rgb), 6 if grey else 0.7) + 0.02 / counts.size
