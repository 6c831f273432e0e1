"""The baselines beside scikit-learn, SciPy and OpenCV, for timing.py."""

from functools import partial

import cv2
import numpy as np
import ot
from scipy import sparse
from scipy.spatial.distance import cdist
from sklearn.datasets import load_digits, load_iris, make_hastie_10_2
from sklearn.decomposition import NMF
from sklearn.ensemble import AdaBoostClassifier
from sklearn.metrics.pairwise import additive_chi2_kernel, euclidean_distances, manhattan_distances
from sklearn.multiclass import OneVsRestClassifier
from sklearn.naive_bayes import MultinomialNB
from sklearn.neighbors import KNeighborsClassifier
from sklearn.svm import SVC, LinearSVC
from timing_clock import Row, alone, command, race

from partsmodel import baselines
from partsmodel.baselines import PLSA, AdaBoost
from partsmodel.datasets.images import load_image
from partsmodel.features.descriptors import describe, grid_frames


def distances(inputs):
    for rows, bins, kind in inputs.sizes(
        (100, 200, "float64"), (300, 4200, "float64"), (300, 4200, "float32")
    ):
        x, y = (np.ascontiguousarray(inputs.counts[i::2][:rows, :bins], kind) for i in (0, 1))
        size = f"{len(x)} x {len(y)} x {bins}, {kind}"
        yield from race(
            f"`chi2_distances`, {size}",
            partial(baselines.chi2_distances, x, y, n_jobs=1),
            {"scikit-learn": partial(additive_chi2_kernel, x, y)},
        )
        yield from race(
            f"`l1_distances`, {size}",
            partial(baselines.l1_distances, x, y, n_jobs=1),
            {
                "scikit-learn": partial(manhattan_distances, x, y),
                "SciPy": partial(cdist, x, y, "cityblock"),
            },
        )
        ours = partial(baselines.intersection_kernel, x, y, n_jobs=1)
        yield alone(f"`intersection_kernel`, {size}", ours)
    x = inputs.counts[:100, :200]
    similarity = baselines.bin_similarity(np.random.default_rng(0).random((200, 128)))
    yield from race(
        f"`quadratic_distances`, {len(x)} x {len(x)} x 200",
        partial(baselines.quadratic_distances, x, x, similarity=similarity),
        {
            "SciPy": partial(cdist, x, x, "mahalanobis", VI=similarity),
            "scikit-learn": lambda: euclidean_distances(x @ np.linalg.cholesky(similarity)),
        },
    )


def every_pair(distance, x, y):
    return [[distance(a, b) for b in y] for a in x]


def pot_emd(a, b):
    return ot.emd2(a[:, 0], b[:, 0], cdist(a[:, 1:], b[:, 1:]), check_marginals=False)


def representations(inputs):
    images = [load_image(path) for path in inputs.scenes[: 4 if inputs.quick else 60]]
    n, made = len(images), {}
    for kind in baselines.BagOfFeatures, baselines.FeatureSets, baselines.Signatures:
        one = kind(n_jobs=1)
        yield alone(f"`{kind.__name__}.fit`, {n} images", partial(one.fit, images))
        yield alone(f"`{kind.__name__}.transform`, {n} images", partial(one.transform, images))
        made[kind] = one.transform(images)
    sets = made[baselines.FeatureSets]
    ours = partial(baselines.pyramid_match_kernel, sets[::2], sets[1::2], n_jobs=1)
    yield alone(f"`pyramid_match_kernel`, {n // 2} x {n // 2} sets", ours)
    signatures = [np.c_[s[:, 0] / s[:, 0].sum(), s[:, 1:]] for s in made[baselines.Signatures]]
    x, y = ([s.astype(np.float32) for s in signatures[i::2]] for i in (0, 1))
    yield from race(
        f"`emd_distances`, {n // 2} x {n // 2} signatures",
        partial(baselines.emd_distances, x, y),
        {
            "POT": partial(every_pair, pot_emd, x, y),
            "OpenCV": partial(every_pair, partial(cv2.EMD, distType=cv2.DIST_L2), x, y),
        },
    )


def fit_predict(classifier, x, y):
    return classifier.fit(x[::2], y[::2]).predict(x[1::2])


