"""The baselines against published figures.

PARTSMODEL_DATA=... python benchmarks/baselines_accuracy.py [defaults] [published] [topics] [iris]
"""

import os
import sys
import time
from pathlib import Path

import numpy as np
from PIL import Image
from scipy.optimize import linear_sum_assignment
from sklearn.datasets import load_iris
from sklearn.metrics import confusion_matrix
from sklearn.model_selection import RepeatedStratifiedKFold, cross_val_score, train_test_split
from sklearn.pipeline import make_pipeline

from partsmodel.baselines import PLSA, AdaBoost, BagOfFeatures, KernelSVM
from partsmodel.baselines.comparison import list_classes
from partsmodel.datasets.images import list_images, load_image


def data(name):
    return Path(os.environ["PARTSMODEL_DATA"], name)


def scenes():
    return list_classes(data("scenes15/train")), list_classes(data("scenes15/test"))


def defaults():
    train, test = scenes()
    start = time.perf_counter()
    accuracy = make_pipeline(BagOfFeatures(), KernelSVM()).fit(*train).score(*test)
    print(f"15 Scenes, defaults: {accuracy:.1%} in {time.perf_counter() - start:.0f} s")


def published():
    """The given split, then ten random ones of the same sizes."""
    train, test = scenes()
    paths, labels = train[0] + test[0], np.array(train[1] + test[1])
    everyone = np.arange(len(paths))
    splits = [np.split(everyone, [len(train[0])])] + [
        train_test_split(everyone, train_size=len(train[0]), stratify=labels, random_state=seed)
        for seed in range(10)
    ]
    bag = BagOfFeatures(200, channels=[("dense", "sift")], step=8, sizes=[16], max_side=None)
    scores = {"plain": [], "pyramid": []}
    for known, unknown in splits:
        pyramid = bag.fit([paths[i] for i in known]).transform(paths)
        for name, rows in ("plain", pyramid[:, :200]), ("pyramid", pyramid):
            svm = KernelSVM("intersection").fit(rows[known], labels[known])
            scores[name].append(100 * svm.score(rows[unknown], labels[unknown]))
    for name, (given, *others) in scores.items():
        print(
            f"15 Scenes, published settings, {name}: {given:.1f}% on the given split, "
            f"{np.mean(others):.1f}% +- {np.std(others):.1f} on random ones"
        )


def topics():
    """Grey images of one width, since size and colour give the class away."""
    images, labels = [], []
    for label, name in enumerate(["faces", "motorbikes", "airplanes", "leopards"]):
        for path in list_images(data("caltech") / name):
            image = Image.fromarray(load_image(path)).convert("L")
            images.append(np.asarray(image.resize((200, round(200 * image.height / image.width)))))
            labels.append(label)
    bag = BagOfFeatures()
    pyramid = bag.fit_transform(images)
    for name, rows in ("pyramid", pyramid), ("plain", pyramid[:, : bag.n_words]):
        model = PLSA(4)
        table = confusion_matrix(labels, model.fit_predict(rows))
        accuracy = table[linear_sum_assignment(table, maximize=True)].sum() / len(labels)
        print(
            f"Caltech, 4 topics, {name}: {accuracy:.1%}; the least gain in likelihood over "
            f"{model.n_iter_} steps is {np.diff(model.log_likelihoods_).min():.2g}"
        )


def iris():
    folds = RepeatedStratifiedKFold(n_splits=10, n_repeats=10, random_state=0)
    for algorithm in "M1", "M2":
        scores = cross_val_score(
            AdaBoost(algorithm=algorithm), *load_iris(return_X_y=True), cv=folds
        )
        print(f"Iris, {algorithm}, 100 stumps: {1 - scores.mean():.1%} error")


if __name__ == "__main__":
    for job in defaults, published, topics, iris:
        if job.__name__ in sys.argv or len(sys.argv) == 1:
            job()
