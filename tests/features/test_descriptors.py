import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import ndimage

from partsmodel.errors import InputError
from partsmodel.features import hog
from partsmodel.features.descriptors import CONTRAST, DESCRIPTORS, blur, describe, grid_frames


def naive_cells(maps, x, y, size):
    """(4, 4, channels): each cell is a tent-weighted mean, the border repeating."""
    cell, margin = size // 4, 2 * size
    wide = np.pad(maps, [(margin, margin), (margin, margin), (0, 0)], mode="edge")
    tents = []
    for centre, length in zip((y, x), wide.shape, strict=False):
        middles = margin + centre - size / 2 + cell * np.arange(4) + (cell - 1) / 2
        tents.append(np.maximum(cell - np.abs(np.arange(length) - middles[:, None]), 0) / cell**2)
    return np.einsum("iy,jx,yxc->ijc", *tents, wide, optimize=True)


def naive_sift(image, x, y, size, root):
    smooth = ndimage.gaussian_filter(image.astype(float), size / 48, mode="nearest", truncate=3)
    smooth = np.pad(smooth, 1, mode="edge")
    gx, gy = smooth[1:-1, 2:] - smooth[1:-1, :-2], smooth[2:, 1:-1] - smooth[:-2, 1:-1]
    away = np.abs((np.arctan2(gy, gx)[..., None] * 4 / np.pi - np.arange(8) + 4) % 8 - 4)
    cells = naive_cells(np.hypot(gx, gy)[..., None] / 2 * np.maximum(1 - away, 0), x, y, size)
    rows, columns = np.mgrid[:4, :4] - 1.5
    d = (cells * np.exp(-(rows**2 + columns**2) / 8)[..., None]).ravel()
    length = np.linalg.norm(d)
    d = np.minimum(d, 0.2 * length) ** (0.5 if root else 1)
    return d / max(np.linalg.norm(d), 1e-20) * min(length / (CONTRAST * 16 / size), 1)


@given(st.integers(1, 40), st.integers(1, 40), st.integers(0, 99), st.booleans())
def test_sift_matches_its_definition(height, width, seed, root):
    random = np.random.default_rng(seed)
    image = random.integers(0, random.choice([8, 256]), (height, width), dtype=np.uint8)
    frames = random.integers([0, 0, 1], [width + 1, height + 1, 7], (4, 3)) * [1, 1, 4]
    expected = [naive_sift(image, *frame, root) for frame in frames]
    found = describe(image, frames, "rootsift" if root else "sift")
    np.testing.assert_allclose(found, expected, atol=5e-3 if root else 1e-3)


def test_colour_is_the_mean_and_deviation_of_opponent_colours():
    image = np.random.default_rng(0).integers(0, 256, (30, 40, 3), dtype=np.uint8)
    r, g, b = image.transpose(2, 0, 1) / 255
    colours = np.dstack([(r + g + b) / 3, r - g, (r + g) / 2 - b])
    means, squares = (naive_cells(maps, 11, 20, 12) for maps in (colours, colours**2))
    expected = np.dstack([means, np.sqrt(squares - means**2)]).transpose(2, 0, 1).ravel()
    np.testing.assert_allclose(describe(image, [[11, 20, 12]], "colour")[0], expected, atol=1e-5)


def test_hog_is_the_block_under_the_patch():
    image = np.random.default_rng(0).integers(0, 256, (48, 64), dtype=np.uint8)
    block = hog(image, 8)[1:3, 4:6]
    np.testing.assert_array_equal(describe(image, [[40, 16, 16]], "hog")[0], block.ravel())


@pytest.mark.parametrize("kind", DESCRIPTORS)
@pytest.mark.parametrize("shape", [(1, 1), (3, 50), (33, 47)])
def test_grey_stored_as_colour_is_grey(kind, shape):
    image = np.random.default_rng(0).integers(0, 256, shape, dtype=np.uint8)
    frames = grid_frames(shape, 5, [8, 16])
    plain = describe(image, frames, kind)
    assert plain.shape == (len(frames), DESCRIPTORS[kind][0])
    np.testing.assert_allclose(describe(np.dstack([image] * 3), frames, kind), plain, atol=2e-3)


def test_blur_matches_scipy():
    plane = np.random.default_rng(0).random((9, 37), np.float32)
    expected = ndimage.gaussian_filter(plane, 4, mode="nearest", truncate=3)
    np.testing.assert_allclose(blur(plane, 4), expected, atol=1e-6)


def test_the_grid_is_centred_and_inside():
    frames = grid_frames((20, 36), 8, [16])
    assert frames.tolist() == [[10, 10, 16], [18, 10, 16], [26, 10, 16]]


@pytest.mark.parametrize(
    ("image", "frames", "message"),
    [
        (np.zeros((9, 9)), [[10, 0, 8]], "outside"),
        (np.zeros((9, 9)), [[np.nan, 0, 8]], "outside"),
        (np.zeros((9, 9)), [[1, 1, 6]], "patch size"),
        (np.zeros((9, 9)), [1, 1, 8], "frames"),
        (np.zeros((0, 9)), [[0, 0, 8]], "image"),
        (np.full((9, 9), np.nan), [[1, 1, 8]], "NaN"),
    ],
)
def test_mistakes(image, frames, message):
    with pytest.raises(InputError, match=message):
        describe(image, frames)
