"""One frame of an image, as inference and the learners see the limbs model."""

from collections.abc import Iterator
from dataclasses import dataclass, fields
from functools import cached_property
from typing import NamedTuple

import numpy as np

from partsmodel._core import edges
from partsmodel.errors import InputError
from partsmodel.features.maps import Features
from partsmodel.features.pyramid import Pyramid
from partsmodel.inference.tree import Labels, Tree, tree_of
from partsmodel.pose.limbs_candidates import TILE, Rule, Tiles
from partsmodel.pose.limbs_parts import Limbs, outside
from partsmodel.pose.views import View, as_pairs

CONSTANT = 1.0  # the feature under each label's bias
OUTSIDE = 0.25  # the feature that marks a cell beyond the image
PRIOR = 0.3  # the scale of the log density among the features


class Plan(NamedTuple):
    frame: View
    excluded: np.ndarray | None = None  # a packed bit for each label, part after part


@dataclass(frozen=True, eq=False)
class Layout:
    """All of the model but its weights. Every frame has the same poses and valid pairs.

    A cell's channels are the features less their mean, the mark of the outside, and the log
    density of annotated poses. It is the model's `SceneMaker`.
    """

    limbs: Limbs
    tiles: list[Tiles]
    densities: list[np.ndarray]  # shaped as each part's tiles
    rules: list[Rule]  # for each of the limbs' edges
    features: Features
    mean: np.ndarray  # (channels of the features,) float32
    occlusion: bool = True

    @property
    def channels(self) -> int:
        return len(self.mean) + 2

    @property
    def copies(self) -> int:
        """A part's label is its pose, plus the number of poses if it is occluded."""
        return 1 + self.occlusion

    def __reduce__(self) -> tuple:
        """Without the cached kernels."""
        return Layout, tuple(getattr(self, field.name) for field in fields(self))

    @cached_property
    def _first_cells(self) -> np.ndarray:
        """Where each part's tiles start in a frame's map, and where the last end."""
        return np.cumsum([0, *(density.size for density in self.densities)])

    def pose_densities(self, part: int) -> np.ndarray:
        row, column = ((side - 1) // 2 for side in self.tiles[part].template)
        return self.densities[part][:, row : row + TILE, column : column + TILE].ravel()

    @cached_property
    def tree(self) -> Tree:
        return tree_of(len(self.tiles), self.limbs.edges)

    @cached_property
    def starts(self) -> np.ndarray:
        """Where each part's weights start, then the Potts weights."""
        sizes = [np.prod(part.template) * self.channels + self.copies for part in self.tiles]
        return np.cumsum([0, *sizes])

    @cached_property
    def potts(self) -> list[edges.Edge]:
        terms: list[edges.Edge] = []
        for (parent, part), rule in zip(self.limbs.edges, self.rules, strict=True):
            first, second = self.tiles[parent], self.tiles[part]
            sizes = len(first.ends), len(second.ends)
            valid = edges.PairSet(rule.pairs(first, second, self.limbs.joint(part)), *sizes)
            terms.append(edges.Potts(valid, *sizes, self.copies))
        return terms

    @cached_property
    def _offsets(self) -> list[np.ndarray]:
        return [
            np.arange(np.prod(part.shape)).reshape(part.shape)[:, :TILE, :TILE].ravel()
            * self.channels
            for part in self.tiles
        ]

    def reaches(self, frames: list[View], points: np.ndarray) -> np.ndarray:
        """For each part, 1 if a putative pose has both ends within half the limb's length of these
        keypoints, else 0; NaN if either is NaN."""
        found = np.full(len(self.tiles), np.nan)
        for part, ends in enumerate(points[self.limbs.keypoints]):
            if np.isfinite(ends).all():
                tiles = self.tiles[part]
                error = min(tiles.errors(f.to_places(ends)).min() * abs(f.step) for f in frames)
                found[part] = error <= abs(ends[1] - ends[0]) / 2
        return found

    def shape(self, plan: Plan) -> tuple[int, int]:
        return int(self._first_cells[-1]), self.channels

    def maps(self, plans: list[Plan], image: Pyramid) -> Iterator[np.ndarray]:
        """For each frame, the cells of every tile of every part."""
        for plan in plans:
            features = np.empty(self.shape(plan), np.float32)
            for part, tiles in enumerate(self.tiles):
                cells = self._cells(part, features)
                np.subtract(self._cut(tiles, image, plan.frame), self.mean, out=cells[..., :-2])
                centres = plan.frame.to_image(tiles.cell_centres)
                beyond = outside(centres, (image.height, image.width))
                cells[beyond] = 0
                cells[..., -2] = OUTSIDE * beyond
                cells[..., -1] = PRIOR * (self.densities[part] - 0.5)
            yield features

    def scene(self, plan: Plan, features: np.ndarray) -> "LimbScene":
        return LimbScene(self, features, plan.excluded)

    def scene_in(self, image: Pyramid, frame: View) -> "LimbScene":
        return LimbScene(self, next(self.maps([Plan(frame)], image)), None)

    def _cells(self, part: int, features: np.ndarray) -> np.ndarray:
        first, last = self._first_cells[part : part + 2]
        return features[first:last].reshape(*self.tiles[part].shape, self.channels)

    def labels(self, part: int, features: np.ndarray) -> Labels:
        tiles, cells = self.tiles[part], self._cells(part, features)
        rows, columns = tiles.template
        patch = (rows, columns * self.channels, tiles.shape[2] * self.channels)
        offsets = self._offsets[part]
        return Labels(len(offsets), self.copies, 1, cells.reshape(-1), offsets, patch, CONSTANT)

    def _cut(self, tiles: Tiles, image: Pyramid, frame: View) -> np.ndarray:
        """The tiles' features, from one tall picture with a spare cell either side of each seam."""
        (count, rows, columns), stride = tiles.shape, self.features.stride
        corner = frame.to_image(tiles.cell_centres[:, :2, :2])
        across, along = corner[:, 0, 1] - corner[:, 0, 0], corner[:, 1, 0] - corner[:, 0, 0]
        origin = corner[:, 0, 0] - along + (across + along) * (0.5 / stride - 0.5)
        maps = as_pairs(np.column_stack([across / stride, along / stride, origin])).swapaxes(1, 2)
        pictures = image.views(maps, ((rows + 2) * stride, columns * stride))
        found = np.asarray(self.features(pictures.reshape(-1, *pictures.shape[2:])))
        if found.shape != (expected := (count * (rows + 2), columns, len(self.mean))):
            raise InputError(f"the features must be shaped {expected}, not {found.shape}")
        return found.reshape(count, rows + 2, columns, -1)[:, 1:-1]


class LimbScene:
    """A `Scene` with every part's putative poses in one frame.

    `excluded` marks labels that no pose may use, as in a `Plan`.
    """

    def __init__(self, layout: Layout, features: np.ndarray, excluded: np.ndarray | None) -> None:
        self._excluded = excluded
        parts = [layout.labels(part, features) for part in range(len(layout.tiles))]
        self.tree, self.sizes = layout.tree, [part.size for part in parts]
        self.graph = self.tree.graph(parts, layout.potts)
        self.nonnegative = range(layout.starts[-1], self.graph.n_weights)

    @property
    def excluded(self) -> np.ndarray:
        if self._excluded is None:
            return np.empty(0, np.intp)
        return np.flatnonzero(np.unpackbits(self._excluded).view(bool))

    def prepare(self, weights: np.ndarray) -> np.ndarray:
        return weights

    def score_labels(self, prepared: np.ndarray, out: np.ndarray) -> None:
        self.graph.score_labels(prepared, out)
        out[self.excluded] = -np.inf
