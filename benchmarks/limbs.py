"""The limbs model on the data in PARTSMODEL_DATA: accuracy, reach and an ablation.

Trains on each set's train.json with the estimator's defaults, and reports on its test.json.
"""

import argparse
import os
import time
from pathlib import Path

import numpy as np

from partsmodel import PoseEstimator, load_poses
from partsmodel._threads import ordered_map
from partsmodel.datasets import load_image, save_poses
from partsmodel.datasets.stickmen import STICKS
from partsmodel.features.pyramid import Pyramid
from partsmodel.learning import DualDecomposition
from partsmodel.pose import metrics
from partsmodel.pose.calibration import Calibration
from partsmodel.pose.limbs_training import INGREDIENTS, LimbsTraining
from partsmodel.pose.predictor import Predictor
from partsmodel.pose.views import as_complex

ARMS = ((5, 3), (6, 4), (3, 1), (4, 2))
# The sticks that are scored, and the poses an image: Buffy frames show people without labels.
SETS = {"signers": (ARMS, 1), "buffy": (STICKS, 5)}


def strict_pcp(test, poses, sticks):
    """By stick. On Buffy, of the best pose whose window overlaps the true one by over half."""
    matches, rows_by_image = np.full(len(test), -1), poses.rows_by_image()
    for row, image in enumerate(test.image_index):
        rows = rows_by_image[image]
        if sticks is STICKS:
            true, found = (k[:, np.array(STICKS)] for k in (test.keypoints, poses.keypoints[rows]))
            rows = rows[
                metrics._overlap(metrics._window(found), metrics._window(true[[row]])) > 0.5
            ]
        if len(rows):
            matches[row] = rows[0]
    errors = metrics.keypoint_errors(test, poses, matches)
    return 100 * np.nanmean(metrics.strict_pcp(test.keypoints, errors, sticks), axis=0)


def reach(model, test, limit, jobs):
    """The percent of each part's annotations that the putative poses reach."""

    def one(row):
        image = Pyramid(load_image(test.images[test.image_index[row]]))
        frames = [frame for _, frame in model.frames(image, limit)]
        return model.layout.reaches(frames, as_complex(test.keypoints[row]))

    return 100 * np.nanmean(list(ordered_map(one, range(len(test)), jobs)), axis=0)


def run(name, without, jobs, out):
    folder, (sticks, limit) = Path(os.environ["PARTSMODEL_DATA"]) / name, SETS[name]
    train, test = load_poses(folder / "train.json"), load_poses(folder / "test.json")
    estimator, subjects = PoseEstimator("limbs", n_jobs=jobs), None
    for missing in [None, *without]:
        start = time.process_time()
        if missing:
            training = LimbsTraining(subjects, estimator.copies, estimator.random_state, [missing])
        else:
            subjects, training = estimator.prepare(train)
        problem = training.problem()
        learner = DualDecomposition(training.default_C(problem), estimator.tol, n_jobs=jobs)
        model = training.model(learner.fit(problem).coef_, learner.intercept_)
        sizes = [len(tiles.ends) for tiles in model.layout.tiles]
        flagged = 100 * np.mean([terms[0][1].truth >= sizes for terms in training.examples])
        del training, problem
        trained = time.process_time()

        keypoints, evidence = model.shape
        raw = Calibration(0, np.zeros(evidence + 1), np.zeros(keypoints))
        predictor = Predictor(train.skeleton, train.category_id, model, raw, {}, {})
        poses = predictor.predict(test, limit, -np.inf, jobs)
        each = (time.process_time() - trained) / len(test.images)
        pcp = strict_pcp(test, poses, sticks)
        print(
            f"{name:8}{f'no {missing}' if missing else 'full':13}PCP {pcp.mean():.1f}"
            f"  by stick {pcp.round(1)}  occluded in training {flagged:.1f}%"
            f"  CPU: training {trained - start:.0f} s, an image {1000 * each:.0f} ms",
            flush=True,
        )
        if not missing:
            reached = reach(model, test, limit, jobs)
            for part, size, share in zip(model.part_names, sizes, reached, strict=True):
                print(f"    {part:32}h = {size:4}   reached {share:5.1f}%")
            print(f"    {'all':43}reached {reached.mean():5.1f}%", flush=True)
        if out:
            save_poses(poses, out / f"{name}-{missing or 'full'}.json")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--sets", nargs="+", choices=SETS, default=list(SETS))
    parser.add_argument("--without", nargs="*", choices=INGREDIENTS, default=INGREDIENTS)
    parser.add_argument("--jobs", type=int)
    parser.add_argument("--out", type=Path, help="a folder for the predictions")
    options = parser.parse_args()
    for name in options.sets:
        run(name, options.without, options.jobs, options.out)
