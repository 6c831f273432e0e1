"""Following instances through a video, and steadying their keypoints."""

from collections import deque
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from numbers import Integral

import numpy as np

from partsmodel.datasets.poses import Poses
from partsmodel.datasets.writers import individual_name
from partsmodel.errors import InputError

MAX_WINDOW = 201
_MEMORY = 4  # sightings that predict where an instance will be
_LEAST_OUTLIER = 0.15  # of the instance's size: smaller jumps are averaged, not rejected


@dataclass(frozen=True)
class _Sighting:
    time: int
    points: np.ndarray  # (k, 2)
    weights: np.ndarray  # (k,)


def smooth_poses(frames: Iterable[Poses], window: int = 5) -> Iterator[Poses]:
    """Smooth the poses of successive frames, reading only `window // 2` frames ahead.

    Each instance is followed from frame to frame and named in `individuals`, and the rows come
    in the order of those names. Each keypoint is replaced by a straight-line fit over the
    `window` frames round it, so steady motion has no lag. The fit is weighted by confidence, and
    leaves out isolated jumps. No pose is added or removed; a `window` of 1 only follows.
    """
    if not isinstance(window, Integral) or not 1 <= window <= MAX_WINDOW:
        raise InputError(f"the window must be from 1 to {MAX_WINDOW} frames, not {window!r}")
    return _smoothed(_followed(frames), window // 2)


def _followed(frames: Iterable[Poses]) -> Iterator[tuple[Poses, dict[int, _Sighting]]]:
    """Each frame with its rows in the order of their tracks, and each track's sighting."""
    tracks: list[deque[_Sighting]] = []
    names = None
    for time, poses in enumerate(frames):
        if len(poses.images) != 1:
            raise InputError(f"frame {time} must hold one image, not {len(poses.images)}")
        names = names or poses.skeleton.names
        poses = poses.reordered(names)
        slots = _assign(tracks, poses.keypoints, time)
        tracks += [deque(maxlen=_MEMORY) for _ in range(len(poses) - len(tracks))]
        confidence = 1.0 if poses.confidence is None else poses.confidence
        weights = np.where(poses.labelled, np.maximum(confidence, 1e-3), 0)
        order = np.argsort(slots)
        seen = {int(slots[r]): _Sighting(time, poses.keypoints[r], weights[r]) for r in order}
        for slot, sighting in seen.items():
            tracks[slot].append(sighting)
        yield poses.take(order), seen


def _assign(tracks: list[deque[_Sighting]], points: np.ndarray, time: int) -> np.ndarray:
    """The track of each pose. A new one starts only when all are taken, so they stay few."""
    if not tracks or not len(points) or len(tracks) == len(points) == 1:
        return np.arange(len(points))
    from scipy.optimize import linear_sum_assignment

    expected = np.array([_expected(list(track), time) for track in tracks])
    distances = np.linalg.norm(points[:, None] - expected, axis=3)
    # The logarithm keeps a stray keypoint, or a stray pose, from deciding for the others.
    costs = np.log1p(distances / (_LEAST_OUTLIER * max(map(_size, points))))
    known = ~np.isnan(costs)
    rows, columns = linear_sum_assignment((np.nansum(costs, 2) + 1e-3) / (known.sum(2) + 1e-6))
    slots = np.full(len(points), -1)
    slots[rows] = columns
    slots[slots < 0] = np.arange(len(tracks), max(len(points), len(tracks)))
    return slots


def _expected(track: list[_Sighting], time: int) -> np.ndarray:
    ahead = min(time, track[-1].time + _MEMORY)  # a track that is lost comes to rest
    times, points, weights = _stacked(track, ahead)
    level, _ = _rough_line(times, points, weights)
    return np.where(weights.sum(axis=0)[:, None] > 0, level, np.nan)


def _smoothed(frames: Iterator[tuple[Poses, dict[int, _Sighting]]], half: int) -> Iterator[Poses]:
    waiting: deque[tuple[Poses, dict[int, _Sighting]]] = deque()
    nearby: deque[dict[int, _Sighting]] = deque(maxlen=2 * half + 1)

    def finish() -> Poses:
        poses, seen = waiting.popleft()
        points = poses.keypoints.copy()
        for row, (slot, now) in enumerate(seen.items()):
            track = [f[slot] for f in nearby if slot in f and f[slot].time >= now.time - half]
            if len(track) > 2:
                points[row, now.weights > 0] = _fit(track, now, half)
        return replace(poses, keypoints=points, individuals=list(map(individual_name, seen)))

    for poses, seen in frames:
        waiting.append((poses, seen))
        nearby.append(seen)
        if len(waiting) > half:
            yield finish()
    while waiting:
        yield finish()


def _stacked(track: list[_Sighting], time: int) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """(t, 1) times from `time`, (t, k, 2) points with 0 for NaN, and (t, k) weights."""
    times = np.array([[sighting.time - time] for sighting in track], dtype=float)
    points = np.array([sighting.points for sighting in track])
    weights = np.array([sighting.weights for sighting in track])
    return times, np.where(weights[..., None] > 0, points, 0), weights


def _rough_line(
    times: np.ndarray, points: np.ndarray, weights: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Each keypoint's place at time 0 and its velocity, by medians that an outlier cannot move."""
    steps = np.diff(points, axis=0) / np.diff(times, axis=0)[..., None]
    steps[weights[1:] * weights[:-1] == 0] = 0
    # Standing still gets a vote, which settles an even count.
    velocity = np.sort([*steps, np.zeros_like(points[0])][: len(steps) | 1], axis=0)[
        len(steps) // 2
    ]
    levels = points - times[..., None] * velocity
    apart = np.linalg.norm(levels[:, None] - levels, axis=3)
    votes = weights * (1 - 1e-6 * np.abs(times))  # the nearer in time wins a tie
    medoid = np.where(weights > 0, (apart * votes).sum(axis=1), np.inf).argmin(axis=0)
    return levels[medoid, np.arange(len(medoid))], velocity


def _fit(track: list[_Sighting], now: _Sighting, half: int) -> np.ndarray:
    """The labelled keypoints of `now`, by least squares with Tukey's weights on the rough line."""
    times, points, weights = _stacked(track, now.time)
    points, weights = points[:, now.weights > 0], weights[:, now.weights > 0]
    level, velocity = _rough_line(times, points, weights)
    residuals = points - level - times[..., None] * velocity
    lengths = np.where(weights > 0, np.linalg.norm(residuals, axis=2), 0)
    # The typical residual is the weighted median, so unsure points cannot inflate it.
    below = ((lengths[:, None] >= lengths) * weights).sum(axis=1)
    typical = np.where(2 * below >= weights.sum(axis=0), lengths, np.inf).min(axis=0)
    limit = np.maximum(6 * typical, _LEAST_OUTLIER * _size(level))
    weights = weights * (1 - (lengths / limit).clip(max=1) ** 2) ** 2
    weights *= 1 - (times / (half + 1)) ** 2
    weights /= weights.sum(axis=0)
    mean_time = (weights * times).sum(axis=0)
    spread = (weights * (times - mean_time) ** 2).sum(axis=0) + 1e-6
    influence = weights * (1 - mean_time * (times - mean_time) / spread)
    return level + (influence[..., None] * residuals).sum(axis=0)


def _size(points: np.ndarray) -> float:
    """The longer side of the box round the keypoints, and at least a few pixels."""
    placed = points[~np.isnan(points[:, 0])]
    return max(20.0, float(np.ptp(placed, axis=0).max())) if len(placed) else 20.0
