"""Overrides of constants from the environment, while defaults are being chosen."""

import os
from typing import Any


def K(name: str, default: Any) -> Any:
    return type(default)(os.environ.get(f"K_{name}", default))
