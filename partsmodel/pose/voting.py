"""From many overlapping candidate poses to a few distinct ones."""

from collections.abc import Iterator

import numpy as np

NEAR = 3.0  # cells within which two poses agree on a keypoint
SHARE = 0.6  # of the keypoints, on which two poses of one instance agree
TEMPERATURE = 0.15  # a pose that scores this much less has 1 / e of the vote
BANDWIDTH = 4.0  # cells


def distinct(scores: np.ndarray, points: np.ndarray, cells: np.ndarray) -> Iterator[np.ndarray]:
    """Group candidates by instance. Each group, like the groups themselves, comes best first."""
    left = np.argsort(-scores, kind="stable")
    while len(left):
        reach = NEAR * np.maximum(cells[left], cells[left[0]])
        same = (abs(points[left] - points[left[0]]) < reach[:, None]).mean(axis=1) >= SHARE
        yield left[same]
        left = left[~same]


def vote(scores: np.ndarray, points: np.ndarray, cell: float) -> tuple[np.ndarray, np.ndarray]:
    """Each keypoint's mean round its most popular place, which is finer than any one grid.

    Returns the (k,) points, and each candidate's (m, k) share in them.
    """
    weights = np.exp((scores - scores.max()) / TEMPERATURE)
    closeness = np.exp(-0.5 * (abs(points[:, None] - points) / (BANDWIDTH * cell)) ** 2)
    support = closeness * weights[:, None]
    shares = np.take_along_axis(support, support.sum(axis=1).argmax(axis=0)[None, None], 0)[0]
    shares /= shares.sum(axis=0)
    return (shares * points).sum(axis=0), shares
