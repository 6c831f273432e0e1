"""Where the posterior is in the family, one update is exact and the bound is the evidence."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import stats
from scipy.special import gammaln, multigammaln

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
from partsmodel.bayes.densities import Predictive

RNG = np.random.default_rng(0)
X = RNG.normal(size=(12, 3)) @ RNG.normal(size=(3, 3)) + 2
N, DIM = X.shape
MATRIX = np.eye(3) + 0.3


def test_mean_of_a_gaussian():
    mean = Gaussian(1.0, 0.5)
    model = Model(Gaussian(mean, 4.0, plates=N).observe(X[:, 0])).fit()
    precision = 0.5 + 4 * N
    assert_allclose(mean.posterior["variance"], 1 / precision)
    assert_allclose(mean.mean, (0.5 + 4 * X[:, 0].sum()) / precision)
    evidence = stats.multivariate_normal(np.ones(N), np.eye(N) / 4 + 2).logpdf(X[:, 0])
    assert_allclose(model.bound(), evidence)


@pytest.mark.parametrize("dim", [None, DIM])
def test_isotropic_and_diagonal_precision(dim):
    precision = Gamma(2.0, 3.0, dim=dim)
    model = Model(VectorGaussian(np.zeros(DIM), precision, plates=N).observe(X)).fit()
    columns = X if dim else X.ravel()
    assert_allclose(precision.posterior["shape"], 2 + len(columns) / 2)
    assert_allclose(precision.posterior["rate"], 3 + (columns**2).sum(axis=0) / 2)
    marginal = stats.multivariate_t(shape=1.5 * np.eye(len(columns)), df=4)
    assert_allclose(model.bound(), marginal.logpdf(columns.T).sum())


def test_wishart():
    precision = Wishart(5.0, MATRIX)
    model = Model(VectorGaussian(np.zeros(DIM), precision, plates=N).observe(X)).fit()
    scatter = MATRIX + X.T @ X
    assert_allclose(precision.posterior["scatter"], scatter)
    assert_allclose(precision.mean, (5 + N) * np.linalg.inv(scatter))
    evidence = multigammaln((5 + N) / 2, DIM) - multigammaln(2.5, DIM) - N * DIM / 2 * np.log(np.pi)
    evidence += 2.5 * np.linalg.slogdet(MATRIX)[1] - (5 + N) / 2 * np.linalg.slogdet(scatter)[1]
    assert_allclose(model.bound(), evidence)


def test_normal_wishart_evidence_is_the_product_of_its_predictions():
    def fitted(rows):
        node = NormalWishart(np.ones(DIM), 0.5, 5.0, MATRIX)
        if not len(rows):
            return node, None
        return node, Model(VectorGaussian(node, plates=len(rows)).observe(rows)).fit()

    node, model = fitted(X)
    centred, gap = X - X.mean(axis=0), X.mean(axis=0) - 1
    assert_allclose(node.mean, (0.5 + X.sum(axis=0)) / (0.5 + N))
    scatter = MATRIX + centred.T @ centred + 0.5 * N / (0.5 + N) * np.outer(gap, gap)
    assert_allclose(node.posterior["scatter"], scatter)
    ratios = [Predictive.of(fitted(X[:i])[0]).log_ratio(X[i : i + 1]) for i in range(N)]
    assert_allclose(model.bound(), np.sum(ratios) + stats.norm.logpdf(X).sum())


def test_dirichlet():
    prior, labels = np.array([1.0, 2.0, 0.5]), [0, 2, 2, np.nan, 1, 2]
    weights = Dirichlet(prior)
    model = Model(Categorical(weights, plates=6).observe(labels)).fit()
    counts = prior + np.array([1, 1, 3])
    assert_allclose(weights.posterior["concentration"], counts)
    evidence = gammaln(counts).sum() - gammaln(prior).sum() + gammaln(3.5) - gammaln(8.5)
    assert_allclose(model.bound(), evidence)


def test_rate_of_a_gamma_and_scatter_of_a_wishart():
    rate = Gamma(2.0, 1.0)
    Model(Gamma(3.0, rate, plates=N).observe(X[:, 0] ** 2)).fit()
    assert_allclose(rate.mean, (2 + 3 * N) / (1 + (X[:, 0] ** 2).sum()))
    scatter = Wishart(4.0, np.eye(DIM))
    Model(Wishart(6.0, scatter, plates=2).observe([MATRIX, 2 * MATRIX])).fit()
    assert_allclose(scatter.mean, 16 * np.linalg.inv(np.eye(DIM) + 3 * MATRIX))


def test_linear_regression():
    y = X @ [1, -2, 0.5] + 3 + np.sin(np.arange(N))
    weights = VectorGaussian(np.zeros(DIM), MATRIX)
    line = Linear(X, weights, 3.0)
    model = Model(Gaussian(line, 2.0).observe(y)).fit()
    covariance = np.linalg.inv(MATRIX + 2 * X.T @ X)
    assert_allclose(weights.posterior["covariance"], covariance)
    assert_allclose(line.mean, X @ covariance @ (2 * X.T @ (y - 3)) + 3)
    marginal = X @ np.linalg.inv(MATRIX) @ X.T + np.eye(N) / 2
    assert_allclose(model.bound(), stats.multivariate_normal(cov=marginal).logpdf(y - 3))


def test_offset_of_a_line():
    offset = Gaussian(0.0, 1.0)
    Model(Gaussian(Linear(X, np.ones(DIM), offset), 1.0).observe(X.sum(axis=1) + 5)).fit()
    assert_allclose(offset.mean, 5 * N / (N + 1))


def test_responsibilities_of_a_known_mixture():
    choice = Categorical([0.3, 0.7], plates=N)
    model = Model(Mixture(choice, Gaussian, [0.0, 3.0], [1.0, 4.0]).observe(X[:, 0])).fit()
    joint = [0.3, 0.7] * stats.norm.pdf(X[:, :1], [0, 3], [1, 0.5])
    assert_allclose(choice.mean, joint / joint.sum(axis=1, keepdims=True), atol=1e-12)
    assert_allclose(model.bound(), np.log(joint.sum(axis=1)).sum())


def test_missing_coordinates_are_conditioned_on_the_others():
    node = VectorGaussian(np.zeros(DIM), np.linalg.inv(MATRIX)).observe([1.0, np.nan, -2.0])
    model, known = Model(node).fit(), MATRIX[::2, ::2]
    assert_allclose(node.mean, [1, MATRIX[1, ::2] @ np.linalg.solve(known, [1, -2]), -2])
    assert_allclose(model.bound(), stats.multivariate_normal(cov=known).logpdf([1, -2]))


@pytest.mark.parametrize("estimate", ["ml", "map"])
def test_point_estimates(estimate):
    x, prior = X[:, 0], estimate == "map"
    mean, precision = Gaussian(0.0, 2.0, estimate=estimate), Gamma(3.0, 1.0, estimate=estimate)
    model = Model(Gaussian(mean, precision, plates=N).observe(x)).fit(200, tol=0)
    m, p = mean.mean, precision.mean
    assert_allclose(m, p * x.sum() / (N * p + 2 * prior))
    assert_allclose(p, (N / 2 + 2 * prior) / (((x - m) ** 2).sum() / 2 + prior))
    log_prior = stats.norm.logpdf(m, 0, 0.5**0.5) + stats.gamma.logpdf(p, 3)
    assert_allclose(model.bound(), stats.norm.logpdf(x, m, p**-0.5).sum() + prior * log_prior)


def test_map_normal_wishart_is_the_posterior_mode():
    nodes = [NormalWishart(0.0, 0.5, 5.0, MATRIX, estimate=each) for each in ("bayes", "map")]
    for node in nodes:
        Model(VectorGaussian(node, plates=N).observe(X)).fit()
    assert_allclose(nodes[1].mean, nodes[0].mean)
    assert_allclose(nodes[1].precision, nodes[0].precision * (5 + N - DIM) / (5 + N))
