"""Probabilistic latent semantic analysis."""

from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike
from scipy import sparse
from sklearn.base import BaseEstimator, ClassNamePrefixFeaturesOutMixin, TransformerMixin
from sklearn.utils import Tags, check_random_state
from sklearn.utils.validation import check_is_fitted, check_non_negative, validate_data

from partsmodel._checks import real, whole
from partsmodel._core import topics as _kernel
from partsmodel._threads import ordered_map
from partsmodel.baselines._arrays import padded
from partsmodel.errors import InputError

FLOOR = 1e-15  # the least probability, as in the kernel
FOLDING_STEPS = 50
CYCLES_A_TURN = 5e8


class _Counts:
    """Counts, divided by the largest, in whichever form makes a step of EM quicker."""

    def __init__(self, X: Any, n_topics: int) -> None:
        if sparse.issparse(X):
            X.check_format(full_check=True)
        values = X.data if sparse.issparse(X) else X
        self.shape, self.n_topics = X.shape, n_topics
        self.scale, self.total = float(values.max(initial=0)) or 1.0, float(values.sum(dtype=float))
        # Rough cycles a step, which the two kernels spend on every entry or on those present.
        vectors = -(-n_topics // _kernel.TOPIC_BLOCK)
        dense_cost = X.shape[0] * X.shape[1] * (1.5 + 2 * n_topics / _kernel.TOPIC_BLOCK)
        sparse_cost = np.count_nonzero(values) * (5 + 3 * vectors)
        self.dense, self.cost = dense_cost < sparse_cost, min(dense_cost, sparse_cost)
        self.block = _kernel.DENSE_BLOCK if self.dense else _kernel.TOPIC_BLOCK
        if self.dense:
            self.rows = padded((X.toarray() if sparse.issparse(X) else X) / self.scale, self.block)
            return
        if sparse.issparse(X):
            starts, words = X.indptr, X.indices
        else:  # several times as fast as scipy's conversion
            places = np.flatnonzero(X > 0)
            starts = places.searchsorted(np.arange(len(X) + 1) * X.shape[1])
            words, values = places % X.shape[1], X.ravel()[places]
        scaled = (values / self.scale).astype(np.float32, copy=False)
        self.compressed = starts.astype(np.int64), words.astype(np.int32), scaled

    def table(self, probabilities: np.ndarray) -> np.ndarray:
        """(images or words, topics) probabilities as the kernels take them."""
        return padded(np.maximum(probabilities, FLOOR), self.block)

    def step(
        self, present: list[np.ndarray], updated: np.ndarray, by_word: np.ndarray | None
    ) -> float:
        """The log-likelihood of the `present` mixtures and topics; see the kernels."""
        rest = present[0], present[1], self.n_topics, updated, by_word
        if self.dense:
            return self.scale * _kernel.dense_step(self.rows, *rest)
        return self.scale * _kernel.sparse_step(self.compressed, *rest)


class _Run:
    """EM from one random start. `present` is P(topic | image) and, by words, P(word | topic)."""

    def __init__(self, counts: _Counts, seed: int) -> None:
        random, n_topics = np.random.default_rng(seed), counts.n_topics
        mixtures = random.dirichlet(np.ones(n_topics), counts.shape[0])
        topics = random.uniform(0.5, 1.5, (counts.shape[1], n_topics))
        self.previous, self.present, self.following = (
            [counts.table(mixtures), counts.table(topics / topics.sum(axis=0))] for _ in range(3)
        )
        self.counts, self.finished = counts, False
        self.history: list[float] = []

    def advance(self, max_iter: int, tol: float) -> None:
        counts, history = self.counts, self.history
        cycles = counts.cost + 5 * sum(table.size for table in self.present) + 1e5
        for _ in range(int(CYCLES_A_TURN / cycles) + 1):
            # One pass gives the likelihood of the present values, and the following values.
            updated, by_word = self.following
            by_word.fill(0)
            likelihood = counts.step(self.present, updated, by_word)
            gain = likelihood - history[-1] if history else np.inf
            if gain < 0:  # EM cannot lose, so rounding has taken over
                self.present = self.previous
            else:
                history.append(likelihood)
            if gain < tol * counts.total or len(history) > max_iter:
                self.finished = True
                return
            _kernel.update_topics(self.present[1], counts.n_topics, by_word)
            spare, self.previous = self.previous, self.present
            self.present, self.following = self.following, spare


class PLSA(ClassNamePrefixFeaturesOutMixin, TransformerMixin, BaseEstimator):
    """P(word | image) = sum over topics of P(word | topic) P(topic | image), fitted by EM.

    Takes (images, words) counts or histograms, dense or sparse.

    Parameters
    ----------
    n_components : the number of topics.
    max_iter, tol : stop after this many steps, or when one gains less than `tol` in log-likelihood
        a word. With `tol=0` it stops early only if rounding hides the gain.
    n_init : how many starts to try, keeping the likeliest. By default 8, as EM has poor local
        optima; but 1 with `tol=0`, which asks for a set number of steps.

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
        n_init: int | None = None,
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
        whole(self.n_components, "n_components", 1, 10_000)
        whole(self.max_iter, "max_iter", 1)
        real(self.tol, "tol")
        starts = (8 if self.tol else 1) if self.n_init is None else self.n_init
        whole(starts, "n_init", 1)
        counts = self._counts(X, reset=True)
        if not counts.total:
            raise InputError("every count is zero")
        seeds = check_random_state(self.random_state).randint(2**31 - 1, size=starts)
        runs = [_Run(counts, seed) for seed in seeds]
        # Threads take short turns, so that Ctrl-C need not wait for a whole run.
        while active := [run for run in runs if not run.finished]:
            n_jobs = self.n_jobs if len(active) > 1 else 1
            list(ordered_map(lambda run: run.advance(self.max_iter, self.tol), active, n_jobs))
        best = max(runs, key=lambda run: run.history[-1])
        history, (mixtures, topics) = best.history, best.present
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
        return _Counts(X, self.n_components if reset else len(self.components_))

    def _unpadded(self, probabilities: np.ndarray, axis: int) -> np.ndarray:
        kept = probabilities[:, : self.n_components].astype(float)
        return kept / kept.sum(axis=axis, keepdims=True)

    def _fold_in(self, X: ArrayLike) -> tuple[np.ndarray, float]:
        """A fixed number of steps, so that an image's result does not depend on the others."""
        check_is_fitted(self)
        counts = self._counts(X, reset=False)
        even = np.full((counts.shape[0], counts.n_topics), 1 / counts.n_topics)
        previous, present, topics = map(counts.table, (even, even, self.components_.T))
        for _ in range(FOLDING_STEPS + 1):
            likelihood = counts.step([present, topics], previous, None)
            previous, present = present, previous
        return previous, likelihood

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = tags.input_tags.positive_only = True
        return tags
