"""Reading COCO keypoint files."""

import json
from collections import Counter
from pathlib import Path
from typing import Any

import numpy as np

from partsmodel.datasets._locate import locate
from partsmodel.datasets._problems import (
    MAX_COORDINATE,
    MAX_PROBLEMS,
    Problems,
    check_points,
    note_bad_points,
    read_bytes,
    shown,
    warn,
)
from partsmodel.datasets.poses import ImageId, Poses
from partsmodel.datasets.skeleton import Skeleton, name_key, numbered_names
from partsmodel.errors import InputError

Record = dict[str, Any]


def read_coco(
    path: Path, folder: Path | None, problems: Problems, category: str | int | None = None
) -> Poses:
    """The instances of one category, or of all that share their keypoint names."""
    document = _document(path)
    listed = _images(_records(document, "images"), path, problems)
    index_of = {key: index for index, key in enumerate(listed)}
    annotations = _records(document, "annotations")
    categories = {_key(c.get("id")): c for c in _records(document, "categories")}
    if not categories:
        categories = {_key(a.get("category_id")): {"id": a.get("category_id")} for a in annotations}
    only = next(iter(categories)) if len(categories) == 1 else None
    kinds = [_key(a.get("category_id", only)) for a in annotations]
    skeleton, orders = _choose(categories, annotations, kinds, category, path)
    k = len(skeleton.names)

    rows, index, places, crowds = [], [], [], []
    for number, (annotation, kind) in enumerate(zip(annotations, kinds, strict=True), 1):
        place = f"{path}, annotation {number} (id {shown(annotation.get('id'))})"
        image = index_of.get(_key(annotation.get("image_id")))
        if kind not in categories:
            problems.add(f"{place}: no category has the id {shown(annotation.get('category_id'))}")
        elif kind not in orders:
            continue
        elif image is None:
            problems.add(f"{place}: no image has the id {shown(annotation.get('image_id'))}")
        else:
            try:
                row = _triples(annotation, k)
                if row is None:
                    crowds += [[image, *box] for box in _boxes(annotation)]
                    continue
            except InputError as error:
                problems.add(f"{place}: {error}")
                continue
            rows.append(row[orders[kind]])
            index.append(image)
            places.append(place)

    check_points(len(rows), k)
    keypoints, visible = _points(np.reshape(rows, (len(rows), k, 3)), places, skeleton, problems)
    names = [name for name, _, _ in listed.values()]
    identifier = _key(next(iter(orders), 1))
    poses = Poses(
        locate(names, path, folder, hints=[path.stem, path.stem.rpartition("_")[2]]),
        skeleton,
        np.array(index),
        keypoints,
        visible,
        image_ids=[image_id for _, image_id, _ in listed.values()],
        category_id=identifier if isinstance(identifier, int) else 1,
        crowds=np.array(crowds),
        origins=[origin for _, _, origin in listed.values()],
    )
    return poses.take(poses.labelled.any(axis=1))


def _document(path: Path) -> Record:
    data = read_bytes(path)
    try:
        document = json.loads(data)
    except (ValueError, RecursionError) as error:
        raise InputError(f"not valid JSON: {error}") from None
    if isinstance(document, list):
        raise InputError("a JSON list, such as COCO results, is not a COCO annotation file")
    if not isinstance(document, dict) or "images" not in document:
        raise InputError('not a COCO annotation file: it has no "images"')
    return document


def _records(document: Record, name: str) -> list[Record]:
    records = document.get(name) or []
    if not isinstance(records, list) or not all(isinstance(record, dict) for record in records):
        raise InputError(f'"{name}" must be a list of objects')
    return records


def _key(value: object) -> ImageId | None:
    """An id in a form that is the same for 7, 7.0 and "7"."""
    if isinstance(value, int):
        return value
    if isinstance(value, float) and value.is_integer():
        return int(value)
    if isinstance(value, str) and value.isdecimal() and len(value) < 20:
        return int(value)
    return value if isinstance(value, str) else None


def _images(
    records: list[Record], path: Path, problems: Problems
) -> dict[ImageId | None, tuple[str, ImageId, str]]:
    """Each image's name, id as written and place in the file, by its key."""
    listed: dict[ImageId | None, tuple[str, ImageId, str]] = {}
    for number, record in enumerate(records, 1):
        image_id, name = record.get("id"), record.get("file_name")
        key, place = _key(image_id), f"{path}, image {number} (id {shown(image_id)})"
        if not isinstance(name, str) or not name.strip():
            problems.add(f'{place}: it has no "file_name"')
            name = ""
        if key is None:
            problems.add(f'{place}: its "id" must be an integer or a string')
        elif key in listed:
            problems.add(f"{place}: an earlier image has the same id")
        else:
            listed[key] = name, image_id if isinstance(image_id, str) else key, place
    return listed


