"""A fitted constellation as a density, to score images with."""

from typing import NamedTuple

import numpy as np
from scipy.special import gammaln

from partsmodel.bayes.hypotheses import Found, Shape, search
from partsmodel.bayes.plates import apply, inner, lift, quadratic
from partsmodel.bayes.precisions import NormalWishart, invert
from partsmodel.bayes.storage import Layout

DENSITY_LAYOUT: Layout = {
    "weights": ("components",),
    "presences": ("components", "parts", 2),
    "templates": ("components", "parts", 3),
    "shape_means": ("components", "parts", 3),
    "shape_covariances": ("components", "parts", 3, "parts", 3),
    "shape_dofs": ("components",),
    "part_means": ("components", "parts", "dim"),
    "part_precisions": ("components", "parts", "dim", "dim"),
    "part_log_dets": ("components", "parts"),
    "part_dofs": ("components", "parts"),
}


class Predictive(NamedTuple):
    """Student t densities, or Gaussians where `dof` is infinite."""

    mean: np.ndarray
    precision: np.ndarray
    log_det: np.ndarray
    dof: np.ndarray

    @classmethod
    def of(cls, node: NormalWishart) -> "Predictive":
        """A new value's density: the parameters integrated out, or a point estimate plugged in."""
        if node.estimate != "bayes":
            return cls(node.mean, node.precision, node.moments[3], np.full(node.plates, np.inf))
        mean, count, dof, scatter = node.posterior.values()
        dof = dof + 1 - node.shape[0]
        precision, log_det = invert(scatter * lift((count + 1) / (count * dof), 2))
        return cls(mean, precision, -log_det, dof)

    def log_ratio(self, x: np.ndarray) -> np.ndarray:
        """The log density of vectors (n, dim) over the standard Gaussian's, as (n, *plates)."""
        dim, pull = x.shape[-1], apply(self.precision, self.mean)
        x = np.expand_dims(x, tuple(range(1, self.mean.ndim)))
        distance = quadratic(x, self.precision, -2 * pull) + inner(pull, self.mean, 1)
        ratio = (self.log_det + inner(x, x, 1)) / 2
        if np.isinf(self.dof).all():
            return ratio - distance / 2
        half = (self.dof + dim) / 2
        peak = gammaln(half) - gammaln(self.dof / 2) - dim / 2 * np.log(self.dof / 2)
        return ratio + peak - half * np.log1p(distance / self.dof)


class Density(NamedTuple):
    weights: np.ndarray  # (components,)
    shapes: list[Shape]
    presence: np.ndarray  # (components, parts, 2): the probabilities of missing and found
    appearance: Predictive
    clutter: float

    def arrays(self) -> dict[str, np.ndarray]:
        templates, means, covariances, dofs = map(np.array, zip(*self.shapes, strict=True))
        covariances = covariances.reshape(*templates.shape, -1, 3)
        shapes = templates, means.reshape(templates.shape), covariances, dofs
        values = self.weights, self.presence, *shapes, *self.appearance
        return dict(zip(DENSITY_LAYOUT, values, strict=True))

    @classmethod
    def from_arrays(cls, arrays: dict[str, np.ndarray], clutter: float) -> "Density":
        weights, presence, templates, means, covariances, dofs, *parts = (
            arrays[name].astype(float) for name in DENSITY_LAYOUT
        )
        size = means[0].size
        means, covariances = means.reshape(-1, size), covariances.reshape(-1, size, size)
        shapes = list(map(Shape, templates, means, covariances, dofs))
        return cls(weights, shapes, presence, Predictive(*parts), clutter)

    def search(self, places: np.ndarray, coefficients: np.ndarray, beam: int) -> list[Found]:
        """Each component's hypotheses, whose scores include its weight."""
        ratios = np.zeros((0, *self.presence.shape[:2]))
        if len(places):
            ratios = self.appearance.log_ratio(coefficients)
        found = []
        for c, shape in enumerate(self.shapes):
            each = search(places, ratios[:, c], np.log(self.presence[c]), shape, self.clutter, beam)
            found.append(each.plus(np.log(self.weights[c])))
        return found
