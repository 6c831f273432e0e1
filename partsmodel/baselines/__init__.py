"""Bag-of-features classifiers and boosting, as scikit-learn estimators."""

from partsmodel.baselines.bag import BagOfFeatures
from partsmodel.baselines.boosting import AdaBoost
from partsmodel.baselines.distances import (
    bin_similarity,
    chi2_distances,
    intersection_kernel,
    l1_distances,
    quadratic_distances,
)
from partsmodel.baselines.drawing import draw_confusion, draw_topics
from partsmodel.baselines.naive_bayes import NaiveBayes
from partsmodel.baselines.neighbours import NearestNeighbours
from partsmodel.baselines.plsa import PLSA
from partsmodel.baselines.pyramid_match import PyramidGrid, pyramid_match_kernel
from partsmodel.baselines.sets import FeatureSets, Signatures
from partsmodel.baselines.svm import KernelSVM, LinearSVM
from partsmodel.baselines.transport import emd_distances

__all__ = [
    "PLSA",
    "AdaBoost",
    "BagOfFeatures",
    "FeatureSets",
    "KernelSVM",
    "LinearSVM",
    "NaiveBayes",
    "NearestNeighbours",
    "PyramidGrid",
    "Signatures",
    "bin_similarity",
    "chi2_distances",
    "draw_confusion",
    "draw_topics",
    "emd_distances",
    "intersection_kernel",
    "l1_distances",
    "pyramid_match_kernel",
    "quadratic_distances",
]
