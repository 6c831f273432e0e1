import numpy as np
import pytest
from numpy.testing import assert_array_equal

from partsmodel.datasets import render_backgrounds, render_signers
from partsmodel.errors import InputError


@pytest.fixture(scope="module")
def signers():
    return render_signers(80, seed=1)


def test_a_picture_depends_only_on_its_seed_and_number(signers):
    assert_array_equal(render_signers(2, seed=1).images, signers.images[:2])
    assert (render_signers(1, seed=2).images[0] != signers.images[0]).mean() > 0.5


def test_sides_and_skeleton(signers):
    x = dict(zip(signers.skeleton.names, signers.keypoints[..., 0].T, strict=True))
    assert (x["right_shoulder"] < x["left_shoulder"]).all()
    assert 0.1 < (x["right_wrist"] > x["left_wrist"]).mean() < 0.7
    assert signers.skeleton.mirror == (0, 1, 5, 6, 7, 2, 3, 4)
    assert len(signers.skeleton.edges) == 7


def test_a_wrist_is_hidden_only_by_the_other_arm(signers):
    for wrist, other in (4, 7), (7, 4):
        points = signers.keypoints[~signers.visible[:, wrist]]
        elbow, forearm = points[:, other - 1], points[:, other] - points[:, other - 1]
        arm = elbow + np.linspace(0, 1.6, 30)[:, None, None] * forearm
        assert len(points) and np.linalg.norm(arm - points[:, wrist], axis=2).min(0).max() < 20


def test_backgrounds_are_the_same_rooms_without_the_person(signers):
    for image, room, points in zip(
        signers.images, render_backgrounds(10, 1), signers.keypoints, strict=False
    ):
        changed = np.abs(image / image[0].mean() - room / room[0].mean()).max(axis=2) > 0.15
        x, y = np.rint(points).astype(int).T
        assert changed.mean() < 0.45 and changed[y, x].mean() >= 0.5


@pytest.mark.parametrize("size", [(48, 48), (50, 300), (300, 60)])
def test_keypoints_lie_in_pictures_of_any_size(size):
    poses = render_signers(25, size=size)
    assert {(image.shape, str(image.dtype)) for image in poses.images} == {((*size, 3), "uint8")}
    assert ((poses.keypoints >= 0) & (poses.keypoints <= np.array(size[::-1]) - 1)).all()


@pytest.mark.parametrize("arguments", [(-1,), (1, -1), (1, 0, 200), (1, 0, (10**5, 10**5))])
def test_mistakes(arguments):
    with pytest.raises(InputError):
        render_signers(*arguments)
