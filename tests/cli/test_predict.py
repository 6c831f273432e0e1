import csv
import json
import os
import shutil
import weakref
from pathlib import Path

import numpy as np
import pytest

from partsmodel import InputError
from partsmodel.cli._inputs import overlay_paths
from partsmodel.datasets import Video, VideoWriter, load_image

FIRST = "data_images/000001.png"


def results(path="out.json"):
    return json.loads(Path(path).read_text())


def column(name):
    return [record[name] for record in results()]


@pytest.fixture
def clip(project, signers):
    with VideoWriter("clip.mp4", 12) as writer:
        for shift in range(6):
            writer.write(np.roll(signers.images[0], 2 * shift, axis=1))


def test_the_command_agrees_with_python_on_any_number_of_threads(cli, trained, signers):
    for jobs in 1, 3:
        line = f"predict model.npz data_images -o {jobs}.json --max-poses 2 --min-score -inf"
        assert cli(f"{line} -j {jobs}").status == 0
    assert results("1.json") == results("3.json")
    expected = trained.predict(signers.images[:4], 2, -np.inf)
    points = np.reshape([record["keypoints"] for record in results("1.json")], (-1, 8, 3))
    np.testing.assert_allclose(points[..., :2], expected.keypoints, atol=1e-3)


def test_an_annotation_file_gives_its_images_and_ids(cli):
    document = results("data.json") | {"annotations": []}
    for image in document["images"]:
        image["id"] = 50 - 10 * image["id"]
    Path("data.json").write_text(json.dumps(document))
    assert cli(f"predict model.npz {FIRST} data.json -o out.json").status == 0
    assert column("image_id") == [41, 40, 30, 20, 10]
    assert "share image ids" in cli("predict model.npz data.json data.json -o out.json").err
    assert column("image_id") == list(range(1, 9))


def test_drawing_needs_no_results_file(cli):
    assert cli(f"predict model.npz {FIRST} --draw out -q") == (
        0,
        "found 1 pose in 1 image; wrote out\n",
        "",
    )
    assert 0 < (load_image("out/000001.png") != load_image(FIRST)).mean() < 0.2


def test_nobody_there(cli):
    status, out, _ = cli(f"predict model.npz {FIRST} -o out.json --min-score 100")
    assert (status, results()) == (0, []) and "found 0 poses" in out


def test_overlays_never_share_a_name():
    names = ["a/x.png", "b/X.png", "b/x.tif", "c/b/x.png", "b_x.png", "y.jpg", "y.mov", "z.bmp"]
    overlays = overlay_paths([Path(name) for name in names], Path("out"))
    assert [path.name for path in overlays.values()] == [
        *("a_x.png", "b_X_2.png", "b_x_3.png", "b_x_4.png"),
        *("b_x.png", "y.jpg", "y.mp4", "z.png"),
    ]


def test_an_unreadable_image_is_reported_and_the_rest_are_kept(cli):
    Path("data_images/000002.png").write_text("not a picture")
    assert "000002.png" in cli("predict model.npz data.json -o out.json --draw out -q").mistake()
    assert column("image_id") == [1, 3, 4]
    assert sorted(os.listdir("out")) == ["000001.png", "000003.png", "000004.png"]


def test_a_video(cli, clip):
    assert cli("predict model.npz clip.mp4 -o out.csv --draw out --smooth").status == 0
    rows = np.array(list(csv.reader(Path("out.csv").read_text().splitlines()))[3:], float)
    assert rows[:, 0].tolist() == list(range(6))
    np.testing.assert_allclose(np.diff(rows[:, 1]), 2, atol=0.7)
    overlay = Video("out/clip.mp4")
    assert overlay.fps == 12 and [frame.shape for frame in overlay] == [(120, 144, 3)] * 6


def test_videos_among_other_inputs(cli, clip):
    os.mkdir("films")
    shutil.copy("clip.mp4", "films")
    line = f"predict model.npz clip.mp4 {FIRST} films missing.mp4 -o out.json --draw out -q"
    assert "missing.mp4" in cli(line).mistake()
    assert column("image_id") == list(range(1, 14))
    assert column("file_name")[5:8] == [
        "clip.mp4#5",
        str(Path(FIRST)),
        str(Path("films/clip.mp4#0")),
    ]
    assert len(os.listdir("out")) == 3


