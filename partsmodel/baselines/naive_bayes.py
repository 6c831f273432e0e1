"""Naive Bayes over visual words."""

from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.naive_bayes import MultinomialNB
from sklearn.utils import Tags

from partsmodel._checks import real
from partsmodel.baselines._checks import TINY
from partsmodel.baselines._classifier import Classifier


class NaiveBayes(Classifier):
    """Multinomial Naive Bayes that takes normalised histograms as well as counts.

    `alpha` is added to each word's count in each class. Added to fractions it would drown them, so
    these are first divided by `unit_`: the typical smallest entry, which stands for one word.
    `word_probabilities_` is P(word | class), as (classes, words).
    """

    def __init__(self, alpha: float = 1.0, *, fit_prior: bool = True) -> None:
        self.alpha = alpha
        self.fit_prior = fit_prior

    def fit(self, X: ArrayLike, y: ArrayLike) -> Self:
        real(self.alpha, "alpha", TINY)
        rows, labels = self._training_set(X, y, least_classes=1)
        least = rows.min(axis=1, where=rows > 0, initial=np.inf)
        self.unit_ = min(float(np.median(least[least < np.inf])), 1.0) if rows.any() else 1.0
        self.model_ = MultinomialNB(alpha=self.alpha, fit_prior=self.fit_prior)
        self.model_.fit(self._counts(rows), labels)
        return self

    @property
    def word_probabilities_(self) -> np.ndarray:
        return np.exp(self.model_.feature_log_prob_)

    def predict_log_proba(self, X: ArrayLike) -> np.ndarray:
        counts = self._counts(self._examples(X))
        return self.model_.predict_log_proba(counts)

    def predict_proba(self, X: ArrayLike) -> np.ndarray:
        return np.exp(self.predict_log_proba(X))

    def predict(self, X: ArrayLike) -> np.ndarray:
        best = self.predict_log_proba(X).argmax(axis=1)
        return self.classes_[best]

    def _counts(self, rows: Any) -> np.ndarray:
        return np.divide(rows, self.unit_, dtype=float)

    def _takes(self) -> str:
        return "counts"

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.classifier_tags.poor_score = True  # on data that are not counts
        return tags
