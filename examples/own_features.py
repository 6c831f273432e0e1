"""Bring your own features: any callable with a `stride` that turns an image into a map."""

import numpy as np

from partsmodel import PoseEstimator
from partsmodel.datasets import render_signers
from partsmodel.features import hog


class HogAndColour:
    """HOG, and each cell's mean colour. Keep the channels on HOG's scale, about 0 to 0.4."""

    stride = 6  # pixels a cell

    def __call__(self, image):
        """uint8 (H, W) or (H, W, 3) in, (H // stride, W // stride, channels) out."""
        gradients = hog(image, self.stride)
        rows, columns = gradients.shape[:2]
        pixels = np.atleast_3d(image)[: rows * self.stride, : columns * self.stride]
        cells = pixels.reshape(rows, self.stride, columns, self.stride, -1).mean(axis=(1, 3))
        return np.dstack([gradients, np.broadcast_to(0.4 * cells / 255, (rows, columns, 3))])


train, test = render_signers(40), render_signers(10, seed=1)
PoseEstimator(features=HogAndColour(), copies=4).fit(train).save("own_features.npz")

# A model file holds no code, so loading it takes the features again.
estimator = PoseEstimator.load("own_features.npz", features=HogAndColour())
print(f"PCK on rendered images: {estimator.score(test):.0%}")
