"""The mixture node."""

from typing import Any

import numpy as np

from partsmodel.bayes.discrete import Categorical
from partsmodel.bayes.nodes import Node, Variable
from partsmodel.bayes.plates import Arrays, Plates, lift, plate_sum
from partsmodel.errors import InputError


class Mixture(Variable):
    """A variable of the class `family`, whose parameters a categorical `choice` picks.

    The parameters' last plate runs over the components; one that lacks it is shared by them all.
    """

    def __init__(
        self,
        choice: Node,
        family: type[Variable],
        *parameters: Any,
        plates: int | Plates | None = None,
        name: str | None = None,
    ) -> None:
        super().__init__(name, "bayes")
        if not isinstance(choice, Node) or choice.kind != "categorical":
            given = choice if isinstance(choice, Node) else "a constant"
            raise InputError(f"{given} cannot be the choice of {self}: the link is not conjugate")
        if not (isinstance(family, type) and issubclass(family, Variable)) or family is Mixture:
            raise InputError(f"the family of {self} must be a class such as Gaussian")
        build: Any = family
        self.component = component = build(*parameters, name=self.name)
        for shared in ("kind", "shape", "ranks", "moment_ranks", "solve", "point", "expectation"):
            setattr(self, shared, getattr(component, shared))
        self.choice, self.size = choice, choice.moments[0].shape[-1]
        for parent in component.parents:
            if parent.plates[-1:] not in ((), (1,), (self.size,)):
                raise InputError(
                    f"{choice} has {self.size} categories, but the last plate of {parent} "
                    f"is {parent.plates[-1]}: they do not match in {self}"
                )
        self.parents = [*component.parents, choice]
        outer = [(parent, parent.plates[:-1]) for parent in component.parents]
        if plates is None:
            plates = self._broadcast(outer)
        self.widen(plates, [*outer, (choice, choice.plates)])
        component.plates = self.plates  # from here on it only lends its family's methods
        self.reset()

    def _broadcast(self, outer: list[tuple[Node, Plates]]) -> Plates:
        plates = self.choice.plates
        for parent, theirs in outer:
            try:
                plates = np.broadcast_shapes(plates, theirs)
            except ValueError:
                raise InputError(
                    f"the plates {parent.plates} of {parent}, less the last, do not match "
                    f"the plates {self.choice.plates} of {self.choice} in {self}"
                ) from None
        return plates

    @property
    def pooled(self) -> Plates:
        return np.broadcast_shapes(self.component.pooled, (self.size,))

    def _beside_components(self) -> Arrays:
        terms = zip(self.moments, self.moment_ranks, strict=True)
        return tuple(np.expand_dims(moment, -1 - rank) for moment, rank in terms)

    def density(self) -> tuple[Arrays, np.ndarray]:
        return self.component.prior()

    def prior(self) -> tuple[Arrays, np.ndarray]:
        return self._blend(self.choice.moments[0])

    def reset(self) -> None:
        # One blend for all plates: most mixtures are observed next, and never need one each.
        self._natural = self._blend(self.choice.moments[0].reshape(-1, self.size).mean(axis=0))[0]
        self.moments, self._entropy = self.solve(self._natural)

    def _blend(self, shares: np.ndarray) -> tuple[Arrays, np.ndarray]:
        source, target = (*self.plates, self.size), (*self.plates, 1)
        natural, offset = self.density()
        *natural_sums, offset = (
            plate_sum(term, rank, source, target, shares).squeeze(-1 - rank)
            for term, rank in zip((*natural, offset), (*self.ranks, 0), strict=True)
        )
        return tuple(natural_sums), offset

    def condition(self, natural: Arrays, data: np.ndarray) -> tuple[Arrays, np.ndarray]:
        return self.component.condition(natural, data)

    def spread(self, array: np.ndarray, rank: int = -1) -> np.ndarray:
        return self.component.spread(array, rank)

    def parameters(self, natural: Arrays) -> dict[str, np.ndarray]:
        return self.component.parameters(natural)

    def depends_on(self) -> tuple[object, ...]:
        return self.moments, self.active, self.choice.moments

    def _masked(self, array: np.ndarray) -> np.ndarray:
        return array if self.active.all() else array * lift(self.active, 1)

    def gather(self) -> Arrays:
        weights, source = self._masked(self.choice.moments[0]), (*self.plates, self.size)
        return self.component.sums(self._beside_components(), weights, source, self.pooled)

    def reply(self, index: int, count: np.ndarray, *sums: np.ndarray) -> tuple[Arrays, Plates]:
        return self.component.reply(index, count, *sums)

    def message(self, index: int, incoming: list[Arrays]) -> Arrays:
        if self.parents[index] is not self.choice:
            return super().message(index, incoming)
        natural, offset = self.density()
        scores = self.component.dot(natural, self._beside_components())
        if scores.shape == (*self.plates, self.size):
            scores += offset
        else:
            scores = scores + offset + np.zeros(self.size)
        return (plate_sum(self._masked(scores), 1, self.plates, self.choice.plates),)

    def needs(self, index: int) -> np.ndarray:
        parent = self.parents[index]
        if parent is self.choice:
            return super().needs(index)
        return plate_sum(lift(self.active, 1), 0, (*self.plates, self.size), parent.plates) > 0

    def break_symmetry(self, rng: np.random.Generator) -> None:
        """Give each value to the nearest of some well-spread ones (k-means++)."""
        choice = self.choice
        sources = [source for parent in self.parents for source in parent.sources()]
        if not isinstance(choice, Categorical) or choice.data is not None:
            return
        if any(isinstance(source, Variable) and source.initialized for source in sources):
            return
        natural = zip(self.density()[0], self.ranks, strict=True)
        if any(np.ptp(t, axis=-1 - r).any() for t, r in natural if np.ndim(t) > r):
            return  # the components differ already
        count = int(np.prod(choice.plates))
        if self.data is None or len(choice.plates) != len(self.plates) or count <= self.size:
            choice.initialize(rng.integers(self.size, size=choice.plates))
            return
        from sklearn.cluster import kmeans_plusplus
        from sklearn.metrics import pairwise_distances_argmin

        own = [axis for axis, size in enumerate(choice.plates) if size > 1]
        rows = np.moveaxis(self.mean, own, range(len(own))).reshape(count, -1)
        rows = (rows - rows.mean(axis=0)) / (rows.std(axis=0) + 1e-300)
        seeds, _ = kmeans_plusplus(rows, self.size, random_state=int(rng.integers(2**31)))
        choice.initialize(pairwise_distances_argmin(rows, seeds).reshape(choice.plates))
