import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose

from partsmodel.bayes import (
    Categorical,
    Dirichlet,
    Gamma,
    Gaussian,
    Linear,
    Mixture,
    Model,
    NormalWishart,
    VectorGaussian,
    Wishart,
)
from partsmodel.errors import InputError

estimates = st.lists(st.sampled_from(["bayes", "map", "ml"]), min_size=3, max_size=3)
FLOOR = {"min_variance": 0.01}


def joint_mixture(choice, a, b):
    parameters = NormalWishart(0.0, 0.1, 4, np.eye(3), plates=2, estimate=a, **FLOOR)
    return Mixture(choice, VectorGaussian, parameters)


def tied_mixture(choice, a, b):
    means = VectorGaussian(np.zeros(3), 0.1, plates=2, estimate=a)
    return Mixture(choice, VectorGaussian, means, Wishart(5, np.eye(3), estimate=b, **FLOOR))


def hidden_mixture(choice, a, b):
    means = VectorGaussian(np.zeros(3), 0.1, plates=2, estimate=a)
    hidden = Mixture(choice, VectorGaussian, means, 1.0)
    return VectorGaussian(hidden, Gamma(2.0, Gamma(2.0, 1.0), dim=3, estimate=b, **FLOOR))


def mixture_of_analysers(choice, a, b):
    bases = VectorGaussian(np.zeros(2), 1.0, plates=(3, 2), estimate=a)
    codes = VectorGaussian(np.zeros(2), 1.0, plates=(30, 1, 1))
    line = Linear(bases, codes, Gaussian(0.0, 0.1, plates=(3, 2)))
    return Mixture(choice, Gaussian, line, Gamma(2.0, 1.0, plates=2, estimate=b, **FLOOR))


@pytest.mark.parametrize(
    "build", [joint_mixture, tied_mixture, hidden_mixture, mixture_of_analysers]
)
@given(seed=st.integers(0, 999), kinds=estimates, missing=st.sampled_from([0, 0.3]))
def test_no_update_lowers_the_bound(build, seed, kinds, missing):
    rng = np.random.default_rng(seed)
    x = rng.normal(size=(30, 3)) + 3 * rng.integers(2, size=(30, 1))
    x[rng.random(x.shape) < missing] = np.nan
    plates = (30, 1) if build is mixture_of_analysers else 30
    choice = Categorical(Dirichlet([2.0, 2.0], estimate=kinds[0]), plates=plates)
    model = Model(build(choice, *kinds[1:]).observe(x), random_state=seed).fit(1, tol=0)
    bounds = [model.bound()]
    model.fit(2, tol=0, callback=lambda node: bounds.append(model.bound()))
    assert np.isfinite(bounds).all()
    assert np.diff(bounds).min() > -1e-8


def test_a_mixture_switches_off_spare_components():
    rng = np.random.default_rng(0)
    x = rng.normal(size=(300, 2)) + np.repeat([[0, 0], [8, 0], [0, 8]], 100, axis=0)
    weights = Dirichlet(np.full(10, 1e-3))
    parameters = NormalWishart(0.0, 0.01, 2, 4 * np.eye(2), plates=10)
    model = Model(Mixture(Categorical(weights, plates=300), VectorGaussian, parameters).observe(x))
    assert model.fit().converged_
    assert_allclose(np.sort(weights.mean)[-3:], 1 / 3, atol=0.01)


def test_a_mixture_of_categoricals_finds_its_classes():
    rng = np.random.default_rng(0)
    truth = np.repeat([0, 1], 40)
    answers = (rng.random((80, 12)) < 0.1 + 0.8 * truth[:, None]).astype(int)
    choice = Categorical(Dirichlet([1, 1]), plates=(80, 1))
    Model(Mixture(choice, Categorical, Dirichlet([1, 1], plates=(12, 2))).observe(answers)).fit()
    assert np.mean(choice.mean[:, 0].argmax(axis=1) == truth) in (0, 1)


def test_pca_finds_its_dimension():
    rng = np.random.default_rng(0)
    y = rng.normal(size=(200, 3)) @ rng.normal(size=(3, 10)) + 0.5 * rng.normal(size=(200, 10))
    basis = VectorGaussian(np.zeros(8), Gamma(1e-3, 1e-3, dim=8), plates=10)
    codes, noise = VectorGaussian(np.zeros(8), 1.0, plates=(200, 1)), Gamma(1e-3, 1e-3)
    Model(Gaussian(Linear(basis, codes), noise).observe(y)).fit(2000, tol=1e-6)
    assert (np.linalg.norm(basis.mean, axis=0) > 0.1).sum() == 3
    assert_allclose(noise.mean, 4, rtol=0.1)
    assert codes.moments[1].size == 64  # one covariance serves all rows


