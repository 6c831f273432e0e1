"""Images as sets of local descriptors, or as signatures, with no shared vocabulary."""

from collections.abc import Iterator, Sequence
from typing import Any, Self

import numpy as np
from sklearn.decomposition import PCA
from sklearn.utils import check_random_state
from sklearn.utils.validation import check_is_fitted

from partsmodel._checks import real, whole
from partsmodel._threads import ordered_map
from partsmodel.baselines._extraction import Channel, Images, ImageTransformer, each_image
from partsmodel.baselines.bag import cluster
from partsmodel.datasets.images import ImageSource
from partsmodel.features.descriptors import describe


class FeatureSets(ImageTransformer):
    """Images to a list of (patches, n_components + 2) arrays, for the pyramid match kernel.

    A row is a descriptor's leading principal components (None keeps it whole), then the patch's
    x and y as fractions of the image, times `position_weight` (0 leaves them out). The other
    settings are those of `BagOfFeatures`.
    """

    def __init__(
        self,
        n_components: int | None = 8,
        *,
        position_weight: float = 1.0,
        channel: Channel = ("dense", "rootsift"),
        step: int = 8,
        sizes: Sequence[int] = (16,),
        max_side: int | None = 400,
        random_state: Any = 0,
        n_jobs: int | None = None,
    ) -> None:
        self.n_components = n_components
        self.position_weight = position_weight
        self.channel = channel
        self.step = step
        self.sizes = sizes
        self.max_side = max_side
        self.random_state = random_state
        self.n_jobs = n_jobs

    def fit(self, X: Images, y: Any = None) -> Self:
        """Learn the principal components from a sample of the images."""
        self._check_extraction([self.channel])
        real(self.position_weight, "position_weight")
        self.pca_ = None
        if self.n_components is not None:
            random = check_random_state(self.random_state)
            (sample,) = self._sample(X, [self.channel], 20_000, random)
            count = min(whole(self.n_components, "n_components", 1, sample.shape[1]), len(sample))
            with np.errstate(invalid="ignore"):  # flat images leave no variance to explain
                self.pca_ = PCA(count, svd_solver="covariance_eigh").fit(sample)
        return self

    def transform(self, X: Images) -> list[np.ndarray]:
        return list(self.stream(X))

    def stream(self, X: Images) -> Iterator[np.ndarray]:
        """The sets of `transform`, one by one as the images arrive."""
        check_is_fitted(self)
        return ordered_map(self._vectors, each_image(X), self.n_jobs)

    def _vectors(self, source: ImageSource) -> np.ndarray:
        image = self._load(source)
        frames = self._frames(image, self.channel[0])
        vectors = describe(image, frames, self.channel[1])
        if self.pca_ is not None:
            vectors = (vectors - self.pca_.mean_) @ self.pca_.components_.T
        if not self.position_weight:
            return vectors
        places = frames[:, :2] / image.shape[1::-1] * self.position_weight
        return np.hstack([vectors, places], dtype=np.float32)


class Signatures(FeatureSets):
    """Images to a list of signatures, for the Earth Mover's Distance.

    Each image's `FeatureSets` vectors are clustered by k-means. A signature has a row for each
    cluster: its share of the patches, then its centre.
    """

    def __init__(
        self,
        n_clusters: int = 16,
        *,
        n_components: int | None = 32,
        position_weight: float = 1.0,
        channel: Channel = ("dense", "rootsift"),
        step: int = 8,
        sizes: Sequence[int] = (16,),
        max_side: int | None = 400,
        random_state: Any = 0,
        n_jobs: int | None = None,
    ) -> None:
        super().__init__(
            n_components,
            position_weight=position_weight,
            channel=channel,
            step=step,
            sizes=sizes,
            max_side=max_side,
            random_state=random_state,
            n_jobs=n_jobs,
        )
        self.n_clusters = n_clusters

    def fit(self, X: Images, y: Any = None) -> Self:
        whole(self.n_clusters, "n_clusters", 1)
        self.seed_ = check_random_state(self.random_state).randint(2**31 - 1)
        return super().fit(X)

    def stream(self, X: Images) -> Iterator[np.ndarray]:
        # Clustering sets the process's thread limits, so it stays on the calling thread.
        return map(self._signature, super().stream(X))

    def _signature(self, vectors: np.ndarray) -> np.ndarray:
        means = cluster(vectors, self.n_clusters, self.seed_)
        shares = np.bincount(means.labels_, minlength=means.n_clusters) / len(vectors)
        return np.column_stack([shares, means.cluster_centers_]).astype(np.float32)[shares > 0]
