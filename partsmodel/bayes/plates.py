"""Sums over plates.

An array's leading axes broadcast to its node's plates, and its trailing `rank` axes hold one
value. Whatever is the same along a plate stays one element long there, so that 100,000 vectors
with one covariance store and invert it once.
"""

import math

import numpy as np

from partsmodel._core import moments as _kernel

Plates = tuple[int, ...]
Arrays = tuple[np.ndarray, ...]

ONE = np.ones(())
CHUNK = 2**15  # products formed at a time; they stay in the cache


def lift(array: np.ndarray, rank: int) -> np.ndarray:
    """Append axes, so that one number a plate broadcasts against values of this rank."""
    return np.asarray(array)[(..., *[None] * rank)]


def outer(a: np.ndarray, b: np.ndarray) -> np.ndarray:
    return a[..., :, None] * b[..., None, :]


def apply(matrix: np.ndarray, vector: np.ndarray) -> np.ndarray:
    if matrix.shape[-1] == 1:
        return matrix[..., 0] * vector
    return np.einsum("...ij,...j->...i", matrix, vector, optimize=vector.size > 4096)


def inner(a: np.ndarray, b: np.ndarray, rank: int) -> np.ndarray:
    """The sum of a * b over the value's axes, for every plate."""
    axes = "ij"[:rank]
    crossed = a.shape != b.shape and min(a.size, b.size) > 256
    return np.einsum(f"...{axes},...{axes}->...", a, b, optimize=crossed)


def _padded(shape: Plates, length: int) -> Plates:
    return (1,) * (length - len(shape)) + shape


def plate_sum(
    values: np.ndarray, rank: int, source: Plates, target: Plates, weights: np.ndarray = ONE
) -> np.ndarray:
    """The sum of weights * values over the plates that `source` has and `target` lacks."""
    n = len(source)
    kept = _padded(target, n)
    values = values.reshape(_padded(values.shape, n + rank))
    weights = weights.reshape(_padded(weights.shape, n))
    sizes = np.broadcast_shapes(values.shape[:n], weights.shape)
    repeats = math.prod(source[i] for i in range(n) if kept[i] == sizes[i] == 1)
    shape = tuple(1 if kept[i] == 1 else sizes[i] for i in range(n)) + values.shape[n:]
    value_axes, weight_axes, out_axes = (
        [i for i, size in enumerate(s) if size != 1] for s in (values.shape, weights.shape, shape)
    )
    if weights.size == 1:
        repeats *= weights.item()
        total = np.einsum(values.squeeze(), value_axes, out_axes)
    else:
        large = values.size * weights.size > 2**16
        total = np.einsum(
            values.squeeze(), value_axes, weights.squeeze(), weight_axes, out_axes, optimize=large
        )
    total = np.reshape(total, shape[n - len(target) :])
    return total if repeats == 1 else total * repeats


def _crossed(rows: Plates, columns: Plates) -> bool:
    """Whether every axis along which `rows` varies comes before all those of `columns`."""
    n = max(len(rows), len(columns))
    rows, columns = _padded(rows, n), _padded(columns, n)
    split = max((i + 1 for i in range(n) if rows[i] > 1), default=0)
    return math.prod(columns[:split]) == 1


def quadratic(x: np.ndarray, a: np.ndarray, b: np.ndarray) -> np.ndarray:
    """x . a x + b . x for every plate, `a` being symmetric."""
    dim = x.shape[-1]
    forms = np.broadcast_shapes(a.shape[:-2], b.shape[:-1])
    if not _crossed(x.shape[:-1], forms):
        if _crossed(forms, x.shape[:-1]):
            return inner(a, outer(x, x), 2) + inner(b, x, 1)
        return inner(apply(a, x) + b, x, 1)
    out = np.empty(np.broadcast_shapes(x.shape[:-1], forms))
    _kernel.quadratics(
        np.ascontiguousarray(x).reshape(-1, dim),
        np.ascontiguousarray(np.broadcast_to(a, (*forms, dim, dim))).reshape(-1, dim, dim),
        np.ascontiguousarray(np.broadcast_to(b, (*forms, dim))).reshape(-1, dim),
        out.reshape(-1, math.prod(forms)),
    )
    return out


def scatter(x: np.ndarray, source: Plates, target: Plates, weights: np.ndarray) -> Arrays:
    """`plate_sum` of 1, of the vectors x and of their outer products."""
    dim, groups = x.shape[-1], math.prod(target)
    count = x.size // dim
    if (
        count * groups != math.prod(source)
        or weights.size not in (1, count * groups)
        or not _crossed(x.shape[:-1], target)
    ):
        terms = (ONE, x, outer(x, x))
        return tuple(plate_sum(t, rank, source, target, weights) for rank, t in enumerate(terms))
    if weights.size == 1:
        target, table = (), np.full((count, 1), weights.item())
    else:
        table = weights.reshape(count, groups)
    x = np.ascontiguousarray(x).reshape(count, dim)
    i, j = np.tril_indices(dim + 1)
    step = max(CHUNK // len(i), 64)
    products, sums = np.empty((len(i), step)), np.zeros((len(i), table.shape[1]))
    for first in range(0, count, step):
        rows = x[first : first + step]
        _kernel.products(rows, products)
        sums += products[:, : len(rows)] @ table[first : first + step]
    full = np.empty((*target, dim + 1, dim + 1))
    full[..., i, j] = full[..., j, i] = sums.T.reshape(*target, -1)
    return full[..., 0, 0], full[..., 0, 1:], full[..., 1:, 1:]
