"""A trained mixture-of-parts model."""

from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, ClassVar, Self

import numpy as np

from partsmodel._checks import as_float32, numbers, real
from partsmodel._core.templates import Templates
from partsmodel.errors import InputError
from partsmodel.features.maps import Features, HogSkin, features_from_state, features_state
from partsmodel.features.pyramid import Pyramid
from partsmodel.inference.exact import Workspace
from partsmodel.inference.grid import GridModel, TypedSpring
from partsmodel.pose.mixture_search import Search
from partsmodel.pose.model import Instance, Scales
from partsmodel.pose.refinement import Refiner

_SPRING_FIELDS = ("anchors", "reach", "units", "pairing")


@dataclass(frozen=True, eq=False)
class MixtureModel:
    """Keypoints and points along limbs, each with several types, joined by springs."""

    kind: ClassVar[str] = "mixture"

    grid: GridModel
    weights: np.ndarray  # float32, with one spare entry
    features: Features
    keypoint_parts: np.ndarray  # (k,) the part that each keypoint is
    visible_types: np.ndarray  # (parts,) a part's types from this one on stand for "hidden"
    mirror: np.ndarray | None  # each keypoint's twin, if mirror images are valid
    scales: Scales
    refiner: Refiner
    workspace: Workspace = field(default_factory=Workspace, init=False, repr=False)

    @property
    def shape(self) -> tuple[int, int]:
        return len(self.keypoint_parts), 3

    @cached_property
    def _rounded(self) -> Templates:
        """Of a user's own features the range is not known, so those are never rounded."""
        known = isinstance(self.features, HogSkin)
        return self.grid.prepare(self.weights, HogSkin.ceiling if known else 0)

    @cached_property
    def _exact(self) -> Templates:
        return self.grid.prepare(self.weights)

    def templates(self, exact: bool) -> Templates:
        return self._exact if exact else self._rounded

    def find(
        self,
        image: Pyramid,
        limit: int,
        min_score: float,
        sure: float = np.inf,
        exact: bool = False,
    ) -> list[Instance]:
        return Search(self, image, exact).run(limit, min_score, sure)

    def state(self) -> tuple[dict[str, Any], dict[str, np.ndarray]]:
        grid = self.grid
        described, arrays = features_state(self.features)
        settings = {
            "features": described,
            "types": grid.types,
            "edges": list(grid.springs),
            "template": [grid.size, grid.channels, grid.constant],
            "keypoint_parts": self.keypoint_parts.tolist(),
            "visible_types": self.visible_types.tolist(),
            "mirror": None if self.mirror is None else self.mirror.tolist(),
            "scales": list(self.scales),
            "guides": None if self.refiner.guides is None else self.refiner.guides.tolist(),
        }
        for (_, child), spring in grid.springs.items():
            arrays |= {f"spring{child}_{name}": getattr(spring, name) for name in _SPRING_FIELDS}
        return settings, arrays | {"weights": self.weights, "refinement": self.refiner.weights}

    @classmethod
    def from_state(
        cls, settings: dict[str, Any], arrays: dict[str, np.ndarray], features: Features | None
    ) -> Self:
        springs = {
            (parent, child): TypedSpring(*(arrays[f"spring{child}_{n}"] for n in _SPRING_FIELDS))
            for parent, child in settings["edges"]
        }
        grid = GridModel(settings["types"], springs, *settings["template"])
        weights = as_float32(numbers(arrays["weights"], "the weights", (1,)))
        if len(weights) != grid.n_weights + 1:
            raise InputError("the weights do not fit the parts")
        parts = np.arange(len(grid.types))[settings["keypoint_parts"]]
        mirror = settings["mirror"]
        return cls(
            grid,
            weights,
            features_from_state(settings["features"], arrays, features),
            parts.reshape(len(parts)),
            np.array(settings["visible_types"], int).reshape(len(grid.types)),
            None if mirror is None else np.arange(len(parts))[mirror].reshape(len(parts)),
            Scales(*(real(value, "a scale", 1e-3, 1e6) for value in settings["scales"])),
            Refiner.checked(arrays["refinement"], settings["guides"], len(parts)),
        )
