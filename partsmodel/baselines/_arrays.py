"""Users' arrays checked, and laid out for the kernels."""

from collections.abc import Iterable
from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from scipy import sparse

from partsmodel._checks import numbers
from partsmodel.errors import InputError

_SPARSE = (sparse.sparray, sparse.spmatrix)


def as_rows(values: ArrayLike, name: str, signed: bool = True) -> np.ndarray:
    """A finite, contiguous matrix of float32 or float64."""
    rows = numbers(values.toarray() if isinstance(values, _SPARSE) else values, name, (2,))
    if not rows.shape[1]:
        raise InputError(f"{name} has no columns")
    if not signed and rows.min(initial=0) < 0:
        raise InputError(f"{name} holds negative values, so its rows are not histograms")
    return np.ascontiguousarray(rows, np.float32 if rows.dtype == np.float32 else np.float64)


def as_sets(sets: Any, name: str) -> list[np.ndarray]:
    """A list of matrices of one width: sets of vectors, or signatures."""
    if not isinstance(sets, Iterable):
        raise InputError(f"{name} must be a list of (n, d) arrays, not {sets!r}")
    checked = [as_rows(vectors, f"set {i} of {name}") for i, vectors in enumerate(sets)]
    if len(widths := {vectors.shape[1] for vectors in checked}) != 1:
        raise InputError(f"{name} must hold sets of one width, but the widths are {sorted(widths)}")
    return checked


def as_set_pair(x: Any, y: Any) -> tuple[list[np.ndarray], list[np.ndarray]]:
    """Two lists of sets of one width; the same object twice if `y` is None."""
    a = as_sets(x, "x")
    b = a if y is None or y is x else as_sets(y, "y")
    if a[0].shape[1] != b[0].shape[1]:
        raise InputError(f"the sets of x are {a[0].shape[1]} wide, but those of y {b[0].shape[1]}")
    return a, b


def as_pair(x: ArrayLike, y: ArrayLike | None, signed: bool) -> tuple[np.ndarray, np.ndarray]:
    """Two matrices of one type and width; the same object twice if `y` is None."""
    a = as_rows(x, "x", signed)
    if y is None or y is x:
        return a, a
    b = as_rows(y, "y", signed)
    if a.shape[1] != b.shape[1]:
        raise InputError(f"x has {a.shape[1]} bins, but y has {b.shape[1]}")
    kind = np.result_type(a, b)
    return a.astype(kind, copy=False), b.astype(kind, copy=False)


def padded(values: np.ndarray, block: int) -> np.ndarray:
    """A float32 copy that starts on a cache line, with zero columns up to a multiple of `block`."""
    rows, count = values.shape
    width = count + -count % block
    memory = np.zeros(rows * width + 16, np.float32)
    out = memory[-memory.ctypes.data // 4 % 16 :][: rows * width].reshape(rows, width)
    out[:, :count] = values
    return out
