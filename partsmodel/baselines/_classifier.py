"""What the classifiers share: checking examples, which may be histograms or sets, and labels."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.utils import Tags
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import (
    check_consistent_length,
    check_is_fitted,
    check_non_negative,
    validate_data,
)

from partsmodel.baselines._arrays import as_sets
from partsmodel.errors import InputError

FLOATS = (np.float64, np.float32)


def take(examples: Any, rows: Sequence[int] | np.ndarray) -> Any:
    """A copy of some rows of a matrix, or of some sets of a list."""
    if isinstance(examples, np.ndarray):
        return examples[rows]
    return [examples[i].copy() for i in rows]


def best_class(classes: np.ndarray, scores: np.ndarray) -> np.ndarray:
    """The labels that a decision function stands for: (n,) for two classes, else (n, classes)."""
    return classes[(scores > 0).astype(int) if scores.ndim == 1 else scores.argmax(axis=1)]


class Classifier(ClassifierMixin, BaseEstimator):
    def _takes(self) -> str:
        """What an example is: a row of any "numbers", a row of "counts", or "sets" of vectors."""
        return "numbers"

    def _training_set(self, X: Any, y: Any, least_classes: int = 2) -> tuple[Any, np.ndarray]:
        """The examples, and each label's index in `classes_`."""
        if self._takes() == "sets":
            X, y = as_sets(X, "X"), validate_data(self, y=y)
            check_consistent_length(X, y)
        else:
            X, y = validate_data(self, X, y, dtype=FLOATS, order="C")
            self._check_sign(X)
        check_classification_targets(y)
        self.classes_, labels = np.unique(y, return_inverse=True)
        if len(self.classes_) < least_classes:
            raise InputError(f"training needs at least two classes, but there is one class: {y[0]}")
        return X, labels

    def _examples(self, X: Any) -> Any:
        check_is_fitted(self)
        if self._takes() == "sets":
            return as_sets(X, "X")
        X = validate_data(self, X, dtype=FLOATS, order="C", reset=False)
        self._check_sign(X)
        return X

    def _check_sign(self, X: np.ndarray) -> None:
        if self._takes() == "counts":
            check_non_negative(X, f"{type(self).__name__}, which compares histograms")

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.positive_only = self._takes() == "counts"
        return tags