def test_instances_in_a_video_are_followed(cli, clip):
    assert cli("predict model.npz clip.mp4 -o out.json --max-poses 2").status == 0
    assert column("individual").count("individual1") == 6


def test_a_damaged_video_keeps_its_good_frames(cli, clip, monkeypatch):
    def frames(video):
        yield from list(intact(video))[:4]
        raise InputError("clip.mp4: the video is damaged after 4 frames")

    intact = Video.__iter__
    monkeypatch.setattr(Video, "__iter__", frames)
    assert "damaged" in cli("predict model.npz clip.mp4 -o out.json --draw out -q -j 2").mistake()
    assert column("frame") == [0, 1, 2, 3]
    assert len(list(intact(Video("out/clip.mp4")))) == 4


def test_a_long_video_is_never_held_whole(cli, clip, monkeypatch):
    def frames(video):
        for _ in range(80):
            frame = np.zeros((16, 16, 3), np.uint8)
            seen.append(weakref.ref(frame))
            held.append(sum(one() is not None for one in seen))
            yield frame

    seen, held = [], []
    monkeypatch.setattr(Video, "__iter__", frames)
    assert cli("predict model.npz clip.mp4 -o out.csv --draw out --smooth 5 -j 2").status == 0
    assert len(held) == 80 and max(held) < 30


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        (f"model.npz {FIRST}", "nothing to write"),
        (f"missing.npz {FIRST} -o out.json", "missing.npz: no such"),
        ("model.npz missing.png -o out.json", "missing.png: No such file"),
        ("model.npz missing.mp4 -o out.json --draw out", "missing.mp4: no such file"),
        ("model.npz . -o out.json", "no images"),
        (f"model.npz {FIRST} -o out.txt", "out.txt: the name must end in"),
        (f"model.npz {FIRST} -o out.json --max-poses 0", "--max-poses"),
        (f"model.npz {FIRST} -o out.json --min-score nan", "--min-score"),
        (f"model.npz {FIRST} -o out.json --smooth 0", "--smooth"),
        (f"model.npz {FIRST} -o new.json --draw new.json", "new.json cannot be both"),
        (f"model.npz {FIRST} --draw data.json", "cannot be written"),
        ("model.npz data.json -o data.json", "data.json is an input"),
        ("model.npz data.json --draw data_images", "000001.png is an input"),
        ("model.npz data_images --draw link", "000001.png is an input"),
    ],
)
def test_a_mistake_gets_one_line_and_changes_nothing(cli, project, arguments, words):
    def files():
        return {path: path.is_file() and path.read_bytes() for path in project.rglob("*")}

    Path("out.json").write_text("earlier results")
    Path("link").symlink_to("data_images")
    before = files()
    assert words in cli(f"predict {arguments}").mistake()
    assert files() == before


def test_a_projects_own_table_is_not_replaced(cli):
    folder = shutil.copytree("data_images", Path("mice/labeled-data/day1"))
    table = folder / "CollectedData_me.csv"
    table.write_text(
        "scorer,me,me\nbodyparts,snout,snout\ncoords,x,y\nlabeled-data/day1/000001.png,5,6\n"
    )
    assert "is an input" in cli(f"predict model.npz mice -o {table}").mistake()
    assert cli("predict model.npz mice -o mice/found.csv").status == 0


@pytest.mark.parametrize(
    "line", ["predict model.npz data.json -o out.csv", "evaluate model.npz data.json"]
)
def test_exact_reaches_the_model(cli, monkeypatch, line):
    from partsmodel.pose.mixture import MixtureModel

    asked = []
    monkeypatch.setattr(MixtureModel, "find", lambda *given: asked.append(given[-1]) or [])
    assert cli(line).status == cli(f"{line} --exact").status == 0
    assert asked == [False] * 4 + [True] * 4
