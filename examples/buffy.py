"""Upper bodies in television frames: train on Buffy Stickmen's episodes 3 and 4, test on the rest.

The data is by Eichner, Marin-Jimenez, Ferrari and Zisserman.
"""

import argparse
from pathlib import Path

from partsmodel import PoseEstimator, evaluate, load_poses

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("folder", type=Path, help="holds data/buffy_s5e2_sticks.txt, ... and images")
parser.add_argument("--limit", type=int, help="use only this many images of each split")
arguments = parser.parse_args()


def episodes(*numbers):
    files = [arguments.folder / "data" / f"buffy_s5e{number}_sticks.txt" for number in numbers]
    return load_poses(*files).subset(slice(arguments.limit))


train, test = episodes(3, 4), episodes(2, 5, 6)
estimator = PoseEstimator().fit(train)
estimator.save("buffy.npz")
# One person a frame is labelled, and may not be the one who scores highest.
print(evaluate(test, estimator.predict(test, max_poses=5)).table())
