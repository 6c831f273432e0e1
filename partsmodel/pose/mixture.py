"""The mixture-of-parts model at prediction time."""

from dataclasses import dataclass, field
from functools import cached_property
from itertools import islice
from typing import Any, ClassVar, NamedTuple, Self

import numpy as np

from partsmodel._checks import as_float32, numbers, real
from partsmodel._core.templates import Templates
from partsmodel.errors import InputError
from partsmodel.features.maps import Features, HogSkin, features_from_state, features_state
from partsmodel.features.pyramid import Pyramid
from partsmodel.inference.exact import Workspace
from partsmodel.inference.grid import Grid, GridModel, TypedSpring
from partsmodel.pose.model import Instance, Scales
from partsmodel.pose.refinement import Refiner
from partsmodel.pose.views import View, as_complex
from partsmodel.pose.voting import TEMPERATURE, distinct, vote

LEVELS = 3  # scales an octave
MAX_PLACES = 150_000  # in one view; finer scales of a very large image are not searched
SMALL_PENALTY = 0.25  # a unit of log scale: finer grids offer more chances to fit clutter
PEAK_GAP = 3  # cells between the roots of two candidates from one view
# Further looks at each instance found, as (octaves, degrees). Every other one is mirrored.
LOOKS = ((0, 0), (0.15, 8), (-0.15, 8), (-0.15, -8), (0.15, -8), (0, 0))
LOOK_MARGIN = 5  # cells round the instance
_SPRING_FIELDS = ("anchors", "reach", "units", "pairing")


class _Candidate(NamedTuple):
    score: float
    cell: float
    root: complex
    points: np.ndarray  # (k,), like the next two
    hidden: np.ndarray
    response: np.ndarray  # of the keypoint's own template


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
    _workspace: Workspace = field(default_factory=Workspace, init=False, repr=False)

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

    def find(
        self, image: Pyramid, limit: int, min_score: float, exact: bool = False
    ) -> list[Instance]:
        size = (image.height, image.width)
        smallest, typical, largest = self.scales.for_image(*size)
        smallest = max(smallest, np.sqrt(image.height * image.width / MAX_PLACES), max(size) / 4096)
        octaves = np.log2(max(largest / smallest, 1))
        found: list[_Candidate] = []
        for cell in smallest * 2 ** np.linspace(0, octaves, round(octaves * LEVELS) + 1):
            view = View(complex(cell))
            found += self._search(image, view.cropped(view.image_box(size)), typical, limit + 2)
        if not found:
            return []
        instances: list[Instance] = []
        scores, cells, _, points, *_ = map(np.array, zip(*found, strict=True))
        for group in islice(distinct(scores, points, cells), 2 * limit):
            if len(instances) == limit or scores[group[0]] < min_score - TEMPERATURE:
                break
            instances.append(self._look_closer(image, [found[i] for i in group], typical))
            # A closer look may have moved it onto an instance already found.
            columns = map(np.array, list(zip(*instances, strict=True))[:3])
            instances = [instances[same[0]] for same in distinct(*columns)]
        return instances

    def _search(
        self, image: Pyramid, view: View, typical: float, count: int, near: complex | None = None
    ) -> list[_Candidate]:
        """The exact best poses of one view with roots apart, or else with the root `near`."""
        scene = Grid(self.grid, view.features(image, self.features, self.grid.size // 2))
        beliefs, cell = self._workspace.beliefs, abs(view.step)
        scene.score_labels(self._rounded, beliefs.start(scene.graph, self.weights))
        root = beliefs.collect().reshape(-1, *scene.shape)
        best = root.max(axis=0)
        if near is not None:
            best[abs(view.to_image(view.places()) - near) > PEAK_GAP * cell] = -np.inf
        penalty = SMALL_PENALTY * max(np.log(typical / cell), 0)
        parts = self.keypoint_parts
        if view.mirrored:
            parts = parts[self.mirror]
        candidates = []
        for _ in range(count):
            place = int(best.argmax())
            y, x = divmod(place, scene.shape[1])
            if not np.isfinite(best[y, x]):
                break
            labels = beliefs.pose(0, int(root[:, y, x].argmax()) * scene.places + place)
            points = view.to_image(as_complex(scene.cells(labels)))
            hidden = labels // scene.places >= self.visible_types
            response = scene.graph.unary_scores(self.weights, labels)
            score = float(best[y, x]) - penalty
            candidates.append(
                _Candidate(score, cell, points[0], points[parts], hidden[parts], response[parts])
            )
            top, left = max(y - PEAK_GAP, 0), max(x - PEAK_GAP, 0)
            best[top : y + PEAK_GAP + 1, left : x + PEAK_GAP + 1] = -np.inf
        return candidates

    def _look_closer(self, image: Pyramid, group: list[_Candidate], typical: float) -> Instance:
        """Search again round an instance, turned, scaled and mirrored, and let all poses vote."""
        first = group[0]
        for number, (octaves, degrees) in enumerate(LOOKS):
            step = first.cell * 2**octaves * np.exp(1j * np.radians(degrees))
            origin = first.root + step * number * (0.38 + 0.62j)  # a new phase of the grid
            view = View(step, self.mirror is not None and number % 2 == 0, origin)
            view = view.around(first.points, LOOK_MARGIN, (image.height, image.width))
            group += self._search(image, view, typical, 1, first.root)
        scores, _, _, points, hidden, response = map(np.array, zip(*group, strict=True))
        voted, shares = vote(scores, points, first.cell)
        weights = np.exp((scores - scores.max()) / TEMPERATURE)
        scatter = weights @ np.minimum(abs(points - voted) / first.cell, 6) / weights.sum()
        hidden_share = (shares * hidden).sum(axis=0)
        evidence = [np.log(scatter + 0.3), (shares * response).sum(axis=0), hidden_share]
        visible = hidden_share < 0.5
        voted = np.where(visible, self.refiner(image, voted, first.cell), voted)
        return Instance(float(scores.max()), voted, first.cell, visible, np.column_stack(evidence))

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
