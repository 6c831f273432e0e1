"""The compact form handed to a general solver: the reference for small problems."""

import warnings
from collections.abc import Iterator
from typing import TYPE_CHECKING

import numpy as np

from partsmodel._checks import whole
from partsmodel.errors import InputError
from partsmodel.learning.base import Callback, Learner, Status
from partsmodel.learning.oracle import Oracle
from partsmodel.learning.problems import Problem
from partsmodel.learning.resources import Resources

if TYPE_CHECKING:
    from partsmodel.learning.compact_form import CompactForm

ROUND_WORK = 5e7  # non-zero entries times iterations: a fraction of a second
ROUND_ITERATIONS = (25, 500)


class CompactQP(Learner):
    """Solve the polynomial reformulation as one quadratic programme, with cvxpy and OSQP.

    A sweep here is a round of OSQP's iterations and then inference on every example, which gives
    the objective. The lower bound comes from OSQP's dual variables, made feasible. A problem past
    `compact_form.LIMITS` is refused. Arguments and results are those of `DualDecomposition`.
    """

    def __init__(
        self,
        C: float = 1.0,
        tol: float = 1e-3,
        *,
        max_sweeps: int = 1000,
        time_limit: float | None = None,
    ) -> None:
        self.C = C
        self.tol = tol
        self.max_sweeps = max_sweeps
        self.time_limit = time_limit

    def _minimise(self, problem: Problem, callback: Callback, resources: Resources) -> str:
        if resources.remote:
            raise InputError("CompactQP needs every label's features, so it cannot use a cluster")
        from partsmodel.learning.compact_form import CompactForm

        whole(self.max_sweeps, "max_sweeps", 1)
        form, oracle, total = CompactForm(problem), Oracle(problem, 0), len(problem.examples)
        for solution, duals in _rounds(form, self.C):
            solution[problem.nonnegative] = np.maximum(solution[problem.nonnegative], 0)
            weights = oracle.weights(solution.astype(np.float32))
            values = [found.value for e in problem.examples for found in oracle(e, weights)]
            self.n_sweeps_ += 1
            self._offer(problem, weights.values, np.array(values))
            self._record(form.lower_bound(duals, self.C))
            callback(Status(self.n_sweeps_, total, total, self.gap_, True))
            if self.gap_ <= self.tol:
                return "converged"
            if self.n_sweeps_ >= self.max_sweeps:
                return "max_sweeps"
            if self._out_of_time():
                return "time_limit"
        return "stalled"


def _rounds(form: "CompactForm", C: float) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    """Ever better (weights and bias, dual variables), until OSQP can do no more."""
    import cvxpy as cp

    weights, nodes = cp.Variable(form.features.shape[1]), cp.Variable(form.heads.shape[1])
    maxima = (form.heads - form.tails) @ nodes >= form.features @ weights + form.constants
    floors = [weights[form.nonnegative] >= 0] if form.nonnegative else []
    norm = cp.sum_squares(weights[:-1]) if weights.size > 1 else 0
    task = cp.Problem(cp.Minimize(norm / 2 + C * nodes[form.hinges].sum()), [maxima, *floors])
    data, chain, inverse = task.get_problem_data(cp.OSQP)
    entries = form.features.nnz + form.heads.nnz + form.tails.nnz
    options = {
        "max_iter": int(np.clip(ROUND_WORK / entries, *ROUND_ITERATIONS)),
        "adaptive_rho_interval": 25,  # by default it follows the clock, and results would too
        # The gap says when to stop, and the programme is always feasible and bounded.
        **dict.fromkeys(("eps_abs", "eps_rel", "eps_prim_inf", "eps_dual_inf"), 1e-12),
    }
    while True:
        result = chain.solve_via_data(task, data, warm_start=True, solver_opts=dict(options))
        if result.info.status == "interrupted":  # OSQP takes the signal for itself
            raise KeyboardInterrupt
        try:
            with warnings.catch_warnings(action="ignore", category=UserWarning):
                task.unpack_results(result, chain, inverse)
        except cp.SolverError:
            return
        if weights.value is None:
            return
        yield np.array(weights.value), np.asarray(maxima.dual_value)
        if result.info.status == "solved":
            return
