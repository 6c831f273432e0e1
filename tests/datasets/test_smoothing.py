from dataclasses import replace
from itertools import count, islice

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose

from partsmodel.datasets import Poses, Skeleton, smooth_poses
from partsmodel.errors import InputError

BODY = np.array([[0.0, 0], [30, 10], [60, 0]])
pytestmark = pytest.mark.filterwarnings("error")


def frame(*instances, confidence=1.0):
    points, n = np.reshape(instances, (-1, 3, 2)), len(instances)
    poses = Poses(["f"], Skeleton(("a", "b", "c")), np.zeros(n), points, np.ones((n, 3)))
    return replace(poses, scores=np.arange(n), confidence=np.full((n, 3), confidence))


def smoothed(path, window=5):
    return np.array([poses.keypoints[0] for poses in smooth_poses(map(frame, path), window)])


def walk(velocity, length=12):
    return BODY + np.arange(length)[:, None, None] * np.array(velocity)


@given(st.tuples(st.floats(-40, 40), st.floats(-40, 40)), st.integers(1, 9))
def test_steady_motion_has_no_lag(velocity, window):
    assert_allclose(smoothed(walk(velocity), window), walk(velocity), atol=1e-3)


@pytest.mark.parametrize("window", [3, 5, 9])
@pytest.mark.parametrize("parts", [slice(1), slice(3)], ids=["keypoint", "pose"])
def test_a_single_jump_is_removed(window, parts):
    path = walk((2, 1))
    path[6, parts] += (90, -70)
    assert_allclose(smoothed(path, window), walk((2, 1)), atol=2.1 if window == 3 else 1e-3)


def test_a_cut_stays_sharp():
    path = walk((0, 0))
    path[6:] += 200
    assert_allclose(smoothed(path), path, atol=1e-3)


def test_jitter_shrinks_on_a_curved_path():
    path = BODY + 40 * np.sin(np.arange(150) / 10)[:, None, None]
    noise = np.random.default_rng(0).normal(0, 2, path.shape)
    assert (smoothed(path + noise) - path).std() < 0.6 * noise.std()


def test_confident_frames_count_for_more():
    frames = [frame(BODY + 4 * (t % 2), confidence=0.02 if t % 2 else 1) for t in range(9)]
    assert_allclose(list(smooth_poses(frames))[3].keypoints[0], BODY, atol=0.2)


def test_animals_keep_their_places_as_they_pass_and_vanish():
    first, second = walk((12, 0), 20), walk((-12, 0), 20) + np.array([230, 6])
    frames = [
        frame(*[a, b][:: 1 if t % 3 == 0 else -1])
        for t, (a, b) in enumerate(zip(first, second, strict=True))
    ]
    frames[4], frames[15] = frame(second[4]), frame()
    for time, poses in enumerate(smooth_poses(frames)):
        present = {4: [1], 15: []}.get(time, [0, 1])
        assert poses.individuals == [f"individual{slot + 1}" for slot in present]
        assert_allclose(poses.keypoints, np.array([first[time], second[time]])[present], atol=1e-3)


def test_missing_keypoints_stay_missing():
    path = walk((3, 1))
    path[4, 1] = path[:, 2] = path[8] = np.nan
    assert_allclose(smoothed(path), path, atol=1e-3)


def test_it_reads_only_half_a_window_ahead():
    clock = count()
    assert len(list(islice(smooth_poses((frame(BODY) for _ in clock), 7), 10))) == 10
    assert next(clock) == 13


@pytest.mark.parametrize("window", [0, 2.5, 10**6])
def test_a_bad_window_is_refused_at_once(window):
    with pytest.raises(InputError, match="window"):
        smooth_poses([], window)
