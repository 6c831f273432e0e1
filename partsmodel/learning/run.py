"""The state of one fit, and a sweep: inference on every example, a batch at a time."""

from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from functools import partial

import numpy as np

from partsmodel.learning import saving
from partsmodel.learning.oracle import Finding, Oracle, Weights
from partsmodel.learning.problems import Positive, Problem
from partsmodel.learning.resources import Resources
from partsmodel.learning.restricted import Restricted

REVISITS = 9  # earlier terms visited for each one just inferred, if their gaps are as large
MAX_REVISITS, CERTIFYING_REVISITS = 16, 4
BATCHES = 128  # in a sweep of a large problem


class Run:
    KEPT = (
        *("random", "values", "regulariser", "seen", "n_seen", "gaps"),
        *("sweeps", "order", "done", "weights", "fixed", "last", "gap", "certified", "hopeful"),
    )

    def __init__(
        self,
        problem: Problem,
        restricted: Restricted,
        batch_size: int | None,
        pool: ThreadPoolExecutor | None,
        resources: Resources,
    ) -> None:
        self.problem, self.restricted, self.pool = problem, restricted, pool
        self.remote, self.room = resources.remote, resources.room
        self.oracle = Oracle(problem, restricted.seeds)
        self.frequent, self.batch_size = batch_size is not None, batch_size or 16
        # Whether a sweep is long enough for new weights to reach its own inference.
        self.online = self.frequent and len(problem.examples) > 2 * self.batch_size
        self.random = np.random.default_rng(0)
        self.starts = np.cumsum([0] + [len(example.terms) for example in problem.examples])
        self.values = np.zeros(len(problem.terms))  # from each term's last inference
        self.regulariser = 0.0  # its mean over the last sweep
        self.seen, self.n_seen = np.zeros(len(problem.terms), np.intp), 0
        self.queue = np.empty(0, np.intp)  # terms to revisit
        self.gaps = np.zeros(2)  # recent means: of terms just inferred, and of those revisited
        self.sweeps, self.order, self.done = 0, np.arange(len(problem.examples)), 0
        self.weights = restricted.weights()  # with which the next batch is inferred
        self._prepared: Weights | None = None
        self.fixed = self.last = False  # of this sweep
        # From the sweep before: its gap, whether that was measured, and whether the end is near.
        self.gap, self.certified, self.hopeful = 1.0, False, False
        for number, (_, term) in enumerate(problem.terms):
            if isinstance(term, Positive):
                restricted.add(number, term.truth[:, None])
                restricted.dual.terms[number].pack(self.room)

    def begin(self, fixed: bool) -> None:
        """Set up a sweep, at fixed weights or not."""
        self.fixed, self.weights, self.regulariser = fixed, self.restricted.weights(), 0.0
        self.order, self._prepared = self.random.permutation(len(self.order)), None
        self.sweeps += 1

    def sweep(self) -> Iterator[int]:
        """Infer each example that is left. Yields how many are done, whenever it could be saved."""
        batch = self._batch(self.done)
        pending = self._infer(batch)
        while len(batch):
            findings, following = pending, self._batch(self.done + len(batch))
            if not self.fixed:
                w = self.weights[:-1]
                self.regulariser += float((w * w).sum()) / 2 * len(batch) / len(self.order)
                self.weights, self._prepared = self.restricted.weights(), None
            pending = self._infer(following)
            terms = np.concatenate([np.arange(*self.starts[e : e + 2]) for e in batch])
            self._absorb(terms, [finding for found in findings for finding in found])
            if self.frequent:
                self._improve(terms, CERTIFYING_REVISITS if self.fixed else MAX_REVISITS)
            self.done, batch = self.done + len(batch), following
            yield self.done

    def _batch(self, first: int) -> np.ndarray:
        """The more examples the weights rest on, the less a batch moves them, so it can grow."""
        seen = first if self.sweeps == 1 and self.online else len(self.order)
        return self.order[first : first + max(self.batch_size, seen // BATCHES)]

    def estimate(self, C: float) -> float:
        """The objective, roughly, from a sweep during which the weights moved."""
        return self.regulariser + self.problem.objective(np.zeros(1), self.values, C)[0]

    def one_pass(self) -> float:
        """Visit every term once. Returns the sum of their gaps."""
        return self.restricted.improve(self.random.permutation(len(self.values)))

    def _infer(self, batch: np.ndarray) -> Iterator[list[Finding]]:
        if self.remote:
            return self.remote.infer(batch, self.weights, self.oracle.seeds)
        self._prepared = self._prepared or self.oracle.weights(self.weights)
        infer = partial(self.oracle, weights=self._prepared)
        examples = [self.problem.examples[number] for number in batch]
        return self.pool.map(infer, examples) if self.pool else map(infer, examples)

    def _absorb(self, terms: np.ndarray, findings: list[Finding]) -> None:
        for term, (value, labels) in zip(terms, findings, strict=True):
            self.values[term] = value
            if labels is not None:
                self.restricted.add(term, labels)
                self.restricted.dual.terms[term].pack(self.room)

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

    def _kept(self) -> Iterator[tuple[object, str, tuple[str, ...]]]:
        yield self, "run", self.KEPT
        yield self.restricted, "restricted", self.restricted.KEPT
        yield self.restricted.dual, "dual", self.restricted.KEPT_OF_DUAL

    def arrays(self) -> saving.Arrays:
        """All that `load` needs to go on from here to the very same result."""
        for kept in self._kept():
            yield from saving.attributes(*kept)
        yield "run/queue", self.queue
        yield from saving.dual_arrays(self.restricted.dual)

    def load(self, state: saving.State) -> None:
        for kept in self._kept():
            saving.set_attributes(*kept, state)
        self.queue = state["run/queue"].astype(np.intp).ravel()
        terms = np.concatenate([self.seen, self.queue])
        if not (
            np.isin(terms, range(len(self.seen))).all()
            and np.isin(self.order, range(len(self.order))).all()
        ):
            raise ValueError("a term is out of range")
        dual, poses = self.restricted.dual, self.restricted.seeds == 0
        for term in saving.load_dual(dual, state, self._fetch, poses):
            term.pack(self.room)

    def _fetch(self, labels: Iterator[tuple[int, np.ndarray]]) -> None:
        if self.remote:
            example = partial(np.searchsorted, self.starts[1:], side="right")
            self.remote.fetch((int(example(term)), some) for term, some in labels)
