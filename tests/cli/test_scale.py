import os
import subprocess
import sys
from pathlib import Path

import psutil
import pytest

import partsmodel
from partsmodel import PoseEstimator, _checkpoint

TRAIN = "train data.json --copies 3 --tol 0.3 -j 1 -q -o"
# Saves a checkpoint at every chance, and then waits there to be killed.
STALLING = """
import sys, time
from partsmodel import _checkpoint, cli
_checkpoint.PAUSE = _checkpoint.THRIFT = 0
save = _checkpoint.Checkpoint.save
def stall(self, state, identity=""):
    save(self, state, identity)
    if identity:
        print("saved", flush=True)
        time.sleep(60)
_checkpoint.Checkpoint.save = stall
cli.main(sys.argv[1:])
"""


def objective(path):
    return PoseEstimator.load(path).training_["objective"]


def test_after_a_kill_the_same_command_resumes(cli):
    os.mkdir("spill")
    line = f"{TRAIN} new.npz --memory 1MB --spill-dir spill"
    environment = os.environ | {"PYTHONPATH": str(Path(partsmodel.__file__).parents[1])}
    command, pipes = [sys.executable, "-c", STALLING, *line.split()], subprocess.PIPE
    with subprocess.Popen(command, env=environment, stdout=pipes, stderr=pipes) as process:
        try:
            assert process.stdout.readline() == b"saved\n"
            running = psutil.Process(process.pid)
            assert not running.net_connections() and not running.children()
            if sys.platform == "linux":
                assert any("/spill/" in one.path for one in running.memory_maps())
        finally:
            process.kill()
    assert not os.listdir("spill") and not os.path.exists("new.npz")
    saved = Path("new.npz.checkpoint").read_bytes()

    status, _, err = cli(line)
    assert status == 0 and "resuming from new.npz.checkpoint" in err
    Path("other.npz.checkpoint").write_bytes(saved)
    status, _, err = cli(f"{TRAIN} other.npz --time-limit 999")
    assert status == 0 and "other data, settings or software" in err and "resuming" not in err
    assert objective("new.npz") == objective("other.npz") and not list(Path().glob("*checkpoint*"))


@pytest.mark.parametrize(
    ("options", "culprit"),
    [
        ("--no-checkpoint", "model.npz: "),
        ("", "model.npz.checkpoint: "),
        ("--no-checkpoint --memory 1MB --spill-dir data_images", "data_images: "),
    ],
)
def test_a_full_disk_leaves_the_old_model(cli, full_disk, monkeypatch, options, culprit):
    monkeypatch.setattr(_checkpoint, "PAUSE", 0)
    before, files = Path("model.npz").read_bytes(), set(os.listdir())
    with full_disk(100_000):
        status, _, err = cli(f"{TRAIN} model.npz --time-limit 0 {options}")
    (line,) = [line for line in err.splitlines() if "budget of 1 MB is too small" not in line]
    assert status == 1 and line.startswith(f"partsmodel: {culprit}")
    assert Path("model.npz").read_bytes() == before and set(os.listdir()) == files


@pytest.mark.parametrize(
    ("options", "message"),
    [("--memory 2", "such as 2GB"), ("--spill-dir nowhere", "nowhere: no such folder")],
)
def test_bad_resources(cli, options, message):
    assert message in cli(f"{TRAIN} new.npz {options}").mistake()


def test_commands_on_a_cluster(cli, client):
    there = f"--scheduler {client.scheduler.address}"
    assert cli(f"{TRAIN} new.npz --time-limit 0 {there}")[::2] == (0, "")
    assert cli(f"evaluate new.npz data.json -q {there}") == cli("evaluate new.npz data.json -q")
    Path("data_images/000002.png").write_bytes(Path("data_images/000002.png").read_bytes()[:900])
    Path("data_images/000003.png").write_text("no picture")
    results = [
        (
            cli(f"predict model.npz data_images -o out.csv --draw out -q {where}"),
            Path("out.csv").read_text(),
        )
        for where in (there, "")
    ]
    assert results[0] == results[1] and len(results[0][0].err.splitlines()) == 2
