"""What every node of a graph has in common.

A variable's density given its parents is  log p(x) = natural . u(x) + offset,  with u its
sufficient statistics. A node tells its children its moments, which fix the expectation of u. It
tells a parent the coefficients of that parent's own statistics in the expectation of log p(x).
"""

import itertools
from collections.abc import Sequence
from numbers import Integral
from typing import Any, Literal, Self

import numpy as np
from numpy.typing import ArrayLike

from partsmodel.bayes.plates import ONE, Arrays, Plates, inner, lift, plate_sum
from partsmodel.errors import InputError

Estimate = Literal["bayes", "map", "ml"]
ESTIMATES = ("bayes", "map", "ml")
NO_DATA = 1e-12  # a point estimate with less weight than this behind it keeps its value

_serials = itertools.count(1)


class Node:
    """A vertex of the graph, repeated over its plates."""

    kind = ""  # the family whose moments it offers to children
    shape: Plates = ()  # of one value
    moments: Arrays
    plates: Plates = ()
    parents: Sequence["Node"] = ()
    active: np.ndarray = ONE  # 1 on the plates that some observation depends on
    observed: np.ndarray = np.zeros((), bool)  # the plates with any data
    data: np.ndarray | None = None  # NaN where missing
    hidden = False  # whether it has a factor of the posterior to update
    initialized = False

    def __init__(self, name: str | None) -> None:
        self.serial = next(_serials)
        self.name = f"{type(self).__name__}{self.serial}" if name is None else name

    def __repr__(self) -> str:
        return f"{type(self).__name__} {self.name!r}"

    def sources(self) -> list["Node"]:
        """The random variables that this node's value is, or is computed from."""
        return [self]

    def message(self, index: int, incoming: list[Arrays]) -> Arrays:
        """What a parent is told. A deterministic node is given its children's messages."""
        raise NotImplementedError

    def update(self, incoming: list[Arrays]) -> None:
        """Maximise the bound over this node's factor, given its children's messages."""
        raise NotImplementedError

    def needs(self, index: int) -> np.ndarray:
        """Which plates of a parent the active plates of this node depend on."""
        return plate_sum(self.active, 0, self.plates, self.parents[index].plates) > 0

    def break_symmetry(self, rng: np.random.Generator) -> None:
        """Start the parents somewhere, if the prior is a fixed point of their updates."""

    def bound(self) -> float:
        """This node's term of the evidence lower bound."""
        return 0.0

    def numbers(self, value: Any, role: str, *, positive: bool = False) -> np.ndarray:
        """A constant argument as finite floats."""
        if isinstance(value, Node):
            raise InputError(f"{value} cannot be the {role} of {self}: the link is not conjugate")
        array = self.floats(value, role)
        if not array.size or not np.isfinite(array).all() or (positive and (array <= 0).any()):
            raise InputError(f"the {role} of {self} must be finite{' and positive' * positive}")
        return array

    def floats(self, value: Any, role: str) -> np.ndarray:
        try:
            return np.array(np.ma.filled(np.ma.asarray(value, float), np.nan), order="C")
        except (TypeError, ValueError) as error:
            raise InputError(f"the {role} of {self} must be an array of numbers") from error

    def link(self, parents: Sequence["Node"], plates: int | Plates | None) -> None:
        """Adopt the parents, and the given plates or else those that the parents broadcast to."""
        for a, b in itertools.combinations(parents, 2):
            for shared in set(a.sources()) & set(b.sources()):
                raise InputError(f"{shared} reaches {self} twice: the link is not conjugate")
            if _joined(a.plates, b.plates) is None:
                raise InputError(
                    f"the plates {a.plates} of {a} and {b.plates} of {b} do not match in {self}"
                )
        self.parents = parents
        self.plates = np.broadcast_shapes(*(parent.plates for parent in parents))
        if plates is not None:
            self.widen(plates, [(parent, parent.plates) for parent in parents])

    def widen(self, plates: Any, parents: Sequence[tuple["Node", Plates]]) -> None:
        sizes = tuple(plates) if isinstance(plates, tuple | list) else (plates,)
        if not all(isinstance(size, Integral) and int(size) > 0 for size in sizes):
            raise InputError(f"the plates of {self} must be positive integers, not {plates!r}")
        self.plates = tuple(map(int, sizes))
        for parent, theirs in parents:
            if _joined(theirs, self.plates) != self.plates:
                raise InputError(
                    f"the plates {parent.plates} of {parent} do not fit "
                    f"the plates {self.plates} of {self}"
                )


