from dataclasses import replace
from itertools import product

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal

from partsmodel import InputError
from partsmodel._core import ISA
from partsmodel._core.beliefs import Beliefs
from partsmodel.inference.grid import Grid, GridModel, TypedSpring
from partsmodel.learning.compact_form import pose_features
from partsmodel.learning.problems import other_poses
from tests import naive

seeds = st.integers(0, 2**32)
BELIEFS = Beliefs()  # shared, so that each test meets buffers that others have used
CLOSE = {"rtol": 1e-5, "atol": 2e-4}


class Case:
    """A random grid with its messages passed, beside the score of every pose."""

    def __init__(self, seed, wide=False):
        rng = self.rng = np.random.default_rng(seed)
        n_parts, shape = (
            (2, "tree") if wide else (rng.integers(1, 4), rng.choice(["tree", "forest"]))
        )
        model = naive.random_model(
            rng, n_parts, shape, far=rng.choice([1, 1, 5, 25 if wide else 2])
        )
        places = rng.permutation([rng.integers(1, 4), rng.integers(1, 50 if wide else 5)])
        excluded = rng.random(places) < rng.choice([0, 0.2])
        grid = self.grid = Grid(model, rng.normal(size=(*(places + 1), 2)), excluded)
        self.w = rng.normal(size=model.n_weights + 1).astype(np.float32)
        unary, pairwise, allowed = naive.grid_features(grid)
        blocks = [*unary, *pairwise.values()]
        w = np.split(self.w, np.cumsum([x.shape[-1] for x in blocks]))
        scores = [x @ own for x, own in zip(blocks, w[:-1], strict=True)]
        unaries = [np.where(np.resize(excluded, len(s)), -np.inf, s) for s in scores[:n_parts]]
        tables = {
            edge: np.where(valid, table, -np.inf)
            for (edge, valid), table in zip(allowed.items(), scores[n_parts:], strict=True)
        }
        self.total = naive.all_scores(unaries, tables)
        self.marginals = naive.max_marginals(self.total)
        grid.score_labels(grid.prepare(self.w), BELIEFS.start(grid.graph, self.w))
        self.root = BELIEFS.collect().copy()
        BELIEFS.distribute()

    def separated_best(self, scores, count, floor):
        scores, picked = scores.reshape(-1, *self.grid.shape).copy(), []
        while len(picked) < count and scores.max() > floor:
            picked.append(scores.argmax())
            t, y, x = np.unravel_index(picked[-1], scores.shape)
            scores[t, max(y - 1, 0) : y + 2, max(x - 1, 0) : x + 2] = -np.inf
        return picked


@settings(max_examples=80)
@given(seeds, st.booleans())
def test_max_marginals_and_poses_match_enumeration(seed, wide):
    case = Case(seed, wide)
    BELIEFS.distribute()  # a second call changes nothing
    assert_allclose(case.root, case.marginals[0], **CLOSE)
    for part, true in enumerate(case.marginals):
        assert_allclose(BELIEFS.max_marginals(part), true, **CLOSE)
        for label in case.rng.permutation(len(true))[:6]:
            pose = BELIEFS.pose(part, label)
            assert pose[part] == label
            assert_allclose(case.total[tuple(pose)], true[label], **CLOSE)
            if true[label] > -np.inf:
                assert_allclose(case.grid.graph.score_pose(case.w, pose), true[label], **CLOSE)
                assert_allclose(pose_features(case.grid, pose) @ case.w[:-1], true[label], **CLOSE)


@given(seeds, st.booleans(), st.sampled_from([-np.inf, 0, 4]))
def test_seeds_are_the_best_apart_and_bring_their_poses(seed, wide, floor):
    case = Case(seed, wide)
    marginals = [BELIEFS.max_marginals(part).copy() for part in range(case.total.ndim)]
    picked = BELIEFS.seeds(3, floor)
    for part, scores in enumerate(marginals):
        assert picked[picked[:, 0] == part, 1].tolist() == case.separated_best(scores, 3, floor)
    rows = [row[row >= 0].tolist() for row in BELIEFS.through(picked)]
    assert all(len(set(row)) == len(row) for row in rows)
    for part, label in picked:
        within = naive.max_marginals(case.total[np.ix_(*rows)])[part][rows[part].index(label)]
        assert_allclose(within, case.marginals[part][label], **CLOSE)


@given(seeds, st.booleans(), st.sampled_from([0, 0.5, 1]))
def test_masked_seeds_avoid_the_mask(seed, wide, share):
    case = Case(seed, wide)
    masks = case.rng.random((case.total.ndim, case.grid.places)) < share
    for mask, part in other_poses([np.flatnonzero(row) for row in masks]):
        scores = BELIEFS.max_marginals(part).copy()
        scores[np.resize(masks[part], len(scores))] = -np.inf
        picked, best = BELIEFS.masked_seeds(part, mask, 4)
        assert picked[:, 1].tolist() == case.separated_best(scores, 4, -np.inf)
        assert best == scores.max()


