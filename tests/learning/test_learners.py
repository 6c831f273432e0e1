import pickle
import subprocess
import sys
import warnings

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.base import clone
from sklearn.exceptions import ConvergenceWarning, NotFittedError

from partsmodel import InputError
from partsmodel.inference import PairFeatures
from partsmodel.learning import (
    ISVM1,
    ISVM2,
    Candidates,
    CompactQP,
    DetectionProblem,
    DualDecomposition,
    RankingProblem,
)
from partsmodel.learning.compact_form import CompactForm
from tests import naive

pytestmark = pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
every_learner = pytest.mark.parametrize("kind", [DualDecomposition, ISVM1, ISVM2, CompactQP])


@pytest.fixture(scope="module")
def twin():
    return naive.random_twin(5, "both", n=15)


@every_learner
@pytest.mark.parametrize("limit", [{"max_sweeps": 1}, {"time_limit": 0}], ids=str)
def test_stopping_early_is_not_convergence(kind, limit, twin):
    with pytest.warns(ConvergenceWarning, match="short of tol"):
        learner = kind(tol=1e-9, **limit).fit(twin.problem)
    assert not learner.converged_ and learner.stop_reason_ in limit and learner.gap_ > 1e-9
    true = twin.objective(learner.coef_, learner.intercept_, 1)
    assert learner.objective_ == pytest.approx(true, rel=1e-5)


@every_learner
def test_reports_and_scikit_learn_conventions(kind, twin):
    learner, seen = kind(C=0.1, tol=0.02), []
    parameters = learner.get_params()
    assert learner.fit(twin.problem, seen.append) is learner
    assert learner.get_params() == clone(learner).get_params() == parameters
    assert not hasattr(clone(learner), "coef_")
    times, sweeps, objectives, bounds = zip(*learner.history_, strict=True)
    assert list(times) == sorted(times) and times[-1] <= learner.fit_time_
    assert sweeps[-1] == learner.n_sweeps_ == seen[-1].sweep
    assert list(objectives) == sorted(objectives, reverse=True) and list(bounds) == sorted(bounds)
    assert (objectives[-1], bounds[-1]) == (learner.objective_, learner.lower_bound_)

    # A second fit would differ if the first had changed the problem, or left anything behind.
    first, scenes = learner.coef_, [example.scene for example in twin.problem.examples]
    assert_array_equal(learner.fit(twin.problem).coef_, first)
    assert_array_equal(pickle.loads(pickle.dumps(learner)).predict(scenes), learner.predict(scenes))


@pytest.mark.parametrize(
    "learner", [DualDecomposition(), ISVM1(), ISVM2(), ISVM2(batch_size=2)], ids=str
)
def test_threads_do_not_change_the_weights(learner, twin):
    fits = [clone(learner).set_params(max_sweeps=5, n_jobs=n).fit(twin.problem) for n in (1, 3)]
    assert_array_equal(fits[0].coef_, fits[1].coef_)
    assert fits[0].lower_bound_ == fits[1].lower_bound_


def test_isvm1_notices_a_cycle_and_keeps_its_best_weights():
    """Pushing either wrong label down lifts the other."""
    scene = Candidates([[[0, 0], [-1, 2], [-1, -2]]])
    learner = ISVM1(C=10).fit(RankingProblem([(scene, [0], [[0, 1, 1]])]))
    assert learner.stop_reason_ == "cycle" and not learner.converged_ and learner.n_sweeps_ < 10
    assert learner.objective_ == 10 and not learner.coef_.any()


def test_predictions_are_the_best_poses():
    rng = np.random.default_rng(0)
    examples = [naive.random_example(rng, [2, 3, 4], [(1, 0), (1, 2)]) for _ in range(9)]
    learner = DualDecomposition(tol=0.1).fit(naive.twin_of(rng, examples, "both").problem)
    scenes = [example.scene for example in examples]
    scores = [example.features @ learner.coef_ + learner.intercept_ for example in examples]
    best = [example.poses[s.argmax()] for example, s in zip(examples, scores, strict=True)]
    assert_array_equal(learner.predict(scenes), best)
    assert_array_equal(learner.predict(scenes[3]), best[3])
    assert_allclose(learner.decision_function(iter(scenes)), list(map(max, scores)), atol=1e-5)
    assert learner.decision_function(scenes[3]) == pytest.approx(scores[3].max(), abs=1e-5)
    assert learner.predict([]).shape == (0, 3)
    with pytest.raises(InputError, match="example 1 differs"):
        learner.predict([scenes[0], ONE])
    for wrong in None, np.zeros((2, 2)):
        with pytest.raises(InputError, match="must be Candidates"):
            learner.predict(wrong)
    with pytest.raises(NotFittedError):
        clone(learner).predict(scenes)


def ranking(features, edges=None):
    losses = [np.arange(len(x)) > 0 for x in features]
    return RankingProblem([(Candidates(features, edges), [0] * len(features), losses)])


@every_learner
@pytest.mark.parametrize("features", [[[[1.0]]], [np.zeros((3, 2))], [np.zeros((3, 0))] * 2])
def test_nothing_to_learn(kind, features):
    learner = kind().fit(ranking(features))
    assert learner.converged_ and abs(learner.coef_).sum() < 1e-6
    assert learner.objective_ == pytest.approx(sum(len(x) > 1 for x in features))