def _choose(
    categories: dict[ImageId | None, Record],
    annotations: list[Record],
    kinds: list[ImageId | None],
    wanted: str | int | None,
    path: Path,
) -> tuple[Skeleton, dict[ImageId | None, np.ndarray]]:
    """The skeleton, and how to reorder each chosen category's keypoints, commonest first."""
    posed = [(kind, a) for kind, a in zip(kinds, annotations, strict=True) if a.get("keypoints")]
    counts = Counter(kind for kind, _ in posed if kind in categories)

    def listing(keys: Any) -> str:
        return ", ".join(shown(categories[key].get("name", key)) for key in keys)

    chosen = [key for key, _ in counts.most_common()]
    if wanted is not None:
        named = [
            k
            for k, c in categories.items()
            if name_key(str(c.get("name"))) == name_key(str(wanted))
        ]
        chosen = named or [key for key in categories if key == _key(wanted)]
        if not chosen:
            raise InputError(f"no category is {wanted!r}: it has {listing(counts or categories)}")
    elif not chosen:
        chosen = [key for key, c in categories.items() if c.get("keypoints")][:1]
    if not chosen:
        return Skeleton(()), {}

    examples = {kind: annotation["keypoints"] for kind, annotation in reversed(posed)}
    skeleton = _skeleton(categories[chosen[0]], examples.get(chosen[0]), path)
    orders = {}
    for key in chosen:
        own = _skeleton(categories[key] | {"skeleton": []}, examples.get(key), path)
        order = [own.find(name) for name in skeleton.names]
        if set(order) != set(range(len(own.names))) or len(order) != len(own.names):
            raise InputError(
                f"the categories {listing(chosen)} have different keypoints: choose one category"
            )
        orders[key] = np.array(order, dtype=np.intp)
    return skeleton, orders


def _skeleton(category: Record, example: object, path: Path) -> Skeleton:
    names = category.get("keypoints")
    if not names:
        names = numbered_names(len(example) // 3 if isinstance(example, list) else 0)
    elif not isinstance(names, list):
        raise InputError('a category\'s "keypoints" must be a list of names')
    bare = Skeleton(tuple(str(n) if isinstance(n, int) else n for n in names))
    try:
        limbs = [[_key(end) for end in limb] for limb in category.get("skeleton") or []]
        first = 0 if any(0 in limb for limb in limbs) else 1  # the format counts from 1
        ends: Any = [
            [end - first if isinstance(end, int) else bare.find(str(end)) for end in limb]
            for limb in limbs
        ]
        return Skeleton(bare.names, tuple((a, b) for a, b in ends if a != b or a is None))
    except (TypeError, ValueError):
        warn(f"{path}: the skeleton does not fit the {len(names)} keypoints, so it is not used")
        return bare


def _triples(annotation: Record, k: int) -> np.ndarray | None:
    """(k, 3) as x, y, flag; None for a crowd, or an instance with no labelled keypoint."""
    values = annotation.get("keypoints")
    if annotation.get("iscrowd") in (1, "1") or not values:
        return None
    try:
        row = np.array(values, dtype=np.float64)
    except (TypeError, ValueError, OverflowError):
        raise InputError('"keypoints" must be a list of numbers') from None
    if row.shape not in ((3 * k,), (k, 3)):
        raise InputError(f'"keypoints" has {row.size} numbers, but {k} keypoints need {3 * k}')
    row = row.reshape(k, 3)
    return row if np.count_nonzero(row[:, 2]) else None


def _boxes(annotation: Record) -> list[list[float]]:
    """The annotation's box as x0, y0, x1, y1, if it has one."""
    if not (box := annotation.get("bbox")):
        return []
    try:
        x, y, width, height = map(float, box)
        if all(abs(value) <= MAX_COORDINATE for value in (x, y, width, height)):
            return [[x, y, x + width, y + height]]
    except (TypeError, ValueError, OverflowError):
        pass
    raise InputError(f'"bbox" must be x, y, width and height, not {shown(box)}')


def _points(
    triples: np.ndarray, places: list[str], skeleton: Skeleton, problems: Problems
) -> tuple[np.ndarray, np.ndarray]:
    points, flags = triples[..., :2], triples[..., 2]
    # Some tools write (0, 0, 1) for a keypoint that is hidden and was never placed.
    unplaced = (flags == 0) | np.isnan(points).all(axis=2) | ((flags == 1) & ~points.any(axis=2))
    for row, part in np.argwhere(~unplaced & (flags != 1) & (flags != 2))[:MAX_PROBLEMS]:
        cause = f"the visibility flag is {flags[row, part]:g}, not 0, 1 or 2"
        problems.add(f"{places[row]}, keypoint {shown(skeleton.names[part])}: {cause}")
    points = np.where(unplaced[..., None], np.nan, points)
    return note_bad_points(points, places, skeleton.names, problems), flags == 2
