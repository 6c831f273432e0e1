import json
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
import sleap_io
from numpy.testing import assert_allclose, assert_array_equal
from pycocotools.coco import COCO
from pycocotools.cocoeval import COCOeval

from partsmodel.datasets import (
    Skeleton,
    load_image,
    load_poses,
    render_signers,
    results_writer,
    save_annotations,
    save_poses,
    write_coco_results,
)
from partsmodel.errors import InputError


@pytest.fixture
def truth(tmp_path):
    save_annotations(replace(render_signers(3), image_ids=[5, 6, 9]), tmp_path / "truth.json")
    return load_poses(tmp_path / "truth.json")


@pytest.fixture
def predicted(truth):
    """Two poses in the first image, none in the second and one in the third."""
    return replace(truth.take([0, 0, 2]), scores=[0.9, 0.1, 0.5], confidence=np.full((3, 8), 0.75))


def test_annotations_come_back_as_they_were(tmp_path):
    poses = render_signers(3)
    poses.keypoints[0, 1], poses.visible[1, 2] = np.nan, False
    poses = replace(poses, crowds=[[2, 1, 2, 30, 40]], category_id=4)
    save_annotations(poses, tmp_path / "old/set.json")
    back = load_poses((tmp_path / "old").rename(tmp_path / "new") / "set.json")
    assert (back.skeleton, back.category_id) == (poses.skeleton, 4)
    for name in "keypoints", "visible", "image_index", "crowds":
        assert_array_equal(getattr(back, name), getattr(poses, name))
    assert_array_equal(load_image(back.images[2]), poses.images[2])


def test_saving_never_replaces_an_image_of_the_set(truth, tmp_path):
    mixed = replace(truth, images=[np.zeros((9, 9)), *truth.images[:2]])
    with pytest.raises(InputError, match="would be replaced"):
        save_annotations(mixed, tmp_path / "truth.json")


def test_pycocotools_scores_our_files(truth, tmp_path):
    write_coco_results(replace(truth, scores=np.ones(3)), tmp_path / "found.json")
    labels = COCO(tmp_path / "truth.json")
    evaluation = COCOeval(labels, labels.loadRes(str(tmp_path / "found.json")), "keypoints")
    evaluation.params.kpt_oks_sigmas = np.full(8, 0.05)
    evaluation.evaluate(), evaluation.accumulate(), evaluation.summarize()
    assert evaluation.stats[0] == pytest.approx(1)


def test_coco_results(predicted, tmp_path):
    save_poses(predicted, tmp_path / "found.json")
    records = json.loads((tmp_path / "found.json").read_text())
    assert [(r["image_id"], r["score"]) for r in records] == [(5, 0.9), (5, 0.1), (9, 0.5)]
    assert records[2]["file_name"] == str(predicted.images[2])
    assert records[2]["visible"] == predicted.visible[2].tolist()
    assert_allclose(records[2]["keypoints"][:3], [*predicted.keypoints[2, 0], 0.75], atol=1e-3)


@pytest.mark.parametrize("rows", [[0, 2], [0, 1, 2]])
def test_tables_are_read_by_pandas_sleap_and_us(predicted, tmp_path, rows):
    poses, path, several = predicted.take(rows), tmp_path / "found.csv", len(rows) == 3
    save_poses(poses, path)
    table = pd.read_csv(path, header=list(range(3 + several)), index_col=0)
    assert table.columns.names[-2:] == ["bodyparts", "coords"]
    assert table.iloc[1].isna().all()
    assert_allclose(table.iloc[2, :3], [*poses.keypoints[-1, 0], 0.75], atol=1e-3)
    assert_allclose(load_poses(path).keypoints, poses.keypoints, atol=1e-3)
    labels = sleap_io.load_dlc(str(path))
    order = [labels.skeleton.index(name) for name in poses.skeleton.names]
    read = [instance.numpy()[order] for frame in labels for instance in frame.instances]
    assert_allclose(read, poses.keypoints, atol=1e-3)


def test_frames_and_followed_animals(predicted, tmp_path):
    second = replace(predicted.subset([2]), individuals=["individual2"])
    for name in "a.csv", "a.json":
        with results_writer(tmp_path / name, second.skeleton, 2) as writer:
            writer.write(second, 0)
    table = pd.read_csv(tmp_path / "a.csv", header=[0, 1, 2, 3], index_col=0)["partsmodel"]
    assert table.loc[0, "individual1"].isna().all() and table.loc[0, "individual2"].notna().all()
    (record,) = json.loads((tmp_path / "a.json").read_text())
    assert (record["image_id"], record["frame"], record["individual"]) == (0, 0, "individual2")


def test_names_stay_text_in_a_spreadsheet(predicted, tmp_path):
    names = ("=1+1", 'a,"b"', *predicted.skeleton.names[2:])
    poses = replace(predicted.subset([2]), skeleton=Skeleton(names), images=["@a.png"])
    save_poses(poses, path := tmp_path / "a.csv")
    assert ",'=1+1," in path.read_text() and "\n'@a.png," in path.read_text()
    back = load_poses(path)
    assert (back.skeleton.names, back.images[0].name) == (names, "@a.png")


@pytest.mark.parametrize("name", ["a.csv", "a.json"])
def test_a_failure_leaves_the_old_file(predicted, write, name):
    path = write(f"out/{name}", "old")
    with (
        pytest.raises(InputError, match="max_poses"),
        results_writer(path, predicted.skeleton) as w,
    ):
        w.write(predicted.subset([2]), "c.png")
        w.write(predicted.subset([0]), "a.png")
    assert [file.read_text() for file in path.parent.iterdir()] == ["old"]


def test_an_unknown_suffix(predicted, tmp_path):
    with pytest.raises(InputError, match=r"must end in \.json"):
        save_poses(predicted, tmp_path / "a.h5")
