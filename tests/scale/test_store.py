import ctypes
import gc
import mmap
import os
import sys
import time

import numpy as np
import psutil
import pytest
from numpy.testing import assert_array_equal

from partsmodel import InputError
from partsmodel.pose.room import CHUNK, Room
from partsmodel.pose.store import Store, default_budget, memory_size

pytestmark = pytest.mark.skipif(os.name != "posix", reason="spilling needs mmap")


def resident():
    return psutil.Process().memory_info().rss


def open_in(folder):
    """The process's descriptors for files in a folder, named or not."""
    links = [f"/proc/self/fd/{name}" for name in os.listdir("/proc/self/fd")]
    return [x for x in links if os.path.exists(x) and os.readlink(x).startswith(str(folder))]


def eventually(condition):
    deadline = time.monotonic() + 20
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.01)


@pytest.mark.parametrize(
    ("given", "size"),
    [("2GB", 2e9), ("500m", 5e8), (" 1.5 GiB", 1.5 * 2**30), ("3000000", 3e6), (2**30, 2**30)],
)
def test_sizes(given, size):
    assert memory_size(given) == size


@pytest.mark.parametrize("given", ["lots", "", "2", "-1GB", "2 GBs", 512, np.nan, True, [1]])
def test_bad_sizes(given):
    with pytest.raises(InputError, match="such as 2GB"):
        memory_size(given)


def test_the_default_leaves_room_for_others():
    assert (
        resident() * 0.9 < default_budget() < resident() * 1.1 + psutil.virtual_memory().total / 2
    )


def test_nothing_spills_within_the_budget(tmp_path):
    store = Store(resident() * 2 + 10**9, tmp_path)
    arrays = [store.keep(np.full((300, 1000), n)) for n in range(10)]
    assert store.spilled == 0 and [array.max() for array in arrays] == list(range(10))


def test_spilled_arrays_keep_their_values_and_addresses(tmp_path):
    store, random = Store("1MB", tmp_path), np.random.default_rng(0)
    given = [random.random((n, 37, 11), np.float32) for n in random.integers(0, 900, 20)]
    kept = [store.keep(given[0])]
    address = kept[0].ctypes.data
    kept += map(store.keep, given[1:])
    assert store.spilled > 0.8 * store.kept and kept[0].ctypes.data == address
    for before, after in zip(given, kept, strict=True):
        assert_array_equal(before, after)
    with pytest.warns(UserWarning, match="budget of 1 MB is too small"):
        store.check()


@pytest.mark.parametrize("budget", ["1MB", "1TB"])
def test_rows_can_be_filled_in_later(tmp_path, budget):
    store, expected = Store(budget, tmp_path), np.zeros((6, 50, 2000, 3), np.float32)
    arrays = [store.zeros((50, 2000, 3)) for _ in expected]
    rows = np.array([0, 1, 2, 7, 4000, 4001, 99_999])
    for number, array in enumerate(arrays):
        values = np.arange(21, dtype=np.float32).reshape(7, 3) + number
        store.write(array, rows, values)
        expected[number].reshape(-1, 3)[rows] = values
    assert bool(store.spilled) == (budget == "1MB")
    assert_array_equal(arrays, expected)


def test_arrays_give_way_to_whatever_else_grows(tmp_path):
    gc.collect()
    start = resident()
    store = Store((start + 300e6) / 0.9, tmp_path)
    arrays = [store.keep(np.full(250_000, n)) for n in range(150)]
    assert store.spilled == 0
    other = np.ones(200_000_000, np.uint8)
    eventually(lambda: resident() < start + 250e6)
    assert [array.min() for array in arrays] == list(range(150))  # which reads them back in
    eventually(lambda: resident() < start + 250e6)
    assert other.all()


@pytest.mark.skipif(sys.platform != "linux", reason="others drop pages only when memory is short")
def test_pages_are_let_go_while_python_is_busy(tmp_path):
    store = Store("1MB", tmp_path)
    arrays = [store.keep(np.ones(250_000)) for _ in range(100)]
    start, interval = resident(), sys.getswitchinterval()
    statm, pause = os.open("/proc/self/statm", os.O_RDONLY), ctypes.PyDLL(None)
    text = ctypes.create_string_buffer(128)
    sys.setswitchinterval(60)  # and calls through a PyDLL keep the GIL
    try:
        assert sum(sum(array[::1000].tolist()) for array in arrays) == 25_000
        pause.usleep(300_000)
        pause.read(statm, text, 127)
    finally:
        sys.setswitchinterval(interval)
        os.close(statm)
    assert int(text.value.split()[1]) * mmap.PAGESIZE < start + 30e6


@pytest.mark.skipif(not os.path.isdir("/proc/self/fd"), reason="needs /proc")
def test_the_file_is_private_and_nameless_and_goes_with_the_store(tmp_path):
    store = Store("1MB", tmp_path)
    arrays = [store.keep(np.ones(300_000)) for _ in range(4)]
    (link,) = open_in(tmp_path)
    status = os.stat(link)
    assert (status.st_nlink, status.st_mode & 0o077, os.listdir(tmp_path)) == (0, 0, [])
    del store, arrays
    eventually(lambda: not open_in(tmp_path))


def test_a_full_disk_names_the_folder_and_loses_nothing(tmp_path, full_disk):
    store, arrays = Store("1MB", tmp_path), []
    with full_disk(3_000_000), pytest.raises(OSError, match="while spilling") as raised:
        for n in range(20):
            arrays.append(store.keep(np.full(300_000, n)))
    assert raised.value.filename == str(tmp_path)
    assert [array.mean() for array in arrays] == list(range(len(arrays)))


def test_what_cannot_fit_is_refused_at_the_start(tmp_path):
    with pytest.raises(OSError, match=r"GB of features must spill here, and .* is free"):
        Store(None, tmp_path).expect(10**16)
    with pytest.raises(InputError, match="no such folder"):
        Store(None, tmp_path / "missing")


def test_working_sets_go_to_disk_only_as_far_as_they_must(tmp_path):
    store = Store("1TB", tmp_path)
    room, random = Room(store), np.random.default_rng(0)
    blocks = [room(10_000, None) for _ in range(100)]
    assert store.spilled == 0
    store.excess = 300_000
    for turn in range(30):
        for number, old in enumerate(blocks):
            blocks[number] = room(int(random.integers(9000, 11_000)), old)
            blocks[number][:] = number + turn
        assert all((block == number + turn).all() for number, block in enumerate(blocks))
    assert 650_000 < sum(len(block) for block in blocks if block.flags.owndata) <= 700_000
    assert store.spilled == CHUNK  # blocks are used again
