"""A training run's checkpoint: one line of text, then a zip archive of plain arrays. No pickle."""

import hashlib
import os
import time
import warnings
import zipfile
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager
from functools import cache
from itertools import chain
from pathlib import Path
from typing import Self

import numpy as np

from partsmodel._files import StrPath, atomic_path, remove_leftovers
from partsmodel.errors import InputError

MAGIC = b"partsmodel checkpoint 1\n"
PAUSE = 2.0  # seconds between two checkpoints, at least
THRIFT = 50  # and at least so many times as long as the last one took to write

Arrays = Iterable[tuple[str, np.ndarray]]


def digest(*things: object) -> str:
    """A hash of arrays, bytes, and anything else by its `repr`."""
    total = hashlib.sha256()
    for thing in things:
        if isinstance(thing, np.ndarray):
            total.update(f"{thing.dtype} {thing.shape}".encode())
            thing = thing.tobytes()
        total.update(
            hashlib.sha256(thing if isinstance(thing, bytes) else repr(thing).encode()).digest()
        )
    return total.hexdigest()


@cache
def software() -> str:
    """A hash of this package's Python source, which tells any two versions of it apart."""
    files = sorted(Path(__file__).parent.rglob("*.py"))
    return digest(*(path.read_text("utf-8") for path in files))


class Checkpoint:
    """The results of a run's finished steps, and the state of the step under way.

    As a context manager it removes the file when its block succeeds, and keeps it otherwise.
    With no path it keeps nothing.
    """

    def __init__(self, path: StrPath | None) -> None:
        if path is not None and not isinstance(path, str | os.PathLike):
            raise InputError(f"checkpoint must be a path, not {type(path).__name__}")
        self.path = None if path is None else Path(path)
        self.resumed = False  # whether an earlier run's work was taken up
        self._identity = ""
        self._results: dict[str, np.ndarray] = {}
        self._next = time.monotonic() + PAUSE

    def __enter__(self) -> Self:
        return self

    def __exit__(self, kind: type | None, *details: object) -> None:
        if kind is None and self.path and self._identity:
            self.path.resolve().unlink(missing_ok=True)

    def open(self, identity: str) -> None:
        """Take up the file if it was written under this identity, and say so if it was not."""
        if self.path is None:
            return
        start = b""
        if self.path.is_file():
            with self.path.open("rb") as file:
                start = file.read(len(MAGIC) - 2)
        if not MAGIC.startswith(start) or (self.path.exists() and not self.path.is_file()):
            raise InputError(f"{self.path} is not a checkpoint, and would be replaced: move it")
        remove_leftovers(self.path)
        self._identity, self._results, self.resumed = identity, {}, False
        if not self.path.exists():
            return
        try:
            with self._archive() as archive:
                if archive.zip is None or archive.zip.testzip():
                    raise zipfile.BadZipFile
                self.resumed = str(archive["identity"]) == identity
                names = [name for name in archive if self.resumed and name.startswith("result/")]
                self._results = {name: archive[name] for name in names}
            fault = "comes from other data, settings or software"
        except Exception:  # damage shows as almost anything
            self.resumed, fault = False, "is damaged"
        if not self.resumed:
            warnings.warn(f"the checkpoint {self.path} {fault}: starting afresh", stacklevel=2)

    def result(self, name: str, compute: Callable[[], np.ndarray]) -> np.ndarray:
        """What `compute` gives, or gave in the earlier run."""
        key = f"result/{name}"
        if key not in self._results:
            self._results[key] = compute()
            if self.due():
                self.save(())
        return self._results[key]

    @contextmanager
    def state(self, identity: str) -> Iterator[Mapping[str, np.ndarray] | None]:
        """The arrays that were saved under this step's identity, if any, read as they are used."""
        if not self.resumed:
            yield None
            return
        with self._archive() as archive:
            written = str(archive["identity"]), str(archive["step"])
            if written[1] not in ("", identity):
                warnings.warn(
                    f"the checkpoint {self.path} does not fit the features: learning afresh",
                    stacklevel=3,
                )
            yield archive if written == (self._identity, identity) else None

    def due(self) -> bool:
        return self.path is not None and time.monotonic() >= self._next

    def save(self, state: Arrays, identity: str = "") -> None:
        """Replace the file, whole or not at all. Only one of the arrays need exist at a time."""
        assert self.path is not None
        started = time.monotonic()
        header = {"identity": np.array(self._identity), "step": np.array(identity)}
        with (
            atomic_path(self.path) as temporary,
            open(temporary, "xb", opener=lambda name, flags: os.open(name, flags, 0o600)) as file,
        ):
            file.write(MAGIC)
            with zipfile.ZipFile(file, "w") as archive:
                for name, array in chain(header.items(), self._results.items(), state):
                    with archive.open(f"{name}.npy", "w", force_zip64=True) as member:
                        np.lib.format.write_array(member, np.asarray(array), allow_pickle=False)
        now = time.monotonic()
        self._next = now + max(PAUSE, THRIFT * (now - started))

    @contextmanager
    def _archive(self) -> Iterator[np.lib.npyio.NpzFile]:
        assert self.path is not None
        with self.path.open("rb") as file, np.lib.npyio.NpzFile(file) as archive:
            yield archive
