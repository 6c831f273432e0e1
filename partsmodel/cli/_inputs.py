"""The files that `predict` reads, and the names of their overlays."""

import warnings
from collections import Counter
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from partsmodel.datasets import is_annotation_file, is_video, list_images, load_poses
from partsmodel.datasets.images import natural_order
from partsmodel.datasets.poses import ImageId
from partsmodel.errors import InputError
from partsmodel.pose.drawing import JPEG_SUFFIXES


class Source(NamedTuple):
    """An image or a video, with the id that an annotation file gave it."""

    path: Path
    image_id: ImageId | None = None


def gather(inputs: Sequence[Path], category: str | int | None, images: Path | None) -> list[Source]:
    sources: list[Source] = []
    for path in inputs:
        if is_annotation_file(path):
            data = load_poses(path, category=category, images=images)
            found = [
                Source(Path(str(image)), image_id)
                for image, image_id in zip(data.images, data.image_ids, strict=True)
            ]
        elif path.is_dir():
            found = [Source(file) for file in list_images(path) or _videos(path)]
        else:
            found = [Source(path)]
        if not found:
            raise InputError(f"{path}: it holds no images or videos")
        sources += found
    ids = [source.image_id for source in sources if source.image_id is not None]
    if len(set(ids)) == len(ids):
        return sources
    warnings.warn("the annotation files share image ids, so all count from 1", stacklevel=1)
    return [Source(source.path) for source in sources]


def _videos(folder: Path) -> list[Path]:
    return sorted(filter(is_video, folder.glob("[!.]*")), key=natural_order)


def overlay_paths(paths: Sequence[Path], folder: Path) -> dict[Path, Path]:
    """A different file for each input: its own name, after its folder's if that name is shared."""
    names = {path: path.stem + _overlay_suffix(path) for path in paths}
    uses = Counter(name.casefold() for name in names.values())
    taken = {name for name, count in uses.items() if count == 1}
    tries: Counter[str] = Counter()
    for path, name in names.items():
        if uses[name.casefold()] > 1:
            stem = f"{path.absolute().parent.name}_{path.stem}".lstrip(".")
            name = stem + _overlay_suffix(path)
            while name.casefold() in taken:
                tries[stem.casefold()] += 1
                name = f"{stem}_{tries[stem.casefold()] + 1}{_overlay_suffix(path)}"
            taken.add(name.casefold())
            names[path] = name
    return {path: folder / name for path, name in names.items()}


def _overlay_suffix(path: Path) -> str:
    if path.suffix.lower() in (".png", *JPEG_SUFFIXES):
        return path.suffix
    return ".mp4" if is_video(path) else ".png"
