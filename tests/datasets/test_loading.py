import subprocess
import sys

import numpy as np
import pytest
import scipy.io
from numpy.testing import assert_array_equal

from partsmodel.datasets import check_images, is_annotation_file, load_poses
from partsmodel.errors import InputError

JOINTS = np.arange(2.0, 58).reshape(2, 14, 2)  # image, joint, x and y


@pytest.fixture
def project(write, stacked_table, tmp_path):
    for name in "v/a", "v/b", "v/c", "w/a":
        write(f"labeled-data/{name}.png")
    write("config.yaml", "scorer: me\nskeleton:\n- [tail, nose]\n- [bodypart1, bodypart2]\n")
    write("labeled-data/v/CollectedData_me.csv", stacked_table)
    write("labeled-data/v/CollectedData_other.csv", stacked_table.replace("1.5", "9"))
    write(
        "labeled-data/w/CollectedData_me.csv",
        "scorer,,,me,me,me,me\nbodyparts,,,Tail,Tail,nose,nose\ncoords,,,x,y,x,y\n"
        "labeled-data,renamed,a.png,1,2,3,4\n",
    )
    return tmp_path


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("entry", [".", "config.yaml", "labeled-data"])
def test_a_deeplabcut_project(project, entry, monkeypatch):
    monkeypatch.chdir(project)
    for path in entry, project / entry:
        poses = load_poses(path)
        check_images(poses)
        assert (poses.skeleton.names, poses.skeleton.edges) == (("nose", "tail"), ((1, 0),))
        assert (poses.image_index.tolist(), poses.image_ids) == ([0, 1, 3], (1, 2, 3, 4))
        assert_array_equal(poses.keypoints[2], [[3, 4], [1, 2]])


def test_one_table_of_a_project_gets_its_skeleton(project, monkeypatch):
    monkeypatch.chdir(project / "labeled-data/v")
    poses = load_poses("CollectedData_me.csv")
    check_images(poses)
    assert poses.skeleton.edges == ((1, 0),)


def test_a_broken_configuration_only_loses_the_skeleton(project, write):
    write("config.yaml", "skeleton: [")
    with pytest.warns(UserWarning, match="config.yaml cannot be read"):
        assert load_poses(project).skeleton.edges == ()


def test_labels_only_in_hdf5_are_not_passed_over(project, write):
    write("labeled-data/x/CollectedData_me.h5", "x")
    with pytest.raises(InputError, match=r"only as \.h5"):
        load_poses(project)


def test_files_merge_by_name(write, coco):
    first = write("a.json", coco)
    second = write("b.csv", "image,TAIL_x,TAIL_y,ear_x,ear_y\na.png,1,2,3,4\nb.png,,,,\n")
    with pytest.warns(UserWarning, match="lacks keypoints"):
        poses = load_poses(first, second, write("copy.json", coco))
    assert poses.skeleton.names == ("nose", "neck", "tail", "ear")
    assert (poses.image_ids, poses.image_index.tolist()) == ((7, 9), [1, 1, 0])
    assert_array_equal(poses.keypoints[2, 1:], [[np.nan, np.nan], [1, 2], [3, 4]])
    assert_array_equal(poses.crowds, [[0, 1, 2, 4, 6]])
    with pytest.raises(InputError, match="share no name"):
        load_poses(first, write("c.csv", "image,wing_x,wing_y\na.png,1,2"))


def test_stickmen(write, stickmen):
    image = write("images/s5e2_original/000063.jpg")
    poses = load_poses(write("data/s5e2_sticks.txt", stickmen))
    assert poses.images == [image]
    assert poses.keypoints[0].tolist() == [
        *([50, 10], [50, 40], [50, 50], [50, 120]),
        *([30, 50], [21, 81], [40, 100], [70, 50], [80, 80], [90, 60]),
    ]


def test_an_unlabelled_stick(write, stickmen):
    poses = load_poses(write("a.txt", stickmen.replace("23 83 41 101", "NaN NaN NaN NaN")))
    assert_array_equal(poses.keypoints[0, 4:7], [[30, 50], [20, 80], [np.nan, np.nan]])


