"""Histograms of visual words, in a spatial pyramid."""

import warnings
from collections.abc import Iterator, Sequence
from typing import Any, Self

import numpy as np
from sklearn.cluster import KMeans
from sklearn.exceptions import ConvergenceWarning
from sklearn.utils import check_random_state
from sklearn.utils.validation import check_is_fitted
from threadpoolctl import ThreadpoolController

from partsmodel._checks import whole
from partsmodel._core import patches as _kernel
from partsmodel._threads import ordered_map
from partsmodel.baselines._extraction import Channel, Images, ImageTransformer, each_image
from partsmodel.datasets.images import ImageSource, load_image
from partsmodel.features.descriptors import describe

SAMPLES_PER_WORD = 100
LEAST_SAMPLES = 80_000
FRAMES_AT_ONCE = 50_000
_POOLS = ThreadpoolController()


def cluster(points: np.ndarray, count: int, random_state: Any) -> KMeans:
    """A short k-means. One thread keeps the order of its sums, and so its result, fixed."""
    means = KMeans(
        min(count, len(points)), init="random", n_init=1, max_iter=10, random_state=random_state
    )
    with _POOLS.limit(limits=1), warnings.catch_warnings():
        warnings.simplefilter("ignore", ConvergenceWarning)  # fewer distinct points than centres
        return means.fit(points)


def _pack(vocabulary: np.ndarray) -> np.ndarray:
    """Words as the kernel takes them. The nearest word maximises x . word - |word|^2 / 2."""
    count, depth = vocabulary.shape
    rows = np.zeros((count + -count % _kernel.WORD_BLOCK, depth + 1), np.float32)
    rows[:count, :depth] = vocabulary
    rows[:count, depth] = -0.5 * np.square(vocabulary).sum(axis=1)
    rows[count:, depth] = -np.inf
    return np.ascontiguousarray(rows.reshape(-1, _kernel.WORD_BLOCK, depth + 1).swapaxes(1, 2))


class BagOfFeatures(ImageTransformer):
    """Images, as paths or arrays, to histograms of visual words.

    Parameters
    ----------
    n_words : the size of each channel's vocabulary.
    levels : of the spatial pyramid above the whole image. Level l has 2^l x 2^l regions.
    channels : (detector, descriptor) pairs. Detectors are "dense", "blobs" and "corners";
        descriptors are "sift", "rootsift", "hog" and "colour".
    step, sizes : the dense grid's spacing and its patch sizes (multiples of 4), in pixels.
    max_side : larger images are first shrunk to this. None keeps every size.
    normalize : weight the levels as Lazebnik, Schmid and Ponce do, and make each channel sum
        to 1. If False, give plain counts.

    Attributes
    ----------
    vocabularies_ : one (n_words, descriptor length) array a channel.

    Columns run over channels, then levels from 0, then regions row by row, then words.
    """

    def __init__(
        self,
        n_words: int = 1200,
        *,
        levels: int = 2,
        channels: Sequence[Channel] = (("dense", "rootsift"),),
        step: int = 4,
        sizes: Sequence[int] = (8, 16, 24),
        max_side: int | None = 400,
        normalize: bool = True,
        random_state: Any = 0,
        n_jobs: int | None = None,
    ) -> None:
        self.n_words = n_words
        self.levels = levels
        self.channels = channels
        self.step = step
        self.sizes = sizes
        self.max_side = max_side
        self.normalize = normalize
        self.random_state = random_state
        self.n_jobs = n_jobs

    def fit(self, X: Images, y: Any = None) -> Self:
        """Learn the vocabularies from a sample of the images, in one pass."""
        whole(self.n_words, "n_words", 1, 20_000)
        whole(self.levels, "levels", 0, 4)
        self._check_extraction(self.channels)
        random = check_random_state(self.random_state)
        count = max(SAMPLES_PER_WORD * self.n_words, LEAST_SAMPLES)
        samples = self._sample(X, self.channels, count, random)
        centres = [cluster(sample, self.n_words, random).cluster_centers_ for sample in samples]
        # With fewer descriptors than words, the spare words repeat others and are never chosen.
        self.vocabularies_ = [np.resize(c, (self.n_words, c.shape[1])) for c in centres]
        return self

    def transform(self, X: Images) -> np.ndarray:
        """One float32 row an image. Only a few images are in memory at a time."""
        rows = self.stream(X)
        return np.fromiter(rows, np.dtype((np.float32, (len(self.channels) * self._width(),))))

    def stream(self, X: Images) -> Iterator[np.ndarray]:
        """The rows of `transform`, one by one as the images arrive."""
        check_is_fitted(self)
        packed = [_pack(vocabulary) for vocabulary in self.vocabularies_]

        def histogram(source: ImageSource) -> np.ndarray:
            found = self._words(self._load(source), packed)
            return np.concatenate([self._pyramid(bins) for _, bins in found], dtype=np.float32)

        return ordered_map(histogram, each_image(X), self.n_jobs)

    def locate(self, image: ImageSource) -> tuple[np.ndarray, np.ndarray]:
        """Every patch of one image: its x, y, size there, and its column in the finest level."""
        check_is_fitted(self)
        original = load_image(image)
        shrunk = self._load(original)
        found = self._words(shrunk, [_pack(vocabulary) for vocabulary in self.vocabularies_])
        first = self._width() - self.n_words * 4**self.levels
        columns = [c * self._width() + first + bins for c, (_, bins) in enumerate(found)]
        scale = max(original.shape[:2]) / max(shrunk.shape[:2])
        return np.concatenate([frames for frames, _ in found]) * scale, np.concatenate(columns)

    def get_feature_names_out(self, input_features: Any = None) -> np.ndarray:
        """Names such as dense_sift_level1_region3_word17."""
        check_is_fitted(self)
        names = [
            f"{detector}_{descriptor}_level{level}_region{region}_word{word}"
            for detector, descriptor in self.channels
            for level in range(self.levels + 1)
            for region in range(4**level)
            for word in range(self.n_words)
        ]
        return np.array(names, object)

    def _width(self) -> int:
        return self.n_words * (4 ** (self.levels + 1) - 1) // 3

    def _words(
        self, image: np.ndarray, packed: list[np.ndarray]
    ) -> list[tuple[np.ndarray, np.ndarray]]:
        """For each channel, the frames and the bin of each within the finest level."""
        side, found = 2**self.levels, []
        for (detector, descriptor), vocabulary in zip(self.channels, packed, strict=True):
            frames = self._frames(image, detector)
            words = np.empty(len(frames), np.intc)
            for start in range(0, len(frames), FRAMES_AT_ONCE):
                some = slice(start, start + FRAMES_AT_ONCE)
                _kernel.nearest(describe(image, frames[some], descriptor), vocabulary, words[some])
            row, column = (frames[:, 1 - axis] * side // image.shape[axis] for axis in (0, 1))
            found.append((frames, (row * side + column) * self.n_words + words))
        return found

    def _pyramid(self, bins: np.ndarray) -> np.ndarray:
        counts = np.bincount(bins, minlength=4**self.levels * self.n_words)
        levels = []
        for level in range(self.levels + 1):
            merged = 2 ** (self.levels - level)
            regions = counts.reshape(2**level, merged, 2**level, merged, -1).sum(axis=(1, 3))
            weight = 2.0 ** (max(level, 1) - self.levels - 1) / max(len(bins), 1)
            levels.append(regions.ravel() * (weight if self.normalize else 1))
        return np.concatenate(levels)
