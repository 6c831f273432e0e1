"""Support vector machines over kernels for histograms, signatures and sets."""

from collections.abc import Iterator, Sequence
from itertools import combinations, pairwise
from numbers import Integral
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike
from scipy import optimize, sparse
from sklearn import config_context
from sklearn.metrics.pairwise import euclidean_distances
from sklearn.svm import SVC
from sklearn.utils import compute_sample_weight, gen_batches
from sklearn.utils.validation import check_is_fitted

from partsmodel._checks import real, whole
from partsmodel._threads import ordered_map
from partsmodel.baselines._checks import TINY, one_of
from partsmodel.baselines._classifier import Classifier, best_class, take
from partsmodel.baselines.distances import chi2_distances, intersection_kernel
from partsmodel.baselines.pyramid_match import PyramidGrid, pyramid_match_kernel
from partsmodel.baselines.transport import emd_distances
from partsmodel.errors import InputError

GAUSSIANS = ("chi2", "euclidean", "emd")
KERNELS = (*GAUSSIANS, "intersection", "pyramid_match")
MOST_EXAMPLES = 30_000  # their kernel matrix takes 7 GB
PAIRS_AT_ONCE = 2**24


class _SVM(Classifier):
    """Two-class machines on one kernel matrix, and their combination."""

    C: float
    multi_class: str
    balanced: bool
    n_jobs: int | None

    def predict(self, X: Any) -> np.ndarray:
        scores = self.decision_function(X)
        return best_class(self.classes_, scores)

    def decision_function(self, X: Any) -> np.ndarray:
        """(n,) for two classes, positive for the second; else (n, classes).

        One-against-one scores are votes, plus less than a third from the margins to break ties.
        """
        margins = self._margins(self._examples(X)) + self.intercept_
        if len(self.classes_) == 2:
            return margins[:, 0]
        if self.multi_class == "ovr":
            return margins
        winner, loser = np.eye(len(self.classes_))[np.transpose(self.machines_)]
        votes = (margins > 0) @ winner + (margins <= 0) @ loser
        total = margins @ (winner - loser)
        return votes + total / (3 * (np.abs(total) + 1))

    def support_of(self, label: Any) -> np.ndarray:
        """Training indices of the support vectors of one class, heaviest first."""
        check_is_fitted(self)
        if label not in self.classes_.tolist():
            raise InputError(f"{label!r} is not among the classes {self.classes_.tolist()}")
        own = self.support_labels_ == label
        weights = abs(self.dual_coef_).sum(axis=0)[own]
        return self.support_[own][np.argsort(-weights, kind="stable")]

    def _margins(self, X: Any) -> np.ndarray:
        raise NotImplementedError

    def _prepare(self, X: Any, y: ArrayLike) -> tuple[Any, np.ndarray]:
        real(self.C, "C", TINY)
        one_of(self.multi_class, "multi_class", ("ovr", "ovo"))
        X, labels = self._training_set(X, y)
        if len(labels) > MOST_EXAMPLES:
            raise InputError(
                f"{len(labels)} examples are more than the {MOST_EXAMPLES} that fit a kernel "
                "matrix; scikit-learn's LinearSVC needs none"
            )
        count = len(self.classes_)
        # A machine is (its positive class, its negative class), with -1 for all the rest.
        if count == 2 or self.multi_class == "ovo":
            self.machines_ = [(second, first) for first, second in combinations(range(count), 2)]
        else:
            self.machines_ = [(positive, -1) for positive in range(count)]
        return X, labels

    def _solve(self, gram: np.ndarray, labels: np.ndarray) -> tuple[Any, np.ndarray]:
        """Sparse (machines, examples) signed dual variables, and the intercepts."""
        weights = compute_sample_weight("balanced" if self.balanced else None, labels)
        if not np.isfinite(gram.sum()):
            raise InputError("the kernel overflows: scale the features down")

        def solve(machine: tuple[int, int]) -> tuple[np.ndarray, np.ndarray, float]:
            rows = np.flatnonzero(np.isin(labels, machine) | (machine[1] < 0))
            block = gram if len(rows) == len(gram) else gram[np.ix_(rows, rows)]
            with config_context(assume_finite=True, skip_parameter_validation=True):
                svm = SVC(C=self.C, kernel="precomputed", random_state=0)
                svm.fit(block, labels[rows] == machine[0], weights[rows])
            return svm.dual_coef_[0], rows[svm.support_], svm.intercept_[0]

        duals, rows, intercepts = zip(*ordered_map(solve, self.machines_, self.n_jobs), strict=True)
        entries = np.concatenate(duals), np.concatenate(rows), np.cumsum([0, *map(len, rows)])
        return sparse.csr_array(entries, (len(rows), len(labels))), np.array(intercepts)

    def _train(self, gram: np.ndarray, labels: np.ndarray, scale: float = 1) -> None:
        """Train on gram / scale, overwriting it. `dual_coef_` multiplies the unscaled kernel."""
        gram /= scale
        duals, self.intercept_ = self._solve(gram, labels)
        self.support_ = np.unique(duals.indices)
        self.support_labels_ = self.classes_[labels[self.support_]]
        self.dual_coef_ = duals[:, self.support_].sorted_indices() / scale


