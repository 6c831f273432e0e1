"""The Bayesian constellation model of Fei-Fei, Fergus and Perona."""

from collections.abc import Iterable
from numbers import Real
from typing import Any, Literal, NamedTuple, Self

import numpy as np
from PIL import Image
from sklearn.base import BaseEstimator
from sklearn.utils.validation import check_is_fitted

from partsmodel._checks import whole
from partsmodel._files import StrPath
from partsmodel._threads import ordered_map
from partsmodel.bayes.basis import learn_basis
from partsmodel.bayes.densities import DENSITY_LAYOUT, Density
from partsmodel.bayes.drawing import draw_parts
from partsmodel.bayes.hypotheses import Found, log_ratio
from partsmodel.bayes.nodes import ESTIMATES, Estimate
from partsmodel.bayes.points import Points, Source, describe, listed, with_points
from partsmodel.bayes.prior import PRIOR_LAYOUT, Prior
from partsmodel.bayes.seeds import started_graph
from partsmodel.bayes.storage import Layout, read_arrays, write_arrays
from partsmodel.datasets.images import ImageSource, load_image
from partsmodel.errors import InputError

MAX_PARTS = 64
MAX_COMPONENTS = 32
MAX_BEAM_BYTES = 2**30
BASES = ("fixed", "learned")
LAYOUT: Layout = {
    **PRIOR_LAYOUT,
    **DENSITY_LAYOUT,
    "whitener": ("axes", "dim"),
    "bounds": ("sweeps",),
    "threshold": (),
    "false_alarms": (),
    "settings": (5,),
}


class Detection(NamedTuple):
    """The best hypothesis in one image."""

    score: float  # as `decision_function`: positive if the object is judged present
    component: int
    parts: np.ndarray  # (parts, 3): each patch's centre x, y and side in pixels; NaN if missing


class Constellation(BaseEstimator):
    """A category learned from a few images, with no boxes, alignment or segmentation.

    `method` is "bayes" (the predictive density), "map" or "ml". `n_components` above 1 fits a
    mixture, for a category with several views. `basis="learned"` learns the appearance basis
    within the model. `beam` hypotheses are kept at each step of the sum. The object is judged
    present above the score that the share `false_alarms` of the prior's backgrounds reach.

    Fewer parts or components are used if the images have too few points, or are too few.
    """

    def __init__(
        self,
        prior: Prior,
        method: Estimate = "bayes",
        *,
        n_parts: int = 24,
        n_components: int = 1,
        basis: Literal["fixed", "learned"] = "fixed",
        beam: int = 64,
        false_alarms: float = 0.1,
        n_jobs: int | None = None,
    ) -> None:
        self.prior = prior
        self.method = method
        self.n_parts = n_parts
        self.n_components = n_components
        self.basis = basis
        self.beam = beam
        self.false_alarms = false_alarms
        self.n_jobs = n_jobs

    def _check(self) -> None:
        if not isinstance(self.prior, Prior):
            raise InputError(f"prior must come from learn_prior, not {type(self.prior).__name__}")
        if self.method not in ESTIMATES:
            raise InputError(f"method must be one of {ESTIMATES}, not {self.method!r}")
        if self.basis not in BASES:
            raise InputError(f"basis must be 'fixed' or 'learned', not {self.basis!r}")
        if not isinstance(self.false_alarms, Real) or not 0 <= float(self.false_alarms) <= 1:
            raise InputError(f"false_alarms must be from 0 to 1, not {self.false_alarms!r}")
        whole(self.n_parts, "n_parts", 1, MAX_PARTS)
        whole(self.n_components, "n_components", 1, MAX_COMPONENTS)
        whole(self.beam, "beam", 1, MAX_BEAM_BYTES // (16 * (3 * self.n_parts + 3) ** 2))

    def fit(self, images: Iterable[Source], y: None = None) -> Self:
        """Learn from files or arrays that each show the object somewhere."""
        self._check()
        if y is not None:
            raise InputError("fit takes images of the object alone, and no labels")
        prior, described = self.prior, with_points(images, "images", self.n_jobs)
        graph = started_graph(
            prior, self.method, described, self.n_parts, self.n_components, self.beam
        )
        bounds = graph.sweep()
        whitener, density = prior.whitener, graph.density()
        if self.basis == "learned":
            projections = np.vstack([prior.project(image) for image in described])
            whitener, density, bounds = learn_basis(prior, graph, projections)
        scores = [
            log_ratio(density.search(places, projections @ whitener, self.beam))
            for places, projections in prior.backgrounds
        ]
        self.whitener_, self.density_, self.bounds_ = whitener, density, bounds
        self.threshold_ = float(np.quantile(scores, 1 - self.false_alarms))
        return self

    def _search(self, points: Points) -> list[Found]:
        coefficients = self.prior.project(points) @ self.whitener_
        return self.density_.search(points.places, coefficients, self.beam)

    def _detect(self, image: Source) -> Detection:
        points = describe(image)
        found = self._search(points)
        component = int(np.argmax([each.scores.max() for each in found]))
        rows = found[component].best(1).points[0]
        parts = np.full((len(rows), 3), np.nan)
        parts[rows >= 0] = points.windows(rows[rows >= 0])
        return Detection(log_ratio(found) - self.threshold_, component, parts)

    def detect(self, images: Iterable[Source]) -> list[Detection]:
        """Each image's score, and where its parts are."""
        check_is_fitted(self)
        self._check()
        return list(ordered_map(self._detect, listed(images, "images"), self.n_jobs))

    def decision_function(self, images: Iterable[Source]) -> np.ndarray:
        """The log likelihood ratio of object to clutter, less `threshold_`, for each image."""
        return np.array([detection.score for detection in self.detect(images)])

    def predict(self, images: Iterable[Source]) -> np.ndarray:
        """Whether the object is present in each image."""
        return self.decision_function(images) > 0

    def draw(self, image: ImageSource) -> Image.Image:
        """The image with its parts ringed, each in its own colour, and the verdict."""
        if isinstance(image, Points):
            raise InputError("draw needs the image itself, not its points")
        pixels = load_image(image)
        (detection,) = self.detect([pixels])
        return draw_parts(pixels, detection.parts, detection.score)

    def save(self, path: StrPath) -> None:
        """Write the fitted model, with its prior, as one .npz file."""
        check_is_fitted(self)
        self._check()
        choices = ESTIMATES.index(self.method), BASES.index(self.basis)
        own: dict[str, Any] = {
            "whitener": self.whitener_,
            "bounds": self.bounds_,
            "threshold": self.threshold_,
            "false_alarms": self.false_alarms,
            "settings": [*choices, self.n_parts, self.n_components, self.beam],
        }
        write_arrays(path, self.prior.arrays() | self.density_.arrays() | own)

    @classmethod
    def load(cls, path: StrPath) -> Self:
        arrays = read_arrays(path, "constellation", LAYOUT)
        method, basis, parts, components, beam = arrays["settings"].tolist()
        model = cls(Prior.from_arrays(arrays)).set_params(
            method=dict(enumerate(ESTIMATES)).get(method),
            basis=dict(enumerate(BASES)).get(basis),
            n_parts=parts,
            n_components=components,
            beam=beam,
            false_alarms=float(arrays["false_alarms"]),
        )
        model.whitener_, model.bounds_ = arrays["whitener"], arrays["bounds"].tolist()
        model.density_ = Density.from_arrays(arrays, model.prior.density)
        model.threshold_ = float(arrays["threshold"])
        return model
