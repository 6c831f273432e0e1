"""Priors and fitted constellations as .npz files of plain numbers."""

import zipfile
from collections.abc import Mapping

import numpy as np
from numpy.typing import ArrayLike

from partsmodel._files import StrPath, atomic_path
from partsmodel.errors import InputError

VERSION = 1
Layout = Mapping[str, tuple[int | str, ...]]  # a size that is a name must agree wherever it occurs


def write_arrays(path: StrPath, arrays: Mapping[str, ArrayLike]) -> None:
    with atomic_path(path) as temporary, temporary.open("wb") as file:
        np.savez(file, allow_pickle=False, version=VERSION, **arrays)


def read_arrays(path: StrPath, what: str, layout: Layout) -> dict[str, np.ndarray]:
    """The arrays that `layout` names, with their shapes checked."""
    refusal = InputError(f"{path}: not a saved {what} of this version of partsmodel")
    try:
        with open(path, "rb") as file, np.lib.npyio.NpzFile(file) as stored:
            arrays = {name: stored[name] for name in ("version", *layout)}
    except OSError as error:
        raise InputError(f"{path}: {error.strerror or error}") from error
    except (ValueError, KeyError, EOFError, zipfile.BadZipFile) as error:
        raise refusal from error
    if not np.array_equal(arrays.pop("version"), VERSION):
        raise refusal
    sizes: dict[str, int] = {}
    for name, array in arrays.items():
        pairs = zip(layout[name], array.shape, strict=False)
        shape = tuple(sizes.setdefault(a, b) if isinstance(a, str) else a for a, b in pairs)
        if array.dtype.kind not in "if" or array.ndim != len(layout[name]) or array.shape != shape:
            raise refusal
        if not array.size or np.isnan(array).any():
            raise refusal
    return arrays
