"""What scores mean, fitted on a trial model's predictions for images that it did not train on."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from partsmodel.datasets.poses import Poses
from partsmodel.errors import InputError
from partsmodel.pose import metrics
from partsmodel.pose.model import Instance
from partsmodel.pose.views import as_pairs

DEVIATIONS = 2.5  # the threshold is at least so many standard deviations below true scores
REJECTED = 95  # percent of the background images that it rises to reject,
SACRIFICED = 25  # unless that would lose more than this percent of the true instances
HIGHEST = 0.3  # the threshold is no further than this from a typical false score to a true one
SURE = 5  # percent of true instances that score less than a sure one, and of false ones more


@dataclass(frozen=True, eq=False)
class Calibration:
    threshold: float  # the model's score below which nobody is there
    slopes: np.ndarray  # log odds for each of a keypoint's evidence, then the pose's score
    intercepts: np.ndarray  # (k,)
    sure: float = 1e30  # a pose that scores this is so clearly there that the search may stop

    def confidence(self, instance: Instance) -> np.ndarray:
        """The chance that each keypoint is within a tenth of the instance's size of the truth."""
        return 0.5 + 0.5 * np.tanh((_evidence(instance) @ self.slopes + self.intercepts) / 2)


def _evidence(instance: Instance) -> np.ndarray:
    return np.column_stack([instance.evidence, np.full(len(instance.points), instance.score)])


class Outcome:
    """A few instances that a model found in each of the truth's images, whatever their scores.

    Scores differ between models, so they are compared on a standard scale: 0 is a typical false
    pose, and 1 is `true_score`, the mean of the model's own training poses.
    """

    def __init__(self, truth: Poses, found: Sequence[Sequence[Instance]], true_score: float):
        self.instances = [instance for some in found for instance in some]
        if not self.instances:
            raise InputError("no pose fits in any training image: check the keypoints' units")
        scores = np.array([instance.score for instance in self.instances])
        predicted = Poses(
            truth.images,
            truth.skeleton,
            np.repeat(np.arange(len(found)), [len(some) for some in found]),
            as_pairs(np.array([instance.points for instance in self.instances])),
            np.ones((len(scores), len(truth.skeleton.names))),
            scores,
        )
        self.result = metrics.evaluate(truth, predicted)
        # An instance that was missed counts against the best pose of its image.
        best = np.searchsorted(predicted.image_index, truth.image_index).clip(max=len(scores) - 1)
        self.rows = np.where(self.result.matches >= 0, self.result.matches, best)
        false = np.delete(scores, self.rows)
        self.zero = float(np.median(false)) if len(false) else true_score - 1
        self.unit = max(
            true_score - self.zero, float(np.median(scores[self.rows])) - self.zero, 1e-6
        )
        self.standard = (scores - self.zero) / self.unit


def _well_below(scores: np.ndarray) -> float:
    """The margin is wider if few scores say how much they vary."""
    return scores.mean() - DEVIATIONS * (1 + 2 / len(scores)) * scores.std()


def calibrate(trial: Outcome, final: Outcome, backgrounds: Sequence[float]) -> Calibration:
    """Fit on the trial's outcome, for use with the final model's scores.

    `backgrounds` are the final model's best scores in images without the subject, if any.
    """
    from sklearn.linear_model import LogisticRegression

    errors = trial.result.errors
    labelled, k = ~np.isnan(errors), errors.shape[1]
    right = (errors <= metrics.PCK_THRESHOLD * trial.result.sizes[:, None])[labelled]
    scores = final.zero + final.unit * trial.standard
    evidence = np.array(
        [_evidence(trial.instances[row]._replace(score=scores[row])) for row in trial.rows]
    )[labelled]
    centre, spread = evidence.mean(axis=0), evidence.std(axis=0) + 1e-2
    x = np.column_stack([(evidence - centre) / spread, 0.5 * np.eye(k)[np.nonzero(labelled)[1]]])
    # Half an example of each outcome keeps a flawless or a hopeless trial from giving certainty.
    fit = LogisticRegression(C=1.0, max_iter=1000).fit(
        np.vstack([x, np.zeros((2, x.shape[1]))]),
        np.append(right, [False, True]),
        np.append(np.ones(len(x)), [0.5, 0.5]),
    )
    slopes = fit.coef_[0, :-k] / spread
    intercepts = fit.intercept_[0] + 0.5 * fit.coef_[0, -k:] - centre @ slopes

    true = trial.standard[trial.rows]
    level = min(_well_below(true), HIGHEST * np.median(true), HIGHEST)
    # The standard scale rests on few false poses, so the final model's own scores check it.
    own = final.zero + final.unit * _well_below(final.standard[final.rows])
    threshold = min(final.zero + final.unit * level, own)
    if len(backgrounds):
        highest = np.percentile(scores[trial.rows], SACRIFICED)
        threshold = max(threshold, min(np.percentile(backgrounds, REJECTED), highest))
    sure = max(threshold, np.percentile(scores[trial.rows], SURE), *backgrounds)
    if len(false := np.delete(scores, trial.rows)):
        sure = max(sure, np.percentile(false, 100 - SURE))
    return Calibration(float(threshold), slopes, intercepts, float(sure))
