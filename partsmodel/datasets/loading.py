"""Loading annotations in any known format, and merging several files."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import numpy as np

from partsmodel._files import StrPath
from partsmodel.datasets._problems import Problems, TooManyProblems, check_points, warn
from partsmodel.datasets.coco import read_coco
from partsmodel.datasets.images import image_size
from partsmodel.datasets.poses import Poses
from partsmodel.datasets.skeleton import Skeleton
from partsmodel.errors import InputError


def load_poses(
    *paths: StrPath, category: str | int | None = None, images: StrPath | None = None
) -> Poses:
    """Read annotation files and merge them, matching keypoints by name.

    `category` chooses a COCO category by name or id. `images` is the folder of images, for when
    they are not found near the annotations. Images are not opened: see `check_images`.

    One `InputError` lists all that is wrong, a line a problem. Missing images are on that list,
    but alone they raise nothing, so that the images that do exist can still be used.
    """
    if not paths or not all(isinstance(path, str | os.PathLike) for path in paths):
        raise InputError("load_poses takes the paths of one or more annotation files")
    folder = None if images is None else Path(images)
    if folder is not None and not folder.is_dir():
        raise InputError(f"{folder}: no such folder")
    problems = Problems()
    sets: dict[Path, Poses] = {}
    for path in dict.fromkeys(map(Path, paths)):
        with _noting(path, problems):
            sets[path] = read_coco(path, folder, problems, category)
    skeleton = _joint_skeleton(sets, problems)
    if problems.lines:
        for poses in sets.values():
            _note_images(poses, problems)
        problems.raise_any()
    return _merged([poses.reordered(skeleton.names) for poses in sets.values()])


def check_images(poses: Poses) -> None:
    """Raise one `InputError` that lists every missing or unreadable image. Reads headers only."""
    problems = Problems()
    _note_images(poses, problems)
    problems.raise_any()


def _note_images(poses: Poses, problems: Problems) -> None:
    for index, image in enumerate(poses.images):
        try:
            image_size(image)
        except InputError as error:
            problems.add(f"{poses.origins[index] if poses.origins else f'image {index}'}: {error}")


@contextmanager
def _noting(path: Path, problems: Problems) -> Iterator[None]:
    """Note what stopped one file, and go on to the next."""
    try:
        yield
    except TooManyProblems:
        raise
    except InputError as error:
        problems.add(f"{path}: {error}")
    except OSError as error:
        problems.add(f"{error.filename or path}: {error.strerror}")


def _joint_skeleton(sets: dict[Path, Poses], problems: Problems) -> Skeleton:
    """Every file's keypoints, in the order and spelling in which they first appear."""
    joint = Skeleton(())
    for path, poses in sets.items():
        new = tuple(name for name in poses.skeleton.names if joint.find(name) is None)
        with _noting(path, problems):
            if joint.names and new and new == poses.skeleton.names:
                raise InputError(
                    f"its keypoints ({', '.join(new)}) share no name with those of the files "
                    f"before it ({', '.join(joint.names)})"
                )
            joint = Skeleton(joint.names + new)
    for path, poses in sets.items():
        absent = [name for name in joint.names if poses.skeleton.find(name) is None]
        if absent and len(poses) and not problems.lines:
            warn(f"{path} lacks keypoints that other files have: {', '.join(absent)}")
    check_points(sum(map(len, sets.values())), len(joint.names))
    return joint


def _merged(sets: list[Poses]) -> Poses:
    """One set. An image in several files appears once, and so does an instance repeated in it."""
    if len(sets) == 1:
        return sets[0]
    places: dict[str, int] = {}
    images, ids, origins, index, crowds = [], [], [], [], []
    for poses in sets:
        moved = np.empty(len(poses.images), np.intp)
        for i, image in enumerate(poses.images):
            moved[i] = places.setdefault(os.path.abspath(str(image)), len(places))
            if len(places) > len(images):
                images.append(image)
                ids.append(poses.image_ids[i])
                origins.append(poses.origins[i] if poses.origins else str(image))
        index.append(moved[poses.image_index])
        crowds.append(np.column_stack([moved[poses.crowds[:, 0].astype(int)], poses.crowds[:, 1:]]))
    individuals = [name for poses in sets for name in poses.individuals or [""] * len(poses)]
    merged = Poses(
        images,
        Skeleton(sets[0].skeleton.names, tuple(e for p in sets for e in p.skeleton.edges)),
        np.concatenate(index),
        np.concatenate([poses.keypoints for poses in sets]),
        np.concatenate([poses.visible for poses in sets]),
        image_ids=ids if len(set(ids)) == len(ids) else (),
        category_id=sets[0].category_id,
        crowds=np.concatenate(crowds),
        individuals=individuals if any(individuals) else None,
        origins=origins,
    )
    first: dict[tuple[int, bytes], int] = {}
    for row, (image_index, points) in enumerate(
        zip(merged.image_index, merged.keypoints, strict=True)
    ):
        first.setdefault((image_index, points.tobytes()), row)
    return merged.take(list(first.values()))
