"""The mixture model's learning problem.

Each instance is seen in several views: brought to the model's scale, then turned, resized and
mirrored at random. In each, the true pose must outrank all others in a window round it. The window
keeps out most unlabelled bystanders, who would otherwise be taught as wrong answers.
"""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from partsmodel._core.graph import Offsets
from partsmodel.datasets.images import image_size, load_image
from partsmodel.errors import InputError
from partsmodel.features.maps import Features, HogSkin
from partsmodel.features.pyramid import Pyramid
from partsmodel.inference.grid import Grid, GridModel
from partsmodel.inference.tree import Scene
from partsmodel.learning.problems import Hinge, Negative, Positive, Problem, Ranking, offsets
from partsmodel.pose.mixture import MixtureModel
from partsmodel.pose.mixture_structure import assign_types, fit_springs, lay_out_parts
from partsmodel.pose.refinement_training import train_refiner
from partsmodel.pose.training_set import TrainingSet
from partsmodel.pose.views import View, as_pairs

TEMPLATE = 5  # cells a side
TYPES = (6, 12)  # of a part; the most for a subject that may face any way
TYPES_A_ROOT = 0.41  # within those, times the square root of the number of instances
VIEWS = 8000  # in all, as far as COPIES allows
COPIES = (2, 16)  # of one instance
COPIED_PARTS = 320  # an instance's copies times its parts, since more parts make a view costlier
TRIAL_VIEWS = (200, 600)  # a fifth of all the views, within these
RESIZE = 0.1  # log scale
MARGIN = 5  # cells round the pose
LOSS_RAMP = (0.7, 2.5)  # cells from the truth, over which a part's loss rises
BACKGROUND_SIDE = 40  # cells
TOTAL_C = 2.0  # C times the number of examples


class _Plan(NamedTuple):
    view: View
    excluded: np.ndarray | None = None  # the places that belong to somebody else


