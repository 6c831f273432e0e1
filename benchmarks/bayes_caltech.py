"""Learning a category from 1 to 6 images: the experiment of Fei-Fei, Fergus and Perona.

Each category takes its turn, with a prior from the other three. Every second image of a category
and every third background (50 of each) is kept for testing; training images are drawn from the
rest. Results gather in OUTPUT/results.json, so methods can be run one at a time.
"""

import argparse
import json
import os
import time
from pathlib import Path
from unittest import mock

import numpy as np
from matplotlib.figure import Figure
from PIL import Image
from sklearn.metrics import roc_curve

from partsmodel.bayes import Constellation, describe, graph, learn_prior
from partsmodel.bayes.points import WIDTH
from partsmodel.datasets.images import list_images, load_image

CATEGORIES = ["faces", "motorbikes", "airplanes", "leopards"]
CONSTELLATIONS = {
    "bayes": {},
    "map": {"method": "map"},
    "ml": {"method": "ml"},
    "ml-plain": {"method": "ml"},  # with a hundredth of the variance floors
    "learned-basis": {"basis": "learned"},
    "no-transfer": {},  # Bayes, with a prior that has seen no other category
}
FLOORS = ["ML_SHAPE_VARIANCE", "ML_APPEARANCE_VARIANCE"]
SVMS = {"svm": {"levels": 0}, "svm-pyramid": {}}


def trimmed(grey):
    """Without the black or white frame that some categories have, and 4% more on each side."""
    for _ in range(2):
        middle = np.median(grey, axis=1)
        rows = np.flatnonzero((middle > 12) & (middle < 245) | (grey.std(axis=1) > 25))
        grey = grey[rows[0] : rows[-1] + 1] if len(rows) > 20 else grey
        margin = round(0.04 * len(grey))
        grey = grey[margin : len(grey) - margin].T
    return grey


def load(folder, trim):
    """Grey images of one width, so that neither colour nor size gives the class away."""
    images = []
    for path in list_images(folder):
        image = Image.fromarray(load_image(path)).convert("L")
        image = Image.fromarray(trimmed(np.asarray(image))) if trim else image
        images.append(np.asarray(image.resize((WIDTH, round(WIDTH * image.height / image.width)))))
    return images


def split(images):
    """Two dictionaries by folder: what learning may see, and what it is tested on."""
    seen, unseen = {}, {}
    for name, items in images.items():
        step = 3 if name == "background" else 2
        seen[name] = [item for i, item in enumerate(items) if i % step != step - 1]
        unseen[name] = items[step - 1 :: step]
    return seen, unseen


def constellation(method, category, seen):
    others = [seen[name] for name in CATEGORIES if name != category and method != "no-transfer"]
    prior = learn_prior(others, seen["background"], n_jobs=1)
    return Constellation(prior, n_jobs=1, **CONSTELLATIONS[method]).fit


def bag_of_features(method, images):
    """Histograms of all images. One vocabulary, from the non-test images, serves every draw."""
    from partsmodel.baselines import BagOfFeatures

    bag = BagOfFeatures(n_jobs=1, **SVMS[method])
    bag.fit([image for each in split(images)[0].values() for image in each[::2]])
    return {name: list(bag.transform(each)) for name, each in images.items()}


def svm(method, category, seen):
    from partsmodel.baselines import KernelSVM

    def fit(objects):
        labels = [1] * len(objects) + [0] * len(seen["background"])
        machine = KernelSVM(balanced=True, n_jobs=1)
        return machine.fit(np.array(objects + seen["background"]), labels)

    return fit


def equal_error_rate(objects, backgrounds):
    truth = [1] * len(objects) + [0] * len(backgrounds)
    false, true, _ = roc_curve(truth, np.concatenate([objects, backgrounds]))
    return 100 * float(np.interp(0, false - (1 - true), false))


def run(learner, method, features, sizes, draws):
    """For each training size, errors (categories, draws) in percent, and the mean time of a fit."""
    seen, unseen = split(features)
    results = {str(size): {"errors": [], "seconds": 0.0} for size in sizes}
    for number, category in enumerate(CATEGORIES):
        fit = learner(method, category, seen)
        for size in sizes:
            result, errors = results[str(size)], []
            for draw in range(draws):
                order = np.random.default_rng([number, draw]).permutation(len(seen[category]))
                start = time.process_time()
                model = fit([seen[category][i] for i in order[:size]])
                result["seconds"] += (time.process_time() - start) / draws / len(CATEGORIES)
                scores = [model.decision_function(unseen[k]) for k in (category, "background")]
                errors.append(equal_error_rate(*scores))
            result["errors"].append(errors)
    return results


def report(results, path):
    figure = Figure(figsize=(15, 3.4), layout="constrained")
    panels = figure.subplots(1, 5, sharey=True)
    for method, by_size in results.items():
        sizes = sorted(by_size, key=int)
        errors = np.array([np.mean(by_size[size]["errors"], axis=1) for size in sizes])
        for size, row in zip(sizes, errors, strict=True):
            seconds = by_size[size]["seconds"]
            print(f"{method:14} {size} images: {row.mean():4.1f}%  {row.round(1)}  {seconds:.2f} s")
        for panel, curve in zip(panels, [errors.mean(axis=1), *errors.T], strict=True):
            panel.plot(list(map(int, sizes)), curve, "o-", markersize=3, label=method)
    for panel, title in zip(panels, ["mean", *CATEGORIES], strict=True):
        panel.set(title=title, xlabel="training images")
        panel.grid(alpha=0.3)
    panels[0].set(ylabel="equal-error rate (%)", ylim=(0, None))
    figure.legend(*panels[0].get_legend_handles_labels(), loc="outside right upper")
    figure.savefig(path, dpi=90)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    methods = [*CONSTELLATIONS, *SVMS]
    parser.add_argument("--methods", nargs="+", choices=methods, default=methods)
    parser.add_argument("--sizes", nargs="+", type=int, default=range(1, 7))
    parser.add_argument("--draws", type=int, default=10)
    parser.add_argument("--trim", action="store_true", help="cut the images' frames off first")
    parser.add_argument("--output", type=Path, default=Path("build/caltech"))
    args = parser.parse_args()
    root = Path(os.environ["PARTSMODEL_DATA"], "caltech")
    images = {name: load(root / name, args.trim) for name in [*CATEGORIES, "background"]}
    points = {}
    store = args.output / ("trimmed.json" if args.trim else "results.json")
    results = json.loads(store.read_text()) if store.exists() else {}
    args.output.mkdir(parents=True, exist_ok=True)
    for method in args.methods:
        if method in SVMS:
            new = run(svm, method, bag_of_features(method, images), args.sizes, args.draws)
        else:
            points = points or {name: list(map(describe, each)) for name, each in images.items()}
            share = 0.01 if method == "ml-plain" else 1
            with mock.patch.multiple(graph, **{k: share * getattr(graph, k) for k in FLOORS}):
                new = run(constellation, method, points, args.sizes, args.draws)
        results.setdefault(method, {}).update(new)
        store.write_text(json.dumps(results))
    report(results, store.with_suffix(".png"))


if __name__ == "__main__":
    main()
