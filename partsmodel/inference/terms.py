"""Pairwise terms. In an edge (a, b), a is the first part and b the second.

Inference uses the weights that a term is given. A learner ignores them and learns its own.
"""

from abc import ABC, abstractmethod
from collections.abc import Mapping
from math import prod
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from partsmodel._checks import LARGEST, as_float32, numbers, real, real_array, whole
from partsmodel._core import edges, grid_edges
from partsmodel.errors import InputError

Shape = tuple[int, ...]
MAX_OFFSET = 2**24


class Pairwise(ABC):
    """Features of a pair of labels, with weights."""

    weights: tuple[float, ...] = ()
    nonnegative = True

    @abstractmethod
    def bind(self, first: Shape, second: Shape) -> edges.Edge:
        """The kernel for parts whose labels have these shapes."""


def _one_grid(term: Pairwise, first: Shape, second: Shape) -> tuple[int, int]:
    if len(first) != 2 or first != second:
        raise InputError(
            f"{type(term).__name__} needs both parts on one 2-D grid, not {first} and {second}"
        )
    return first[0], first[1]


def _two(values: ArrayLike, what: str) -> list:
    two = numbers(values, what, (0, 1))
    if two.shape != (2,):
        raise InputError(f"{what} must be two numbers, not {two.size}")
    return two.tolist()


def _offsets(values: ArrayLike, what: str) -> tuple[int, int]:
    first, second = (whole(value, what, -MAX_OFFSET, MAX_OFFSET) for value in _two(values, what))
    return first, second


def spring_weights(weights: ArrayLike) -> tuple[float, float]:
    wy, wx = (real(weight, "a spring's weight") for weight in _two(weights, "a spring's weights"))
    return wy, wx


class Potts(Pairwise):
    """`weight` >= 0 for the listed (first label, second label) pairs, and 0 for all others.

    A message costs time linear in the number of labels and of pairs.
    """

    def __init__(self, pairs: ArrayLike, weight: float = 1.0) -> None:
        self.weights = (real(weight, "a Potts weight"),)
        listed = numbers(pairs, "valid pairs", (1, 2))
        if not listed.size:
            listed = np.empty((0, 2), np.intc)
        if listed.shape[1:] != (2,) or listed.dtype.kind not in "iu":
            raise InputError(
                f"valid pairs must be integers shaped (n, 2), not {listed.dtype} {listed.shape}"
            )
        self._needs = [int(listed[:, side].max(initial=0)) + 1 for side in range(2)]
        if listed.min(initial=0) < 0 or max(self._needs) >= 2**31 or len(listed) >= 2**30:
            raise InputError("valid pairs must be fewer than 2**30, of labels from 0 to 2**31")
        self._pairs = listed.astype(np.intc)
        self._index: edges.PairSet | None = None

    def bind(self, first: Shape, second: Shape) -> edges.Edge:
        sizes = prod(first), prod(second)
        for side in 0, 1:
            if self._needs[side] > sizes[side]:
                raise InputError(
                    f"a valid pair names label {self._needs[side] - 1} of the "
                    f"{('first', 'second')[side]} part, which has {sizes[side]} labels"
                )
        if self._index is None:
            self._index = edges.PairSet(self._pairs, *self._needs)
        return edges.Potts(self._index, *sizes)


class BoxPotts(Pairwise):
    """`weight` >= 0 if the second part's offset from the first lies in a box, and else 0.

    `rows` and `columns` are (low, high), both included. A message is a running maximum.
    """

    def __init__(self, rows: ArrayLike, columns: ArrayLike, weight: float = 1.0) -> None:
        self.weights = (real(weight, "a Potts weight"),)
        self._box = (_offsets(rows, "a box's rows"), _offsets(columns, "a box's columns"))
        if any(low > high for low, high in self._box):
            raise InputError(f"a box's rows and columns must each be (low, high), not {self._box}")

    def bind(self, first: Shape, second: Shape) -> edges.Edge:
        return grid_edges.BoxPotts(*_one_grid(self, first, second), self._box)


class Spring(Pairwise):
    """-wy dy^2 - wx dx^2, (dy, dx) being the second part's offset from the first less `anchor`.

    `weights` = (wy, wx) >= 0. A message is a generalised distance transform.
    """

    def __init__(self, weights: ArrayLike = (1.0, 1.0), anchor: ArrayLike = (0, 0)) -> None:
        self.weights = spring_weights(weights)
        self._anchor = _offsets(anchor, "a spring's anchor")

    def bind(self, first: Shape, second: Shape) -> edges.Edge:
        return grid_edges.Spring(*_one_grid(self, first, second), *self._anchor)


class PairFeatures(Pairwise):
    """Any (h_a, h_b, d) features for the pairs, with weights of either sign. Messages cost h^2."""

    nonnegative = False

    def __init__(self, features: ArrayLike, weights: ArrayLike | None = None) -> None:
        self._features = as_float32(numbers(features, "pair features", (3,)))
        length = self._features.shape[2]
        given = np.ones(length) if weights is None else numbers(weights, "pair weights", (1,))
        if not 0 < length == len(given):
            raise InputError(f"{length} pair features cannot take {len(given)} weights")
        self.weights = tuple(given)
        peak = max(float(self._features.max(initial=0)), -float(self._features.min(initial=0)))
        if peak * np.abs(given.astype(float)).sum() > LARGEST:
            raise InputError(f"pair features times their weights must stay below {LARGEST:g}")

    def bind(self, first: Shape, second: Shape) -> edges.Edge:
        _check_table(self._features, first, second)
        return edges.FeatureTable(self._features)


class Table(Pairwise):
    """Fixed (h_a, h_b) scores; -inf forbids a pair. Its kernel checks the values as it reads."""

    def __init__(self, scores: ArrayLike) -> None:
        self.scores = as_float32(real_array(scores, "a table of scores", (2,)))

    def bind(self, first: Shape, second: Shape) -> edges.Edge:
        _check_table(self.scores, first, second)
        return edges.Table(self.scores)


def _check_table(table: np.ndarray, first: Shape, second: Shape) -> None:
    if table.shape[:2] != (prod(first), prod(second)):
        raise InputError(
            f"the table is {table.shape[0]} x {table.shape[1]}, but the parts have "
            f"{prod(first)} and {prod(second)} labels"
        )


def edge_terms(given: Any) -> dict:
    """A user's terms, by edge."""
    if not isinstance(given, Mapping):
        raise InputError(
            f"the edges must be a dict such as {{(0, 1): term}}, not {type(given).__name__}"
        )
    return dict(given)


def bind_terms(
    pairwise: dict, shapes: list[Shape], plain: type[Potts] | type[Table]
) -> tuple[list[Pairwise], list[edges.Edge]]:
    """Each edge's term and kernel. A bare array is taken for a term of the `plain` kind."""
    terms, kernels = [], []
    for (first, second), given in pairwise.items():
        try:
            terms.append(given if isinstance(given, Pairwise) else plain(given))
            kernels.append(terms[-1].bind(shapes[first], shapes[second]))
        except InputError as error:
            raise InputError(f"edge ({first}, {second}): {error}") from None
    return terms, kernels
