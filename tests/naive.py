"""Slow twins of the kernels, written from the definitions, and random problems to try them on."""

import itertools
from dataclasses import dataclass

import cvxpy as cp
import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from partsmodel.inference import BoxPotts, PairFeatures, Spring
from partsmodel.inference.grid import Grid, GridModel, TypedSpring
from partsmodel.learning import Candidates, DetectionProblem, RankingProblem


def all_scores(unaries, tables):
    """The score of every labelling, as an array with one axis a part."""
    total = np.zeros([u.size for u in unaries])
    grids = np.indices(total.shape)
    for part, scores in enumerate(unaries):
        total += scores.ravel()[grids[part]]
    for (a, b), table in tables.items():
        total += table[grids[a], grids[b]]
    return total


def grid_offsets(shape):
    """dy and dx from each cell (rows) to each cell (columns)."""
    y, x = np.indices(shape).reshape(2, -1)
    return y[None] - y[:, None], x[None] - x[:, None]


def random_edges(rng, n_parts, shape="tree"):
    """Edges in random directions, between parts numbered at random."""
    names, edges = rng.permutation(n_parts).tolist(), []
    for child in range(1, n_parts):
        if shape == "forest" and rng.random() < 0.5:
            continue
        parent = {"chain": child - 1, "star": 0}.get(shape, rng.integers(child))
        edges.append((names[parent], names[child])[:: rng.choice([1, -1])])
    return sorted(edges)


@dataclass
class Enumerated:
    """An example with the features of every one of its poses."""

    scene: object
    poses: np.ndarray
    features: np.ndarray

    @classmethod
    def of(cls, scene, unary, pairwise):
        poses = np.array(list(itertools.product(*[range(len(x)) for x in unary])))
        columns = [x[poses[:, a]] for a, x in enumerate(unary)]
        columns += [table[poses[:, a], poses[:, b]] for (a, b), table in pairwise.items()]
        return cls(scene, poses, np.hstack(columns))

    def at(self, labels):
        return self.features[(self.poses == labels).all(axis=1)][0]


def random_example(rng, lengths, edges, term="potts", density=0.4, occlusion=False):
    sizes = [4 if term in ("spring", "box") else rng.integers(2, 5) for _ in lengths]
    unary = [
        rng.normal(size=(h, d)).astype(np.float32) for h, d in zip(sizes, lengths, strict=True)
    ]
    given, tables = {}, {}
    dy, dx = grid_offsets((2, 2))
    for a, b in edges:
        if term == "potts":
            valid = np.tile(rng.random((sizes[a], sizes[b])) < density, (1 + occlusion,) * 2)
            given[a, b], tables[a, b] = np.argwhere(valid), valid[:, :, None]
        elif term == "features":
            tables[a, b] = rng.normal(size=(sizes[a], sizes[b], 2)).astype(np.float32)
            given[a, b] = PairFeatures(tables[a, b])
        elif term == "spring":
            given[a, b], tables[a, b] = Spring(anchor=(0, 1)), -(np.dstack([dy, dx - 1]) ** 2)
        else:
            given[a, b], tables[a, b] = BoxPotts((0, 1), (0, 0)), ((dy >= 0) & (dx == 0))[..., None]
    if occlusion:
        unary = [np.block([[x, 0 * x[:, :1]], [0 * x, 0 * x[:, :1] + 1]]) for x in unary]
    shaped = [x.reshape(2, 2, -1) for x in unary] if term in ("spring", "box") else unary
    return Enumerated.of(Candidates(shaped, given), unary, tables)


@dataclass
class Twin:
    """A problem, beside the same problem with all its poses written out."""

    problem: object
    rankings: list  # (features of all poses - truth's, losses)
    positives: list  # features
    negatives: list  # features of all its poses

    def objective(self, w, bias, C, xp=np):
        total = sum(xp.max(x @ w + loss) for x, loss in self.rankings)
        total += sum(xp.maximum(0, 1 - x @ w - bias) for x in self.positives)
        total += sum(xp.maximum(0, 1 + bias + xp.max(x @ w)) for x in self.negatives if len(x))
        return xp.sum(w**2) / 2 + C * total

    def optimum(self, C):
        w, bias = cp.Variable(self.problem.n_weights), cp.Variable()
        floors = [w[index] >= 0 for index in self.problem.nonnegative]
        task = cp.Problem(cp.Minimize(self.objective(w, bias, C, cp)), floors)
        return task.solve(cp.CLARABEL), w.value


