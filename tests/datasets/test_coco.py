import numpy as np
import pytest
from numpy.testing import assert_array_equal

from partsmodel.datasets import check_images, load_poses
from partsmodel.errors import InputError

NAN = [np.nan, np.nan]


def test_flags_crowds_and_ids(write, coco, tmp_path):
    nobody = {"image_id": "9", "category_id": 3, "keypoints": [0] * 9, "bbox": [0, 0, 2, 2]}
    coco["annotations"].append(nobody)
    poses = load_poses(write("a.json", coco))
    assert poses.images == [tmp_path / "a.png", tmp_path / "b.png"]
    assert (poses.image_ids, poses.category_id) == ((7, 9), 3)
    assert poses.skeleton.edges == ((0, 1), (1, 2), (2, 0))
    assert_array_equal(poses.image_index, [1, 1])
    assert_array_equal(poses.keypoints[0], [[1, 2], [3, 4], NAN])
    assert_array_equal(poses.visible, [[1, 0, 0], [1, 1, 1]])
    assert_array_equal(poses.crowds, [[0, 1, 2, 4, 6], [1, 0, 0, 2, 2]])


@pytest.mark.parametrize("dropped", [["annotations"], ["annotations", "categories"]])
def test_a_file_may_hold_only_images(write, coco, dropped):
    poses = load_poses(write("a.json", {k: v for k, v in coco.items() if k not in dropped}))
    assert (len(poses), poses.image_ids) == (0, (7, 9))


def test_categories(write, coco):
    coco["categories"].append({"id": 4, "name": "Rat", "keypoints": ["tail", "neck", "nose"]})
    coco["annotations"][1]["category_id"] = 4
    assert_array_equal(load_poses(write("a.json", coco)).keypoints[1], [[9, 1], [7, 8], [5, 6]])
    coco["categories"][1]["keypoints"][0] = "whisker"
    path = write("a.json", coco)
    with pytest.raises(InputError, match="'mouse', 'Rat' have different keypoints"):
        load_poses(path)
    for category in "rat", 4, "4":
        rats = load_poses(path, category=category)
        assert (len(rats), rats.category_id, rats.skeleton.names[0]) == (1, 4, "whisker")
    with pytest.raises(InputError, match="no category is 'cat'"):
        load_poses(path, category="cat")


@pytest.mark.parametrize("limbs", [[[0, 1], [1, 2]], [["nose", "neck"], ["neck", "tail"]]])
def test_other_ways_to_write_a_skeleton(write, coco, limbs):
    coco["categories"][0]["skeleton"] = limbs
    assert load_poses(write("a.json", coco)).skeleton.edges == ((0, 1), (1, 2))


def test_a_skeleton_for_other_keypoints_is_dropped(write, coco):
    coco["categories"][0]["skeleton"] = [[1, 2], [16, 14]]
    with pytest.warns(UserWarning, match="does not fit"):
        assert load_poses(write("a.json", coco)).skeleton.edges == ()


def test_every_problem_is_listed(write, coco):
    write("a.png")
    first, second, third = coco["annotations"]
    first["keypoints"][2], first["keypoints"][3] = 5, 1e99
    second["keypoints"].pop()
    third["image_id"] = 8
    with pytest.raises(InputError) as error:
        load_poses(write("a.json", coco), write("b.json", "{"))
    lines = str(error.value).splitlines()
    assert lines[0] == "6 problems:"
    for part in [
        "a.json, annotation 1 (id 1), keypoint 'nose': the visibility flag is 5",
        "a.json, annotation 1 (id 1), keypoint 'neck': (1e+99, 4) is not a place",
        'a.json, annotation 2 (id 2): "keypoints" has 8 numbers',
        "a.json, annotation 3 (id 3): no image has the id 8",
        "b.json: not valid JSON",
        "b.png: No such file",
    ]:
        assert sum(part in line for line in lines) == 1


@pytest.mark.parametrize(
    ("annotations", "name", "image"),
    [
        ("annotations/person_keypoints_val2017.json", "a.png", "val2017/a.png"),
        ("annotations/train.json", "a.png", "images/train/a.png"),
        ("set.json", "a.png", "images/a.png"),
        ("set.json", "frames\\a.png", "frames/a.png"),
        ("set.json", "C:\\Users\\me\\set\\frames\\a.png", "frames/a.png"),
        ("set.json", "/home/someone/else/a.png", "a.png"),
    ],
)
def test_images_are_found(write, annotations, name, image):
    expected = write(image)
    poses = load_poses(write(annotations, {"images": [{"id": 1, "file_name": name}]}))
    assert poses.images == [expected]


def test_a_namesake_never_stands_in_for_a_missing_image(write, coco):
    coco["images"][0]["file_name"], coco["images"][1]["file_name"] = "v1/a.png", "v2/a.png"
    write("v1/a.png"), write("a.png")
    with pytest.raises(InputError, match=r"image 2 \(id 9\): .*v2.a\.png: No such file"):
        check_images(load_poses(write("a.json", coco)))


def test_the_folder_of_images_can_be_given(write, coco, tmp_path):
    expected = [write("far/away/a.png"), write("far/away/b.png")]
    assert load_poses(write("a.json", coco), images=tmp_path / "far/away").images == expected
