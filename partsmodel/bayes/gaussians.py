"""Gaussian nodes, and the linear node that joins them.

Their moments are a mean and a covariance. Inside, a scalar is a vector of length 1.
"""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from partsmodel.bayes.nodes import Constant, Estimate, Node, Variable
from partsmodel.bayes.plates import (
    Arrays,
    Plates,
    apply,
    inner,
    lift,
    outer,
    plate_sum,
    quadratic,
    scatter,
)
from partsmodel.bayes.precisions import LOG_2PI, invert, matrix_constant, positive_constant
from partsmodel.errors import InputError


def _operand(node: Node, value: Any, role: str, rank: int) -> Node:
    """A Gaussian node, or a constant in its place, whose values are scalars or vectors."""
    if isinstance(value, Node) and value.kind == "gaussian":
        if len(value.shape) != rank:
            wanted = "a vector" if rank else "a scalar"
            raise InputError(f"{value} cannot be the {role} of {node}, which must be {wanted}")
        return value
    array = node.numbers(value, role)
    if array.ndim < rank:
        raise InputError(f"the {role} of {node} must be a vector")
    array = lift(array, 1 - rank)
    dim = array.shape[-1]
    return Constant(role, "gaussian", array.shape[:-1], (dim,) * rank, array, np.zeros((dim, dim)))


def gaussian_sums(moments: Arrays, weights: np.ndarray, source: Plates, target: Plates) -> Arrays:
    """The weighted count, and the expected x and x x', summed to the target plates."""
    count, first, second = scatter(moments[0], source, target, weights)
    if moments[1].any():
        second = second + plate_sum(moments[1], 2, source, target, weights)
    return count, first, second


def gaussian_dot(natural: Arrays, moments: Arrays) -> np.ndarray:
    """The expectation of natural[0] . x + x . natural[1] x."""
    at_mean = quadratic(moments[0], natural[1], natural[0])
    return at_mean + inner(natural[1], moments[1], 2) if moments[1].any() else at_mean


def joint_prior(moments: Arrays) -> tuple[Arrays, np.ndarray]:
    """A Gaussian's expected natural parameters and offset, from Normal-Wishart moments."""
    pull, square, precision, log_det = moments
    return (pull, -precision / 2), (log_det - square - pull.shape[-1] * LOG_2PI) / 2


def joint_reply(count: np.ndarray, first: np.ndarray, second: np.ndarray) -> Arrays:
    """The message from a Gaussian's summed statistics to its Normal-Wishart parent."""
    return first, -count / 2, -second / 2, count / 2


