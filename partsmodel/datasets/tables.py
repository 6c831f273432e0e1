"""Reading DeepLabCut CSV files and plain tables, as spreadsheets save them."""

import csv
import io
import re
from collections.abc import Callable, Iterator
from contextlib import suppress
from itertools import islice
from pathlib import Path

import numpy as np

from partsmodel.datasets._headers import Header, as_written, find_header, is_image_name
from partsmodel.datasets._locate import locate
from partsmodel.datasets._numbers import parse_flags, parse_numbers
from partsmodel.datasets._problems import Problems, check_points, note_bad_points, shown, warn
from partsmodel.datasets.poses import WHOLE_IMAGE, Poses
from partsmodel.datasets.skeleton import Skeleton
from partsmodel.errors import InputError

_HEADER_ROWS = 40
_LANDMARKS = "single"  # DeepLabCut's name for the points that belong to no animal


def read_table(
    path: Path, text: str, folder: Path | None, problems: Problems, category: str | int | None
) -> Poses:
    """One instance for each row and individual that has a labelled keypoint."""
    delimiter, header = _layout(text)
    for fault in header.faults:
        problems.add(f"{path}, {fault}")
    individuals = _individuals(header, category, path)
    skeleton = Skeleton(tuple(dict.fromkeys(n for i in individuals for n in header.points[i])))
    rows, names, places = _body(path, text, delimiter, header, problems)
    check_points(max(len(rows), 1) * len(individuals), len(skeleton.names))
    keypoints, visible = _points(rows, places, header, individuals, skeleton, delimiter, problems)
    # Tools that cannot leave a cell empty write one of these for a point that was not placed.
    unplaced = (keypoints == 0).all(axis=2) | (keypoints == -1).all(axis=2)
    if unplaced.any():
        warn(f"{path}: {unplaced.sum()} points at (0, 0) or (-1, -1) are taken as unlabelled")
        keypoints[unplaced] = np.nan

    index_of = {name: index for index, name in enumerate(dict.fromkeys(names))}
    origins = dict(zip(reversed(names), reversed(places), strict=True))
    who = individuals * len(rows)
    if header.individual is not None and individuals:
        who = [_cell(row, header.individual) for row in rows]
    index = np.repeat([index_of[name] for name in names], len(individuals))
    kept = ~np.isnan(keypoints).all(axis=(1, 2))
    # An empty row says that the image was not labelled, not that nobody is in it.
    blank = np.setdiff1d(np.arange(len(index_of)), index[kept])
    return Poses(
        locate(list(index_of), path, folder),
        skeleton,
        index,
        keypoints,
        visible,
        crowds=np.array([(image, *WHOLE_IMAGE) for image in blank]),
        individuals=who if any(who) else None,
        origins=[origins[name] for name in index_of],
    ).take(kept)


def _rows(text: str, delimiter: str) -> Iterator[list[str]]:
    reader = csv.reader(io.StringIO(text, newline=""), delimiter=delimiter, skipinitialspace=True)
    try:
        for row in reader:
            yield list(map(str.strip, row))
    except csv.Error as error:
        raise InputError(f"line {reader.line_num} is not part of a table ({error})") from None


def _cell(row: list[str], column: int) -> str:
    return row[column] if column < len(row) else ""


def _layout(text: str) -> tuple[str, Header]:
    """The delimiter under which the first rows show the most keypoints, and that header."""
    found = []
    for delimiter in ",;\t|":
        rows: list[list[str]] = []
        with suppress(InputError):
            rows.extend(islice(_rows(text[: 1 << 22], delimiter), _HEADER_ROWS))
        if header := find_header(rows):
            found.append((delimiter, header))
    if not found:
        raise InputError(
            "found no header: a table needs an image column with name_x and name_y columns, "
            "or DeepLabCut's bodyparts and coords rows"
        )
    return max(found, key=lambda layout: sum(map(len, layout[1].points.values())))


def _individuals(header: Header, category: str | int | None, path: Path) -> list[str]:
    """The animals, or else the landmarks. One model cannot hold both."""
    landmarks = [name for name in header.points if name.lower() == _LANDMARKS]
    animals = [name for name in header.points if name not in landmarks]
    if landmarks and (not animals or str(category).lower() == _LANDMARKS):
        return landmarks
    if landmarks:
        names = ", ".join(header.points[landmarks[0]])
        warn(f'{path}: points of no animal are left out ({names}); the category "single" has them')
    return animals


def _body(
    path: Path, text: str, delimiter: str, header: Header, problems: Problems
) -> tuple[list[list[str]], list[str], list[str]]:
    """The rows of data, with each one's image and its place in the file."""
    width = max(map(len, header.rows))
    columns = {c for points in header.points.values() for p in points.values() for c in p.values()}
    listed = []
    for number, row in islice(enumerate(_rows(text, delimiter), 1), header.end, None):
        if any(row) and row not in header.rows:
            pieces = [_cell(row, column) for column in header.image]
            name = as_written("/".join(filter(None, pieces))).replace("\\", "/")
            listed.append((row, name, f"{path}, row {number}", is_image_name(name)))
    names_files = any(is_file for *_, is_file in listed)
    rows, names, places = [], [], []
    for row, name, place, is_file in listed:
        if not name or (names_files and not is_file):
            has_points = any(c in columns and re.search(r"\d", cell) for c, cell in enumerate(row))
            if has_points and header.image:  # or else it is a note
                problems.add(f"{place}: it has points, but {shown(name)} is not an image's name")
        elif any(row[width:]):
            problems.add(f"{place}: it has {len(row)} cells, but the header has {width}")
        else:
            rows.append(row)
            names.append(name)
            places.append(place)
    return rows, names, places


def _points(
    rows: list[list[str]],
    places: list[str],
    header: Header,
    individuals: list[str],
    skeleton: Skeleton,
    delimiter: str,
    problems: Problems,
) -> tuple[np.ndarray, np.ndarray]:
    """Keypoints and visibility, for each row and each individual in turn."""
    n, k = len(rows) * len(individuals), len(skeleton.names)
    places = [f"{place}, {shown(i)}" if i else place for place in places for i in individuals]
    faulty = np.zeros(n * k, dtype=bool)

    def cells(coordinates: str) -> list[str]:
        found = [header.points[i].get(name, {}) for i in individuals for name in skeleton.names]
        columns = [point.get(coordinate, -1) for point in found for coordinate in coordinates]
        return [row[c] if 0 <= c < len(row) else "" for row in rows for c in columns]

    def complainer(cells_a_point: int) -> Callable[[int, str], None]:
        def complain(cell: int, cause: str) -> None:
            row, part = divmod(cell // cells_a_point, k)
            faulty[row * k + part] = True
            problems.add(f"{places[row]}, keypoint {shown(skeleton.names[part])}: {cause}")

        return complain

    points = parse_numbers(cells("xy"), delimiter, complainer(2)).reshape(n, k, 2)
    flags = np.full((n, k), 2)
    if any("v" in point for i in individuals for point in header.points[i].values()):
        flags = parse_flags(cells("v"), complainer(1)).reshape(n, k)
    points[faulty.reshape(n, k) | (flags == 0)] = np.nan
    return note_bad_points(points, places, skeleton.names, problems), flags == 2
