"""What a large fit may lean on. None of it changes the result."""

from collections.abc import Callable, Iterable, Iterator
from typing import NamedTuple, Protocol

import numpy as np

from partsmodel._checkpoint import Checkpoint
from partsmodel.learning.oracle import Finding


class Remote(Protocol):
    """Inference on other machines. The problem's scenes here hold only the features of labels
    that were fetched or found."""

    def fetch(self, labels: Iterable[tuple[int, np.ndarray]]) -> None:
        """Bring the features of these examples' labels, each shaped as in a `Finding`."""

    def infer(self, batch: np.ndarray, weights: np.ndarray, seeds: int) -> Iterator[list[Finding]]:
        """Start an `Oracle` on these examples. The iterator waits for its findings."""


def in_memory(size: int, old: np.ndarray | None) -> np.ndarray:
    return np.empty(size, np.uint8)


class Resources(NamedTuple):
    remote: Remote | None = None
    checkpoint: Checkpoint | None = None  # one that is open
    # Gives at least so many bytes for a working set, in return for the block that it had before.
    room: Callable[[int, np.ndarray | None], np.ndarray] = in_memory