@dataclass(frozen=True, eq=False)
class _Maker:
    """The model's `SceneMaker`."""

    grid: GridModel
    features: Features

    def shape(self, plan: _Plan) -> tuple[int, ...]:
        return *(side + TEMPLATE - 1 for side in plan.view.shape), self.grid.channels

    def maps(self, plans: list[_Plan], image: Pyramid) -> Iterator[np.ndarray]:
        return (plan.view.features(image, self.features, TEMPLATE // 2) for plan in plans)

    def scene(self, plan: _Plan, features: np.ndarray) -> Grid:
        return Grid(self.grid, features, plan.excluded)


class MixtureTraining:
    tol_share = 1.0
    reached = None

    def __init__(self, subjects: TrainingSet, copies: int | None, seed: int) -> None:
        self.subjects, anatomy = subjects, subjects.anatomy
        self.parts = lay_out_parts(anatomy)
        n = len(anatomy.rows)
        affordable = min(VIEWS / n, COPIED_PARTS / len(self.parts.parents))
        self.copies = copies or int(np.clip(round(affordable), *COPIES))
        self._entropy = seed
        self.features = subjects.features
        if isinstance(self.features, HogSkin) and subjects.own_features is None:
            self.features = replace(self.features, outline=True)
        self.refiner = train_refiner(subjects, copies, self._entropy)
        plans = [
            plan
            for some in subjects.counted("views", map(self._views, range(n)), n)
            for plan in some
        ]
        views = [plan.view for plan in plans]
        self.instances = np.arange(n).repeat(self.copies)

        keypoints = np.arange(anatomy.points.shape[1])
        order = np.array([anatomy.mirror if view.mirrored else keypoints for view in views])
        points = anatomy.points[self.instances[:, None], order]
        rows, blend = anatomy.rows[self.instances, None], self.parts.blend.T
        places = np.array([v.to_places(p) for v, p in zip(views, points, strict=True)]) @ blend
        labelled = ~subjects.data.labelled[rows, order] @ blend == 0
        hidden = ~subjects.data.visible[rows, order] @ blend > 0.6
        hidden &= hidden.sum(axis=0) >= 3 * self.copies  # too few examples teach nothing
        supported = int(np.clip(round(TYPES_A_ROOT * n**0.5), *TYPES))
        count = TYPES[1] if anatomy.any_heading else supported
        types, self.visible_types = assign_types(places, hidden, self.parts.parents, count)
        cells = np.rint(as_pairs(places)).astype(int)
        springs, reached = fit_springs(cells, types, self.parts.parents)
        first = Pyramid(load_image(subjects.data.images[subjects.image_index[0]]))
        channels = views[0].features(first, self.features, TEMPLATE // 2).shape[2]
        self.grid = GridModel(types.max(axis=0) + 1, springs, TEMPLATE, channels)
        self.skipped = np.setdiff1d(self.instances, self.instances[reached])

        if not (used := np.flatnonzero(reached).tolist()):
            raise InputError("no annotated pose is within the springs' reach")
        for i in used:
            if (excluded := plans[i].excluded) is not None:
                excluded[cells[i, :, 1], cells[i, :, 0]] = False
        maker = _Maker(self.grid, self.features)
        wanted = [(subjects.image_index[self.instances[i]], plans[i]) for i in used]
        scenes = subjects.build("features", maker, subjects.data.images, wanted)
        self.examples: dict[int, tuple[Grid, Ranking]] = {}
        for i, scene in zip(used, scenes, strict=True):
            loss = _loss(places[i], labelled[i], scene.shape)
            self.examples[i] = scene, Ranking(scene.labels(types[i], cells[i]), loss)
        wanted = [(i, plan) for i in range(len(subjects.backgrounds)) for plan in self._windows(i)]
        self.backgrounds = list(subjects.build("backgrounds", maker, subjects.backgrounds, wanted))

    def _random(self, *key: int) -> np.random.Generator:
        return np.random.default_rng(np.random.SeedSequence(self._entropy, spawn_key=key))

    def _views(self, instance: int) -> list[_Plan]:
        size = self.subjects.image_sizes[self.subjects.image_index[instance]]
        anatomy, random = self.subjects.anatomy, self._random(0, instance)
        points, cell, views = anatomy.points[instance], anatomy.cells[instance], []
        for copy in range(self.copies):
            resize, turn, x, y = random.uniform(-1, 1, 4)
            step = cell * np.exp(RESIZE * resize + 1j * anatomy.turn * turn)
            view = View(step, anatomy.mirror is not None and copy % 2 == 1, cell * (x + 1j * y))
            view = view.around(points, MARGIN, size)
            taken = None
            if not self.subjects.alone(instance):
                taken = self.subjects.taken_by_others(instance, view.to_image(view.places()))
            views.append(_Plan(view, taken))
        return views

    def _windows(self, number: int) -> list[_Plan]:
        """Windows of one image without the subject, at the scales that prediction searches."""
        sources, random = self.subjects.backgrounds, self._random(1, number)
        size, plans = image_size(sources[number]), []
        smallest, typical, _ = self.subjects.scales.for_image(*size)
        for _ in range(int(np.clip(len(self.examples) / 6 / len(sources), 1, 8))):
            view = View(complex(smallest * (typical / smallest) ** random.random()))
            low, high = np.array(view.image_box(size))
            sides = np.minimum(high - low, BACKGROUND_SIDE)
            corner = low + random.random(2) * (high - low - sides)
            plans.append(_Plan(view.cropped(np.array([corner, corner + sides]))))
        return plans

    def problem(self, instances: np.ndarray | None = None) -> Problem:
        chosen = np.array(list(self.examples))
        if instances is not None:
            chosen = chosen[np.isin(self.instances[chosen], instances)]
            most = np.clip(len(self.examples) // 5, *TRIAL_VIEWS)
            chosen = np.sort(self._random(2).permutation(chosen)[:most])
        examples = [self.examples[i] for i in chosen]
        terms: list[tuple[Scene, Hinge]] = list(examples)
        if negatives := self.backgrounds[:: len(self.examples) // len(examples)]:
            positives = examples[:: max(len(examples) // len(negatives), 1)]
            terms += [(scene, Positive(ranking.truth)) for scene, ranking in positives]
            terms += [(scene, Negative()) for scene in negatives]
        return Problem(terms)

    def default_C(self, problem: Problem) -> float:
        return TOTAL_C / len(problem.ranking)

    def model(self, coef: np.ndarray, intercept: float) -> MixtureModel:
        weights, grid = np.append(coef, 0).astype(np.float32), self.grid
        # Every pose takes one of the root's biases, so they can carry the intercept.
        weights[grid.types[0] * grid.template_length :][: grid.types[0]] += (
            intercept / grid.constant
        )
        return MixtureModel(
            grid,
            weights,
            self.features,
            self.parts.of_keypoint,
            self.visible_types,
            self.subjects.anatomy.mirror,
            self.subjects.scales,
            self.refiner,
        )


def _loss(places: np.ndarray, labelled: np.ndarray, shape: tuple[int, int]) -> Offsets:
    """The share of the parts that are misplaced. An unlabelled part costs nothing anywhere."""
    start, end = LOSS_RAMP
    steps = np.arange(-int(end + 1), int(end + 1) + 1)
    near = places.round()[:, None] + (steps + 1j * steps[:, None]).ravel()
    saved = np.clip((end - abs(near - places[:, None])) / (end - start), 0, 1)
    x, y = near.real, near.imag
    listed = (saved > 0) & (x >= 0) & (x < shape[1]) & (y >= 0) & (y < shape[0])
    full = labelled / len(places)
    cuts = np.cumsum(listed.sum(axis=1))[:-1]
    where, change = (y * shape[1] + x)[listed], (-saved * full[:, None])[listed]
    return offsets(full, np.split(where, cuts), np.split(change, cuts))