class _Normal(Variable):
    kind = "gaussian"
    ranks = moment_ranks = (1, 2)  # x and x x'

    @property
    def dim(self) -> int:
        return self.shape[0] if self.shape else 1

    def _precision(self) -> Arrays:
        parent = self.parents[1]
        if parent.kind == "wishart":
            return parent.moments
        values, logs = parent.moments
        return values[..., None] * np.eye(self.dim), logs.mean(axis=-1) * self.dim

    def prior(self) -> tuple[Arrays, np.ndarray]:
        if len(self.parents) == 1:
            return joint_prior(self.parents[0].moments)
        (mean, covariance), (precision, log_det) = self.parents[0].moments, self._precision()
        pull = apply(precision, mean)
        square = inner(pull, mean, 1) + inner(precision, covariance, 2)
        return joint_prior((pull, square, precision, log_det))

    def reply(self, index: int, count: np.ndarray, *sums: np.ndarray) -> tuple[Arrays, Plates]:
        first, second = sums
        if len(self.parents) == 1:
            return joint_reply(count, first, second), (1, 0, 2, 0)
        if index == 0:
            precision = self._precision()[0]
            return (apply(precision, first), -lift(count, 2) / 2 * precision), (1, 2)
        mean, covariance = self.parents[0].moments
        cross = outer(first, mean)
        errors = second - cross - cross.mT + lift(count, 2) * (outer(mean, mean) + covariance)
        if self.parents[1].kind == "wishart":
            return (-errors / 2, count / 2), (2, 0)
        squares = errors.diagonal(axis1=-2, axis2=-1)
        if self.parents[1].shape:
            return (-squares / 2, lift(count, 1) * np.full(self.dim, 0.5)), (1, 1)
        return (-squares.sum(axis=-1, keepdims=True) / 2, lift(count, 1) * self.dim / 2), (1, 1)

    def solve(self, natural: Arrays) -> tuple[Arrays, np.ndarray]:
        covariance, log_det = invert(-2 * natural[1])
        return (apply(covariance, natural[0]), covariance), (self.dim * (1 + LOG_2PI) - log_det) / 2

    def mode(self, natural: Arrays) -> tuple[Arrays, np.ndarray]:
        # A step from the current value, which directions without data leave alone.
        precision, now = -2 * natural[1], self.moments[0]
        inverse = np.linalg.pinv(precision, hermitian=True)
        best = now + apply(inverse, natural[0] - apply(precision, now))
        return (best, np.zeros((self.dim, self.dim))), np.ones((), bool)

    def condition(self, natural: Arrays, data: np.ndarray) -> tuple[Arrays, np.ndarray]:
        free = np.isnan(data).reshape(*self.plates, self.dim)
        known = np.where(free, 0, data.reshape(free.shape))
        precision, block = -2 * natural[1], outer(free, free)
        covariance, log_det = invert(np.where(block, precision, np.eye(self.dim)))
        covariance *= block
        mean = known + apply(covariance, natural[0] - apply(precision, known))
        return (mean, covariance), (free.sum(axis=-1) * (1 + LOG_2PI) - log_det) / 2

    def point(self, value: np.ndarray) -> Arrays:
        return value if self.shape else value[..., None], np.zeros((self.dim, self.dim))

    def sums(self, moments: Arrays, weights: np.ndarray, source: Plates, target: Plates) -> Arrays:
        return gaussian_sums(moments, weights, source, target)

    def dot(self, natural: Arrays, moments: Arrays) -> np.ndarray:
        return gaussian_dot(natural, moments)


class Gaussian(_Normal):
    """A scalar. Its mean may be a `Gaussian` or a `Linear`, and its precision a `Gamma`."""

    def __init__(
        self,
        mean: ArrayLike | Node,
        precision: ArrayLike | Node,
        *,
        plates: int | Plates | None = None,
        estimate: Estimate = "bayes",
        name: str | None = None,
    ) -> None:
        super().__init__(name, estimate)
        if not (isinstance(precision, Node) and precision.kind == "gamma"):
            precision = positive_constant(self, precision, "precision")
        if precision.shape:
            raise InputError(f"{precision} holds {precision.shape} values, but {self} is a scalar")
        self.link([_operand(self, mean, "mean", 0), precision], plates)
        self.reset()

    def spread(self, array: np.ndarray, rank: int = -1) -> np.ndarray:
        return super().spread(array)[..., 0]

    def parameters(self, natural: Arrays) -> dict[str, np.ndarray]:
        mean, covariance = self.solve(natural)[0]
        return {"mean": self.spread(mean), "variance": self.spread(covariance[..., 0])}


