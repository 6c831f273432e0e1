"""Every script in examples/ runs. Those that need real data get a few of its images."""

import runpy
from pathlib import Path

import pytest

SCRIPTS = sorted(Path(__file__).parents[1].glob("examples/*.py"))
DATA = {"animal.py": "openfield", "buffy.py": "buffy", "signers.py": "signers"}


@pytest.mark.parametrize("script", SCRIPTS, ids=lambda script: script.name)
def test_example_runs(script, request, tmp_path, monkeypatch, capsys):
    arguments = [str(script)]
    if script.name in DATA:
        folder = request.getfixturevalue("real_data").resolve() / DATA[script.name]
        arguments += [str(folder), "--limit", "5"]
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr("sys.argv", arguments)
    runpy.run_path(str(script), run_name="__main__")
    assert capsys.readouterr().out.strip()
