"""The one image loader, for training and prediction."""

import io
import os
import re
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import BinaryIO

import numpy as np
from numpy.typing import NDArray
from PIL import ExifTags, Image, ImageOps, UnidentifiedImageError

from partsmodel._files import StrPath
from partsmodel.errors import InputError


@dataclass(frozen=True, repr=False)
class ImageFile:
    """A file's contents, for a machine that cannot see the file."""

    name: str
    data: bytes

    def __str__(self) -> str:
        return self.name

    @property
    def nbytes(self) -> int:
        return len(self.data)


ImageSource = StrPath | np.ndarray | ImageFile

MAX_PIXELS = 80_000_000
IMAGE_SUFFIXES = frozenset(
    {".jpg", ".jpeg", ".jfif", ".png", ".tif", ".tiff", ".bmp", ".gif", ".webp", ".avif", ".jp2"}
    | {".pbm", ".pgm", ".pnm", ".ppm"}
)

# Pillow's other formats stay closed: one of them runs an outside program.
_FORMATS = ("JPEG", "PNG", "BMP", "GIF", "PPM", "TIFF", "WEBP", "JPEG2000", "AVIF")
_TIFF_MAGIC = (b"II*\0", b"MM\0*", b"II+\0", b"MM\0+")
_DEEP_GREY = ("I", "F", "I;16", "I;16L", "I;16B", "I;16N")


def load_image(source: ImageSource) -> NDArray[np.uint8]:
    """A file or an array as contiguous uint8: (H, W) if it is grey, else (H, W, 3) RGB.

    EXIF rotation is applied and alpha is dropped. Deeper pixels are scaled as `to_uint8` says.
    The result may be read-only, or `source` itself.
    """
    if isinstance(source, Image.Image):
        return to_uint8(_pixels(ImageOps.exif_transpose(source)))
    if not isinstance(source, str | os.PathLike | ImageFile):
        return to_uint8(source)
    with _reading(source):
        image = _open(source)
        if image is None:
            return to_uint8(_tiff_pixels(source))
        with image:
            if _is_deep_colour(image):
                return _deep_colour_pixels(source, image)
            ImageOps.exif_transpose(image, in_place=True)
            return to_uint8(_pixels(image))


def portable(source: ImageSource) -> ImageFile | np.ndarray:
    """The same image, in a form that needs no file."""
    if not isinstance(source, str | os.PathLike):
        return source if isinstance(source, ImageFile) else load_image(source)
    with _reading(source):
        if image := _open(source):  # only what is an image is read whole, or sent anywhere
            image.close()
        return ImageFile(os.fspath(source), Path(source).read_bytes())


def image_size(source: ImageSource) -> tuple[int, int]:
    """(height, width) of what `load_image` would return, from a file's header where it can."""
    if isinstance(source, str | os.PathLike):
        with _reading(source):
            image = _open(source)
            if image is not None:
                with image:
                    width, height = image.size  # Pillow has already turned a TIFF's size
                    # Called on the base class, since PNG's own method decodes the pixels.
                    orientation = Image.Image.getexif(image).get(ExifTags.Base.Orientation)
                    turned = image.format != "TIFF" and orientation in (5, 6, 7, 8)
                    return (width, height) if turned else (height, width)
    height, width = load_image(source).shape[:2]
    return height, width


def list_images(folder: StrPath, recursive: bool = False) -> list[Path]:
    """The image files in a folder, without hidden ones, with frame2 before frame10."""
    if not os.path.isdir(folder):
        raise InputError(f"{folder}: no such folder")
    found = []
    for parent, folders, files in os.walk(folder, onerror=_raise):
        folders[:] = [name for name in folders if recursive and not name.startswith(".")]
        paths = (Path(parent, name) for name in files if not name.startswith("."))
        found += [path for path in paths if path.suffix.lower() in IMAGE_SUFFIXES]
    return sorted(found, key=natural_order)


def natural_order(path: Path) -> tuple[list[str | int], str]:
    """A sort key that compares runs of digits as numbers."""
    pieces = re.split("([0-9]+)", path.as_posix())
    return [int(p) if i % 2 else p.casefold() for i, p in enumerate(pieces)], path.as_posix()


def check_size(height: int, width: int) -> None:
    """Refuse an empty or absurdly large image."""
    if height < 1 or width < 1:
        raise InputError(f"the image is empty ({width} x {height} pixels)")
    if height * width > MAX_PIXELS:
        raise InputError(
            f"the image has {width} x {height} pixels, more than the limit of {MAX_PIXELS:,}"
        )


