"""A check on the settings of estimators."""

from collections.abc import Collection
from typing import Any

from partsmodel.errors import InputError

TINY = 1e-12  # the least value of a setting that must be positive


def one_of(value: Any, what: str, choices: Collection[str]) -> None:
    if not isinstance(value, str) or value not in choices:
        raise InputError(f"{what} must be one of {', '.join(choices)}, not {value!r}")
