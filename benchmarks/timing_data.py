"""Reading and writing annotations, images and video, for timing.py."""

import json
from functools import partial

import cv2
import pandas as pd
from pycocotools.coco import COCO
from timing_clock import alone, race

from partsmodel.datasets import (
    Video,
    VideoWriter,
    load_image,
    load_poses,
    render_signers,
    save_annotations,
    save_poses,
)

PARSES = "the peer only parses; ours also checks every point"


def coco(inputs):
    original = inputs.annotations("lsp", "train")
    for copies in inputs.sizes(1, 50):
        document = json.loads(original.read_text())
        for kind, keys in ("images", ["id"]), ("annotations", ["id", "image_id"]):
            records = document[kind]
            document[kind] = [
                r | {k: r[k] + 1000 * i for k in keys} for i in range(copies) for r in records
            ]
        (path := inputs.scratch / "copies.json").write_text(json.dumps(document))
        work = f"`load_poses`, COCO, {len(document['annotations']):,} instances"
        peers = {"pycocotools": partial(COCO, path)}
        yield from race(work, partial(load_poses, path), peers, note=PARSES)


def deeplabcut(inputs):
    if inputs.quick:
        save_poses(inputs.poses("signers"), original := inputs.scratch / "table.csv")
    else:
        original = inputs.data("openfield/labeled-data/m4s1/CollectedData_Pranav.csv")
    lines = original.read_text().splitlines()
    for copies in inputs.sizes(1, 500):
        rows = [f"{i}_{line}" for i in range(copies) for line in lines[3:]]
        (path := inputs.scratch / "copies.csv").write_text("\n".join(lines[:3] + rows))
        work = f"`load_poses`, DeepLabCut, {len(rows):,} rows"
        peers = {"pandas": partial(pd.read_csv, path, header=[0, 1, 2], index_col=0)}
        yield from race(work, partial(load_poses, path), peers, note=PARSES)


def writing(inputs):
    poses = inputs.poses("lsp")
    for save, name in (save_poses, "a.json"), (save_poses, "a.csv"), (save_annotations, "b.json"):
        work = f"`{save.__name__}`, {len(poses):,} instances, {name[1:]}"
        yield alone(work, partial(save, poses, inputs.scratch / name))
    yield alone("`render_signers`, 10 images", partial(render_signers, 10))


def pictures(inputs):
    paths = inputs.poses("buffy").images[:100]
    frames = [load_image(path) for path in paths]
    size, clip = f"{frames[0].shape[1]} x {frames[0].shape[0]}", inputs.scratch / "clip.mp4"
    yield from race(
        f"`load_image`, {len(paths)} files of {size}",
        lambda: sum(len(load_image(path)) for path in paths),
        {"OpenCV": lambda: sum(len(cv2.imread(str(p), cv2.IMREAD_COLOR_RGB)) for p in paths)},
    )

    def write():
        with VideoWriter(clip, 25) as writer:
            for frame in frames:
                writer.write(frame)

    def opencv():
        capture = cv2.VideoCapture(str(clip))
        while capture.read()[0]:
            pass

    video = f"{len(frames)} H.264 frames of {size}, on the codec's own threads"
    yield alone(f"`VideoWriter`, {video}", write)
    yield from race(f"`Video`, {video}", lambda: sum(map(len, Video(clip))), {"OpenCV": opencv})


JOBS = coco, deeplabcut, writing, pictures