def test_stickmen_problems(write, stickmen):
    write("000063.jpg")
    with pytest.raises(InputError, match=r"(?s)line 3, left upper arm.*line 8: 000064.jpg has 1"):
        load_poses(write("a.txt", stickmen.replace("21 81", "21") + "64\n1 2 3 4\n"))


@pytest.mark.parametrize("compressed", [False, True])
@pytest.mark.parametrize("kind", ["lsp", "extended", "parse"])
def test_matlab(write, tmp_path, kind, compressed):
    flagged = np.zeros((2, 14), bool)
    flagged[1, 3] = kind != "parse"
    variables = {
        "lsp": {"joints": np.dstack([JOINTS, flagged]).T},
        "extended": {"joints": np.dstack([JOINTS, ~flagged]).transpose(1, 2, 0)},
        "parse": {"note": "text", "n": 2, "ptsAll": JOINTS.transpose(1, 2, 0).astype(np.uint8)},
    }
    scipy.io.savemat(tmp_path / "a.mat", variables[kind], do_compression=compressed)
    image = write("images/im00002.jpg" if kind == "extended" else "images/im0002.jpg")
    poses = load_poses(tmp_path / "a.mat")
    assert poses.images[1] == image
    assert_array_equal(poses.visible, ~flagged)
    assert_array_equal(poses.labelled, ~flagged | (kind == "lsp"))
    assert_array_equal(poses.keypoints[poses.labelled], JOINTS[poses.labelled] - 1)


@pytest.mark.parametrize(
    ("variables", "message"), [({"x": 1}, "no array named"), ({"joints": np.ones((3, 9))}, "shape")]
)
def test_other_matlab_files(tmp_path, variables, message):
    scipy.io.savemat(tmp_path / "a.mat", variables)
    with pytest.raises(InputError, match=message):
        load_poses(tmp_path / "a.mat")


def test_what_is_not_an_annotation_file(write, project):
    picture = write("pictures/a.png")
    assert is_annotation_file(project) and is_annotation_file("A.CSV")
    assert not is_annotation_file(picture) and not is_annotation_file(picture.parent)
    for path, message in [
        (picture, "not an annotation file"),
        (picture.parent, "not a DeepLabCut project"),
        (project / "none.json", "no such file"),
        (write("results.json", []), "COCO results"),
        (write("deep.json", "[" * 100_000), "not valid JSON"),
        (write("a.xlsx", "x"), "CSV copy"),
    ]:
        with pytest.raises(InputError, match=f"{path.name}: .*{message}"):
            load_poses(path)


def test_heavy_libraries_stay_unloaded():
    code = "import sys, partsmodel.datasets, partsmodel.pose.metrics; print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-c", code], text=True).split()
    assert not {"scipy", "sklearn", "skimage", "pandas", "av", "yaml", "tifffile"} & set(loaded)


@pytest.mark.filterwarnings("ignore::UserWarning")
def test_every_real_file_loads(real_data):
    patterns = "*/t*.json", "formats/coco/*/*.json", "**/*.csv", "buffy/data/*.txt", "lsp/*.mat"
    paths = [path for pattern in patterns for path in real_data.glob(pattern)]
    assert len(paths) >= 30
    for path in paths:
        poses = load_poses(path)
        check_images(poses)
        assert len(poses)


@pytest.mark.parametrize(
    ("name", "pattern"),
    [("buffy", "data/*"), ("lsp", "*.mat"), ("openfield", "**/*.csv"), ("mirror-mouse", "*.csv")],
)
def test_originals_match_their_coco_copies(real_data, name, pattern):
    original = load_poses(*(real_data / name).glob(pattern))
    copy = load_poses(real_data / name / "train.json", real_data / name / "test.json")
    places = {image: index for index, image in enumerate(original.images)}
    original = original.subset([places[image] for image in copy.images])
    assert original.skeleton == copy.skeleton and len(places) == len(copy)

    def same(order):
        near = np.isclose(original.keypoints[:, order], copy.keypoints, 0, 0.011, equal_nan=True)
        return near.all(axis=(1, 2)) & (original.visible[:, order] == copy.visible).all(axis=1)

    # The copy of LSP swaps the sides of people seen from behind.
    assert (same(slice(None)) | (name == "lsp" and same(list(copy.skeleton.mirror)))).all()
