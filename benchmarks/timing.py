"""Time every public feature, beside the fastest peer where one installs, worst ratio first.

It needs the `bench` extra, and the data in PARTSMODEL_DATA unless --quick is given. All runs on
one thread, except where a row says otherwise. Holding a command to its cores needs Linux.
"""

import argparse
import os
import sys
import tempfile
import time
import traceback
import warnings
from importlib.metadata import version
from pathlib import Path

import cv2
import diplib
import timing_baselines
import timing_bayes
import timing_data
import timing_kernels
import timing_poses
from threadpoolctl import threadpool_limits
from timing_inputs import Inputs

from partsmodel._core import ISA

MODULES = timing_kernels, timing_poses, timing_data, timing_baselines, timing_bayes
JOBS = {
    f"{module.__name__.removeprefix('timing_')}.{job.__name__}": job
    for module in MODULES
    for job in module.JOBS
}
PEERS = "numpy", "scipy", "scikit-learn", "opencv-python-headless", "diplib", "bayespy", "pandas"


def duration(seconds):
    return f"{seconds:.3g} s" if seconds >= 0.9995 else f"{1000 * seconds:.3g} ms"


def table(heads, rows):
    if rows:
        print()
        for cells in heads, ["---"] * len(heads), *rows:
            print("|", " | ".join(cells), "|")


def report(rows):
    print(f"partsmodel on {ISA};", ", ".join(f"{name} {version(name)}" for name in PEERS) + ".")
    print("A ratio is the other time over ours. Rows are in order of ratio over goal, or over 1.")
    raced = sorted((row for row in rows if row.peer), key=lambda row: row.ratio / (row.goal or 1))
    table(
        ["work", "partsmodel", "against", "its time", "ratio", "goal", "note"],
        [
            [
                *(row.work, duration(row.ours), row.peer, duration(row.theirs), f"{row.ratio:.2f}"),
                f"{row.goal:g}, {'met' if row.ratio >= row.goal else 'missed'}" if row.goal else "",
                row.note,
            ]
            for row in raced
        ],
    )
    table(
        ["work without a peer", "partsmodel", "note"],
        [[row.work, duration(row.ours), row.note] for row in rows if not row.peer],
    )


def main():
    parser = argparse.ArgumentParser(description=__doc__, epilog=f"Jobs: {', '.join(JOBS)}.")
    parser.add_argument(
        "--models",
        type=Path,
        metavar="DIR",
        help="holds signers.npz and buffy.npz, as `accuracy.py --keep DIR` leaves them; "
        "without it they are trained",
    )
    parser.add_argument(
        "--mediapipe-python", metavar="PYTHON", help="an interpreter that has mediapipe 0.10.14"
    )
    parser.add_argument(
        "--only", action="append", metavar="WORD", help="the jobs with this in their names"
    )
    parser.add_argument("--quick", action="store_true", help="small inputs and rendered data")
    options = parser.parse_args()
    chosen = [name for name in JOBS if any(word in name for word in options.only or [""])]
    if not chosen:
        parser.error(f"no such job; there are {', '.join(JOBS)}")
    if not options.quick and not os.environ.get("PARTSMODEL_DATA"):
        parser.error("set PARTSMODEL_DATA, or give --quick")
    warnings.simplefilter("ignore")
    cv2.setNumThreads(1)
    diplib.SetNumberOfThreads(1)
    rows, failed = [], []
    with tempfile.TemporaryDirectory() as scratch, threadpool_limits(1):
        inputs = Inputs(Path(scratch), options.quick, options.models, options.mediapipe_python)
        for name in chosen:
            start = time.perf_counter()
            try:
                rows.extend(JOBS[name](inputs))
            except Exception:  # the other jobs' figures are still wanted
                traceback.print_exc()
                failed.append(name)
            print(f"{name} took {time.perf_counter() - start:.1f} s", file=sys.stderr)
    report(rows)
    if failed:
        sys.exit(f"these failed: {', '.join(failed)}")


if __name__ == "__main__":
    main()
