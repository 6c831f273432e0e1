import numpy as np
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal

from partsmodel._core import cells, pixels
from partsmodel.features import HogSkin, SkinModel
from partsmodel.features.maps import FAINT_SKIN, SKIN_SCALE
from tests.features.naive import naive_hog

seeds, sides, channels = st.integers(0, 2**32), st.integers(1, 45), st.sampled_from([(), (3,)])


def random_bytes(rng, *shape):
    return rng.integers(256, size=shape, dtype=np.uint8)


def random_skin(rng):
    return SkinModel(random_bytes(rng, 32, 32, 32), random_bytes(rng, 256))


def naive_chances(skin, image):
    if image.ndim == 2:
        return skin.grey[image]
    return skin.colour[image[..., 0] // 8, image[..., 1] // 8, image[..., 2] // 8]


def naive_means(plane, cell):
    rows, columns = np.array(plane.shape) // cell
    whole = plane[: rows * cell, : columns * cell]
    return whole.reshape(rows, cell, columns, cell).mean(axis=(1, 3)) / 255


def naive_pool(hog):
    apart = abs((np.arange(18)[:, None] - 3 * np.arange(6) + 9) % 18 - 9)
    triangles = np.maximum(3 - apart, 0)
    return hog[..., :18] @ (triangles / np.linalg.norm(triangles, axis=0))


@given(seeds, sides, sides, channels)
def test_chances_come_from_the_tables(seed, height, width, channels):
    rng = np.random.default_rng(seed)
    skin, image = random_skin(rng), random_bytes(rng, height, width, *channels)
    for view in image, image[::-1, ::2]:
        assert_array_equal(skin.chances(view), naive_chances(skin, view))


@given(seeds, sides, sides, st.integers(1, 16), st.sampled_from([0, 255]))
def test_cell_means(seed, height, width, cell, least):
    plane = random_bytes(np.random.default_rng(seed), height, width).clip(least)
    assert_allclose(pixels.cell_means(plane, cell), naive_means(plane, cell), rtol=1e-6)


@given(seeds, st.integers(0, 9), st.integers(0, 9))
def test_directions_are_pooled_by_triangles(seed, rows, columns):
    hog = np.random.default_rng(seed).random((rows, columns, 31), np.float32)
    out = np.full((rows, columns, 9), 7, np.float32)
    cells.pool_directions(hog, out[..., 2:8])
    assert_allclose(out[..., 2:8], naive_pool(hog), rtol=1e-5)
    assert (out[..., [0, 1, 8]] == 7).all()


@given(seeds, sides, sides, st.integers(1, 40))
def test_cells_outside_the_image_are_blanked_and_marked(seed, height, width, depth):
    rng = np.random.default_rng(seed)
    features = rng.random((*rng.integers(1, 12, 2), depth), np.float32)
    affine = rng.integers(-12, 13, (2, 3)) / 2  # so that some centres lie exactly on the border
    out = np.full((*features.shape[:2], depth + 1), np.nan, np.float32)
    cells.mark_outside(features, affine, height, width, 0.25, out)
    for row, column in np.ndindex(features.shape[:2]):
        x, y = affine @ [column, row, 1]
        inside = -0.5 <= x <= width - 0.5 and -0.5 <= y <= height - 0.5
        true = [*features[row, column], 0] if inside else [0] * depth + [0.25]
        assert out[row, column].tolist() == true


@given(seeds, sides, sides, channels, st.integers(1, 8))
def test_hog_skin_matches_the_definition(seed, height, width, channels, stride):
    rng = np.random.default_rng(seed)
    skin, image = random_skin(rng), random_bytes(rng, height, width, *channels)
    found = HogSkin(skin, stride, outline=True)(image)
    assert found.shape == (height // stride, width // stride, 39)
    assert_array_equal(HogSkin(skin, stride)(image), found[..., :33])
    if found.size:
        chances = naive_chances(skin, image)
        share = naive_means(chances, stride)
        outline = naive_pool(naive_hog(chances, stride, stride**4 * FAINT_SKIN**2))
        true = naive_hog(image, stride, stride**4), SKIN_SCALE * share, SKIN_SCALE * share**2
        assert_allclose(found, np.dstack([*true, outline]), atol=2e-4)
