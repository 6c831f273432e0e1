"""Arrays that move to disk when the process outgrows a memory budget.

Arrays lie in segments of mapped memory. A segment is spilled by writing it to a file and mapping
that over the same addresses, so the arrays, and the kernels' pointers into them, stay valid. One
thread spills segments whenever the process nears its budget, whatever it is that grew. Another
lets go of the file's pages as they are read back in.
"""

import errno
import mmap
import os
import re
import shutil
import tempfile
import threading
import time
import warnings
import weakref
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from itertools import pairwise
from math import prod
from numbers import Real
from pathlib import Path
from typing import IO

import numpy as np
import psutil

from partsmodel._core.pages import FilePages
from partsmodel._files import StrPath
from partsmodel.errors import InputError

DEFAULT_GROWTH = 4 * 10**9  # bytes, at most
SEGMENT = (2**20, 2**24)  # bytes; they grow with the store
HEADROOM = (48 * 10**6, 1 / 10)  # bytes, and a share of the budget, for growth between two looks
WINDOW = 48 * 10**6  # bytes of the file that may be resident
PERIODS = (0.01, 0.001)  # seconds between looks: at what to spill, and at the file's pages
PIECE = 2**17  # bytes written at a time; Linux brings a page back with all that was written with it


def memory_size(size: float | str) -> int:
    """Bytes, from a number of them or from text such as "2GB", "500M" or "1.5 GiB"."""
    count: object = size
    if isinstance(size, str) and (
        match := re.fullmatch(r"(\d+\.?\d*) ?(?:([kmgt])(i?))?b?", size.strip().lower())
    ):
        count = float(match[1]) * (1024 if match[3] else 1000) ** " kmgt".index(match[2] or " ")
    if not isinstance(count, Real) or not 1e6 <= float(count) <= 1e18:
        raise InputError(f"memory must be a size of at least 1MB, such as 2GB, not {size!r}")
    return int(float(count))


