"""The mixture model's parts, types and springs, from the geometry of the training poses."""

from typing import NamedTuple

import numpy as np
from sklearn.cluster import KMeans
from threadpoolctl import threadpool_limits

from partsmodel.inference.grid import MAX_REACH, TypedSpring
from partsmodel.pose.anatomy import Anatomy
from partsmodel.pose.views import as_pairs

PART_SPACING = 3.0  # cells between neighbouring parts along a limb


class Parts(NamedTuple):
    """Part 0 is the root, and a parent comes before its children."""

    blend: np.ndarray  # (parts, k): each part as a weighted mean of keypoints
    parents: list[int]
    of_keypoint: np.ndarray  # (k,)


def lay_out_parts(anatomy: Anatomy) -> Parts:
    """A part on each keypoint, and evenly spaced ones along each limb."""
    shapes = anatomy.shapes
    unit = np.eye(shapes.shape[1])
    twins = np.arange(len(unit)) if anatomy.mirror is None else anatomy.mirror
    of_keypoint = np.zeros(len(unit), int)
    blend, parents = [unit[anatomy.edges[0][0]]], [-1]
    for (a, b), solid in zip(anatomy.edges, anatomy.solid, strict=True):
        length = np.median(abs(shapes[:, [a, twins[a]]] - shapes[:, [b, twins[b]]]))
        steps = int(np.clip(round(length / PART_SPACING), 1, 4)) if solid else 1
        for step in range(1, steps + 1):
            parents.append(int(of_keypoint[a]) if step == 1 else len(blend) - 1)
            blend.append(unit[a] + (unit[b] - unit[a]) * step / steps)
        of_keypoint[b] = len(blend) - 1
    return Parts(np.array(blend), parents, of_keypoint)


def assign_types(
    places: np.ndarray, hidden: np.ndarray, parents: list[int], count: int
) -> tuple[np.ndarray, np.ndarray]:
    """Cluster each part by its offset to its parent, or the root by those to its children.

    Hidden examples get types of their own.
    `places` (complex) and `hidden` are (views, parts). Returns the types, shaped alike, and for
    each part how many of its types are visible ones; those come first.
    """
    types, visible = np.zeros(places.shape, int), np.zeros(len(parents), int)
    for part, parent in enumerate(parents):
        others = [parent] if part else [child for child, above in enumerate(parents) if above == 0]
        offsets = places[:, others] - places[:, [part]]
        offsets, unseen = as_pairs(offsets).reshape(len(places), -1), hidden[:, part]
        if not unseen.all():
            types[~unseen, part] = _clusters(offsets[~unseen], count)
            visible[part] = types[:, part].max() + 1
        if unseen.any():
            share = max(round(count * unseen.mean()), 1)
            types[unseen, part] = visible[part] + _clusters(offsets[unseen], share)
    return types, visible


def _clusters(points: np.ndarray, count: int) -> np.ndarray:
    count = min(count, len(np.unique(points.round(2), axis=0)))
    with threadpool_limits(1, "openmp"):  # threads would change the order of its sums
        labels = KMeans(count, n_init=2, random_state=0).fit_predict(points)
    return np.unique(labels, return_inverse=True)[1]


def fit_springs(
    cells: np.ndarray, types: np.ndarray, parents: list[int]
) -> tuple[dict[tuple[int, int], TypedSpring], np.ndarray]:
    """Springs that fit the (views, parts, 2) true cells, and which views they can reach."""
    counts = types.max(axis=0) + 1
    springs, reached = {}, np.ones(len(cells), bool)
    for part, parent in enumerate(parents[1:], 1):
        offsets, kinds = (cells[:, part] - cells[:, parent])[:, ::-1], types[:, part]
        groups = [offsets[kinds == kind] for kind in range(counts[part])]
        anchors = np.rint([group.mean(axis=0) for group in groups])
        stretch = [abs(group - anchor) for group, anchor in zip(groups, anchors, strict=True)]
        spread = np.sqrt([(some**2).mean(axis=0) + 0.25 for some in stretch])
        reach = np.minimum([some.max(axis=0) + 1 for some in stretch], np.ceil(4 * spread + 1))
        reach = np.minimum(reach, MAX_REACH)
        pairing = np.zeros((counts[parent], counts[part]), np.float32)
        pairing[types[:, parent], kinds] = 1  # a pair of types never seen stays forbidden
        springs[parent, part] = TypedSpring(
            anchors.astype(np.int32),
            reach.astype(np.int32),
            (1 / spread).astype(np.float32),
            pairing,
        )
        reached &= (abs(offsets - anchors[kinds]) <= reach[kinds]).all(axis=1)
    return springs, reached
