"""The problem restricted to working sets: its dual variables, and their lower bound."""

import numpy as np

from partsmodel._core.working_set import Dual, Term
from partsmodel.learning.problems import Negative, Problem, Ranking

CHUNK = 512  # terms a kernel call, which keeps Ctrl-C quick
ROUNDING = 1e-7  # features and losses are held as float32, so a bound gives this much away


class Restricted:
    """A subclass holds labels or whole poses, and says how they are added."""

    seeds = 0  # labels a part to ask of the oracle; 0 asks for one pose
    # What a checkpoint keeps, besides the working sets and the weights: of this, and of the solver.
    KEPT: tuple[str, ...] = ("_average", "_visits")
    KEPT_OF_DUAL: tuple[str, ...] = ()

    def __init__(self, problem: Problem, C: float, solver: type[Dual]) -> None:
        self.problem = problem
        terms = [
            Term(scene.graph, term.loss, term.truth, 1)
            if isinstance(term, Ranking)
            else Term(scene.graph, term.mask, None, 1)
            if isinstance(term, Negative)
            else Term(scene.graph, None, None, -1)
            for scene, term in problem.terms
        ]
        floors = np.full(problem.n_weights + 1, -np.inf, np.float32)
        floors[problem.nonnegative] = 0
        self.curvature = _typical_norm(problem)
        self.dual = solver(terms, floors, C, np.sqrt(self.curvature))
        self.least = C * sum(term.anchor_gain for term in terms)  # the bound at the start
        self._average, self._visits = self.dual.weights(), 0

    def add(self, term: int, labels: np.ndarray) -> None:
        raise NotImplementedError

    def after_pass(self, number: int) -> None:
        """Called each time that as many visits have been made as there are terms."""

    def weights(self) -> np.ndarray:
        """The weights averaged over about the last pass, with the bias as one more entry.

        The current ones lean towards the terms visited last, and have a higher objective.
        """
        return self._average.copy()

    def improve(self, terms: np.ndarray) -> float:
        """Visit these terms in turn. Returns the sum of the gaps that they had."""
        n, total = len(self.problem.terms), 0.0
        chunk = min(max(n // 16, 16), CHUNK)
        for start in range(0, len(terms), chunk):
            some = terms[start : start + chunk]
            total += np.abs(self.dual.improve(some)).sum()
            before, self._visits = self._visits, self._visits + len(some)
            change = self.dual.weights()
            change -= self._average
            change *= min(len(some) / min(n, self._visits / 5), 1)
            self._average += change
            if self._visits // n > before // n:
                self.after_pass(self._visits // n)
        return total

    def lower_bound(self) -> float:
        """The dual objective at a feasible point near the current masses."""
        problem = self.problem
        parts: list[tuple[np.ndarray, float, float]] = []
        for terms in (problem.ranking, problem.positive, problem.negative):
            w, sums = np.zeros(problem.n_weights + 1), np.zeros(2)
            for start in range(0, len(terms), CHUNK):
                sums += self.dual.feasible(terms[start : start + CHUNK], w)
            parts.append((w[:-1], sums[0], sums[1]))
        # The free bias asks for as much positive as negative mass: scale the heavier class down.
        mass = min(parts[1][2], parts[2][2])
        scales = [1.0] + [mass / held if held > 0 else 0.0 for _, _, held in parts[1:]]
        w = np.sum([scale * part[0] for scale, part in zip(scales, parts, strict=True)], axis=0)
        w[problem.nonnegative] = np.maximum(w[problem.nonnegative], 0)
        gain = sum(scale * part[1] for scale, part in zip(scales, parts, strict=True))
        return float(gain - (w * w).sum() / 2 - ROUNDING * abs(gain))


def _typical_norm(problem: Problem) -> float:
    """The mean squared length of a true label's features: the scale of the dual's curvature."""
    truths = [(s.graph, t.truth) for s, t in problem.terms if not isinstance(t, Negative)]
    sample = truths[:: len(truths) // 64 + 1]
    return float(np.mean([g.squared_norm(truth) / len(truth) for g, truth in sample])) or 1.0
