"""Features, inference and learning through their public functions, for timing.py."""

from functools import partial

import cv2
import diplib
import numpy as np
from scipy import ndimage
from skimage import data
from timing_clock import Row, alone, race, seconds

from partsmodel.features import HogSkin, Pyramid, hog, learn_skin
from partsmodel.features.regions import find_regions
from partsmodel.inference import (
    BoxPotts,
    Potts,
    Spring,
    distance_transform,
    max_marginals,
    tree_map,
)
from partsmodel.inference.grid import Grid, GridModel
from partsmodel.learning import (
    ISVM1,
    ISVM2,
    Candidates,
    CompactQP,
    DualDecomposition,
    RankingProblem,
)


def gradients(inputs):
    for size, cell in inputs.sizes(
        ((720, 405), 8), ((720, 405), 4), ((64, 64), 8), ((1920, 1080), 8)
    ):
        image = cv2.resize(data.astronaut(), size)
        # One window over the image, with the usual blocks of 2 x 2 cells and 9 bins.
        window = tuple(side // cell * cell for side in size)
        peer = cv2.HOGDescriptor(window, (2 * cell,) * 2, (cell,) * 2, (cell,) * 2, 9)
        yield from race(
            f"`hog`, {size[0]} x {size[1]} colour, cell {cell}",
            partial(hog, image, cell),
            {"OpenCV": partial(peer.compute, image)},
            {"OpenCV": 2} if size == (720, 405) else {},
        )


def features(inputs):
    colours = data.astronaut()[:200, :200]
    learn = partial(learn_skin, colours.reshape(100, 10, 40, 3), data.coffee().reshape(-1, 3))
    yield alone("`learn_skin`, 100 instances of 10 spots", learn)
    for size in inputs.sizes((240, 200), (1920, 1080)):
        image, name = cv2.resize(data.astronaut(), size), f"{size[0]} x {size[1]}"
        yield alone(f"`HogSkin`, {name}", partial(HogSkin(learn(), outline=True), image))
        yield from race(
            f"`Pyramid.rescaled`, {name}, to 0.3",
            lambda image=image: Pyramid(image).rescaled(0.3),
            {"OpenCV": partial(cv2.resize, image, None, None, 0.3, 0.3, cv2.INTER_AREA)},
        )
    for side in inputs.sizes(256, 1024):
        grey = cv2.resize(data.camera(), (side, side))
        yield from race(
            f"`find_regions`, {side} x {side}",
            partial(find_regions, grey),
            {"OpenCV SIFT": partial(cv2.SIFT_create(300).detect, grey)},
            note="the peer cuts no patches, and searches other scales",
        )


def transform(inputs):
    noise = np.random.default_rng(1).normal(size=(512, 512)).astype(np.float32)
    smooth = ndimage.gaussian_filter(noise, 3)
    # OpenCV takes only binary images: it gets the one that marks the highest scores.
    for name, scores, weight, marked in inputs.sizes(
        ("noise", noise, 0.01, noise > 2.3),
        ("noise", noise, 1, noise > 0),
        ("smooth", smooth / smooth.std(), 0.05, smooth > smooth.std()),
        ("noise", noise, 0.0001, noise > 3.5),
        ("binary", np.where(noise > 2.3, np.float32(0), -np.inf), 1, noise > 2.3),
        ("noise", noise[:32, :32].copy(), 0.01, noise[:32, :32] > 2.3),
    ):
        binary, costs = (~marked).astype(np.uint8), diplib.Image(np.minimum(-scores, 1e9))
        parabola = diplib.SE([weight**-0.5] * 2, "parabolic")
        ours = partial(distance_transform, scores, (weight, weight))
        peers = {
            "OpenCV": partial(cv2.distanceTransform, binary, cv2.DIST_L2, cv2.DIST_MASK_PRECISE),
            "DIPlib": partial(diplib.Erosion, costs, parabola),
        }
        np.testing.assert_allclose(-ours()[0], np.asarray(peers["DIPlib"]()), atol=1e-3)
        work = f"`distance_transform`, {len(scores)} x {len(scores)}, {name}, weight {weight}"
        goals = {"OpenCV": 1.5, "DIPlib": 2} if len(scores) == 512 else {}
        yield from race(work, ours, peers, goals, "the peer gives no argmax")


def max_plus(unaries, tables):
    """The best score in NumPy. It checks nothing, and does not find the labels."""
    beliefs = list(unaries)
    for (parent, child), table in reversed(tables.items()):
        beliefs[parent] = beliefs[parent] + (table + beliefs[child]).max(axis=1)
    return beliefs[0].max()


def potts(pairs):
    return {edge: Potts(listed, 1.0) for edge, listed in pairs.items()}


def tables(inputs):
    rng = np.random.default_rng(1)
    edges = [(int(rng.integers(child)), child) for child in range(1, 10)]
    for n in inputs.sizes(1000, 30):
        unaries = list(rng.normal(size=(10, n)).astype(np.float32))
        dense = {edge: rng.standard_normal((n, n), np.float32) for edge in edges}
        valid = {edge: rng.random((n, n)) < 0.01 for edge in edges}
        pairs = {edge: np.argwhere(marks) for edge, marks in valid.items()}
        written_out = {edge: marks.astype(np.float32) for edge, marks in valid.items()}
        for name, ours, terms, goal in [
            ("dense tables", partial(tree_map, unaries, dense), dense, 2),
            ("Potts, 1% valid", partial(tree_map, unaries, potts(pairs)), written_out, 20),
            (
                "the Potts terms made too",
                lambda unaries=unaries, pairs=pairs: tree_map(unaries, potts(pairs)),
                written_out,
                0,
            ),
        ]:
            np.testing.assert_allclose(ours()[1], max_plus(unaries, terms), rtol=1e-5)
            yield from race(
                f"`tree_map`, 10 parts x {n:,} labels, {name}",
                ours,
                {"NumPy": partial(max_plus, unaries, terms)},
                {"NumPy": goal} if n == 1000 else {},
                "the peer finds only the score",
            )
        work = f"`max_marginals`, 10 parts x {n:,} labels, dense tables"
        yield alone(work, partial(max_marginals, unaries, dense))
    for side in inputs.sizes(16, 256):
        grids = list(rng.standard_normal((10, side, side), np.float32))
        for term in Spring((0.1, 0.1), (1, 2)), BoxPotts((-2, 2), (0, 5), 1.0):
            work = f"`tree_map`, 10 grids of {side} x {side}, `{type(term).__name__}`"
            yield alone(work, partial(tree_map, grids, dict.fromkeys(edges, term)))


def responses(inputs):
    """The yardstick is the time that as many operations take in a large float32 product."""
    rng = np.random.default_rng(1)
    square = rng.standard_normal((1024, 1024), np.float32)
    peak = 2 * 1024**3 / seconds(lambda: square @ square)
    for types in inputs.sizes([6] * 16, [9] * 22):
        model = GridModel(types, {}, 5, 39)
        grid = Grid(model, rng.random((54, 94, model.channels)))
        weights = rng.standard_normal(model.n_weights + 1, np.float32)
        out = np.empty(sum(grid.sizes), np.float32)
        operations = 2 * out.size * model.template_length
        for ceiling in 0, 1:
            prepared = model.prepare(weights, ceiling)
            taken = seconds(partial(grid.score_labels, prepared, out))
            kind = "rounded to bytes" if prepared.ceiling else "float"
            work = f"responses, {sum(types)} templates of 5 x 5 x 39 on 54 x 94 cells, {kind}"
            note = f"{operations / taken / 1e9:.0f} against {peak / 1e9:.0f} G operations a second"
            yield Row(work, taken, "NumPy's matrix product", operations / peak, note=note)


def learners(inputs):
    """A chain of three parts whose true labels stand out a little. See also learners.py."""
    rng = np.random.default_rng(1)

    def example(labels):
        x, truth = rng.normal(size=(3, labels, 10)), rng.integers(labels, size=3)
        x[range(3), truth] += 1
        pairs = {
            (a, a + 1): [truth[a : a + 2], *rng.integers(labels, size=(labels, 2))] for a in (0, 1)
        }
        return Candidates(x, pairs), truth, np.arange(labels) != truth[:, None]

    for n, labels in inputs.sizes((20, 10), (500, 200)):
        problem = RankingProblem([example(labels) for _ in range(n)])
        chosen = [kind(C=0.1, tol=0.01, n_jobs=1) for kind in (DualDecomposition, ISVM1, ISVM2)]
        for learner in chosen + [CompactQP(C=0.1)] * (n == 20):
            work = f"`{type(learner).__name__}.fit`, {n} examples of 3 parts x {labels} labels"
            taken = seconds(partial(learner.fit, problem))
            yield Row(work, taken, note=f"to a gap of {learner.gap_:.1%}")


JOBS = gradients, features, transform, tables, responses, learners
