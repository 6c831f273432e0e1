"""What the annotation readers share: limits, and a list of everything that is wrong."""

import os
import warnings
from pathlib import Path

from partsmodel.errors import InputError

MAX_FILE_BYTES = 1 << 30
MAX_POINTS = 50_000_000  # instances x keypoints
MAX_COORDINATE = 1e7
MAX_PROBLEMS = 1000


class Problems:
    """Collects mistakes, so that the user hears of them all at once."""

    def __init__(self) -> None:
        self.lines: list[str] = []

    def add(self, line: str) -> None:
        """Note a problem. Reading stops when there are too many to be of use."""
        self.lines.append(line)
        if len(self.lines) >= MAX_PROBLEMS:
            raise TooManyProblems("\n  ".join([f"the first {MAX_PROBLEMS} problems:", *self.lines]))

    def raise_any(self) -> None:
        """Raise one error with a line for each problem, if there are any."""
        if len(self.lines) > 1:
            raise InputError("\n  ".join([f"{len(self.lines)} problems:", *self.lines]))
        if self.lines:
            raise InputError(self.lines[0])


class TooManyProblems(InputError):
    """The list of problems is full."""


def read_bytes(path: Path) -> bytes:
    """The whole of an annotation file."""
    if not path.is_file():
        raise InputError("not a file" if path.exists() else "no such file or folder")
    if os.path.getsize(path) > MAX_FILE_BYTES:
        raise InputError(f"the file is larger than the limit of {MAX_FILE_BYTES >> 30} GiB")
    if not (data := path.read_bytes()):
        raise InputError("the file is empty")
    return data


def check_points(instances: int, keypoints: int) -> None:
    """Refuse a table that would not fit in memory, before it is made."""
    if instances * keypoints > MAX_POINTS:
        raise InputError(
            f"{instances:,} instances of {keypoints} keypoints are more than "
            f"the limit of {MAX_POINTS:,} points"
        )


def shown(value: object) -> str:
    """A value from a file, short and on one line, for a message."""
    text = repr(value)
    return text if len(text) <= 60 else f"{text[:57]}..."


def warn(message: str) -> None:
    """Tell the user of something in their files that was left out or assumed."""
    warnings.warn(message, stacklevel=2)
