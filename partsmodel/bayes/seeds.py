"""Where learning starts: constellations of one image's points that recur in the others."""

from collections.abc import Sequence

import numpy as np

from partsmodel.bayes.densities import Density
from partsmodel.bayes.gaussians import VectorGaussian
from partsmodel.bayes.graph import Graph
from partsmodel.bayes.hypotheses import Found, Shape, log_ratio
from partsmodel.bayes.nodes import Estimate
from partsmodel.bayes.points import Points
from partsmodel.bayes.prior import Prior

MAX_SEEDS = 6  # tried for each component
MAX_VOTERS = 8  # other images that choose a seed's points
MATCHES = 3  # considered for each point
FRAMES = 48  # shifts and zooms tried between two images
MIN_GAP = 0.4  # between parts of like size, as a share of that size


def clutter_node(coefficients: np.ndarray) -> VectorGaussian:
    count, dim = coefficients.shape
    node = VectorGaussian(np.zeros(dim), 1.0, plates=(count, 1, 1), name="coefficients")
    return node.observe(coefficients[:, None, None])


def pair_ratios(prior: Prior, a: np.ndarray, b: np.ndarray) -> np.ndarray:
    """The log ratio of each of b, under a Gaussian part that has been seen once, as each of a."""
    mean, count, dof, scatter = prior.appearance
    covariance = scatter / (dof + 1 - len(mean)) * (count + 2) / (count + 1)
    root = np.linalg.cholesky(np.linalg.inv(covariance))
    means = (a + count * mean) / (count + 1) @ root
    seen = b @ root
    own = ((b**2).sum(axis=1) - (seen**2).sum(axis=1)) / 2 + np.log(root.diagonal()).sum()
    return means @ seen.T - (means**2).sum(axis=1)[:, None] / 2 + own


def support(prior: Prior, ratios: np.ndarray, here: np.ndarray, there: np.ndarray) -> np.ndarray:
    """What each point of `here` gains from `there`, under the shift and zoom that gain most."""
    near = np.argsort(-ratios, axis=1)[:, :MATCHES]
    gains, matched = np.take_along_axis(ratios, near, 1), there[near]
    i, k = np.unravel_index(np.argsort(-gains, axis=None)[:FRAMES], gains.shape)
    variance = 2 * prior.shape_variance
    zoom = (matched[i, k, 2] - here[i, 2])[:, None, None]
    errors = (matched[..., 2] - here[:, None, 2] - zoom) ** 2 / variance[2]
    for axis in range(2):
        offsets = (matched[..., axis] - matched[i, k, axis, None, None]) * np.exp(-zoom)
        errors += (offsets - (here[:, axis] - here[i, axis, None])[..., None]) ** 2 / variance[axis]
    peak = 2 * here[:, 2] - np.log(prior.density) - np.log(2 * np.pi * variance).sum() / 2
    votes = np.maximum((gains - errors / 2).max(axis=2) + peak, 0)
    return votes[votes.sum(axis=1).argmax()]


def spread_out(places: np.ndarray, merit: np.ndarray, count: int) -> np.ndarray:
    """The best points, passing over near-copies of those already taken while others remain."""
    merit, taken = merit.copy(), []
    for _ in range(count):
        best = merit.argmax()
        taken.append(best)
        offsets = places - places[best]
        gaps = np.hypot(*offsets[:, :2].T) / np.exp(places[best, 2])
        merit[(gaps < MIN_GAP) & (np.abs(offsets[:, 2]) < 0.5)] -= 1e6
        merit[best] = -np.inf
    return np.array(taken)


def one_shot(prior: Prior, places: np.ndarray, coefficients: np.ndarray) -> Density:
    """The predictive density after one sight of these parts."""
    graph = Graph(prior, "bayes", places[None], [places], clutter_node(coefficients), 1)
    broad = np.diag(np.tile(prior.shape_variance, len(places)))
    found = Found(np.zeros(1), np.arange(len(places))[None])
    graph.start([[found]], [Shape(places, places.ravel(), broad)])
    return graph.density()


def first_hypotheses(
    prior: Prior,
    places: Sequence[np.ndarray],
    coefficients: Sequence[np.ndarray],
    parts: int,
    components: int,
    beam: int,
) -> tuple[list[list[Found]], list[Shape]]:
    """Hypotheses by image and component, under the seeds that best predict the other images."""
    images = range(len(places))
    sizes = np.array([len(each) for each in places])
    parts = min(parts, int(np.median(sizes)))
    usable = np.flatnonzero(sizes >= parts)
    # The images may be listed view by view, so each run of them has seeds, and votes first.
    runs = np.array_split(usable, components)
    seeds = np.concatenate([run[:: max(len(run) // MAX_SEEDS, 1)][:MAX_SEEDS] for run in runs])
    tried, shapes = [], []
    for seed in seeds:
        here = places[seed]
        merit = here[:, 2] - np.log(np.arange(len(here)) + 5) / 2  # large, and strong
        first = next(run[0] for run in runs if seed in run)
        for other in [i for i in np.roll(images, -first) if i != seed][:MAX_VOTERS]:
            ratios = pair_ratios(prior, coefficients[seed], coefficients[other])
            merit += np.sqrt(support(prior, ratios, here, places[other]))
        taken = spread_out(here, merit, parts)
        density = one_shot(prior, here[taken], coefficients[seed][taken])
        tried.append([density.search(places[i], coefficients[i], beam)[0] for i in images])
        shapes.append(density.shapes[0])
    scores = np.array([[log_ratio([found]) for found in row] for row in tried])
    scores[np.arange(len(seeds)), seeds] = 0  # a seed earns nothing from its own image
    chosen: list[int] = []
    for _ in range(min(components, len(seeds))):
        best = np.maximum(scores, scores[chosen].max(axis=0, initial=-np.inf))
        # A chosen seed's image is explained already. Counting it would favour more of that view.
        gains = np.delete(best, seeds[chosen], axis=1).sum(axis=1)
        gains[chosen] = -np.inf
        chosen.append(int(gains.argmax()))
    return [[tried[c][i] for c in chosen] for i in images], [shapes[c] for c in chosen]


def started_graph(
    prior: Prior, method: Estimate, images: Sequence[Points], parts: int, components: int, beam: int
) -> Graph:
    """The graph of these images on the prior's basis, ready to sweep. All methods start alike."""
    places = [image.places for image in images]
    coefficients = [prior.coefficients(image) for image in images]
    found, shapes = first_hypotheses(prior, places, coefficients, parts, components, beam)
    templates = np.array([shape.template for shape in shapes])
    graph = Graph(prior, method, templates, places, clutter_node(np.vstack(coefficients)), beam)
    graph.start(found, shapes)
    return graph