def correlations(features, filters, biases):
    patches = np.lib.stride_tricks.sliding_window_view(features, filters.shape[1:])[:, :, 0]
    products = np.einsum("yxijc,tijc->tyx", patches, filters, dtype=float)
    return (products + biases[:, None, None]).ravel()


def responses(grid, w, ceiling=0):
    out = np.empty(sum(grid.sizes), np.float32)
    grid.score_labels(grid.model.prepare(w, ceiling), out)
    return out


@given(seeds, st.integers(1, 64), st.integers(1, 3), st.integers(1, 20))
def test_responses_are_correlations(seed, types, size, channels):
    rng = np.random.default_rng(seed)
    model = GridModel([types, 1], {}, size, channels, 2)
    grid = Grid(model, rng.normal(size=(*rng.integers(size, size + 6, 2), channels)))
    w = rng.normal(size=model.n_weights + 1).astype(np.float32)
    true = correlations(grid.features, *model.templates(w))
    slow = np.empty(true.size, np.float32)
    grid.graph.score_labels(w, slow)
    assert_allclose([responses(grid, w), slow], [true] * 2, **CLOSE)


def rounding_step(template):
    """Weights fit a byte. In each 40 of a row, every other pair of them shares a 16-bit sum."""
    step = abs(template).max() / 127
    for row in template.reshape(len(template), -1):
        for start, half, sign in product(range(0, len(row), 40), (0, 1), (1, -1)):
            some = [sign * w for i, w in enumerate(row[start : start + 40]) if i // 2 % 2 == half]
            step = max(step, sum(w for w in some if w > 0) / (32767 // 63 - 10))
    return step


@settings(max_examples=80)
@given(seeds, st.integers(1, 64), st.integers(1, 5), st.integers(1, 40), st.floats(0.01, 100))
def test_rounded_responses_correlate_rounded_features_and_templates(
    seed, types, size, channels, ceiling
):
    rng = np.random.default_rng(seed)
    model = GridModel([types, 1], {}, size, channels, 2)
    levels = rng.integers(-10, 70, (*rng.integers(size, size + 6, 2), channels))
    grid = Grid(model, (levels + rng.uniform(-0.49, 0.49, levels.shape)) * ceiling / 63)
    w = (rng.normal(size=model.n_weights + 1) / ceiling).astype(np.float32)
    features, (filters, biases) = grid.features, model.templates(w)
    if ISA != "generic":  # which has no quicker product of bytes, and so does not round
        steps = np.array([rounding_step(one) for one in filters])[:, None, None, None]
        features, filters = levels.clip(0, 63) * ceiling / 63, np.rint(filters / steps) * steps
    assert_allclose(responses(grid, w, ceiling), correlations(features, filters, biases), **CLOSE)


@pytest.mark.parametrize("weight", [-3, 0, 3])
def test_rounded_responses_do_not_overflow_at_the_ends_of_the_range(weight):
    model = GridModel([2], {}, 7, 101)
    grid = Grid(model, np.full((8, 9, 101), 0.5))
    found = responses(grid, np.full(model.n_weights + 1, weight, np.float32), ceiling=0.5)
    assert_allclose(found, weight * (0.5 * model.template_length + 1), rtol=0.02)  # 25.5 steps


def test_labels_and_cells_are_inverse():
    grid = Grid(GridModel([3], {}, 2, 1), np.zeros((4, 6, 1)))
    labels = np.arange(grid.sizes[0])
    assert grid.cells(labels)[7].tolist() == [2, 1]
    assert_array_equal(grid.labels(labels // grid.places, grid.cells(labels)), labels)


SPRING = TypedSpring(np.zeros((1, 2)), np.ones((1, 2)), np.ones((1, 2)), np.ones((1, 1)))


@pytest.mark.parametrize(
    "change",
    [
        {"reach": [[64, 0]]},
        {"reach": [[-1, 0]]},
        {"anchors": [[0.5, 0]]},
        {"anchors": [[-(2**63), 0]]},
        {"units": [[np.nan, 1]]},
        {"pairing": [[1, 1]]},
    ],
)
def test_bad_springs_are_refused(change):
    with pytest.raises(InputError, match="spring"):
        GridModel([1, 1], {(0, 1): replace(SPRING, **change)}, 1, 1)


@pytest.mark.parametrize(
    "arguments",
    [
        (np.zeros((1, 5, 2)),),
        (np.zeros((5, 5, 3)),),
        (np.full((5, 5, 2), np.inf),),
        (np.zeros((5, 5, 2)), np.zeros((5, 5), bool)),
    ],
)
def test_bad_maps_are_refused(arguments):
    with pytest.raises(InputError):
        Grid(GridModel([1], {}, 2, 2), *arguments)
