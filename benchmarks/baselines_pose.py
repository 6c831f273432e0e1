"""Is there an upper body in this window? The baselines beside the parts model.

PARTSMODEL_DATA=... python benchmarks/baselines_pose.py [NAME...]

A NAME is "parts", or a classifier or pattern as in `partsmodel baselines --only`.

Every model trains on the same windows: one round each person of Buffy's training episodes, and five
from each of half the background images. Test windows come from the other episodes and the other
half. Since lighting alone may tell the two sources apart, a second test takes its negatives from
Buffy's test frames, beside the labelled person. Some of those show unlabelled people.
"""

import os
import sys
import time
from dataclasses import replace
from pathlib import Path

import numpy as np
from PIL import Image
from sklearn.metrics import roc_auc_score

from partsmodel import PoseEstimator, load_poses
from partsmodel.baselines import BagOfFeatures
from partsmodel.baselines.comparison import compare
from partsmodel.datasets.images import image_size, list_images, load_image

SIDE = 160
SVMS = ["svm-chi2", "svm-linear", "svm-pyramid-match", "svm-emd"]
MODELS = [*SVMS, "naive-bayes", "knn-chi2", "plsa-svm", "adaboost-stumps", "parts"]


def cut(source, corner, side):
    box = (*corner, *(corner + side))
    return np.asarray(Image.fromarray(load_image(source)).resize((SIDE, SIDE), box=box))


def people(path):
    """Poses in square windows round each person, and windows of the same frames beside them."""
    poses, windows, keypoints, beside = load_poses(path), [], [], []
    for index, points in zip(poses.image_index, poses.keypoints, strict=True):
        source = poses.images[index]
        size = np.array(image_size(source)[::-1])
        low, high = np.nanmin(points, axis=0), np.nanmax(points, axis=0)
        side = int(min(1.25 * (high - low).max(), size.min()))
        corner = np.clip((low + high - side) / 2, 0, size - side).astype(int)
        windows.append(cut(source, corner, side))
        keypoints.append((points - corner + 0.5) * SIDE / side - 0.5)
        left, right = int(low[0]), int(size[0] - high[0])
        if (room := min(max(left, right), side)) >= SIDE:
            x = 0 if left > right else size[0] - room
            beside.append(cut(source, np.array([x, corner[1]]), room))
    index = np.arange(len(windows))
    return replace(poses, images=windows, image_index=index, keypoints=np.array(keypoints)), beside


def backgrounds(paths, random):
    windows = []
    for path in paths * 5:
        size = np.array(image_size(path)[::-1])
        side = random.integers(min(SIDE, size.min()), size.min() + 1)
        windows.append(cut(path, random.integers(0, size - side + 1), side))
    return windows


def parts_model(poses, negatives, windows):
    start = time.perf_counter()
    estimator = PoseEstimator().fit(poses, backgrounds=negatives)
    middle = time.perf_counter()
    scores = estimator.decision_function(windows)
    return scores, middle - start, (time.perf_counter() - middle) / len(windows)


def main(names):
    data, random = Path(os.environ["PARTSMODEL_DATA"]), np.random.default_rng(0)
    (known, _), (unknown, beside) = (people(data / f"buffy/{s}.json") for s in ("train", "test"))
    empty = list_images(data / "backgrounds")
    negatives, others = backgrounds(empty[:100], random), backgrounds(empty[100:], random)
    groups = unknown.images, others, beside
    windows, group = [w for g in groups for w in g], np.repeat([0, 1, 2], [*map(len, groups)])
    print(f"{len(known.images)} + {len(negatives)} training windows, {np.bincount(group)} to test")
    print("| model | AUC, backgrounds | AUC, same frames | training (s) | ms a window |")
    print("| --- " * 5 + "|")

    def report(name, scores, training, prediction):
        ranks = np.unique(scores, return_inverse=True)[1]  # a score may be -inf
        a, b = (roc_auc_score(group[group != g] == 0, ranks[group != g]) for g in (2, 1))
        print(f"| {name} | {a:.3f} | {b:.3f} | {training:.0f} | {1e3 * prediction:.1f} |")

    if names != ["parts"]:
        train = known.images + negatives, [True] * len(known.images) + [False] * len(negatives)
        only = [name for name in names if name != "parts"]
        for result in compare(train, (windows, group == 0), only, BagOfFeatures()):
            scores = result.scores if result.scores.ndim == 1 else np.diff(result.scores)[:, 0]
            report(result.name, scores, result.train_seconds, result.predict_seconds)
    if "parts" in names:
        report("parts", *parts_model(known, negatives, windows))


if __name__ == "__main__":
    main(sys.argv[1:] or MODELS)
