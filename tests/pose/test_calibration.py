import numpy as np

from partsmodel.pose.calibration import Outcome, calibrate
from partsmodel.pose.model import Instance
from partsmodel.pose.views import as_complex


def outcome(truth, true, false):
    """Each image gives its true pose, and one far away."""

    def instance(score, points):
        return Instance(score, points, 4.0, np.ones(len(points), bool), np.zeros((len(points), 3)))

    rows = zip(as_complex(truth.keypoints), true, false, strict=True)
    found = [[instance(t, points), instance(f, points + 500)] for points, t, f in rows]
    return Outcome(truth, found, float(np.mean(true)))


def test_the_threshold_parts_true_poses_from_false_ones(signers):
    spread = np.linspace(-0.1, 0.1, len(signers))
    trial, final = outcome(signers, 1 + spread, spread), outcome(signers, 5 + spread, 3 + spread)
    assert 3.1 < calibrate(trial, final, []).threshold < 4.9


def test_false_poses_that_score_nearly_as_well_cost_no_true_ones(signers):
    spread = np.linspace(-0.1, 0.1, len(signers))
    trial, final = outcome(signers, 1 + spread, spread), outcome(signers, 5 + spread, 4.99 + spread)
    assert calibrate(trial, final, []).threshold < 4.9
