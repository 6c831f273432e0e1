"""Writing poses: COCO results, DeepLabCut tables and COCO annotations. All are atomic."""

import csv
import json
import os
from collections.abc import Iterator
from contextlib import contextmanager
from numbers import Integral
from pathlib import Path
from typing import Any, TextIO

import numpy as np

from partsmodel._files import StrPath, atomic_path
from partsmodel.datasets.images import image_size, load_image
from partsmodel.datasets.poses import Poses
from partsmodel.datasets.skeleton import Skeleton
from partsmodel.errors import InputError

FORMULA_STARTS = ("=", "+", "-", "@", "\t", "\r")

Label = StrPath | int


class ResultsWriter:
    """Takes the poses of one image after another, and keeps none of them in memory."""

    def __init__(self, file: TextIO, skeleton: Skeleton, max_poses: int) -> None:
        self._file, self._skeleton, self._max_poses = file, skeleton, max_poses
        self._start()

    def write(self, poses: Poses, label: Label) -> None:
        """Add one image's poses, in their order. `label` is its file name or frame number.

        COCO's `image_id` is the frame number, or else the image's entry in `poses.image_ids`.
        """
        if len(poses.images) != 1:
            raise InputError(f"write takes the poses of one image, not of {len(poses.images)}")
        if len(poses) > self._max_poses:
            raise InputError(f"{label} has {len(poses)} poses, but max_poses is {self._max_poses}")
        name = int(label) if isinstance(label, int | Integral) else os.fspath(label)
        self._add(poses.reordered(self._skeleton.names), name)

    def _start(self) -> None:
        raise NotImplementedError

    def _add(self, poses: Poses, label: str | int) -> None:
        raise NotImplementedError

    def _finish(self) -> None:
        pass


class _CocoResults(ResultsWriter):
    def _start(self) -> None:
        self._file.write("[")
        self._separator = "\n"

    def _add(self, poses: Poses, label: str | int) -> None:
        is_frame = isinstance(label, int)
        for row, triples in enumerate(np.nan_to_num(_triples(poses))):
            record = {
                "image_id": label if is_frame else poses.image_ids[0],
                "category_id": poses.category_id,
                "keypoints": triples.ravel().tolist(),
                "score": 1.0 if poses.scores is None else float(poses.scores[row]),
                "visible": poses.visible[row].tolist(),
                "frame" if is_frame else "file_name": label,
            }
            if poses.individuals is not None:
                record["individual"] = poses.individuals[row]
            self._file.write(self._separator + json.dumps(record))
            self._separator = ",\n"

    def _finish(self) -> None:
        self._file.write("\n]\n")


class _Table(ResultsWriter):
    def _start(self) -> None:
        self._rows = csv.writer(self._file)
        self._slots = [individual_name(slot) for slot in range(self._max_poses)]
        columns = [
            ("partsmodel", individual, _as_text(name), coordinate)
            for individual in self._slots
            for name in self._skeleton.names
            for coordinate in ("x", "y", "likelihood")
        ]
        for level, title in enumerate(("scorer", "individuals", "bodyparts", "coords")):
            if title != "individuals" or self._max_poses > 1:
                self._rows.writerow([title, *(column[level] for column in columns)])

    def _add(self, poses: Poses, label: str | int) -> None:
        cells = np.full((self._max_poses, len(self._skeleton.names), 3), np.nan)
        names = poses.individuals or ()
        tracked = len(set(names) & set(self._slots)) == len(poses)
        slots = [self._slots.index(name) for name in names] if tracked else range(len(poses))
        cells[list(slots)] = _triples(poses)
        values = ("" if value != value else value for value in cells.ravel().tolist())
        self._rows.writerow([_as_text(str(label)), *values])


def individual_name(slot: int) -> str:
    """The name of a table's `slot`-th animal. A row with this name goes in its columns."""
    return f"individual{slot + 1}"


def _as_text(cell: str) -> str:
    """Keep a spreadsheet from running a name as a formula."""
    return f"'{cell}" if cell.lstrip(" ").startswith(FORMULA_STARTS) else cell


def _triples(poses: Poses) -> np.ndarray:
    """(n, k, 3) as x, y, confidence; NaN where unlabelled."""
    confidence = np.where(
        poses.labelled, 1.0 if poses.confidence is None else poses.confidence, np.nan
    )
    return np.dstack([poses.keypoints.round(3), confidence.round(4)])


@contextmanager
def _text_file(path: StrPath) -> Iterator[TextIO]:
    if os.path.isdir(path):
        raise InputError(f"{path} is a folder: give the name of a file to write")
    with (
        atomic_path(path) as temporary,
        temporary.open("w", encoding="utf-8", errors="backslashreplace", newline="") as file,
    ):
        yield file


