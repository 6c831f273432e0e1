import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal

from partsmodel import InputError
from partsmodel._core import hog as kernel
from partsmodel.features import hog
from tests.features.naive import naive_hog

seeds = st.integers(0, 2**32)


def picture(seed, shape, levels=256):
    return (
        np.random.default_rng(seed).integers(levels, size=shape) * (255 // (levels - 1))
    ).astype(np.uint8)


@settings(max_examples=120)
@given(
    seeds,
    st.integers(1, 12),
    st.integers(0, 30),
    st.integers(0, 150),
    st.sampled_from([(), (3,)]),
    st.sampled_from([2, 4, 256]),
)
def test_matches_the_definition(seed, cell, taller, wider, channels, levels):
    image = picture(seed, (cell + taller, cell + wider, *channels), levels)
    true = naive_hog(image, cell)
    assert_allclose(hog(image, cell), true, atol=1e-4)
    planes = np.ascontiguousarray(np.atleast_3d(image).transpose(2, 0, 1))
    for given_planes in planes, planes.astype(np.float32):
        wide = np.full((*true.shape[:2], 33), 7, np.float32)
        kernel.hog(given_planes, cell, 500.0, wide)
        assert_allclose(wide[..., :31], naive_hog(image, cell, 500), atol=1e-4)
        assert (wide[..., 31:] == 7).all()


def test_gradients_beside_a_border_between_bins_fall_on_the_right_side():
    dy, dx = np.mgrid[1:256, 1:256].reshape(2, -1)
    close = np.argsort(abs(np.degrees(np.arctan2(dy, dx)) % 20 - 10))[:200]
    image = np.zeros((3, 200, 3), np.uint8)
    image[1, :, 2], image[2, :, 1] = dx[close], dy[close]
    image = image.reshape(3, -1)
    assert_allclose(hog(image, 1), naive_hog(image, 1), atol=1e-4)


@given(seeds, st.integers(1, 9), st.sampled_from([2, 256]))
def test_a_mirrored_image_gives_a_mirrored_map(seed, cell, levels):
    image = picture(seed, (4 * cell + 1, 5 * cell, 3), levels)
    swap = [*((9 - np.arange(18)) % 18), *(18 + -np.arange(9) % 9), 28, 27, 30, 29]
    assert_allclose(hog(image[:, ::-1], cell), hog(image, cell)[:, ::-1, swap], atol=1e-5)


@pytest.mark.parametrize(
    "convert",
    [
        lambda x: x.astype(np.float16),
        lambda x: x.astype(np.float32) * 2.0**-100,
        lambda x: x * 2.0**900,
        lambda x: x.astype(">u2") * 256,
        lambda x: x.astype(int) - 128,
        lambda x: x.tolist(),
        lambda x: np.asfortranarray(x),
        lambda x: np.dstack([x, x[..., 0] // 2]),
        lambda x: np.ascontiguousarray(x.transpose(2, 0, 1)).transpose(1, 2, 0),
    ],
)
def test_storage_does_not_matter(convert):
    image = picture(0, (40, 56, 3))
    assert_allclose(hog(convert(image)), hog(image), atol=1e-5)


def test_grey_is_the_same_in_any_form():
    image = picture(1, (24, 24), 2)
    for other in image[..., None], np.dstack([image] * 3), image > 0:
        assert_allclose(hog(other), hog(image), atol=1e-5)


@pytest.mark.parametrize("shape", [(0, 0), (7, 30), (30, 7, 3), (1, 1)])
def test_an_image_smaller_than_a_cell_has_no_cells(shape):
    assert hog(np.zeros(shape)).shape == (shape[0] // 8, shape[1] // 8, 31)


def test_a_flat_image_has_no_gradients():
    assert_array_equal(hog(np.full((16, 16), 0.3)), np.zeros((2, 2, 31), np.float32), strict=True)


@pytest.mark.parametrize(
    ("image", "cell"),
    [
        (np.zeros((8, 8)), 0),
        (np.zeros((8, 8)), 2.5),
        (np.zeros(8), 8),
        (np.zeros((8, 8, 5)), 8),
        (np.zeros((8, 8), complex), 8),
        (np.full((8, 8), np.nan), 8),
        (np.full((8, 8), -np.inf), 8),
        ([[1, 2], [3]], 1),
        ("photo.jpg", 8),
    ],
)
def test_bad_input_is_refused(image, cell):
    with pytest.raises(InputError):
        hog(image, cell)
