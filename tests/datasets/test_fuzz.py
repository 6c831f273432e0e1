"""Damaged files load, or raise InputError. FUZZ_ROUNDS makes the run longer."""

import io
import json
import os
import random

import numpy as np
import pytest
import scipy.io
import tifffile
from PIL import Image

from partsmodel.datasets import Video, VideoWriter, image_size, load_image, load_poses
from partsmodel.errors import InputError

ROUNDS = int(os.environ.get("FUZZ_ROUNDS", 150))
PIECES = [*(bytes([c]) for c in b",;\"'\n\t\0 -.e9[]{}:&*\xff"), b"nan", b"inf", b"_x", b"9" * 400]
VALUES = [
    None,
    True,
    -1,
    0,
    3,
    1.5,
    10**400,
    float("nan"),
    "",
    "x",
    "\0",
    "\ud800",
    "²",
    [],
    [[]],
    {},
]
PIXELS = np.random.default_rng(0).integers(256, size=(16, 16, 3), dtype=np.uint8)

pytestmark = pytest.mark.filterwarnings("ignore")


def damaged(data, rng):
    data = bytearray(data)
    for _ in range(rng.randint(1, 3)):
        at = rng.randrange(len(data) + 1)
        if rng.random() < 0.5:
            data[at : at + 1] = rng.randbytes(1)
        else:
            data[at : at + rng.choice([0, 1, 4, 20, 10**6])] = rng.choice([b"", *PIECES])
    return bytes(data)


def fuzz(path, contents, read):
    refused = 0
    for content in contents:
        path.write_bytes(content)
        try:
            read(path)
        except InputError as error:
            assert path.name in str(error)
            refused += 1
    return refused


def copies(data, rounds=ROUNDS):
    rng = random.Random(0)
    return (damaged(data, rng) for _ in range(rounds))


@pytest.mark.parametrize(
    ("name", "sample"),
    [
        ("a.csv", "plain_table"),
        ("a.csv", "stacked_table"),
        ("a.txt", "stickmen"),
        ("a.json", "coco"),
    ],
)
def test_text_formats(tmp_path, request, name, sample):
    content = request.getfixturevalue(sample)
    text = content if isinstance(content, str) else json.dumps(content)
    assert 0 < fuzz(tmp_path / name, copies(text.encode()), load_poses) < ROUNDS


def test_coco_with_values_of_the_wrong_kind(tmp_path, coco):
    rng = random.Random(0)

    def changed(node):
        if not isinstance(node, dict | list) or rng.random() < 0.1:
            return rng.choice(VALUES)
        copy = node.copy()
        if keys := list(node) if isinstance(node, dict) else range(len(node)):
            key = rng.choice(keys)
            copy[key] = changed(node[key])
        return copy

    contents = (json.dumps(changed(changed(coco))).encode() for _ in range(3 * ROUNDS))
    assert fuzz(tmp_path / "a.json", contents, load_poses)


@pytest.mark.parametrize("compressed", [False, True])
def test_matlab(tmp_path, compressed):
    scipy.io.savemat(file := io.BytesIO(), {"joints": np.ones((3, 14))}, do_compression=compressed)
    assert fuzz(tmp_path / "a.mat", copies(file.getvalue()), load_poses)


def test_a_damaged_configuration_never_costs_the_labels(write, stacked_table, tmp_path):
    write("labeled-data/v/CollectedData_me.csv", stacked_table)
    for content in copies(b"scorer: me\nskeleton:\n- - nose\n  - tail\n- &a [x, y]\n- *a\n"):
        write("config.yaml", content)
        assert len(load_poses(tmp_path)) == 2


@pytest.mark.parametrize("kind", ["JPEG", "PNG", "TIFF", "uint16", "float32"])
def test_images(tmp_path, kind):
    file = io.BytesIO()
    if kind.isupper():
        Image.fromarray(PIXELS[:4, :4]).save(file, kind)
    else:
        tifffile.imwrite(file, PIXELS[:4, :4].astype(kind), photometric="rgb")
    assert fuzz(
        tmp_path / "a.png", copies(file.getvalue()), lambda p: (image_size(p), load_image(p))
    )


@pytest.mark.parametrize("name", ["a.mp4", "a.mkv"])
def test_video(tmp_path, name):
    with VideoWriter(path := tmp_path / name, 25) as writer:
        for shift in range(4):
            writer.write(np.roll(PIXELS, shift, axis=0))
    assert fuzz(path, copies(path.read_bytes(), ROUNDS // 3), lambda p: list(Video(p)))
