"""Reading the `.mat` labels of Leeds Sports Pose, its extended set, and PARSE."""

import struct
import zlib
from collections.abc import Iterator
from pathlib import Path

import numpy as np

from partsmodel.datasets._locate import locate
from partsmodel.datasets._problems import Problems, check_points, note_bad_points, read_bytes
from partsmodel.datasets.poses import Poses
from partsmodel.datasets.skeleton import Skeleton
from partsmodel.errors import InputError

LSP_SKELETON = Skeleton(
    (
        *("right_ankle", "right_knee", "right_hip", "left_hip", "left_knee", "left_ankle"),
        *("right_wrist", "right_elbow", "right_shoulder", "left_shoulder", "left_elbow"),
        *("left_wrist", "neck", "head_top"),
    ),
    (
        *((8, 7), (7, 6), (9, 10), (10, 11), (2, 1), (1, 0), (3, 4), (4, 5)),
        *((12, 13), (8, 2), (9, 3), (12, 8), (12, 9)),
    ),
)

_MAX_UNPACKED_BYTES = 1 << 27
_MATRIX, _COMPRESSED = 14, 15
_NUMBER_TYPES = {
    1: "i1",
    2: "u1",
    3: "i2",
    4: "u2",
    5: "i4",
    6: "u4",
    7: "f4",
    9: "f8",
    12: "i8",
    13: "u8",
}
_NUMERIC_CLASSES = range(6, 16)


def read_matlab(path: Path, folder: Path | None, problems: Problems) -> Poses:
    """One person an image, from `joints` (3 x 14 x N or 14 x 3 x N) or `ptsAll` (14 x 2 x N)."""
    array = np.atleast_3d(_variable(read_bytes(path), (b"joints", b"ptsAll")))
    layout, k = array.shape[:2], len(LSP_SKELETON.names)
    if array.ndim != 3 or layout not in ((3, k), (2, k), (k, 3), (k, 2)):
        raise InputError(f"the labels have shape {array.shape}, not 3 x 14 x N or 14 x 2 x N")
    n = array.shape[2]
    check_points(n, k)
    rows = (array.T if layout[1] == k else array.transpose(2, 0, 1)).astype(np.float64)
    points, visible, digits = rows[..., :2] - 1, np.ones((n, k), dtype=bool), 4
    if layout == (3, k):  # the third row marks occluded joints
        visible = rows[..., 2] == 0
    elif layout == (k, 3):  # the extended set's third column marks labelled joints
        points[rows[..., 2] == 0], digits = np.nan, 5
    points[(rows[..., :2] == 0).all(axis=2)] = np.nan
    numbers = range(1, n + 1)
    places = [f"{path}, image {number}" for number in numbers]
    poses = Poses(
        locate([f"im{number:0{digits}d}.jpg" for number in numbers], path, folder),
        LSP_SKELETON,
        np.arange(n),
        note_bad_points(points, places, LSP_SKELETON.names, problems),
        visible,
        origins=places,
    )
    return poses.take(poses.labelled.any(axis=1))


def _variable(data: bytes, names: tuple[bytes, ...]) -> np.ndarray:
    """The first numeric array with one of these names, from a MAT-file of version 5 to 7.

    scipy's reader is not used because a damaged file can make it crash the interpreter.
    """
    order = {b"\x00\x01IM": "<", b"\x01\x00MI": ">"}.get(data[124:128])
    if order is None:
        raise InputError("not a MAT-file of version 5 to 7 (in MATLAB, save it with -v7)")
    try:
        for body in _matrices(memoryview(data)[128:], order):
            fields = _elements(body, order)
            if struct.unpack_from(order + "I", next(fields)[1])[0] & 0x8FF not in _NUMERIC_CLASSES:
                continue  # a structure, text, or complex numbers
            (_, shape), (_, name), (kind, values) = next(fields), next(fields), next(fields)
            if bytes(name) in names:
                flat = np.frombuffer(values, order + _NUMBER_TYPES[kind])
                return flat.reshape(np.frombuffer(shape, order + "u4"), order="F")
    except InputError:
        raise
    except (ValueError, KeyError, StopIteration, struct.error, zlib.error):
        raise InputError("the MAT-file is damaged or cut short") from None
    raise InputError('it has no array named "joints" (LSP) or "ptsAll" (PARSE)')


def _matrices(data: memoryview, order: str) -> Iterator[memoryview]:
    room = _MAX_UNPACKED_BYTES
    for kind, body in _elements(data, order):
        if kind == _COMPRESSED:
            inflater = zlib.decompressobj()
            unpacked = inflater.decompress(body, room + 1)
            if (room := room - len(unpacked)) < 0:
                raise InputError(f"it unpacks to over the limit of {_MAX_UNPACKED_BYTES >> 20} MiB")
            if not inflater.eof or not unpacked:
                raise ValueError("an unfinished stream")
            kind, body = next(_elements(memoryview(unpacked), order))
        if kind != _MATRIX:
            raise ValueError("not a variable")
        yield body


def _elements(data: memoryview, order: str) -> Iterator[tuple[int, memoryview]]:
    """Each element's type and contents."""
    while data:
        kind, size = struct.unpack_from(order + "II", data)
        if kind >> 16:  # four bytes or fewer are packed into the tag
            yield kind & 0xFFFF, data[4:8][: kind >> 16]
            data = data[8:]
        elif size > len(data) - 8:
            raise ValueError("an element runs past the end")
        else:
            yield kind, data[8 : 8 + size]
            data = data[8 + size + (0 if kind == _COMPRESSED else -size % 8) :]
