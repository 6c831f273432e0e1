"""Learning a prior from other categories."""

from collections.abc import Iterable, Sequence
from dataclasses import replace
from functools import partial

import numpy as np
from scipy.optimize import brentq
from scipy.special import digamma

from partsmodel._checks import whole
from partsmodel._threads import ordered_map
from partsmodel.bayes.gaussians import joint_reply
from partsmodel.bayes.plates import Arrays
from partsmodel.bayes.points import Points, Source, listed, with_points
from partsmodel.bayes.precisions import NormalWishart, invert
from partsmodel.bayes.prior import Belief, Prior
from partsmodel.bayes.seeds import started_graph
from partsmodel.errors import InputError

AXES = 128  # kept for the learned basis
KEPT_BACKGROUNDS = 50
GROUP = 8  # images of a category that one model is fitted to
PARTS, BEAM = 24, 32  # of those models
ROUNDS = 5  # of maximising the evidence for the appearance prior


def learn_prior(
    categories: Iterable[Iterable[Source]],
    backgrounds: Iterable[Source],
    *,
    n_coefficients: int = 40,
    n_jobs: int | None = None,
) -> Prior:
    """Learn clutter from background images, and how parts vary from other categories' images.

    A constellation is fitted to every 8 images of each category, and the prior is fitted to their
    parts. With no categories it keeps the broad values that those fits start from.
    """
    whole(n_coefficients, "n_coefficients", 1, AXES // 2)
    groups = []
    for number, category in enumerate(listed(categories, "categories")):
        images = with_points(category, f"categories[{number}]", n_jobs)
        if len(images) < 2:
            raise InputError(
                f"categories[{number}] needs two or more images to show how parts vary"
            )
        step = max(len(images) // GROUP, 1)
        groups += [images[start::step] for start in range(step)]
    prior = _broad_prior(with_points(backgrounds, "backgrounds", n_jobs), n_coefficients)
    if not groups:
        return prior
    fits = ordered_map(partial(_part_statistics, prior), groups, n_jobs)
    count, first, second, presence, variance, spread = map(np.concatenate, zip(*fits, strict=True))
    appearance = prior.appearance
    for _ in range(ROUNDS):
        parts = NormalWishart(*appearance, plates=len(count))
        parts.update([joint_reply(count, first, second)])
        appearance = _closest_normal_wishart(parts.moments)
    return replace(
        prior,
        appearance=appearance,
        shape_variance=variance.mean(axis=0),
        shape_count=float(
            variance.mean(axis=0)[:2].sum() / max(spread.mean(), variance[:, :2].mean())
        ),
        presence=_closest_beta(presence),
    )


def _broad_prior(images: Sequence[Points], dim: int) -> Prior:
    count = sum(len(image.places) for image in images)
    centre = sum(image.descriptors.sum(axis=0, dtype=float) for image in images) / count
    centre = np.asarray(centre, np.float32)
    scatter = np.zeros((len(centre), len(centre)))
    for image in images:
        centred = image.descriptors - centre
        scatter += centred.T @ centred
    variances, axes = (each[..., ::-1] for each in np.linalg.eigh(scatter / count))
    if variances[2 * dim - 1] < 1e-6:
        raise InputError(f"backgrounds hold too few distinct interest points ({count}): add images")
    # Points of log size s have density / exp(2 s) to the unit area, and sizes span about e^2.
    density = np.mean([np.exp(2 * image.places[:, 2]).sum() / image.area for image in images]) / 2
    prior = Prior(
        centre=centre,
        axes=axes[:, :AXES].astype(np.float32),
        spreads=np.sqrt(variances[:dim]),
        density=float(density),
        backgrounds=[],
        appearance=Belief(np.zeros(dim), 0.8, 60 + dim - 1, 60 * 0.45 * np.eye(dim)),
        shape_variance=np.square([0.035, 0.035, 0.2]),
        shape_count=0.01,
        presence=np.array([2.0, 4.0]),
    )
    kept = images[:: max(len(images) // KEPT_BACKGROUNDS, 1)][:KEPT_BACKGROUNDS]
    return replace(prior, backgrounds=[(image.places, prior.project(image)) for image in kept])


def _part_statistics(prior: Prior, images: Sequence[Points]) -> Arrays:
    """For each part: appearance sums, presence pseudo-counts, shape variances, distance out."""
    graph = started_graph(prior, "bayes", images, PARTS, 1, BEAM)
    graph.sweep()
    count, first, second = (sums[0] for sums in graph.hypotheses.shape_sums)
    mean = first / count
    variance = ((second.diagonal() - count * mean**2) / (count - 1)).reshape(-1, 3)
    places = mean.reshape(-1, 3)[:, :2]
    return (
        *(sums[0] for sums in graph.hypotheses.appearance_sums()),
        graph.presence.posterior["concentration"][0],
        (variance * (count - 1) + prior.shape_variance) / count,
        ((places - places.mean(axis=0)) ** 2).sum(axis=1),
    )


def _closest_normal_wishart(moments: Arrays) -> Belief:
    """The Normal-Wishart whose moments are the mean of these."""
    pull, square, precision, log_det = (moment.mean(axis=0) for moment in moments)
    covariance, plain_log_det = invert(precision)
    mean, dim = covariance @ pull, len(pull)

    def excess(dof: float) -> float:
        gap = digamma((dof - np.arange(dim)) / 2).sum() - dim * np.log(dof / 2)
        return float(gap - (log_det - plain_log_det))

    # Above dim, a new part's appearance has a finite variance and the MAP estimate exists.
    dof = brentq(excess, dim + 2, 1e9) if excess(dim + 2) < 0 else dim + 2
    return Belief(mean, float(dim / (square - pull @ mean)), float(dof), dof * covariance)


def _closest_beta(counts: np.ndarray) -> np.ndarray:
    """The Beta with the mean and variance of an even mixture of these, and a mode."""
    total = counts.sum(axis=1)
    found = counts[:, 1] / total
    mean, variance = found.mean(), found.var() + np.mean(found * (1 - found) / (total + 1))
    shares = np.array([1 - mean, mean])
    return shares * max(shares.prod() / variance - 1, 1.1 / shares.min())