def _joined(a: Plates, b: Plates) -> Plates | None:
    try:
        return np.broadcast_shapes(a, b)
    except ValueError:
        return None


class Constant(Node):
    """A fixed argument, which offers the moments of a point."""

    def __init__(self, role: str, kind: str, plates: Plates, shape: Plates, *moments: np.ndarray):
        super().__init__(role)
        self.kind, self.plates, self.shape, self.moments = kind, plates, shape, moments


class Variable(Node):
    """A random variable. A subclass supplies one exponential family."""

    ranks: tuple[int, ...]  # of the sufficient statistics
    moment_ranks: tuple[int, ...]

    def __init__(self, name: str | None, estimate: Estimate) -> None:
        super().__init__(name)
        if estimate not in ESTIMATES:
            raise InputError(f"the estimate of {self} must be one of {ESTIMATES}, not {estimate!r}")
        self.estimate = estimate
        self.hidden = True
        self._natural: Arrays | None = None
        self._entropy = np.zeros(())
        self._cache: tuple[tuple[object, ...], Arrays] | None = None

    # The family.

    def prior(self) -> tuple[Arrays, np.ndarray]:
        """The expected natural parameters and offset, given the parents' moments."""
        raise NotImplementedError

    def solve(self, natural: Arrays) -> tuple[Arrays, np.ndarray]:
        """The moments and entropy of the distribution with these natural parameters."""
        raise NotImplementedError

    def mode(self, natural: Arrays) -> tuple[Arrays, np.ndarray]:
        """The moments of the point that maximises natural . u, and where there is one."""
        raise NotImplementedError

    def point(self, value: np.ndarray) -> Arrays:
        """The moments of known values, which are refused if outside the family's support."""
        raise NotImplementedError

    def reply(self, index: int, count: np.ndarray, *sums: np.ndarray) -> tuple[Arrays, Plates]:
        """The message to a parent from summed statistics, and the ranks of its terms."""
        raise NotImplementedError

    def parameters(self, natural: Arrays) -> dict[str, np.ndarray]:
        """Natural parameters under their usual names, on all plates."""
        raise NotImplementedError

    def expectation(self, moments: Arrays) -> np.ndarray:
        return moments[0]

    def sums(self, moments: Arrays, weights: np.ndarray, source: Plates, target: Plates) -> Arrays:
        """The weighted count and expected statistics, summed to the target plates."""
        terms = zip((ONE, *moments), (0, *self.ranks), strict=True)
        return tuple(plate_sum(u, rank, source, target, weights) for u, rank in terms)

    def dot(self, natural: Arrays, moments: Arrays) -> np.ndarray:
        """natural . u, expected, for every plate."""
        return np.asarray(sum(map(inner, natural, moments, self.ranks)))

    def condition(self, natural: Arrays, data: np.ndarray) -> tuple[Arrays, np.ndarray]:
        """`solve`, holding what is known of the value fixed."""
        moments, entropy = self.solve(natural)
        unknown = np.isnan(data).reshape(*self.plates, -1)
        known = ~unknown.any(axis=-1)
        if (~unknown.all(axis=-1) & ~known).any():
            raise InputError(f"a value of {self} must be wholly observed or wholly missing")
        if not known.any():
            return moments, entropy
        filled = np.where(np.isnan(data), data[known][0], data)
        return self._merge(known, self.point(filled), moments), np.where(known, 0, entropy)

    # What users call.

    def observe(self, data: ArrayLike) -> Self:
        """Fix the node's values, shaped plates + shape. NaN or a masked entry is missing."""
        values = self.floats(data, "data")
        if values.shape != self.plates + self.shape:
            raise InputError(
                f"the data of {self} must be shaped {self.plates + self.shape}, not {values.shape}"
            )
        if (np.abs(values) > 1e150).any():
            raise InputError(f"the data of {self} are infinite, or too large to square")
        missing = np.isnan(values)
        if missing.any():
            self.moments, self._entropy = self.condition(self.prior()[0], values)
            self.observed = ~missing.reshape(*self.plates, -1).all(axis=-1)
        else:
            self.moments, self._entropy = self.point(values), np.zeros(())
            self.observed = np.ones((), bool)
        self.data, self.hidden, self._natural = values, bool(missing.any()), None
        return self

    def initialize(self, value: ArrayLike) -> Self:
        """Start from these values, instead of from the prior."""
        values, full = self.numbers(value, "start"), self.plates + self.shape
        if self.data is not None:
            raise InputError(f"{self} is observed, so it takes no start")
        if _joined(values.shape, full) != full:
            raise InputError(f"the start of {self} must be shaped {full}, not {values.shape}")
        self.start(self.point(np.broadcast_to(values, full).copy()))
        return self

    @property
    def mean(self) -> np.ndarray:
        """The posterior mean or point estimate; observed values, with the missing filled in."""
        return self.spread(self.expectation(self.moments))

    @property
    def posterior(self) -> dict[str, np.ndarray]:
        """The parameters of the node's factor of the posterior, by name."""
        if self._natural is None:
            raise InputError(f"{self} is observed or a point: it has a mean but no posterior")
        return self.parameters(self._natural)

    # What a model calls.

    def spread(self, array: np.ndarray, rank: int = -1) -> np.ndarray:
        """A copy on all plates."""
        rank = self.ranks[0] if rank < 0 else rank
        return np.broadcast_to(array, self.plates + array.shape[array.ndim - rank :]).copy()

    def start(self, moments: Arrays) -> None:
        self.moments, self._natural, self.initialized = moments, None, True
        self._entropy = np.array(-np.inf if self.estimate == "bayes" else 0)

    def reset(self) -> None:
        """Become the prior."""
        self._natural = self.prior()[0]
        self.moments, self._entropy = self.solve(self._natural)

    def update(self, incoming: list[Arrays]) -> None:
        natural = self.prior()[0]
        if self.estimate == "ml" and self.data is None:
            natural = tuple(np.zeros_like(term) for term in natural)
        for message in incoming:
            natural = tuple(map(np.add, natural, message))
        if self.data is not None:
            self.moments, self._entropy = self.condition(natural, self.data)
        elif self.estimate == "bayes":
            self.moments, self._entropy = self.solve(natural)
            self._natural = natural
        else:
            moments, exists = self.mode(natural)
            self.moments = self._merge(exists, moments, self.moments)
            self._natural, self._entropy = None, np.zeros(())

    def _merge(self, where: np.ndarray, these: Arrays, others: Arrays) -> Arrays:
        terms = zip(self.moment_ranks, these, others, strict=True)
        return tuple(np.where(lift(where, rank), a, b) for rank, a, b in terms)

    @property
    def weight(self) -> np.ndarray:
        """How much the node's own density counts on each plate: maximum likelihood drops it."""
        return np.zeros(()) if self.estimate == "ml" and self.data is None else self.active

    @property
    def pooled(self) -> Plates:
        """The plates over which the parameters vary."""
        return np.broadcast_shapes(*(parent.plates for parent in self.parents))

    def depends_on(self) -> tuple[object, ...]:
        return self.moments, self.active

    def gather(self) -> Arrays:
        return self.sums(self.moments, self.weight, self.plates, self.pooled)

    def statistics(self) -> Arrays:
        """Messages and the bound are linear in the statistics, so these are summed just once."""
        key = self.depends_on()
        if self._cache is None or any(a is not b for a, b in zip(key, self._cache[0], strict=True)):
            self._cache = key, self.gather()
        return self._cache[1]

    def message(self, index: int, incoming: list[Arrays]) -> Arrays:
        terms, ranks = self.reply(index, *self.statistics())
        source, target = self.pooled, self.parents[index].plates
        return tuple(plate_sum(t, r, source, target) for t, r in zip(terms, ranks, strict=True))

    def density(self) -> tuple[Arrays, np.ndarray]:
        """`prior` on the pooled plates."""
        return self.prior()

    def bound(self) -> float:
        count, *sums = self.statistics()
        natural, offset = self.density()
        expected = count * offset + sum(map(inner, natural, sums, self.ranks))
        entropy = plate_sum(self._entropy, 0, self.plates, (), self.active)
        return float(plate_sum(expected, 0, self.pooled, ()) + entropy)
