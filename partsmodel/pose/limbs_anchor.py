"""The limbs model's first stage: one rigid template that proposes where a subject is, and how big.

It proposes frames. A frame is a `View` in the subject's cells, with the anchor as its origin.
"""

from dataclasses import dataclass

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from partsmodel.features.maps import Features
from partsmodel.features.pyramid import Pyramid
from partsmodel.pose.model import Scales
from partsmodel.pose.views import View

BORDER = 5  # the template is 2 * BORDER + 1 cells square
LEVELS = 4  # scales an octave
HEADINGS = 16  # tried for a subject that may face any way
MAX_PLACES = 40_000  # in one view; finer scales of a very large image are not searched
SMALL_PENALTY = 0.1  # a unit of log scale: finer grids offer more chances to fit clutter
APART = 1.5  # template cells between two proposals, a factor of e in scale counting as 4
RIDGE = 1.0  # as a multiple of the channels' mean variance
SOLVER_STEPS = 60


@dataclass(frozen=True, eq=False)
class Anchor:
    template: np.ndarray  # (side, side, channels): background scores 0 on average, a subject 1
    bias: float
    cell: float  # of the template, in the subject's cells
    any_heading: bool

    def propose(
        self, image: Pyramid, features: Features, scales: Scales, count: int
    ) -> list[tuple[float, View]]:
        """Up to `count` distinct frames with their scores, best first."""
        size = (image.height, image.width)
        smallest, typical, largest = scales.for_image(*size)
        finest = max(np.sqrt(image.height * image.width / MAX_PLACES), max(size) / 2048)
        smallest = max(smallest, finest / self.cell)
        octaves = np.log2(max(largest / smallest, 1))
        turns = np.exp(2j * np.pi * np.arange(HEADINGS if self.any_heading else 1) / HEADINGS)
        peaks = []
        for cell in smallest * 2 ** np.linspace(0, octaves, round(octaves * LEVELS) + 1):
            for step in cell * turns:
                view = View(step * self.cell)
                view = view.cropped(view.image_box(size))
                scores, places = _peaks(
                    self._respond(view.features(image, features, BORDER)), count
                )
                scores = scores - SMALL_PENALTY * max(np.log(typical / cell), 0)
                peaks.append((scores, view.to_image(places), np.full(len(scores), step)))
        scores, origins, steps = map(np.concatenate, zip(*peaks, strict=True))
        left = np.argsort(-scores, kind="stable")
        frames: list[tuple[float, View]] = []
        while len(left) and len(frames) < count:
            best = left[0]
            frames.append((float(scores[best]), View(steps[best], False, origins[best])))
            moved = abs((origins[left] - origins[best]) / steps[best]) / self.cell
            left = left[np.hypot(moved, 4 * abs(np.log(steps[left] / steps[best]))) > APART]
        return frames

    def _respond(self, features: np.ndarray) -> np.ndarray:
        side, _, channels = self.template.shape
        products = self.template.reshape(-1, channels) @ features.reshape(-1, channels).T
        products = products.reshape(side, side, *features.shape[:2])
        windows = sliding_window_view(products, (side, side), axis=(2, 3))
        return np.einsum("ijyxij->yx", windows) + self.bias


def _peaks(scores: np.ndarray, count: int) -> tuple[np.ndarray, np.ndarray]:
    """The best local maxima, each placed within its cell by a parabola."""
    padded = np.pad(scores, 1, mode="edge")
    tall = np.maximum(np.maximum(padded[:-2], padded[2:]), padded[1:-1])
    y, x = np.nonzero(
        (scores >= tall[:, :-2]) & (scores >= tall[:, 1:-1]) & (scores >= tall[:, 2:])
    )
    best = np.argsort(-scores[y, x], kind="stable")[:count]
    y, x = y[best], x[best]
    top = scores[y, x]

    def shift(before: np.ndarray, after: np.ndarray) -> np.ndarray:
        return (after - before) / (2 * np.maximum(2 * top - before - after, 1e-9))

    across = x + shift(padded[y + 1, x], padded[y + 1, x + 2])
    return top, across + 1j * (y + shift(padded[y, x + 1], padded[y + 2, x + 1]))


def steady_centre(shapes: np.ndarray) -> tuple[np.ndarray, float]:
    """The keypoints' weights in the anchor, which favour those that move least, and a template
    cell that makes the template span them."""
    weights = np.full(shapes.shape[1], 1 / shapes.shape[1])
    for _ in range(3):
        offsets = shapes - (shapes @ weights)[:, None]
        weights = 1 / (offsets.var(axis=0) + 2)
        weights /= weights.sum()
    radius = np.sqrt(abs(offsets.mean(axis=0)) ** 2 @ weights)
    return weights, float((1.4 * radius + 3) / (BORDER + 0.5))


def learn_anchor(
    subject: np.ndarray, scenery: np.ndarray, cell: float, any_heading: bool
) -> Anchor:
    """Linear discriminant analysis of the subject's mean patch against (n, H, W, channels) maps.

    The scenery's covariance is taken to depend only on the offset between two cells, so a product
    with it is one small matrix for each spatial frequency.
    """
    from scipy.fft import irfft2, rfft2
    from scipy.sparse.linalg import LinearOperator, cg

    mean, side = scenery.mean(axis=(0, 1, 2), dtype=float), len(subject)
    shape = (scenery.shape[1] + side, scenery.shape[2] + side)
    spectra = rfft2((scenery - mean).astype(np.float32), shape, axes=(1, 2)).transpose(1, 2, 3, 0)
    spectra = np.ascontiguousarray(spectra)
    power = (spectra @ spectra.conj().swapaxes(2, 3)).astype(complex) / scenery[..., 0].size
    ridge = RIDGE * max(float(scenery.var(axis=(0, 1, 2)).mean()), 1e-8)

    def covariance_times(flat: np.ndarray) -> np.ndarray:
        spectrum = rfft2(flat.reshape(subject.shape), shape, axes=(0, 1))
        product = irfft2((power @ spectrum[..., None])[..., 0], shape, axes=(0, 1))
        return product[:side, :side].ravel() + ridge * flat

    difference = (subject - mean).ravel()
    operator = LinearOperator((subject.size,) * 2, covariance_times, dtype=float)
    weights = cg(operator, difference, rtol=1e-3, maxiter=SOLVER_STEPS)[0]
    template = weights.reshape(subject.shape) / max(weights @ difference, 1e-9)
    return Anchor(template.astype(np.float32), -float((template * mean).sum()), cell, any_heading)
