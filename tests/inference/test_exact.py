import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from scipy import ndimage

from partsmodel import InputError
from partsmodel.inference import (
    BoxPotts,
    PairFeatures,
    Potts,
    Spring,
    distance_transform,
    max_marginals,
    tree_map,
)
from tests import naive

seeds = st.integers(0, 2**32)
KINDS = ["table", "potts", "features", "spring", "box"]
WEIGHTS = [0, 1e-30, 1e-9, 1e-4, 1e-3, 0.05, 1, 7.5, 1e9, 1e30]


def scores(rng, shape, forbidden):
    return np.where(rng.random(shape) < forbidden, -np.inf, 3 * rng.normal(size=shape))


def term_and_table(rng, kind, first, second, forbidden):
    shape, weight = (first.size, second.size), rng.choice([0, 0.3, 4])
    if kind == "table":
        table = scores(rng, shape, forbidden)
        return table, table
    if kind == "potts":
        valid = rng.random(shape) < rng.choice([0, 0.05, 0.4, 1])
        pairs = np.argwhere(valid)
        listed = rng.permutation(np.vstack([pairs, pairs[:2]])) if rng.random() < 0.5 else pairs
        return Potts(listed, weight), weight * valid
    if kind == "features":
        features, w = rng.normal(size=(*shape, 3)), rng.normal(size=3)
        return PairFeatures(features, w), features @ w
    dy, dx = naive.grid_offsets(first.shape)
    if kind == "spring":
        (y, x), other = rng.integers(-6, 7, 2), rng.choice([0, 0.1, 2])
        return Spring((weight, other), (y, x)), -weight * (dy - y) ** 2 - other * (dx - x) ** 2
    rows, columns = np.sort(rng.integers(-5, 6, (2, 2)))
    inside = (rows[0] <= dy) & (dy <= rows[1]) & (columns[0] <= dx) & (dx <= columns[1])
    return BoxPotts(rows, columns, weight), weight * inside


def check_inference(rng, kinds, shapes, shape, forbidden):
    unaries, terms, tables = [scores(rng, s, forbidden) for s in shapes], {}, {}
    for a, b in naive.random_edges(rng, len(shapes), shape):
        both = term_and_table(rng, rng.choice(kinds), unaries[a], unaries[b], forbidden)
        terms[a, b], tables[a, b] = both
    total = naive.all_scores(unaries, tables)
    labels, score = tree_map(unaries, terms)
    assert_allclose([score, total[tuple(labels)]], total.max(), rtol=1e-5, atol=1e-4)
    found = max_marginals(unaries, terms)
    for ours, true, unary in zip(found, naive.max_marginals(total), unaries, strict=True):
        assert_allclose(ours, true.reshape(unary.shape), rtol=1e-5, atol=2e-4)


@pytest.mark.parametrize("kinds", [*([kind] for kind in KINDS), KINDS], ids="+".join)
@given(seeds, st.integers(1, 4), st.sampled_from(["tree", "forest"]), st.sampled_from([0, 0.3]))
def test_trees_and_forests_match_enumeration(kinds, seed, n_parts, shape, forbidden):
    rng = np.random.default_rng(seed)
    on_grid = {"spring", "box"} & set(kinds)
    shapes = [rng.integers(1, 4, 2)] * n_parts if on_grid else rng.integers(1, 8, (n_parts, 1))
    check_inference(rng, kinds, shapes, shape, forbidden)


@pytest.mark.parametrize("kind", KINDS)
@settings(max_examples=15)
@given(seeds, st.sampled_from([0, 0.5, 0.98]))
def test_parts_wider_than_a_vector(kind, seed, forbidden):
    rng = np.random.default_rng(seed)
    grids = [rng.permutation([rng.integers(1, 9), rng.integers(1, 40)])] * 2
    shapes = grids if kind in ("spring", "box") else rng.integers(1, 150, (2, 1))
    check_inference(rng, [kind], shapes, "tree", forbidden)


