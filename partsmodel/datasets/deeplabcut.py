"""DeepLabCut projects: which tables hold the labels, and the skeleton in config.yaml."""

import re
from dataclasses import replace
from pathlib import Path
from typing import Any

from partsmodel.datasets._problems import read_bytes, warn
from partsmodel.datasets.images import natural_order
from partsmodel.datasets.poses import Poses
from partsmodel.datasets.skeleton import Skeleton
from partsmodel.errors import InputError

LABELS_FOLDER = "labeled-data"

_MAX_CONFIG_BYTES = 1 << 20
_PLACEHOLDER = re.compile(r"bodypart\d|objectA")  # what a new project's skeleton lists


class Projects:
    """Reads each project's configuration once."""

    def __init__(self) -> None:
        self._configs: dict[Path, dict[str, Any]] = {}

    def tables(self, path: Path) -> list[Path]:
        """The label tables of a project, its config.yaml, or one of its folders of labels."""
        folder = path
        if not path.is_dir():
            read_bytes(path)
            folder = path.parent
            self._configs[folder.resolve()] = _read_config(path)
        top = folder / LABELS_FOLDER if (folder / LABELS_FOLDER).is_dir() else folder
        inner = [p for p in top.iterdir() if p.is_dir() and not p.name.startswith(".")]
        tables = []
        for place in dict.fromkeys([folder, top, *sorted(inner, key=natural_order)]):
            found = sorted(p for p in place.iterdir() if p.name.lower().startswith("collecteddata"))
            saved = [p for p in found if p.suffix.lower() == ".csv"]
            if not saved and any(p.suffix == ".h5" for p in found):
                raise InputError(f"{place} has its labels only as .h5: save them as CSV as well")
            scorer = self._config(saved[0]).get("scorer") if saved else None
            tables += [p for p in saved if p.stem.partition("_")[2] == scorer] or saved
        if not tables:
            raise InputError(
                f"not a DeepLabCut project (no {LABELS_FOLDER}/*/CollectedData*.csv): "
                "give the annotation file itself"
            )
        return tables

    def with_skeleton(self, poses: Poses, table: Path) -> Poses:
        """`poses` with the limbs of the project that `table` lies in, if it lies in one."""
        limbs = self._config(table).get("skeleton")
        edges, unknown = [], set()
        for limb in limbs if isinstance(limbs, list) else []:
            if isinstance(limb, list) and len(limb) == 2 and all(isinstance(n, str) for n in limb):
                a, b = map(poses.skeleton.find, limb)
                unknown |= {name for name in limb if poses.skeleton.find(name) is None}
                if a is not None and b is not None and a != b:
                    edges.append((a, b))
        if strays := sorted(name for name in unknown if not _PLACEHOLDER.fullmatch(name)):
            warn(f"the project's skeleton names points that its labels lack: {', '.join(strays)}")
        return replace(poses, skeleton=Skeleton(poses.skeleton.names, tuple(edges)))

    def _config(self, table: Path) -> dict[str, Any]:
        home = table.parent.resolve()
        project = next((p.parent for p in (home, home.parent) if p.name == LABELS_FOLDER), home)
        if project not in self._configs:
            config = project / "config.yaml"
            is_project = (project / LABELS_FOLDER).is_dir() and config.is_file()
            self._configs[project] = _read_config(config) if is_project else {}
        return self._configs[project]


def _read_config(path: Path) -> dict[str, Any]:
    """The settings, with every value as text. Labels are usable without them, so it only warns."""
    import yaml

    try:
        if path.stat().st_size > _MAX_CONFIG_BYTES:
            raise InputError("larger than 1 MiB")
        config = yaml.load(read_bytes(path), yaml.BaseLoader)
        if not isinstance(config, dict):
            raise InputError("not a list of settings")
    except (yaml.YAMLError, ValueError, OverflowError, RecursionError) as error:
        cause = " ".join(str(error).split())[:300]
        warn(f"{path} cannot be read, so its skeleton is not used: {cause}")
        return {}
    return config
