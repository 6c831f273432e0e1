import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from scipy import ndimage

from partsmodel._core import scalespace
from partsmodel.errors import InputError
from partsmodel.features.regions import WINDOW, find_regions

sides = st.integers(1, 40)


def noise(*shape):
    return np.random.default_rng(0).random(shape, np.float32)


@given(sides, sides, st.integers(0, 25))
def test_smooth(height, width, reach):
    image, taps = noise(height, width), noise(2 * reach + 1)
    out = np.empty_like(image)
    scalespace.smooth(image, taps, out)
    assert_allclose(out, ndimage.correlate(image, np.outer(taps, taps), mode="nearest"), rtol=1e-4)


@given(st.integers(1, 6), sides, sides)
def test_peaks(levels, height, width):
    stack = noise(levels, height, width)
    out = np.zeros(stack.shape, np.uint8)
    scalespace.peaks(stack, 0.95, out)
    top = ndimage.maximum_filter(stack, 3, mode="constant", cval=2)
    assert (out == (stack == top) & (stack > 0.95)).all()


@given(sides, sides, st.floats(-9, 50), st.floats(-9, 50), st.floats(1, 80))
def test_patches(height, width, x, y, side):
    stack, out = noise(2, height, width), np.empty((1, 6, 6), np.float32)
    scalespace.patches(stack, np.ones(1, np.intp), np.array([[x, y, side]]), out)
    grid = (np.indices((6, 6)) - 2.5) * side / 6 + [[[y]], [[x]]]
    assert_allclose(
        out[0], ndimage.map_coordinates(stack[1], grid, order=1, mode="nearest"), atol=1e-4
    )


@pytest.mark.parametrize("sigma", [2.0, 3.3, 6.0, 11.0])
@pytest.mark.parametrize("sign", [1, -1])
def test_a_blob_gives_its_place_and_scale(sigma, sign):
    y, x = np.indices((120, 150))
    blob = sign * np.exp(-((x - 70.3) ** 2 + (y - 55.6) ** 2) / (2 * sigma**2))
    window = find_regions(blob).windows[0]
    assert_allclose(window[:2], [70.3, 55.6], atol=0.1)
    assert_allclose(window[2], WINDOW * sigma, rtol=0.06)


@given(sides, sides)
def test_any_size_gives_points_inside(height, width):
    windows, patches = find_regions(ndimage.gaussian_filter(noise(height, width), 1), 5, 8)
    assert patches.shape == (len(windows), 8, 8)
    assert len(windows) <= 5
    assert ((windows[:, :2] > 0) & (windows[:, :2] < [width, height])).all()


def test_flat_images_and_straight_edges_have_no_points():
    assert not len(find_regions(np.full((60, 60), 7)).windows)
    assert not len(find_regions(np.indices((90, 90))[1] > 40).windows)


@pytest.mark.parametrize("image", [np.zeros((4, 4, 3)), np.zeros((0, 4)), np.full((4, 4), np.nan)])
def test_bad_images(image):
    with pytest.raises(InputError):
        find_regions(image)
