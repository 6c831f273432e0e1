from dataclasses import replace

import numpy as np
import pytest
from numpy.testing import assert_array_equal

from partsmodel.datasets import Poses, Skeleton
from partsmodel.errors import InputError


@pytest.fixture
def poses():
    return Poses(
        ["a.png", "b.png", "c.png"],
        Skeleton(("nose", "neck", "tail"), ((0, 1), (1, 2))),
        [2, 0, 2],
        np.arange(18).reshape(3, 3, 2),
        [[1, 1, 0]] * 3,
        scores=[0.1, 0.5, 0.9],
        confidence=np.arange(9).reshape(3, 3) / 10,
        crowds=[[1, 0, 0, 5, 5], [2, 1, 1, 6, 6]],
        individuals=["x", "y", "z"],
    )


def test_defaults(poses):
    assert (len(poses), poses.image_ids, poses.category_id) == (3, (1, 2, 3), 1)
    assert [rows.tolist() for rows in poses.rows_by_image()] == [[1], [], [2, 0]]
    assert [one.individuals for one in poses.by_image()] == [["y"], [], ["x", "z"]]


def test_subset_carries_everything_along(poses):
    part = poses.subset([2, 0])
    assert (part.images, part.image_ids) == (["c.png", "a.png"], (3, 1))
    assert part.individuals == ["x", "z", "y"]
    assert_array_equal(part.image_index, [0, 0, 1])
    assert_array_equal(part.keypoints, poses.keypoints[[0, 2, 1]])
    assert_array_equal(part.scores, [0.1, 0.9, 0.5])
    assert_array_equal(part.crowds, [[0, 1, 1, 6, 6]])
    sizes = [len(poses.subset(key)) for key in ([], slice(1, None), [True, False, False], range(2))]
    assert sizes == [0, 2, 1, 1]
    with pytest.raises(InputError, match="out of bounds"):
        poses.subset([3])


def test_reordered_goes_by_name(poses):
    moved = poses.reordered(["Neck", "ear", "nose"])
    assert_array_equal(moved.keypoints[0], [[2, 3], [np.nan, np.nan], [0, 1]])
    assert_array_equal(moved.visible[0], [True, False, True])
    assert_array_equal(moved.confidence[1], [0.4, 0, 0.3])
    assert moved.skeleton.edges == ((2, 0),)
    with pytest.raises(InputError, match="share no name"):
        poses.reordered(["wing"])


@pytest.mark.parametrize(
    "change",
    [
        {"keypoints": np.zeros((3, 2, 2))},
        {"keypoints": np.full((3, 3, 2), np.inf)},
        {"image_index": [0, 1, 3]},
        {"image_index": [0, 1, 0.5]},
        {"visible": np.ones(3)},
        {"scores": [0, 1, np.nan]},
        {"confidence": np.full((3, 3), 2)},
        {"crowds": [[7, 0, 0, 1, 1]]},
        {"image_ids": [1]},
        {"individuals": ["x"]},
        {"images": "a.png"},
        {"skeleton": [(0, 1)]},
    ],
)
def test_a_wrong_field_is_named(poses, change):
    with pytest.raises(InputError, match=next(iter(change))):
        replace(poses, **change)


def test_from_arrays_with_flags():
    points = [[[1, 2, 2], [3, 4, 1], [0, 0, 0]], [[0, 0, 0]] * 3]
    poses = Poses.from_arrays(np.zeros((2, 8, 8)), points, [(0, 1)])
    assert_array_equal(poses.keypoints, [[[1, 2], [3, 4], [np.nan, np.nan]]])
    assert_array_equal(poses.visible, [[True, False, False]])
    assert (len(poses.images), poses.skeleton.edges) == (2, ((0, 1),))


def test_from_arrays_with_any_number_of_instances():
    points = [np.ones((2, 2, 2)), [], [[1, np.nan], [3, 4]]]
    poses = Poses.from_arrays(["a", "b", "c"], points, visible=[[[1, 0], [0, 1]], [], [1, 1]])
    assert_array_equal(poses.image_index, [0, 0, 2])
    assert_array_equal(poses.visible, [[1, 0], [0, 1], [0, 1]])
    assert np.isnan(poses.keypoints[2, 0]).all()


@pytest.mark.parametrize(
    ("points", "message"),
    [
        (np.ones((3, 4, 2)), "2 images but 3 entries"),
        (np.ones((2, 8)), r"shape \(8,\)"),
        ([np.ones((4, 2)), np.ones((5, 2))], r"keypoints\[1\]"),
        (np.full((2, 4, 3), 0.7), "0, 1 or 2"),
        (None, "one entry an image"),
    ],
)
def test_from_arrays_mistakes(points, message):
    with pytest.raises(InputError, match=message):
        Poses.from_arrays(["a", "b"], points)
