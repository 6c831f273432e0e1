import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.optimize import linear_sum_assignment, linprog
from scipy.spatial.distance import cdist
from scipy.stats import spearmanr, wasserstein_distance

from partsmodel.baselines import (
    PyramidGrid,
    bin_similarity,
    chi2_distances,
    emd_distances,
    intersection_kernel,
    l1_distances,
    pyramid_match_kernel,
    quadratic_distances,
)
from partsmodel.baselines.transport import emd_shortlist
from partsmodel.errors import InputError

seeds = st.integers(0, 999)
FORMULAS = {
    l1_distances: lambda x, y: np.abs(x - y),
    chi2_distances: lambda x, y: (x - y) ** 2 / np.where(x + y > 0, x + y, 1) / 2,
    intersection_kernel: np.minimum,
}


def histograms(random, rows, bins):
    return random.random((rows, bins)) * (random.random((rows, bins)) < 0.6)


def point_sets(random, count, width, least=1):
    return [random.random((random.integers(least, 9), width)) for _ in range(count)]


@pytest.mark.parametrize("function", FORMULAS)
@given(
    st.tuples(st.integers(0, 70), st.integers(0, 70), st.integers(1, 300)),
    st.sampled_from([(np.float32, 2e-5), (np.float64, 1e-12)]),
    st.sampled_from([1e-25, 1e-3, 1, 1e8, 1e25]),
)
def test_bin_by_bin_formulas(function, shape, precision, scale):
    (n, m, bins), (kind, tolerance), random = shape, precision, np.random.default_rng(shape)
    x, y = ((histograms(random, rows, bins) * scale).astype(kind) for rows in (n, m))
    for other in y, None:
        found = function(x, other)
        terms = FORMULAS[function](x[:, None].astype(float), x if other is None else y)
        assert found.dtype == kind
        np.testing.assert_allclose(found, terms.sum(axis=2), tolerance)


def test_threads_layout_and_integers_change_nothing():
    x = np.random.default_rng(0).integers(0, 5, (300, 400))
    expected = chi2_distances(x.astype(float), n_jobs=1)
    np.testing.assert_array_equal(chi2_distances(np.asfortranarray(x), n_jobs=3), expected)
    np.testing.assert_array_equal(expected, expected.T)


@given(seeds)
def test_quadratic_formula(seed):
    random = np.random.default_rng(seed)
    x, y, similarity = (
        histograms(random, 4, 6),
        histograms(random, 3, 6),
        bin_similarity(random.random((6, 2))),
    )
    expected = [[np.sqrt((a - b) @ similarity @ (a - b)) for b in y] for a in x]
    np.testing.assert_allclose(quadratic_distances(x, y, similarity=similarity), expected)
    assert np.linalg.eigvalsh(similarity).min() > -1e-12


@given(seeds)
def test_emd_solves_the_transport_problem(seed):
    a, b = point_sets(np.random.default_rng(seed), 2, 4)
    sums = np.vstack(
        [np.kron(np.eye(len(a)), np.ones(len(b))), np.kron(np.ones(len(a)), np.eye(len(b)))]
    )
    masses = np.r_[a[:, 0] / a[:, 0].sum(), b[:, 0] / b[:, 0].sum()]
    best = linprog(cdist(a[:, 1:], b[:, 1:]).ravel(), A_eq=sums, b_eq=masses).fun
    np.testing.assert_allclose(emd_distances([a, b]), [[0, best], [best, 0]], 1e-6)
    np.testing.assert_allclose(emd_distances([a.astype("f4")], [a, b]), [[0, best]], atol=1e-5)


def test_emd_between_histograms_on_a_line(monkeypatch):
    monkeypatch.setattr("partsmodel.baselines.transport.COSTS_AT_ONCE", 200)
    x, places = histograms(np.random.default_rng(0), 7, 12).astype("f4"), np.arange(12.0)
    expected = [[wasserstein_distance(places, places, a, b) for b in x] for a in x]
    found = emd_distances(x, ground=np.abs(places - places[:, None]))
    np.testing.assert_allclose(found, expected, 1e-6)


