"""Every classifier trained and timed on the same images."""

import time
from collections.abc import Collection, Iterator, Sequence
from copy import copy
from dataclasses import dataclass, is_dataclass
from fnmatch import fnmatchcase
from pathlib import Path
from typing import Any

import numpy as np
from scipy import sparse
from sklearn.base import BaseEstimator
from sklearn.pipeline import make_pipeline
from sklearn.tree import DecisionTreeClassifier

from partsmodel._files import StrPath
from partsmodel.baselines._classifier import best_class
from partsmodel.baselines.bag import BagOfFeatures
from partsmodel.baselines.boosting import AdaBoost
from partsmodel.baselines.naive_bayes import NaiveBayes
from partsmodel.baselines.neighbours import NearestNeighbours
from partsmodel.baselines.plsa import PLSA
from partsmodel.baselines.sets import FeatureSets, Signatures
from partsmodel.baselines.svm import KernelSVM, LinearSVM
from partsmodel.datasets.images import ImageSource, image_size, list_images
from partsmodel.errors import InputError

Labelled = tuple[Sequence[ImageSource], Sequence[Any]]
CHANNELS = (("dense", "rootsift"), ("dense", "hog"), ("dense", "colour"), ("blobs", "rootsift"))


@dataclass(frozen=True)
class Result:
    """One classifier's showing. Times and size include its representation of the images."""

    name: str
    representation: str
    predicted: np.ndarray
    scores: np.ndarray  # its decision function, or else its (log) probabilities
    accuracy: float
    train_seconds: float
    predict_seconds: float  # for each image
    model_bytes: int


def list_classes(folder: StrPath) -> tuple[list[Path], list[str]]:
    """The images under a folder of class folders, and the name of each one's class."""
    if loose := list_images(folder):
        raise InputError(f"{loose[0]}: not in a class folder; expected {folder}/CLASS/IMAGE")
    paths, labels = [], []
    for child in sorted(Path(folder).iterdir()):
        if child.is_dir() and not child.name.startswith("."):
            found = list_images(child, recursive=True)
            paths += found
            labels += [child.name] * len(found)
    if not paths:
        raise InputError(f"{folder}: no images; expected one folder of them for each class")
    for path in paths:
        image_size(path)  # a file that is no image fails now, not after training
    return paths, labels


def model_bytes(value: Any) -> int:
    """The size of the arrays that a fitted model holds."""
    if isinstance(value, np.ndarray):
        return value.nbytes
    if isinstance(value, dict):
        return model_bytes(list(value.values()))
    if isinstance(value, list | tuple):
        return sum(map(model_bytes, value))
    if isinstance(value, DecisionTreeClassifier) and hasattr(value, "tree_"):
        return model_bytes(value.tree_.__getstate__())
    if isinstance(value, BaseEstimator) or sparse.issparse(value) or is_dataclass(value):
        return model_bytes(vars(value))
    return 0


def _classifiers(k: int, n_jobs: int | None) -> dict[str, tuple[str, Any]]:
    """By name, a representation and a classifier; those that share one are listed together."""
    jobs: dict[str, Any] = {"n_jobs": n_jobs}
    tree = DecisionTreeClassifier(max_depth=8, max_features="sqrt")
    topics = make_pipeline(PLSA(30, n_init=1), KernelSVM(**jobs))
    return {
        "svm-chi2": ("pyramid", KernelSVM(**jobs)),
        "svm-chi2-ovo": ("pyramid", KernelSVM(multi_class="ovo", **jobs)),
        "svm-intersection": ("pyramid", KernelSVM("intersection", **jobs)),
        "svm-euclidean": ("pyramid", KernelSVM("euclidean", **jobs)),
        "svm-linear": ("pyramid", LinearSVM(**jobs)),
        "naive-bayes": ("pyramid", NaiveBayes()),
        **{
            f"{name}-{metric}": ("words", NearestNeighbours(count, metric=metric, **jobs))
            for metric in ("l1", "chi2", "quadratic")
            for name, count in (("nn", 1), ("knn", k))
        },
        "plsa-svm": ("words", topics),
        "adaboost-stumps": ("words", AdaBoost(n_estimators=1000)),
        "adaboost-m1-trees": ("words", AdaBoost(tree, algorithm="M1")),
        "svm-multichannel": ("channels", KernelSVM(channels=len(CHANNELS), **jobs)),
        "svm-mkl": ("channels", KernelSVM(channels=len(CHANNELS), channel_weights="learn", **jobs)),
        "svm-pyramid-match": ("sets", KernelSVM("pyramid_match", **jobs)),
        "nn-emd": ("signatures", NearestNeighbours(metric="emd")),
        "knn-emd": ("signatures", NearestNeighbours(k, metric="emd")),
        "svm-emd": ("signatures", KernelSVM("emd", **jobs)),
    }


