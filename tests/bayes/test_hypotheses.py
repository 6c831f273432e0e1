import itertools

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from scipy import stats

from partsmodel.bayes.hypotheses import Shape, log_ratio, search, shape_sums

DENSITY = 3.0


def problem(seed, points, parts, dof=np.inf):
    """Clutter, and among it an object that lacks its first part."""
    rng = np.random.default_rng(seed)
    template = rng.uniform([0, 0, -2], [0.6, 0.6, -1], (parts, 3))
    root = 0.02 * rng.normal(size=(3 * parts, 3 * parts))
    covariance = root @ root.T / parts + np.diag(np.tile([1e-3, 1e-3, 0.04], parts))
    shape = Shape(template, template.ravel() + 0.01 * rng.normal(size=3 * parts), covariance, dof)
    places = rng.uniform([0, 0, -2.5], [1, 1, -0.5], (points, 3))
    appearance = rng.normal(-4, 3, (points, parts))
    for part in range(1, min(points, parts)):
        places[part] = template[part] * [1.2, 1.2, 1] + rng.normal([0.1, 0.2, np.log(1.2)], 0.02)
        appearance[part, part] = 4
    found = rng.uniform(0.3, 0.9, parts)
    return places, appearance, np.log(np.column_stack([1 - found, found])), shape


def differences(points, places, shape):
    """The others' offsets from the landmark, and the matrix that takes a shape to them."""
    first, *others = np.flatnonzero(np.array(points) >= 0)
    unit = np.exp(places[points[first], 2] - shape.template[first, 2])
    seen = (places[np.array(points)[others]] - places[points[first]]) / [unit, unit, 1]
    eye = np.eye(len(shape.mean)).reshape(-1, 3, len(shape.mean))
    matrix, centre = eye[others] - eye[first], np.zeros((len(others), 3))
    # A landmark that is too large shrinks the offsets, in proportion to the template's.
    arms = shape.template[others, :2] - shape.template[first, :2]
    matrix[:, :2] -= arms[..., None] * eye[first, 2]
    centre[:, :2] = arms * shape.template[first, 2]
    return (seen - centre).ravel(), matrix.reshape(-1, len(shape.mean)), unit, others


def naive_score(points, places, appearance, presence, shape):
    score = sum(
        presence[p, int(i >= 0)] + (i >= 0) * appearance[i, p] for p, i in enumerate(points)
    )
    if max(points) < 0:
        return score
    seen, matrix, unit, others = differences(points, places, shape)
    if others:
        mean, spread = matrix @ shape.mean, matrix @ shape.covariance @ matrix.T
        score += stats.multivariate_t(mean, spread, shape.dof).logpdf(seen)
    for part in others:
        score += 2 * places[points[part], 2] - np.log(DENSITY) - 2 * np.log(unit)
    return score - np.log(len(places))


@given(st.integers(0, 999), st.integers(1, 4), st.integers(1, 3), st.sampled_from([5, np.inf]))
def test_the_unpruned_search_is_the_enumeration(seed, points, parts, dof):
    arguments = problem(seed, points, parts, dof)
    expected = {
        h: naive_score(h, *arguments)
        for h in itertools.product(range(-1, points), repeat=parts)
        if len(set(h) - {-1}) == parts - h.count(-1)
    }
    found = search(*arguments, DENSITY, 200)
    assert sorted(map(tuple, found.points)) == sorted(expected)
    assert_allclose(found.scores, [expected[tuple(h)] for h in found.points], rtol=1e-4, atol=1e-3)


@pytest.mark.parametrize("seed", range(10))
def test_pruning_loses_little_of_the_full_sum(seed):
    arguments = problem(seed, 14, 4, dof=20)
    full, pruned = (search(*arguments, DENSITY, beam) for beam in (15**4, 64))
    assert len(full.scores) == 1 + 4 * 14 + 6 * 14 * 13 + 4 * 14 * 13 * 12 + 14 * 13 * 12 * 11
    assert -1e-9 <= log_ratio([full]) - log_ratio([pruned]) < 0.01
    assert (full.best(1).points == pruned.best(1).points).all()


@given(st.integers(0, 999), st.integers(1, 40))
def test_any_beam_scores_distinct_hypotheses_rightly(seed, beam):
    arguments = problem(seed, 30, 7, dof=9)
    found = search(*arguments, DENSITY, beam)
    assert len(np.unique(found.points, axis=0)) == beam + 1
    for score, points in zip(*found.best(3), strict=True):
        assert_allclose(score, naive_score(tuple(points), *arguments), rtol=1e-4, atol=1e-3)


@given(st.floats(-5, 5), st.floats(0.1, 10))
def test_shift_and_zoom_change_nothing(shift, zoom):
    places, *rest = problem(0, 20, 5)
    moved = places * [zoom, zoom, 1] + [shift, -shift, np.log(zoom)]
    before, after = (log_ratio([search(each, *rest, DENSITY, 50)]) for each in (places, moved))
    assert_allclose(after, before, atol=1e-6)


def test_unseen_directions_of_the_shape_are_filled_in():
    places, _, _, shape = problem(0, 6, 4)
    points = (-1, 1, 2, 3)
    seen, matrix, _, _ = differences(points, places, shape)
    cross = shape.covariance @ matrix.T
    gain = cross @ np.linalg.inv(matrix @ cross)
    mean = shape.mean + gain @ (seen - matrix @ shape.mean)
    _, first, second = shape_sums(shape, places, np.array([points]), np.ones(1))
    assert_allclose(first, mean, atol=1e-5)
    assert_allclose(second - np.outer(first, first), shape.covariance - gain @ cross.T, atol=1e-6)