@given(seeds, st.sampled_from([3, 20, 90, 400]), st.sampled_from([1e-4, 1]), st.booleans())
def test_springs_on_long_grids_with_far_anchors(seed, far, weight, upright):
    rng = np.random.default_rng(seed)
    shape = (rng.integers(1, 200), rng.integers(1, 4))[:: 1 if upright else -1]
    (dy, dx), (y, x) = naive.grid_offsets(shape), rng.integers(-far, far + 1, 2)
    unaries = [scores(rng, shape, 0.3), scores(rng, shape, 0.9)]
    total = naive.all_scores(unaries, {(0, 1): -weight * ((dy - y) ** 2 + (dx - x) ** 2)})
    found = max_marginals(unaries, {(0, 1): Spring((weight, weight), (y, x))})
    for ours, true in zip(found, naive.max_marginals(total), strict=True):
        assert_allclose(ours.ravel(), true, rtol=1e-5, atol=2e-4)


def test_a_long_chain_needs_no_recursion():
    edges = {(a, a + 1): Potts([[0, 0], [1, 1]], 2) for a in range(2999)}
    labels, score = tree_map([[0, 1]] + [[0, 0]] * 2999, edges)
    assert labels.all() and score == 1 + 2 * 2999


@pytest.mark.parametrize("offset", [1e12, -1e12])
def test_a_large_offset_keeps_small_differences(offset):
    labels, score = tree_map([offset + np.array([0, 0.5, 0.25])], {})
    assert labels.tolist() == [1] and score == offset + 0.5


@pytest.mark.parametrize("dtype", [np.float16, np.float32, np.int16, np.uint16, np.longdouble])
def test_any_type_of_number(dtype):
    unaries = [np.array([1, 4096], dtype), np.array([3, 0], dtype)]
    table = np.array([[0, 1], [0, 8]], dtype).T
    assert_array_equal(max_marginals(unaries, {(0, 1): table})[0], [4, 4104])


def check_transform(grid, weights):
    best, where = distance_transform(grid, weights)
    grid = np.asarray(grid, np.float32).astype(float)
    (y, x), (wy, wx) = (np.arange(side) for side in grid.shape), weights
    along = (grid[:, None, :] - wx * (x[:, None] - x) ** 2.0).max(axis=2)
    true = (along[None] - wy * (y[:, None] - y)[:, :, None] ** 2.0).max(axis=1)
    assert best.dtype == np.float32 and where.shape == (2, *grid.shape) and where.min() >= 0
    reached = grid[*where] - wy * (where[0] - y[:, None]) ** 2.0 - wx * (where[1] - x) ** 2.0
    slack = 1e-6 * abs(grid[np.isfinite(grid)]).max(initial=0)
    assert_allclose(best, true, rtol=1e-6, atol=slack)
    assert_allclose(reached, true, rtol=1e-6, atol=slack)


@settings(max_examples=200)
@given(
    seeds,
    st.tuples(st.integers(1, 70), st.integers(1, 70)),
    st.tuples(st.sampled_from(WEIGHTS), st.sampled_from(WEIGHTS)),
    st.sampled_from([0, 0, 0.5, 0.99, 1]),
    st.sampled_from(["noise", "ties", "smooth", "tiny", "huge"]),
)
def test_distance_transform_matches_brute_force(seed, shape, weights, forbidden, kind):
    rng = np.random.default_rng(seed)
    grid = scores(rng, shape, forbidden)
    if kind == "smooth":
        grid = np.where(np.isinf(grid), grid, rng.normal(size=shape).cumsum(0).cumsum(1))
    grid = grid.round() if kind == "ties" else grid * {"tiny": 1e-20, "huge": 1e25}.get(kind, 1)
    check_transform(grid, weights)


@pytest.mark.parametrize("weight", [1e-5, 0.01, 3])
@pytest.mark.parametrize("shape", [(2, 1500), (1500, 2), (35, 260), (260, 35)])
def test_distance_transform_is_exact_on_long_lines(shape, weight):
    check_transform(scores(np.random.default_rng(0), shape, 0.2), (weight, weight))


def test_distance_transform_of_a_binary_image_is_euclidean():
    empty = np.random.default_rng(0).random((90, 130)) > 0.002
    best, _ = distance_transform(np.where(empty, -np.inf, 0), (1, 1))
    assert_array_equal(-best, (ndimage.distance_transform_edt(empty) ** 2).round())


