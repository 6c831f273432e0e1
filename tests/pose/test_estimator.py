import os
from dataclasses import replace

import numpy as np
import pytest
from PIL import Image
from sklearn.base import clone
from sklearn.exceptions import ConvergenceWarning, NotFittedError
from sklearn.model_selection import GridSearchCV
from sklearn.utils import estimator_checks

from partsmodel import InputError, PoseEstimator, Poses, Skeleton, evaluate
from partsmodel.datasets import render_backgrounds
from partsmodel.features import hog
from partsmodel.learning import ISVM2

ANY = -np.inf


def small(**settings):
    return PoseEstimator(**{"copies": 2, "n_jobs": 1} | settings)


def recall(estimator, data):
    """PCK on images that it was trained on, whatever the scores."""
    return evaluate(data, estimator.predict(data, min_score=ANY)).pck


def assert_same(first, second):
    for name in "image_index", "keypoints", "visible", "scores", "confidence":
        np.testing.assert_array_equal(getattr(first, name), getattr(second, name))


@pytest.fixture(scope="module")
def few(signers):
    return signers.subset(slice(5))


class Gradients:
    stride = 4

    def __call__(self, image):
        return hog(image, self.stride)[..., 18:27].astype(float)


@pytest.mark.parametrize(
    "check",
    [
        estimator_checks.check_no_attributes_set_in_init,
        estimator_checks.check_get_params_invariance,
        estimator_checks.check_set_params,
        estimator_checks.check_do_not_raise_errors_in_init_or_set_params,
        estimator_checks.check_estimator_cloneable,
    ],
)
def test_scikit_learn_checks(check):
    check("PoseEstimator", PoseEstimator())


def test_a_clone_is_not_fitted(trained, signers, tmp_path):
    fresh = clone(trained)
    assert fresh.get_params() == trained.get_params()
    for use in lambda: fresh.predict(signers), lambda: fresh.save(tmp_path / "model.npz"):
        with pytest.raises(NotFittedError):
            use()


def test_grid_search(few):
    search = GridSearchCV(small(), {"tol": [0.5]}, cv=[([0, 1, 2], [0])], refit=False)
    search.set_params(error_score="raise").fit(list(few.images), few.keypoints)
    assert search.best_score_ > 0.5


def test_predictions(trained, signers):
    poses = trained.predict(signers)
    assert poses.skeleton.names == signers.skeleton.names
    assert poses.image_index.tolist() == list(range(12))
    assert poses.keypoints.shape == (12, 8, 2)
    assert poses.visible.shape == poses.confidence.shape == (12, 8)
    assert (poses.scores >= 0).all()
    assert trained.score(signers) > 0.9
    np.testing.assert_allclose(trained.decision_function(signers.images[:2]), poses.scores[:2])


def test_the_learner_reports_its_bounds(trained):
    learner, report = trained.learner_, trained.training_
    assert 0 < learner.lower_bound_ <= learner.objective_ == report["objective"]
    assert report["converged"] and report["gap"] <= trained.tol
    assert len(report["history"]) == report["n_sweeps"]


def test_stopping_short_is_not_convergence(few):
    with pytest.warns(ConvergenceWarning):
        report = small(tol=1e-9, time_limit=0).fit(few).training_
    assert (report["converged"], report["stop_reason"]) == (False, "time_limit")


def test_plain_arrays_and_any_number_of_threads_give_the_same_model(trained, signers):
    flagged = np.dstack([signers.keypoints, 1 + signers.visible])
    images, before, stages = np.stack(signers.images), flagged.copy(), []
    estimator = small(n_jobs=3)
    fitted = estimator.fit(images, flagged, skeleton=signers.skeleton, progress=stages.append)
    assert fitted is estimator
    np.testing.assert_array_equal(flagged, before)
    np.testing.assert_array_equal(estimator.learner_.coef_, trained.learner_.coef_)
    assert_same(estimator.predict(images[:4], 3, ANY), trained.predict(images[:4], 3, ANY))
    assert all(0 <= now.done <= now.total for now in stages)
    assert any(now.gap is not None for now in stages)


