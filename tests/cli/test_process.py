"""What shows only in a process of its own: imports, a terminal and Ctrl-C."""

import os
import signal
import subprocess
import sys
from pathlib import Path

import pytest

import partsmodel

ENVIRONMENT = os.environ | {"PYTHONPATH": str(Path(partsmodel.__file__).parents[1])}


def imports(line):
    command = [sys.executable, "-X", "importtime", "-m", "partsmodel", *line.split()]
    log = subprocess.run(command, env=ENVIRONMENT, capture_output=True, text=True, check=True)
    return {entry.rpartition("|")[2].strip() for entry in log.stderr.splitlines()}


def test_help_imports_nothing_heavy():
    found = imports("--help")
    assert "click" in found and not found & {"numpy", "PIL", "tqdm"}


def test_predict_imports_no_training_or_plotting(project):
    found = imports("predict model.npz data.json -o out.csv --draw out")
    assert "numpy" in found and not found & {"sklearn", "scipy", "skimage", "matplotlib", "av"}
    assert not found & {"dask", "distributed", "psutil"}


def test_a_terminal_gets_a_bar_and_ctrl_c_stops_it(project):
    termios = pytest.importorskip("termios")
    ours, theirs = os.openpty()
    termios.tcsetwinsize(theirs, (24, 100))
    line = "train data.json -o new.npz --copies 2 --tol 0 -j 2"
    with subprocess.Popen(
        [sys.executable, "-m", "partsmodel", *line.split()],
        env=ENVIRONMENT,
        stderr=theirs,
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),  # a shell may ignore it
    ) as process:
        os.close(theirs)
        shown = b""
        while b"training, sweep 1" not in shown:
            shown += os.read(ours, 65536) or pytest.fail(shown.decode())
        process.send_signal(signal.SIGINT)
        while b"partsmodel: interrupted" not in shown:
            shown += os.read(ours, 65536) or pytest.fail(shown.decode())
    os.close(ours)
    assert process.returncode == 130 and not os.path.exists("new.npz")
    assert b"%|" in shown and b"estimated gap" in shown and b"Traceback" not in shown
