"""How close predicted poses are to the truth: PCK, PCP and pixel error.

Shares run from 0 to 1, and are NaN where there is nothing to measure. Unlabelled keypoints are
left out; an instance that was not found counts as all wrong, except in the Buffy kit's PCP.
"""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from partsmodel.datasets.poses import Poses
from partsmodel.datasets.skeleton import Skeleton
from partsmodel.datasets.stickmen import STICKMEN_SKELETON, STICKS
from partsmodel.errors import InputError

PCK_THRESHOLD = 0.1
MIN_OVERLAP = 0.3
_FALLBACK_SIZE = 100.0  # pixels, if no instance has two distinct keypoints

Limbs = Iterable[Sequence[int] | Sequence[str]]


@dataclass(frozen=True, eq=False)
class BuffyScore:
    """The Buffy kit's PCP, which counts only the frames in which the person was found."""

    found: int
    frames: int
    pcp: float
    pcp_by_stick: np.ndarray  # (6,): torso, upper arms, forearms, head


@dataclass(frozen=True, eq=False)
class Evaluation:
    """The result of `evaluate`, for n true instances of k keypoints."""

    names: tuple[str, ...]
    limbs: tuple[tuple[int, int], ...]
    matches: np.ndarray  # (n,) the predicted row, or -1
    errors: np.ndarray  # (n, k) in pixels; NaN if unlabelled, inf if not found
    sizes: np.ndarray  # (n,) in pixels
    instance_error: np.ndarray  # (n,) mean error as a fraction of the size; inf if not found
    pck: float  # within PCK_THRESHOLD of the size
    pck_by_keypoint: np.ndarray  # (k,)
    thresholds: np.ndarray  # (t,) fractions of the size
    pck_curve: np.ndarray  # (t,)
    pck_curve_by_keypoint: np.ndarray  # (t, k)
    pcp: float  # strict
    pcp_by_limb: np.ndarray  # (len(limbs),)
    pixel_error: float  # the mean, over the instances that were found
    pixel_error_by_keypoint: np.ndarray  # (k,)
    buffy: BuffyScore | None  # only for the Buffy Stickmen keypoints

    @property
    def found(self) -> int:
        """How many true instances have a prediction."""
        return int((self.matches >= 0).sum())

    @property
    def limb_names(self) -> tuple[str, ...]:
        """A name for each of `limbs`."""
        return tuple(f"{self.names[a]} - {self.names[b]}" for a, b in self.limbs)

    def table(self) -> str:
        """The figures as plain text, by part."""
        width = max(map(len, ("keypoint", *self.names, *self.limb_names)))

        def line(name: str, *cells: str | float) -> str:
            texts = (c if isinstance(c, str) else "-" if np.isnan(c) else f"{c:.1f}" for c in cells)
            return name.ljust(width) + "".join(text.rjust(15) for text in texts)

        lines = [f"found {self.found} of {len(self.matches)} instances", ""]
        lines.append(line("keypoint", f"PCK@{PCK_THRESHOLD} (%)", "error (px)"))
        lines += map(line, self.names, 100 * self.pck_by_keypoint, self.pixel_error_by_keypoint)
        lines.append(line("all", 100 * self.pck, self.pixel_error))
        if self.limbs:
            lines += ["", line("limb", "strict PCP (%)")]
            lines += map(line, self.limb_names, 100 * self.pcp_by_limb)
            lines.append(line("all", 100 * self.pcp))
        if self.buffy and self.buffy.found:
            kit = self.buffy
            lines += [
                "",
                f"Buffy kit PCP {100 * kit.pcp:.1f}% on {kit.found} of {kit.frames} frames",
            ]
        return "\n".join(lines)


def evaluate(truth: Poses, predicted: Poses, limbs: Limbs | None = None) -> Evaluation:
    """Score predictions for `truth.images`, matching keypoints by name.

    `limbs` are pairs of keypoint indices or names. By default they are the skeleton's edges, or
    the six sticks for the Buffy Stickmen keypoints. True keypoints that the predictions' skeleton
    lacks are left out.
    """
    sizes = instance_sizes(truth)
    is_buffy = all(_has(poses, STICKMEN_SKELETON.names) for poses in (truth, predicted))
    if limbs is None and is_buffy:
        limbs = [(STICKMEN_SKELETON.names[a], STICKMEN_SKELETON.names[b]) for a, b in STICKS]
    pairs = truth.skeleton.edges if limbs is None else _limb_indices(truth.skeleton, limbs)
    matches = match(truth, predicted)
    errors = keypoint_errors(truth, predicted, matches)
    relative = errors / sizes[:, None]
    thresholds = np.arange(51) / 100
    near, limb_right = pck(relative, PCK_THRESHOLD), strict_pcp(truth.keypoints, errors, pairs)
    curves = [(_mean(hits), _mean(hits, 0)) for hits in (pck(relative, t) for t in thresholds)]
    finite = np.where(np.isinf(errors), np.nan, errors)
    return Evaluation(
        names=truth.skeleton.names,
        limbs=pairs,
        matches=matches,
        errors=errors,
        sizes=sizes,
        instance_error=_mean(relative, 1),
        pck=float(_mean(near)),
        pck_by_keypoint=_mean(near, 0),
        thresholds=thresholds,
        pck_curve=np.array([overall for overall, _ in curves]),
        pck_curve_by_keypoint=np.array([by_keypoint for _, by_keypoint in curves]),
        pcp=float(_mean(limb_right)),
        pcp_by_limb=_mean(limb_right, 0),
        pixel_error=float(_mean(finite)),
        pixel_error_by_keypoint=_mean(finite, 0),
        buffy=_buffy_score(truth, predicted) if is_buffy else None,
    )