def to_uint8(array: np.ndarray) -> NDArray[np.uint8]:
    """Pixels of any depth, with 1 to 4 channels, as contiguous grey or RGB uint8.

    White is the top of the narrowest of 8, 10, 12, 14, 16, ... bits that holds the pixels, or 1
    for floats that stay below 2. The steps are coarse so that frames of one set scale alike.
    """
    pixels = np.asarray(array) if hasattr(array, "__array__") else None
    if pixels is None or pixels.dtype.kind not in "buif":
        kind = type(array).__name__ if pixels is None else f"an array of {pixels.dtype}"
        raise InputError(f"an image must be a path or an array of numbers, not {kind}")
    if pixels.ndim != 2 and (pixels.ndim != 3 or not 1 <= pixels.shape[2] <= 4):
        raise InputError(
            f"an image must have shape (H, W) or (H, W, 1 to 4 channels), not {pixels.shape}"
        )
    check_size(*pixels.shape[:2])
    if pixels.ndim == 3 and pixels.shape[2] != 3:
        pixels = pixels[..., :3] if pixels.shape[2] == 4 else pixels[..., 0]
    if pixels.dtype != np.uint8:
        pixels = _scaled(pixels)
    return np.ascontiguousarray(pixels, dtype=np.uint8)


def _scaled(pixels: np.ndarray) -> np.ndarray:
    if pixels.dtype == bool:
        return pixels * np.uint8(255)
    low, high = float(pixels.min()), float(pixels.max())
    if not (low > -1e38 and high < 1e38):
        raise InputError("the image has NaN or infinite pixels")
    peak, is_float = max(high, -low), pixels.dtype.kind == "f"
    # Resampling makes floats overshoot their range a little.
    bits = max(8, int(peak / 1.05 if is_float else peak).bit_length())
    bits += bits % 2
    if low >= 0 and not is_float:
        return pixels >> (bits - 8) if bits > 8 else pixels
    white = 1.0 if is_float and peak < 2 else 2.0**bits - 1
    black = -white if low < -0.2 * peak else 0.0
    scaled = (pixels.astype(np.float32) - np.float32(black)) * np.float32(255 / (white - black))
    return np.rint(scaled.clip(0, 255, out=scaled), out=scaled)


def _raise(error: OSError) -> None:
    raise error


@contextmanager
def _reading(path: StrPath | ImageFile) -> Iterator[None]:
    """Name the file in whatever goes wrong. Decoders raise all sorts on damaged data."""
    try:
        yield
    except MemoryError:
        raise
    except InputError as error:
        raise InputError(f"{path}: {error}") from None
    except Image.DecompressionBombError:
        raise InputError(f"{path}: the image is over the limit of {MAX_PIXELS:,} pixels") from None
    except Exception as error:
        cause = isinstance(error, OSError) and error.strerror
        raise InputError(f"{path}: {cause or f'the image is damaged ({error})'}") from error


def _binary(path: StrPath | ImageFile) -> BinaryIO:
    return io.BytesIO(path.data) if isinstance(path, ImageFile) else open(path, "rb")


def _open(path: StrPath | ImageFile) -> Image.Image | None:
    """The file with only its header read, or None for a TIFF that Pillow has no mode for."""
    if not isinstance(path, ImageFile) and os.path.exists(path) and not os.path.isfile(path):
        raise InputError("not a file")
    try:
        image = Image.open(_binary(path) if isinstance(path, ImageFile) else path, formats=_FORMATS)
    except (UnidentifiedImageError, KeyError):  # KeyError: this Pillow lacks the last format
        with _binary(path) as file:
            if file.read(4) in _TIFF_MAGIC:
                return None
        raise InputError("not an image in a known format (JPEG, PNG, TIFF, BMP, ...)") from None
    try:
        check_size(image.height, image.width)
    except InputError:
        image.close()
        raise
    return image


def _pixels(image: Image.Image) -> np.ndarray:
    if image.mode in ("1", "LA"):
        image = image.convert("L")
    elif image.mode == "P":
        image = image.convert("RGBA" if image.has_transparency_data else "RGB")
    elif image.mode not in ("L", "RGB", *_DEEP_GREY):
        image = image.convert("RGB")
    return np.asarray(image)


def _is_deep_colour(image: Image.Image) -> bool:
    """Pillow keeps only the high byte of 16-bit colour, which ruins 12 bits stored in 16."""
    if image.format not in ("PNG", "TIFF") or image.mode not in ("RGB", "RGBA"):
        return False
    return any(";16" in str(tile.args) for tile in getattr(image, "tile", [])[:1])


def _deep_colour_pixels(path: StrPath | ImageFile, image: Image.Image) -> NDArray[np.uint8]:
    import av

    with _binary(path) as file, av.open(file, "r", f"{image.format}_pipe".lower()) as container:
        pixels = to_uint8(next(container.decode(video=0)).to_ndarray(format="rgb48le"))
    shallow = Image.fromarray(pixels)
    tag = ExifTags.Base.Orientation
    shallow.getexif()[tag] = image.getexif().get(tag, 1)
    return np.asarray(ImageOps.exif_transpose(shallow))


def _tiff_pixels(path: StrPath | ImageFile) -> np.ndarray:
    import tifffile

    with _binary(path) as stream, tifffile.TiffFile(stream) as file:
        page = file.pages.first
        check_size(page.imagelength, page.imagewidth)
        if page.size > 4 * page.imagelength * page.imagewidth:
            raise InputError(f"a TIFF of shape {page.shape} is not a grey or colour image")
        pixels = page.asarray()
        return np.moveaxis(pixels, 0, -1) if page.axes.startswith("S") else pixels
