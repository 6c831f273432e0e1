"""Finding the images that an annotation file names, perhaps on another machine."""

import os
from collections.abc import Iterable, Sequence
from pathlib import Path

_SAMPLE = 12
_MAX_DEPTH = 8


def locate(
    names: Sequence[str], annotations: Path, folder: Path | None, hints: Iterable[str] = ()
) -> list[Path]:
    """A path for each name, with either separator.

    One rule serves the whole file, so that a missing image is never replaced by a namesake: a
    root (`folder`, or else near the annotations), and how many trailing parts of each name to
    keep. The rule that finds most of a sample wins. `hints` are likely folders of images.
    """
    names = [name.replace("\\", "/") for name in names]
    parts = [tuple([p for p in name.split("/") if p not in ("", ".")]) for name in names]
    roots = [folder] if folder is not None else _roots(annotations, hints)
    distinct = list(dict.fromkeys(parts))
    sample = distinct[:: max(1, len(distinct) // _SAMPLE)]
    depth = max(map(len, parts), default=1)
    best, rule = 0, (roots[0], depth)
    for keep in (depth, *range(min(depth - 1, _MAX_DEPTH), 0, -1)):
        for root in roots:
            if best == len(sample):
                break
            found = sum(os.path.isfile(os.path.join(root, *p[-keep:])) for p in sample)
            if found > best and len({p[-keep:] for p in distinct}) == len(distinct):
                best, rule = found, (root, keep)
    root, keep = rule

    def path(name: str, pieces: tuple[str, ...]) -> Path:
        absolute = name.startswith("/") or name[1:3] == ":/"
        if absolute and (not best or (folder is None and os.path.isfile(name))):
            return Path(name)
        return root / "/".join(pieces[-keep:])

    return list(map(path, names, parts))


def _roots(annotations: Path, hints: Iterable[str]) -> list[Path]:
    home = annotations.parent
    above = [home, _parent(home)]
    if _parent(home.absolute()).name == "labeled-data":
        above.insert(0, _parent(above[1]))
    inside = [*(p for hint in hints for p in (hint, f"images/{hint}")), "images"]
    roots = [home, *(base / name for base in above for name in inside), *above]
    return [home, *(root for root in dict.fromkeys(roots) if root != home and os.path.isdir(root))]


def _parent(folder: Path) -> Path:
    return folder.parent if folder.name not in ("", "..") else folder.resolve().parent
