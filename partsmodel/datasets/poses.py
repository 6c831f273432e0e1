"""Skeletons, and sets of poses: annotations and predictions alike."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from partsmodel.datasets.images import ImageSource


@dataclass(frozen=True)
class Skeleton:
    """Keypoint names, and the limbs between them as 0-based pairs (maybe none, maybe loops)."""

    names: tuple[str, ...]
    edges: tuple[tuple[int, int], ...] = ()


@dataclass(frozen=True, eq=False)
class Poses:
    """Images, and one row for each instance in them."""

    images: Sequence[ImageSource]
    skeleton: Skeleton
    image_index: np.ndarray  # (n,) into `images`
    keypoints: np.ndarray  # (n, k, 2) as x, y; NaN if unlabelled
    visible: np.ndarray  # (n, k); False if occluded or unlabelled
    scores: np.ndarray | None = None  # (n,), predictions only
    confidence: np.ndarray | None = None  # (n, k) from 0 to 1, predictions only
