"""Hypotheses: assignments of an image's interest points to parts, some of which may be missing.

Clutter is a Poisson process that looks the same at every scale, with standard Gaussian appearance.
Against it, a hypothesis h of one component has the likelihood ratio

    prod_missing (1 - d_p)  prod_found d_p A_p(a) / N(a; 0, I)  S(places | landmark) / (n clutter)

The landmark is the first part found, and is any of the n points. It sets the frame in which S, a
joint Gaussian over every part's x, y and log size, is read. S is flat along a shift of all parts
and along a zoom of the template, so no part is special and the landmark's own noise cancels.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from partsmodel._core import hypotheses as _kernel
from partsmodel.bayes.gaussians import gaussian_dot, gaussian_sums, joint_prior, joint_reply
from partsmodel.bayes.nodes import Node, Variable
from partsmodel.bayes.plates import ONE, Arrays, apply, inner, outer, plate_sum
from partsmodel.bayes.precisions import LOG_2PI, invert

FLAT = 1e4  # the variance of shift and zoom, in squared image widths
KEPT = 16  # hypotheses of one image and component that the posterior holds


class Shape(NamedTuple):
    """One component's density over the (x, y, log size) of all its parts."""

    template: np.ndarray  # (parts, 3): where the parts were first seen
    mean: np.ndarray
    covariance: np.ndarray
    dof: float = np.inf  # finite for a Student t

    def flattened(self) -> np.ndarray:
        """The covariance with shift and zoom set free."""
        free = np.tile(np.eye(3), (len(self.template), 1, 1))
        free[:, :2, 2] = self.template[:, :2]
        free = free.reshape(-1, 3)
        return self.covariance + FLAT * free @ free.T


class Found(NamedTuple):
    scores: np.ndarray  # (h,): log likelihood ratios
    points: np.ndarray  # (h, parts): -1 where the part is missing

    def plus(self, constant: float) -> "Found":
        return Found(self.scores + constant, self.points)

    def best(self, count: int) -> "Found":
        order = np.argsort(-self.scores, kind="stable")[:count]
        return Found(self.scores[order], self.points[order])


def log_ratio(components: Sequence[Found]) -> float:
    """The log of the sum over components and hypotheses."""
    return float(np.logaddexp.reduce(np.concatenate([found.scores for found in components])))


def search(
    places: np.ndarray,
    appearance: np.ndarray,
    presence: np.ndarray,
    shape: Shape,
    density: float,
    beam: int,
) -> Found:
    """The empty hypothesis and the `beam` best others; all of them if there are no more.

    `appearance` (n, parts) holds log ratios, and `presence` (parts, 2) the log probabilities of
    missing and found. There are `density` clutter points in a window's area and a unit of log size.
    """
    if not len(places):
        return Found(presence[:, :1].sum(axis=0), np.full((1, len(presence)), -1))
    clutter = np.log(density) - 2 * places[:, 2]
    scores, points = _kernel.search(
        np.ascontiguousarray(np.vstack([places.T, clutter])),
        np.ascontiguousarray(appearance.T + presence[:, 1:] - clutter),
        np.ascontiguousarray(presence[:, 0]),
        np.ascontiguousarray(shape.template),
        shape.mean,
        shape.flattened(),
        shape.dof,
        beam,
    )
    scores[1:] -= np.log(len(places))
    return Found(scores, points)


def shape_sums(shape: Shape, places: np.ndarray, points: np.ndarray, weights: np.ndarray) -> Arrays:
    """The weighted count, sum and sum of squares of the shape, its unseen directions filled in."""
    found, rows = points >= 0, np.arange(len(points))
    first = found.argmax(axis=1)
    seen, anchor = places[points], shape.template[first, None]
    offsets = seen - seen[rows, first, None]
    offsets[..., :2] *= np.exp(anchor[..., 2] - seen[rows, first, None, 2])[..., None]
    errors = (anchor + offsets).reshape(len(points), -1) - shape.mean
    patterns, which = np.unique(found, axis=0, return_inverse=True)
    block = outer(*[patterns.repeat(3, axis=1)] * 2)
    precisions = np.linalg.inv(np.where(block, shape.flattened(), np.eye(len(shape.mean)))) * block
    means = shape.mean + apply(precisions[which], errors) @ shape.covariance
    explained = np.tensordot(np.bincount(which, weights), precisions, 1)
    spread = weights.sum() * shape.covariance - shape.covariance @ explained @ shape.covariance
    return weights.sum(), weights @ means, (means.T * weights) @ means + (spread + spread.T) / 2