def test_distance_transform_of_nothing():
    best, where = distance_transform(np.empty((0, 3)), (1, 1))
    assert best.shape == (0, 3) and where.shape == (2, 0, 3)


@pytest.mark.parametrize("bad", [np.nan, np.inf, 1e35])
@pytest.mark.parametrize("dtype", [np.float32, float])
@settings(max_examples=15)
@given(seeds)
def test_one_bad_number_anywhere_is_refused(bad, dtype, seed):
    rng = np.random.default_rng(seed)
    table = rng.normal(size=rng.integers(1, 80, 2)).astype(dtype)
    table.flat[rng.integers(table.size)] = bad
    unaries = [scores(rng, side, 0.5) for side in table.shape]
    for infer in tree_map, max_marginals:
        with pytest.raises(InputError, match=r"edge \(0, 1\).*NaN"):
            infer(unaries, {(0, 1): table})
        with pytest.raises(InputError, match=r"edge \(1, 0\).*NaN"):
            infer(unaries[::-1], {(1, 0): table})
    with pytest.raises(InputError, match="NaN"):
        distance_transform(table, (1, 1))
    with pytest.raises(InputError, match=r"part 1.*NaN"):
        tree_map([[0], table], {})


U, T = [np.zeros(2)] * 3, np.zeros((2, 2))


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: tree_map([], {}), "at least one part"),
        (lambda: tree_map(None, {}), "must be a list"),
        (lambda: tree_map([[]], {}), "no labels"),
        (lambda: tree_map([["a"]], {}), "numbers"),
        (lambda: tree_map([[[1], [1, 2]]], {}), "rectangular"),
        (lambda: tree_map(U, [(0, 1)]), "must be a dict"),
        (lambda: tree_map(U, {0: T}), "pair of part numbers"),
        (lambda: tree_map(U, {(0, 3): T}), "from 0 to 2"),
        (lambda: tree_map(U, {(0, -1): T}), "from 0 to 2"),
        (lambda: tree_map(U, {(1, 1): T}), "loop"),
        (lambda: tree_map(U, {(0, 1): T, (1, 0): T}), "loop"),
        (lambda: tree_map(U, {(0, 1): T, (1, 2): T, (0, 2): T}), "loop"),
        (lambda: tree_map(U, {(0, 1): np.zeros((2, 3))}), "2 x 3"),
        (lambda: tree_map(U, {(0, 1): None}), "numbers"),
        (lambda: tree_map(U, {(0, 1): Potts([[0, 2]])}), "label 2 of the second"),
        (lambda: tree_map(U, {(0, 1): Spring()}), "2-D grid"),
        (lambda: tree_map(U, {(0, 1): PairFeatures(np.zeros((2, 1, 1)))}), "2 x 1"),
        (lambda: Potts([[0, -1]]), "from 0"),
        (lambda: Potts([[2**40, 0]]), "from 0"),
        (lambda: Potts(np.array([[2**63, 0]], np.uint64)), "from 0"),
        (lambda: Potts([[0.5, 1]]), "integers"),
        (lambda: Potts([[0, 1, 2]]), "integers"),
        (lambda: Potts([[0, 1]], -1), "at least 0"),
        (lambda: Spring((1, np.nan)), "NaN"),
        (lambda: Spring((1, 1), (0.5, 0)), "whole"),
        (lambda: Spring((1, 1), (2**40, 0)), "whole"),
        (lambda: BoxPotts((1, 0), (0, 0)), "low, high"),
        (lambda: BoxPotts((1, (2, 3)), (0, 0)), "rectangular"),
        (lambda: PairFeatures(np.zeros((2, 2, 2)), [1]), "cannot take"),
        (lambda: PairFeatures(np.full((2, 2, 1), 1e25), [1e25]), "stay below"),
        (lambda: distance_transform(T, 1), "two numbers"),
        (lambda: distance_transform(T, (1, -1)), "at least 0"),
        (lambda: distance_transform(U[0], (1, 1)), "2 dimensions"),
    ],
)
def test_mistakes_are_named(call, message):
    with pytest.raises(InputError, match=message):
        call()
