"""Trees of parts, and the description of an image that the kernels work on."""

from collections.abc import Iterable, Sequence
from functools import lru_cache
from typing import Any, NamedTuple, Protocol, runtime_checkable

import numpy as np

from partsmodel._checks import whole
from partsmodel._core.edges import Edge
from partsmodel._core.graph import Graph
from partsmodel.errors import InputError

MAX_LABELS = 2**31 - 2**16  # of one part; the kernels index them with 32 bits


class Tree:
    """A forest's edges, rooted at part 0. Its other trees hang from part 0 by free edges."""

    def __init__(self, n_parts: int, edges: Sequence[tuple[int, int]]) -> None:
        self.edges = tuple(edges)
        neighbours: list[list[tuple[int, int, int]]] = [[] for _ in range(n_parts)]
        for number, (first, second) in enumerate(self.edges):
            neighbours[first].append((second, 1, number))
            neighbours[second].append((first, 0, number))
        self.parents = [-1] * n_parts
        self.sides = [1] * n_parts  # 1 if the part comes second in the edge to its parent
        self.edge_children = [-1] * len(self.edges)  # the lower end of each edge
        order: list[int] = []
        seen = [False] * n_parts
        for root in range(n_parts):
            if seen[root]:
                continue
            seen[root], self.parents[root], queue = True, 0 if root else -1, [root]
            for part in queue:
                for other, side, number in neighbours[part]:
                    if self.edge_children[number] >= 0:
                        continue
                    if seen[other]:
                        raise InputError(
                            f"edge {self.edges[number]} closes a loop: the edges must form a "
                            "tree or a forest"
                        )
                    seen[other], self.parents[other], self.sides[other] = True, part, side
                    self.edge_children[number] = other
                    queue.append(other)
            order += queue
        self.order = np.array(order, np.intc)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Tree) and (self.edges, self.parents) == (
            other.edges,
            other.parents,
        )

    def __hash__(self) -> int:
        return hash(self.edges)

    def graph(self, parts: Sequence["Labels"], edges: Sequence[Edge]) -> Graph:
        """The kernels' view of one image, given a bound term for each of `self.edges`."""
        if max(part.size for part in parts) > MAX_LABELS:
            raise InputError(f"a part may have at most {MAX_LABELS:,} labels")
        above: list[Edge | None] = [None] * len(parts)
        for child, edge in zip(self.edge_children, edges, strict=True):
            above[child] = edge
        for child in self.order[1:].tolist():
            if above[child] is None:
                above[child] = Edge(parts[0].size, parts[child].size)
        return Graph(self, parts, above)


_shared_tree = lru_cache(maxsize=64)(Tree)


def tree_of(n_parts: int, edges: Iterable[Any]) -> Tree:
    """The tree with these edges, which a user gave."""
    if n_parts < 1:
        raise InputError("there must be at least one part")
    checked = []
    for edge in edges:
        if not isinstance(edge, tuple) or len(edge) != 2:
            raise InputError(f"an edge must be a pair of part numbers, not {edge!r}")
        what, last = f"each end of edge {edge}", n_parts - 1
        checked.append((whole(edge[0], what, 0, last), whole(edge[1], what, 0, last)))
    return _shared_tree(n_parts, tuple(checked))


class Labels(NamedTuple):
    """One part's labels in one image. Label = type * places + place.

    Each of the first `textured` types has a template, which meets the patch of `data` that starts
    at the place's offset. If `constant` is not 0, every type has a bias on a feature of that value.
    """

    places: int
    types: int = 1
    textured: int = 0
    data: np.ndarray | None = None  # flat float32
    offsets: np.ndarray | None = None  # (places,) intp
    patch: tuple[int, int, int] = (0, 0, 0)  # rows, the length of each, and the step between them
    constant: float = 0
    columns: int = 0  # if the places are a grid

    @property
    def size(self) -> int:
        return self.places * self.types


@runtime_checkable
class Scene(Protocol):
    """One image's labels and their features: all that inference and the learners see of it.

    A weight vector here is float32, with the bias as one last entry.
    """

    @property
    def tree(self) -> Tree: ...

    @property
    def graph(self) -> Graph: ...

    @property
    def sizes(self) -> Sequence[int]:
        """How many labels each part has."""

    @property
    def nonnegative(self) -> Sequence[int]:
        """The weights that must not fall below 0."""

    def prepare(self, weights: np.ndarray) -> Any:
        """Whatever `score_labels` needs of the weights. It serves every scene of one model."""

    def score_labels(self, prepared: Any, out: np.ndarray) -> None:
        """Write the unary score of every label, part after part."""
