from dataclasses import replace

import numpy as np
import pytest
import scipy.io
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal

from partsmodel.datasets import Poses, Skeleton
from partsmodel.datasets._problems import Problems
from partsmodel.datasets.stickmen import STICKMEN_SKELETON, read_sticks
from partsmodel.errors import InputError
from partsmodel.pose.metrics import buffy_pcp, evaluate, match

SKELETON = Skeleton(("shoulder", "elbow", "wrist"), ((0, 1), (1, 2)))
ARM = np.array([[0.0, 0], [0, 100], [40, 100]])
pytestmark = pytest.mark.filterwarnings("error")


def poses(*images, scores=None):
    return replace(Poses.from_arrays(["a"] * len(images), images, SKELETON), scores=scores)


def moved(x, y=0, part=slice(None)):
    arm = ARM.copy()
    arm[part] += (x, y)
    return arm


def test_a_better_pose_with_a_lower_score_does_not_count():
    assert match(poses([ARM]), poses([ARM, moved(15, 15)], scores=[1, 2])).tolist() == [1]


def test_a_pose_on_an_unlabelled_person_is_passed_over():
    assert match(poses([ARM]), poses([moved(300), ARM], scores=[2, 1])).tolist() == [1]


def test_matching_is_one_to_one_within_an_image():
    truth = poses([ARM, moved(10)], [ARM])
    assert match(truth, poses([moved(9)], [], scores=[1])).tolist() == [-1, 0, -1]


def test_figures_worked_out_on_paper():
    truth = poses([ARM], [ARM], [moved(np.nan, part=2)], [ARM])
    found = poses([moved(3, 4)], [moved(0, 25, part=2)], [moved(500, part=2)], [])
    result = evaluate(truth, found)
    assert result.found == 3
    assert result.pck == pytest.approx(7 / 11)
    assert_allclose(result.pck_by_keypoint, [3 / 4, 3 / 4, 1 / 3])
    assert_allclose(result.pck_curve[[0, 10, 50]], [4 / 11, 7 / 11, 8 / 11])
    assert_allclose(result.pcp_by_limb, [3 / 4, 1 / 3])
    assert result.pcp == pytest.approx(4 / 7)
    assert result.pixel_error == pytest.approx(40 / 8)
    assert_allclose(result.instance_error, [0.05, 0.25 / 3, 0, np.inf])
    rows = [line.split() for line in result.table().splitlines()]
    assert ["wrist", "33.3", "15.0"] in rows and ["elbow", "-", "wrist", "33.3"] in rows
    assert evaluate(truth, found, [("shoulder", "wrist")]).pcp == pytest.approx(2 / 3)


@given(st.integers(0, 99), st.floats(0.1, 10), st.permutations(SKELETON.names))
def test_scale_and_the_order_of_keypoints_do_not_matter(seed, scale, names):
    guesses = ARM + np.random.default_rng(seed).normal(0, 12, (5, 3, 2))
    plain = evaluate(poses(*[ARM] * 5), poses(*guesses))
    other = evaluate(poses(*[ARM * scale] * 5), poses(*guesses * scale).reordered(names))
    assert_array_equal(plain.pck_curve_by_keypoint, other.pck_curve_by_keypoint)
    assert_array_equal(plain.pcp_by_limb, other.pcp_by_limb)


def test_keypoints_that_are_never_predicted_are_left_out():
    result = evaluate(poses([ARM]), poses([ARM]).reordered(["elbow", "shoulder"]))
    assert_array_equal(result.pck_by_keypoint, [1, 1, np.nan])


def test_nothing_to_measure():
    assert evaluate(poses([ARM]), poses([])).pck == 0
    assert "found 0 of 0" in evaluate(poses([]), poses([ARM])).table()
    with pytest.raises(InputError, match="1 images, but the predictions 2"):
        evaluate(poses([ARM]), poses([], []))


def test_the_kit_averages_the_ends_and_skips_missed_frames():
    true = np.array([[[0, 40], [0, 140]]] * 5 + [[[0, 0], [0, 40]]], dtype=float)
    guess = true.copy()
    guess[1] = guess[1, ::-1]
    guess[2, 1, 0] += 90
    guess[3, 1, 0] += 110
    score = buffy_pcp([true, true], [[true + 500, guess], [true + 500]])
    assert (score.found, score.frames) == (1, 2)
    assert_array_equal(score.pcp_by_stick, [1, 1, 1, 0, 1, 1])


def test_the_published_buffy_result(real_data):
    truth = {}
    for episode in 2, 5, 6:
        path = real_data / f"buffy/data/buffy_s5e{episode}_sticks.txt"
        names, _, sticks = read_sticks(path, path.read_text(), Problems())
        truth |= {(episode, int(name[:-4])): s for name, s in zip(names, sticks, strict=True)}
    path = real_data / "buffy/techrep2010_buffy_results.mat"
    frames = scipy.io.loadmat(path, simplify_cells=True)["techrep2010_buffy"]
    people = [np.atleast_1d(frame["stickmen"]) for frame in frames]
    score = buffy_pcp(
        [truth[frame["episode"], frame["frame"]] for frame in frames],
        [[person["coor"].T - 1.0 for person in found] for found in people],
        [[person["det"] - 1.0 for person in found] for found in people],
    )
    assert (score.found, score.frames, round(score.pcp, 4)) == (263, 276, 0.8327)


def test_buffy_keypoints_get_the_six_sticks():
    points = np.random.default_rng(0).uniform(0, 100, (1, 10, 2))
    person = Poses.from_arrays(["a"], points, STICKMEN_SKELETON)
    result = evaluate(person, person)
    assert (len(result.limbs), result.pcp, result.buffy.pcp) == (6, 1, 1)
    assert "Buffy kit PCP 100.0% on 1 of 1 frames" in result.table()