class VectorGaussian(_Normal):
    """A vector, given a mean and a precision, or given one `NormalWishart`.

    The mean is a `VectorGaussian` or an array whose last axis is the vector. The precision is a
    `Wishart`, a `Gamma` (one for all coordinates, or with `dim` one each), a number or matrices.
    """

    def __init__(
        self,
        mean: ArrayLike | Node,
        precision: ArrayLike | Node | None = None,
        *,
        plates: int | Plates | None = None,
        estimate: Estimate = "bayes",
        name: str | None = None,
    ) -> None:
        super().__init__(name, estimate)
        if precision is None:
            if not (isinstance(mean, Node) and mean.kind == "normal-wishart"):
                given = mean if isinstance(mean, Node) else "a constant"
                raise InputError(f"{self} needs a precision, as {given} is not a NormalWishart")
            parents = [mean]
        else:
            centre = _operand(self, mean, "mean", 1)
            if not (isinstance(precision, Node) and precision.kind in ("gamma", "wishart")):
                array = self.numbers(precision, "precision")
                constant = matrix_constant if array.ndim else positive_constant
                precision = constant(self, array, "precision")
            if precision.shape[:1] not in ((), centre.shape):
                raise InputError(
                    f"{centre} has {centre.shape[0]} dimensions and {precision} has "
                    f"{precision.shape[0]}: they do not match in {self}"
                )
            parents = [centre, precision]
        self.shape = parents[0].shape
        self.link(parents, plates)
        self.reset()

    def parameters(self, natural: Arrays) -> dict[str, np.ndarray]:
        mean, covariance = self.solve(natural)[0]
        return {"mean": self.spread(mean), "covariance": self.spread(covariance, 2)}


class Linear(Node):
    """The scalar left . right + offset, to be the mean of a `Gaussian`.

    `left` and `right` are `VectorGaussian` nodes or arrays; `offset` is a scalar node or array.
    """

    kind = "gaussian"

    def __init__(
        self,
        left: ArrayLike | Node,
        right: ArrayLike | Node,
        offset: ArrayLike | Node = 0.0,
        *,
        name: str | None = None,
    ) -> None:
        super().__init__(name)
        a, b = _operand(self, left, "left factor", 1), _operand(self, right, "right factor", 1)
        if a.shape != b.shape:
            raise InputError(
                f"{a} has {a.shape[0]} dimensions and {b} has {b.shape[0]}: "
                f"they do not match in {self}"
            )
        self.link([a, b, _operand(self, offset, "offset", 0)], None)
        self._cache: tuple[list[Arrays], Arrays] | None = None

    def sources(self) -> list[Node]:
        return [source for parent in self.parents for source in parent.sources()]

    @property
    def moments(self) -> Arrays:  # type: ignore[override]
        key = [parent.moments for parent in self.parents]
        if self._cache is None or any(a is not b for a, b in zip(key, self._cache[0], strict=True)):
            (a, a_cov), (b, b_cov), (c, c_cov) = key
            zero = np.zeros(a.shape[-1])
            variance = gaussian_dot((zero, b_cov), (a, a_cov)) + quadratic(b, a_cov, zero)
            self._cache = key, (lift(inner(a, b, 1), 1) + c, lift(variance, 2) + c_cov)
        return self._cache[1]

    @property
    def mean(self) -> np.ndarray:
        return np.broadcast_to(self.moments[0][..., 0], self.plates).copy()

    def message(self, index: int, incoming: list[Arrays]) -> Arrays:
        # The children's log densities hold  slope f + curve f^2,  for f = a . b + c.
        slope = np.asarray(sum(message[0][..., 0] for message in incoming))
        curve = np.asarray(sum(message[1][..., 0, 0] for message in incoming))
        source, target = self.plates, self.parents[index].plates
        a, b, c = (parent.moments for parent in self.parents)
        if index == 2:
            slope = slope + 2 * curve * inner(a[0], b[0], 1)
            return (
                plate_sum(lift(slope, 1), 1, source, target),
                plate_sum(lift(curve, 2), 2, source, target),
            )
        other = a if index else b
        first = plate_sum(other[0], 1, source, target, slope + 2 * curve * c[0][..., 0])
        return first, gaussian_sums(other, curve, source, target)[2]

    def break_symmetry(self, rng: np.random.Generator) -> None:
        factors = [p for p in self.parents[:2] if isinstance(p, Variable) and p.data is None]
        if len(factors) == 2 and not any(factor.initialized for factor in factors):
            smaller = min(factors, key=lambda factor: np.prod(factor.plates))
            smaller.initialize(rng.standard_normal(smaller.plates + smaller.shape))
