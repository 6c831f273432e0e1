import json
import os
import re
from pathlib import Path

import pytest

from partsmodel import PoseEstimator
from partsmodel.cli import demo
from partsmodel.datasets import load_image


def test_train_then_evaluate(cli):
    status, out, err = cli("train data.json -o new/m.npz --copies 2 --seed 3 --tol 0.2 -j 1")
    assert status == 0
    pattern = r"converged to tol 20% .*: objective (\S+), lower bound (\S+), gap (\S+)%"
    objective, bound, gap = map(float, re.fullmatch(pattern, out.splitlines()[-1]).groups())
    assert 100 * (objective - bound) / objective == pytest.approx(gap, abs=0.1) and gap <= 20
    assert "estimated gap" in err and "\r" not in err
    assert PoseEstimator.load("new/m.npz").random_state == 3

    status, out, err = cli("evaluate new/m.npz data.json --report r.html -q")
    assert (status, err) == (0, "") and "found 4 of 4" in out
    assert "000003.png" in Path("r.html").read_text("utf-8")


def test_stopping_short_says_so(cli):
    status, out, err = cli("train data.json -o m.npz --copies 2 --tol 0 --time-limit 0 -q")
    assert (status, err) == (0, "")
    assert "stopped (time limit) short of tol" in out and "converged" not in out


def test_a_warning_is_one_line(cli):
    document = json.loads(Path("data.json").read_text())
    document["annotations"][0]["keypoints"][3:] = [0] * 21
    Path("data.json").write_text(json.dumps(document))
    status, _, err = cli("train data.json -o m.npz --copies 2 --learner isvm2 --tol 0.5 -q")
    assert status == 0 and re.fullmatch(r"partsmodel: warning: skipped 1 of 4 .*\n", err)


@pytest.mark.parametrize(
    ("line", "words"),
    [
        ("train data.json", "--output"),
        ("train missing.json -o m.npz", "missing.json: no such file"),
        ("train data.json -o data_images", "data_images is a folder"),
        ("train data.json -o data.json/m.npz", "data.json/m.npz cannot be written"),
        (f"train data.json -o {'m' * 300}", "too long"),
        ("train data.json -o ./data.json", "data.json is an input"),
        ("train data.json -o data_images/000002.png", "000002.png is an input"),
        ("train data.json -o m.npz --backgrounds nowhere", "nowhere: no such folder"),
        ("train data.json -o m.npz --images nowhere", "nowhere: no such folder"),
        ("train data.json -o m.npz --category 7", "7"),
        ("train data.json -o m.npz --learner sgd", "--learner"),
        ("train data.json -o m.npz --tol nan", "tol"),
        ("train data.json -o m.npz -j 0", "--jobs"),
        ("evaluate data.json data.json", "data.json: not a partsmodel model"),
        ("evaluate model.npz data.json --report model.npz", "model.npz is an input"),
        ("evaluate model.npz data.json --min-score nan", "score"),
        ("demo -o data.json", "cannot be written"),
    ],
)
def test_a_mistake_gets_one_line_before_any_work(cli, line, words):
    before = sorted(os.listdir())
    assert words in cli(line).mistake()
    assert sorted(os.listdir()) == before


@pytest.mark.skipif(not hasattr(os, "mkfifo"), reason="needs named pipes")
def test_only_a_regular_file_is_replaced(cli):
    os.mkfifo("pipe")
    assert "not a regular file" in cli("train data.json -o pipe").mistake()


def test_evaluate_matches_keypoints_by_name(cli):
    Path("some.csv").write_text(
        "image,Neck_x,Neck_y,tail_x,tail_y\ndata_images/000001.png,60,40,60,100\n"
    )
    status, _, err = cli("evaluate model.npz some.csv -q")
    assert status == 0 and "warning" in err and "tail" in err
    Path("none.csv").write_text("image,tail_x,tail_y\ndata_images/000001.png,60,100\n")
    assert re.search(
        "none.csv.*share no name.*model.npz", cli("evaluate model.npz none.csv").mistake()
    )


def test_demo(cli, monkeypatch):
    for name, count in {"TRAIN": 8, "BACKGROUNDS": 2, "TEST": 2, "SHOWN": 2, "COPIES": 2}.items():
        monkeypatch.setattr(demo, name, count)
    status, out, _ = cli("demo -o shown")
    assert status == 0 and "PCK" in out and "no evidence of accuracy" in out
    assert load_image("shown/overlays.png").shape == (200, 484, 3)
    assert cli("evaluate shown/model.npz shown/test.json").status == 0
