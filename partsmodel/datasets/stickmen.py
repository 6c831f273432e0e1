"""Reading Buffy Stickmen text files."""

from pathlib import Path

import numpy as np

from partsmodel.datasets._headers import is_image_name
from partsmodel.datasets._locate import locate
from partsmodel.datasets._problems import MAX_COORDINATE, Problems, shown
from partsmodel.datasets.poses import Poses
from partsmodel.datasets.skeleton import Skeleton

STICKMEN_SKELETON = Skeleton(
    (
        *("head_top", "head_bottom", "torso_top", "torso_bottom"),
        *("right_shoulder", "right_elbow", "right_wrist"),
        *("left_shoulder", "left_elbow", "left_wrist"),
    ),
    ((2, 3), (0, 1), (4, 5), (5, 6), (7, 8), (8, 9), (1, 2), (2, 4), (2, 7)),
)
# The sticks in the files' order. The files' left is the image's, so it is the person's right.
STICKS = ((2, 3), (4, 5), (7, 8), (5, 6), (8, 9), (0, 1))
_STICK_NAMES = (
    "torso",
    "left upper arm",
    "right upper arm",
    "left forearm",
    "right forearm",
    "head",
)


def is_stickmen(text: str) -> bool:
    """Whether the text starts with rows of four numbers, and so is not a table."""
    return any(_stick(line.split()) is not None for line in text[:2000].splitlines())


def read_stickmen(path: Path, text: str, folder: Path | None, problems: Problems) -> Poses:
    """One person a frame, with the six sticks joined into ten keypoints."""
    names, places, sticks = read_sticks(path, text, problems)
    index_of = {name: index for index, name in enumerate(dict.fromkeys(names))}
    origins = dict(zip(names, places, strict=True))
    episode = path.stem.removesuffix("_sticks")
    keypoints = _joined(sticks)
    poses = Poses(
        locate(list(index_of), path, folder, hints=[f"{episode}_original", episode]),
        STICKMEN_SKELETON,
        np.array([index_of[name] for name in names]),
        keypoints,
        np.ones(keypoints.shape[:2], dtype=bool),
        origins=[origins[name] for name in index_of],
    )
    return poses.take(poses.labelled.any(axis=1))


def read_sticks(
    path: Path, text: str, problems: Problems
) -> tuple[list[str], list[str], np.ndarray]:
    """Each frame's image name and place in the file, and the 0-based (n, 6, 2, 2) sticks."""
    frames: list[tuple[str, str, list[list[float]]]] = []
    for number, line in enumerate(text.splitlines(), 1):
        words, place = line.split(), f"{path}, line {number}"
        if not words or words[0].startswith("#"):
            continue
        if len(words) == 1 and (words[0].isdecimal() or is_image_name(words[0])):
            name = f"{words[0].lstrip('0').zfill(6)}.jpg" if words[0].isdecimal() else words[0]
            frames.append((name, place, []))
        elif frames:
            stick, sticks = _stick(words), frames[-1][2]
            if stick is None:
                which = f", {_STICK_NAMES[len(sticks)]}" if len(sticks) < 6 else ""
                problems.add(f"{place}{which}: {shown(line.strip())} is not x1 y1 x2 y2")
            sticks.append(stick or [np.nan] * 4)
        elif _stick(words) is not None:  # anything else up here is a title
            problems.add(f"{place}: a stick comes before the first frame number")
    for name, place, sticks in frames:
        if len(sticks) != 6:
            problems.add(f"{place}: {name} has {len(sticks)} sticks, not 6")
    frames = [frame for frame in frames if len(frame[2]) == 6]
    ends = np.reshape([sticks for *_, sticks in frames], (-1, 6, 2, 2)) - 1.0
    return [name for name, *_ in frames], [place for _, place, _ in frames], ends


def _stick(words: list[str]) -> list[float] | None:
    try:
        values = [float(word.replace(",", ".")) for word in words]
    except ValueError:
        return None
    return values if len(values) == 4 and not any(abs(v) > MAX_COORDINATE for v in values) else None


def _joined(sticks: np.ndarray) -> np.ndarray:
    """(n, 10, 2) keypoints. A stick's ends come in either order, so its neighbours decide."""
    torso, head = sticks[:, 0], sticks[:, 5]
    torso = _nearest_first(torso, head.mean(axis=1))
    neck = np.where(np.isnan(torso[:, 0]), head.mean(axis=1), torso[:, 0])
    points = [*_nearest_first(head, torso.mean(axis=1), upright=False)[:, ::-1].swapaxes(0, 1)]
    points += [*torso.swapaxes(0, 1)]
    for side in 0, 1:
        upper, fore = _nearest_first(sticks[:, 1 + side], neck), sticks[:, 3 + side]
        # The shoulder should be near the neck, and the elbow near an end of the forearm.
        to_forearm = np.linalg.norm(upper[:, ::-1, None] - fore[:, None], axis=3).min(axis=2)
        gaps = np.linalg.norm(upper - neck[:, None], axis=2) + to_forearm
        upper = np.where((gaps[:, 1] < gaps[:, 0])[:, None, None], upper[:, ::-1], upper)
        fore = _nearest_first(fore, upper[:, 1])
        # The two sticks' ends at the elbow are averaged; either serves if the other is missing.
        elbow = (np.fmin(upper[:, 1], fore[:, 0]) + np.fmax(upper[:, 1], fore[:, 0])) / 2
        points += [upper[:, 0], elbow, fore[:, 1]]
    return np.stack(points, axis=1)


def _nearest_first(stick: np.ndarray, point: np.ndarray, upright: bool = True) -> np.ndarray:
    """(n, 2, 2) ends, the one nearer `point` first; where that is NaN, the upper if `upright`."""
    distances = np.linalg.norm(stick - point[:, None], axis=2)
    rank = np.where(np.isnan(distances), stick[..., 1] * (1 if upright else -1), distances)
    return np.where((rank[:, 1] < rank[:, 0])[:, None, None], stick[:, ::-1], stick)
