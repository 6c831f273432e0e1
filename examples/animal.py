"""An animal from a DeepLabCut project: hold out the last fifth of its frames, train, and report."""

import argparse

from partsmodel import PoseEstimator, evaluate, load_poses
from partsmodel.pose.report import write_report

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("project", help="the project's folder, or one of its CSV files")
parser.add_argument("--limit", type=int, help="use only this many images")
arguments = parser.parse_args()

data = load_poses(arguments.project).subset(slice(arguments.limit))
cut = len(data.images) * 4 // 5
train, test = data.subset(slice(cut)), data.subset(slice(cut, None))

estimator = PoseEstimator().fit(train)
estimator.save("animal.npz")
predicted = estimator.predict(test, max_poses=5)
print(evaluate(test, predicted).table())
write_report("animal.html", estimator.predictor_, test, predicted, title=arguments.project)
print("wrote animal.npz and animal.html; next: partsmodel predict animal.npz VIDEO --draw out")