def chi2_svm(x, y):
    """scikit-learn's, with the kernel that `KernelSVM` has."""
    train, test = (additive_chi2_kernel(x[i::2], x[::2]) for i in (0, 1))
    svm = OneVsRestClassifier(SVC(C=baselines.KernelSVM().C, kernel="precomputed"))
    return svm.fit(np.exp(-train / train.mean()), y[::2]).predict(np.exp(-test / train.mean()))


def classifiers(inputs):
    for rows, bins in inputs.sizes((200, 200), (400, 4200)):
        x, y = inputs.counts[:rows, :bins], inputs.labels[:rows]
        x = x / x.sum(axis=1, keepdims=True)
        size = f"fit on half of {len(x)} x {bins}, and predict the rest"
        linear = baselines.LinearSVM(n_jobs=1)  # its C is for features of unit total variance
        for ours, peer in [
            (baselines.NaiveBayes(), partial(fit_predict, MultinomialNB(alpha=x[x > 0].min()))),
            (linear, partial(fit_predict, LinearSVC(C=linear.C / x[::2].var(axis=0).sum()))),
            (baselines.KernelSVM(n_jobs=1), chi2_svm),
            (
                baselines.NearestNeighbours(5, metric="l1", n_jobs=1),
                partial(fit_predict, KNeighborsClassifier(5, weights="distance", p=1)),
            ),
        ]:
            own, theirs = partial(fit_predict, ours, x, y), partial(peer, x, y)
            right = [np.mean(predict() == y[1::2]) for predict in (own, theirs)]
            note = f"{right[0]:.0%} and {right[1]:.0%} right"
            work = f"`{type(ours).__name__}`, {size}"
            yield from race(work, own, {"scikit-learn": theirs}, note=note)


def boosting(inputs):
    words = inputs.counts[:, :1000]
    for name, (x, y) in inputs.sizes(
        ("iris", load_iris(return_X_y=True)),
        ("Hastie", make_hastie_10_2(2000, random_state=0)),
        ("digits", load_digits(return_X_y=True)),
        ("scenes", (words, inputs.labels)),
        ("scenes", (words, inputs.labels % 2)),
    ):
        yield from race(
            f"`AdaBoost`, 200 rounds, {name}, {len(x)} x {x.shape[1]}, {len(set(y))} classes",
            partial(AdaBoost(n_estimators=200).fit, x, y),
            {"scikit-learn": partial(AdaBoostClassifier(n_estimators=200).fit, x, y)},
        )


def plsa(inputs):
    for rows, bins in inputs.sizes((300, 200), (1500, 200), (1500, 4200)):
        dense = inputs.counts[:rows, :bins].astype(float)
        ours = PLSA(20, max_iter=100, tol=0)
        peer = NMF(20, init="random", solver="mu", beta_loss=1, max_iter=100, tol=0)
        forms = {"dense float32": dense.astype("f4")}  # the peer is quickest on these
        if bins == 200:
            forms["sparse"] = sparse.csr_array(dense)
        for form, x in forms.items():
            yield from race(
                f"`PLSA`, 20 topics, {len(dense)} x {bins}, {np.mean(dense > 0):.0%} full, {form}",
                partial(ours.fit, x),
                {"scikit-learn's NMF": partial(peer.fit, x)},
            )
            assert ours.n_iter_ == peer.n_iter_ == 100


def sift(inputs):
    for side, step in inputs.sizes((64, 8), (256, 8), (256, 4), (1024, 8)):
        image = cv2.resize(load_image(inputs.scenes[0]), (side, side))
        frames = grid_frames(image.shape, step, [16])
        # OpenCV's cell is 1.5 times a keypoint's size, so these patches are 16 pixels too.
        points = [cv2.KeyPoint(float(x), float(y), size / 6, 0) for x, y, size in frames]
        yield from race(
            f"dense SIFT, {side} x {side}, step {step}",
            partial(describe, image, frames, "sift"),
            {"OpenCV": partial(cv2.SIFT_create().compute, image, points)},
        )


def comparison(inputs):
    folders = inputs.classes / "train", inputs.classes / "test"
    taken = command("baselines", *folders, "--only", "svm-chi2", "--words", 200, on=2)
    work = f"`partsmodel baselines --only svm-chi2 --words 200`, {inputs.name('15 Scenes')}"
    yield Row(f"{work}, two cores", taken)


JOBS = distances, representations, classifiers, boosting, plsa, sift, comparison
