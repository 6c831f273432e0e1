"""The dual-decomposition learner."""

import numpy as np

from partsmodel._checks import whole
from partsmodel._core.decomposition import Decomposition
from partsmodel.errors import InputError
from partsmodel.learning.problems import Problem
from partsmodel.learning.restricted import Restricted
from partsmodel.learning.sweeps import K, SweepingLearner

PATIENCE = K("PAT",2)  # inferences that a label without mass survives


class _LabelSets(Restricted):
    seeds = K("SEEDS",3)
    dual: Decomposition

    def __init__(self, problem: Problem, C: float, master: str) -> None:
        super().__init__(problem, C, Decomposition)
        self.dual.rounds, self.dual.steps, self.dual.refresh = K("ROUNDS",4), K("STEPS",3), K("REFRESH",0.0)
        self.dual.penalty = self.dual.step = K("RHO",1.0) * self.curvature

    def add(self, term: int, labels: np.ndarray) -> None:
        self.dual.add(term, labels, PATIENCE)


class DualDecomposition(SweepingLearner):
    def __init__(
        self,
        C: float = 1.0,
        tol: float = 1e-3,
        *,
        master: str = "admm",
        batch_size: int = K("BATCH",4),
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
        return _LabelSets(problem, self.C, self.master)
