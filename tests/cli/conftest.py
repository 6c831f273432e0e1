import shutil
from typing import NamedTuple

import pytest

from partsmodel.cli import main
from partsmodel.datasets import save_annotations


class Result(NamedTuple):
    status: int
    out: str
    err: str

    def mistake(self):
        """The one line that a mistake gets."""
        assert self.status != 0
        (line,) = self.err.splitlines()
        assert line.startswith("partsmodel: ")
        return line


@pytest.fixture
def project(tmp_path, monkeypatch, signers, model_file):
    """The working folder, with model.npz, data.json and data_images/000001.png to 000004.png."""
    monkeypatch.chdir(tmp_path)
    shutil.copy(model_file, "model.npz")
    save_annotations(signers.subset(slice(4)), "data.json")
    return tmp_path


@pytest.fixture
def cli(project, capsys):
    """Runs a command line, split at its spaces."""

    def run(line):
        with pytest.raises(SystemExit) as stop:
            main(line.split())
        return Result(stop.value.code or 0, *capsys.readouterr())

    return run
