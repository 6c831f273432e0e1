"""An appearance basis learned within the constellation, by Bayesian probabilistic PCA."""

import numpy as np

from partsmodel.bayes.densities import Density, Predictive
from partsmodel.bayes.gaussians import Gaussian, Linear, VectorGaussian
from partsmodel.bayes.graph import Graph
from partsmodel.bayes.plates import outer
from partsmodel.bayes.precisions import Gamma, invert
from partsmodel.bayes.prior import Prior

BACKGROUND_POINTS = 2000  # they share the basis, so that clutter stays a standard Gaussian


def learn_basis(
    prior: Prior, fitted: Graph, projections: np.ndarray
) -> tuple[np.ndarray, Density, list[float]]:
    """Carry on from a fit on the fixed basis, with the basis and the coefficients hidden.

    A patch is basis @ coefficients + noise. Returns the map from projections to new coefficients,
    the density of those, and the bound's history.
    """
    clutter = np.vstack([each for _, each in prior.backgrounds])
    clutter = clutter[:: max(len(clutter) // BACKGROUND_POINTS, 1)]
    width, dim = prior.whitener.shape
    relevance = Gamma(1e-3, 1e-3, dim=dim, name="relevance")
    basis = VectorGaussian(np.zeros(dim), relevance, plates=width, name="basis")
    noise = Gamma(1e-3, 1e-3, name="noise precision")
    # The fixed basis as probabilistic PCA, so that the prior's coordinates keep their meaning.
    variance = min(clutter[:, dim:].var(), prior.spreads[-1] ** 2 / 2)
    basis.initialize(np.eye(width, dim) * np.sqrt(prior.spreads**2 - variance))
    noise.initialize(1 / variance)
    hidden, observed = [], []
    for patches in (projections, clutter):
        hidden.append(VectorGaussian(np.zeros(dim), 1.0, plates=(len(patches), 1, 1)))
        hidden[-1].initialize((patches @ prior.whitener)[:, None, None])
        observed.append(Gaussian(Linear(basis, hidden[-1]), noise).observe(patches[:, None]))
    old = fitted.hypotheses
    graph = Graph(
        prior, fitted.shape.estimate, old.templates, old.places, hidden[0], old.beam, observed
    )
    graph.resume(fitted)
    bounds = graph.sweep(*hidden, basis, relevance, noise)

    # Along the axes of `information`, a patch measures each coefficient with independent noise.
    # Rescale so that clutter's measurements are standard, and add that noise to each part.
    loadings, density = basis.posterior, graph.density()
    information = noise.mean * (outer(basis.mean, basis.mean) + loadings["covariance"]).sum(axis=0)
    gains, axes = np.linalg.eigh(information)
    whitener = noise.mean * basis.mean @ axes / np.sqrt(gains * (1 + gains))
    signal, parts = axes * np.sqrt(gains / (1 + gains)), density.appearance
    covariance = signal.T @ invert(parts.precision)[0] @ signal + np.diag(1 / (1 + gains))
    precision, log_det = invert(covariance)
    measured = Predictive(parts.mean @ signal, precision, -log_det, parts.dof)
    return whitener, density._replace(appearance=measured), bounds
