"""The dual-decomposition learner."""

import numpy as np

from partsmodel._checks import whole
from partsmodel._core.decomposition import Decomposition
from partsmodel.errors import InputError
from partsmodel.learning.problems import Problem
from partsmodel.learning.restricted import Restricted
from partsmodel.learning.sweeps import SweepingLearner

PATIENCE = 0  # inferences that a label without mass survives, unless it is found again
ROUNDS, FIRST_ROUNDS = 5, 12  # master rounds a visit, and on the first visit to new labels
STEPS = 3  # the fewest SMO steps that an edge may take in a round
RELAXATION = 1.3  # ADMM's step as a multiple of its penalty; it converges up to 1.618
REFRESH = 0.4  # how far a visit moves the multipliers towards max-product messages
BALANCE = (0.1, 0.35)  # how far edges should disagree, as a share of how far their masses move
PENALTY_RANGE = 4  # the penalty stays within this factor of the dual's curvature
SUBGRADIENT_STEP = 0.1  # at first, as a share of that curvature


class _LabelSets(Restricted):
    seeds = 10
    dual: Decomposition
    KEPT_OF_DUAL = ("penalty", "step", "steps", "disagreement", "movement")

    def __init__(self, problem: Problem, C: float) -> None:
        super().__init__(problem, C, Decomposition)
        dual = self.dual
        dual.rounds, dual.first_rounds = ROUNDS, FIRST_ROUNDS
        dual.steps, dual.refresh = STEPS, REFRESH
        dual.penalty, dual.step = self.curvature, RELAXATION * self.curvature

    def add(self, term: int, labels: np.ndarray) -> None:
        self.dual.add(term, labels, PATIENCE)

    def after_pass(self, number: int) -> None:
        """Balance the residuals. Much disagreement also means that subproblems need more steps."""
        dual = self.dual
        ratio = np.sqrt(dual.disagreement / (dual.movement + 1e-300))
        factor = 1.3 if ratio > BALANCE[1] else 1 / 1.3 if ratio < BALANCE[0] else 1
        limits = self.curvature / PENALTY_RANGE, self.curvature * PENALTY_RANGE
        dual.penalty = np.clip(dual.penalty * factor, *limits)
        dual.step = RELAXATION * dual.penalty
        dual.steps = int(np.clip(dual.steps + (1 if ratio > 0.5 else -1), STEPS, 8 * STEPS))
        dual.disagreement = dual.movement = 0


class _SubgradientSets(_LabelSets):
    def __init__(self, problem: Problem, C: float) -> None:
        super().__init__(problem, C)
        self.dual.penalty = self.dual.refresh = 0
        self.after_pass(0)

    def after_pass(self, number: int) -> None:
        self.dual.step = SUBGRADIENT_STEP * self.curvature / np.sqrt(1 + number)


class DualDecomposition(SweepingLearner):
    """The compact form's dual, split into one SVM subproblem an edge, on working sets of labels.

    C           the weight of each hinge term against |w|^2 / 2
    tol         the relative gap between the objective and its lower bound at which to stop
    master      how the Lagrange multipliers move: "admm", or the poster's "subgradient" step,
                which is far slower to close the gap
    batch_size  examples inferred between two updates of the weights; a batch grows to a 128th of
                the examples seen so far, if that is more
    max_sweeps  rounds of inference on every example
    time_limit  seconds, after which one last sweep measures the objective
    n_jobs      threads; all cores by default. The result does not depend on it

    `Learner` lists what `fit` leaves behind.
    """

    def __init__(
        self,
        C: float = 1.0,
        tol: float = 1e-3,
        *,
        master: str = "admm",
        batch_size: int = 4,
        max_sweeps: int = 1000,
        time_limit: float | None = None,
        n_jobs: int | None = None,
    ) -> None:
        self.C = C
        self.tol = tol
        self.master = master
        self.batch_size = batch_size
        self.max_sweeps = max_sweeps
        self.time_limit = time_limit
        self.n_jobs = n_jobs

    def _batch_size(self) -> int:
        return whole(self.batch_size, "batch_size", 1)

    def _restricted(self, problem: Problem) -> Restricted:
        if self.master not in ("admm", "subgradient"):
            raise InputError(f"master must be 'admm' or 'subgradient', not {self.master!r}")
        return (_LabelSets if self.master == "admm" else _SubgradientSets)(problem, self.C)
