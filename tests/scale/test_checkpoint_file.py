import os

import numpy as np
import pytest
from numpy.testing import assert_array_equal

from partsmodel import InputError
from partsmodel._checkpoint import Checkpoint
from partsmodel._files import atomic_path


def opened(path, identity="run"):
    checkpoint = Checkpoint(path)
    checkpoint.open(identity)
    return checkpoint


@pytest.fixture
def path(tmp_path):
    first = opened(tmp_path / "saved")
    first.result("early", lambda: np.arange(3))
    first.save([("masses", np.arange(5000.0))], "step")
    return first.path


def test_it_gives_back_what_was_saved(path):
    again = opened(path)
    assert again.resumed and again.result("early", pytest.fail).tolist() == [0, 1, 2]
    with again.state("step") as state:
        assert_array_equal(state["masses"], np.arange(5000))
    with pytest.warns(UserWarning, match="learning afresh"), again.state("another step") as state:
        assert state is None
    assert os.name != "posix" or path.stat().st_mode & 0o077 == 0


def test_another_runs_checkpoint_is_not_used(path):
    with pytest.warns(UserWarning, match="other data, settings or software: starting afresh"):
        other = opened(path, "other")
    with other.state("step") as state:
        assert state is None and other.result("early", lambda: np.ones(1)) == 1


@pytest.mark.parametrize(
    "damage",
    [lambda b: b"", lambda b: b[:9], lambda b: b[:-50], lambda b: b[:9000] + b"?" + b[9001:]],
)
def test_a_damaged_one_is_not_used(path, damage):
    path.write_bytes(damage(path.read_bytes()))
    with pytest.warns(UserWarning, match="is damaged"):
        assert not opened(path).resumed


def test_another_kind_of_file_is_left_alone(tmp_path):
    (tmp_path / "notes").write_text("mine")
    for target in tmp_path / "notes", tmp_path:
        with pytest.raises(InputError, match="not a checkpoint"), Checkpoint(target) as checkpoint:
            checkpoint.open("run")
    assert (tmp_path / "notes").read_text() == "mine"


def test_only_success_removes_it(path):
    with pytest.raises(KeyboardInterrupt), opened(path):
        raise KeyboardInterrupt
    with opened(path) as checkpoint:
        assert checkpoint.resumed
    assert not os.listdir(path.parent)


def test_a_full_disk_keeps_the_last_one(path, full_disk):
    before = path.read_bytes()
    with full_disk(100_000), pytest.raises(OSError) as raised:
        opened(path).save([("masses", np.zeros(100_000))])
    assert raised.value.filename == str(path)
    assert path.read_bytes() == before and os.listdir(path.parent) == [path.name]


def test_what_a_kill_left_half_written_is_cleared(path):
    leftovers = []
    for target in path, path.with_name("other"):
        with pytest.raises(KeyboardInterrupt), atomic_path(target) as temporary:
            leftovers.append(temporary)
            raise KeyboardInterrupt
        temporary.write_bytes(b"half")
    assert opened(path).resumed and [one.exists() for one in leftovers] == [False, True]
