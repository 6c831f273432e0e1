"""Distances between histograms, and the intersection kernel.

Each function takes (n, bins) and (m, bins) arrays and returns (n, m). Without `y` it compares `x`
with itself in half the time. The result is float32 if both inputs are, else float64.
"""

import numpy as np
from numpy.typing import ArrayLike
from scipy.spatial.distance import cdist

from partsmodel._core import histograms as _kernel
from partsmodel._threads import ordered_map
from partsmodel.baselines._arrays import as_pair, as_rows
from partsmodel.errors import InputError

TERMS_AT_ONCE = 2 * 10**8  # a few hundredths of a second


def _sum_over_bins(
    term: _kernel.Term, x: np.ndarray, y: np.ndarray, n_jobs: int | None
) -> np.ndarray:
    out = np.empty((len(x), len(y)), x.dtype)
    width = 32 * min(max(TERMS_AT_ONCE // (32 * x.size + 1), 1), 2 if x is y else 16)

    def fill(start: int) -> None:
        columns, first = slice(start, start + width), start if x is y else 0
        _kernel.sum_over_bins(term, x[first:], y[columns], out[first:, columns])
        if x is y:
            out[columns, start + width :] = out[start + width :, columns].T
            square = out[columns, columns]
            np.maximum(square, square.T, out=square)  # the two halves may round differently

    small = x.size * len(y) < TERMS_AT_ONCE // 10
    for _ in ordered_map(fill, range(0, len(y), width), 1 if small else n_jobs):
        pass
    return out


def l1_distances(
    x: ArrayLike, y: ArrayLike | None = None, *, n_jobs: int | None = None
) -> np.ndarray:
    """The sum of |x - y|."""
    return _sum_over_bins(_kernel.Term.L1, *as_pair(x, y, signed=True), n_jobs)


def chi2_distances(
    x: ArrayLike, y: ArrayLike | None = None, *, n_jobs: int | None = None
) -> np.ndarray:
    """Half the sum of (x - y)^2 / (x + y), over the bins where x + y > 0."""
    a, b = as_pair(x, y, signed=False)
    # The kernel multiplies three values, so extreme ones are scaled by a power of two.
    exponent = int(np.frexp(max(a.max(initial=0), b.max(initial=0)))[1])
    shift = 0 if -10 < exponent < 30 else exponent
    if shift:
        a, b = (np.ldexp(a, -shift),) * 2 if a is b else (np.ldexp(a, -shift), np.ldexp(b, -shift))
    out = _sum_over_bins(_kernel.Term.CHI2, a, b, n_jobs)
    out *= 0.5
    return np.ldexp(out, shift, out=out) if shift else out


def intersection_kernel(
    x: ArrayLike, y: ArrayLike | None = None, *, n_jobs: int | None = None
) -> np.ndarray:
    """The sum of min(x, y)."""
    return _sum_over_bins(_kernel.Term.INTERSECTION, *as_pair(x, y, signed=False), n_jobs)


def quadratic_distances(
    x: ArrayLike, y: ArrayLike | None = None, *, similarity: ArrayLike
) -> np.ndarray:
    """The root of (x - y)' A (x - y), as float64.

    A = `similarity` is (bins, bins) and positive semi-definite, as from `bin_similarity`.
    """
    a, b = as_pair(x, y, signed=True)
    matrix = as_rows(similarity, "similarity").astype(float, copy=False)
    if matrix.shape != (a.shape[1],) * 2 or not np.allclose(matrix, matrix.T):
        raise InputError(f"similarity must be a symmetric {a.shape[1]} x {a.shape[1]} matrix")
    centre = b.sum(axis=0, dtype=float) / max(len(b), 1)  # less to cancel below
    u, v = a - centre, b - centre
    left = u @ matrix
    right = left if a is b else v @ matrix
    own, other = (left * u).sum(axis=1)[:, None], (right * v).sum(axis=1)
    squares = own + other - 2 * left @ v.T
    if (squares < -1e-5 * (np.abs(own) + np.abs(other))).any():
        raise InputError("similarity is not positive semi-definite: a squared distance is negative")
    if a is b:
        np.fill_diagonal(squares, 0)
    return np.sqrt(np.maximum(squares, 0))


def bin_similarity(centres: ArrayLike) -> np.ndarray:
    """How alike bins are, from their (bins, d) centres: a vocabulary, say.

    It is exp(-d^2 / s), s being the mean squared distance from a centre to its nearest other.
    """
    points = as_rows(centres, "centres")
    squares = cdist(points, points, "sqeuclidean")
    nearest = squares.min(axis=1, where=squares > 0, initial=np.inf)
    return np.exp(-squares / nearest.mean())
