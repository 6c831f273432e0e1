"""Variational message passing (Winn and Bishop, 2005) over a graph of nodes."""

import warnings
from collections.abc import Callable, Sequence
from numbers import Integral, Real
from typing import Self

import numpy as np

from partsmodel.bayes.nodes import Constant, Node, Variable
from partsmodel.bayes.plates import ONE, Arrays
from partsmodel.errors import InputError


class Model:
    """The given nodes and all their ancestors. Observe and initialise them first.

    The posterior is approximated by one factor a node. Where the prior is a fixed point of the
    updates (a mixture, a product of two unknowns) and no start was given, `random_state` picks one.
    """

    def __init__(self, *nodes: Node, random_state: int | None = 0) -> None:
        if not nodes or not all(isinstance(node, Node) for node in nodes):
            raise InputError("a Model takes one or more nodes, such as the observed ones")
        self._children: dict[Node, list[tuple[Node, int]]] = {node: [] for node in nodes}
        pending = list(self._children)
        while pending:
            child = pending.pop()
            for index, parent in enumerate(child.parents):
                if not isinstance(parent, Constant):
                    if parent not in self._children:
                        pending.append(parent)
                    self._children.setdefault(parent, []).append((child, index))
        self.nodes = sorted(self._children, key=lambda node: node.serial)  # parents come first
        self._observations: list[np.ndarray] = []
        self._rng = np.random.default_rng(random_state)
        self._fresh = True
        self.bounds_: list[float] = []
        self.converged_ = False

    def _prepare(self) -> None:
        """Find the plates that observations depend on. The rest integrate to 1, and drop out."""
        observations = [node.observed for node in self.nodes]
        if list(map(id, observations)) == list(map(id, self._observations)):
            return
        self._observations, self.bounds_ = observations, []
        for node in reversed(self.nodes):
            active = node.observed
            for child, index in self._children[node]:
                active = active | child.needs(index)
            node.active = ONE if active.all() else np.asarray(active, float)

    def _incoming(self, node: Node) -> list[Arrays]:
        return [
            child.message(index, [] if isinstance(child, Variable) else self._incoming(child))
            for child, index in self._children[node]
            if isinstance(child, Variable) or child.active.any()
        ]

    def update(self, *nodes: Node) -> None:
        """Update these nodes in turn, each from its parents' and children's messages."""
        self._prepare()
        for node in nodes:
            if node not in self._children or not node.hidden:
                raise InputError(f"{node} is not a hidden variable of this model")
            try:
                node.update(self._incoming(node))
            except np.linalg.LinAlgError as error:
                raise InputError(
                    f"the update of {node} lost all precision: centre and scale the data"
                ) from error
        self._fresh = False

    def bound(self) -> float:
        """The evidence lower bound. A MAP node adds its log prior, and an ML node nothing."""
        self._prepare()
        return sum(node.bound() for node in self.nodes)

    def _order(self) -> list[Node]:
        """Nodes with a start go after those that would learn from it, and means before spreads."""

        def turn(node: Node) -> int:
            if node.data is not None:
                return 5
            if node.kind == "gaussian":
                return 1 + node.initialized
            return 4 if node.initialized else 0 if node.kind == "categorical" else 3

        return sorted((node for node in reversed(self.nodes) if node.hidden), key=turn)

    def fit(
        self,
        max_iter: int = 1000,
        tol: float = 1e-8,
        *,
        order: Sequence[Node] | None = None,
        callback: Callable[[Node], object] | None = None,
    ) -> Self:
        """Sweep the hidden nodes until the bound gains less than `tol` of itself.

        `bounds_` gets the bound after each sweep, and `converged_` says whether `tol` was met;
        with `tol=0` all `max_iter` sweeps run. `callback` is given each node after its update.
        A second call carries on from the first.
        """
        if not isinstance(max_iter, Integral) or max_iter < 1:
            raise InputError(f"max_iter must be a positive integer, not {max_iter!r}")
        if not isinstance(tol, Real) or not tol >= 0:
            raise InputError(f"tol must be a number, at least 0, not {tol!r}")
        if self._fresh:
            for node in self.nodes:
                node.break_symmetry(self._rng)
        sweep = self._order() if order is None else list(order)
        self.converged_, first = False, True
        for _ in range(max_iter):
            for node in sweep:
                self.update(node)
                if callback is not None:
                    callback(node)
            bound = self.bound()
            gain = np.inf if first or not np.isfinite(bound) else bound - self.bounds_[-1]
            self.bounds_.append(bound)
            first = False
            if gain < -1e-7 * (1 + abs(bound)):
                warnings.warn(
                    f"the bound fell by {-gain:.3g} through rounding: centre and scale the data",
                    RuntimeWarning,
                    stacklevel=2,
                )
            if tol and gain <= tol * abs(bound) < np.inf:
                self.converged_ = True
                break
        else:
            if tol:
                warnings.warn(
                    f"the bound was still rising after {max_iter} sweeps: raise max_iter",
                    RuntimeWarning,
                    stacklevel=2,
                )
        return self
