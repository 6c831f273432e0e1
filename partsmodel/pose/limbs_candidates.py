"""The putative poses of each limb in a frame, and the rule that says which pairs are valid.

A limb's pose is its two ends, as complex numbers in the frame's cells. Poses come in tiles: a block
of places at one angle and one length. A tile is cut from the image with the limb upright and at a
standard length, so that its poses are overlapping windows of one small feature map.
"""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

TILE = 7  # places along each side of a tile
ANGLES = 24  # for a limb of typical length or more; a shorter one needs fewer
LENGTHS = np.array([0.4, 0.7, 1.0, 1.3, 1.6])  # as multiples of the typical one
STRETCH = (0.7, 1.6)  # the bounds on how far the template follows the length
CELLS_ALONG = 6  # template cells between the ends of a limb
CELL = (1.2, 2.4)  # the bounds on a template cell, in the frame's cells
END_CELLS = 3  # template cells beyond the two ends together
COLUMNS = 6
MAX_TILES = 52  # of one part, before those added for stray annotations
MAX_STRAY_TILES = 8
COVERAGE = 0.96  # of the sampled poses, at which a part needs no more tiles
SNAP = 1.5  # template cells by which an end of the true label may miss the annotation
EXTENT = 48  # places either side of a part's usual centre
BANDWIDTH = 2.0  # cells, of the density of annotated poses
VALID = 98  # percent of the annotated pairs that the rule's ellipse holds
TURN_BINS = 24


@dataclass(frozen=True, eq=False)
class Tiles:
    """One part's putative poses. Pose = (tile * TILE + step along) * TILE + step across."""

    length: float  # the typical one
    cell: float
    centres: np.ndarray  # (tiles,) of each tile's first pose
    axes: np.ndarray  # (tiles,) from the inner end to the outer

    @property
    def template(self) -> tuple[int, int]:
        return round(self.length / self.cell) + END_CELLS, COLUMNS

    @property
    def shape(self) -> tuple[int, int, int]:
        """Of the feature maps: tiles, rows and columns."""
        return len(self.axes), self.template[0] + TILE - 1, self.template[1] + TILE - 1

    def at(self, rows: np.ndarray, columns: np.ndarray) -> np.ndarray:
        """The points at these steps from each tile's first pose, as (tiles, rows, columns)."""
        along, across = (s[:, None, None] for s in _steps(self.axes, self.length, self.cell))
        return self.centres[:, None, None] + along * rows[:, None] + across * columns

    def _ends(self, centres: np.ndarray) -> np.ndarray:
        return (centres[..., None] + self.axes[:, None, None, None] * [-0.5, 0.5]).reshape(-1, 2)

    @cached_property
    def ends(self) -> np.ndarray:
        """(h, 2)"""
        return self._ends(self.at(np.arange(TILE), np.arange(TILE)))

    @cached_property
    def cell_centres(self) -> np.ndarray:
        steps = (np.arange(side + TILE - 1) - (side - 1) / 2 for side in self.template)
        return self.at(*steps)

    def errors(self, ends: np.ndarray) -> np.ndarray:
        """For each pose, how far its worse end is from these."""
        return np.maximum(abs(self.ends[:, 0] - ends[0]), abs(self.ends[:, 1] - ends[1]))

    def nearest(self, ends: np.ndarray) -> int:
        return int((abs(self.ends - ends) ** 2).sum(axis=1).argmin())

    def log_density(self, samples: np.ndarray) -> np.ndarray:
        """Of (n, 2) annotated poses, for a limb centred on each cell of the maps; about 0 to 1."""
        known = samples.astype(np.complex64, order="C").view(np.float32) / BANDWIDTH
        asked = self._ends(self.cell_centres).astype(np.complex64).view(np.float32) / BANDWIDTH
        halves = (known**2).sum(axis=1) / 2
        density = np.concatenate([
            np.exp(np.maximum(some @ known.T - halves - (some**2).sum(1)[:, None] / 2, -30)).sum(1)
            for some in np.split(asked, len(self.axes))
        ])  # fmt: skip
        return (np.log1p(100 * density / density.max()) / np.float32(np.log(101))).reshape(
            self.shape
        )


def _steps(axes: np.ndarray, length: float, cell: float) -> tuple[np.ndarray, np.ndarray]:
    """From one place of a tile to the next, along the limb and across it."""
    direction = axes / abs(axes)
    return cell * direction * np.clip(abs(axes) / length, *STRETCH), -1j * cell * direction


def choose_tiles(samples: np.ndarray, truths: np.ndarray, limit: int) -> Tiles:
    """Tiles that cover most of the (n, 2) sampled poses, then more for the truths left out."""
    typical = float(np.median(abs(samples[:, 1] - samples[:, 0])))
    cell = float(np.clip(typical / CELLS_ALONG, *CELL))
    length = float(np.clip(typical, cell, 40 * cell))
    tiles = Tiles(length, cell, *_cover(samples, length, cell, limit, COVERAGE))
    strays = truths[[tiles.errors(ends).min() > SNAP * cell for ends in truths]]
    if not len(strays):
        return tiles
    centres, axes = _cover(strays, length, cell, min(MAX_STRAY_TILES, limit), 1)
    return Tiles(length, cell, np.append(tiles.centres, centres), np.append(tiles.axes, axes))


