"""AdaBoost after Freund and Schapire: the binary form, M1 and M2."""

import math
import warnings
from collections import deque
from collections.abc import Iterator
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike
from scipy.special import softmax
from sklearn.base import clone
from sklearn.model_selection import train_test_split
from sklearn.utils import check_random_state
from sklearn.utils.validation import check_consistent_length, column_or_1d, has_fit_parameter

from partsmodel._checks import real, whole
from partsmodel.baselines._checks import one_of
from partsmodel.baselines._classifier import Classifier, best_class
from partsmodel.baselines.stumps import Stump, StumpSearch
from partsmodel.errors import InputError

ALGORITHMS = ("auto", "binary", "M1", "M2")
CHANCE = 0.5 - 1e-12


def _starting_weights(sample_weight: ArrayLike | None, count: int) -> np.ndarray:
    weights = np.ones(count) if sample_weight is None else np.asarray(sample_weight, float)
    if weights.shape != (count,):
        raise InputError(f"sample_weight must be shaped ({count},), not {weights.shape}")
    if not (np.isfinite(weights).all() and weights.min() >= 0 and weights.any()):
        raise InputError("sample weights must be finite, not negative, and not all zero")
    return weights / weights.max()


class AdaBoost(Classifier):
    """A vote of weak hypotheses, each weighted by log(1 / beta), with beta = error / (1 - error).

    Parameters
    ----------
    estimator : the weak learner: any classifier whose `fit` takes `sample_weight`. None means
        built-in stumps, which minimise the round's error or pseudo-loss exactly.
    n_estimators : the most rounds.
    algorithm : "binary" takes hypotheses in [0, 1], from `predict_proba` if there is one. "M1"
        takes labels, and needs errors under 1/2 however many classes there are. "M2" takes a
        plausibility for each class, and its pseudo-loss. "auto" is "binary" or, past two, "M2".
    validation_fraction : hold out this share of each class, and keep the number of rounds that does
        best on it. `fit` can be given the held-out data instead.

    Attributes
    ----------
    estimators_, estimator_weights_, estimator_errors_ : one entry a kept round.
    validation_errors_ : the held-out error after each round that was run.

    A perfect hypothesis ends boosting and outvotes all before it. One no better than chance ends
    it too and is dropped, unless it is the first: that is kept, with a warning.
    """

    def __init__(
        self,
        estimator: Any = None,
        *,
        n_estimators: int = 100,
        algorithm: str = "auto",
        validation_fraction: float | None = None,
        random_state: Any = 0,
    ) -> None:
        self.estimator = estimator
        self.n_estimators = n_estimators
        self.algorithm = algorithm
        self.validation_fraction = validation_fraction
        self.random_state = random_state

    def fit(
        self,
        X: ArrayLike,
        y: ArrayLike,
        sample_weight: ArrayLike | None = None,
        *,
        X_val: ArrayLike | None = None,
        y_val: ArrayLike | None = None,
    ) -> Self:
        """`sample_weight` is the first round's distribution. `X_val`, `y_val` choose the rounds."""
        whole(self.n_estimators, "n_estimators", 1)
        one_of(self.algorithm, "algorithm", ALGORITHMS)
        if self.estimator is not None and not has_fit_parameter(self.estimator, "sample_weight"):
            raise InputError(f"{type(self.estimator).__name__}.fit does not take sample_weight")
        if (X_val is None) != (y_val is None):
            raise InputError("X_val and y_val must be given together")
        rows, labels = self._training_set(X, y)
        weights = _starting_weights(sample_weight, len(labels))
        two = len(self.classes_) == 2
        self.algorithm_ = ("M2", "binary")[two] if self.algorithm == "auto" else self.algorithm
        if self.algorithm_ == "binary" and not two:
            raise InputError(f"the binary form takes 2 classes, not {len(self.classes_)}: use M2")
        random, used = check_random_state(self.random_state), np.flatnonzero(weights)
        held_out: tuple[np.ndarray, np.ndarray, np.ndarray | None] | None = None
        if X_val is not None:
            check_consistent_length(X_val, y_val)
            held_out = self._examples(X_val), column_or_1d(y_val), None
        elif self.validation_fraction is not None:
            real(self.validation_fraction, "validation_fraction", 0.001, 0.999)
            used, held = train_test_split(
                used, test_size=self.validation_fraction, stratify=labels[used], random_state=random
            )
            held_out = rows[held], self.classes_[labels[held]], weights[held]
        if len(used) < len(labels):
            rows, labels, weights = rows[used], labels[used], weights[used]
        self._boost(rows, labels, weights, random)
        self.validation_errors_ = np.empty(0)
        if held_out is not None:
            self._choose_rounds(*held_out)
        return self

    def decision_function(self, X: ArrayLike) -> np.ndarray:
        """Each class's weighted mean plausibility; for two, the second's less the first's."""
        return self._scores(deque(self._votes(self._examples(X)), maxlen=1)[0])

    def predict(self, X: ArrayLike) -> np.ndarray:
        scores = self.decision_function(X)
        return best_class(self.classes_, scores)

    def predict_proba(self, X: ArrayLike) -> np.ndarray:
        """The softmax of the summed votes: boosting's logistic estimate, which is overconfident."""
        votes, _ = deque(self._votes(self._examples(X)), maxlen=1)[0]
        return softmax(votes, axis=1)

    def staged_decision_function(self, X: ArrayLike) -> Iterator[np.ndarray]:
        """`decision_function` after each round."""
        return map(self._scores, self._votes(self._examples(X)))

    def staged_predict(self, X: ArrayLike) -> Iterator[np.ndarray]:
        """`predict` after each round."""
        return (best_class(self.classes_, scores) for scores in self.staged_decision_function(X))

    def _boost(
        self, X: np.ndarray, labels: np.ndarray, weights: np.ndarray, random: np.random.RandomState
    ) -> None:
        count, pseudo = len(self.classes_), self.algorithm_ == "M2"
        search = StumpSearch(X, labels, count) if self.estimator is None else None
        truth = np.arange(len(X)) * count + labels  # into a flat (examples, classes) array
        if pseudo:  # one weight for each wrong label of each example
            weights = np.repeat(weights[:, None], count, axis=1)
            weights.put(truth, 0)
        self.estimators_: list[Any] = []
        votes: list[float] = []
        errors = []
        for _ in range(self.n_estimators):
            weights *= 1 / weights.sum()
            by_example = weights @ np.ones(count) if pseudo else weights
            if search is None:
                hypothesis = self._weak_learner(random).fit(
                    X, labels, sample_weight=by_example * len(X)
                )
            elif pseudo:
                gains = -weights
                gains.put(truth, by_example)
                hypothesis = search.least_pseudo_loss(gains)
            else:
                hypothesis = search.least_error(weights)
            h = self._plausibilities(hypothesis, X)
            # The loss is 1 - h(x, truth) for the binary form and M1,
            # and (1 - h(x, truth) + h(x, y)) / 2 for each wrong label y in M2.
            loss, share = 1 - h.take(truth), 1.0
            if pseudo:
                loss, share = np.add(h, loss.repeat(count).reshape(h.shape), out=h), 0.5
            error = share * float(np.vdot(weights, loss))
            if error >= CHANCE and votes:
                break
            self.estimators_.append(hypothesis)
            errors.append(error)
            if error >= CHANCE:
                message = f"the first hypothesis has an error of {error:.2f}, so boosting stopped"
                advice = "; M2 asks less of it" * (self.algorithm_ == "M1" and count > 2)
                warnings.warn(message + advice, stacklevel=3)
            if not 1e-300 < error < CHANCE:
                votes.append(sum(votes) + 1.0)
                break
            votes.append(math.log((1 - error) / error))
            loss *= share * votes[-1]
            weights *= np.exp(loss, out=loss)  # in proportion to beta ^ (1 - loss)
        self.estimator_weights_, self.estimator_errors_ = np.array(votes), np.array(errors)

    def _weak_learner(self, random: np.random.RandomState) -> Any:
        learner = clone(self.estimator)
        seeds = [name for name in learner.get_params() if name.split("__")[-1] == "random_state"]
        return learner.set_params(**{name: random.randint(2**31 - 1) for name in seeds})

    def _plausibilities(self, hypothesis: Any, X: np.ndarray) -> np.ndarray:
        """h(x, y) in [0, 1], as (examples, classes)."""
        if isinstance(hypothesis, Stump):
            return hypothesis.plausibilities(X)
        h = np.zeros((len(X), len(self.classes_)))
        if self.algorithm_ != "M1" and hasattr(hypothesis, "predict_proba"):
            h[:, hypothesis.classes_] = hypothesis.predict_proba(X)
        else:
            h[np.arange(len(X)), hypothesis.predict(X)] = 1
        return h

    def _votes(self, X: np.ndarray) -> Iterator[tuple[np.ndarray, float]]:
        """After each round, the summed votes (updated in place) and the summed weight."""
        votes, total = np.zeros((len(X), len(self.classes_))), 0.0
        for hypothesis, weight in zip(self.estimators_, self.estimator_weights_, strict=True):
            votes += weight * self._plausibilities(hypothesis, X)
            total += weight
            yield votes, total

    def _scores(self, stage: tuple[np.ndarray, float]) -> np.ndarray:
        votes, total = stage
        return (votes[:, 1] - votes[:, 0] if len(self.classes_) == 2 else votes) / total

    def _choose_rounds(self, X: np.ndarray, y: np.ndarray, weights: np.ndarray | None) -> None:
        stages = (best_class(self.classes_, self._scores(stage)) for stage in self._votes(X))
        self.validation_errors_ = np.array([np.average(p != y, weights=weights) for p in stages])
        kept = self.validation_errors_.argmin() + 1
        self.estimators_ = self.estimators_[:kept]
        self.estimator_weights_ = self.estimator_weights_[:kept]
        self.estimator_errors_ = self.estimator_errors_[:kept]
