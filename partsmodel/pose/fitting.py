"""Steps of training that both pose models share."""

import numpy as np
import sklearn

from partsmodel._checkpoint import digest, software
from partsmodel._core import ISA
from partsmodel.datasets.images import ImageFile, ImageSource, load_image, portable
from partsmodel.features.pyramid import Pyramid
from partsmodel.learning.base import Learner
from partsmodel.learning.problems import Negative, Problem
from partsmodel.pose.calibration import Outcome
from partsmodel.pose.model import Instance, PoseModel
from partsmodel.pose.training_set import TrainingSet
from partsmodel.pose.views import View

HELD_OUT = 48  # the most images that calibration predicts
PROBES = 8  # views by which a user's own features are recognised


def identity(subjects: TrainingSet, settings: dict) -> str:
    """A hash of all that the trained model depends on. Images count by content, not by name."""
    data, own = subjects.data, subjects.own_features

    def content(source: ImageSource) -> str:
        image = portable(source)
        return digest(image.data if isinstance(image, ImageFile) else image)

    def probe(instance: int, image: Pyramid) -> str:
        assert own is not None
        points, cell = subjects.anatomy.points[instance], subjects.anatomy.cells[instance]
        view = View(complex(cell)).around(points, 2, (image.height, image.width))
        return digest(view.features(image, own, 2), own.stride)

    n = len(subjects.image_index)
    images = subjects.map("reading", lambda i: content(data.images[i]), range(len(data.images)))
    return digest(
        (software(), ISA, np.__version__, sklearn.__version__),
        sorted(settings.items()),
        (data.skeleton.names, data.skeleton.edges),
        *(data.image_index, data.keypoints, data.visible, data.crowds),
        list(images),
        list(subjects.map("reading", content, subjects.backgrounds)),
        own is not None
        and subjects.each_instance("reading", probe, np.arange(0, n, n // PROBES + 1)),
    )


def outcome(
    subjects: TrainingSet, model: PoseModel, true_score: float, images: np.ndarray, most: int
) -> Outcome:
    """How a model does on at most so many of these training images."""
    truth = subjects.data.subset(images[:: len(images) // (most + 1) + 1])
    counts = np.bincount(truth.image_index, minlength=len(truth.images))

    def find(index: int) -> list[Instance]:
        image = Pyramid(load_image(truth.images[index]))
        return model.find(image, int(counts[index]) + 2, -np.inf)

    return Outcome(truth, list(subjects.map("calibrating", find, range(len(counts)))), true_score)


def background_scores(subjects: TrainingSet, model: PoseModel) -> list[float]:
    """The best pose's score in some of the images without the subject."""
    images = subjects.backgrounds[:: len(subjects.backgrounds) // (HELD_OUT + 1) + 1]

    def find(image: ImageSource) -> list[Instance]:
        return model.find(Pyramid(load_image(image)), 1, -np.inf)

    return [some[0].score for some in subjects.map("calibrating", find, images) if some]


def true_score(learner: Learner, problem: Problem) -> float:
    """The mean score of the problem's true poses."""
    weights = np.append(learner.coef_, 0).astype(np.float32)
    truths = [(scene, term) for scene, term in problem.terms if not isinstance(term, Negative)]
    scores = [scene.graph.score_pose(weights, term.truth) for scene, term in truths]
    return float(np.mean(scores)) + learner.intercept_
