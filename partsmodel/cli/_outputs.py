"""Checks on where a command will write, made before its work starts."""

import os
import tempfile
from collections.abc import Iterable, Iterator
from pathlib import Path

from partsmodel.datasets import is_annotation_file
from partsmodel.datasets.deeplabcut import LABELS_FOLDER
from partsmodel.errors import InputError


def check_outputs(outputs: Iterable[Path], inputs: Iterable[object]) -> None:
    """Refuse a file that cannot be written, or that is one of the inputs under any name."""
    existing: dict[tuple[int, int], Path] = {}
    folders: dict[Path, Path] = {}
    for path in outputs:
        if path.is_file():
            existing[_identity(path)] = path
        elif path.exists():
            kind = "a folder" if path.is_dir() else "not a regular file"
            raise InputError(f"{path} is {kind}: give the name of a file to write")
        folders.setdefault(path.resolve().parent, path)
    for folder, path in folders.items():
        nearest = next(place for place in (folder, *folder.parents) if place.exists())
        try:
            tempfile.TemporaryFile(dir=nearest).close()
        except OSError as error:
            raise InputError(f"{path} cannot be written: {nearest}: {error.strerror}") from None
    for source in _files(inputs) if existing else ():
        if replaced := existing.get(_identity(source)):
            raise InputError(f"{replaced} is an input, and would be replaced: write elsewhere")


def _files(inputs: Iterable[object]) -> Iterator[Path]:
    """The inputs that are files, and a DeepLabCut project's own."""
    for path in (Path(one) for one in inputs if isinstance(one, str | os.PathLike)):
        project = path.parent if path.suffix.lower() in (".yaml", ".yml") else path
        if os.path.isdir(project) and is_annotation_file(project):
            tables = project.glob(f"{LABELS_FOLDER}/*/CollectedData*")
            yield from filter(os.path.isfile, [project / "config.yaml", *tables])
        if os.path.isfile(path):
            yield path


def _identity(path: Path) -> tuple[int, int]:
    status = path.stat()
    return status.st_dev, status.st_ino
