import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn.datasets import load_iris, make_classification
from sklearn.model_selection import StratifiedKFold, cross_val_score
from sklearn.naive_bayes import GaussianNB
from sklearn.neighbors import KNeighborsClassifier
from sklearn.tree import DecisionTreeClassifier

from partsmodel.baselines import AdaBoost
from partsmodel.baselines.stumps import StumpSearch
from partsmodel.errors import InputError

IRIS, SPECIES = load_iris(return_X_y=True)
X, Y = make_classification(400, 8, flip_y=0.3, random_state=1)


@given(st.integers(1, 40), st.sampled_from([2, 3, 9, 40]), st.sampled_from([1, 3, 99]), st.data())
def test_stumps_match_an_exhaustive_search(n, classes, values, data):
    random = np.random.default_rng(data.draw(st.integers(0, 99)))
    rows = random.integers(0, values, (n, 4)).astype(data.draw(st.sampled_from(["f4", "f8"])))
    labels, weights = random.integers(0, classes, n), random.dirichlet(np.ones(n))
    search, masses = StumpSearch(rows, labels, classes), np.eye(classes)[labels] * weights[:, None]
    cuts = [column > value for column in rows.T for value in column]
    best = max(masses[cut].sum(0).max() + masses[~cut].sum(0).max() for cut in cuts)
    assert np.vdot(search.least_error(weights).plausibilities(rows), masses) == pytest.approx(best)
    gains = random.normal(size=(n, classes)) / (n * classes)
    best = max(gains[cut].sum(0).clip(0).sum() + gains[~cut].sum(0).clip(0).sum() for cut in cuts)
    found = np.vdot(search.least_pseudo_loss(gains).plausibilities(rows), gains)
    assert found == pytest.approx(best, abs=1e-5)


@pytest.mark.parametrize("kind", [np.float32, np.float64])
def test_neighbouring_floats_are_told_apart(kind):
    low = np.nextafter(kind(1), kind(2))
    rows = np.array([[low], [np.nextafter(low, kind(2))]])
    assert AdaBoost().fit(rows, [0, 1]).predict(rows).tolist() == [0, 1]


def replay(model, rows, labels, start):
    """The paper's errors and final votes, given the model's own hypotheses."""
    right = np.eye(len(model.classes_), dtype=bool)[labels]
    w = start[:, None] * ~right if model.algorithm_ == "M2" else start
    errors, votes = [], 0
    for hypothesis in model.estimators_:
        if model.estimator is None:
            h = hypothesis.plausibilities(rows)
        elif model.algorithm_ == "M1":
            h = np.eye(right.shape[1])[hypothesis.predict(rows)]
        else:
            h = hypothesis.predict_proba(rows)
        if model.algorithm_ == "M2":
            loss = (1 - h[right][:, None] + h) / 2
        else:
            loss = np.abs(h[:, 1] - labels) if model.algorithm_ == "binary" else 1 - h[right]
        errors.append((w * loss).sum() / w.sum())
        beta = errors[-1] / (1 - errors[-1])
        w, votes = w * beta ** (1 - loss), votes + np.log(1 / beta) * h
    return np.array(errors), votes


@pytest.mark.parametrize("learner", [None, GaussianNB(), DecisionTreeClassifier(max_depth=2)])
@pytest.mark.parametrize("algorithm", ["binary", "M1", "M2"])
def test_rounds_follow_the_paper_and_its_bound(algorithm, learner):
    rows, labels = (X, Y) if algorithm == "binary" else (IRIS, SPECIES)
    start = np.random.default_rng(0).uniform(0.5, 2, len(rows))
    model = AdaBoost(learner, n_estimators=12, algorithm=algorithm).fit(rows, labels, start)
    errors, votes = replay(model, rows, labels, start)
    assert len(errors) > 3
    np.testing.assert_allclose(model.estimator_errors_, errors)
    np.testing.assert_array_equal(model.predict(rows), votes.argmax(axis=1))
    bounds = np.cumprod(2 * np.sqrt(errors * (1 - errors))) * (2 if algorithm == "M2" else 1)
    staged = [np.average(p != labels, weights=start) for p in model.staged_predict(rows)]
    assert (staged <= bounds).all()


def test_a_stage_is_a_shorter_run():
    stages = list(AdaBoost(n_estimators=9).fit(IRIS, SPECIES).staged_decision_function(IRIS))
    shorter = AdaBoost(n_estimators=4).fit(IRIS, SPECIES)
    np.testing.assert_array_equal(stages[3], shorter.decision_function(IRIS))


@pytest.mark.parametrize("algorithm", ["M1", "M2"])
def test_iris_is_near_the_published_error(algorithm):
    folds = StratifiedKFold(10, shuffle=True, random_state=0)
    assert cross_val_score(AdaBoost(algorithm=algorithm), IRIS, SPECIES, cv=folds).mean() > 0.93


def test_held_out_data_chooses_the_rounds():
    full = AdaBoost().fit(X[:200], Y[:200])
    errors = [np.mean(p != Y[200:]) for p in full.staged_predict(X[200:])]
    chosen = AdaBoost().fit(X[:200], Y[:200], X_val=X[200:], y_val=Y[200:])
    assert len(chosen.estimators_) == np.argmin(errors) + 1 < 100
    assert chosen.score(X[200:], Y[200:]) == pytest.approx(1 - min(errors))
    split = AdaBoost(validation_fraction=0.3).fit(X, Y)
    assert len(split.estimators_) == split.validation_errors_.argmin() + 1


@pytest.mark.parametrize("algorithm", ["binary", "M1", "M2"])
def test_perfect_and_useless_learners(algorithm):
    perfect = AdaBoost(algorithm=algorithm).fit([[0], [1], [2]], ["a", "a", "b"])
    assert perfect.estimator_errors_.tolist() == [0]
    assert perfect.predict([[1.4], [1.6]]).tolist() == ["a", "b"]
    xor = [[0, 0], [0, 1], [1, 0], [1, 1]]
    with pytest.warns(UserWarning, match="error of 0.50"):
        useless = AdaBoost(algorithm=algorithm).fit(xor, [0, 1, 1, 0])
    np.testing.assert_allclose(useless.predict_proba(xor).sum(axis=1), 1)


def test_a_late_perfect_hypothesis_decides_alone():
    model = AdaBoost(DecisionTreeClassifier(max_depth=4), algorithm="M1").fit(IRIS, SPECIES)
    assert len(model.estimators_) > 1
    assert model.estimator_errors_[-1] == 0
    anywhere = np.random.default_rng(0).uniform(0, 8, (200, 4))
    np.testing.assert_array_equal(model.predict(anywhere), model.estimators_[-1].predict(anywhere))


def test_a_long_run_stays_finite():
    model = AdaBoost(n_estimators=3000).fit(IRIS, SPECIES)
    assert np.isfinite(model.decision_function(IRIS)).all()
    assert model.score(IRIS, SPECIES) == 1


@pytest.mark.parametrize(
    ("settings", "arguments", "message"),
    [
        ({"algorithm": "binary"}, {}, "2 classes"),
        ({"estimator": KNeighborsClassifier()}, {}, "sample_weight"),
        ({}, {"sample_weight": -np.ones(150)}, "negative"),
        ({}, {"X_val": IRIS}, "together"),
    ],
)
def test_mistakes(settings, arguments, message):
    with pytest.raises(InputError, match=message):
        AdaBoost(**settings).fit(IRIS, SPECIES, **arguments)
