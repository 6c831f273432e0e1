import warnings
from dataclasses import replace
from types import SimpleNamespace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal

from partsmodel import PoseEstimator
from partsmodel.datasets import Poses, render_backgrounds, render_signers
from partsmodel.datasets.stickmen import STICKMEN_SKELETON, STICKS
from partsmodel.errors import InputError
from partsmodel.features.pyramid import Pyramid
from partsmodel.inference import max_marginals
from partsmodel.learning import DualDecomposition
from partsmodel.learning.problems import Negative, Positive
from partsmodel.pose import limbs_anchor, limbs_training, metrics
from partsmodel.pose.anatomy import study
from partsmodel.pose.limbs import LimbsModel
from partsmodel.pose.limbs_candidates import SNAP, choose_tiles, learn_rule
from partsmodel.pose.limbs_parts import Limbs, derive_limbs, occluded_parts
from partsmodel.pose.limbs_training import LimbsTraining
from partsmodel.pose.views import View, as_complex, as_pairs

ARM = Limbs(np.array([[0, 1], [1, 2]]), np.array([-1, 0]))


def snakes(n, seed, joints=3, turn=0.2, cover=0.0):
    """Grey pictures of a jointed stroke with a large head. A slab may hide its last limb."""
    random = np.random.default_rng(seed)
    y, x = np.indices((120, 120))
    grid, images, points = x + 1j * y, [], []
    covered = random.random(n) < cover
    for hidden in covered:
        angles = np.pi / 2 + turn * random.uniform(-1, 1) + random.normal(0, 0.25, joints - 1)
        chain = np.cumsum([0, *(24 * np.exp(1j * angles))])
        chain += 60 + 60j - chain.mean() + random.uniform(-10, 10, 2) @ [1, 1j]
        image = random.normal(60, 6, grid.shape)
        for limb in range(joints - 1):
            axis = np.linspace(chain[limb], chain[limb + 1], 12)
            image[abs(grid[..., None] - axis).min(axis=2) < 4 - limb] = 220 - 50 * limb
        image[abs(grid - chain[0]) < 9] = 250
        if hidden:
            image[abs(grid - chain[-1]) < 21] = 60
        images.append(image.astype(np.uint8))
        points.append(as_pairs(chain))
    data = Poses.from_arrays(images, points, [(k, k + 1) for k in range(joints - 1)])
    visible = data.visible.copy()
    visible[covered, -1] = False
    return replace(data, visible=visible)


def prepared(data, **settings):
    return PoseEstimator("limbs", **{"copies": 1, "n_jobs": 1} | settings).prepare(data)[1]


def learned(training):
    problem = training.problem()
    learner = DualDecomposition(training.default_C(problem), 0.05, n_jobs=1).fit(problem)
    return training.model(learner.coef_, learner.intercept_)


def best(model, data):
    return [model.find(Pyramid(image), 1, -np.inf)[0] for image in data.images]


def pixel_error(model, data):
    points = np.array([one.points for one in best(model, data)])
    return np.median(abs(points - as_complex(data.keypoints)))


@pytest.fixture(scope="module")
def training():
    return prepared(snakes(40, 0, cover=0.3), copies=2)


@pytest.fixture(scope="module")
def model(training):
    return learned(training)


def test_an_upper_body_has_the_papers_six_parts():
    shape = np.array([-8j, -3j, 0, 13j, -6, -7 + 8j, -7 + 15j, 6, 7 + 8j, 7 + 15j])
    points = 5 * shape + 100 + 100j + np.random.default_rng(0).normal(size=(9, 10))
    images = [np.zeros((200, 200), np.uint8)] * 9
    limbs = derive_limbs(study(Poses.from_arrays(images, as_pairs(points), STICKMEN_SKELETON)))
    assert sorted(map(sorted, limbs.keypoints.tolist())) == sorted(map(sorted, STICKS))
    outer = limbs.keypoints[:, 1].tolist()
    above = {outer[part]: outer[parent] for parent, part in limbs.edges}
    assert above == {0: 3, 5: 3, 8: 3, 6: 5, 9: 8}


@given(st.lists(st.integers(0, 1000), min_size=1, max_size=20))
def test_the_parts_of_any_tree_cover_its_keypoints(draws):
    edges = sorted((draw % child, child) for child, draw in enumerate(draws, 1))
    points = np.random.default_rng(0).normal(size=(3, len(edges) + 1)) + 0j
    limbs = derive_limbs(SimpleNamespace(edges=edges, shapes=points))
    assert set(limbs.keypoints.ravel()) == set(range(len(edges) + 1))
    assert all(0 <= parent < part for parent, part in limbs.edges)