@every_learner
@pytest.mark.parametrize("scale", [1e-30, 1e15, 1e29])
def test_extreme_features_give_true_bounds_or_an_error(kind, scale):
    x = np.random.default_rng(0).normal(size=(2, 4, 3)) * scale
    try:
        with warnings.catch_warnings(action="ignore"):
            learner = kind(max_sweeps=3).fit(ranking(x, {(0, 1): [[0, 0]]}))
    except InputError as error:
        assert "scale the features" in str(error)
    else:
        assert np.isfinite(learner.coef_).all() and learner.lower_bound_ <= learner.objective_


def test_the_potts_form_is_linear_in_labels_and_pairs():
    same = np.arange(300).repeat(2).reshape(-1, 2)
    assert len(CompactForm(ranking([np.ones((300, 1))] * 2, {(0, 1): same})).constants) == 1801


ALL = np.argwhere(np.ones((300, 300)))


@pytest.mark.parametrize(
    ("problem", "limit"),
    [
        (lambda: ranking([np.ones((2, 1001))]), "1,000 weights"),
        (lambda: ranking([np.ones((300, 1))] * 3, {(0, 1): ALL, (1, 2): ALL}), "100,000 constr"),
        (lambda: ranking([np.ones((301, 1))]), "300 labels"),
        (lambda: ranking([np.ones((300, 1))] * 334), "100,000 constraints"),
        (
            lambda: ranking(
                [np.ones((300, 1))] * 2, {(0, 1): PairFeatures(np.ones((300, 300, 12)))}
            ),
            "1,000,000 non-zero features",
        ),
    ],
)
def test_compact_qp_refuses_large_problems(problem, limit):
    with pytest.raises(InputError, match=limit):
        CompactQP().fit(problem())


def test_cvxpy_is_imported_only_when_used():
    code = "import sys, partsmodel.learning; sys.exit('cvxpy' in sys.modules)"
    subprocess.run([sys.executable, "-c", code], check=True)


X = np.eye(2)
ONE, TWO = Candidates([X]), Candidates([X, X], {(0, 1): [[0, 0]]})


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: Candidates([]), "at least one part"),
        (lambda: Candidates(3), "must be a list"),
        (lambda: Candidates(X), "part 0 must be an array"),
        (lambda: Candidates([X, X[:0]]), "part 1 has no candidates"),
        (lambda: Candidates([X * np.nan]), "NaN"),
        (lambda: Candidates([X, X], [(0, 1)]), "must be a dict"),
        (lambda: Candidates([X, X], X), "must be a dict"),
        (lambda: Candidates([X, X], {(0, 1): [[0, 2]]}), r"edge \(0, 1\).*label 2"),
        (lambda: Candidates([X, X], {(0, 1): X}), "integers"),
        (lambda: RankingProblem([]), "at least one example"),
        (lambda: RankingProblem(ONE), "must be a list"),
        (lambda: RankingProblem([(ONE, [0])]), "candidates, labels, losses"),
        (lambda: RankingProblem([(X, [0], [[0, 1]])]), "must be Candidates"),
        (lambda: RankingProblem([(ONE, [2], [[0, 1]])]), "label 2"),
        (lambda: RankingProblem([(ONE, [-1], [[0, 1]])]), "label -1"),
        (lambda: RankingProblem([(ONE, [0.5], [[0, 1]])]), "integer label"),
        (lambda: RankingProblem([(ONE, [0], [[0, 1, 2]])]), "lengths"),
        (lambda: RankingProblem([(ONE, [0], 1)]), "must be a list"),
        (lambda: RankingProblem([(ONE, [0], [[0, np.inf]])]), "NaN"),
        (lambda: DetectionProblem([(ONE, [0])], []), "both positives and negatives"),
        (lambda: DetectionProblem([], [ONE]), "both positives and negatives"),
        (lambda: DetectionProblem([(ONE, [0])], [TWO]), "differs from the first"),
        (lambda: DetectionProblem([(ONE, [0])], [(ONE, [[0, 0.5]])]), "booleans"),
        (lambda: DualDecomposition().fit([ONE]), "takes a DetectionProblem"),
        (lambda: DualDecomposition().fit(ranking([X]), [0]), "callback"),
        (lambda: DualDecomposition(master="other").fit(ranking([X])), "master"),
        (lambda: DualDecomposition(n_jobs=0).fit(ranking([X])), "n_jobs"),
        (lambda: ISVM2(batch_size=0).fit(ranking([X])), "batch_size"),
    ],
)
def test_mistakes_are_named(call, message):
    with pytest.raises(InputError, match=message):
        call()


@every_learner
@pytest.mark.parametrize(
    "bad", [{"C": 0}, {"C": "1"}, {"tol": np.nan}, {"max_sweeps": 0}, {"time_limit": -1}]
)
def test_bad_settings_are_named(kind, bad):
    with pytest.raises(InputError, match=next(iter(bad))):
        kind(**bad).fit(ranking([X]))
