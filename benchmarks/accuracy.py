"""The default pose model on the data in PARTSMODEL_DATA, as Markdown.

Trains on each set's train.json, predicts up to five poses in each image of its test.json, and
scores them with the data's own score.py, which lies beside that folder. The main table goes
through the command line. --ablation and --curve print those tables in its place.
"""

import argparse
import json
import os
import subprocess
import sys
import tempfile
import time
from dataclasses import replace
from pathlib import Path
from unittest.mock import patch

import numpy as np

from partsmodel import PoseEstimator, load_poses
from partsmodel.datasets import save_poses

MEASURES = {
    "buffy": "pcp",
    "signers": "pck",
    "lsp": "pcp",
    "openfield": "mean_px",
    "mirror-mouse": "pck",
}
SIZES = (10, 25, 50, 100)
# Each takes one thing out of the model, by replacing a name in partsmodel.pose.
IN_PREDICTION = {
    "closer looks": ("mixture_search.LOOKS", ()),
    "the penalty on small scales": ("mixture_search.SMALL_PENALTY", 0),
    "sub-cell refinement": ("refinement.Refiner.__call__", lambda _, image, points, cell: points),
}
IN_TRAINING = {
    "types (one a part)": ("mixture_training.TYPES", (1, 1)),
    "parts along the limbs": ("mixture_structure.PART_SPACING", np.inf),
    "copies (one an instance)": ("mixture_training.COPIES", (1, 1)),
}


def file(name, split):
    return Path(os.environ["PARTSMODEL_DATA"]).resolve() / name / f"{split}.json"


def scores(name, poses):
    scorer = [sys.executable, file(name, "test").parents[2] / "score.py", file(name, "test"), poses]
    return json.loads(subprocess.run(scorer, check=True, capture_output=True).stdout)


def figure(name, scored):
    """A mean error holds only over the images with a pose, so it says if that is not all."""
    missed = MEASURES[name] == "mean_px" and scored["images"] - scored["found"]
    return f"{scored[MEASURES[name]]:.1f}" + (f" ({missed} missed)" if missed else "")


def tested(name, estimator, out, **options):
    poses = estimator.predict(load_poses(file(name, "test")), 5, **options)
    save_poses(poses, out / "poses.json")
    return figure(name, scores(name, out / "poses.json"))


def timed(*arguments):
    start = time.perf_counter()
    command = [sys.executable, "-m", "partsmodel", *arguments, "--quiet"]
    subprocess.run(command, check=True, stdout=sys.stderr)
    return time.perf_counter() - start


def main_table(names, out):
    yield "data", "measure", "result", "found", "training", "frames a second"
    for name in names:
        model, poses, test = out / f"{name}.npz", out / f"{name}.json", file(name, "test")
        training = timed("train", file(name, "train"), "-o", model)
        prediction = timed("predict", model, test, "-o", poses, "--max-poses", "5")
        scored = scores(name, poses)
        found, rate = f"{scored['found']} of {scored['images']}", scored["images"] / prediction
        yield name, MEASURES[name], figure(name, scored), found, f"{training:.0f} s", f"{rate:.0f}"


def ablated(name, out):
    data, kept = load_poses(file(name, "train")), out / f"{name}.npz"
    whole = PoseEstimator.load(kept) if kept.exists() else PoseEstimator().fit(data)
    yield "the defaults", tested(name, whole, out)
    yield "with `--exact`", tested(name, whole, out, exact=True)
    for part, (target, value) in (IN_PREDICTION | IN_TRAINING).items():
        with patch(f"partsmodel.pose.{target}", value):
            estimator = PoseEstimator().fit(data) if part in IN_TRAINING else whole
            yield f"without {part}", tested(name, estimator, out)
    plain = replace(whole.predictor_.model.features, outline=False)
    yield "without the skin's outline", tested(name, PoseEstimator(features=plain).fit(data), out)


def ablation(names, out):
    yield "model", *(f"{name}, {MEASURES[name]}" for name in names)
    columns = [dict(ablated(name, out)) for name in names]
    for label in columns[0]:
        yield label, *(column[label] for column in columns)


def curve(names, out):
    """The images are spread evenly through the training split."""
    yield "data", *(f"{size} images" for size in SIZES)
    for name in names:
        data = load_poses(file(name, "train"))
        sizes = [size for size in SIZES if size <= len(data.images)]
        subsets = (data.subset(np.arange(size) * len(data.images) // size) for size in sizes)
        figures = [tested(name, PoseEstimator().fit(some), out) for some in subsets]
        yield f"{name}, {MEASURES[name]}", *figures, *[""] * (len(SIZES) - len(sizes))


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("sets", nargs="*", default=list(MEASURES), help=", ".join(MEASURES))
    parser.add_argument("--ablation", dest="table", action="store_const", const=ablation)
    parser.add_argument("--curve", dest="table", action="store_const", const=curve)
    parser.add_argument("--keep", type=Path, help="a folder for the models; --ablation reuses them")
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        out = arguments.keep or Path(scratch)
        out.mkdir(parents=True, exist_ok=True)
        for number, row in enumerate((arguments.table or main_table)(arguments.sets, out)):
            print("|", " | ".join(row), "|", flush=True)
            if not number:
                print("| --- " * len(row) + "|")


if __name__ == "__main__":
    main()
