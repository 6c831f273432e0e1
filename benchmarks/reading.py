"""Time the readers beside their peers, on the data in PARTSMODEL_DATA."""

import contextlib
import io
import json
import os
import tempfile
import timeit
from pathlib import Path

import cv2
import pandas as pd
import sleap_io
from pycocotools.coco import COCO

from partsmodel.datasets import Video, VideoWriter, list_images, load_image, load_poses

DATA = Path(os.environ["PARTSMODEL_DATA"])


def compare(job, ours, peers):
    def milliseconds(function):
        with contextlib.redirect_stdout(io.StringIO()):
            return 1000 * min(timeit.repeat(function, number=1, repeat=3))

    own = milliseconds(ours)
    for name, peer in peers.items():
        other = milliseconds(peer)
        print(f"{job:34}{own:8.1f} ms   {name:12}{other:8.1f} ms   {other / own:5.2f}x")


def annotations(folder):
    small = DATA / "lsp/train.json"
    document = json.loads(small.read_text())
    for kind, keys in ("images", ["id"]), ("annotations", ["id", "image_id"]):
        records = document[kind]
        document[kind] = [
            r | {k: r[k] + 1000 * i for k in keys} for i in range(50) for r in records
        ]
    (large := folder / "large.json").write_text(json.dumps(document))
    for job, path in ("COCO, 1,000 instances", small), ("COCO, 50,000 instances", large):
        compare(job, lambda p=path: load_poses(p), {"pycocotools": lambda p=path: COCO(p)})

    small = DATA / "openfield/labeled-data/m4s1/CollectedData_Pranav.csv"
    lines = small.read_text().splitlines()
    rows = [f"{i}_{line}" for i in range(500) for line in lines[3:]]
    (large := folder / "large.csv").write_text("\n".join(lines[:3] + rows))
    for job, path in ("DeepLabCut, 116 rows", small), ("DeepLabCut, 58,000 rows", large):
        peers = {"pandas": lambda p=path: pd.read_csv(p, header=[0, 1, 2], index_col=0)}
        if path == small:
            peers["sleap-io"] = lambda p=path: sleap_io.load_dlc(str(p))
        compare(job, lambda p=path: load_poses(p), peers)


def pictures(folder):
    paths = list_images(DATA / "buffy/images/buffy_s5e3_original")[:200]
    compare(
        "200 JPEG files, 720 x 405",
        lambda: sum(len(load_image(path)) for path in paths),
        {"OpenCV": lambda: sum(len(cv2.imread(str(p), cv2.IMREAD_COLOR_RGB)) for p in paths)},
    )
    with VideoWriter(clip := folder / "clip.mp4", 25) as writer:
        for path in paths:
            writer.write(load_image(path))

    def opencv():
        capture = cv2.VideoCapture(str(clip))
        while capture.read()[0]:
            pass

    compare("200 H.264 frames, 720 x 406", lambda: sum(map(len, Video(clip))), {"OpenCV": opencv})


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as temporary:
        annotations(Path(temporary))
        pictures(Path(temporary))
