"""The mixture model's quick search, against the exact one; and the shipped model."""

import numpy as np
import pytest
from PIL import Image

from partsmodel import PoseEstimator, evaluate, load_poses
from partsmodel.datasets import list_images, load_image
from partsmodel.features.pyramid import Pyramid
from partsmodel.pose.mixture_search import LOOKS, Search
from partsmodel.pose.model import Scales

ANY = -np.inf


class Counted(Search):
    def __init__(self, model, image, exact, scales=None):
        super().__init__(model, Pyramid(image), exact)
        self.views = []
        if scales:
            self.smallest, self.typical, self.largest = scales.for_image(*self.size)

    def _best(self, view, count, near=None):
        self.views.append((abs(view.step), near is None))
        return super()._best(view, count, near)

    @property
    def scanned(self):
        """The scales at which the whole image was searched."""
        return [cell for cell, whole in self.views if whole]


@pytest.fixture
def model(trained):
    return trained.predictor_.model


def wide(model):
    typical = model.scales.typical
    return Scales(typical / 2.6, typical, typical * 1.3, *model.scales[3:])


def test_the_quick_search_finds_the_exact_ones_poses(trained, signers):
    quick, exact = (trained.predict(signers, 1, ANY, exact) for exact in (False, True))
    assert evaluate(exact, quick).pck > 0.9
    np.testing.assert_allclose(quick.scores, exact.scores, atol=0.25)


def test_the_exact_search_takes_every_scale_and_look(model, signers):
    search = Counted(model, signers.images[0], True, wide(model))
    search.run(1, ANY, ANY)
    assert sorted(search.scanned) == sorted(search._cells())
    assert len(search.views) == len(search.scanned) + len(LOOKS)


def test_the_scan_ends_once_it_is_sure(model, signers):
    search = Counted(model, signers.images[0], False, wide(model))
    search.run(1, ANY, ANY)
    assert search.scanned == [model.scales.typical]


def test_the_scan_of_a_larger_image_reaches_the_resized_subject(model, signers):
    search = Counted(model, signers.images[0].repeat(3, axis=0).repeat(3, axis=1), False)
    search.run(1, ANY, ANY)
    assert max(search.scanned) == pytest.approx(3 * model.scales.typical, rel=0.25)


def test_a_subject_at_the_pruned_scale_is_found(model, signers):
    image, scales = signers.images[0], wide(model)
    # Expecting subjects 2.5 times as large puts this one at the finest scale.
    scales = Scales(*(cell * 2 ** (4 / 3) for cell in scales[:3]), *scales[3:])
    search = Counted(model, image, False, scales)
    (found,) = search.run(1, ANY, np.inf)
    (usual,) = model.find(Pyramid(image), 1, ANY)
    assert min(search.scanned) > min(search._cells())
    assert np.median(abs(found.points - usual.points)) < usual.cell


@pytest.fixture(scope="module")
def shipped():
    return PoseEstimator.load("upper-body")


def test_the_shipped_model_opens_and_sees_nobody_in_a_blank(shipped):
    assert {"head", "left_wrist", "right_shoulder"} <= set(shipped.skeleton_.names)
    assert shipped.training_["converged"]
    assert len(shipped.predict(np.full((240, 320, 3), 128, np.uint8))) == 0


@pytest.mark.parametrize("mode", ["RGB", "L"])
def test_the_shipped_model_on_photographs(shipped, real_data, mode):
    def converted(images):
        return [np.asarray(Image.fromarray(load_image(image)).convert(mode)) for image in images]

    test = load_poses(real_data / "signers/test.json").subset(slice(0, None, 5))
    assert shipped.score(converted(test.images), test.keypoints) > 0.75
    empty = converted(list_images(real_data / "backgrounds")[150:])
    assert np.mean(shipped.decision_function(empty) > 0) < 0.2
