"""Train the shipped `upper-body` model from the training splits in PARTSMODEL_DATA.

Buffy Stickmen is by Eichner, Marin-Jimenez, Ferrari and Zisserman, the signers (YouTube Pose) by
the Oxford Visual Geometry Group, and the backgrounds are the INRIA Person negatives.
"""

import os
from pathlib import Path

import numpy as np
from PIL import Image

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


# Buffy marks the two ends of the head, and the signers its middle.
ends = [buffy.skeleton.find(name) for name in ("head_top", "head_bottom")]
actors = buffy.reordered(skeleton.names).keypoints.copy()
actors[:, skeleton.find("head")] = buffy.keypoints[:, ends].mean(axis=1)
images = [poses.images[index] for poses in (buffy, signers) for index in poses.image_index]

estimator = PoseEstimator(tol=0.05).fit(
    partly_grey(images),
    np.concatenate([actors, signers.keypoints]),
    skeleton=skeleton,
    backgrounds=partly_grey(list_images(data / "backgrounds")[:150]),  # the rest are for testing
)
estimator.save(SHIPPED / "upper-body.npz")
print(f"gap {estimator.learner_.gap_:.1%} after {estimator.learner_.n_sweeps_} sweeps")
