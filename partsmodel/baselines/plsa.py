"""Probabilistic latent semantic analysis."""

from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike
from scipy import sparse
from sklearn.base import BaseEstimator, ClassNamePrefixFeaturesOutMixin, TransformerMixin
from sklearn.utils import Tags, check_random_state
from sklearn.utils.validation import check_is_fitted, check_non_negative, validate_data

from partsmodel._core import topics as _kernel
from partsmodel._threads import ordered_map
from partsmodel.baselines._checks import check_integer, check_positive
from partsmodel.errors import InputError

FLOOR = 1e-15  # the least probability, as in the kernel
FOLDING_STEPS = 50


def _padded(probabilities: np.ndarray) -> np.ndarray:
    """A float32 copy whose rows are whole vectors, starting on cache lines."""
    rows, count = probabilities.shape
    width = count + -count % _kernel.TOPIC_BLOCK
    memory = np.zeros(rows * width + 16, np.float32)
    out = memory[-memory.ctypes.data // 4 % 16 :][: rows * width].reshape(rows, width)
    out[:, :count] = np.maximum(probabilities, FLOOR)
    return out


class _Counts:
    """Counts as the kernel takes them: compressed rows, divided by the largest."""

    def __init__(self, X: Any) -> None:
        self.shape, self.scale = X.shape, float(X.max()) or 1.0
        if sparse.issparse(X):
            X.check_format(full_check=True)
            starts, words, values = X.indptr, X.indices, X.data
        else:  # several times as fast as scipy's conversion
            present = X > 0
            places = np.flatnonzero(present)
            starts = np.cumsum(np.r_[0, np.count_nonzero(present, axis=1)])
            words = places - np.repeat(np.arange(len(X)) * X.shape[1], np.diff(starts))
            values = X.ravel()[places]
        scaled = (values / self.scale).astype(np.float32, copy=False)
        self.arrays = starts.astype(np.int64), words.astype(np.int32), scaled
        self.total = float(values.sum(dtype=float))


class PLSA(ClassNamePrefixFeaturesOutMixin, TransformerMixin, BaseEstimator):
    """P(word | image) = sum over topics of P(word | topic) P(topic | image), fitted by EM.

    Takes (images, words) counts or histograms, dense or sparse.

    Parameters
    ----------
    n_components : the number of topics.
    max_iter, tol : stop after this many steps, or when one gains less than `tol` in log-likelihood
        a word. With `tol=0` it stops early only if rounding hides the gain.
    n_init : how many starts to try, keeping the likeliest.

    Attributes
    ----------
    components_ : P(word | topic), as (topics, words).
    mixtures_ : P(topic | image) of the training images, as (images, topics).
    log_likelihoods_ : the sum of count * log P(word | image), at the start and after each step.
    """

    def __init__(
        self,
        n_components: int = 10,
        *,
        max_iter: int = 300,
        tol: float = 1e-6,
        n_init: int = 1,
        random_state: Any = 0,
        n_jobs: int | None = None,
    ) -> None:
        self.n_components = n_components
        self.max_iter = max_iter
        self.tol = tol
        self.n_init = n_init
        self.random_state = random_state
        self.n_jobs = n_jobs

    def fit(self, X: ArrayLike, y: Any = None) -> Self:
        check_integer("n_components", self.n_components, 1, 10_000)
        check_integer("max_iter", self.max_iter)
        check_integer("n_init", self.n_init)
        check_positive("tol", self.tol, zero=True)
        counts = self._counts(X, reset=True)
        if not counts.total:
            raise InputError("every count is zero")
        seeds = check_random_state(self.random_state).randint(2**31 - 1, size=self.n_init)
        n_jobs = self.n_jobs if self.n_init > 1 else 1
        runs = ordered_map(lambda seed: self._run(counts, seed), seeds, n_jobs)
        history, mixtures, topics = max(runs, key=lambda run: run[0][-1])
        self.log_likelihoods_, self.n_iter_ = np.array(history), len(history) - 1
        self.mixtures_ = self._unpadded(mixtures, axis=1)
        self.components_ = self._unpadded(topics, axis=0).T
        self._n_features_out = self.n_components
        return self

    def transform(self, X: ArrayLike) -> np.ndarray:
        """P(topic | image) by folding in: EM with P(word | topic) held fixed."""
        return self._unpadded(self._fold_in(X)[0], axis=1)

    def predict(self, X: ArrayLike) -> np.ndarray:
        """The likeliest topic of each image."""
        return self.transform(X).argmax(axis=1)

    def fit_predict(self, X: ArrayLike, y: Any = None) -> np.ndarray:
        return self.fit(X).predict(X)

    def score(self, X: ArrayLike, y: Any = None) -> float:
        """The log-likelihood of the images, once folded in."""
        return self._fold_in(X)[1]

    def word_topics(self, X: ArrayLike) -> np.ndarray:
        """As (images, words), the topic with the highest P(topic | word, image)."""
        return np.array([(self.components_.T * row).argmax(axis=1) for row in self.transform(X)])

    def _counts(self, X: ArrayLike, reset: bool) -> _Counts:
        X = validate_data(self, X, accept_sparse="csr", dtype=(np.float64, np.float32), reset=reset)
        check_non_negative(X, "PLSA")
        return _Counts(X)

    def _unpadded(self, probabilities: np.ndarray, axis: int) -> np.ndarray:
        kept = probabilities[:, : self.n_components].astype(float)
        return kept / kept.sum(axis=axis, keepdims=True)

    def _start(self, counts: _Counts, seed: int) -> tuple[np.ndarray, np.ndarray]:
        random = np.random.default_rng(seed)
        mixtures = random.dirichlet(np.ones(self.n_components), counts.shape[0])
        topics = random.uniform(0.5, 1.5, (counts.shape[1], self.n_components))
        return mixtures, topics / topics.sum(axis=0)

    def _run(self, counts: _Counts, seed: int) -> tuple[list[float], np.ndarray, np.ndarray]:
        start = self._start(counts, seed)
        # One pass gives the likelihood of the present values, and the following values.
        previous, present, following = ([_padded(part) for part in start] for _ in range(3))
        history: list[float] = []
        while True:
            following[1].fill(0)
            likelihood = counts.scale * _kernel.update_mixtures(
                counts.arrays, *present, self.n_components, *following
            )
            gain = likelihood - history[-1] if history else np.inf
            if gain < 0:  # EM cannot lose, so rounding has taken over
                return history, *previous
            history.append(likelihood)
            if gain < self.tol * counts.total or len(history) > self.max_iter:
                return history, *present
            _kernel.update_topics(present[1], self.n_components, following[1])
            previous, present, following = present, following, previous

    def _fold_in(self, X: ArrayLike) -> tuple[np.ndarray, float]:
        """A fixed number of steps, so that an image's result does not depend on the others."""
        check_is_fitted(self)
        counts, topics = self._counts(X, reset=False), _padded(self.components_.T)
        count = len(self.components_)
        even = np.full((counts.shape[0], count), 1 / count)
        previous, present = _padded(even), _padded(even)
        for _ in range(FOLDING_STEPS + 1):
            likelihood = _kernel.update_mixtures(
                counts.arrays, present, topics, count, previous, None
            )
            previous, present = present, previous
        return previous, likelihood * counts.scale

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = tags.input_tags.positive_only = True
        return tags