class Hypotheses(Node):
    """The hidden component and hypothesis of each training image.

    Its parents are the components' weights, shapes (components,), presences and appearances
    (components, parts), and the coefficients of all images' points (points, 1, 1). Their own
    node gives those the clutter's density, which this one multiplies by the likelihood ratio.
    """

    observed = np.ones((), bool)
    hidden = initialized = True

    def __init__(
        self,
        parents: Sequence[Variable],
        places: Sequence[np.ndarray],
        templates: np.ndarray,
        density: float,
        beam: int,
    ) -> None:
        super().__init__("hypotheses")
        self.parents = list(parents)
        self.places, self.templates, self.density, self.beam = places, templates, density, beam
        self.starts = np.cumsum([0, *map(len, places)])
        self._rest = -np.inf  # the entropy, and the terms that no parent enters
        self._cache: tuple[Arrays, np.ndarray, Arrays] | None = None

    def assign(self, found: Sequence[Sequence[Found]], shapes: Sequence[Shape]) -> None:
        """Weigh these hypotheses, listed by image and then by component, by their scores."""
        components, parts = self.templates.shape[:2]
        dim = 3 * parts
        self.shares = np.zeros((self.starts[-1], components, parts))  # of each point in each part
        self.counts = np.zeros((components, parts, 2))
        self.shape_sums = tuple(np.zeros((components, *[dim] * rank)) for rank in range(3))
        for start, places, image in zip(self.starts[:-1], self.places, found, strict=True):
            total = log_ratio(image)
            for c, (scores, points) in enumerate(image):
                weights = np.exp(scores - total)
                row, part = np.nonzero(points >= 0)
                np.add.at(self.shares[:, c], (start + points[row, part], part), weights[row])
                self.counts[c] += np.column_stack([weights @ (points < 0), weights @ (points >= 0)])
                sums = shape_sums(shapes[c], places, points, weights)
                for running, term in zip(self.shape_sums, sums, strict=True):
                    running[c] += term

    def appearance_sums(self) -> Arrays:
        moments, shares = self.parents[4].moments, self.shares
        if self._cache is None or self._cache[0] is not moments or self._cache[1] is not shares:
            sums = gaussian_sums(moments, shares, shares.shape, shares.shape[1:])
            self._cache = moments, shares, sums
        return self._cache[2]

    def _appearance_ratio(self) -> tuple[Arrays, np.ndarray]:
        (first, second), offset = joint_prior(self.parents[3].moments)
        dim = first.shape[-1]
        return (first, second + np.eye(dim) / 2), offset + dim * LOG_2PI / 2

    def update(self, incoming: list[Arrays]) -> None:
        (log_weights,), (pull, square, precision, log_det), (presence,) = (
            parent.moments for parent in self.parents[:3]
        )
        covariances, plain_log_det = invert(precision)
        means = apply(covariances, pull)
        shapes = list(map(Shape, self.templates, means, covariances))
        # The expected log density is that of this Gaussian, less a constant for the doubt in it.
        bonuses = log_weights + (log_det - plain_log_det - square + inner(pull, means, 1)) / 2
        natural, offset = self._appearance_ratio()
        ratios = gaussian_dot(natural, self.parents[4].moments) + offset
        found = []
        for places, ratio in zip(self.places, np.split(ratios, self.starts[1:-1]), strict=True):
            each = [
                search(places, ratio[:, c], presence[c], shape, self.density, self.beam).best(KEPT)
                for c, shape in enumerate(shapes)
            ]
            found.append(list(map(Found.plus, each, bonuses)))
        total = sum(map(log_ratio, found))
        # Pruning may have lost what the last search found.
        if self._rest == -np.inf or total >= self.bound():
            self.assign(found, shapes)
            self._rest = total - self._expected()

    def _expected(self) -> float:
        total = np.sum(self.shape_sums[0] * self.parents[0].moments[0])
        total += np.sum(self.counts * self.parents[2].moments[0])
        for ((first, second), offset), (count, x, xx) in (
            (joint_prior(self.parents[1].moments), self.shape_sums),
            (self._appearance_ratio(), self.appearance_sums()),
        ):
            total += np.sum(offset * count) + np.sum(first * x) + np.sum(second * xx)
        return float(total)

    def bound(self) -> float:
        return self._rest + self._expected()

    def needs(self, index: int) -> np.ndarray:
        return ONE > 0

    def message(self, index: int, incoming: list[Arrays]) -> Arrays:
        if index in (0, 2):
            return (self.counts,) if index else self.shape_sums[:1]
        if index in (1, 3):
            return joint_reply(*(self.shape_sums if index == 1 else self.appearance_sums()))
        source, target = self.shares.shape, self.parents[4].plates
        terms = enumerate(self._appearance_ratio()[0], 1)
        return tuple(plate_sum(term, rank, source, target, self.shares) for rank, term in terms)