def twin_of(rng, examples, objective):
    """Random truths and losses on these examples."""
    twin = Twin(None, [], [], [])
    ranked, positives, negatives = [], [], []
    for number, example in enumerate(examples):
        truth = example.poses[rng.integers(len(example.poses))]
        places = example.scene.graph.places()
        where = example.poses % places
        if objective != "detection":
            losses = [rng.random(h).astype(np.float32) for h in places]
            for loss, label in zip(losses, truth, strict=True):
                loss[label % len(loss)] = 0
            ranked.append((example.scene, truth, losses))
            total = sum(loss[where[:, a]] for a, loss in enumerate(losses))
            twin.rankings.append((example.features - example.at(truth), total))
        if objective == "ranking":
            continue
        if number % 3 < 2:
            positives.append((example.scene, truth))
            twin.positives.append(example.at(truth))
        if number % 3 == 1:
            near = [np.arange(h) == label % h for h, label in zip(places, truth, strict=True)]
            negatives.append((example.scene, near))
            twin.negatives += [example.features[~n[where[:, a]]] for a, n in enumerate(near)]
        if number % 3 == 2:
            negatives.append(example.scene)
            twin.negatives.append(example.features)
    problems = [RankingProblem(ranked)] if ranked else []
    problems += [DetectionProblem(positives, negatives)] if positives else []
    twin.problem = sum(problems[1:], problems[0])
    return twin


def random_twin(seed, objective, n_parts=3, shape="tree", n=9, length=6, **options):
    rng = np.random.default_rng(seed)
    edges, lengths = random_edges(rng, n_parts, shape), rng.integers(2, length + 1, n_parts)
    examples = [random_example(rng, lengths, edges, **options) for _ in range(n)]
    return twin_of(rng, examples, objective)


def max_marginals(total):
    """Of an array from `all_scores`."""
    axes = set(range(total.ndim))
    return [total.max(axis=tuple(axes - {part})) for part in range(total.ndim)]


def random_model(rng, n_parts, shape="tree", most_types=3, size=2, channels=2, far=1, forbid=0.2):
    types = rng.integers(1, most_types + 1, n_parts).tolist()
    springs = {
        (a, b): TypedSpring(
            rng.integers(-far, far + 1, (types[b], 2)),
            rng.integers(0, far + 2, (types[b], 2)),
            rng.choice([0.25, 0.5, 1], (types[b], 2)),
            rng.choice([0, 0.5, 1], (types[a], types[b]), p=[forbid, 0.5, 0.5 - forbid]),
        )
        for a, b in random_edges(rng, n_parts, shape)
    }
    return GridModel(types, springs, size, channels, 0.5)


def grid_features(grid):
    """Each part's (labels, d) features, each edge's (labels, labels, d), and its allowed pairs."""
    model, unary, pairwise, allowed = grid.model, [], {}, {}
    windows = sliding_window_view(grid.features, (model.size, model.size, model.channels))
    patches = windows.reshape(grid.places, -1).astype(float)
    for types in model.types:
        constants = np.full((grid.places, 1), model.constant)
        unary.append(np.hstack([np.kron(np.eye(types), x) for x in (patches, constants)]))
    offsets = np.dstack(grid_offsets(grid.shape))
    for (a, b), spring in model.springs.items():
        S, T = spring.pairing.shape
        features = np.zeros((S, grid.places, T, grid.places, (4 + S) * T))
        valid = np.zeros(features.shape[:-1], bool)
        for s, t in np.ndindex(S, T):
            stretch = offsets - spring.anchors[t]
            y, x = np.moveaxis(stretch * spring.units[t], -1, 0)
            features[s, :, t, :, 4 * t : 4 * t + 4] = np.dstack([y, y * y, x, x * x])
            features[s, :, t, :, (4 + s) * T + t] = spring.pairing[s, t]
            valid[s, :, t] = (abs(stretch) <= spring.reach[t]).all(-1) & (spring.pairing[s, t] != 0)
        allowed[a, b] = valid.reshape(S * grid.places, -1)
        pairwise[a, b] = features.reshape(*allowed[a, b].shape, -1)
    return unary, pairwise, allowed


def grid_twin(seed, objective, n_parts=3, n=6):
    """A problem on small grids, each of which has one place excluded."""
    rng, examples = np.random.default_rng(seed), []
    while len(examples) < n:
        if not examples:
            model = random_model(rng, n_parts, most_types=2, size=1, channels=3)
        excluded = rng.permutation(6).reshape(2, 3) == 0
        grid = Grid(model, rng.normal(size=(2, 3, 3)), excluded)
        unary, pairwise, allowed = grid_features(grid)
        every = Enumerated.of(grid, unary, pairwise)
        kept = ~excluded.ravel()[every.poses % 6].any(axis=1)
        for (a, b), valid in allowed.items():
            kept &= valid[every.poses[:, a], every.poses[:, b]]
        if kept.any():
            examples.append(Enumerated(grid, every.poses[kept], every.features[kept]))
    return twin_of(rng, examples, objective)
