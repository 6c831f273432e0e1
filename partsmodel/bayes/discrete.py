"""Dirichlet and categorical nodes."""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from scipy.special import digamma, gammaln

from partsmodel._core import moments as _kernel
from partsmodel.bayes.nodes import NO_DATA, Constant, Estimate, Node, Variable
from partsmodel.bayes.plates import Arrays, Plates, inner
from partsmodel.errors import InputError

TINY = 1e-300  # stands for a probability of 0, so that 0 log 0 is 0


def _log_probabilities(node: Node, value: Any, role: str) -> np.ndarray:
    array = node.numbers(value, role)
    if not array.ndim or (array < 0).any() or not np.allclose(array.sum(axis=-1), 1):
        raise InputError(f"the {role} of {node} must be at least 0 and sum to 1 on the last axis")
    return np.log(np.maximum(array / array.sum(axis=-1, keepdims=True), TINY))


def _log_beta(concentration: np.ndarray) -> np.ndarray:
    return gammaln(concentration).sum(axis=-1) - gammaln(concentration.sum(axis=-1))


class Dirichlet(Variable):
    """Probabilities that sum to 1. The last axis of `concentration` runs over the categories."""

    kind = "dirichlet"
    ranks = (1,)  # log p
    moment_ranks = (1,)

    def __init__(
        self,
        concentration: ArrayLike,
        *,
        plates: int | Plates | None = None,
        estimate: Estimate = "bayes",
        name: str | None = None,
    ) -> None:
        super().__init__(name, estimate)
        counts = self.numbers(concentration, "concentration", positive=True)
        if not counts.ndim:
            raise InputError(f"the concentration of {self} must have one entry a category")
        if estimate == "map" and (counts < 1).any():
            raise InputError(f"{self} has no MAP estimate with a concentration below 1")
        self.shape = counts.shape[-1:]
        self.link([Constant("concentration", "", counts.shape[:-1], self.shape, counts)], plates)
        self.reset()

    def prior(self) -> tuple[Arrays, np.ndarray]:
        (counts,) = self.parents[0].moments
        return (counts - 1,), -_log_beta(counts)

    def solve(self, natural: Arrays) -> tuple[Arrays, np.ndarray]:
        counts = natural[0] + 1
        logs = digamma(counts) - digamma(counts.sum(axis=-1, keepdims=True))
        return (logs,), _log_beta(counts) - inner(natural[0], logs, 1)

    def mode(self, natural: Arrays) -> tuple[Arrays, np.ndarray]:
        total = natural[0].sum(axis=-1, keepdims=True)
        shares = natural[0] / np.maximum(total, NO_DATA)
        return (np.log(np.maximum(shares, TINY)),), total[..., 0] > NO_DATA

    def point(self, value: np.ndarray) -> Arrays:
        return (_log_probabilities(self, value, "values"),)

    def expectation(self, moments: Arrays) -> np.ndarray:
        weights = np.exp(moments[0]) if self._natural is None else self._natural[0] + 1
        return weights / weights.sum(axis=-1, keepdims=True)

    def parameters(self, natural: Arrays) -> dict[str, np.ndarray]:
        return {"concentration": self.spread(natural[0] + 1)}


class Categorical(Variable):
    """An integer from 0 to K - 1, given a `Dirichlet` or fixed probabilities.

    `.mean` holds the probability of each category on its last axis.
    """

    kind = "categorical"
    ranks = moment_ranks = (1,)  # one-hot

    def __init__(
        self,
        probabilities: ArrayLike | Node,
        *,
        plates: int | Plates | None = None,
        estimate: Estimate = "bayes",
        name: str | None = None,
    ) -> None:
        super().__init__(name, estimate)
        if not (isinstance(probabilities, Node) and probabilities.kind == "dirichlet"):
            logs = _log_probabilities(self, probabilities, "probabilities")
            probabilities = Constant("probabilities", "", logs.shape[:-1], logs.shape[-1:], logs)
        self.categories = probabilities.shape[0]
        self.link([probabilities], plates)
        self.reset()

    def prior(self) -> tuple[Arrays, np.ndarray]:
        return self.parents[0].moments, np.zeros(())

    def solve(self, natural: Arrays) -> tuple[Arrays, np.ndarray]:
        shape = natural[0].shape
        logits = np.ascontiguousarray(natural[0]).reshape(-1, self.categories)
        weights, entropy = np.empty(logits.shape), np.empty(len(logits))
        step = max(2**14 // self.categories, 1)  # rows that stay in the cache between the passes
        shifted = np.empty((step, self.categories))
        for first in range(0, len(logits), step):
            rows = slice(first, first + step)
            block = shifted[: len(entropy[rows])]
            _kernel.shift(logits[rows], block)
            _kernel.normalise(block, np.exp(block, out=weights[rows]), entropy[rows])
        return (weights.reshape(shape),), entropy.reshape(shape[:-1])

    def mode(self, natural: Arrays) -> tuple[Arrays, np.ndarray]:
        return self.point(natural[0].argmax(axis=-1)), np.ones((), bool)

    def point(self, value: np.ndarray) -> Arrays:
        one_hot = np.asarray(value)[..., None] == np.arange(self.categories)
        if not one_hot.any(axis=-1).all():
            raise InputError(f"the values of {self} must be integers below {self.categories}")
        return (one_hot.astype(float),)

    def reply(self, index: int, count: np.ndarray, *sums: np.ndarray) -> tuple[Arrays, Plates]:
        return sums, self.ranks

    def parameters(self, natural: Arrays) -> dict[str, np.ndarray]:
        return {"probabilities": self.spread(self.solve(natural)[0][0])}
