"""From a skeleton to a tree of rectangles, and which of them an annotation shows as occluded."""

from dataclasses import dataclass

import numpy as np

from partsmodel.pose.anatomy import Anatomy

COVERED = 0.7  # the share of a limb's axis that must be out of sight for it to count as occluded
HALF_WIDTH = 1.0  # cells from its axis within which a limb hides another


@dataclass(frozen=True, eq=False)
class Limbs:
    """Part 0 is the root, and parents come before their children."""

    keypoints: np.ndarray  # (parts, 2): each part's inner end, then its outer end
    parents: np.ndarray  # (parts,) with -1 for the root

    @property
    def edges(self) -> list[tuple[int, int]]:
        return [(int(parent), part) for part, parent in enumerate(self.parents) if part]

    def joint(self, part: int) -> int:
        """The end of its parent that a part hangs from: the outer only if they share it."""
        return int(self.keypoints[self.parents[part], 1] == self.keypoints[part, 0])

    def hidden_keypoints(self, occluded: np.ndarray, count: int) -> np.ndarray:
        """A keypoint goes with the part whose outer end it is, else with all that start at it."""
        hidden = np.ones(count, bool)
        np.logical_and.at(hidden, self.keypoints[:, 0], occluded)
        hidden[self.keypoints[:, 1]] = occluded
        return hidden


def derive_limbs(anatomy: Anatomy) -> Limbs:
    """A part for each edge of the keypoints' tree, but for the links round a central hub.

    Where three or more edges meet at the centre, one (the torso) is the root, and those that only
    lead on to further limbs (the neck, the collarbones) are left to the pairwise terms.
    """
    edges, shapes = anatomy.edges, anatomy.shapes
    inner = {parent for parent, _ in edges}
    spokes = [edge for edge in edges if edge[0] == edges[0][0]]
    root = max(
        spokes, key=lambda e: (e[1] not in inner, np.median(abs(shapes[:, e[0]] - shapes[:, e[1]])))
    )
    links = [edge for edge in spokes if edge[1] in inner] if len(spokes) >= 3 else []
    parts = [root] + [edge for edge in edges if edge != root and edge not in links]
    ending_at = {outer: part for part, (_, outer) in enumerate(parts)}
    parents = [-1] + [ending_at.get(start, 0) for start, _ in parts[1:]]
    return Limbs(np.array(parts), np.array(parents))


def occluded_parts(
    limbs: Limbs, points: np.ndarray, visible: np.ndarray, cell: float, size: tuple[int, int]
) -> np.ndarray:
    """Parts that are marked as hidden, that leave the image, or that lie under an outer limb."""
    ends, flagged = points[limbs.keypoints], ~visible[limbs.keypoints]
    is_leaf = ~np.isin(limbs.keypoints[:, 1], limbs.keypoints[:, 0])
    axes = ends[:, 1] - ends[:, 0]
    spots = ends[:, :1] + axes[:, None] * np.linspace(0.05, 0.95, 10)
    depth = np.zeros(len(ends), int)
    for parent, part in limbs.edges:
        depth[part] = depth[parent] + 1
    offsets = spots[:, :, None] - ends[:, 0]
    along = (offsets * axes.conj()).real / (abs(axes) ** 2 + 1e-12)
    under = (abs(along - 0.5) < 0.5) & (abs(offsets - along * axes) < HALF_WIDTH * cell)
    under &= depth[:, None, None] < depth
    lost = under.any(axis=2) | outside(spots, size)
    return (lost.mean(axis=1) >= COVERED) | (flagged[:, 1] & (flagged[:, 0] | is_leaf))


def outside(points: np.ndarray, size: tuple[int, int]) -> np.ndarray:
    height, width = size
    x, y = points.real - (width - 1) / 2, points.imag - (height - 1) / 2
    return (abs(x) > width / 2) | (abs(y) > height / 2)
