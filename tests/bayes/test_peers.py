"""The same posteriors and bounds as BayesPy and scikit-learn, sweep by sweep from one start."""

import bayespy.nodes as bp
import numpy as np
import pytest
from bayespy.inference import VB
from numpy.testing import assert_allclose
from sklearn.mixture import GaussianMixture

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


def compare(data, their_data, pairs):
    model, theirs = Model(data), VB(their_data, *pairs.values())
    for _ in range(8):
        model.fit(1, tol=0, order=list(pairs))
        theirs.update(*pairs.values(), verbose=False)
        assert_allclose(model.bound(), theirs.compute_lowerbound(), rtol=1e-9)
        for node, peer in pairs.items():
            first, *second = peer.get_moments()
            ours = node.moments[0] if isinstance(node, Dirichlet) else node.mean
            assert_allclose(ours, np.broadcast_to(first, ours.shape), rtol=1e-8, atol=1e-10)
            if isinstance(node, VectorGaussian):
                square = node.posterior["covariance"] + ours[..., None] * ours[..., None, :]
                assert_allclose(square, second[0], rtol=1e-8, atol=1e-10)
            elif second and not isinstance(node, Gaussian):
                assert_allclose(node.moments[1].ravel(), np.ravel(second[0]), rtol=1e-8)


def clusters():
    rng = np.random.default_rng(1)
    x = rng.normal(size=(90, 2)) + 4 * rng.normal(size=(3, 2)).repeat(30, axis=0)
    return x, rng.integers(4, size=90)


def test_gaussian():
    x = np.random.default_rng(0).normal(3, 2, 20)
    mean, precision = Gaussian(0.0, 1e-3), Gamma(1e-3, 1e-3)
    their_mean, their_precision = bp.GaussianARD(0, 1e-3), bp.Gamma(1e-3, 1e-3)
    theirs = bp.GaussianARD(their_mean, their_precision, plates=(20,))
    theirs.observe(x)
    ours = Gaussian(mean, precision, plates=20).observe(x)
    compare(ours, theirs, {mean: their_mean, precision: their_precision})


@pytest.mark.parametrize("missing", [False, True])
def test_mixture(missing):
    (x, labels), seen = clusters(), (np.arange(90) % 7 > 0) | (not missing)
    weights = Dirichlet(np.full(4, 0.1))
    choice = Categorical(weights, plates=90).initialize(labels)
    means, precisions = VectorGaussian(np.zeros(2), 0.01, plates=4), Wishart(2, np.eye(2), plates=4)
    ours = Mixture(choice, VectorGaussian, means, precisions)
    ours.observe(np.where(seen[:, None], x, np.nan))
    pairs = {
        means: bp.Gaussian(np.zeros(2), 0.01 * np.eye(2), plates=(4,)),
        precisions: bp.Wishart(2, np.eye(2), plates=(4,)),
        weights: bp.Dirichlet(np.full(4, 0.1)),
    }
    pairs[choice] = bp.Categorical(pairs[weights], plates=(90,))
    pairs[choice].initialize_from_value(labels)
    theirs = bp.Mixture(pairs[choice], bp.Gaussian, pairs[means], pairs[precisions])
    theirs.observe(x, mask=seen)
    compare(ours, theirs, pairs)


@pytest.mark.parametrize("missing", [0, 0.2])
def test_pca(missing):
    rng = np.random.default_rng(2)
    y = rng.normal(size=(40, 2)) @ rng.normal(size=(2, 6)) + 0.1 * rng.normal(size=(40, 6))
    seen, start = rng.random(y.shape) >= missing, rng.normal(size=(6, 4))
    relevance, noise = Gamma(1e-3, 1e-3, dim=4), Gamma(1e-3, 1e-3)
    basis = VectorGaussian(np.zeros(4), relevance, plates=6).initialize(start)
    codes = VectorGaussian(np.zeros(4), 1.0, plates=(40, 1))
    ours = Gaussian(Linear(basis, codes), noise).observe(np.ma.masked_array(y, ~seen))
    their_relevance = bp.Gamma(1e-3, 1e-3, plates=(4,))
    pairs = {
        codes: bp.GaussianARD(0, 1, shape=(4,), plates=(40, 1)),
        basis: bp.GaussianARD(0, their_relevance, shape=(4,), plates=(6,)),
        relevance: their_relevance,
        noise: bp.Gamma(1e-3, 1e-3),
    }
    pairs[basis].initialize_from_value(start)
    theirs = bp.GaussianARD(bp.Dot(pairs[basis], pairs[codes]), pairs[noise])
    theirs.observe(y, mask=seen)
    compare(ours, theirs, pairs)


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
def test_maximum_likelihood_mixture_is_em():
    x, labels = clusters()
    weights = Dirichlet(np.ones(4), estimate="ml")
    parameters = NormalWishart(0.0, 1, 2, np.eye(2), plates=4, estimate="ml")
    choice = Categorical(weights, plates=90).initialize(labels)
    model = Model(Mixture(choice, VectorGaussian, parameters).observe(x)).fit(1, tol=0)
    start = {"means_init": parameters.mean, "precisions_init": parameters.precision}
    theirs = GaussianMixture(4, max_iter=5, tol=0, reg_covar=0, weights_init=weights.mean, **start)
    theirs.fit(x)
    model.fit(5, tol=0)
    assert_allclose(parameters.mean, theirs.means_)
    assert_allclose(parameters.precision, theirs.precisions_)
    assert_allclose(model.bound(), 90 * theirs.score(x))