def test_missing_rows_change_nothing_and_are_predicted():
    def fit(x):
        mean = Gaussian(0.0, 0.1)
        data = Gaussian(mean, Gamma(1.0, 1.0), plates=len(x)).observe(x)
        return Model(data).fit(30, tol=0).bound(), mean.mean, data.mean

    whole, holed = fit([1, 2, 4]), fit([1, None, 2, 4])
    assert_allclose(holed[:2], whole[:2])
    assert_allclose(holed[2], [1, whole[1], 2, 4])


def test_new_data_are_taken_up():
    mean = Gaussian(0.0, 1.0)
    data = Gaussian(mean, 1.0, plates=3).observe([3, np.nan, np.nan])
    model = Model(data).fit()
    data.observe([4, 4, 4])
    model.fit()
    assert_allclose(mean.mean, 3)


def test_running_out_of_sweeps_warns():
    data = Gaussian(Gaussian(0.0, 1e-3), Gamma(1e-3, 1e-3), plates=3).observe([1, 2, 9])
    with pytest.warns(RuntimeWarning, match="still rising"):
        assert not Model(data).fit(2).converged_


A = {"name": "a"}
B = {"name": "b"}


@pytest.mark.parametrize(
    "build",
    [
        lambda: Gaussian(Gamma(1, 1, **A), 1, **B),
        lambda: Gaussian(0, Gaussian(0, 1, **A), **B),
        lambda: Gaussian(0, Wishart(2, np.eye(2), **A), **B),
        lambda: Gaussian(0, Gamma(1, 1, dim=2, **A), **B),
        lambda: Gaussian(VectorGaussian([0, 0], 1, **A), 1, **B),
        lambda: Gamma(Gamma(1, 1, **A), 1, **B),
        lambda: Wishart(Gamma(1, 1, **A), np.eye(2), **B),
        lambda: NormalWishart(VectorGaussian([0, 0], 1, **A), 1, 2, np.eye(2), **B),
        lambda: Dirichlet(Gamma(1, 1, dim=2, **A), **B),
        lambda: Categorical(Gamma(1, 1, dim=2, **A), **B),
        lambda: VectorGaussian(Wishart(2, np.eye(2), **A), **B),
        lambda: VectorGaussian([0, 0, 0], Wishart(2, np.eye(2), **A), **B),
        lambda: Linear(*[VectorGaussian([0, 0], 1, **A)] * 2, **B),
        lambda: Linear(VectorGaussian([0, 0], 1, **A), [1, 2, 3], **B),
        lambda: Mixture(Dirichlet([1, 1], **A), Gaussian, 0, 1, **B),
        lambda: Mixture(Categorical([0.5, 0.5]), Gaussian, Gamma(1, 1, **A), 1, **B),
        lambda: Gaussian(Gaussian(0, 1, plates=3, **A), 1, plates=4, **B),
        lambda: Gaussian(Gaussian(0, 1, plates=3, **A), Gamma(1, 1, plates=4, **B)),
        lambda: Mixture(Categorical([0.5, 0.5], **A), Gaussian, Gaussian(0, 1, plates=3, **B), 1),
        lambda: Mixture(Categorical([0.5, 0.5], plates=5, **A), Gaussian, 0, 1, plates=6, **B),
        lambda: Mixture(
            Categorical([0.5, 0.5], plates=5, **A), Gaussian, Gaussian(0, 1, plates=(4, 2), **B), 1
        ),
    ],
)
def test_a_bad_link_is_refused_naming_both_nodes(build):
    with pytest.raises(InputError, match=r"'a'.*'b'|'b'.*'a'"):
        build()


@pytest.mark.parametrize(
    ("mistake", "message"),
    [
        (lambda: Gaussian(0, -1), "positive"),
        (lambda: Gaussian("x", 1), "numbers"),
        (lambda: Gaussian(0, 1, plates=0), "positive integers"),
        (lambda: Gaussian(0, 1, estimate="mle"), "one of"),
        (lambda: Wishart(1, np.eye(2)), "exceed 1"),
        (lambda: Wishart(3, np.ones((2, 2))), "positive definite"),
        (lambda: Dirichlet([0.5, 1], estimate="map"), "no MAP"),
        (lambda: Categorical([0.5, 0.6]), "sum to 1"),
        (lambda: Categorical([0.5, 0.5]).observe(2), "below 2"),
        (lambda: Gamma(1, 1).observe(0), "positive"),
        (lambda: Gaussian(0, 1, plates=3).observe([1, 2]), r"shaped \(3,\)"),
        (lambda: Gaussian(0, 1).observe(np.inf), "infinite"),
        (lambda: Dirichlet([1, 1]).observe([1, np.nan]), "wholly"),
        (lambda: Gaussian(0, 1).observe(1).posterior, "no posterior"),
        (lambda: Model([Gaussian(0, 1)]), "nodes"),
        (lambda: Model(Gaussian(0, 1)).update(Gaussian(0, 1)), "not a hidden"),
        (lambda: Model(Gaussian(1, Gamma(1, 1, estimate="ml")).observe(1)).fit(), "min_variance"),
    ],
)
def test_mistakes(mistake, message):
    with pytest.raises(InputError, match=message):
        mistake()