@dataclass
class _Features:
    """Both sets of images in one representation, and what that cost."""

    transformer: Any
    train: Any
    test: Any
    train_seconds: float
    test_seconds: float


def _represent(kind: str, train: Labelled, test: Labelled, bag: BagOfFeatures) -> _Features:
    shared: dict[str, Any] = {"max_side": bag.max_side, "n_jobs": bag.n_jobs}
    transformer = {
        "pyramid": copy(bag),
        "words": copy(bag).set_params(levels=0),
        "channels": BagOfFeatures(200, channels=CHANNELS, sizes=(8, 16), **shared),
        "sets": FeatureSets(**shared),
        "signatures": Signatures(**shared),
    }[kind]
    start = time.perf_counter()
    known = transformer.fit_transform(train[0])
    middle = time.perf_counter()
    unknown = transformer.transform(test[0])
    return _Features(transformer, known, unknown, middle - start, time.perf_counter() - middle)


def compare(
    train: Labelled, test: Labelled, only: Collection[str] = (), bag: BagOfFeatures | None = None
) -> Iterator[Result]:
    """Train each classifier on `train`, which is (images, labels), and yield its result on `test`.

    `only` holds names or patterns such as "svm-*". `bag` sets the main representation, and the
    image size and threads of all.
    """
    bag = bag or BagOfFeatures()
    classes, counts = np.unique(train[1], return_counts=True)
    if len(classes) < 2:
        raise InputError(f"training needs at least two classes, but there are {classes.tolist()}")
    if unknown := np.setdiff1d(test[1], classes).tolist():
        raise InputError(f"these test classes have no training images: {unknown}")
    entries = _classifiers(int(min(counts.min(), 10)), bag.n_jobs)
    for pattern in only:
        if not any(fnmatchcase(name, pattern) for name in entries):
            raise InputError(f"no classifier matches {pattern!r}; there are {', '.join(entries)}")
    names = [name for name in entries if not only or any(fnmatchcase(name, p) for p in only)]
    return _results({name: entries[name] for name in names}, train, test, bag)


def _results(
    entries: dict[str, tuple[str, Any]], train: Labelled, test: Labelled, bag: BagOfFeatures
) -> Iterator[Result]:
    held, features = "", None
    for name in list(entries):
        kind, model = entries.pop(name)  # so that a finished model is freed
        if features and (held, kind) == ("pyramid", "words") and len(bag.channels) == 1:
            # Level 0 comes first, and is the plain histogram.
            scale = 2**bag.levels if bag.normalize else 1
            features.train, features.test = (
                rows[:, : bag.n_words] * scale for rows in (features.train, features.test)
            )
        elif not features or kind != held:
            features = _represent(kind, train, test, bag)
        held, start = kind, time.perf_counter()
        model.fit(features.train, train[1])
        middle = time.perf_counter()
        methods = ("decision_function", "predict_log_proba", "predict_proba")
        scores = next(getattr(model, m) for m in methods if hasattr(model, m))(features.test)
        predicted = best_class(model.classes_, scores)
        yield Result(
            name,
            kind,
            predicted,
            scores,
            accuracy=float(np.mean(predicted == np.asarray(test[1]))),
            train_seconds=features.train_seconds + middle - start,
            predict_seconds=(features.test_seconds + time.perf_counter() - middle) / len(predicted),
            model_bytes=model_bytes([features.transformer, model]),
        )
