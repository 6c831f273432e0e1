"""A folder imports only from the folders before it."""

import ast
from importlib.util import resolve_name
from pathlib import Path

import pytest

PACKAGE = Path(__file__).parents[1] / "partsmodel"
LAYERS = [
    "_core",
    "inference",
    "learning",
    "features",
    "datasets",
    "pose",
    "baselines",
    "bayes",
    "cli",
]
HELPERS = {path.stem for path in PACKAGE.glob("*.py")} - {"__init__", "__main__"}


def imported(path):
    """The folders and modules directly under the package that a file imports, anywhere in it."""
    package = ".".join(path.relative_to(PACKAGE.parent).parent.parts)
    names = []
    for node in ast.walk(ast.parse(path.read_text("utf-8"))):
        if isinstance(node, ast.Import):
            names += [alias.name for alias in node.names]
        elif isinstance(node, ast.ImportFrom):
            module = resolve_name("." * node.level + (node.module or ""), package)
            names += [f"{module}.{alias.name}" for alias in node.names]
    return {name.split(".")[1] for name in names if name.startswith("partsmodel.")}


def test_every_folder_has_a_layer():
    assert {path.parent.name for path in PACKAGE.glob("*/__init__.py")} <= set(LAYERS)


@pytest.mark.parametrize("layer", LAYERS)
def test_a_folder_imports_only_earlier_ones(layer):
    allowed = HELPERS | set(LAYERS[: LAYERS.index(layer) + 1])
    wrong = {path.name: imported(path) - allowed for path in (PACKAGE / layer).rglob("*.py")}
    assert {name: found for name, found in wrong.items() if found} == {}


@pytest.mark.parametrize("helper", sorted(HELPERS))
def test_a_helper_imports_only_helpers(helper):
    assert imported(PACKAGE / f"{helper}.py") <= HELPERS
