"""HOG, written from its definition."""

import numpy as np


def naive_hog(image, cell, floor=1e-4):
    image = np.atleast_3d(image).astype(float)
    height, width, _ = image.shape
    dy, dx = np.zeros((2, *image.shape))
    dy[1:-1, 1:-1] = image[2:, 1:-1] - image[:-2, 1:-1]
    dx[1:-1, 1:-1] = image[1:-1, 2:] - image[1:-1, :-2]
    strongest = (dx**2 + dy**2).argmax(axis=2)[..., None]
    dy, dx = (np.take_along_axis(d, strongest, 2) for d in (dy, dx))
    turn = np.arctan2(dy, dx) / (2 * np.pi) * 18
    votes = sum(np.round(turn + tie) % 18 == np.arange(18) for tie in (-1e-9, 1e-9)) / 2
    down, across = (
        np.maximum(1 - abs((np.arange(n) + 0.5) / cell - 0.5 - np.arange(n // cell)[:, None]), 0)
        for n in (height, width)
    )
    signed = np.einsum("ry,cx,yxo->rco", down, across, votes * np.hypot(dy, dx), optimize=True)
    unsigned = signed[..., :9] + signed[..., 9:]
    energy = np.pad((unsigned**2).sum(axis=2), 1, "edge")
    blocks = energy[:-1, :-1] + energy[:-1, 1:] + energy[1:, :-1] + energy[1:, 1:] + floor
    four = np.stack([blocks[:-1, :-1], blocks[:-1, 1:], blocks[1:, :-1], blocks[1:, 1:]])
    clipped = np.minimum(np.dstack([signed, unsigned]) / np.sqrt(four)[..., None], 0.2)
    return np.dstack([clipped.sum(axis=0) / 2, *(0.2357 * clipped[..., :18].sum(axis=3))])
