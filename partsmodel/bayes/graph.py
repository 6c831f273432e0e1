"""The constellation model as a graph of the engine's nodes."""

from collections.abc import Sequence

import numpy as np

from partsmodel.bayes.densities import Density, Predictive
from partsmodel.bayes.discrete import Dirichlet
from partsmodel.bayes.hypotheses import KEPT, Found, Hypotheses, Shape
from partsmodel.bayes.model import Model
from partsmodel.bayes.nodes import Estimate, Node, Variable
from partsmodel.bayes.precisions import NormalWishart, invert
from partsmodel.bayes.prior import Prior

MAX_SWEEPS = 10
MIN_GAIN = 1.5  # in the bound, for each image
SHAPE_STRENGTH = 20  # the images' worth of belief in the prior's shape variances
# Maximum likelihood from a few images has no spread in most directions, so it needs floors.
ML_SHAPE_VARIANCE = 1e-2
ML_APPEARANCE_VARIANCE = 0.5
MIN_PROBABILITY = 0.02  # of a part's being missing, or found


class Graph:
    """Parameter nodes for components that start from `templates`, and the images' hypotheses."""

    def __init__(
        self,
        prior: Prior,
        method: Estimate,
        templates: np.ndarray,
        places: Sequence[np.ndarray],
        coefficients: Variable,
        beam: int,
        observed: Sequence[Node] = (),
    ) -> None:
        components, parts = templates.shape[:2]
        ml, each_part = method == "ml", (components, parts)
        self.weights = Dirichlet(np.ones(components), estimate=method, name="weights")
        self.presence = Dirichlet(
            prior.presence, plates=each_part, estimate=method, name="presence"
        )
        self.shape = NormalWishart(
            np.tile(templates.mean(axis=1), parts),
            prior.shape_count,
            SHAPE_STRENGTH + 3 * parts - 1,
            SHAPE_STRENGTH * np.diag(np.tile(prior.shape_variance, parts)),
            estimate=method,
            min_variance=ML_SHAPE_VARIANCE * ml,
            name="shape",
        )
        self.appearance = NormalWishart(
            *prior.appearance,
            plates=each_part,
            estimate=method,
            min_variance=ML_APPEARANCE_VARIANCE * ml,
            name="appearance",
        )
        self.parameters = [self.weights, self.shape, self.presence, self.appearance]
        self.hypotheses = Hypotheses(
            [*self.parameters, coefficients], places, templates, prior.density, beam
        )
        self.model = Model(self.hypotheses, *observed)

    def start(self, found: Sequence[Sequence[Found]], shapes: Sequence[Shape]) -> None:
        """Set the parameters from first hypotheses, listed by image and then by component."""
        self.hypotheses.assign([[each.best(KEPT) for each in image] for image in found], shapes)
        self.model.update(*self.parameters)

    def resume(self, other: "Graph") -> None:
        """Start from another graph's parameters."""
        for mine, theirs in zip(self.parameters, other.parameters, strict=True):
            mine.start(theirs.moments)

    def sweep(self, *others: Node) -> list[float]:
        """Pass messages until the bound gains little, and return its history."""
        order = [self.hypotheses, *self.parameters, *others]
        enough = MIN_GAIN * len(self.hypotheses.places)
        for _ in range(MAX_SWEEPS):
            bounds = self.model.fit(1, 0, order=order).bounds_
            if len(bounds) > 1 and bounds[-1] - bounds[-2] < enough:
                break
        return bounds

    def density(self) -> Density:
        shape, templates = Predictive.of(self.shape), self.hypotheses.templates
        shapes = list(map(Shape, templates, shape.mean, invert(shape.precision)[0], shape.dof))
        appearance = Predictive.of(self.appearance)
        presence = np.clip(self.presence.mean, MIN_PROBABILITY, 1 - MIN_PROBABILITY)
        return Density(self.weights.mean, shapes, presence, appearance, self.hypotheses.density)
