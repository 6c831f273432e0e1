"""Skin, in a wide sense: the colours that the annotated subjects reliably show at some parts."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from partsmodel._core import pixels
from partsmodel.errors import InputError
from partsmodel._tuning import K

LEVELS = 32  # of each of red, green and blue
LUMA = np.array([0.299, 0.587, 0.114])


@dataclass(frozen=True, eq=False)
class SkinModel:
    """For every colour, and for every grey level, four numbers from 0 to 255."""

    colour: np.ndarray  # (32, 32, 32, 4) uint8
    grey: np.ndarray  # (256, 4) uint8

    def __post_init__(self) -> None:
        for table, shape in (self.colour, (LEVELS,) * 3), (self.grey, (256,)):
            if table.dtype != np.uint8 or table.shape != (*shape, 4):
                raise InputError(f"a skin table must be uint8 {(*shape, 4)}")

    @cached_property
    def _tables(self) -> dict[int, np.ndarray]:
        shifts = np.arange(0, 64, 16, dtype=np.uint64)
        return {
            planes: (table.reshape(-1, 4).astype(np.uint64) << shifts).sum(axis=1)
            for planes, table in ((3, self.colour), (1, self.grey))
        }

    def shares(self, planes: np.ndarray, cell_size: int) -> np.ndarray:
        return pixels.cell_means(planes, self._tables[len(planes)], cell_size)


def learn_skin(samples: np.ndarray, surroundings: np.ndarray) -> SkinModel:
    """samples (n, parts, m, 3) uint8; surroundings (N, 3)."""
    from scipy.ndimage import gaussian_filter

    def density(rgb, grey=False):
        rgb = rgb.reshape(-1, 3)
        if grey:
            counts = gaussian_filter(np.bincount((rgb @ LUMA).astype(int), minlength=256) * 1.0, 6)
        else:
            codes = np.ravel_multi_index(tuple((rgb >> 3).T), (LEVELS,) * 3)
            counts = np.bincount(codes, minlength=LEVELS**3).reshape((LEVELS,) * 3) * 1.0
            counts = gaussian_filter(counts, K("SMOOTH", 0.7))
        return counts / counts.sum() + 0.02 / counts.size

    def posterior(rgb, back, grey=False):
        own = density(rgb, grey)
        return own / (own + K("PRIOR", 2.0) * back)

    back, back_grey = density(surroundings), density(surroundings, True)
    half = (len(samples) + 1) // 2
    parts = range(samples.shape[1])
    first = [density(samples[:half, p]) for p in parts]
    second = [density(samples[-half:, p]) for p in parts]
    merit = np.array([(a * np.log(2 * b / (b + back)) + b * np.log(2 * a / (a + back))).sum() for a, b in zip(first, second)])
    best = merit.argmax()
    like = np.array([(d * posterior(samples[:, best], back)).sum() for d in np.add(first, second)])
    base = 2 * (back * posterior(samples[:, best], back)).sum()
    chosen = like - base >= 0.6 * (like[best] - base)
    chosen[best] = True
    if K("V", 0): print("skin", merit.round(2), np.flatnonzero(chosen))
    rgb = np.indices((LEVELS,) * 3).transpose(1, 2, 3, 0) * 8 + 4.0
    rest = samples[:, ~chosen] if not chosen.all() else samples
    red = np.clip(0.5 + 1.5 * (rgb[..., 0] - rgb[..., 1]) / (rgb.sum(-1) + 30), 0, 1)
    colour = np.stack([posterior(samples[:, chosen], back), posterior(rest, back), np.sqrt(rgb @ LUMA / 255), red], -1)
    grey = np.stack([posterior(samples[:, chosen], back_grey, True), posterior(rest, back_grey, True), np.sqrt(np.arange(256) / 255), np.full(256, 0.5)], -1)
    return SkinModel(*(np.rint(255 * t).astype(np.uint8) for t in (colour, grey)))