def test_a_learner_given_as_an_object_is_left_unfitted(few):
    learner = ISVM2()
    estimator = small(learner=learner, tol=0.5).fit(few)
    assert isinstance(estimator.learner_, ISVM2) and not hasattr(learner, "coef_")


def test_grey_and_colour_mix(trained, few):
    grey = replace(few, images=[np.array(Image.fromarray(i).convert("L")) for i in few.images])
    estimator = small().fit(grey)
    assert min(recall(estimator, grey), recall(estimator, few), recall(trained, grey)) > 0.7


@pytest.mark.parametrize("copies", [2, None])
@pytest.mark.parametrize("count", [1, 2, 4])
def test_very_few_images(signers, count, copies):
    data = signers.subset(slice(count))
    assert small(copies=copies).fit(data).score(data) > 0.8


@pytest.mark.parametrize("edges", [(), ((0, 1), (1, 2), (2, 0), (1, 5), (2, 5)), ((2, 3), (6, 7))])
def test_no_skeleton_loops_and_pieces(few, edges):
    estimator = small().fit(replace(few, skeleton=Skeleton(few.skeleton.names, edges)))
    assert len(estimator.skeleton_.edges) == (len(edges) or 7)
    assert recall(estimator, few) > 0.8


def test_two_keypoints(few):
    data = few.reordered(["head", "neck"])
    errors = evaluate(data, small().fit(data).predict(data, min_score=ANY)).errors
    assert np.median(errors) < 3


def test_unlabelled_keypoints_are_not_taken_for_the_corner(signers):
    points = signers.keypoints.copy()
    points[::2, 3] = points[1::3, 7] = np.nan
    data = replace(signers, keypoints=points)
    poses = small().fit(data).predict(data, min_score=ANY)
    assert evaluate(data, poses).pck > 0.8
    assert np.linalg.norm(poses.keypoints, axis=2).min() > 15


def test_a_keypoint_that_nobody_labels_is_named(few):
    with pytest.raises(InputError, match="tail"):
        small().fit(few.reordered([*few.skeleton.names, "tail"]))


def test_occlusion_is_learned(signers):
    images, visible = [image.copy() for image in signers.images], signers.labelled
    for row in range(0, 12, 2):
        x, y = signers.keypoints[row, 0].astype(int)
        images[row][max(y - 14, 0) : y + 12, x - 14 : x + 14] = 90
        visible[row, 0] = False
    data = replace(signers, images=images, visible=visible)
    poses = small().fit(data).predict(data, min_score=ANY)
    assert (poses.visible == visible).mean(axis=0).min() > 0.8


def test_a_wildly_wrong_annotation_is_skipped(signers):
    points = signers.keypoints.copy()
    points[3, 4] = 90_000, -5_000
    with pytest.warns(UserWarning, match="skipped 1 of 12"):
        estimator = small().fit(replace(signers, keypoints=points))
    assert estimator.skipped_.tolist() == [3]
    assert recall(estimator, signers) > 0.8


def test_an_annotation_outside_its_image_does_not_stop_training(few):
    points = few.keypoints.copy()
    points[1] += 5_000
    assert recall(small().fit(replace(few, keypoints=points)), few.subset([0, 2, 3])) > 0.8


@pytest.mark.parametrize("shape", [(1, 1), (3, 5, 3), (1, 4000), (4000, 2, 3), (120, 144, 3)])
@pytest.mark.parametrize("shade", [0, 255])
def test_tiny_thin_and_blank_images_hold_nobody(trained, shape, shade):
    image = np.full(shape, shade, np.uint8)
    assert trained.predict([image]).keypoints.shape == (0, 8, 2)
    assert np.isfinite(trained.predict([image], 3, ANY).keypoints).all()


