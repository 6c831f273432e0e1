"""A problem's exponentially many constraints, written as linearly many.

Every constraint is one alternative of a maximum:

    node >= constant + features . (weights, bias) + the sum of some earlier nodes

A node is a label's best score over its subtree, a message, or a term's hinge. The dual variables
are a flow: C enters at each hinge, and a node shares what it gets among its alternatives.
"""

from collections.abc import Iterable
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike
from scipy import sparse
from scipy.sparse.linalg import spsolve_triangular

from partsmodel.errors import InputError
from partsmodel.inference.tree import Scene
from partsmodel.learning.problems import Hinge, Negative, Positive, Problem, Ranking

# OSQP starts with a factorisation that cannot be interrupted, and is cubic in the first two.
LIMITS = {
    "weights": 1_000,
    "labels a part": 300,
    "constraints": 100_000,
    "non-zero features": 1_000_000,
}
ROUNDING = 1e-7  # the oracle adds in float32, so the bound gives this much away


def _within(count: int, what: str) -> None:
    if count > LIMITS[what]:
        raise InputError(
            f"CompactQP takes at most {LIMITS[what]:,} {what}, and this problem has more: "
            "use DualDecomposition"
        )


class _Part(NamedTuple):
    """A part of one scene, and the edge above it."""

    possible: np.ndarray  # 0 for each label, or -inf where the scene excludes it
    features: sparse.csr_array
    potts: bool  # if so, a pair that is not listed scores 0; if not, it is forbidden
    pairs: np.ndarray  # (parent's label, label)
    pair_features: sparse.csr_array


def _parts(scene: Scene) -> list[_Part]:
    graph, width = scene.graph, scene.graph.n_weights + 1
    scores = np.empty(graph.n_labels, np.float32)
    scene.score_labels(scene.prepare(np.zeros(width, np.float32)), scores)
    parts, n_pairs, n_features = [], 0, 0
    for part, possible in enumerate(np.split(scores, np.cumsum(scene.sizes)[:-1])):
        dense = np.zeros((len(possible), width))
        for label in range(len(possible)):
            dense[label, :-1] = graph.label_features(part, label)
        potts, pairs, index, value = graph.listed_pairs(part)
        n_pairs += len(pairs)
        n_features += int(np.count_nonzero(dense)) + value.size
        _within(n_pairs, "constraints")
        _within(n_features, "non-zero features")
        starts = np.arange(len(pairs) + 1) * index.shape[1]
        between = sparse.csr_array((value.ravel(), index.ravel(), starts), (len(pairs), width))
        parts.append(_Part(possible, sparse.csr_array(dense), potts, pairs, between))
    return parts


class _Builder:
    """Collects constraints, a block at a time."""

    def __init__(self, width: int) -> None:
        self.width = width
        self.n_nodes = self.n_rows = self.n_features = 0
        self.heads: list[np.ndarray] = []
        self.constants: list[np.ndarray] = []
        self.features: list[sparse.csr_array] = []
        self.tails = [np.empty((2, 0), np.intp)]  # (constraint, node)

    def nodes(self, wanted: ArrayLike) -> np.ndarray:
        """A new node wherever `wanted` is set, and -1 elsewhere."""
        numbers = np.where(wanted, self.n_nodes + np.cumsum(wanted) - 1, -1)
        self.n_nodes += int(np.count_nonzero(wanted))
        return numbers

    def add(
        self,
        heads: np.ndarray,
        tails: Iterable[np.ndarray] = (),
        features: sparse.csr_array | None = None,
        constants: ArrayLike = 0.0,
    ) -> None:
        rows = self.n_rows + np.arange(len(heads))
        self.heads.append(heads)
        self.tails += [np.stack(np.broadcast_arrays(rows, tail)) for tail in tails]
        self.features.append(
            sparse.csr_array((len(heads), self.width)) if features is None else features
        )
        self.constants.append(np.broadcast_to(constants, len(heads)))
        self.n_rows += len(heads)
        self.n_features += self.features[-1].nnz
        _within(self.n_rows, "constraints")
        _within(self.n_features, "non-zero features")

    def message(self, part: _Part, labels: np.ndarray, n_above: int) -> np.ndarray:
        """The nodes of the message from a part's label nodes: -1 where no pair is possible."""
        usable = np.flatnonzero(labels[part.pairs[:, 1]] >= 0)
        above, below = part.pairs[usable].T
        live = labels[labels >= 0]
        if part.potts and len(live):
            anywhere = self.nodes([True])
            self.add(anywhere.repeat(len(live)), [live])
            message = self.nodes(np.ones(n_above, bool))
            self.add(message, [anywhere])
        else:
            message = self.nodes(np.isin(np.arange(n_above), above))
        self.add(message[above], [labels[below]], part.pair_features[usable])
        return message

    def best_pose(self, scene: Scene, parts: list[_Part], term: Ranking | Negative) -> np.ndarray:
        """The nodes of the root's possible labels."""
        offsets = term.loss if isinstance(term, Ranking) else term.mask
        incoming: list[list[np.ndarray]] = [[] for _ in parts]
        for a in scene.tree.order[::-1]:
            part, parent = parts[a], scene.tree.parents[a]
            constants = part.possible + (offsets.of_part(scene.graph, a) if offsets else 0)
            live = np.logical_and.reduce([constants > -np.inf, *(m >= 0 for m in incoming[a])])
            labels, kept = self.nodes(live), np.flatnonzero(live)
            tails = [message[kept] for message in incoming[a]]
            self.add(labels[kept], tails, part.features[kept], constants[kept])
            if parent >= 0:
                incoming[parent].append(self.message(part, labels, scene.sizes[parent]))
        return labels[kept]

    def hinge(self, scene: Scene, parts: list[_Part], term: Hinge) -> int:
        """Add one term. Returns its node."""
        roots = None if isinstance(term, Positive) else self.best_pose(scene, parts, term)
        features, detection = np.zeros(self.width), not isinstance(term, Ranking)
        if not isinstance(term, Negative):
            features[:-1] = -pose_features(scene, term.truth)
        features[-1] = -1 if roots is None else detection
        tails = []
        if roots is not None and len(roots):
            tails.append(self.nodes([True]))
            self.add(tails[0].repeat(len(roots)), [roots])
        hinge = self.nodes([True])
        if tails or roots is None:
            self.add(hinge, tails, sparse.csr_array(features[None]), float(detection))
        elif not detection:
            raise InputError("a ranking example has no possible pose")
        if detection:
            self.add(hinge)
        return int(hinge[0])


