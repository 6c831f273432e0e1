"""The baselines' kernels beside scikit-learn and OpenCV, on one thread, small and large.

PARTSMODEL_DATA=... python benchmarks/baselines_speed.py [chi2] [boosting] [plsa] [sift]
"""

import os
import sys
import time
import warnings
from functools import partial
from pathlib import Path

import cv2
import numpy as np
from scipy import sparse
from sklearn.datasets import load_digits, load_iris, make_hastie_10_2
from sklearn.decomposition import NMF
from sklearn.ensemble import AdaBoostClassifier
from sklearn.metrics.pairwise import additive_chi2_kernel
from threadpoolctl import threadpool_limits

from partsmodel.baselines import PLSA, AdaBoost, BagOfFeatures, chi2_distances
from partsmodel.datasets.images import load_image
from partsmodel.features.descriptors import describe, grid_frames


def seconds(function):
    """The best of as many runs as fit in half a second."""
    times = []
    while sum(times) < 0.5:
        start = time.perf_counter()
        function()
        times.append(time.perf_counter() - start)
    return min(times)


def race(name, ours, peer):
    mine, theirs = seconds(ours), seconds(peer)
    print(f"| {name} | {1e3 * mine:.2f} ms | {1e3 * theirs:.1f} ms | {theirs / mine:.1f} |")


def chi2(paths, counts):
    for rows, bins, kind in (100, 200, "float64"), (300, 4200, "float64"), (300, 4200, "float32"):
        x, y = (np.ascontiguousarray(counts[i::2][:rows, :bins], kind) for i in (0, 1))
        race(
            f"chi-square, {rows} x {rows} x {bins}, {kind}",
            partial(chi2_distances, x, y, n_jobs=1),
            partial(additive_chi2_kernel, x, y),
        )


def boosting(paths, counts):
    scenes = np.unique([path.parent.name for path in paths], return_inverse=True)[1]
    for name, (x, y) in {
        "iris": load_iris(return_X_y=True),
        "Hastie": make_hastie_10_2(2000, random_state=0),
        "digits": load_digits(return_X_y=True),
        "scenes": (counts[:, :1000], scenes),
        "half the scenes against the rest": (counts[:, :1000], scenes % 2),
    }.items():
        race(
            f"AdaBoost, 200 rounds, {name}, {len(x)} x {x.shape[1]}, {len(set(y))} classes",
            partial(AdaBoost(n_estimators=200).fit, x, y),
            partial(AdaBoostClassifier(n_estimators=200).fit, x, y),
        )


def plsa(paths, counts):
    for rows, bins in (300, 200), (1500, 200), (1500, 4200):
        dense = counts[:rows, :bins].astype(float)
        ours = PLSA(20, max_iter=100, tol=0)
        peer = NMF(20, init="random", solver="mu", beta_loss=1, max_iter=100, tol=0)
        forms = {"dense": dense, "dense float32": dense.astype("f4")}
        if bins == 200:
            forms["sparse"] = sparse.csr_array(dense)
        for form, x in forms.items():
            race(
                f"pLSA, 20 topics, {rows} x {bins}, {np.mean(dense > 0):.0%} full, {form}",
                partial(ours.fit, x),
                partial(peer.fit, x),
            )
            assert ours.n_iter_ == peer.n_iter_ == 100


def sift(paths, counts):
    for side, step in (64, 8), (256, 8), (256, 4), (1024, 8):
        image = cv2.resize(load_image(paths[150]), (side, side))
        frames = grid_frames(image.shape, step, [16])
        # OpenCV's cell is 1.5 times a keypoint's size, so these patches are 16 pixels too.
        points = [cv2.KeyPoint(float(x), float(y), size / 6, 0) for x, y, size in frames]
        race(
            f"dense SIFT, {side} x {side}, step {step}",
            partial(describe, image, frames, "sift"),
            partial(cv2.SIFT_create().compute, image, points),
        )


def main():
    warnings.simplefilter("ignore")
    cv2.setNumThreads(1)
    paths = sorted(Path(os.environ["PARTSMODEL_DATA"], "scenes15/train").glob("*/*.jpg"))
    counts = BagOfFeatures(200, step=8, sizes=[16], normalize=False).fit_transform(paths)
    print("| job | partsmodel | peer | ratio |\n| --- | --- | --- | --- |")
    with threadpool_limits(1):
        for job in chi2, boosting, plsa, sift:
            if job.__name__ in sys.argv or len(sys.argv) == 1:
                job(paths, counts)


if __name__ == "__main__":
    main()
