"""Grauman and Darrell's pyramid match kernel between sets of vectors."""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from scipy import sparse
from sklearn.utils import check_random_state

from partsmodel._checks import real, whole
from partsmodel._core import histograms as _kernel
from partsmodel._threads import ordered_map
from partsmodel.baselines._arrays import as_rows, as_set_pair, as_sets
from partsmodel.errors import InputError

ROWS_AT_ONCE = 64


@dataclass(frozen=True, eq=False)
class PyramidGrid:
    """Nested grids of cubes with sides side * 2^i for i < levels, under one cube that holds all.

    Each row of `origins` (shifts, d) places one pyramid; the kernel is their mean.
    """

    origins: np.ndarray
    side: float
    levels: int

    @classmethod
    def covering(cls, sets: Any, levels: int = 5, shifts: int = 3, random_state: Any = 0) -> Self:
        """Randomly shifted pyramids whose largest cubes are as wide as the data."""
        whole(levels, "levels", 1, 50)
        whole(shifts, "shifts", 1, 1000)
        points = np.concatenate(as_sets(sets, "sets"), dtype=float)
        if not len(points):
            raise InputError("every set is empty")
        extent = float(np.ptp(points, axis=0).max()) or 1.0
        offsets = check_random_state(random_state).uniform(0, extent, (shifts, points.shape[1]))
        return cls(points.min(axis=0) - offsets, extent / 2 ** (levels - 1), levels)


def _arrays(counts: Any) -> list[np.ndarray]:
    return [part.astype(np.int64) for part in (counts.indptr, counts.indices, counts.data)]


def _add_intersections(x: Any, y: Any, weight: float, out: np.ndarray, n_jobs: int | None) -> None:
    (starts, *entries), by_bin = _arrays(x), _arrays(y.tocsc())

    def add(first: int) -> None:
        rows = [starts[first:], *entries]
        _kernel.add_sparse_intersections(rows, by_bin, weight, out[first : first + ROWS_AT_ONCE])

    for _ in ordered_map(add, range(0, len(out), ROWS_AT_ONCE), n_jobs):
        pass


def pyramid_match_kernel(
    x: Any,
    y: Any = None,
    *,
    grid: PyramidGrid | None = None,
    normalize: bool = True,
    n_jobs: int | None = None,
) -> np.ndarray:
    """The sum over levels i of 2^-i times the matches that first appear in a cube of level i.

    `x` and `y` are lists of (points, d) arrays, of any sizes. `normalize` divides by the root of
    the two sets' matches with themselves. The time is linear in the number of points. The default
    grid covers `y`, so that `(test, train)` and `(train)` are values of the same kernel.
    """
    a, b = as_set_pair(x, y)
    grid = grid or PyramidGrid.covering(b)
    sets = a if a is b else a + b
    points = np.concatenate(sets, dtype=float)
    origins = as_rows(grid.origins, "the grid's origins").astype(float)
    real(grid.side, "the grid's side", 1e-100)
    whole(grid.levels, "the grid's levels", 1, 50)
    if origins.shape[1] != points.shape[1] or not len(origins):
        raise InputError(f"the grid's origins are {origins.shape}, for {points.shape[1]}-d points")
    sizes = np.array([len(vectors) for vectors in sets])
    starts, bins = np.cumsum([0, *sizes]), np.empty(len(points), np.int64)
    x_sizes, y_sizes = sizes[: len(a)], sizes[-len(b) :]
    # With I_i matches at level i, sum 2^-i (I_i - I_(i-1)) = sum 2^-(i+1) I_i + 2^-top I_top.
    out = np.minimum.outer(x_sizes, y_sizes) * 0.5**grid.levels
    for origin in origins:
        for level in range(grid.levels):
            occupied = _kernel.number_bins(points, origin, grid.side * 2**level, bins)
            entries = np.ones(len(points), np.int64), bins, starts
            counts = sparse.csr_array(entries, (len(sets), occupied)).tocsc()
            counts.sum_duplicates()  # by columns they are already in order
            counts = counts.tocsr()
            weight = 0.5 ** (level + 1) / len(origins)
            _add_intersections(counts[: len(a)], counts[-len(b) :], weight, out, n_jobs)
    if normalize:  # a set matches itself wholly at level 0
        out /= np.sqrt(np.outer(np.maximum(x_sizes, 1), np.maximum(y_sizes, 1)))
    return out