def default_budget() -> int:
    """What the process holds now, plus half of what is free to it, or 4 GB if that is less."""
    held, free = psutil.Process().memory_info().rss, psutil.virtual_memory().available
    for limit in "memory.max", "memory/memory.limit_in_bytes":  # a container's, which psutil omits
        with suppress(OSError, ValueError):
            free = min(free, int(Path("/sys/fs/cgroup", limit).read_text()) - held)
    return held + min(max(free, 0) // 2, DEFAULT_GROWTH)


def default_folder() -> str:
    """TMPDIR if it is set. Otherwise /var/tmp comes before /tmp, which is often held in memory."""
    if "TMPDIR" not in os.environ and os.access("/var/tmp", os.W_OK):
        return "/var/tmp"
    return tempfile.gettempdir()


class _Segment(mmap.mmap):
    used = 0
    offset: int | None = None  # in the file, once it is there

    @property
    def address(self) -> int:
        return np.frombuffer(self, np.uint8).ctypes.data


class Store:
    """Holds float32 arrays. `budget` bounds the resident size of the whole process.

    The file has no name, so nobody else can open it, and it goes when its arrays or the process do.
    """

    def __init__(self, budget: float | str | None = None, folder: StrPath | None = None) -> None:
        self.budget = default_budget() if budget is None else memory_size(budget)
        if folder is not None and not (
            isinstance(folder, str | os.PathLike) and os.path.isdir(folder)
        ):
            raise InputError(f"{folder}: no such folder to spill to")
        self.folder = os.fspath(default_folder() if folder is None else folder)
        self.kept = self.spilled = 0  # bytes
        self.excess = 0  # the most by which spilling every array has failed to make room
        self._limit = self.budget * (1 - HEADROOM[1]) - HEADROOM[0] - WINDOW
        self._process, self._lock = psutil.Process(), threading.RLock()
        self._open: _Segment | None = None
        self._full: list[weakref.ref[_Segment]] = []
        self._libraries = getattr(self._process.memory_info(), "shared", 0)
        self._pages = FilePages()
        self._file: IO[bytes] | None = None
        self._failure: OSError | None = None
        self._needed, self._warned = 0, False
        threading.Thread(target=_watch, args=(weakref.ref(self),), daemon=True).start()

    def zeros(self, shape: tuple[int, ...]) -> np.ndarray:
        """A read-only array, for `write` to fill in. Its untouched pages take no memory."""
        size = (4 * prod(shape) // 64 + 1) * 64
        with self._lock:
            if self._open is None or self._open.used + size > len(self._open):
                if self._open is not None:
                    self._full.append(weakref.ref(self._open))
                pages = max(size, int(np.clip(self.kept // 16, *SEGMENT))) // mmap.PAGESIZE + 1
                self._open = _Segment(-1, pages * mmap.PAGESIZE, access=mmap.ACCESS_COPY)
                self._make_room()
            array = np.ndarray(shape, np.float32, self._open, self._open.used)
            self._open.used += size
            self.kept += size
        array.flags.writeable = False
        return array

    def keep(self, array: np.ndarray) -> np.ndarray:
        """A read-only copy."""
        with self._lock:
            kept = self.zeros(array.shape)
            _writable(kept)[...] = array
        return kept

    def write(self, array: np.ndarray, rows: np.ndarray, values: np.ndarray) -> None:
        """Set some rows, in rising order, of an array from `zeros`. A row spans its last axis."""
        segment, width = array.base, array.shape[-1]
        assert isinstance(segment, _Segment)
        with self._lock, self._naming_the_folder():
            if segment.offset is None:
                _writable(array).reshape(-1, width)[rows] = values
            elif len(rows):  # not through the mapping, where a full disk would be a crash
                start = segment.offset + array.ctypes.data - segment.address
                cuts = [0, *(np.flatnonzero(np.diff(rows) > 1) + 1).tolist(), len(rows)]
                for first, last in pairwise(cuts):
                    self._put(values[first:last].data, start + 4 * width * int(rows[first]))

    def scratch(self, size: int) -> np.ndarray:
        """Writable bytes that are on disk from the start."""
        segment = _Segment(-1, size + mmap.PAGESIZE, access=mmap.ACCESS_COPY)
        segment.used = size
        with self._lock, self._naming_the_folder():
            self._spill(segment, writable=True)
        return np.frombuffer(segment, np.uint8, size)

    def expect(self, size: int) -> None:
        """Fail now if so many more bytes can fit neither in the budget nor on the disk."""
        excess = size - max(self._limit - self._resident(), 0)
        if excess > (free := shutil.disk_usage(self.folder).free):
            cause = f"{_text(excess)} of features must spill here, and {_text(free)} is free"
            raise OSError(errno.ENOSPC, f"{os.strerror(errno.ENOSPC)}: {cause}", self.folder)

    def check(self) -> None:
        """Pass on what the threads found: a failure to spill, or a budget that is too small."""
        if self._failure:
            raise self._failure
        if self._needed > self.budget and not self._warned:
            self._warned = True
            warnings.warn(
                f"the memory budget of {_text(self.budget)} is too small: with all it can on "
                f"disk, the process still holds {_text(self._needed)}",
                stacklevel=2,
            )

    def _make_room(self) -> None:
        if self._resident() <= self._limit:
            return
        with self._lock, self._naming_the_folder():
            while self._full and os.name == "posix" and self._resident() > self._limit:
                if (segment := self._full[-1]()) is not None:
                    self._spill(segment)
                self._full.pop()
            self._needed = max(self._needed, self._resident())
            if os.name == "posix":
                self.excess = max(int(self._needed - self._limit), 0)

    def _resident(self) -> int:
        """Without the file's pages, where the system tells them apart."""
        memory = self._process.memory_info()
        return memory.rss - max(getattr(memory, "shared", 0) - self._libraries, 0)

    def _spill(self, segment: _Segment, writable: bool = False) -> None:
        if self._file is None:
            self._file = tempfile.TemporaryFile(dir=self.folder, buffering=0)  # noqa: SIM115
            most = int(self._limit + WINDOW) // mmap.PAGESIZE
            threading.Thread(target=_patrol, args=(self._pages, most), daemon=True).start()
            weakref.finalize(self, self._file.close)
            weakref.finalize(self, self._pages.stop).atexit = False
        size, descriptor = -(-segment.used // mmap.PAGESIZE) * mmap.PAGESIZE, self._file.fileno()
        self._put(memoryview(segment)[:size], self.spilled)
        # Should the file system refuse a mapping, it must do so before the segment's is replaced.
        mmap.mmap(descriptor, size, access=mmap.ACCESS_READ, offset=self.spilled).close()
        self._pages.add(memoryview(segment)[:size], writable, descriptor, self.spilled)
        segment.offset, self.spilled = self.spilled, self.spilled + size

    def _put(self, data: memoryview, offset: int) -> None:
        assert self._file is not None
        data = data.cast("B")
        while data:
            written = os.pwrite(self._file.fileno(), data[:PIECE], offset)
            data, offset = data[written:], offset + written

    @contextmanager
    def _naming_the_folder(self) -> Iterator[None]:
        try:
            yield
        except OSError as error:
            cause = f"{error.strerror}, while spilling features past the memory budget"
            raise OSError(error.errno, cause, self.folder) from None


def _watch(reference: weakref.ref[Store]) -> None:
    while (store := reference()) is not None:
        try:
            store._make_room()
        except OSError as error:
            store._failure = error.with_traceback(None)
            return
        del store
        time.sleep(PERIODS[0])


def _patrol(pages: FilePages, limit: int) -> None:
    with ExitStack() as stack:
        statm = -1
        with suppress(OSError):
            statm = stack.enter_context(open("/proc/self/statm", "rb")).fileno()
        pages.patrol(statm, limit, int(1e6 * PERIODS[1]))


def _writable(array: np.ndarray) -> np.ndarray:
    segment = array.base
    assert isinstance(segment, _Segment)
    return np.ndarray(array.shape, np.float32, segment, array.ctypes.data - segment.address)


def _text(size: float) -> str:
    return f"{size / 1e9:.1f} GB" if size >= 1e9 else f"{size / 1e6:.0f} MB"
