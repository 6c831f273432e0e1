"""The Earth Mover's Distance, solved by POT."""

from collections.abc import Iterator
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from partsmodel.baselines._arrays import as_pair, as_rows, as_set_pair
from partsmodel.errors import InputError

MOST_CLUSTERS = 4000  # of one signature; a pair of these takes seconds
COSTS_AT_ONCE = 2**20


class _Piles:
    """Signatures laid end to end, each scaled to unit mass and without its empty clusters."""

    def __init__(self, weights: list[np.ndarray], places: list[np.ndarray]) -> None:
        for i, mass in enumerate(weights):
            if (mass < 0).any() or not mass.any():
                raise InputError(f"signature {i} needs some positive weight, and none negative")
            if np.count_nonzero(mass) > MOST_CLUSTERS:
                raise InputError(f"signature {i} has more than {MOST_CLUSTERS} clusters")
        self.weights = [w[w > 0] / w.sum(dtype=float) for w in weights]
        self.places = np.concatenate([p[w > 0] for w, p in zip(weights, places, strict=True)])
        self.starts = np.cumsum([0, *map(len, self.weights)])
        self.all_weights = np.concatenate(self.weights)

    def span(self, first: int, stop: int) -> slice:
        return slice(self.starts[first], self.starts[stop])


class _Transport:
    """The transport problems between every signature of x and every one of y."""

    def __init__(self, x: Any, y: Any, ground: ArrayLike | None) -> None:
        # POT's solver itself: `ot.emd2` spends ten times as long preparing a small problem.
        from ot.lp.emd_wrap import emd_c

        self.solver = emd_c
        self.ground = None if ground is None else as_rows(ground, "ground", False).astype(float)
        if self.ground is None:
            pair = as_set_pair(x, y)
            if pair[0][0].shape[1] < 2:
                raise InputError("a signature's rows must be a weight followed by a position")
            self.x, self.y = (_Piles([s[:, 0] for s in z], [s[:, 1:] for s in z]) for z in pair)
            centre = self.y.places.mean(axis=0, dtype=float)  # less to cancel in `costs`
            self.x.places, self.y.places = self.x.places - centre, self.y.places - centre
            self.squares = np.square(self.y.places).sum(axis=1)
        else:
            rows = as_pair(x, y, signed=False)
            bins = np.arange(rows[0].shape[1])
            if self.ground.shape != (len(bins),) * 2:
                raise InputError(f"ground must be {len(bins)} x {len(bins)}, to match the bins")
            if not len(rows[0]) * len(rows[1]):
                raise InputError("there are no histograms to compare")
            self.x, self.y = (_Piles(list(z), [bins] * len(z)) for z in rows)
        self.shape = len(self.x.weights), len(self.y.weights)

    def costs(self, i: int, first: int, stop: int) -> np.ndarray:
        """Ground distances: a row for each cluster of y[first:stop] and a column for x[i]'s."""
        span = self.y.span(first, stop)
        sources, targets = self.x.places[self.x.span(i, i + 1)], self.y.places[span]
        if self.ground is not None:
            return self.ground[sources, targets[:, None]]
        squares = targets @ (-2 * sources.T)
        squares += self.squares[span, None]
        squares += np.square(sources).sum(axis=1)
        return np.sqrt(np.maximum(squares, 0, out=squares), out=squares)

    def blocks(self, i: int, start: int = 0) -> Iterator[tuple[int, int, np.ndarray]]:
        """`costs` for y[start:], a bounded amount at a time."""
        step = max(COSTS_AT_ONCE // (len(self.x.weights[i]) * np.diff(self.y.starts).max()), 1)
        for first in range(start, self.shape[1], step):
            stop = min(first + step, self.shape[1])
            yield first, stop, self.costs(i, first, stop)

    def solve(self, i: int, j: int, costs: np.ndarray) -> float:
        return self.solver(self.y.weights[j], self.x.weights[i], costs, 10**9, 1)[1]

    def lower_bounds(self, i: int) -> np.ndarray:
        """For each y, the value of a feasible dual: cheapest moves one way, topped up the other."""
        bounds = np.empty(self.shape[1])
        for first, stop, costs in self.blocks(i):
            span = self.y.span(first, stop)
            starts, weights = self.y.starts[first:stop] - span.start, self.y.all_weights[span]
            u = costs.min(axis=1)
            v = np.minimum.reduceat(costs - u[:, None], starts)
            bounds[first:stop] = np.add.reduceat(u * weights, starts) + v @ self.x.weights[i]
        return bounds


def emd_distances(x: Any, y: Any = None, *, ground: ArrayLike | None = None) -> np.ndarray:
    """The least mean cost of turning each of `x` into each of `y`, both scaled to unit mass.

    `x` and `y` are lists of signatures: (clusters, 1 + d) arrays, whose rows are a weight and then
    a position, with Euclidean costs. Or they are (n, bins) histograms, and `ground[a, b]` is the
    cost of a move from bin a to bin b.
    """
    problems = _Transport(x, y, ground)
    table, starts = problems.ground, problems.y.starts.tolist()
    symmetric = (y is None or y is x) and (
        table is None or (np.array_equal(table, table.T) and not table.diagonal().any())
    )
    out = np.zeros(problems.shape)
    for i in range(len(out)):
        for first, stop, costs in problems.blocks(i, i + 1 if symmetric else 0):
            base = starts[first]
            out[i, first:stop] = [
                problems.solve(i, j, costs[starts[j] - base : starts[j + 1] - base])
                for j in range(first, stop)
            ]
    return out + out.T if symmetric else out


def emd_shortlist(x: Any, y: Any, count: int, ground: ArrayLike | None = None) -> np.ndarray:
    """`emd_distances`, but infinite wherever a bound rules a pair out of the `count` nearest."""
    problems = _Transport(x, y, ground)
    out = np.full(problems.shape, np.inf)
    for i, row in enumerate(out):
        bounds, best = problems.lower_bounds(i), [np.inf] * count
        for j in np.argsort(bounds, kind="stable").tolist():
            if bounds[j] > best[-1]:
                break
            row[j] = problems.solve(i, j, problems.costs(i, j, j + 1))
            best = sorted([*best, row[j]])[:count]
    return out
