"""Nearest-neighbour classifiers over distances between histograms or signatures."""

from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike
from scipy.sparse import csr_array, eye_array
from sklearn.metrics.pairwise import euclidean_distances
from sklearn.neighbors import KNeighborsClassifier
from sklearn.utils import gen_batches

from partsmodel._checks import whole
from partsmodel.baselines._checks import one_of
from partsmodel.baselines._classifier import Classifier, take
from partsmodel.baselines.distances import chi2_distances, l1_distances, quadratic_distances
from partsmodel.baselines.transport import emd_shortlist
from partsmodel.errors import InputError

METRICS = ("l1", "euclidean", "chi2", "quadratic", "emd")
MOST_CROSSED_BINS = 15_000
PAIRS_AT_ONCE = 2**24


class NearestNeighbours(Classifier):
    """A vote among the `n_neighbors` nearest training examples.

    Parameters
    ----------
    metric : "l1", "euclidean", "chi2", "quadratic" or "emd".
    weights : "distance" weights a vote by 1 / distance; "uniform" does not.
    similarity : the quadratic distance's (bins, bins) matrix. By default it is the square of the
        bins' correlation over the training set: bins that fill together count as alike.
    ground : (bins, bins) costs, for "emd" between histograms. Without it, "emd" takes signatures.
    """

    def __init__(
        self,
        n_neighbors: int = 1,
        *,
        metric: str = "chi2",
        weights: str = "distance",
        similarity: ArrayLike | None = None,
        ground: ArrayLike | None = None,
        n_jobs: int | None = None,
    ) -> None:
        self.n_neighbors = n_neighbors
        self.metric = metric
        self.weights = weights
        self.similarity = similarity
        self.ground = ground
        self.n_jobs = n_jobs

    def fit(self, X: Any, y: ArrayLike) -> Self:
        one_of(self.metric, "metric", METRICS)
        one_of(self.weights, "weights", ("distance", "uniform"))
        whole(self.n_neighbors, "n_neighbors", 1)
        X, self.labels_ = self._training_set(X, y, least_classes=1)
        if self.n_neighbors > len(X):
            raise InputError(f"n_neighbors is {self.n_neighbors}, but n_samples = {len(X)}")
        self.examples_ = take(X, np.arange(len(X)))
        self.similarity_ = self.similarity
        if self.metric == "quadratic" and self.similarity is None:
            if X.shape[1] > MOST_CROSSED_BINS:
                raise InputError(f"the quadratic distance takes at most {MOST_CROSSED_BINS} bins")
            deviations = X - X.mean(axis=0, dtype=float)
            deviations /= np.maximum(np.linalg.norm(deviations, axis=0), 1e-300)
            self.similarity_ = np.square(deviations.T @ deviations)
            np.fill_diagonal(self.similarity_, 1)
        return self

    def kneighbors(self, X: Any) -> tuple[np.ndarray, np.ndarray]:
        """Distances to each example's neighbours, nearest first, and their training indices."""
        X = self._examples(X)
        distances, indices = [], []
        for rows in gen_batches(len(X), max(PAIRS_AT_ONCE // len(self.labels_), 1)):
            block = self._distances(X[rows])
            indices.append(np.argsort(block, axis=1, kind="stable")[:, : self.n_neighbors].copy())
            distances.append(np.take_along_axis(block, indices[-1], axis=1))
        return np.concatenate(distances), np.concatenate(indices)

    def predict_proba(self, X: Any) -> np.ndarray:
        """Each class's share of the vote."""
        distances, indices = self.kneighbors(X)
        (n, k), known = indices.shape, len(self.labels_)
        graph = csr_array((distances.ravel(), indices.ravel(), np.arange(n + 1) * k), (n, known))
        voter = KNeighborsClassifier(k, weights=self.weights, metric="precomputed")
        return voter.fit(eye_array(known, format="csr"), self.labels_).predict_proba(graph)

    def predict(self, X: Any) -> np.ndarray:
        shares = self.predict_proba(X)
        return self.classes_[shares.argmax(axis=1)]

    def _takes(self) -> str:
        if self.metric == "emd" and self.ground is None:
            return "sets"
        return "counts" if self.metric in ("chi2", "emd") else "numbers"

    def _distances(self, X: Any) -> np.ndarray:
        if self.metric == "emd":
            return emd_shortlist(X, self.examples_, self.n_neighbors, self.ground)
        if self.metric == "quadratic":
            assert self.similarity_ is not None
            return quadratic_distances(X, self.examples_, similarity=self.similarity_)
        if self.metric == "euclidean":
            return euclidean_distances(X, self.examples_)
        function = l1_distances if self.metric == "l1" else chi2_distances
        return function(X, self.examples_, n_jobs=self.n_jobs)
