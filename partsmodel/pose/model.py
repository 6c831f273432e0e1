"""What a pose model offers, whichever kind it is. Points are complex numbers, x + iy."""

from collections.abc import Callable
from typing import Any, ClassVar, NamedTuple, Protocol, Self

import numpy as np

from partsmodel.features.maps import Features
from partsmodel.features.pyramid import Pyramid


class Instance(NamedTuple):
    """One pose found in an image."""

    score: float
    points: np.ndarray  # (k,) complex, in the image's pixels
    cell: float  # its scale, as the side of a cell
    visible: np.ndarray  # (k,)
    evidence: np.ndarray  # (k, any) numbers from which each keypoint's confidence is fitted


class Scales(NamedTuple):
    """The sizes of the training instances, as cell sides in pixels, and of their images."""

    smallest: float
    typical: float
    largest: float
    smallest_image: float  # the square root of its area
    largest_image: float

    def for_image(self, height: int, width: int) -> tuple[float, float, float]:
        """The smallest, typical and largest cell to expect.

        An image larger or smaller than any in training may be a wider view or a resized one, so
        the range covers both, within a factor of three.
        """
        side = np.sqrt(height * width)
        zoom = side / np.clip(side, self.smallest_image, self.largest_image)
        unzoomed = np.clip(1, zoom / 3, zoom * 3)
        low, high = sorted((zoom, unzoomed))
        return self.smallest * low, self.typical * low, self.largest * high


class PoseModel(Protocol):
    kind: ClassVar[str]

    @property
    def shape(self) -> tuple[int, int]:
        """That of an instance's evidence."""

    def find(
        self,
        image: Pyramid,
        limit: int,
        min_score: float,
        sure: float = np.inf,
        exact: bool = False,
    ) -> list[Instance]:
        """Up to `limit` distinct instances, best first. Safe to call from several threads.

        It may leave out those below `min_score`, and stop once it has `limit` that score `sure`.
        With `exact`, the search takes no short cuts.
        """

    def state(self) -> tuple[dict[str, Any], dict[str, np.ndarray]]:
        """Settings that JSON can hold, and arrays: all that `from_state` needs."""

    @classmethod
    def from_state(
        cls, settings: dict[str, Any], arrays: dict[str, np.ndarray], features: Features | None
    ) -> Self:
        """Checks everything, since it may come from a damaged file."""


class Progress(NamedTuple):
    """How far training has got."""

    stage: str
    done: int
    total: int
    gap: float | None = None  # the learner's relative gap, once there is one
    certified: bool = False  # if not, the gap is an estimate


Reporter = Callable[[Progress], None]
