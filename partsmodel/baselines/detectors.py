"""Interest points with a scale, as frames for `partsmodel.features.descriptors.describe`."""

import numpy as np

from partsmodel.features.descriptors import blur, grey

SIZES = (12, 16, 24, 32, 48, 64)  # of patches, about half an octave apart
SIZE_PER_SIGMA = 8
MOST_POINTS = 1000


def _peaks(responses: np.ndarray, floor: float, across_scales: bool) -> np.ndarray:
    """The strongest local maxima of (sizes, H, W) responses."""
    around = np.pad(responses, 1, constant_values=0)
    if across_scales:
        around = np.maximum(np.maximum(around[:-2], around[1:-1]), around[2:])
    else:
        around = around[1:-1]
    around = np.maximum(np.maximum(around[:, :-2], around[:, 1:-1]), around[:, 2:])
    around = np.maximum(np.maximum(around[..., :-2], around[..., 1:-1]), around[..., 2:])
    found = np.flatnonzero((responses == around) & (responses > floor))
    found = found[np.argsort(-responses.ravel()[found], kind="stable")[:MOST_POINTS]]
    scale, y, x = np.unravel_index(found, responses.shape)
    return np.column_stack([x, y, np.take(SIZES, scale)]).astype(np.intc)


def blob_frames(image: np.ndarray) -> np.ndarray:
    """Extrema of the difference of Gaussians over place and scale, strongest first."""
    plane = grey(image)
    sigmas = np.divide(SIZES, SIZE_PER_SIGMA)
    responses = [np.abs(blur(plane, sigma * 1.2) - blur(plane, sigma / 1.2)) for sigma in sigmas]
    return _peaks(np.stack(responses), floor=1, across_scales=True)


def corner_frames(image: np.ndarray) -> np.ndarray:
    """Maxima of Harris's scale-normalised corner measure at each scale, strongest first."""
    plane = np.pad(grey(image), 1, mode="edge")
    responses = []
    for sigma in (size / SIZE_PER_SIGMA for size in SIZES):
        smooth = blur(plane, 0.7 * sigma) * np.float32(0.7 * sigma / 2)
        gx, gy = smooth[1:-1, 2:] - smooth[1:-1, :-2], smooth[2:, 1:-1] - smooth[:-2, 1:-1]
        xx, xy, yy = blur(gx * gx, sigma), blur(gx * gy, sigma), blur(gy * gy, sigma)
        responses.append(xx * yy - xy * xy - 0.05 * (xx + yy) ** 2)
    return _peaks(np.stack(responses), floor=1, across_scales=False)
