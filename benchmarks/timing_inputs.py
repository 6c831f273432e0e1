"""What timing.py works on: real data, or rendered stand-ins for it."""

import os
import sys
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import numpy as np
from PIL import Image
from timing_clock import run

from partsmodel.baselines import BagOfFeatures
from partsmodel.bayes.toys import toy_images
from partsmodel.datasets import load_image, load_poses, render_signers, save_annotations


@dataclass
class Inputs:
    scratch: Path
    quick: bool
    models: Path | None
    mediapipe_python: str | None

    def sizes(self, *sizes):
        """A quick run takes only the first."""
        return sizes[:1] if self.quick else sizes

    def name(self, real):
        return f"rendered for {real}" if self.quick else real

    def data(self, path):
        return Path(os.environ["PARTSMODEL_DATA"], path)

    def annotations(self, name, split):
        if not self.quick:
            return self.data(name) / f"{split}.json"
        if not (path := self.scratch / f"{split}.json").exists():
            save_annotations(render_signers(12, seed=int(split == "test")), path)
        return path

    def poses(self, name, split="test"):
        return load_poses(self.annotations(name, split))

    def model(self, name):
        if self.models:
            return self.models / f"{name}.npz"
        if not (path := self.trained(name)).exists():
            train = self.annotations(name, "train")
            run(sys.executable, "-m", "partsmodel", "train", train, "-o", path)
        return path

    def trained(self, name):
        """Where a model that this run trains is kept."""
        return self.scratch / f"{'rendered' if self.quick else name}.npz"

    @cached_property
    def classes(self):
        """A folder with `train` and `test`, each with a folder of images a class."""
        if not self.quick:
            return self.data("scenes15")
        for seed, split in enumerate(["train", "test"]):
            for category in range(3):
                (folder := self.scratch / "classes" / split / str(category)).mkdir(parents=True)
                for i, image in enumerate(toy_images(category, 12, seed=seed)[0]):
                    Image.fromarray(load_image(image)).save(folder / f"{i}.jpg")
        return self.scratch / "classes"

    @cached_property
    def scenes(self):
        """The training images of `classes`, shuffled."""
        paths = sorted(self.classes.glob("train/*/*.jpg"))
        return [paths[i] for i in np.random.default_rng(0).permutation(len(paths))]

    @cached_property
    def labels(self):
        return np.unique([path.parent.name for path in self.scenes], return_inverse=True)[1]

    @cached_property
    def counts(self):
        """Each scene's 200 words, then their counts in a spatial pyramid: 4,200 in all."""
        return BagOfFeatures(200, step=8, sizes=[16], normalize=False).fit_transform(self.scenes)