def instance_sizes(poses: Poses) -> np.ndarray:
    """(n,): the longer side of the box round each instance's labelled keypoints.

    An instance with only one gets the median size of the others.
    """
    low, high = _bounds(poses.keypoints)
    sizes = (high - low).max(axis=1)
    known = sizes > 0
    return np.where(known, sizes, np.median(sizes[known]) if known.any() else _FALLBACK_SIZE)


def match(truth: Poses, predicted: Poses) -> np.ndarray:
    """(n,): for each true row the predicted row, or -1. No prediction is used twice.

    In order of score, each prediction takes the free instance whose box it overlaps most, if by
    more than `MIN_OVERLAP` (intersection over union). So a confident, poor prediction is not
    passed over for a better one further down, and one on an unlabelled person costs nothing.
    Both boxes are round the keypoints that the instance has labelled, widened to at least half
    of its size.
    """
    true_points, points = _comparable(truth, predicted)
    sizes = instance_sizes(truth)
    matches = np.full(len(truth), -1)
    for rows, candidates in zip(truth.rows_by_image(), predicted.rows_by_image(), strict=True):
        true, least = true_points[rows], sizes[rows, None] / 2
        boxes = _widened(true, least)
        for candidate in candidates:
            free = matches[rows] < 0
            if not free.any():
                break
            guess = _widened(np.where(np.isnan(true), np.nan, points[candidate]), least)
            overlap = np.where(free, _overlap(boxes, guess), 0)
            if overlap.max() > MIN_OVERLAP:
                matches[rows[overlap.argmax()]] = candidate
    return matches


def keypoint_errors(truth: Poses, predicted: Poses, matches: np.ndarray) -> np.ndarray:
    """(n, k): distances in pixels; NaN where the truth is unlabelled, inf where not found."""
    true, points = _comparable(truth, predicted)
    errors = np.full(true.shape[:2], np.inf)
    found = matches >= 0
    errors[found] = np.linalg.norm(points[matches[found]] - true[found], axis=2)
    return np.where(np.isnan(true[..., 0]), np.nan, np.where(np.isnan(errors), np.inf, errors))


def pck(errors: np.ndarray, threshold: ArrayLike) -> np.ndarray:
    """1 where an error is within the threshold, 0 where it is not, and NaN where it is NaN."""
    return np.where(np.isnan(errors), np.nan, errors <= np.asarray(threshold))


def strict_pcp(
    keypoints: np.ndarray, errors: np.ndarray, limbs: Sequence[tuple[int, int]]
) -> np.ndarray:
    """(n, limbs): 1 where both ends are within half the true limb's length; NaN if unlabelled."""
    a, b = np.array(limbs, dtype=np.intp).reshape(-1, 2).T
    lengths = np.linalg.norm(keypoints[:, a] - keypoints[:, b], axis=2)
    return pck(np.maximum(errors[:, a], errors[:, b]), lengths / 2)


def buffy_pcp(
    truth: ArrayLike, predicted: Sequence[ArrayLike], windows: Sequence[ArrayLike] | None = None
) -> BuffyScore:
    """The Buffy Stickmen kit's PCP, which is looser than the strict one.

    `truth` is (frames, 6, 2, 2): the two ends of the torso, upper arms, forearms and head.
    `predicted` has (m, 6, 2, 2) for each frame, best first, and `windows` their (m, 4) detection
    windows as x0, y0, x1, y1, which by default are derived from the sticks as the truth's are.

    A frame counts if a window overlaps the true one by more than half. A predicted stick's first
    end is paired with the nearer true end. The stick is right if the ends' mean error along it,
    and their mean error across it, are each under half its length.
    """
    frames = np.asarray(truth, dtype=float).reshape(-1, 6, 2, 2)
    right = []
    for frame, (true, sticks) in enumerate(zip(frames, predicted, strict=True)):
        guesses = np.asarray(sticks, dtype=float).reshape(-1, 6, 2, 2)
        boxes = _window(guesses) if windows is None else np.asarray(windows[frame], dtype=float)
        hits = np.flatnonzero(_overlap(_window(true[None]), boxes.reshape(-1, 2, 2)) > 0.5)
        if len(hits):
            right.append(_sticks_right(true, guesses[hits[0]]))
    table = np.reshape(right, (-1, 6))
    return BuffyScore(len(table), len(frames), float(_mean(table)), _mean(table, 0))


