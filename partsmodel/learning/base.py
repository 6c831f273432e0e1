"""What all learners share: their report, and prediction."""

import time
import warnings
from collections.abc import Callable, Iterable, Iterator, Mapping
from typing import NamedTuple, Self, overload

import numpy as np
from sklearn.base import BaseEstimator
from sklearn.exceptions import ConvergenceWarning
from sklearn.utils.validation import check_is_fitted

from partsmodel._checks import real
from partsmodel._core.beliefs import Beliefs
from partsmodel.errors import InputError
from partsmodel.inference.tree import Scene
from partsmodel.learning.problems import Problem, check_scene, signature
from partsmodel.learning.resources import Resources


def relative_gap(objective: float, lower_bound: float) -> float:
    """(objective - lower bound) / objective; 1 until there is an objective."""
    if not np.isfinite(objective):
        return 1.0
    return max(objective - lower_bound, 0) / max(abs(objective), 1e-12)


class Record(NamedTuple):
    """The best bounds known after some seconds and sweeps."""

    time: float
    sweeps: int
    objective: float
    lower_bound: float

    @property
    def gap(self) -> float:
        return relative_gap(self.objective, self.lower_bound)


class Status(NamedTuple):
    """What a callback is told after each batch of examples."""

    sweep: int  # from 1
    done: int  # examples, in this sweep
    total: int
    gap: float
    certified: bool  # if not, the gap is an estimate


Callback = Callable[[Status], None]


class Learner(BaseEstimator):
    """After `fit`:

    coef_, intercept_         the weights, and the bias (0 without detection terms)
    objective_                the true objective at those, from inference on every example
    lower_bound_              a number that the optimum cannot be below
    gap_                      (objective_ - lower_bound_) / objective_
    converged_                whether gap_ <= tol
    stop_reason_              "converged", "max_sweeps", "time_limit", "stalled" or "cycle"
    n_sweeps_, fit_time_      rounds of inference on every example, and seconds
    history_                  a `Record` for each sweep
    """

    C: float
    tol: float
    time_limit: float | None

    def fit(
        self,
        problem: Problem,
        callback: Callback | None = None,
        *,
        resources: Resources | None = None,
    ) -> Self:
        """Minimise the problem's objective. Warns if it stops short of `tol`.

        `PoseEstimator` passes `resources`, to spill, to resume and to run on a cluster.
        """
        if not isinstance(problem, Problem):
            raise InputError(
                f"fit takes a DetectionProblem or a RankingProblem, not {type(problem).__name__}"
            )
        real(self.C, "C", 1e-12, 1e12)
        real(self.tol, "tol")
        if self.time_limit is not None:
            real(self.time_limit, "time_limit")
        if callback is not None and not callable(callback):
            raise InputError("fit takes a problem, which holds the labels, and then a callback")
        self._signature, self._started = problem.signature, time.perf_counter()
        self.objective_, self.lower_bound_ = np.inf, -np.inf
        self.n_sweeps_ = 0
        self.history_: list[Record] = []
        reason = self._minimise(
            problem, callback or (lambda status: None), resources or Resources()
        )
        if not np.isfinite(self.objective_):
            raise InputError("the scores overflowed: scale the features down")
        self.fit_time_ = self._elapsed()
        self.converged_ = self.gap_ <= self.tol
        self.stop_reason_ = "converged" if self.converged_ else reason
        if not self.converged_:
            warnings.warn(
                f"{type(self).__name__} stopped ({reason}) at a gap of {self.gap_:.3g}, "
                f"short of tol={self.tol:g}",
                ConvergenceWarning,
                stacklevel=2,
            )
        return self

    def _minimise(self, problem: Problem, callback: Callback, resources: Resources) -> str:
        """Call `_offer` and `_record` until the gap closes. Returns why it stopped, if short."""
        raise NotImplementedError

    @property
    def gap_(self) -> float:
        return relative_gap(self.objective_, self.lower_bound_)

    def _elapsed(self) -> float:
        return time.perf_counter() - self._started

    def _out_of_time(self) -> bool:
        return self.time_limit is not None and self._elapsed() >= self.time_limit

    def _offer(self, problem: Problem, weights: np.ndarray, values: np.ndarray) -> float:
        """Keep these weights if they are the best yet. Returns their objective."""
        objective, bias = problem.objective(weights, values, self.C)
        if objective < self.objective_:
            self.objective_, self.intercept_ = objective, bias
            self.coef_ = weights[:-1].astype(float)
        return objective

    def _record(self, lower_bound: float) -> None:
        # The two bounds round differently, so at the optimum they could cross by a hair.
        self.lower_bound_ = min(max(self.lower_bound_, lower_bound), self.objective_)
        self.history_.append(
            Record(self._elapsed(), self.n_sweeps_, self.objective_, self.lower_bound_)
        )

    def _arrays(self) -> Iterator[tuple[str, np.ndarray]]:
        """The report so far."""
        bounds = [self.objective_, self.lower_bound_, self.n_sweeps_, self._elapsed()]
        yield "learner/report", np.array(bounds)
        yield "learner/history", np.array(self.history_, float)
        if np.isfinite(self.objective_):
            yield "learner/best", np.append(self.coef_, self.intercept_)

    def _load(self, state: Mapping[str, np.ndarray]) -> None:
        self.objective_, self.lower_bound_, sweeps, elapsed = state["learner/report"].tolist()
        self.n_sweeps_, self._started = int(sweeps), time.perf_counter() - elapsed
        self.history_ = [
            Record(t, int(n), *rest) for t, n, *rest in state["learner/history"].tolist()
        ]
        if np.isfinite(self.objective_):
            best = state["learner/best"]
            self.coef_, self.intercept_ = best[:-1], float(best[-1])

    def _best_poses(self, scenes: Iterable[Scene]) -> tuple[np.ndarray, np.ndarray]:
        """Each scene's best labels, and their score with the bias."""
        check_is_fitted(self, "coef_")
        scenes = list(scenes) if isinstance(scenes, Iterable) else [scenes]
        weights, beliefs = np.append(self.coef_, 0).astype(np.float32), Beliefs()
        labels = np.empty((len(scenes), len(self._signature[0].parents)), np.intp)
        scores = np.empty(len(scenes))
        for number, scene in enumerate(scenes):
            if signature(check_scene(scene, f"example {number}")) != self._signature:
                raise InputError(
                    f"example {number} differs from the training set in its parts, its edges or "
                    "the length of its features"
                )
            scene.score_labels(scene.prepare(weights), beliefs.start(scene.graph, weights))
            root = beliefs.collect()
            labels[number], scores[number] = beliefs.pose(0, int(root.argmax())), root.max()
        if not (scores < np.inf).all():
            raise InputError("the scores overflowed: scale the features down")
        return labels, scores + self.intercept_

    def predict(self, candidates: Scene | Iterable[Scene]) -> np.ndarray:
        """The best label of each part: (parts,) for one example, or (n, parts) for a list."""
        if isinstance(candidates, Scene):
            return self._best_poses([candidates])[0][0]
        return self._best_poses(candidates)[0]

    @overload
    def decision_function(self, candidates: Scene) -> float: ...
    @overload
    def decision_function(self, candidates: Iterable[Scene]) -> np.ndarray: ...
    def decision_function(self, candidates: Scene | Iterable[Scene]) -> float | np.ndarray:
        """The best pose's score, with the bias: above 0 says "present" after detection training."""
        if isinstance(candidates, Scene):
            return float(self._best_poses([candidates])[1][0])
        return self._best_poses(candidates)[1]
