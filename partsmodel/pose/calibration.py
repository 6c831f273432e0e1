"""What scores mean, fitted on a trial model's predictions for images that it did not train on."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from partsmodel.datasets.poses import Poses
from partsmodel.pose import metrics
from partsmodel.pose.model import Instance
from partsmodel.pose.views import as_pairs

MISSED = 2  # percent of the instances found that may fall below the threshold


@dataclass(frozen=True, eq=False)
class Calibration:
    threshold: float  # the model's score below which nobody is there
    slopes: np.ndarray  # log odds for each of a keypoint's evidence, then the pose's score
    intercepts: np.ndarray  # (k,)

    def confidence(self, instance: Instance) -> np.ndarray:
        """The chance that each keypoint is within a tenth of the instance's size of the truth."""
        return 0.5 + 0.5 * np.tanh((_evidence(instance) @ self.slopes + self.intercepts) / 2)


def _evidence(instance: Instance) -> np.ndarray:
    return np.column_stack([instance.evidence, np.full(len(instance.points), instance.score)])


def calibrate(truth: Poses, found: Sequence[Sequence[Instance]]) -> Calibration:
    """`found` has a few instances for each of the truth's images, whatever their scores."""
    from sklearn.linear_model import LogisticRegression

    instances = [instance for some in found for instance in some]
    k = len(truth.skeleton.names)
    scores = np.array([instance.score for instance in instances])
    predicted = Poses(
        truth.images,
        truth.skeleton,
        np.repeat(np.arange(len(found)), [len(some) for some in found]),
        as_pairs(np.array([instance.points for instance in instances])),
        np.ones((len(instances), k)),
        scores,
    )
    result = metrics.evaluate(truth, predicted)
    matched = result.matches >= 0
    # An instance that was missed counts against the best pose of its image.
    firsts = np.searchsorted(predicted.image_index, truth.image_index).clip(max=len(scores) - 1)
    rows = np.where(matched, result.matches, firsts)
    labelled = ~np.isnan(result.errors)
    right = (result.errors <= metrics.PCK_THRESHOLD * result.sizes[:, None])[labelled]
    evidence = np.array([_evidence(instances[row]) for row in rows])[labelled]
    centre, spread = evidence.mean(axis=0), evidence.std(axis=0) + 1e-6
    x = np.column_stack([(evidence - centre) / spread, 0.5 * np.eye(k)[np.nonzero(labelled)[1]]])
    # Half an example of each outcome keeps a flawless or a hopeless trial from giving certainty.
    fit = LogisticRegression(C=1.0, max_iter=1000).fit(
        np.vstack([x, np.zeros((2, x.shape[1]))]),
        np.append(right, [False, True]),
        np.append(np.ones(len(x)), [0.5, 0.5]),
    )
    slopes = fit.coef_[0, :-k] / spread
    intercepts = fit.intercept_[0] + 0.5 * fit.coef_[0, -k:] - centre @ slopes

    true, false = scores[rows], np.delete(scores, rows)
    threshold = np.percentile(true, MISSED) - true.std() / 2
    if len(false):
        threshold = min(threshold, (np.median(true) + np.median(false)) / 2)
    return Calibration(float(threshold), slopes, intercepts)
