"""The iterative SVMs that dual decomposition is measured against."""

import numpy as np

from partsmodel._checks import whole
from partsmodel._core.pose_sets import PoseSets
from partsmodel.learning.problems import Problem
from partsmodel.learning.restricted import Restricted
from partsmodel.learning.sweeps import SweepingLearner


class _PoseSets(Restricted):
    dual: PoseSets
    KEPT = (*Restricted.KEPT, "latest", "states")

    def __init__(self, problem: Problem, C: float, replace: bool) -> None:
        super().__init__(problem, C, PoseSets)
        self.dual.steps, self.replace = 8, replace
        self.latest = [0] * len(problem.terms)  # a hash of each term's last pose
        self.states: set[int] = set()

    def add(self, term: int, labels: np.ndarray) -> None:
        self.dual.add(term, labels.ravel(), self.replace)
        self.latest[term] = hash(tuple(labels.ravel().tolist()))


class ISVM1(SweepingLearner):
    """Keep one pose a term: solve the SVM, replace each pose by the current MAP pose, repeat.

    It has no guarantee of reaching the optimum. It stops when a set of poses comes round again
    (`stop_reason_` "cycle") or nothing improves, and keeps the best weights that it saw.
    Arguments and results are those of `DualDecomposition`.
    """

    def __init__(
        self,
        C: float = 1.0,
        tol: float = 1e-3,
        *,
        max_sweeps: int = 100,
        time_limit: float | None = None,
        n_jobs: int | None = None,
    ) -> None:
        self.C = C
        self.tol = tol
        self.max_sweeps = max_sweeps
        self.time_limit = time_limit
        self.n_jobs = n_jobs

    def _restricted(self, problem: Problem) -> Restricted:
        return _PoseSets(problem, self.C, replace=True)

    def _inner_gap(self, upper: float, lower: float) -> float:
        """Its own SVM is solved to 1%, however far that is from the true problem."""
        return min(super()._inner_gap(upper, lower), 0.01 * (abs(lower) or upper))

    def _gives_up(self, restricted: Restricted) -> str | None:
        assert isinstance(restricted, _PoseSets)
        state = hash(tuple(restricted.latest))
        if state in restricted.states:
            return "cycle"
        restricted.states.add(state)
        return super()._gives_up(restricted)


class ISVM2(SweepingLearner):
    """Add each term's MAP pose to its set, solve the SVM from where it was, and repeat.

    This cutting-plane method reaches the optimum. It solves once a sweep, or after every
    `batch_size` examples if that is given. The rest is as in `DualDecomposition`.
    """

    def __init__(
        self,
        C: float = 1.0,
        tol: float = 1e-3,
        *,
        batch_size: int | None = None,
        max_sweeps: int = 1000,
        time_limit: float | None = None,
        n_jobs: int | None = None,
    ) -> None:
        self.C = C
        self.tol = tol
        self.batch_size = batch_size
        self.max_sweeps = max_sweeps
        self.time_limit = time_limit
        self.n_jobs = n_jobs

    def _batch_size(self) -> int | None:
        return None if self.batch_size is None else whole(self.batch_size, "batch_size", 1)

    def _restricted(self, problem: Problem) -> Restricted:
        return _PoseSets(problem, self.C, replace=False)
