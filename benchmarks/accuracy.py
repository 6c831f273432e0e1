"""The default pose model on the data in PARTSMODEL_DATA, through the command line.

Trains on each set's train.json, predicts up to five poses in each image of its test.json, and
scores them with the data's own score.py, which lies beside that folder.
"""

import argparse
import json
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

MEASURES = {
    "buffy": "pcp",
    "signers": "pck",
    "lsp": "pcp",
    "openfield": "mean_px",
    "mirror-mouse": "pck",
}


def timed(*arguments):
    start = time.perf_counter()
    subprocess.run([sys.executable, "-m", "partsmodel", *arguments, "--quiet"], check=True)
    return time.perf_counter() - start


def run(name, model_kind, out):
    data = Path(os.environ["PARTSMODEL_DATA"])
    model, poses, test = out / f"{name}.npz", out / f"{name}.json", data / name / "test.json"
    training = timed("train", data / name / "train.json", "-o", model, "--model", model_kind)
    prediction = timed("predict", model, test, "-o", poses, "--max-poses", "5")
    scorer = [sys.executable, data.resolve().parent / "score.py", test, poses]
    scores = json.loads(subprocess.run(scorer, check=True, capture_output=True).stdout)
    return (
        f"| {name} | {MEASURES[name]} {scores[MEASURES[name]]:.1f} "
        f"| {scores['found']} of {scores['images']} "
        f"| {training:.0f} s | {scores['images'] / prediction:.0f} |"
    )


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("sets", nargs="*", default=list(MEASURES), help=", ".join(MEASURES))
    parser.add_argument("--model", default="mixture")
    parser.add_argument("--keep", type=Path, help="a folder for the models and their predictions")
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        out = arguments.keep or Path(scratch)
        rows = [run(name, arguments.model, out) for name in arguments.sets]
    print("| data | result | found | training | frames a second |")
    print("| --- | --- | --- | --- | --- |", *rows, sep="\n")


if __name__ == "__main__":
    main()
