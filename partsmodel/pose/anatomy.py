"""What the annotations say about the subject: its size, its tree, its symmetry, how it turns.

Points here are complex numbers, x + iy, so that a product turns and scales them.
"""

from dataclasses import dataclass

import numpy as np
from scipy.sparse.csgraph import breadth_first_order, minimum_spanning_tree, shortest_path

from partsmodel.datasets.poses import Poses
from partsmodel.errors import InputError
from partsmodel.pose.views import as_complex

CELLS_A_LIMB = 7.0
CELLS_A_KEYPOINT = 2  # across a whole instance, at least: many keypoints need a fine grid
CELLS_A_BODY = (12, 40)  # bounds on the number of cells across a whole instance
TURNS = np.radians([6, 20])  # bounds on `Anatomy.turn` for an upright subject
FIXED_CAMERA = 1.3  # posture alone makes sizes differ by up to this factor
MAX_KEYPOINTS = 200
SAMPLE = 500  # instances that stand for all, wherever pairs of them or of keypoints are compared
NEIGHBOURS = 5


@dataclass(frozen=True, eq=False)
class Anatomy:
    rows: np.ndarray  # (n,) the instances that can be used; the arrays below cover only those
    points: np.ndarray  # (n, k) complex, with unlabelled keypoints filled in
    cells: np.ndarray  # (n,) the side of a cell, in each instance's pixels
    edges: list[tuple[int, int]]  # (parent, child), from the root down
    solid: list[bool]  # for each edge, whether the body runs along it
    mirror: np.ndarray | None  # each keypoint's twin, if a mirror image is a valid pose
    any_heading: bool
    turn: float  # radians either way, by which training copies may be turned

    @property
    def shapes(self) -> np.ndarray:
        """The points in cells."""
        return self.points / self.cells[:, None]


def study(data: Poses, any_heading: bool | None = None) -> Anatomy:
    """Instances with under two distinct keypoints, or wildly out of proportion, are left out."""
    names = data.skeleton.names
    if not 2 <= len(names) <= MAX_KEYPOINTS:
        raise InputError(f"a model takes 2 to {MAX_KEYPOINTS} keypoints, not {len(names)}")
    points = as_complex(data.keypoints)
    rows = np.flatnonzero(_extent(points) > 0)
    if not len(rows):
        raise InputError("no instance has two labelled keypoints in different places")
    sizes = _sizes(points[rows])
    proportion = _extent(points[rows]) / sizes
    usable = (proportion < 3 * np.median(proportion)) & (abs(np.log(sizes / np.median(sizes))) < 3)
    rows, sizes = rows[usable], sizes[usable]
    if missing := [names[point] for point in np.flatnonzero(~data.labelled[rows].any(axis=0))]:
        raise InputError(f"no usable instance labels {', '.join(missing)}: label or remove them")
    low, high = np.percentile(sizes, [10, 90])
    if high < FIXED_CAMERA * low:
        sizes = np.full(len(rows), np.median(sizes))
    shapes = points[rows] / sizes[:, None]
    headings = _headings(shapes)
    tilts = abs(np.angle(headings))
    if any_heading is None:
        any_heading = bool(np.mean(tilts > np.radians(40)) > 0.2)
    turns = headings[:, None] if any_heading else 1
    upright = _fill_in(shapes / turns)
    edges, solid = _tree(upright, data.skeleton.edges)
    extent = np.median(_extent(upright))
    limb = np.mean([np.median(abs(upright[:, a] - upright[:, b])) for a, b in edges])
    across = max(CELLS_A_LIMB * extent / max(limb, 1e-9), CELLS_A_KEYPOINT * len(names))
    cell = extent / np.clip(across, *CELLS_A_BODY)
    twins = np.array(data.skeleton.mirror or range(len(names)))
    return Anatomy(
        rows=rows,
        points=upright * turns * sizes[:, None],
        cells=cell * sizes,
        edges=edges,
        solid=solid,
        mirror=twins if _symmetric(upright, twins, any_heading) else None,
        any_heading=any_heading,
        turn=np.pi if any_heading else float(np.clip(np.percentile(tilts, 80), *TURNS)),
    )


def _extent(points: np.ndarray) -> np.ndarray:
    """The longer side of the box round each row's labelled points."""
    sides = [np.fmax.reduce(v, 1) - np.fmin.reduce(v, 1) for v in (points.real, points.imag)]
    return np.nan_to_num(np.maximum(*sides))