@contextmanager
def results_writer(
    path: StrPath, skeleton: Skeleton, max_poses: int = 1
) -> Iterator[ResultsWriter]:
    """Stream predictions to COCO results (`.json`) or a DeepLabCut table (`.csv`).

    The file appears when the block ends without an error. The table has a row for every image,
    and the multi-animal layout if `max_poses` is above 1.
    """
    kind = {".json": _CocoResults, ".csv": _Table}.get(Path(path).suffix.lower())
    if kind is None:
        raise InputError(f"{path}: the name must end in .json (COCO results) or .csv (a table)")
    if not isinstance(max_poses, Integral) or max_poses < 1:
        raise InputError(f"max_poses must be a positive integer, not {max_poses!r}")
    with _text_file(path) as file:
        writer = kind(file, skeleton, max_poses)
        yield writer
        writer._finish()


def save_poses(poses: Poses, path: StrPath) -> None:
    """Write predictions as COCO results (`.json`) or a DeepLabCut table (`.csv`).

    An image held as an array is labelled with its id.
    """
    most = int(np.bincount(poses.image_index, minlength=1).max())
    with results_writer(path, poses.skeleton, max(most, 1)) as writer:
        for one in poses.by_image():
            image = one.images[0]
            writer.write(one, image if isinstance(image, str | os.PathLike) else one.image_ids[0])


def write_coco_results(poses: Poses, path: StrPath) -> None:
    """Write predictions as a COCO results list, with keypoints as x, y, confidence."""
    if Path(path).suffix.lower() != ".json":
        raise InputError(f"{path}: the name of COCO results must end in .json")
    save_poses(poses, path)


def save_annotations(poses: Poses, path: StrPath, category: str = "subject") -> None:
    """Write a COCO annotation file that `load_poses` reads back.

    Image files stay where they are. Images held as arrays are saved as PNG files in a folder
    beside the annotations: `train.json` gets `train_images`.
    """
    target = Path(path).resolve()
    if target.suffix.lower() != ".json":
        raise InputError(f"{path}: the name of a COCO annotation file must end in .json")
    ids = poses.image_ids if len(set(poses.image_ids)) == len(poses.images) else None
    images = [
        {"id": ids[index] if ids else index + 1, **_image_record(poses, index, target)}
        for index in range(len(poses.images))
    ]
    flags = poses.labelled.astype(int) + poses.visible
    instances = [
        _instance_record(poses.keypoints[row], flags[row]) | {"image_id": images[index]["id"]}
        for row, index in enumerate(poses.image_index)
        if flags[row].any()
    ]
    nobody = np.zeros(len(poses.skeleton.names), int)
    for index, *box in poses.crowds.tolist():
        record = _instance_record(np.zeros((len(nobody), 2)), nobody, box)
        instances.append(record | {"image_id": images[int(index)]["id"]})
    document = {
        "info": {},
        "images": images,
        "annotations": [
            {"id": number, "category_id": poses.category_id, **record}
            for number, record in enumerate(instances, 1)
        ],
        "categories": [
            {
                "id": poses.category_id,
                "name": category,
                "keypoints": poses.skeleton.names,
                "skeleton": [[a + 1, b + 1] for a, b in poses.skeleton.edges],
            }
        ],
    }
    with _text_file(path) as file:
        file.write(json.dumps(document))


def _image_record(poses: Poses, index: int, annotations: Path) -> dict[str, Any]:
    from PIL import Image

    image = poses.images[index]
    if not isinstance(image, str | os.PathLike):
        pixels = load_image(image)
        image = annotations.with_name(f"{annotations.stem}_images") / f"{index + 1:06d}.png"
        with atomic_path(image) as temporary:
            Image.fromarray(pixels).save(temporary, compress_level=1)
    height, width = image_size(image)
    where = Path(image).parent.resolve() / Path(image).name
    if where.drive == annotations.drive:
        where = Path(os.path.relpath(where, annotations.parent))
    return {"file_name": where.as_posix(), "width": width, "height": height}


def _instance_record(
    points: np.ndarray, flags: np.ndarray, crowd: list[float] | None = None
) -> dict[str, Any]:
    x0, y0, x1, y1 = crowd or [*np.nanmin(points, axis=0), *np.nanmax(points, axis=0)]
    places = np.nan_to_num(points).tolist()
    return {
        "keypoints": [
            v for xy, flag in zip(places, flags.tolist(), strict=True) for v in (*xy, flag)
        ],
        "num_keypoints": int(np.count_nonzero(flags)),
        "iscrowd": int(crowd is not None),
        "bbox": [x0, y0, x1 - x0, y1 - y0],
        "area": (x1 - x0) * (y1 - y0),
    }
