"""Every learner against all poses enumerated and solved by cvxpy."""

from functools import cache

import numpy as np
import pytest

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

LEARNERS = {
    "dual": lambda C: DualDecomposition(C, n_jobs=1),
    "isvm2": lambda C: ISVM2(C, n_jobs=1),
    "isvm2-batches": lambda C: ISVM2(C, batch_size=2, n_jobs=1),
    "compact": CompactQP,
}
CASES = {
    "chain": {"shape": "chain", "n_parts": 4},
    "star": {"shape": "star", "n_parts": 4},
    "forest": {"shape": "forest", "n_parts": 4},
    "single": {"n_parts": 1},
    "empty": {"density": 0},
    "full": {"density": 1},
    "occlusion": {"occlusion": True, "n": 6},
    "features": {"term": "features"},
    "spring": {"term": "spring"},
    "box": {"term": "box"},
    "grid": None,
}
OBJECTIVES = ["ranking", "detection", "both"]
short = pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")


@cache
def solved(case, objective):
    seed = 3 * list(CASES).index(case) + OBJECTIVES.index(objective)
    options, C = CASES[case], [0.05, 0.3, 1, 4][seed % 4]
    twin = (
        naive.random_twin(seed, objective, **options)
        if options
        else naive.grid_twin(seed, objective)
    )
    return twin, C, twin.optimum(C)[0]


def check_bounds(learner, twin, optimum):
    true = twin.objective(learner.coef_, learner.intercept_, learner.C)
    assert learner.objective_ == pytest.approx(true, rel=2e-5)
    assert (learner.coef_[twin.problem.nonnegative] >= 0).all()
    for record in learner.history_:
        assert record.lower_bound <= optimum * (1 + 1e-7) + 1e-8
        assert record.objective >= optimum * (1 - 1e-5)


def check_optimum(learner, twin, optimum):
    check_bounds(learner.fit(twin.problem), twin, optimum)
    assert learner.converged_ and learner.stop_reason_ == "converged"
    assert learner.objective_ == pytest.approx(optimum, rel=1.01e-3)


@pytest.mark.parametrize("name", LEARNERS)
@pytest.mark.parametrize("objective", OBJECTIVES)
@pytest.mark.parametrize("case", CASES)
def test_reaches_the_optimum(case, objective, name):
    twin, C, optimum = solved(case, objective)
    check_optimum(LEARNERS[name](C), twin, optimum)


@pytest.mark.parametrize("name", LEARNERS)
def test_a_potts_weight_stops_at_zero(name):
    """No true pair is valid, so a free weight would be negative."""
    rng, twin, ranked = np.random.default_rng(0), naive.Twin(None, [], [], []), []
    for _ in range(9):
        example = naive.random_example(rng, [3, 3], [(0, 1)], density=0.5)
        best = example.features[:, -1].argmin()
        truth = example.poses[best]
        losses = [np.arange(h) != t for h, t in zip(example.scene.sizes, truth, strict=True)]
        ranked.append((example.scene, truth, losses))
        wrong = (example.poses != truth).sum(axis=1)
        twin.rankings.append((example.features - example.features[best], wrong))
    twin.problem, learner = RankingProblem(ranked), LEARNERS[name](1)
    optimum, w = twin.optimum(1)
    check_optimum(learner, twin, optimum)
    assert abs(w[-1]) < 1e-6 and learner.coef_[-1] < 1e-3


@pytest.mark.parametrize("name", LEARNERS)
@pytest.mark.parametrize("masked", [0.5, 1])
def test_a_scene_may_be_a_negative_with_and_without_a_mask(name, masked):
    rng, twin = np.random.default_rng(1), naive.Twin(None, [], [], [])
    positives, negatives = [], []
    for _ in range(4):
        good, bad = (naive.random_example(rng, [4] * 3, [(0, 1), (2, 1)]) for _ in range(2))
        near = [rng.random(h) < masked for h in bad.scene.sizes]
        positives.append((good.scene, good.poses[0]))
        negatives += [bad.scene, (bad.scene, near)]
        twin.positives.append(good.features[0])
        twin.negatives.append(bad.features)
        twin.negatives += [bad.features[~n[bad.poses[:, a]]] for a, n in enumerate(near)]
    twin.problem = DetectionProblem(positives, negatives)
    check_optimum(LEARNERS[name](1), twin, twin.optimum(1)[0])


@short
@pytest.mark.parametrize("objective", OBJECTIVES)
@pytest.mark.parametrize("case", ["chain", "forest", "grid"])
def test_weaker_methods_keep_true_bounds(case, objective):
    twin, C, optimum = solved(case, objective)
    subgradient = DualDecomposition(C, master="subgradient", max_sweeps=10, n_jobs=1)
    for learner in subgradient, ISVM1(C, max_sweeps=10, n_jobs=1):
        check_bounds(learner.fit(twin.problem), twin, optimum)


@pytest.mark.parametrize("objective", OBJECTIVES)
@pytest.mark.parametrize("case", ["star", "grid"])
def test_any_duals_give_a_true_bound(case, objective):
    twin, C, optimum = solved(case, objective)
    form, rng = CompactForm(twin.problem), np.random.default_rng(0)
    for scale in 0, 1e-3, 1, 1e6:
        assert form.lower_bound(scale * rng.normal(size=len(form.constants)), C) <= optimum


@pytest.mark.parametrize("length", [1, 3, 4, 7, 8, 15, 16, 17, 31, 32, 33, 48, 50, 65])
def test_label_scores_are_dot_products_of_any_length(length):
    rng = np.random.default_rng(length)
    features, weights = rng.normal(size=(5, length)), rng.normal(size=length + 1).astype("f")
    scores = np.empty(5, np.float32)
    Candidates([features], {}).graph.score_labels(weights, scores)
    np.testing.assert_allclose(scores, features @ weights[:-1], atol=1e-4)


def test_working_sets_wider_than_a_vector():
    """With long features of pure noise, dozens of labels and pairs of each part hold mass."""
    rng, examples = np.random.default_rng(0), []
    for _ in range(2):
        edges = {edge: rng.integers(40, size=(60, 2)) for edge in [(0, 1), (1, 2)]}
        scene = Candidates(rng.normal(size=(3, 40, 90)), edges)
        examples.append((scene, np.zeros(3, int), [np.arange(40) > 0] * 3))
    problem = RankingProblem(examples)
    ours, reference = DualDecomposition(0.1, n_jobs=1).fit(problem), CompactQP(0.1).fit(problem)
    assert ours.converged_ and reference.converged_
    assert ours.lower_bound_ <= reference.objective_ and reference.lower_bound_ <= ours.objective_
