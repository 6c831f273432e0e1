import struct
import zlib

import numpy as np
import pytest
import tifffile
from numpy.testing import assert_allclose, assert_array_equal
from PIL import Image

from partsmodel.datasets import image_size, list_images, load_image
from partsmodel.errors import InputError

RGB = np.random.default_rng(0).integers(256, size=(6, 9, 3), dtype=np.uint8)
GREY = RGB[..., 0]
DEPTHS = {
    "16 bits": lambda p: p.astype(np.uint16) * 257,
    "12 bits": lambda p: p.astype(np.uint16) * 16,
    "8 bits in 16": lambda p: p.astype(np.uint16),
    "int32": lambda p: p.astype(np.int32),
    "float to 1": lambda p: p.astype(np.float32) / 255,
    "double to 1": lambda p: p / 255,
    "float to 255": lambda p: p.astype(np.float32),
    "float from -1": lambda p: p.astype(np.float32) / 127.5 - 1,
}


def png(width, height, depth, colour_type, rows):
    chunks = [
        b"IHDR" + struct.pack(">IIBBBBB", width, height, depth, colour_type, 0, 0, 0),
        b"IDAT" + zlib.compress(b"".join(b"\0" + row for row in rows)),
        b"IEND",
    ]
    return b"\x89PNG\r\n\x1a\n" + b"".join(
        struct.pack(">I", len(c) - 4) + c + struct.pack(">I", zlib.crc32(c)) for c in chunks
    )


@pytest.mark.parametrize("depth", DEPTHS)
@pytest.mark.parametrize("picture", [GREY, RGB], ids=["grey", "colour"])
def test_files_and_arrays_of_any_depth_agree(tmp_path, depth, picture):
    stored = DEPTHS[depth](picture)
    path = tmp_path / "a.tif"
    tifffile.imwrite(path, stored, photometric="rgb" if picture.ndim == 3 else None)
    assert_array_equal(load_image(stored), picture)
    assert_array_equal(load_image(path), picture)
    assert image_size(path) == (6, 9)


@pytest.mark.parametrize(("picture", "colour_type"), [(GREY, 0), (RGB, 2)])
def test_twelve_bits_in_a_png(tmp_path, picture, colour_type):
    rows = [row.tobytes() for row in DEPTHS["12 bits"](picture).astype(">u2")]
    (tmp_path / "a.png").write_bytes(png(9, 6, 16, colour_type, rows))
    assert_array_equal(load_image(tmp_path / "a.png"), picture)


def test_a_dimmer_frame_is_not_stretched():
    assert_array_equal(load_image(DEPTHS["12 bits"](GREY // 3)), GREY // 3)
    assert_array_equal(load_image(GREY // 9 / 255), GREY // 9)


def test_floats_may_overshoot():
    assert_array_equal(load_image(np.array([[-0.02, 0.2, 1.03]])), [[0, 51, 255]])
    assert_array_equal(load_image(np.array([[-2, 51, 258.0]])), [[0, 51, 255]])


@pytest.mark.parametrize("mode", ["1", "L", "LA", "P", "RGB", "RGBA", "CMYK"])
def test_modes(tmp_path, mode):
    image = Image.fromarray(RGB).convert(mode)
    path = tmp_path / ("a.tif" if mode == "CMYK" else "a.png")
    image.save(path)
    expected = np.asarray(image.convert("L" if mode[0] in "1L" else "RGB"))
    for source in [path, image] + ([] if mode in ("P", "CMYK") else [np.asarray(image)]):
        pixels = load_image(source)
        assert pixels.dtype == np.uint8 and pixels.flags.c_contiguous
        assert_array_equal(pixels, expected)


@pytest.mark.parametrize("suffix", ["jpg", "png", "tif", "webp"])
@pytest.mark.parametrize(("orientation", "turns"), [(1, 0), (3, 2), (6, -1), (8, 1)])
def test_exif_rotation(tmp_path, suffix, orientation, turns):
    ramp = np.dstack([np.add.outer(np.arange(16) * 4, np.arange(24) * 8).astype(np.uint8)] * 3)
    exif = Image.Exif()
    exif[0x112] = orientation
    Image.fromarray(ramp).save(path := tmp_path / f"a.{suffix}", exif=exif)
    assert_allclose(load_image(path), np.rot90(ramp, turns), atol=10)
    assert image_size(path) == np.rot90(ramp, turns).shape[:2]


def test_a_ready_array_is_not_copied():
    assert load_image(RGB) is RGB


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (None, "No such file"),
        (b"", "not an image"),
        (b"%!PS-Adobe-3.0 EPSF-3.0\n%%BoundingBox: 0 0 9 9\n", "not an image"),
        (png(9, 6, 8, 2, [row.tobytes() for row in RGB])[:90], "damaged"),
        (png(9000, 9000, 8, 0, []), "limit"),
        (png(10**6, 10**6, 8, 0, []), "limit"),
    ],
    ids=["missing", "empty", "postscript", "truncated", "large", "absurd"],
)
def test_a_bad_file_is_named(tmp_path, content, message):
    if content is not None:
        (tmp_path / "a.png").write_bytes(content)
    with pytest.raises(InputError, match=rf"a\.png: .*{message}"):
        load_image(tmp_path / "a.png")


@pytest.mark.parametrize(
    ("source", "message"),
    [
        (np.zeros((3, 40, 40)), "shape"),
        (np.zeros((0, 4)), "empty"),
        (np.full((4, 4), np.nan), "NaN"),
        (np.broadcast_to(0.0, (10**5, 10**5)), "limit"),
        (np.zeros((4, 4), complex), "complex"),
        (None, "NoneType"),
    ],
)
def test_bad_arrays(source, message):
    with pytest.raises(InputError, match=message):
        load_image(source)


def test_list_images(tmp_path):
    (tmp_path / "inner").mkdir()
    for name in "f10.png", "F2.JPG", "._f1.png", "notes.txt", "inner/a.tif":
        (tmp_path / name).touch()
    assert [path.name for path in list_images(tmp_path)] == ["F2.JPG", "f10.png"]
    assert len(list_images(tmp_path, recursive=True)) == 3
    with pytest.raises(InputError, match="no such folder"):
        list_images(tmp_path / "other")