def _cover(
    poses: np.ndarray, length: float, cell: float, limit: int, share: float
) -> tuple[np.ndarray, np.ndarray]:
    """Greedily, the tile that holds the most poses that no tile holds yet."""
    vectors, centres = poses[:, 1] - poses[:, 0], poses.mean(axis=1)
    ratios = LENGTHS[abs(abs(vectors)[:, None] / length - LENGTHS).argmin(axis=1)]
    count = 4 * np.ceil(ANGLES / 4 * np.minimum(ratios, 1))
    turns = np.rint(np.angle(vectors) / (2 * np.pi) * count) % count / count
    axes, kinds = np.unique(length * ratios * np.exp(2j * np.pi * turns), return_inverse=True)
    along, across = _steps(axes, length, cell)
    middle = centres.mean()
    places = [
        np.rint(((centres - middle) / step[kinds]).real).clip(-EXTENT, EXTENT).astype(int) + EXTENT
        for step in (along, across)
    ]
    side = 2 * EXTENT + 1
    left = np.zeros((len(axes), side, side))
    np.add.at(left, (kinds, *places), 1)
    # Of the tiles that hold as many, prefer the one with its poses in the middle.
    offsets = np.arange(side) - np.arange(side - TILE + 1)[:, None] - (TILE - 1) / 2
    box = (abs(offsets) < TILE / 2) * (1 - 1e-3 * offsets**2)
    held = box @ left @ box.T
    most = held.max(axis=(1, 2))
    chosen: list[tuple[complex, complex]] = []
    covered = 0
    while len(chosen) < limit and covered < share * len(poses):
        kind = int(most.argmax())
        row, column = divmod(int(held[kind].argmax()), len(box))
        covered += left[kind, row : row + TILE, column : column + TILE].sum()
        left[kind, row : row + TILE, column : column + TILE] = 0
        held[kind] = box @ left[kind] @ box.T
        most[kind] = held[kind].max()
        first = middle + along[kind] * (row - EXTENT) + across[kind] * (column - EXTENT)
        chosen.append((first, axes[kind]))
    firsts, chosen_axes = np.array(chosen).T
    return firsts, chosen_axes


class Rule(NamedTuple):
    """A pair is valid if, seen from the parent, the child starts in an ellipse round the joint and
    turns by an angle that the annotations show."""

    ellipse: np.ndarray  # (3, 2): its centre, then the matrix that makes it the unit circle
    turns: np.ndarray  # (TURN_BINS,) bool

    def holds(self, parent: np.ndarray, child: np.ndarray, joint: int) -> np.ndarray:
        """For poses shaped (..., 2) that broadcast."""
        offset, turn = _relation(parent, child, joint)
        (x, y), (a, b), (c, d) = self.ellipse.tolist()
        dx, dy = offset.real - x, offset.imag - y
        return ((a * dx + c * dy) ** 2 + (b * dx + d * dy) ** 2 <= 1) & self.turns[turn]

    def pairs(self, parent: Tiles, child: Tiles, joint: int) -> np.ndarray:
        """All the valid (parent's pose, child's pose) rows."""
        found, children = [], child.ends.astype(np.complex64)
        for tile, some in enumerate(np.split(parent.ends.astype(np.complex64), len(parent.axes))):
            valid = np.argwhere(self.holds(some[:, None], children, joint))
            found.append(valid + np.array([tile * TILE**2, 0]))
        return np.ascontiguousarray(np.concatenate(found), np.intc)


def _relation(parent: np.ndarray, child: np.ndarray, joint: int) -> tuple[np.ndarray, np.ndarray]:
    """The child's inner end in the parent's frame, and the bin of the angle between them."""
    own, other = (np.angle(pose[..., 1] - pose[..., 0]) for pose in (parent, child))
    offset = (child[..., 0] - parent[..., joint]) * np.exp(-1j * own)
    # The odd shift keeps the lattice's angles off the borders between bins.
    bins = [np.floor(a * (TURN_BINS / (2 * np.pi)) + 0.45).astype(np.int8) for a in (own, other)]
    return offset, (bins[1] - bins[0]) % TURN_BINS


def learn_rule(parent: np.ndarray, child: np.ndarray, joint: int) -> Rule:
    """From the (n, 2) putative poses that lie nearest to the annotations."""
    offset, turn = _relation(parent, child, joint)
    points = np.column_stack([offset.real, offset.imag])
    centre = points.mean(axis=0)
    covariance = (points - centre).T @ (points - centre) / len(points) + 0.1 * np.eye(2)
    whiten = np.linalg.cholesky(np.linalg.inv(covariance))
    radius = max(np.percentile(np.linalg.norm((points - centre) @ whiten, axis=1), VALID), 2)
    seen = np.bincount(turn, minlength=TURN_BINS) / len(turn)
    turns = seen + np.roll(seen, 1) + np.roll(seen, -1) > 0.003
    return Rule(np.vstack([centre, whiten / radius]), turns)