def pose_features(scene: Scene, labels: np.ndarray) -> np.ndarray:
    """The feature vector of one allowed pose: its score is the weights times this."""
    graph = scene.graph
    total = np.zeros(graph.n_weights)
    for part, parent in enumerate(scene.tree.parents):
        total += graph.label_features(part, labels[part])
        if parent >= 0:
            pair = graph.edge_features(part, labels[parent], labels[part])
            if pair is None:
                raise InputError(f"parts {parent} and {part} cannot take this pair of labels")
            total[pair[0]] += pair[1]
    return total


class CompactForm:
    """Minimise |w|^2 / 2 + C sum(nodes[hinges]), subject to

    (heads - tails) @ nodes >= features @ (w, bias) + constants
    """

    def __init__(self, problem: Problem) -> None:
        _within(problem.n_weights, "weights")
        searched = [scene.sizes for scene, term in problem.terms if not isinstance(term, Positive)]
        _within(max(map(max, searched), default=0), "labels a part")
        _within(sum(map(sum, searched)) + 2 * len(problem.positive), "constraints")
        built, hinges, ends = _Builder(problem.n_weights + 1), [], []
        for example in problem.examples:
            needed = not all(isinstance(term, Positive) for term in example.terms)
            parts = _parts(example.scene) if needed else []
            for term in example.terms:
                hinges.append(built.hinge(example.scene, parts, term))
                ends.append(built.n_rows)
        shape = (built.n_rows, built.n_nodes)
        heads = np.stack([np.arange(built.n_rows), np.concatenate(built.heads)])
        self.heads, self.tails = (
            sparse.csr_array((np.ones(entries.shape[1]), tuple(entries)), shape)
            for entries in (heads, np.hstack(built.tails))
        )
        self.features = sparse.vstack(built.features, "csr", float)
        self.constants = np.concatenate(built.constants).astype(float)
        self.hinges, self.nonnegative = np.array(hinges), problem.nonnegative
        terms = np.repeat(np.arange(len(ends)), np.diff(ends, prepend=0))
        self._classes = [np.isin(terms, kind) for kind in (problem.positive, problem.negative)]

    def lower_bound(self, duals: np.ndarray, C: float) -> float:
        """The dual objective at the flow that shares out each node's mass as `duals` do.

        That flow is feasible whatever `duals` are, so the bound is true.
        """
        shares = np.maximum(duals, 0) + 1e-12 * C
        shares /= self.heads @ (self.heads.T @ shares)
        onward = self.tails.T @ (sparse.diags_array(shares) @ self.heads)
        entering = np.zeros(onward.shape[0])
        entering[self.hinges] = C
        system = (sparse.eye_array(len(entering)) - onward).tocsr()
        flow = shares * (self.heads @ spsolve_triangular(system, entering, lower=False))
        # The free bias asks for as much positive as negative mass: scale the heavier class down.
        masses = [abs((self.features.T @ (flow * rows))[-1]) for rows in self._classes]
        for rows, mass in zip(self._classes, masses, strict=True):
            flow[rows] *= min(masses) / mass if mass else 0
        w = -(self.features.T @ flow)[:-1]
        w[self.nonnegative] = np.maximum(w[self.nonnegative], 0)
        gain = float(flow @ self.constants)
        return gain - float(w @ w) / 2 - ROUNDING * abs(gain)
