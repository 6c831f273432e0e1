"""Checks on arguments, made before they reach a kernel."""

from collections.abc import Iterable, Mapping
from numbers import Integral, Real
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from partsmodel.errors import InputError

LARGEST = 1e30  # sums of such numbers still fit in float32


def real_array(values: ArrayLike, what: str, ndim: tuple[int, ...]) -> np.ndarray:
    """A real array, whose values are not looked at."""
    try:
        array = np.asarray(values)
    except ValueError as error:
        raise InputError(f"{what} must be a rectangular array of numbers") from error
    if array.dtype.kind not in "buif" or array.ndim not in ndim:
        raise InputError(
            f"{what} must be an array of numbers with {' or '.join(map(str, ndim))} dimensions, "
            f"not {array.dtype} of shape {array.shape}"
        )
    return array


def numbers(
    values: ArrayLike, what: str, ndim: tuple[int, ...], *, forbidden: bool = False
) -> np.ndarray:
    """A real array with no NaN or +inf, and with -inf only if `forbidden` labels make sense."""
    array = real_array(values, what, ndim)
    if array.dtype.kind == "f" and array.size:
        if not float(array.max()) <= LARGEST:
            raise InputError(f"{what} must hold no NaN, and nothing above {LARGEST:g}")
        if not forbidden and float(array.min()) < -LARGEST:
            raise InputError(f"{what} must be finite, and hold nothing below -{LARGEST:g}")
    return array


def items(values: Any, what: str) -> list:
    """A list, from a list, a tuple, an array's rows or a generator."""
    scalar = isinstance(values, np.ndarray) and not values.ndim
    if scalar or not isinstance(values, Iterable) or isinstance(values, Mapping | str):
        raise InputError(f"{what} must be a list, not {type(values).__name__}")
    return list(values)


def as_float32(array: np.ndarray) -> np.ndarray:
    """Contiguous float32. A number too far below zero becomes -inf."""
    with np.errstate(over="ignore"):
        return np.ascontiguousarray(array, np.float32)


def whole(value: Any, what: str, low: int, high: float = np.inf) -> int:
    if type(value) is int and low <= value <= high:  # asking Integral is slow
        return value
    if isinstance(value, bool) or not isinstance(value, Integral) or not low <= int(value) <= high:
        limits = f"of at least {low}" if high == np.inf else f"from {low} to {high}"
        raise InputError(f"{what} must be a whole number {limits}, not {value!r}")
    return int(value)


def real(value: Any, what: str, low: float = 0, high: float = LARGEST) -> float:
    if not isinstance(value, Real) or not low <= float(value) <= high:
        limits = f"of at least {low:g}" if high == LARGEST else f"from {low:g} to {high:g}"
        raise InputError(f"{what} must be a finite number {limits}, not {value!r}")
    return float(value)