def _mean(values: np.ndarray, axis: int, weights: np.ndarray | float = 1) -> np.ndarray:
    """A weighted mean that leaves out NaN, and is 0 if nothing is left."""
    weights = np.where(np.isnan(values), 0, weights)
    return (np.nan_to_num(values) * weights).sum(axis) / np.maximum(weights.sum(axis), 1e-300)


def _sample(points: np.ndarray) -> np.ndarray:
    return points[:: len(points) // SAMPLE + 1]


def _sizes(points: np.ndarray) -> np.ndarray:
    """Each instance's size, from the distances that keep their proportions best."""
    first, second = np.triu_indices(points.shape[1], 1)
    if len(first) > SAMPLE:
        chosen = np.random.default_rng(0).choice(len(first), SAMPLE, replace=False)
        first, second = first[chosen], second[chosen]
    extent = _extent(points)
    logs = np.log(abs(points[:, first] - points[:, second]) + 0.01 * extent[:, None])
    size = np.log(extent)
    for _ in range(4):
        residual = logs - size[:, None]
        residual -= _mean(residual, 0)
        weights = 1 / (_mean(residual**2, 0) + 0.01) ** 2
        size += _mean(residual, 1, weights / (1 + np.nan_to_num(residual / 0.3) ** 2))
    return np.exp(size)


def _centred(points: np.ndarray) -> np.ndarray:
    return points - _mean(points, -1)[..., None]


def _headings(shapes: np.ndarray) -> np.ndarray:
    """The unit turn from the mean shape to each one. Their own mean points along +x."""
    centred = _centred(shapes)
    mean = centred[np.isfinite(centred).sum(1).argmax()]
    for _ in range(5):
        turns = np.exp(1j * np.angle(_mean(centred * mean.conj(), 1)))
        mean = _mean(centred / turns[:, None], 0)
    return turns * np.exp(-1j * np.angle(turns.sum()))


def _fill_in(shapes: np.ndarray) -> np.ndarray:
    """Put each unlabelled point where the most similar instances that label it have it."""
    filled, known = shapes.copy(), np.isfinite(shapes)
    for point in np.flatnonzero(~known.all(0)):
        donors = _sample(shapes[known[:, point]])
        for row in np.flatnonzero(~known[:, point]):
            difference = shapes[row] - donors
            shift = _mean(difference, 1)
            distance = _mean(abs(difference - shift[:, None]) ** 2, 1)
            shared = np.isfinite(difference).sum(1)
            # A donor that shares few points looks close by chance.
            nearest = np.lexsort((distance, shared < (shared.max() + 1) // 2))[:NEIGHBOURS]
            nearest = nearest[shared[nearest] > 0]
            guesses = donors[nearest, point] + shift[nearest]
            if not len(guesses):
                guesses = _mean(shapes[row], 0)[None]
            filled[row, point] = guesses[abs(guesses - guesses[:, None]).sum(1).argmin()]
    return filled


def _tree(
    shapes: np.ndarray, limbs: tuple[tuple[int, int], ...]
) -> tuple[list[tuple[int, int]], list[bool]]:
    """The spanning tree that uses as many limbs as it can, and otherwise the steadiest offsets."""
    some = _sample(shapes)
    offsets = some[:, :, None] - some[:, None, :]
    length = abs(offsets).mean(0)
    cost = offsets.std(0) + 0.1 * length + 1e-6
    given = np.zeros(cost.shape, bool)
    for a, b in limbs:
        given[a, b] = given[b, a] = True
    tree = minimum_spanning_tree(np.triu(cost + 2 * cost.max() * ~given, 1))
    tree.data[:] = 1
    root = int(shortest_path(tree, directed=False).sum(1).argmin())
    order, parents = breadth_first_order(tree, root, directed=False)
    edges = [(int(parents[child]), int(child)) for child in order[1:]]
    steady = abs(offsets).std(0) < 0.15 * length
    return edges, [bool(given[edge] or steady[edge]) for edge in edges]


def _symmetric(shapes: np.ndarray, twins: np.ndarray, any_heading: bool) -> bool:
    """Whether mirror images, with twins swapped, look like the annotated poses."""
    centred = _centred(shapes)
    mean, spread = centred.mean(0), centred.std(0)
    mirrored = -mean.conj()[twins]
    if any_heading:
        mirrored *= np.exp(1j * np.angle((mean * mirrored.conj()).sum()))
    named = (twins != np.arange(len(twins))).any()  # then the names vouch for some of it
    allowed = (2 if named else 1) * spread + (0.25 if named else 0.03) * centred.std()
    return bool((abs(mirrored - mean) <= allowed).all())
