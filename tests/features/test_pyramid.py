import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from scipy import ndimage

from partsmodel import InputError
from partsmodel.features.pyramid import Pyramid

seeds, sides = st.integers(0, 2**32), st.integers(1, 45)


@given(seeds, sides, sides, st.sampled_from([(), (3,)]))
def test_views_are_bilinear_samples(seed, height, width, channels):
    rng = np.random.default_rng(seed)
    image = rng.integers(256, size=(height, width, *channels), dtype=np.uint8)
    maps = rng.uniform(-1, 1, (2, 2, 3)) * [1, 1, 30]
    y, x = np.indices((9, 37))
    for view, affine in zip(Pyramid(image).views(maps, (9, 37)), maps, strict=True):
        where = np.tensordot(affine, [x, y, np.ones_like(x)], 1)[::-1]
        for plane, ours in zip(np.atleast_3d(image).T, np.atleast_3d(view).T, strict=True):
            true = ndimage.map_coordinates(plane.T, where, float, order=1, mode="nearest")
            assert_allclose(ours.T, true, atol=2)
    assert_array_equal(Pyramid(image).rescaled(1), image)


@pytest.mark.parametrize("step", [2, 4, 8])
def test_shrinking_averages_blocks(step):
    image = np.random.default_rng(0).integers(256, size=(32, 48, 3), dtype=np.uint8)
    true = image.reshape(32 // step, step, 48 // step, step, 3).mean(axis=(1, 3))
    assert_allclose(Pyramid(image).rescaled(1 / step), true, atol=np.log2(step))


def test_grey_stored_as_colour_is_grey():
    image = np.full((40, 40, 3), 9, np.uint8)
    assert Pyramid(image).rescaled(0.5).shape == (20, 20)
    image[3, 5, 2] = 10
    assert Pyramid(image).rescaled(0.5).shape == (20, 20, 3)


@pytest.mark.parametrize("value", [1e30, -1e30, 0])
def test_wild_maps_stay_inside_the_image(value):
    views = Pyramid(np.full((5, 9), 7, np.uint8)).views(np.full((1, 2, 3), value), (3, 40))
    assert (views == 7).all()


GREY = np.zeros((4, 4), np.uint8)


@pytest.mark.parametrize(
    "call",
    [
        lambda: Pyramid(GREY.astype(float)),
        lambda: Pyramid(GREY[:0]),
        lambda: Pyramid(np.dstack([GREY] * 4)),
        lambda: Pyramid(GREY).rescaled(0),
        lambda: Pyramid(GREY).rescaled(np.nan),
        lambda: Pyramid(GREY).rescaled(1e6),
        lambda: Pyramid(GREY).views(np.zeros((0, 2, 3)), (1, 1)),
        lambda: Pyramid(GREY).views(np.zeros((1, 3, 3)), (1, 1)),
        lambda: Pyramid(GREY).views(np.zeros((1, 2, 3)), (0, 1)),
    ],
)
def test_bad_input_is_refused(call):
    with pytest.raises(InputError):
        call()
