"""The loop that the working-set learners share: infer, add, solve, certify."""

from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from functools import partial

import numpy as np

from partsmodel._checks import whole
from partsmodel._threads import thread_count
from partsmodel.learning.base import Callback, Learner, Status, relative_gap
from partsmodel.learning.oracle import Finding, Oracle, Weights
from partsmodel.learning.problems import Problem
from partsmodel.learning.restricted import Restricted
from partsmodel._tuning import K

REVISITS = K("REV",4)  # earlier terms visited for each one just inferred
INNER_SHARE = K("INNER",0.25)  # of the last gap, that the working sets are solved to after a sweep
MAX_PASSES = 200  # over the working sets between two sweeps
PATIENCE = 50  # sweeps without any gain before giving up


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

    def _gives_up(self, restricted: Restricted) -> str | None:
        if len(self.history_) > PATIENCE:
            then, now = self.history_[-1 - PATIENCE], self.history_[-1]
            if now.objective < np.inf and now.gap >= 0.999 * then.gap:
                return "stalled"
        return None

    def _minimise(self, problem: Problem, callback: Callback) -> str:
        whole(self.max_sweeps, "max_sweeps", 1)
        threads, batch_size = thread_count(self.n_jobs), self._batch_size()
        run = _Run(problem, self._restricted(problem), batch_size)
        pool = ThreadPoolExecutor(threads) if threads > 1 else None
        try:
            return self._loop(run, pool, callback)
        finally:
            if pool:
                pool.shutdown(cancel_futures=True)

    def _loop(self, run: "_Run", pool: ThreadPoolExecutor | None, callback: Callback) -> str:
        problem, restricted = run.problem, run.restricted
        estimate, certified, hopeful = 1.0, False, False
        while True:
            last = self.n_sweeps_ + 1 >= self.max_sweeps or self._out_of_time()
            fixed = last or hopeful or not run.online
            weights = restricted.dual.weights()
            for done in run.sweep(pool, weights, fixed):
                callback(Status(self.n_sweeps_ + 1, done, len(problem.examples), estimate, certified))
                if self._out_of_time() and not fixed:
                    break
            self.n_sweeps_ += 1
            bound = restricted.lower_bound()
            upper = self._offer(problem, weights, run.values) if fixed else bound + run.found
            if not np.isfinite(upper):
                return "stalled"
            previous, estimate = estimate, relative_gap(upper, max(bound, self.lower_bound_))
            if relative_gap(self.objective_, bound) > self.tol and not last:
                bound = self._solve(run, bound, INNER_SHARE * max(upper - bound, self.tol * upper))
            self._record(bound)
            if K("V",0): print(f"{self.n_sweeps_} fixed={fixed} t={self._elapsed():.2f} upper={upper:.4f} lb={bound:.4f} est={estimate:.4f} gap={self.gap_:.4f} passes={run.passes} labels={np.mean([t.n_labels for t in restricted.dual.terms[:200]]):.0f} rho={getattr(restricted.dual,'penalty',0):.3g} qp={run.qp:.2f}",flush=True)
            if self.gap_ <= self.tol:
                return "converged"
            if last or (fixed and self._out_of_time()):
                return "max_sweeps" if self.n_sweeps_ >= self.max_sweeps else "time_limit"
            if reason := self._gives_up(restricted):
                return reason
            # The estimate lags by about a sweep, in which the gap shrinks much as it last did.
            shrink = np.clip(estimate / max(previous, 1e-12), 0.3, 1)
            hopeful = estimate * shrink <= self.tol or self.n_sweeps_ % 25 == 24
            certified = fixed
            estimate = self.gap_ if fixed else estimate

    def _solve(self, run: "_Run", bound: float, allowed: float) -> float:
        """Pass over the working sets until their own gap is small. Returns the lower bound."""
        restricted = run.restricted
        for run.passes in range(1, MAX_PASSES + 1):
            t=time.perf_counter()
            restricted.improve(run.random.permutation(len(restricted.gaps)))
            run.qp+=time.perf_counter()-t
            if restricted.gaps.sum() <= allowed or self._out_of_time():
                break
        return max(bound, restricted.lower_bound())

import time
class _Run:
    """The state of one fit."""

    def __init__(self, problem: Problem, restricted: Restricted, batch_size: int | None) -> None:
        self.problem, self.restricted = problem, restricted
        self.oracle = Oracle(problem, restricted.seeds)
        self.frequent = batch_size is not None
        self.batch_size = batch_size or 16
        self.online = self.frequent and len(problem.examples) > 2 * self.batch_size
        self.random = np.random.default_rng(0)
        self.starts = np.cumsum([0] + [len(example.terms) for example in problem.examples])
        self.values = np.zeros(len(problem.terms))
        self.found = 0.0  # the sum of the terms' gaps, each taken just after its inference
        self.seen = np.empty(len(problem.terms), np.intp)
        self.n_seen = 0
        self.passes=0; self.qp=0
        for term in problem.positive:
            restricted.add(term, problem.terms[term][1].truth[:, None])  # type: ignore[union-attr]

    def sweep(self, pool: ThreadPoolExecutor | None, start: np.ndarray, fixed: bool) -> Iterator[int]:
        """Infer every example once. Yields how many are done after each batch."""
        order = self.random.permutation(len(self.problem.examples))
        size = self.batch_size
        weights = self.oracle.weights(start)
        self.found = 0.0
        pending = self._infer(pool, order[:size], weights)
        for first in range(0, len(order), size):
            batch, findings = order[first : first + size], pending
            if first and not fixed:
                weights = self.oracle.weights(self.restricted.dual.weights())
            pending = self._infer(pool, order[first + size : first + 2 * size], weights)
            terms = np.concatenate([np.arange(*self.starts[e : e + 2]) for e in batch])
            self._absorb(terms, [finding for found in findings for finding in found])
            yield first + len(batch)

    def _infer(
        self, pool: ThreadPoolExecutor | None, batch: np.ndarray, weights: Weights
    ) -> Iterator[list[Finding]]:
        examples = [self.problem.examples[number] for number in batch]
        return (pool.map if pool else map)(partial(self.oracle, weights=weights), examples)

    def _absorb(self, terms: np.ndarray, findings: list[Finding]) -> None:
        restricted = self.restricted
        t=time.perf_counter()
        for term, (value, labels) in zip(terms, findings, strict=True):
            self.values[term] = value
            if labels is not None:
                restricted.add(term, labels)
        if not self.frequent:
            return
        restricted.improve(terms)
        self.found += restricted.gaps[terms].sum()
        if self.n_seen < len(self.seen):
            self.seen[self.n_seen : self.n_seen + len(terms)] = terms
            self.n_seen += len(terms)
        # Of a few terms drawn at random, revisit the one with the largest gap.
        drawn = self.seen[self.random.integers(self.n_seen, size=(REVISITS * len(terms), K("DRAW",2)))]
        restricted.improve(drawn[np.arange(len(drawn)), restricted.gaps[drawn].argmax(axis=1)])
        self.qp+=time.perf_counter()-t
