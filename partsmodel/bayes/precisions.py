"""Gamma, Wishart and Normal-Wishart nodes."""

from numbers import Integral
from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from scipy.special import digamma, gammaln, multigammaln

from partsmodel.bayes.nodes import NO_DATA, Constant, Estimate, Node, Variable
from partsmodel.bayes.plates import Arrays, Plates, apply, inner, lift, outer
from partsmodel.errors import InputError

LOG_2PI = np.log(2 * np.pi)


def invert(matrix: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The inverses and log determinants of positive definite matrices."""
    if matrix.shape[-1] == 1 and (matrix > 0).all():
        return 1 / matrix, np.log(matrix[..., 0, 0])
    roots = np.linalg.cholesky(matrix).diagonal(axis1=-2, axis2=-1)
    inverse = np.linalg.inv(matrix)
    return (inverse + inverse.mT) / 2, 2 * np.log(roots).sum(axis=-1)


def positive_constant(node: Node, value: Any, role: str) -> Constant:
    array = node.numbers(value, role, positive=True)
    return Constant(role, "gamma", array.shape, (), array[..., None], np.log(array)[..., None])


def matrix_constant(node: Node, value: Any, role: str) -> Constant:
    array = node.numbers(value, role)
    refusal = InputError(f"the {role} of {node} must be a symmetric positive definite matrix")
    if array.ndim < 2 or array.shape[-1] != array.shape[-2]:
        raise refusal
    if np.abs(array - array.mT).max() > 1e-6 * np.abs(array).max():
        raise refusal
    array = (array + array.mT) / 2
    try:
        log_det = invert(array)[1]
    except np.linalg.LinAlgError:
        raise refusal from None
    return Constant(role, "wishart", array.shape[:-2], array.shape[-2:], array, log_det)


class _Precision(Variable):
    def __init__(self, name: str | None, estimate: Estimate, min_variance: float) -> None:
        super().__init__(name, estimate)
        floor = self.numbers(min_variance, "min_variance")
        if floor.ndim or floor < 0:
            raise InputError(f"the min_variance of {self} must be one number, at least 0")
        self.min_variance = float(floor)

    def floored(self, variances: np.ndarray, smallest: ArrayLike = 0) -> np.ndarray:
        variances = np.maximum(variances, self.min_variance)
        if (variances <= smallest).any():
            raise InputError(
                f"the point estimate of {self} is infinite, as its data have no spread in some "
                "direction: give it a min_variance, or a prior"
            )
        return variances

    def best_matrix(self, scatter: np.ndarray, count: np.ndarray) -> tuple[Arrays, np.ndarray]:
        """Maximise count log|L| - tr(scatter L), with no variance below the floor."""
        exists = count > NO_DATA
        covariance = scatter / lift(np.maximum(count, NO_DATA), 2)
        covariance = np.where(lift(exists, 2), covariance, np.eye(scatter.shape[-1]))
        variances, axes = np.linalg.eigh(covariance)
        variances = self.floored(variances, 1e-15 * variances[..., -1:])
        return ((axes / variances[..., None, :]) @ axes.mT, -np.log(variances).sum(-1)), exists

    def degrees(self, dof: ArrayLike, dim: int) -> Constant:
        values = self.numbers(dof, "degrees of freedom")
        if (values <= dim - 1).any():
            raise InputError(f"the degrees of freedom of {self} must exceed {dim - 1}")
        return Constant("degrees of freedom", "", values.shape, (), values)


class Gamma(_Precision):
    """A positive number with mean shape / rate. The rate may be another Gamma.

    With `dim` it is that many independent numbers: a diagonal precision for a `VectorGaussian`.
    A point estimate stays at or below 1 / `min_variance`.
    """

    kind = "gamma"
    ranks = moment_ranks = (1, 1)  # x and log x

    def __init__(
        self,
        shape: ArrayLike,
        rate: ArrayLike | Node,
        *,
        dim: int | None = None,
        plates: int | Plates | None = None,
        estimate: Estimate = "bayes",
        min_variance: float = 0.0,
        name: str | None = None,
    ) -> None:
        super().__init__(name, estimate, min_variance)
        if dim is not None and (not isinstance(dim, Integral) or dim < 1):
            raise InputError(f"the dim of {self} must be a positive integer, not {dim!r}")
        self.shape = () if dim is None else (int(dim),)
        if not (isinstance(rate, Node) and rate.kind == "gamma"):
            rate = positive_constant(self, rate, "rate")
        if rate.shape not in ((), self.shape):
            raise InputError(f"{rate} holds {rate.shape} values, but {self} holds {self.shape}")
        self.link([positive_constant(self, shape, "shape"), rate], plates)
        self.reset()

    def prior(self) -> tuple[Arrays, np.ndarray]:
        (shape, _), (rate, log_rate) = (parent.moments for parent in self.parents)
        ones = np.ones(self.shape or 1)
        offset = (shape * log_rate - gammaln(shape)) * ones
        return (-rate * ones, (shape - 1) * ones), offset.sum(axis=-1)

    def solve(self, natural: Arrays) -> tuple[Arrays, np.ndarray]:
        rate, shape = -natural[0], natural[1] + 1
        entropy = shape - np.log(rate) + gammaln(shape) + (1 - shape) * digamma(shape)
        return (shape / rate, digamma(shape) - np.log(rate)), entropy.sum(axis=-1)

    def mode(self, natural: Arrays) -> tuple[Arrays, np.ndarray]:
        exists = natural[1] > NO_DATA
        variance = self.floored(np.where(exists, -natural[0] / np.maximum(natural[1], NO_DATA), 1))
        return (1 / variance, -np.log(variance)), np.asarray(exists.all(axis=-1))

    def point(self, value: np.ndarray) -> Arrays:
        value = self.numbers(value, "values", positive=True).reshape(*self.plates, -1)
        return value, np.log(value)

    def reply(self, index: int, count: np.ndarray, *sums: np.ndarray) -> tuple[Arrays, Plates]:
        shapes = lift(count, 1) * self.parents[0].moments[0] * np.ones(self.shape or 1)
        terms: Arrays = -sums[0], shapes
        if not self.parents[1].shape:
            terms = tuple(term.sum(axis=-1, keepdims=True) for term in terms)
        return terms, self.ranks

    def spread(self, array: np.ndarray, rank: int = -1) -> np.ndarray:
        return super().spread(array).reshape(self.plates + self.shape)

    def parameters(self, natural: Arrays) -> dict[str, np.ndarray]:
        return {"shape": self.spread(natural[1] + 1), "rate": self.spread(-natural[0])}


def wishart_offset(dof: np.ndarray, log_det: np.ndarray, dim: int) -> np.ndarray:
    return dof / 2 * (log_det - dim * np.log(2)) - multigammaln(dof / 2, dim)


def wishart_moments(dof: np.ndarray, scatter: np.ndarray) -> tuple[Arrays, np.ndarray]:
    """The expected matrix and log determinant, and the entropy."""
    dim = scatter.shape[-1]
    inverse, log_det = invert(scatter)
    expected = digamma((lift(dof, 1) - np.arange(dim)) / 2).sum(-1) + dim * np.log(2) - log_det
    entropy = (dof * dim - (dof - dim - 1) * expected) / 2 - wishart_offset(dof, log_det, dim)
    return (lift(dof, 2) * inverse, expected), entropy


class Wishart(_Precision):
    """A precision matrix with mean dof * inverse(scatter). The scatter may be another Wishart.

    A point estimate has no eigenvalue above 1 / `min_variance`.
    """

    kind = "wishart"
    ranks = moment_ranks = (2, 0)  # L and log|L|

    def __init__(
        self,
        dof: ArrayLike,
        scatter: ArrayLike | Node,
        *,
        plates: int | Plates | None = None,
        estimate: Estimate = "bayes",
        min_variance: float = 0.0,
        name: str | None = None,
    ) -> None:
        super().__init__(name, estimate, min_variance)
        if not (isinstance(scatter, Node) and scatter.kind == "wishart"):
            scatter = matrix_constant(self, scatter, "scatter")
        self.shape = scatter.shape
        self.link([self.degrees(dof, self.shape[0]), scatter], plates)
        self.reset()

    def prior(self) -> tuple[Arrays, np.ndarray]:
        (dof,), (scatter, log_det) = (parent.moments for parent in self.parents)
        dim = self.shape[0]
        return (-scatter / 2, (dof - dim - 1) / 2), wishart_offset(dof, log_det, dim)

    def solve(self, natural: Arrays) -> tuple[Arrays, np.ndarray]:
        return wishart_moments(2 * natural[1] + self.shape[0] + 1, -2 * natural[0])

    def mode(self, natural: Arrays) -> tuple[Arrays, np.ndarray]:
        return self.best_matrix(-2 * natural[0], 2 * natural[1])

    def point(self, value: np.ndarray) -> Arrays:
        return matrix_constant(self, value, "value").moments

    def reply(self, index: int, count: np.ndarray, *sums: np.ndarray) -> tuple[Arrays, Plates]:
        return (-sums[0] / 2, count * self.parents[0].moments[0] / 2), self.ranks

    def parameters(self, natural: Arrays) -> dict[str, np.ndarray]:
        dof = 2 * natural[1] + self.shape[0] + 1
        return {"dof": self.spread(dof, 0), "scatter": self.spread(-2 * natural[0])}


class NormalWishart(_Precision):
    """A mean m and a precision L together, as the one parent of a `VectorGaussian`.

    L is Wishart(dof, scatter), and m given L is Gaussian about `mean` with precision count * L.
    `.mean` is that of m, and `.precision` that of L. `initialize` takes m.
    """

    kind = "normal-wishart"
    ranks = moment_ranks = (1, 0, 2, 0)  # L m, m . L m, L and log|L|

    def __init__(
        self,
        mean: ArrayLike,
        count: ArrayLike,
        dof: ArrayLike,
        scatter: ArrayLike,
        *,
        plates: int | Plates | None = None,
        estimate: Estimate = "bayes",
        min_variance: float = 0.0,
        name: str | None = None,
    ) -> None:
        super().__init__(name, estimate, min_variance)
        matrix, centre = matrix_constant(self, scatter, "scatter"), self.numbers(mean, "mean")
        self.shape = matrix.shape[:1]
        if centre.shape[-1:] not in ((), self.shape):
            raise InputError(
                f"the mean of {self} is shaped {centre.shape}, but its scatter {matrix.shape}"
            )
        centre = centre * np.ones(self.shape)
        parents = [
            Constant("mean", "", centre.shape[:-1], self.shape, centre),
            positive_constant(self, count, "count"),
            self.degrees(dof, self.shape[0]),
            matrix,
        ]
        self.link(parents, plates)
        (counts, _), (dofs,), (scatters, log_det) = (parent.moments for parent in parents[1:])
        dim = self.shape[0]
        pull, counts = counts * centre, counts[..., 0]
        self._prior = (
            (pull, -counts / 2, -(scatters + outer(pull, centre)) / 2, (dofs - dim) / 2),
            wishart_offset(dofs, log_det, dim) + dim / 2 * (np.log(counts) - LOG_2PI),
        )
        self.reset()

    def prior(self) -> tuple[Arrays, np.ndarray]:
        return self._prior

    def _usual(self, natural: Arrays) -> Arrays:
        count = -2 * natural[1]
        mean = natural[0] / lift(np.maximum(count, 1e-300), 1)
        scatter = -2 * natural[2] - outer(natural[0], mean)
        return mean, count, 2 * natural[3] + self.shape[0], scatter

    def solve(self, natural: Arrays) -> tuple[Arrays, np.ndarray]:
        (mean, count, dof, scatter), dim = self._usual(natural), self.shape[0]
        (precision, log_det), entropy = wishart_moments(dof, scatter)
        entropy = entropy + (dim * (1 + LOG_2PI - np.log(count)) - log_det) / 2
        return self._joint(mean, precision, log_det, dim / count), entropy

    def mode(self, natural: Arrays) -> tuple[Arrays, np.ndarray]:
        mean, _, _, scatter = self._usual(natural)
        (precision, log_det), exists = self.best_matrix(scatter, 2 * natural[3])
        return self._joint(mean, precision, log_det, 0), exists

    @staticmethod
    def _joint(mean: np.ndarray, precision: np.ndarray, log_det: np.ndarray, doubt: Any) -> Arrays:
        pull = apply(precision, mean)
        return pull, inner(pull, mean, 1) + doubt, precision, log_det

    def point(self, value: np.ndarray) -> Arrays:
        precision = self.moments[2]
        return self._joint(value, precision, invert(precision)[1], 0)

    def observe(self, data: ArrayLike) -> Any:
        raise InputError(f"{self} cannot be observed: give the Gaussian constants instead")

    def expectation(self, moments: Arrays) -> np.ndarray:
        return np.linalg.solve(moments[2], moments[0][..., None])[..., 0]

    @property
    def precision(self) -> np.ndarray:
        return self.spread(self.moments[2], 2)

    def parameters(self, natural: Arrays) -> dict[str, np.ndarray]:
        names, values = ("mean", "count", "dof", "scatter"), self._usual(natural)
        return dict(zip(names, map(self.spread, values, (1, 0, 0, 2)), strict=True))
