"""The loop that the working-set learners share: infer, add, solve, certify."""

from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from functools import partial

import numpy as np

from partsmodel._checks import whole
from partsmodel._threads import thread_count
from partsmodel.learning.base import Callback, Learner, Status, relative_gap
from partsmodel.learning.oracle import Finding, Oracle, Weights
from partsmodel.learning.problems import Positive, Problem
from partsmodel.learning.restricted import Restricted

REVISITS = 9  # earlier terms visited for each one just inferred, if their gaps are as large
MAX_REVISITS, CERTIFYING_REVISITS = 16, 4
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

    def _minimise(self, problem: Problem, callback: Callback) -> str:
        whole(self.max_sweeps, "max_sweeps", 1)
        threads, batch_size = thread_count(self.n_jobs), self._batch_size()
        pool = ThreadPoolExecutor(threads) if threads > 1 else None
        try:
            return self._loop(_Run(problem, self._restricted(problem), batch_size, pool), callback)
        finally:
            if pool:
                pool.shutdown(cancel_futures=True)

    def _loop(self, run: "_Run", callback: Callback) -> str:
        problem, restricted, total = run.problem, run.restricted, len(run.problem.examples)
        gap, certified, hopeful = 1.0, False, False
        while True:
            sweep = self.n_sweeps_ + 1
            last = sweep >= self.max_sweeps or self._out_of_time()
            fixed = last or hopeful or not run.online or sweep % CERTIFY_EVERY == 0
            weights = restricted.weights()
            for done in run.sweep(weights, fixed):
                callback(Status(sweep, done, total, gap, certified))
                if self._out_of_time() and not fixed:
                    break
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
            hopeful = gap * np.clip(gap / max(previous, 1e-12), 0.35, 1) ** 1.5 <= self.tol
            gap, certified = self.gap_ if fixed else gap, fixed

    def _solve(self, run: "_Run", upper: float, lower: float) -> float:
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


class _Run:
    """The state of one fit."""

    def __init__(
        self,
        problem: Problem,
        restricted: Restricted,
        batch_size: int | None,
        pool: ThreadPoolExecutor | None,
    ) -> None:
        self.problem, self.restricted, self.pool = problem, restricted, pool
        self.oracle = Oracle(problem, restricted.seeds)
        self.frequent, self.batch_size = batch_size is not None, batch_size or 16
        # Whether a sweep is long enough for new weights to reach its own inference.
        self.online = self.frequent and len(problem.examples) > 2 * self.batch_size
        self.random = np.random.default_rng(0)
        self.starts = np.cumsum([0] + [len(example.terms) for example in problem.examples])
        self.values = np.zeros(len(problem.terms))  # from each term's last inference
        self.regulariser = 0.0  # its mean over the last sweep
        self.seen, self.n_seen = np.empty(len(problem.terms), np.intp), 0
        self.queue = np.empty(0, np.intp)  # terms to revisit
        self.gaps = np.zeros(2)  # recent means: of terms just inferred, and of those revisited
        for number, (_, term) in enumerate(problem.terms):
            if isinstance(term, Positive):
                restricted.add(number, term.truth[:, None])

    def sweep(self, start: np.ndarray, fixed: bool) -> Iterator[int]:
        """Infer every example once. Yields how many are done after each batch."""
        order, size = self.random.permutation(len(self.problem.examples)), self.batch_size
        weights, self.regulariser = self.oracle.weights(start), 0.0
        pending = self._infer(order[:size], weights)
        for first in range(0, len(order), size):
            batch, findings = order[first : first + size], pending
            if not fixed:
                w = weights.values[:-1]
                self.regulariser += float((w * w).sum()) / 2 * len(batch) / len(order)
                weights = self.oracle.weights(self.restricted.weights())
            pending = self._infer(order[first + size : first + 2 * size], weights)
            terms = np.concatenate([np.arange(*self.starts[e : e + 2]) for e in batch])
            self._absorb(terms, [finding for found in findings for finding in found])
            if self.frequent:
                self._improve(terms, CERTIFYING_REVISITS if fixed else MAX_REVISITS)
            yield first + len(batch)

    def estimate(self, C: float) -> float:
        """The objective, roughly, from a sweep during which the weights moved."""
        return self.regulariser + self.problem.objective(np.zeros(1), self.values, C)[0]

    def one_pass(self) -> float:
        """Visit every term once. Returns the sum of their gaps."""
        return self.restricted.improve(self.random.permutation(len(self.values)))

    def _infer(self, batch: np.ndarray, weights: Weights) -> Iterator[list[Finding]]:
        infer = partial(self.oracle, weights=weights)
        examples = [self.problem.examples[number] for number in batch]
        return self.pool.map(infer, examples) if self.pool else map(infer, examples)

    def _absorb(self, terms: np.ndarray, findings: list[Finding]) -> None:
        for term, (value, labels) in zip(terms, findings, strict=True):
            self.values[term] = value
            if labels is not None:
                self.restricted.add(term, labels)

    def _improve(self, terms: np.ndarray, most: int) -> None:
        """Visit the terms just inferred, and then earlier ones: the more, the larger their gaps
        are beside these. While they are small, it is inference that holds the learner back."""
        if self.n_seen < len(self.seen):
            self.seen[self.n_seen : self.n_seen + len(terms)] = terms
            self.n_seen += len(terms)
        new, old = self.gaps
        revisits = max(REVISITS * old / new, 1) if REVISITS * old < most * new else most
        visits = self.random.permutation(terms), self._earlier(int(revisits * len(terms)))
        gaps = np.array([self.restricted.improve(some) / len(some) for some in visits])
        self.gaps += (gaps - self.gaps) / 8

    def _earlier(self, count: int) -> np.ndarray:
        """Terms that have been inferred. Once all have, each is drawn equally often."""
        if self.n_seen < len(self.seen):
            return self.seen[self.random.integers(self.n_seen, size=count)]
        while len(self.queue) < count:
            self.queue = np.concatenate([self.queue, self.random.permutation(self.n_seen)])
        drawn, self.queue = self.queue[:count], self.queue[count:]
        return drawn
