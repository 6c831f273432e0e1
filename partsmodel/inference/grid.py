"""Mixtures of parts on a feature map: a label is a type and a cell, and its features a patch."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property, lru_cache

import numpy as np

from partsmodel._checks import as_float32, numbers, real, whole
from partsmodel._core import springs
from partsmodel._core.graph import Graph
from partsmodel._core.templates import Templates
from partsmodel.errors import InputError
from partsmodel.inference.tree import Labels, tree_of

MAX_REACH, MAX_TYPES = springs.MAX_REACH, springs.MAX_TYPES
MAX_ANCHOR = 2**14


@dataclass(frozen=True, eq=False)
class TypedSpring:
    """How a part hangs from its parent. Row t belongs to the part's type t, as (y, x) in cells."""

    anchors: np.ndarray  # (T, 2) whole offsets from the parent
    reach: np.ndarray  # (T, 2) how far from the anchor the part may be
    units: np.ndarray  # (T, 2) multiplies the stretch, to make it a feature
    pairing: np.ndarray  # (parent's T, T) the feature of each pair of types; 0 forbids it

    def kernel(self, parent_types: int, types: int) -> springs.SpringShape:
        arrays = [
            numbers(array, "a spring", (2,))
            for array in (self.anchors, self.reach, self.units, self.pairing)
        ]
        anchors, reach, units, pairing = arrays
        if [array.shape for array in arrays] != [(types, 2)] * 3 + [(parent_types, types)]:
            raise InputError("a spring's arrays do not match its parts' numbers of types")
        if (anchors % 1).any() or (reach % 1).any():
            raise InputError("a spring's anchors and reach must be whole numbers of cells")
        if reach.min() < 0 or reach.max() > MAX_REACH or abs(anchors * 1.0).max() > MAX_ANCHOR:
            raise InputError(f"a spring may reach {MAX_REACH} cells, from at most {MAX_ANCHOR}")
        return springs.SpringShape(
            np.array(anchors, np.intc, order="C"),
            np.array(reach, np.intc, order="C"),
            as_float32(units),
            as_float32(pairing),
        )


class GridModel:
    """The shape of a mixture of parts, without its weights.

    `springs[a, b]` hangs part b from part a. Every type of every part has a square template of
    `size` cells by `channels`, and a bias on a feature of value `constant`.
    """

    def __init__(
        self,
        types: Sequence[int],
        springs: dict[tuple[int, int], TypedSpring],
        size: int,
        channels: int,
        constant: float = 1.0,
    ) -> None:
        self.types = [whole(count, "a number of types", 1, MAX_TYPES) for count in types]
        self.tree = tree_of(len(self.types), springs)
        self.springs = dict(springs)
        self.size, self.channels = whole(size, "size", 1, 63), whole(channels, "channels", 1, 4096)
        self.constant = real(constant, "constant", 1e-6)
        self.shapes = [
            spring.kernel(self.types[a], self.types[b]) for (a, b), spring in springs.items()
        ]
        self.template_length = self.size**2 * self.channels
        self.n_weights = sum(self.types) * (self.template_length + 1) + sum(
            (4 + self.types[a]) * self.types[b] for a, b in springs
        )

    def __reduce__(self) -> tuple:
        return GridModel, (self.types, self.springs, self.size, self.channels, self.constant)

    def templates(self, weights: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """All parts' types in order: their (size, size, channels) templates, and their biases."""
        filters, biases, start = [], [], 0
        for count in self.types:
            middle = start + count * self.template_length
            filters.append(weights[start:middle])
            biases.append(weights[middle : middle + count] * np.float32(self.constant))
            start = middle + count
        shape = (-1, self.size, self.size, self.channels)
        return np.concatenate(filters).reshape(shape), np.concatenate(biases)

    def prepare(self, weights: np.ndarray, ceiling: float = 0) -> Templates:
        """With a `ceiling` that no feature passes, responses are rounded, and far quicker."""
        filters, biases = self.templates(weights)
        return Templates(filters.reshape(len(filters), self.size, -1), biases, ceiling)


@lru_cache(maxsize=2048)
def _patch_offsets(rows: int, columns: int, row_step: int, channels: int) -> np.ndarray:
    return (np.arange(rows)[:, None] * row_step + np.arange(columns) * channels).ravel()


class Grid:
    """A model on one (H, W, channels) feature map. Its places are where a whole template fits.

    No part may take a place where `excluded`, a boolean array of the grid's shape, is set.
    """

    nonnegative = ()

    def __init__(
        self, model: GridModel, features: np.ndarray, excluded: np.ndarray | None = None
    ) -> None:
        self.model, self.tree = model, model.tree
        self.features = as_float32(numbers(features, "a feature map", (3,)))
        height, width, channels = self.features.shape
        if channels != model.channels or min(height, width) < model.size:
            raise InputError(
                f"a feature map must be at least {model.size} cells each way, with "
                f"{model.channels} channels, not {self.features.shape}"
            )
        self.shape = (height - model.size + 1, width - model.size + 1)
        self.places = self.shape[0] * self.shape[1]
        self.sizes = [count * self.places for count in model.types]
        if excluded is not None and np.shape(excluded) != self.shape:
            raise InputError(f"`excluded` must be {self.shape}, not {np.shape(excluded)}")
        self._excluded = None if excluded is None else np.flatnonzero(excluded)
        self._patch = (model.size, model.size * channels, width * channels)
        self._offsets = _patch_offsets(*self.shape, width * channels, channels)

    @cached_property
    def graph(self) -> Graph:
        data, model = self.features.reshape(-1), self.model
        parts = [
            Labels(
                self.places, count, count, data, self._offsets, self._patch, model.constant,
                self.shape[1],
            )
            for count in model.types
        ]  # fmt: skip
        return self.tree.graph(parts, [springs.Springs(s, *self.shape) for s in model.shapes])

    def prepare(self, weights: np.ndarray) -> Templates:
        return self.model.prepare(weights)

    def score_labels(self, prepared: Templates, out: np.ndarray) -> None:
        planes = out.reshape(-1, self.places)
        prepared.respond(self.features.reshape(-1), self._offsets, self._patch[2], planes)
        if self._excluded is not None:
            planes[:, self._excluded] = -np.inf

    def cells(self, labels: np.ndarray) -> np.ndarray:
        """The (x, y) of each label's place."""
        return np.stack(np.divmod(labels % self.places, self.shape[1])[::-1], axis=-1)

    def labels(self, types: np.ndarray, cells: np.ndarray) -> np.ndarray:
        """The labels of these types at these (x, y) places."""
        return (types * self.places + cells[..., 1] * self.shape[1] + cells[..., 0]).astype(np.intc)
