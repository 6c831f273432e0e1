"""MAP, max-marginals and the distance transform, on plain arrays."""

import threading
from collections.abc import Mapping, Sequence
from itertools import accumulate

import numpy as np
from numpy.typing import ArrayLike

from partsmodel._checks import LARGEST, as_float32, items, numbers, real_array
from partsmodel._core import grid_edges
from partsmodel._core.beliefs import Beliefs
from partsmodel._core.edges import Table as TableKernel
from partsmodel._core.graph import Graph
from partsmodel.errors import InputError
from partsmodel.inference.terms import Pairwise, Table, bind_terms, edge_terms, spring_weights
from partsmodel.inference.tree import MAX_LABELS, Labels, tree_of

Terms = Mapping[tuple[int, int], Pairwise | ArrayLike]


class Workspace(threading.local):
    """Message buffers, one set for each thread that asks."""

    def __init__(self) -> None:
        self.beliefs = Beliefs()


class _Model:
    """Checked unaries and terms, with messages passed to the root."""

    def __init__(self, unaries: Sequence[ArrayLike], pairwise: Terms) -> None:
        self.unaries = [
            real_array(scores, f"the scores of part {part}", (1, 2))
            for part, scores in enumerate(items(unaries, "the unaries"))
        ]
        sizes = [scores.size for scores in self.unaries]
        if 0 in sizes:
            raise InputError(f"part {sizes.index(0)} has no labels")
        tree = tree_of(len(self.unaries), edge_terms(pairwise))
        terms, edges = bind_terms(dict(pairwise), [u.shape for u in self.unaries], Table)
        self.graph: Graph = tree.graph(list(map(Labels, sizes)), edges)
        self.weights = np.array([*(w for term in terms for w in term.weights), 0], np.float32)
        self.beliefs = Beliefs()
        out = self.beliefs.start(self.graph, self.weights)
        joined = np.concatenate(self.unaries, None, dtype=np.result_type(np.float32, *self.unaries))
        tops = np.maximum.reduceat(joined, [0, *accumulate(sizes[:-1])])
        for part, top in enumerate(tops.tolist()):
            if not top <= LARGEST:
                numbers(self.unaries[part], f"the scores of part {part}", (1, 2), forbidden=True)
            if top == -np.inf:
                tops[part] = 0
        self.shift = sum(tops.tolist())  # taken off, so that float32 keeps the differences
        with np.errstate(over="ignore"):
            np.subtract(joined, tops.repeat(sizes), out)
        self.root = self.beliefs.collect()
        for ends, term, edge in zip(tree.edges, terms, edges, strict=True):
            if isinstance(edge, TableKernel) and not edge.ceiling <= LARGEST:
                assert isinstance(term, Table)
                numbers(term.scores, f"edge {ends}: a table of scores", (2,), forbidden=True)


def tree_map(unaries: Sequence[ArrayLike], pairwise: Terms) -> tuple[np.ndarray, float]:
    """The best labelling of a tree or forest, and its score.

    `unaries[a]` holds part a's scores, as (h_a,) or as a grid (H, W) whose labels count in C order.
    `pairwise[a, b]` is an (h_a, h_b) table or a term such as `Potts`. -inf forbids a label or a
    pair; the score is -inf if that leaves no labelling. Messages are float32.
    """
    model = _Model(unaries, pairwise)
    labels = model.beliefs.pose(0, int(model.root.argmax()))
    score = model.graph.score_pose(model.weights, labels)
    for scores, label in zip(model.unaries, labels.tolist(), strict=True):
        score += float(scores.item(label))
    return labels.astype(np.intp), score


def max_marginals(unaries: Sequence[ArrayLike], pairwise: Terms) -> list[np.ndarray]:
    """For each label of each part, the best score of a labelling that uses it.

    Takes the arguments of `tree_map`, and returns arrays shaped like the unaries.
    """
    model = _Model(unaries, pairwise)
    model.beliefs.distribute()
    return [
        model.beliefs.max_marginals(part).reshape(scores.shape).astype(float) + model.shift
        for part, scores in enumerate(model.unaries)
    ]


def distance_transform(scores: ArrayLike, weights: ArrayLike) -> tuple[np.ndarray, np.ndarray]:
    """best[p] = max over q of scores[q] - wy dy^2 - wx dx^2, in time linear in the grid's size.

    `scores` is (H, W) and may hold -inf; `weights` is (wy, wx), both at least 0. Returns `best`
    as float32, and `where`, (2, H, W): the row and the column of each best q.
    """
    grid = as_float32(numbers(scores, "scores", (2,), forbidden=True))
    wy, wx = spring_weights(weights)
    if grid.size > MAX_LABELS:
        raise InputError(f"a grid may have at most {MAX_LABELS:,} cells")
    best, where = np.empty_like(grid), np.empty((2, *grid.shape), np.intc)
    if grid.size:
        grid_edges.distance_transform(grid, wy, wx, best, where)
    return best, where
