"""Variational message passing, and the Bayesian constellation model built on it."""

from partsmodel.bayes.constellation import Constellation, Detection
from partsmodel.bayes.discrete import Categorical, Dirichlet
from partsmodel.bayes.gaussians import Gaussian, Linear, VectorGaussian
from partsmodel.bayes.mixture import Mixture
from partsmodel.bayes.model import Model
from partsmodel.bayes.points import Points, describe
from partsmodel.bayes.precisions import Gamma, NormalWishart, Wishart
from partsmodel.bayes.prior import Prior
from partsmodel.bayes.transfer import learn_prior

__all__ = [
    "Categorical",
    "Constellation",
    "Detection",
    "Dirichlet",
    "Gamma",
    "Gaussian",
    "Linear",
    "Mixture",
    "Model",
    "NormalWishart",
    "Points",
    "Prior",
    "VectorGaussian",
    "Wishart",
    "describe",
    "learn_prior",
]