@pytest.mark.parametrize(
    ("points", "visible", "expected"),
    [
        ([50, 50 + 30j, 50 + 60j], [1, 1, 1], [0, 0]),
        ([50, 50 + 30j, 50 + 60j], [1, 1, 0], [0, 1]),
        ([50, 50 + 30j, 50 + 60j], [1, 0, 1], [0, 0]),
        ([50, 50 + 30j, 51], [1, 1, 1], [1, 0]),  # folded back over the upper limb
        ([50 + 65j, 50 + 95j, 50 + 125j], [1, 1, 1], [0, 1]),  # out of the picture
    ],
)
def test_occlusion_flags(points, visible, expected):
    found = occluded_parts(ARM, np.array(points), np.array(visible, bool), 4, (100, 100))
    assert_array_equal(found, expected)


@given(st.integers(0, 1000), st.floats(0.5, 30))
def test_tiles_reach_every_truth_even_a_stray(seed, length):
    random = np.random.default_rng(seed)
    start = random.normal(size=(100, 2)) @ [1, 1j]
    samples = np.column_stack([start, start + length * np.exp(0.3j * random.normal(size=100))])
    truths = np.vstack([samples[:5], samples[0, ::-1] + 15j])
    tiles = choose_tiles(samples, truths, 20)
    assert max(tiles.errors(ends).min() for ends in truths) <= 2 * SNAP * tiles.cell


def test_the_rule_is_learned_from_the_poses_and_turns_with_the_parent():
    random = np.random.default_rng(0)
    parent = np.tile([0, 8j], (500, 1))
    start = 3 + 8j + 0.3 * random.normal(size=(500, 2)) @ [1, 1j]
    child = np.column_stack([start, start + 6 * np.exp(1j * random.uniform(0, 1, 500))])
    rule = learn_rule(parent, child, 1)
    assert rule.holds(parent, child, 1).mean() > 0.95
    assert rule.holds(parent * 1j + 5, child * 1j + 5, 1).mean() > 0.95
    assert not rule.holds(parent, child - 3, 1).any()
    assert not rule.holds(parent, 2 * start[:, None] - child, 1).any()


def test_the_anchor_is_the_linear_discriminant():
    random = np.random.default_rng(0)
    scenery = random.normal(size=(6, 9, 9, 2)).cumsum(axis=2) / 10
    subject = random.normal(size=(3, 3, 2))
    mean = scenery.mean(axis=(0, 1, 2))
    padded = np.pad(scenery - mean, ((0, 0), (2, 2), (2, 2), (0, 0)))
    windows = np.array([padded[:, y : y + 3, x : x + 3] for y in range(11) for x in range(11)])
    windows = windows.reshape(-1, 18)
    covariance = windows.T @ windows / scenery[..., 0].size
    covariance += limbs_anchor.RIDGE * scenery.var(axis=(0, 1, 2)).mean() * np.eye(18)
    expected = np.linalg.solve(covariance, (subject - mean).ravel())
    expected /= expected @ (subject - mean).ravel()
    anchor = limbs_anchor.learn_anchor(subject, scenery, 1, False)
    assert_allclose(anchor.template.ravel(), expected, atol=0.02 * abs(expected).max())
    assert (anchor.template * subject).sum() + anchor.bias == pytest.approx(1, abs=1e-4)


