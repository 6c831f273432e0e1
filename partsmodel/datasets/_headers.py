"""What the columns of a table mean: DeepLabCut's stacked header, or one row of names."""

import re
from dataclasses import dataclass, field

from partsmodel.datasets._problems import shown
from partsmodel.datasets.images import IMAGE_SUFFIXES
from partsmodel.datasets.skeleton import name_key

FORMULA_STARTS = ("=", "+", "-", "@", "\t", "\r")

_IMAGE_TITLES = (
    *("image", "imagepath", "imagefile", "imagename", "images", "img", "imgpath"),
    *("filename", "filepath", "file", "path", "frame"),
)
_INDIVIDUAL_TITLES = ("individual", "individuals", "animal", "track")
_COORDINATE = re.compile(r"(?i:(.+)[_. -](x|y|v|vis|visible|visibility))|(.*[a-z0-9])(X|Y)")
_UNIT = re.compile(r"[(\[]\w+[)\]]$")


@dataclass
class Header:
    """The columns of a table."""

    rows: list[list[str]]  # the header itself
    end: int  # how many rows it and any titles above it take
    image: list[int]  # the columns that hold the image's path, in pieces
    individual: int | None = None
    # Columns by individual, then keypoint, then "x", "y" or "v".
    points: dict[str, dict[str, dict[str, int]]] = field(default_factory=dict)
    faults: list[str] = field(default_factory=list)

    def add(self, individual: str, name: str, coordinate: str, column: int) -> None:
        """Say that a column holds one coordinate of a keypoint."""
        columns = self.points.setdefault(individual, {}).setdefault(as_written(name), {})
        if coordinate in columns:
            self.faults.append(f"keypoint {shown(name)}: it has two {coordinate} columns")
        columns.setdefault(coordinate, column)

    def settle(self) -> None:
        """Join an x and a y that differ in spelling, and drop keypoints that lack either."""
        for points in self.points.values():
            whole = {name for name, columns in points.items() if {"x", "y"} <= set(columns)}
            first = {name_key(name): name for name in reversed(points)}
            for name in list(points):
                twin = first[name_key(name)]
                if name not in whole and twin != name and not set(points[twin]) & set(points[name]):
                    points[twin] |= points.pop(name)
            for name, columns in list(points.items()):
                if lacking := sorted({"x", "y"} - set(columns)):
                    del points[name]
                    if len(lacking) == 1:
                        self.faults.append(f"keypoint {shown(name)}: it has no {lacking[0]} column")


def find_header(rows: list[list[str]]) -> Header | None:
    """The header among the first rows of a table, which have been stripped of spaces."""
    for at, row in enumerate(rows):
        header = _stacked(rows, at) if _title(row) == "coords" else _plain(rows, at)
        if header is not None:
            header.settle()
            return header
    return None


def as_written(cell: str) -> str:
    """Without the apostrophe that keeps a spreadsheet from running the cell as a formula."""
    return cell[1:] if cell.startswith("'") and cell[1:].startswith(FORMULA_STARTS) else cell


def is_image_name(text: str) -> bool:
    """Whether a cell ends as the name of an image file does."""
    return text[text.rfind(".") :].lower() in IMAGE_SUFFIXES


def _title(row: list[str]) -> str:
    return name_key(next(filter(None, row), ""))


def _stacked(rows: list[list[str]], at: int) -> Header | None:
    levels = {_title(row): row for row in rows[:at]}
    coordinates = [cell.lower() for cell in rows[at]]
    first = next((c for c, cell in enumerate(coordinates) if cell in ("x", "y")), None)
    if "bodyparts" not in levels or first is None:
        return None
    stack = [levels[level] for level in ("scorer", "individuals", "bodyparts") if level in levels]
    start = next(column for column, cell in enumerate(coordinates) if cell)
    header = Header([*stack, rows[at]], at + 1, image=list(range(start, first)))
    individuals, names = (dict(enumerate(levels.get(n, []))) for n in ("individuals", "bodyparts"))
    individual = name = ""
    for column in range(first, len(coordinates)):
        # A merged cell is saved as its text and then blanks.
        individual, name = individuals.get(column) or individual, names.get(column) or name
        if coordinates[column] in ("x", "y") and name:
            header.add(individual, name, coordinates[column], column)
        elif coordinates[column] in ("x", "y"):
            header.faults.append(f"column {column + 1}: it has no keypoint name")
    return header


def _plain(rows: list[list[str]], at: int) -> Header | None:
    row = rows[at]
    header = Header([row], at + 1, image=[])
    titles: dict[str, int] = {}
    for column, cell in enumerate(row):
        if found := _COORDINATE.fullmatch(_UNIT.sub("", cell).rstrip()):
            name, coordinate = (group for group in found.groups() if group)
            header.add("", name.rstrip("_. -") or name, coordinate[0].lower(), column)
        else:
            titles.setdefault(name_key(cell), column)
    named = [titles[title] for title in _IMAGE_TITLES if title in titles]
    seen = {c for columns in header.points.get("", {}).values() for c in columns}
    is_list = named and all(
        sum(map(bool, other)) <= 1 and is_image_name(_title(other))
        for other in rows[at + 1 :]
        if any(other)
    )
    if not {"x", "y"} <= seen and not is_list:
        return None
    with_images = [
        column
        for other in rows[at + 1 :]
        for column, cell in enumerate(other)
        if is_image_name(cell)
    ]
    header.image = ([column for column in named if column in with_images] or with_images or named)[
        :1
    ]
    if not header.image:
        header.faults.append('header: no column is named "image" or holds image file names')
    header.individual = next((titles[t] for t in _INDIVIDUAL_TITLES if t in titles), None)
    return header