@given(seeds, st.integers(1, 4))
def test_the_shortlist_holds_the_nearest(seed, count):
    x, y = (point_sets(np.random.default_rng([seed, n]), n, 3) for n in (3, 30))
    short, full = emd_shortlist(x, y, count), emd_distances(x, y)
    np.testing.assert_allclose(np.sort(short)[:, :count], np.sort(full)[:, :count])
    assert np.isinf(short).any()


def naive_pyramid_match(a, b, grid):
    total = 0
    for origin in grid.origins:
        matches = [0]
        for level in range(grid.levels):
            p, q = ([*map(tuple, np.floor((s - origin) / (grid.side * 2**level)))] for s in (a, b))
            matches.append(sum(min(p.count(cube), q.count(cube)) for cube in set(p)))
        new = np.diff([*matches, min(len(a), len(b))])
        total += new @ 0.5 ** np.arange(len(new))
    return total / len(grid.origins)


@given(seeds, st.integers(1, 4))
def test_pyramid_match_formula(seed, width):
    random = np.random.default_rng(seed)
    x, y = point_sets(random, 3, width, least=0), point_sets(random, 2, width)
    x[0] = 5 * x[0] - 2  # beyond the grid
    grid = PyramidGrid.covering(y, levels=4, shifts=2)
    expected = [[naive_pyramid_match(a, b, grid) for b in y] for a in x]
    np.testing.assert_allclose(pyramid_match_kernel(x, y, grid=grid, normalize=False), expected)
    own = [[naive_pyramid_match(s, s, grid) or 1 for s in sets] for sets in (x, y)]
    normalised = expected / np.sqrt(np.outer(*own))
    np.testing.assert_allclose(pyramid_match_kernel(x, y, grid=grid), normalised)


def test_pyramid_match_is_below_the_optimal_matching_and_ranks_like_it():
    random = np.random.default_rng(0)
    sets = [
        random.normal(random.random(2), random.uniform(0.1, 0.4), (random.integers(25, 35), 2))
        for _ in range(25)
    ]
    grid = PyramidGrid.covering(sets, levels=7, shifts=10)
    found = pyramid_match_kernel(sets, grid=grid, normalize=False)
    ours, costs = [], []
    for i, j in zip(*np.triu_indices(len(sets), 1), strict=True):
        # Two points that share a cube of side 2^l are nearer than that, and score 2^-l.
        similarity = np.minimum(1, grid.side / cdist(sets[i], sets[j], "chebyshev"))
        assert found[i, j] <= similarity[linear_sum_assignment(similarity, maximize=True)].sum()
        distances = cdist(sets[i], sets[j], "cityblock")
        costs.append(distances[linear_sum_assignment(distances)].mean())
        ours.append(found[i, j] / min(distances.shape))
    assert spearmanr(ours, costs).statistic < -0.9


@given(seeds)
def test_kernels_are_positive_semi_definite(seed):
    random = np.random.default_rng(seed)
    x = histograms(random, 30, 3)
    for gram in (
        intersection_kernel(x),
        np.exp(-chi2_distances(x)),
        np.exp(-l1_distances(x)),
        np.exp(-emd_distances(point_sets(random, 15, 2))),  # it holds on a line
        pyramid_match_kernel(point_sets(random, 30, 2)),
    ):
        assert np.linalg.eigvalsh(gram).min() > -1e-9


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: chi2_distances([[1, -1]]), "negative"),
        (lambda: chi2_distances([[1, np.nan]]), "NaN"),
        (lambda: chi2_distances([1, 2]), "2 dimensions"),
        (lambda: l1_distances([[1, 2]], [[1]]), "2 bins"),
        (lambda: quadratic_distances([[1, 0], [0, 1]], similarity=[[1, 2], [2, 1]]), "definite"),
        (lambda: emd_distances([[[0, 1]]]), "positive weight"),
        (lambda: emd_distances([np.ones((5000, 2))]), "clusters"),
        (lambda: emd_distances([[1, 2]], ground=[[0]]), "2 x 2"),
        (lambda: pyramid_match_kernel([[[1, 2]], [[1]]]), "one width"),
        (lambda: pyramid_match_kernel([[[1, 2]]], grid=PyramidGrid(np.eye(1), 1, 2)), "origins"),
    ],
)
def test_mistakes(call, message):
    with pytest.raises(InputError, match=message):
        call()