class CellMeans:
    stride = 2

    def __call__(self, image):
        image = np.atleast_3d(image)
        return image.reshape(len(image) // 2, 2, -1, 2, image.shape[2]).mean(axis=(1, 3)) / 255


@pytest.mark.parametrize("mirrored", [False, True])
def test_a_poses_features_lie_in_the_limbs_own_frame(model, mirrored):
    y, x = np.indices((256, 256), np.uint8)
    image = Pyramid(np.dstack([x, y, x]))  # each pixel tells where it is
    layout = replace(model.layout, features=CellMeans(), mean=np.zeros(3, np.float32))
    frame = View(2 * np.exp(0.4j), mirrored, 128 + 128j)
    scene, tiles = layout.scene_in(image, frame), layout.tiles[0]
    for pose in range(0, len(tiles.ends), 37):
        patch = scene.graph.label_features(0, pose)[: layout.starts[1] - 2]
        seen = 255 * as_complex(patch.reshape(*tiles.template, -1)[..., :2])
        inner, outer = frame.to_image(tiles.ends[pose])
        assert abs(seen.mean() - (inner + outer) / 2) < 0.3
        assert abs(np.angle((seen[-1] - seen[0]).mean() / (outer - inner))) < 0.03


def test_inference_is_exact_over_the_putative_poses(model):
    image, layout = Pyramid(snakes(1, 5).images[0]), model.layout
    frame = model.frames(image, 1)[0][1]
    graph = layout.scene_in(image, frame).graph
    unaries = [
        np.array([graph.label_features(part, label) for label in range(2 * len(tiles.ends))])
        @ model.weights[:-1]
        for part, tiles in enumerate(layout.tiles)
    ]
    first, second = (tiles.ends.astype(np.complex64) for tiles in layout.tiles)
    valid = layout.rules[0].holds(first[:, None], second, layout.limbs.joint(1))
    assert 0 < valid.mean() < 0.5 and model.weights[-2] > 0
    expected = max_marginals(unaries, {(0, 1): model.weights[-2] * np.tile(valid, (2, 2))})
    for found, scores in zip(model._search(image, frame).scores, expected, strict=True):
        assert_allclose(found, np.sort(scores)[::-1][: len(found)], atol=2e-3)


def test_the_problem_is_detection_with_the_truth_among_the_labels(training):
    problem = training.problem()
    assert len(problem.positive) == len(problem.negative) == 40 * 2 * 2
    assert not len(problem.ranking) and problem.nonnegative == [problem.n_weights - 1]
    for example in problem.examples:
        assert isinstance(example.terms[0], Positive) and isinstance(example.terms[-1], Negative)
        truth = example.terms[0].truth + np.array([0, example.scene.sizes[0]])
        assert not np.isin(truth, example.scene.excluded).any()
    assert len(training.problem(np.arange(5)).examples) == 10
    assert training.reached > 0.95


def test_it_finds_limbs_and_says_which_are_occluded(model):
    plain, covered = snakes(10, 1), snakes(10, 2, cover=1)
    assert pixel_error(model, plain) < 3
    assert np.mean([one.visible for one in best(model, plain)]) > 0.9
    head, _, tail = np.mean([one.visible for one in best(model, covered)], axis=0)
    assert head >= 0.9 and tail <= 0.3


def test_two_subjects_in_one_image(model):
    data = snakes(2, 3)
    found = model.find(Pyramid(np.hstack(data.images)), 2, -np.inf)
    points = sorted((one.points for one in found), key=lambda points: points[0].real)
    assert abs(points - as_complex(data.keypoints) - [[0], [120]]).max() < 10


@pytest.mark.parametrize("shape", [(1, 1), (3, 400), (40, 40, 3)])
def test_any_image_gives_a_finite_pose(model, shape):
    (found,) = model.find(Pyramid(np.zeros(shape, np.uint8)), 1, -np.inf)
    assert np.isfinite([found.score, *found.points, *found.evidence.ravel()]).all()


def test_templates(model):
    names, weights = zip(*model.templates(), strict=True)
    assert len(set(names)) == 2
    assert [w.shape for w in weights] == [(*tiles.template, 31) for tiles in model.layout.tiles]


def test_a_subject_that_faces_any_way():
    model = learned(prepared(snakes(40, 0, turn=np.pi)))
    assert model.anchor.any_heading and pixel_error(model, snakes(6, 1, turn=np.pi)) < 4


def test_one_limb_with_features_of_ones_own():
    model = learned(prepared(snakes(20, 0, joints=2), features=CellMeans()))
    assert pixel_error(model, snakes(6, 1, joints=2)) < 4


def test_an_unlabelled_limb_is_wrong_nowhere():
    data = snakes(8, 0)
    keypoints = data.keypoints.copy()
    keypoints[0, 2] = np.nan
    data = Poses.from_arrays(data.images, keypoints, data.skeleton)
    examples = prepared(data).problem().examples
    assert [len(example.terms) for example in examples] == [2] + [4] * 7


def test_threads_do_not_change_the_model():
    first, second = (learned(prepared(snakes(6, 0), n_jobs=n)) for n in (1, 3))
    assert_array_equal(first.weights, second.weights)


def test_ablation(training):
    layout = LimbsTraining(training.subjects, 1, 0, limbs_training.INGREDIENTS).layout
    assert layout.copies == 1 and not layout.features.skin.grey.any()
    assert not len(layout.rules[0].pairs(*layout.tiles, 0)) and np.ptp(layout.densities[0]) == 0
    with pytest.raises(InputError, match="no wings"):
        LimbsTraining(training.subjects, 1, 0, ["wings"])


@pytest.mark.parametrize("name", ["weights", "mean", "anchor", "tiles0", "density1", "ellipse1"])
@pytest.mark.parametrize("damage", [lambda a: a[..., :-1], lambda a: a * np.nan])
def test_a_damaged_state_is_refused(model, name, damage):
    settings, arrays = model.state()
    with pytest.raises(InputError):
        LimbsModel.from_state(settings, arrays | {name: damage(arrays[name])}, None)


def test_signers_from_fit_to_a_saved_model(tmp_path):
    test = render_signers(8, seed=1)
    with warnings.catch_warnings(action="error"):
        estimator = PoseEstimator("limbs", copies=2, n_jobs=1)
        estimator.fit(render_signers(40), backgrounds=render_backgrounds(4))
    poses = estimator.predict(test, min_score=-np.inf)
    assert metrics.evaluate(test, poses).pcp > 0.7
    estimator.save(tmp_path / "limbs.npz")
    again = PoseEstimator.load(tmp_path / "limbs.npz").predict(test.images[:2], min_score=-np.inf)
    assert_array_equal(again.keypoints, poses.keypoints[:2])
    assert estimator.decision_function(render_backgrounds(2, 1)).max() < np.median(poses.scores)
