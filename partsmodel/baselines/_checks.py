"""Checks on the settings of estimators."""

from collections.abc import Collection
from numbers import Integral, Real
from typing import Any

import numpy as np

from partsmodel.errors import InputError


def check_integer(name: str, value: Any, least: int = 1, most: float = np.inf) -> None:
    if not isinstance(value, Integral) or not least <= int(value) <= most:
        span = f"of at least {least}" if most == np.inf else f"from {least} to {most}"
        raise InputError(f"{name} must be an integer {span}, not {value!r}")


def check_positive(name: str, value: Any, zero: bool = False) -> None:
    if not isinstance(value, Real) or not (0 < float(value) < np.inf or (zero and value == 0)):
        raise InputError(f"{name} must be a positive number{' or 0' * zero}, not {value!r}")


def check_choice(name: str, value: Any, choices: Collection[str]) -> None:
    if not isinstance(value, str) or value not in choices:
        raise InputError(f"{name} must be one of {', '.join(choices)}, not {value!r}")
