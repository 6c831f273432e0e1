from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from partsmodel import InputError, Poses
from partsmodel.datasets import load_image
from partsmodel.pose.drawing import contact_sheet, draw_poses, keypoint_colours, save_picture

GREY = 128


def stick(points=((100, 150), (700, 150)), visible=(True, True), shape=(300, 800)):
    return Poses.from_arrays([np.full(shape, GREY, np.uint8)], [points], [(0, 1)], [visible])


def test_keypoints_and_limbs_are_drawn_in_their_place():
    poses = stick()
    picture, colours = draw_poses(poses), keypoint_colours(2)
    assert picture.shape == (300, 800, 3) and (poses.images[0] == GREY).all()
    assert tuple(picture[150, 100]) == colours[0]
    assert (picture[150, 120:680] == colours[1]).all()
    rows, columns = np.nonzero((picture != GREY).any(axis=2))
    centre = (columns.min() + columns.max()) / 2, (rows.min() + rows.max()) / 2
    np.testing.assert_allclose(centre, (400, 150), atol=0.5)


def test_an_occluded_keypoint_is_a_ring_on_a_dashed_limb():
    picture = draw_poses(stick(visible=(True, False)))
    assert (picture[150, 700] == GREY).all()
    assert (picture[135:150, 700] == keypoint_colours(2)[1]).all(axis=1).any()
    assert 0.3 < (picture[150, 120:680] == GREY).all(axis=1).mean() < 0.7


def test_an_unlabelled_keypoint_has_no_mark_and_no_limb():
    picture = draw_poses(stick(((100, 150), (np.nan, np.nan))))
    assert (picture[150, 100] != GREY).any()
    assert (picture[:, 120:] == GREY).all() and (picture[:130] == GREY).all()


def test_only_the_chosen_image_is_drawn():
    poses = stick()
    assert (draw_poses(replace(poses, images=poses.images * 2, image_ids=()), 1) == GREY).all()
    with pytest.raises(InputError, match="index"):
        draw_poses(poses, 1)


def test_the_truth_is_white_and_shrinks_with_the_image():
    picture = draw_poses(stick(), truth=stick(((100, 40), (700, 40))), max_side=400)
    assert picture.shape == (150, 400, 3)
    assert picture[20, 50].min() > 240 and tuple(picture[75, 50]) == keypoint_colours(2)[0]


coordinates = st.floats(-30, 90) | st.floats(-1e7, 1e7)


@given(
    st.lists(st.tuples(coordinates, coordinates), min_size=2, max_size=2),
    st.tuples(st.booleans(), st.booleans()),
    st.tuples(st.integers(1, 60), st.integers(1, 60)),
)
def test_any_pose_on_any_image(points, visible, shape):
    assert draw_poses(stick(points, visible, shape)).shape == (*shape, 3)


def test_contact_sheet():
    pictures = [np.full((10, 20), 0, np.uint8), np.full((20, 40, 3), 50), np.full((10, 10), 99)]
    sheet = contact_sheet(pictures, columns=2)
    assert sheet.shape == (24, 44, 3)
    assert sheet[[5, 5, 19, 19], [10, 34, 10, 34], 0].tolist() == [0, 50, 99, 255]
    with pytest.raises(InputError):
        contact_sheet([])


def test_save_picture(tmp_path):
    picture = draw_poses(stick())
    for name, tolerance in ("a.png", 0), ("a.JPG", 1):
        save_picture(picture, tmp_path / name)
        assert abs(load_image(tmp_path / name) - picture.astype(int)).mean() <= tolerance
    with pytest.raises(InputError, match=r"a\.doc"):
        save_picture(picture, tmp_path / "a.doc")
