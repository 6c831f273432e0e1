"""The constellation model as a graph of the engine's nodes."""

from collections.abc import Sequence

import numpy as np

from partsmodel.bayes.densities import Density, Predictive
from partsmodel.bayes.discrete import Dirichlet
from partsmodel.bayes.hypotheses import KEPT, Found, Hypotheses, Shape
from partsmodel.bayes.model import Model
from partsmodel.bayes.nodes import Estimate, Variable
from partsmodel.bayes.precisions import NormalWishart, invert
from partsmodel.bayes.prior import Prior

ML_FLOOR = 0.3, 0.3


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
    ) -> None:
        components, parts = templates.shape[:2]
        ml = method == "ml"

        def gaussian(
            mean: np.ndarray, count: float, strength: float, covariance: np.ndarray, floor, name: str
        ) -> NormalWishart:
            return NormalWishart(
                mean,
                count,
                strength + len(covariance) - 1,
                strength * covariance,
                plates=(components,) if name == "shape" else (components, parts),
                estimate=method,
                min_variance=floor * ml,
                name=name,
            )

        self.weights = Dirichlet(np.ones(components), estimate=method, name="weights")
        self.shape = gaussian(
            np.tile(templates.mean(axis=1), parts),
            prior.shape_count,
            prior.shape_strength,
            np.diag(np.tile(prior.shape_variance, parts)),
            ML_FLOOR[0] * 1e-3,
            "shape",
        )
        self.presence = Dirichlet(
            prior.presence, plates=(components, parts), estimate=method, name="presence"
        )
        self.appearance = gaussian(
            prior.appearance_mean,
            prior.appearance_count,
            prior.appearance_strength,
            prior.appearance_covariance,
            ML_FLOOR[1],
            "appearance",
        )
        self.parameters = [self.weights, self.shape, self.presence, self.appearance]
        self.hypotheses = Hypotheses(
            [*self.parameters, coefficients], places, templates, prior.density, beam
        )
        self.model = Model(self.hypotheses)

    def start(self, found: Sequence[Sequence[Found]], shapes: Sequence[Shape]) -> None:
        """Set the parameters from first hypotheses, listed by image and then by component."""
        self.hypotheses.assign([[each.best(KEPT) for each in image] for image in found], shapes)
        self.model.update(*self.parameters)

    def density(self) -> Density:
        shape, templates = Predictive.of(self.shape), self.hypotheses.templates
        shapes = list(map(Shape, templates, shape.mean, invert(shape.precision)[0], shape.dof))
        appearance = Predictive.of(self.appearance)
        return Density(
            self.weights.mean, shapes, np.clip(self.presence.mean,.02,.98), appearance, self.hypotheses.density
        )
