"""Time the kernels beside their peers, through the public functions, on one thread.

python benchmarks/kernels.py [hog] [transform] [map] [responses]
"""

import sys
import time
from functools import partial

import cv2
import diplib
import numpy as np
from scipy import ndimage
from skimage import data
from threadpoolctl import threadpool_limits

from partsmodel._core import ISA
from partsmodel.features import hog
from partsmodel.inference import Potts, distance_transform, tree_map
from partsmodel.inference.grid import Grid, GridModel

RNG = np.random.default_rng(1)


def milliseconds(function, repeats=15):
    def once():
        start = time.perf_counter()
        function()
        return time.perf_counter() - start

    return 1000 * min(once() for _ in range(repeats))


def compare(job, ours, peers):
    own = milliseconds(ours)
    for name, peer in peers.items():
        other = milliseconds(peer)
        print(f"{job:46}{own:8.3f} ms   {name:8}{other:8.3f} ms  {other / own:6.1f}x")


def time_hog():
    for name in "astronaut", "coffee":
        image = cv2.resize(getattr(data, name)(), (720, 405))
        for cell in 8, 4:
            # One window over the image, with the usual blocks of 2 x 2 cells and 9 bins.
            window = tuple(side // cell * cell for side in (720, 405))
            peer = cv2.HOGDescriptor(window, (2 * cell,) * 2, (cell,) * 2, (cell,) * 2, 9)
            job = f"hog, {name}, cell {cell}"
            compare(job, partial(hog, image, cell), {"OpenCV": partial(peer.compute, image)})


def time_transform():
    noise = RNG.normal(size=(512, 512)).astype(np.float32)
    smooth = ndimage.gaussian_filter(noise, 3)
    # OpenCV takes only binary images: it gets the one that marks the highest scores.
    for name, scores, weight, marked in [
        ("noise", noise, 0.01, noise > 2.3),
        ("noise", noise, 1, noise > 0),
        ("smooth", smooth / smooth.std(), 0.05, smooth > smooth.std()),
        ("noise", noise, 0.0001, noise > 3.5),
        ("binary", np.where(noise > 2.3, np.float32(0), -np.inf), 1, noise > 2.3),
    ]:
        binary, costs = (~marked).astype(np.uint8), diplib.Image(np.minimum(-scores, 1e9))
        parabola = diplib.SE([weight**-0.5] * 2, "parabolic")
        ours = partial(distance_transform, scores, (weight, weight))
        peers = {
            "OpenCV": partial(cv2.distanceTransform, binary, cv2.DIST_L2, cv2.DIST_MASK_PRECISE),
            "DIPlib": partial(diplib.Erosion, costs, parabola),
        }
        np.testing.assert_allclose(-ours()[0], np.asarray(peers["DIPlib"]()), atol=1e-3)
        compare(f"distance_transform, {name}, weight {weight}", ours, peers)


def max_plus(unaries, tables):
    """The best score in NumPy. It checks nothing, and does not find the labels."""
    beliefs = list(unaries)
    for (parent, child), table in reversed(tables.items()):
        beliefs[parent] = beliefs[parent] + (table + beliefs[child]).max(axis=1)
    return beliefs[0].max()


def time_map():
    unaries = list(RNG.normal(size=(10, 1000)).astype(np.float32))
    edges = [(int(RNG.integers(child)), child) for child in range(1, 10)]
    dense = {edge: RNG.standard_normal((1000, 1000), np.float32) for edge in edges}
    valid = {edge: RNG.random((1000, 1000)) < 0.01 for edge in edges}
    pairs = {edge: np.argwhere(marks) for edge, marks in valid.items()}
    written_out = {edge: marks.astype(np.float32) for edge, marks in valid.items()}

    def potts():
        return {edge: Potts(listed, 1.0) for edge, listed in pairs.items()}

    for name, ours, tables in [
        ("dense tables", partial(tree_map, unaries, dense), dense),
        ("Potts", partial(tree_map, unaries, potts()), written_out),
        ("Potts, making the terms too", lambda: tree_map(unaries, potts()), written_out),
    ]:
        np.testing.assert_allclose(ours()[1], max_plus(unaries, tables), rtol=1e-5)
        compare(f"tree_map, {name}", ours, {"NumPy": partial(max_plus, unaries, tables)})


def time_responses():
    square = RNG.standard_normal((1024, 1024), np.float32)
    peak = 2 * 1024**3 / milliseconds(lambda: square @ square, 5) / 1e6
    for types in [6] * 16, [8] * 19:
        model = GridModel(types, {}, 5, 33)
        grid = Grid(model, RNG.random((54, 94, 33)))
        weights = grid.prepare(RNG.standard_normal(model.n_weights + 1, np.float32))
        out = np.empty(sum(grid.sizes), np.float32)
        taken = milliseconds(partial(grid.score_labels, weights, out))
        rate = 2 * out.size * model.template_length / taken / 1e6
        print(
            f"{f'responses, {sum(types)} templates':46}{taken:8.3f} ms   {rate:.0f} GFLOP/s, "
            f"{rate / peak:.0%} of sgemm's {peak:.0f}"
        )


if __name__ == "__main__":
    print(f"partsmodel on {ISA}, OpenCV {cv2.__version__}, DIPlib {diplib.__version__}")
    cv2.setNumThreads(1)
    diplib.SetNumberOfThreads(1)
    jobs = {
        "hog": time_hog,
        "transform": time_transform,
        "map": time_map,
        "responses": time_responses,
    }
    with threadpool_limits(1):
        for job in sys.argv[1:] or jobs:
            jobs[job]()
