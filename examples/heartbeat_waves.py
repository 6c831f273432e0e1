"""Structured prediction without images: find the P, Q, R, S and T waves of a heartbeat.

The traces are synthetic. Each wave is a part, each turning point of a trace is a candidate for
it, and a chain of edges learns how long after one wave the next one comes.
"""

import numpy as np
from scipy.ndimage import gaussian_filter1d

from partsmodel.inference import PairFeatures
from partsmodel.learning import Candidates, DualDecomposition, RankingProblem

WAVES = "PQRST"
TIMES = np.array([-45, -9, 0, 9, 65])  # in samples, from the R wave
HEIGHTS = np.array([0.2, -0.25, 1.0, -0.35, 0.3])
WIDTHS = np.array([5, 2.5, 2.5, 2.5, 7])
SAMPLES = np.arange(320)
NEAR = 6  # samples within which a wave counts as found


def heartbeat(rng):
    """A noisy trace with stray bumps that look like waves, and the true waves' times."""
    times = rng.uniform(90, 200) + TIMES * rng.uniform(0.85, 1.15)
    kinds = np.r_[0:5, rng.integers(5, size=4)]
    centres = np.r_[times, rng.uniform(0, len(SAMPLES), 4)]
    bumps = np.exp(-0.5 * ((SAMPLES[:, None] - centres) / WIDTHS[kinds]) ** 2)
    trace = bumps @ (HEIGHTS[kinds] * rng.uniform(0.7, 1.3, len(kinds)))
    return gaussian_filter1d(trace + rng.normal(0, 0.04, len(SAMPLES)), 1.5), times


def describe(trace, linked):
    """The trace's candidates, and their times. Their number differs from trace to trace."""
    turns = 1 + np.flatnonzero(np.diff(np.sign(np.diff(trace))))
    around = np.pad(trace, 12, "edge")[turns[:, None] + np.arange(0, 25, 3)]
    shape = np.hstack([around, around**2])
    edges = {}
    if linked:
        for wave, usual in enumerate(np.diff(TIMES)):
            late = (turns[None, :] - turns[:, None] - usual) / 20
            edges[wave, wave + 1] = PairFeatures(np.dstack([late, abs(late)]))
    return Candidates([shape] * len(WAVES), edges), turns


def share_found(training, test, linked):
    examples = []
    for trace, times in training:
        candidates, turns = describe(trace, linked)
        errors = abs(turns - times[:, None])
        examples.append((candidates, errors.argmin(axis=1), errors > NEAR))
    learner = DualDecomposition(C=0.3, tol=0.01).fit(RankingProblem(examples))

    candidates, turns = zip(*(describe(trace, linked) for trace, _ in test), strict=True)
    found = [t[labels] for t, labels in zip(turns, learner.predict(candidates), strict=True)]
    return (abs(np.array(found) - [times for _, times in test]) <= NEAR).mean(axis=0)


if __name__ == "__main__":
    rng = np.random.default_rng(0)
    beats = [heartbeat(rng) for _ in range(300)]
    print(f"{'share found':18}", *(f"{wave:>4}" for wave in WAVES))
    for name, linked in ("each wave alone", False), ("a chain of waves", True):
        shares = share_found(beats[:100], beats[100:], linked)
        print(f"{name:18}", *(f"{share:4.0%}" for share in shares))
