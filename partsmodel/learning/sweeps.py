"""The loop that the working-set learners share: infer, add, solve, certify."""

from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from itertools import chain

import numpy as np

from partsmodel._checkpoint import Checkpoint
from partsmodel._checks import whole
from partsmodel._threads import thread_count
from partsmodel.errors import InputError
from partsmodel.learning.base import Callback, Learner, Status, relative_gap
from partsmodel.learning.problems import Negative, Problem
from partsmodel.learning.resources import Resources
from partsmodel.learning.restricted import Restricted
from partsmodel.learning.run import Run
from partsmodel.learning.saving import fingerprint

MAX_PASSES = 200  # over the working sets, between two sweeps
ONLINE_SLACK = 4  # times more gap that those may keep, if the next sweep will work on it too
PATIENCE = 50  # sweeps without any gain before giving up
CERTIFY_EVERY = 10  # sweeps, at the most


class SweepingLearner(Learner):
    """A sweep runs inference on every example, in batches, and adds what it finds.

    With a batch size, the weights are updated after each batch, while the threads infer the next
    with the weights from before it. That order is fixed, so any number of threads gives the same
    result. Only a sweep at fixed weights gives their objective; one is made when the estimated gap
    says that it could end the run.
    """

    max_sweeps: int
    n_jobs: int | None

    def _restricted(self, problem: Problem) -> Restricted:
        raise NotImplementedError

    def _batch_size(self) -> int | None:
        """None updates the weights only between sweeps."""
        return None

    def _inner_gap(self, upper: float, lower: float) -> float:
        """The gap that the working sets may keep after a sweep that gave these bounds."""
        return 0.25 * max(upper - lower, self.tol * upper)

    def _gives_up(self, restricted: Restricted) -> str | None:
        if len(self.history_) > PATIENCE:
            then, now = self.history_[-1 - PATIENCE], self.history_[-1]
            if now.gap >= 0.999 * then.gap:
                return "stalled"
        return None

    def _minimise(self, problem: Problem, callback: Callback, resources: Resources) -> str:
        whole(self.max_sweeps, "max_sweeps", 1)
        threads, batch_size = thread_count(self.n_jobs), self._batch_size()
        checkpoint = resources.checkpoint or Checkpoint(None)
        if resources.remote:
            resources.remote.fetch(_truths(problem))
        pool = ThreadPoolExecutor(threads) if threads > 1 else None
        run = Run(problem, self._restricted(problem), batch_size, pool, resources)
        identity = self._resume(run, checkpoint) if checkpoint.path else ""

        def after_batch(status: Status) -> None:
            if checkpoint.due():
                checkpoint.save(chain(self._arrays(), run.arrays()), identity)
            callback(status)

        try:
            return self._loop(run, after_batch)
        finally:
            if pool:
                pool.shutdown(cancel_futures=True)

    def _resume(self, run: Run, checkpoint: Checkpoint) -> str:
        """Take up the saved state, if it is this fit's. Returns the identity to save under."""
        settings = self.get_params() | {"n_jobs": None, "kind": type(self).__qualname__}
        identity = fingerprint(run.problem, settings)
        with checkpoint.state(identity) as state:
            try:
                if state is not None:
                    self._load(state)
                    run.load(state)
            except InputError:
                raise
            except (KeyError, TypeError, ValueError) as error:
                raise InputError(f"{checkpoint.path} is damaged ({error}): remove it") from error
        return identity

    def _loop(self, run: Run, callback: Callback) -> str:
        problem, restricted, total = run.problem, run.restricted, len(run.problem.examples)
        while True:
            sweep = self.n_sweeps_ + 1
            if not run.done:  # else it resumes within a sweep
                run.last = sweep >= self.max_sweeps or self._out_of_time()
                run.begin(run.last or run.hopeful or not run.online or sweep % CERTIFY_EVERY == 0)
            last, fixed, gap = run.last, run.fixed, run.gap
            for done in run.sweep():
                callback(Status(sweep, done, total, gap, run.certified))
                if self._out_of_time() and not fixed:
                    break
            run.done, weights = 0, run.weights
            self.n_sweeps_ = sweep
            upper = self._offer(problem, weights, run.values) if fixed else run.estimate(self.C)
            if not np.isfinite(upper):
                return "stalled"
            lower = max(restricted.lower_bound(), self.lower_bound_, restricted.least)
            if not last:
                lower = self._solve(run, upper, lower)
            previous, gap = gap, relative_gap(upper, lower)
            self._record(lower)
            if self.gap_ <= self.tol:
                return "converged"
            if last or (fixed and self._out_of_time()):
                return "max_sweeps" if sweep >= self.max_sweeps else "time_limit"
            if reason := self._gives_up(restricted):
                return reason
            # This gap is over a sweep old, and will have shrunk again much as it last did.
            run.hopeful = gap * np.clip(gap / max(previous, 1e-12), 0.35, 1) ** 1.5 <= self.tol
            run.gap, run.certified = self.gap_ if fixed else gap, fixed

    def _solve(self, run: Run, upper: float, lower: float) -> float:
        """Passes over the working sets between two sweeps. Returns the new lower bound."""
        if relative_gap(self.objective_, lower) <= self.tol:
            return lower
        allowed = self._inner_gap(upper, lower) * (ONLINE_SLACK if run.online else 1)
        if not run.online or run.gaps[1] * len(run.values) > allowed:
            for _ in range(MAX_PASSES):
                if run.one_pass() <= allowed or self._out_of_time():
                    break
            lower = max(lower, run.restricted.lower_bound())
        # A pass or two more may spare a sweep.
        target, gain = self.objective_ * (1 - self.tol), self.tol * lower / 3
        while 0 < target - lower <= 3 * gain and not self._out_of_time():
            run.one_pass()
            gain = max(run.restricted.lower_bound() - lower, 0)
            lower += gain
        return lower


def _truths(problem: Problem) -> Iterator[tuple[int, np.ndarray]]:
    for number, example in enumerate(problem.examples):
        if known := [term.truth for term in example.terms if not isinstance(term, Negative)]:
            yield number, np.column_stack(known)
