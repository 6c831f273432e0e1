"""People signing: train on COCO keypoint files, and draw the poses found in the test images."""

import argparse
from pathlib import Path

from partsmodel import PoseEstimator, evaluate, load_poses
from partsmodel.pose.drawing import contact_sheet, draw_poses, save_picture

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("folder", type=Path, help="holds train.json and test.json")
parser.add_argument("--limit", type=int, help="use only this many images of each split")
arguments = parser.parse_args()

train, test = (
    load_poses(arguments.folder / name).subset(slice(arguments.limit))
    for name in ("train.json", "test.json")
)
estimator = PoseEstimator().fit(train)
estimator.save("signers.npz")
predicted = estimator.predict(test)
print(evaluate(test, predicted).table())

shown = range(0, len(test.images), len(test.images) // 16 + 1)
pictures = [draw_poses(predicted, index, max_side=400) for index in shown]
save_picture(contact_sheet(pictures, columns=4), "signers.png")
print("wrote signers.npz and signers.png")
