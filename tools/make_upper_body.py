"""Train the shipped `upper-body` model from the training splits in PARTSMODEL_DATA.

Buffy Stickmen is by Eichner, Marin-Jimenez, Ferrari and Zisserman, the signers (YouTube Pose) by
the Oxford Visual Geometry Group, and the backgrounds are the INRIA Person negatives.
"""

import os
from dataclasses import replace
from pathlib import Path

import numpy as np
from PIL import Image, ImageOps

from partsmodel import PoseEstimator, load_poses
from partsmodel.datasets import list_images, load_image
from partsmodel.pose.model_file import SHIPPED

data = Path(os.environ["PARTSMODEL_DATA"])
signers, buffy = (load_poses(data / name / "train.json") for name in ("signers", "buffy"))
skeleton = signers.skeleton


def partly_grey(images):
    """Every fourth image loses its colour, so that the model does not depend on it."""
    return [
        np.asarray(Image.fromarray(load_image(image)).convert("L")) if number % 4 == 3 else image
        for number, image in enumerate(images)
    ]


def skin_coloured(image, number):
    """Few backgrounds have the colours of skin, which alone would otherwise pass for a person."""
    tones = ["#c68863", "#a0522d", "#e0ac8a", "#8d5524"]
    grey = Image.fromarray(load_image(image)).convert("L")
    return np.asarray(ImageOps.colorize(grey, "black", "white", tones[number % len(tones)]))


empty = list_images(data / "backgrounds")[:150]  # the rest are for testing
tinted = [skin_coloured(image, number) for number, image in enumerate(empty[::2])]

# Buffy marks the two ends of the head, and the signers its middle.
ends = [buffy.skeleton.find(name) for name in ("head_top", "head_bottom")]
actors = buffy.reordered(skeleton.names).keypoints.copy()
actors[:, skeleton.find("head")] = buffy.keypoints[:, ends].mean(axis=1)
images = [poses.images[index] for poses in (buffy, signers) for index in poses.image_index]

# A larger C than the default takes longer to train, and tells people from clutter better.
estimator = PoseEstimator(tol=0.05, C=0.003).fit(
    partly_grey(images),
    np.concatenate([actors, signers.keypoints]),
    skeleton=skeleton,
    backgrounds=partly_grey(empty) + tinted,
)
# Portraits show people larger than any frame here does, and coarse scales cost little to search.
model = estimator.predictor_.model
scales = model.scales._replace(largest=2 * model.scales.largest)
estimator.predictor_ = replace(estimator.predictor_, model=replace(model, scales=scales))
estimator.save(SHIPPED / "upper-body.npz")
print(f"gap {estimator.learner_.gap_:.1%} after {estimator.learner_.n_sweeps_} sweeps")