def _sticks_right(true: np.ndarray, guess: np.ndarray) -> np.ndarray:
    along = true[:, 1] - true[:, 0]
    across = along[:, ::-1] * (1, -1)
    backwards = np.linalg.norm(guess[:, :1] - true, axis=2).argmin(axis=1) == 1
    offsets = np.where(backwards[:, None, None], guess[:, ::-1], guess) - true
    # Both sides of the comparison are multiplied by the stick's length.
    errors = np.abs(offsets @ np.stack([along, across], axis=2)).mean(axis=1).max(axis=1)
    squares = (along**2).sum(axis=1)
    return np.where(np.isnan(squares), np.nan, errors < squares / 2)


def _window(sticks: np.ndarray) -> np.ndarray:
    """The kit's windows: from the head to the middle of the torso, 0.9 as high as wide."""
    head, torso = sticks[:, 5], sticks[:, 0].mean(axis=1)
    ys = np.column_stack([head[..., 1], torso[:, 1]])
    x, half = (head[..., 0].mean(axis=1) + torso[:, 0]) / 2, np.ptp(ys, axis=1) / 0.9 / 2
    return np.column_stack([x - half, ys.min(axis=1), x + half, ys.max(axis=1)]).reshape(-1, 2, 2)


def _buffy_score(truth: Poses, predicted: Poses) -> BuffyScore:
    true, guesses = (
        poses.reordered(STICKMEN_SKELETON.names).keypoints[:, np.array(STICKS)]
        for poses in (truth, predicted)
    )
    rows = predicted.rows_by_image()
    return buffy_pcp(true, [guesses[rows[image]] for image in truth.image_index])


def _has(poses: Poses, names: Iterable[str]) -> bool:
    return all(poses.skeleton.find(name) is not None for name in names)


def _limb_indices(skeleton: Skeleton, limbs: Limbs) -> tuple[tuple[int, int], ...]:
    def index(end: int | str) -> int:
        found = skeleton.find(end) if isinstance(end, str) else end
        if found is None:
            raise InputError(f"limbs: no keypoint is named {end!r}")
        return found

    return Skeleton(skeleton.names, tuple((index(a), index(b)) for a, b in limbs)).edges


def _comparable(truth: Poses, predicted: Poses) -> tuple[np.ndarray, np.ndarray]:
    """Both sets' keypoints in the truth's order, without those that are never predicted."""
    if len(truth.images) != len(predicted.images):
        raise InputError(
            f"the truth has {len(truth.images)} images, but the predictions {len(predicted.images)}"
        )
    shared = np.array([_has(predicted, [name]) for name in truth.skeleton.names], dtype=bool)
    true = np.where(shared[:, None], truth.keypoints, np.nan)
    return true, predicted.reordered(truth.skeleton.names).keypoints


def _bounds(points: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    return np.fmin.reduce(points, 1, initial=np.nan), np.fmax.reduce(points, 1, initial=np.nan)


def _widened(points: np.ndarray, least: np.ndarray) -> np.ndarray:
    low, high = _bounds(points)
    centre, half = (low + high) / 2, np.maximum(high - low, least) / 2
    return np.stack([centre - half, centre + half], axis=1)


def _overlap(a: np.ndarray, b: np.ndarray) -> np.ndarray:
    """Intersection over union of (n, 2, 2) boxes, as low and high corners; 0 if undefined."""
    shared = (np.minimum(a[:, 1], b[:, 1]) - np.maximum(a[:, 0], b[:, 0])).clip(0).prod(axis=1)
    union = (a[:, 1] - a[:, 0]).prod(axis=1) + (b[:, 1] - b[:, 0]).prod(axis=1) - shared
    return np.divide(shared, union, out=np.zeros_like(shared), where=union > 0)


def _mean(values: np.ndarray, axis: int | None = None) -> np.ndarray:
    """The mean without NaNs, and without a warning where there is nothing else."""
    with np.errstate(invalid="ignore"):
        return np.nansum(values, axis) / (~np.isnan(values)).sum(axis)