def test_backgrounds_teach_that_nobody_is_there(signers):
    rooms = render_backgrounds(12, seed=5, size=(120, 144))
    estimator = small().fit(signers, backgrounds=rooms[:6])
    assert len(estimator.predict(rooms[6:])) <= 1
    assert len(estimator.predict(signers)) == 12


def test_a_huge_image(trained, signers):
    one = signers.subset([0])
    image = np.array(Image.fromarray(one.images[0]).resize((144 * 24, 120 * 24)))
    assert recall(trained, replace(one, images=[image], keypoints=one.keypoints * 24 + 11.5)) > 0.8


def test_no_images(trained):
    assert trained.predict([]).keypoints.shape == (0, 8, 2)


def test_several_instances(signers):
    images = [np.hstack(signers.images[i : i + 2]) for i in range(0, 12, 2)]
    points = signers.keypoints.reshape(6, 2, 8, 2) + np.array([[[0, 0]], [[144, 0]]])
    pairs = Poses.from_arrays(images, points, signers.skeleton)
    estimator = small(max_poses=2).fit(pairs)
    poses = estimator.predict(pairs)
    assert np.bincount(poses.image_index).tolist() == [2] * 6
    assert (poses.scores[::2] >= poses.scores[1::2]).all()
    assert evaluate(pairs, poses).pck > 0.8
    assert len(estimator.predict(pairs, max_poses=1)) == 6


def test_own_features(few, tmp_path):
    estimator, path = small(features=Gradients()).fit(few), tmp_path / "own.npz"
    assert recall(estimator, few) > 0.8
    estimator.save(path)
    assert_same(PoseEstimator.load(path, Gradients()).predict(few), estimator.predict(few))
    with pytest.raises(InputError, match=r"own\.npz.*Gradients"):
        PoseEstimator.load(path)


@pytest.mark.parametrize(
    "spoil", [lambda m: m[..., 0], lambda m: m[1:], lambda m: m * np.nan, lambda m: None]
)
def test_faulty_own_features(few, spoil):
    class Faulty(Gradients):
        def __call__(self, image):
            return spoil(super().__call__(image))

    with pytest.raises(InputError, match="feature"):
        small(features=Faulty()).fit(few)


def test_save_and_load(trained, model_file, few):
    loaded = PoseEstimator.load(os.fspath(model_file))
    assert loaded.get_params() == trained.get_params() | {"n_jobs": None}
    assert (loaded.skeleton_, loaded.training_) == (trained.skeleton_, trained.training_)
    assert_same(loaded.predict(few, 2, ANY), trained.predict(few, 2, ANY))


@pytest.mark.parametrize(
    ("name", "value"),
    [
        ("model", "deep"),
        ("learner", "sgd"),
        ("tol", -1),
        ("tol", np.nan),
        ("C", 0),
        ("C", "1"),
        ("copies", 0),
        ("max_poses", 0),
        ("time_limit", -1),
        ("n_jobs", 0),
        ("random_state", -1),
        ("features", hog),
    ],
)
def test_a_bad_setting_is_named_before_any_work(few, name, value):
    def progress(now):
        pytest.fail(f"it reached the stage {now.stage!r}")

    with pytest.raises(InputError, match=name):
        small(**{name: value}).fit(few, progress=progress)


def test_bad_data(trained, few):
    images = list(few.images)
    for arguments in [
        (images,),
        (few, few.keypoints),
        (images, few.keypoints[:2]),
        (images, few.keypoints[..., :1]),
        (images, few.keypoints * np.nan),
        (images, few.keypoints * 0),
        ([], []),
        (["missing.png"], few.keypoints[:1]),
    ]:
        with pytest.raises(InputError):
            small().fit(*arguments)
    for image in np.zeros(5), np.zeros((0, 5)), np.full((9, 9), np.nan), None, "missing.png":
        with pytest.raises(InputError):
            trained.predict(image)
    with pytest.raises(InputError, match="min_score"):
        trained.predict(few, min_score=np.nan)
