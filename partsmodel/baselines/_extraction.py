"""What the transformers of images share: reading, sampling and describing."""

import os
from collections.abc import Iterable, Iterator, Sequence
from typing import Any

import numpy as np
from PIL import Image
from sklearn.base import BaseEstimator, TransformerMixin
from sklearn.utils import Tags

from partsmodel._checks import whole
from partsmodel._threads import ordered_map
from partsmodel.baselines._checks import one_of
from partsmodel.baselines.detectors import blob_frames, corner_frames
from partsmodel.datasets.images import ImageSource, load_image
from partsmodel.errors import InputError
from partsmodel.features.descriptors import DESCRIPTORS, LARGEST_PATCH, describe, grid_frames

Channel = tuple[str, str]  # detector, descriptor
Images = Iterable[ImageSource]

DETECTORS = ("dense", "blobs", "corners")
SAMPLED_IMAGES = 500


def each_image(images: Images) -> Iterator[ImageSource]:
    if isinstance(images, str | os.PathLike) or not isinstance(images, Iterable):
        raise InputError(f"expected a list of images or of their paths, not {images!r}")
    if isinstance(images, np.ndarray) and images.shape[2:] in ((3,), (4,)):
        raise InputError(f"an array shaped {images.shape} is one colour image: put it in a list")
    return iter(images)


class ImageTransformer(TransformerMixin, BaseEstimator):
    """A transformer of images into something made of their local descriptors."""

    step: int
    sizes: Sequence[int]
    max_side: int | None
    n_jobs: int | None

    def fit_transform(self, X: Images, y: Any = None) -> Any:
        """`fit`, then `transform`. That takes two passes, so an iterator is kept as a list."""
        if isinstance(X, Iterator):
            X = [self._compact(source) for source in X]
        return self.fit(X, y).transform(X)

    def _check_extraction(self, channels: Sequence[Channel]) -> None:
        whole(self.step, "step", 1)
        if self.max_side is not None:
            whole(self.max_side, "max_side", 1)
        if np.ndim(self.sizes) != 1 or not len(self.sizes):
            raise InputError(f"sizes must be a list of patch sizes, not {self.sizes!r}")
        for size in self.sizes:
            whole(size, "a patch size", 4, LARGEST_PATCH)
        if np.shape(np.array(channels, object))[1:] != (2,):
            raise InputError(f"a channel must be a (detector, descriptor) pair: got {channels!r}")
        for detector, descriptor in channels:
            one_of(detector, "the detector", DETECTORS)
            one_of(descriptor, "the descriptor", DESCRIPTORS)

    def _load(self, source: ImageSource) -> np.ndarray:
        image = load_image(source)
        if self.max_side is None or max(image.shape[:2]) <= self.max_side:
            return image
        scale = self.max_side / max(image.shape[:2])
        height, width = (max(round(side * scale), 1) for side in image.shape[:2])
        return np.asarray(Image.fromarray(image).resize((width, height), reducing_gap=3))

    def _compact(self, source: ImageSource) -> ImageSource:
        """What is worth keeping of an image that will be read later: its path, or a small copy."""
        return source if isinstance(source, str | os.PathLike) else self._load(source).copy()

    def _frames(self, image: np.ndarray, detector: str) -> np.ndarray:
        if detector == "dense":
            return grid_frames(image.shape, self.step, self.sizes)
        frames = blob_frames(image) if detector == "blobs" else corner_frames(image)
        # A featureless image is described by its central patch.
        return frames if len(frames) else grid_frames(image.shape, max(image.shape), self.sizes[:1])

    def _sample(
        self, images: Images, channels: Sequence[Channel], count: int, random: np.random.RandomState
    ) -> list[np.ndarray]:
        """For each channel, up to about `count` descriptors from a random subset of the images."""
        kept: list[ImageSource] = []
        for seen, source in enumerate(each_image(images)):
            if seen < SAMPLED_IMAGES:
                kept.append(self._compact(source))
            elif (slot := random.randint(seen + 1)) < SAMPLED_IMAGES:
                kept[slot] = self._compact(source)
        if not kept:
            raise InputError("there are no images to learn from")
        seed, quota = random.randint(2**31 - 1), -(-count // len(kept))

        def draw(index: int) -> list[np.ndarray]:
            image, shuffle = self._load(kept[index]), np.random.default_rng([seed, index])
            drawn = []
            for detector, descriptor in channels:
                frames = self._frames(image, detector)
                chosen = shuffle.permutation(len(frames))[:quota]
                drawn.append(describe(image, frames[chosen], descriptor))
            return drawn

        by_image = ordered_map(draw, range(len(kept)), self.n_jobs)
        return [np.concatenate(rows) for rows in zip(*by_image, strict=True)]

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.two_d_array = False
        tags.input_tags.three_d_array = tags.input_tags.string = True
        tags.transformer_tags.preserves_dtype = []
        return tags
