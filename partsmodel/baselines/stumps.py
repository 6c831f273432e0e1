"""Decision stumps, the default weak learner."""

from typing import NamedTuple

import numpy as np
from sklearn.utils import gen_batches

from partsmodel._core import stumps as _kernel
from partsmodel.baselines._arrays import padded

VALUES_AT_ONCE = 2**20


class Stump(NamedTuple):
    """`sides[1]` if the feature exceeds the threshold, else `sides[0]`: a 0 or 1 for each class."""

    feature: int
    threshold: float
    sides: np.ndarray

    def plausibilities(self, X: np.ndarray) -> np.ndarray:
        above = X[:, self.feature] > np.float64(self.threshold)
        return self.sides.take(above.view(np.uint8), axis=0)


class StumpSearch:
    """Sorts every feature once, then finds the exact best stump for any weights in one scan."""

    def __init__(self, X: np.ndarray, labels: np.ndarray, n_classes: int) -> None:
        orders, cuts, lengths = [], [], []
        for features in gen_batches(X.shape[1], max(VALUES_AT_ONCE // len(X), 1)):
            negated = np.negative(X[:, features].T, order="C")
            order = np.argsort(negated, axis=1)
            values = np.take_along_axis(negated, order, axis=1)
            kept = values[:, :-1] < values[:, -1:]
            orders.append(order[:, :-1][kept].astype(np.int32))
            cuts.append((values[:, :-1] < values[:, 1:])[kept])
            lengths.append(kept.sum(axis=1))
        self.starts = np.cumsum(np.concatenate([[0], *lengths]), dtype=np.int64)
        # One spare entry, so that the arrays are never empty.
        self.order = np.concatenate([*orders, [0]], dtype=np.int32)
        self.scanner = _kernel.Scanner(
            self.starts, self.order, np.concatenate([*cuts, [False]]).view(np.uint8)
        )
        self.X, self.labels, self.n_classes = X, labels.astype(np.int32), n_classes
        self.signs, self.one_hot = 2.0 * labels - 1, np.eye(n_classes)
        self.padded = padded(np.zeros((len(X) + 1, n_classes)), _kernel.CLASS_BLOCK)

    def least_error(self, weights: np.ndarray) -> Stump:
        """The stump with one class a side and the least weighted error."""
        if self.n_classes == 2:
            entry = self.scanner.two_classes(weights * self.signs)
        else:
            entry = self.scanner.many_classes(weights, self.labels, self.n_classes)
        feature, threshold, above = self._cut(entry)
        masses = np.bincount(above * self.n_classes + self.labels, weights, 2 * self.n_classes)
        # Rounding lets ties go to the first class, whatever the order of the sum.
        return Stump(feature, threshold, self.one_hot[masses.reshape(2, -1).round(12).argmax(1)])

    def least_pseudo_loss(self, gains: np.ndarray) -> Stump:
        """The stump h that maximises the sum of gains[i, y] h(x_i, y)."""
        totals = np.ones(len(gains)) @ gains
        rows, last = self.padded[:-1], self.padded[-1]
        rows[:, : self.n_classes], last[: self.n_classes] = gains, totals
        feature, threshold, above = self._cut(self.scanner.pseudo_loss(rows, last))
        upper = above @ gains
        return Stump(feature, threshold, (np.array([totals - upper, upper]) > 1e-12).astype(float))

    def _cut(self, entry: int) -> tuple[int, float, np.ndarray]:
        """The feature, a threshold midway between two values, and who is above it."""
        if entry < 0:
            return 0, -np.inf, np.ones(len(self.X), bool)
        feature = int(self.starts.searchsorted(entry, "right")) - 1
        column = self.X[:, feature]
        high = column[self.order[entry]]
        last = entry + 1 == self.starts[feature + 1]
        low = float(column.min() if last else column[self.order[entry + 1]])
        middle = low / 2 + float(high) / 2
        return feature, middle if middle < float(high) else low, column >= high