class LinearSVM(_SVM):
    """A linear SVM, solved in the dual, which suits long histograms.

    C applies to features scaled to unit total variance, so it need not change with their units.
    `multi_class` and `balanced` are as in `KernelSVM`. The model is `coef_` and `intercept_`.
    """

    def __init__(
        self,
        *,
        C: float = 3.0,
        multi_class: str = "ovr",
        balanced: bool = False,
        n_jobs: int | None = None,
    ) -> None:
        self.C = C
        self.multi_class = multi_class
        self.balanced = balanced
        self.n_jobs = n_jobs

    def fit(self, X: ArrayLike, y: ArrayLike) -> Self:
        rows, labels = self._prepare(X, y)
        centre = rows.mean(axis=0, dtype=float)
        rows = rows - centre
        gram = rows @ rows.T
        self._train(gram, labels, gram.diagonal().mean() or 1)
        self.coef_ = self.dual_coef_ @ rows[self.support_]
        self.intercept_ -= self.coef_ @ centre
        return self

    def _margins(self, X: np.ndarray) -> np.ndarray:
        return X @ self.coef_.T


class KernelSVM(_SVM):
    """An SVM with one of the kernels of bag-of-features classification.

    Parameters
    ----------
    kernel : "chi2", "euclidean" and "emd" are the generalised Gaussian
        exp(-gamma sum_c w_c D_c / A_c), where D_c is channel c's chi-square, squared Euclidean or
        Earth Mover's distance and A_c its mean over training pairs. "intersection" is the sum of
        min(x, y). "emd" takes signatures, and "pyramid_match" sets of vectors.
    channels : for "chi2" and "euclidean", how many equal runs of columns, or the width of each.
    channel_weights : None for equal weights, a list, or "learn" for multiple kernel learning.
    multi_class : "ovr" (one against the rest) or "ovo" (one against one).
    balanced : weight each class inversely to its size.
    ground : (bins, bins) costs, with which "emd" takes histograms.
    grid : the `PyramidGrid` of "pyramid_match". By default, one that covers the training sets.

    Attributes
    ----------
    support_ : the training index of each of `support_vectors_`. See also `support_of`.
    dual_coef_, intercept_ : sparse (machines, support vectors), and (machines,).
    mean_distances_, channel_weights_ : A and w, for the Gaussian kernels.
    """

    def __init__(
        self,
        kernel: str = "chi2",
        *,
        C: float = 10.0,
        gamma: float = 1.0,
        channels: int | Sequence[int] = 1,
        channel_weights: str | Sequence[float] | None = None,
        multi_class: str = "ovr",
        balanced: bool = False,
        ground: ArrayLike | None = None,
        grid: PyramidGrid | None = None,
        n_jobs: int | None = None,
    ) -> None:
        self.kernel = kernel
        self.C = C
        self.gamma = gamma
        self.channels = channels
        self.channel_weights = channel_weights
        self.multi_class = multi_class
        self.balanced = balanced
        self.ground = ground
        self.grid = grid
        self.n_jobs = n_jobs

    def fit(self, X: Any, y: ArrayLike) -> Self:
        one_of(self.kernel, "kernel", KERNELS)
        real(self.gamma, "gamma", TINY)
        X, labels = self._prepare(X, y)
        if self.kernel in GAUSSIANS:
            self._train(self._fit_gaussian(X, labels), labels)
        else:
            if self.kernel == "pyramid_match":
                self.grid_ = self.grid or PyramidGrid.covering(X)
            gram = self._kernel(X, X)
            self._train(gram, labels, gram.diagonal().mean() or 1)
        self.support_vectors_ = take(X, self.support_)
        return self

    def kernel_matrix(self, X: Any, Y: Any = None) -> np.ndarray:
        """The fitted kernel between examples."""
        X = self._examples(X)
        return self._kernel(X, X if Y is None else self._examples(Y))

    def _takes(self) -> str:
        if self.kernel == "pyramid_match" or (self.kernel == "emd" and self.ground is None):
            return "sets"
        return "numbers" if self.kernel == "euclidean" else "counts"

    def _margins(self, X: Any) -> np.ndarray:
        batches = gen_batches(len(X), max(PAIRS_AT_ONCE // len(self.support_), 1))
        blocks = (self._kernel(X[rows], self.support_vectors_) for rows in batches)
        return np.concatenate([block @ self.dual_coef_.T for block in blocks])

    def _kernel(self, x: Any, y: Any) -> np.ndarray:
        if self.kernel == "intersection":
            return intersection_kernel(x, y, n_jobs=self.n_jobs).astype(float, copy=False)
        if self.kernel == "pyramid_match":
            return pyramid_match_kernel(x, y, grid=self.grid_, n_jobs=self.n_jobs)
        return self._gaussian(list(self._distances(x, y)), self.channel_weights_)

    def _gaussian(self, distances: list[np.ndarray], weights: np.ndarray) -> np.ndarray:
        exponent = np.zeros(distances[0].shape)
        for channel, rate in zip(distances, weights / self.mean_distances_, strict=True):
            exponent -= float(self.gamma * rate) * channel
        return np.exp(exponent, out=exponent)

    def _distances(self, x: Any, y: Any) -> Iterator[np.ndarray]:
        """One matrix a channel."""
        if self.kernel == "emd":
            yield emd_distances(x, y, ground=self.ground)
            return
        for first, stop in pairwise(self._channel_edges()):
            a = x[:, first:stop]
            b = a if y is x else y[:, first:stop]
            if self.kernel == "chi2":
                yield chi2_distances(a, b, n_jobs=self.n_jobs)
            else:
                yield euclidean_distances(a, b, squared=True)

    def _channel_edges(self) -> np.ndarray:
        columns, widths = self.n_features_in_, np.ravel(self.channels).tolist()
        for width in widths:
            whole(width, "channels", 1, columns)
        if isinstance(self.channels, Integral):
            widths = [columns // widths[0]] * widths[0]
        if sum(widths) != columns:
            raise InputError(f"channels={self.channels!r} does not divide up {columns} columns")
        return np.cumsum([0, *widths])

    def _fit_gaussian(self, X: Any, labels: np.ndarray) -> np.ndarray:
        """Set the channels' scales and weights; return the training kernel."""
        count = 1 if self.kernel == "emd" else len(self._channel_edges()) - 1
        weights, given = np.full(count, 1 / count), self.channel_weights
        if isinstance(given, str):
            one_of(given, "channel_weights", ("learn",))
        elif given is not None:
            if np.shape(given) != (count,):
                raise InputError(f"channel_weights must be {count} numbers, not {given!r}")
            for weight in given:
                real(weight, "a channel's weight")
            weights = np.array(given, float)
        distances, pairs = list(self._distances(X, X)), len(labels) * (len(labels) - 1)
        self.mean_distances_ = np.array([d.sum(dtype=float) / pairs or 1 for d in distances])
        if isinstance(given, str) and count > 1:
            weights = self._learn_weights(distances, labels, weights)
        self.channel_weights_ = weights
        return self._gaussian(distances, weights)

    def _learn_weights(
        self, distances: list[np.ndarray], labels: np.ndarray, start: np.ndarray
    ) -> np.ndarray:
        """Minimise the machines' summed objective J over weights that sum to 1.

        With signed duals a, J = sum |a| - a' K a / 2. As a is optimal, only K's change counts:
        dJ / dw_c = gamma a' (K * D_c) a / (2 A_c). The logarithm of J has no units to tune for.
        """

        def objective(weights: np.ndarray) -> tuple[float, np.ndarray]:
            gram = self._gaussian(distances, weights)
            duals, _ = self._solve(gram, labels)
            gram *= (duals.T @ duals).toarray()
            value = abs(duals).sum() - gram.sum() / 2
            slopes = np.array([np.einsum("ij,ij", gram, channel) for channel in distances])
            return np.log(value), self.gamma * slopes / (2 * self.mean_distances_ * value)

        best = optimize.minimize(
            objective,
            start,
            jac=True,
            method="SLSQP",
            bounds=[(0, 1)] * len(start),
            constraints=optimize.LinearConstraint(np.ones(len(start)), 1, 1),
            options={"maxiter": 20, "ftol": 1e-4},
        )
        return np.maximum(best.x, 0)
