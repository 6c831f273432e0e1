"""The annotated images, as either pose model's training reads them."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Protocol, TypeVar

import numpy as np

from partsmodel._checkpoint import Checkpoint
from partsmodel._threads import ordered_map
from partsmodel.datasets.images import ImageSource, image_size, load_image
from partsmodel.datasets.poses import Poses
from partsmodel.features.maps import Features, HogSkin
from partsmodel.features.pyramid import Pyramid
from partsmodel.features.skin import learn_skin
from partsmodel.learning.problems import Problem
from partsmodel.learning.resources import Resources
from partsmodel.pose.anatomy import Anatomy
from partsmodel.pose.model import PoseModel, Progress, Reporter, Scales
from partsmodel.pose.room import Room
from partsmodel.pose.scenes import SceneMaker, Scenes, Wanted
from partsmodel.pose.views import View, affine_maps, as_complex

T = TypeVar("T")
COLOUR_SAMPLE = 300  # images that the colour model is learned from
SCALE_SLACK = 2**0.25  # how far beyond the training instances' sizes the search goes


@dataclass(frozen=True, eq=False)
class TrainingSet:
    """Instances are numbered as in `anatomy`."""

    data: Poses
    anatomy: Anatomy
    backgrounds: Sequence[ImageSource]
    own_features: Features | None
    n_jobs: int | None
    report: Reporter
    scenes: Scenes
    checkpoint: Checkpoint

    @cached_property
    def image_index(self) -> np.ndarray:
        return self.data.image_index[self.anatomy.rows]

    def map(self, stage: str, function: Callable[..., T], items: Sequence) -> Iterator[T]:
        """`function` of each item, on the threads, with progress."""
        return self.counted(stage, ordered_map(function, items, self.n_jobs), len(items))

    def counted(self, stage: str, results: Iterable[T], total: int) -> Iterator[T]:
        if total:
            self.report(Progress(stage, 0, total))
        for done, result in enumerate(results, 1):
            self.report(Progress(stage, done, total))
            yield result

    def build(
        self, stage: str, maker: SceneMaker, images: Sequence[ImageSource], wanted: Wanted
    ) -> Iterator[Any]:
        """The maker's scenes, whose maps may be on disk or on other machines."""
        return self.counted(stage, self.scenes.build(maker, images, wanted), len(wanted))

    def resources(self, problem: Problem, resumable: bool) -> Resources:
        """For a learner, on a problem whose scenes were built here."""
        checkpoint = self.checkpoint if resumable else None
        return Resources(self.scenes.remote(problem), checkpoint, Room(self.scenes.store))

    def each_instance(
        self, stage: str, function: Callable[[int, Pyramid], T], among: np.ndarray | None = None
    ) -> list[T]:
        """function(instance, its image) for each instance. Only a few images are open at a time."""
        instances = np.arange(len(self.image_index)) if among is None else among
        cuts = np.flatnonzero(np.diff(self.image_index[instances])) + 1

        def run(together: np.ndarray) -> list[T]:
            image = Pyramid(load_image(self.data.images[self.image_index[together[0]]]))
            return [function(int(instance), image) for instance in together]

        return [one for some in self.map(stage, run, np.split(instances, cuts)) for one in some]

    @cached_property
    def image_sizes(self) -> dict[int, tuple[int, int]]:
        """The height and width of each image that has an instance."""
        return {i: image_size(self.data.images[i]) for i in np.unique(self.image_index).tolist()}

    @cached_property
    def scales(self) -> Scales:
        cells = np.percentile(self.anatomy.cells, [2, 50, 98]) * [1 / SCALE_SLACK, 1, SCALE_SLACK]
        sides = [np.sqrt(height * width) for height, width in self.image_sizes.values()]
        return Scales(*map(float, [*cells, min(sides), max(sides)]))

    @cached_property
    def features(self) -> Features:
        """The user's own, or HOG with a skin model learned at keypoints and between them."""
        if self.own_features is not None:
            return self.own_features
        anatomy = self.anatomy
        limbs = np.array(anatomy.edges)[np.array(anatomy.solid)]

        def colours(instance: int, image: Pyramid) -> tuple[np.ndarray, np.ndarray]:
            points, cell = anatomy.points[instance], anatomy.cells[instance]
            spots = np.concatenate([points, points[limbs].mean(axis=1)]) - cell * (0.5 + 0.5j)
            view = View(complex(cell)).around(points, 8, (image.height, image.width))
            at = image.views(affine_maps(spots, np.array(cell / 4 + 0j)), (5, 5))
            around = image.views(
                affine_maps(np.array(view.origin), np.array(view.step)), view.shape
            )
            if image.grey:
                at, around = (np.repeat(grey[..., None], 3, -1) for grey in (at, around))
            return at.reshape(len(spots), -1, 3), around.reshape(-1, 3)

        some = np.arange(0, len(anatomy.rows), len(anatomy.rows) // COLOUR_SAMPLE + 1)
        at, around = zip(*self.each_instance("colours", colours, some), strict=True)
        return HogSkin(learn_skin(np.array(at), np.concatenate(around)))

    @cached_property
    def _rows_by_image(self) -> list[np.ndarray]:
        return self.data.rows_by_image()

    @cached_property
    def _crowds_by_image(self) -> dict[int, list[list[float]]]:
        boxes: dict[int, list[list[float]]] = {}
        for index, *box in self.data.crowds.tolist():
            boxes.setdefault(int(index), []).append(box)
        return boxes

    def alone(self, instance: int) -> bool:
        """Whether its image has no other annotated instance, and no crowd."""
        index = self.image_index[instance]
        return len(self._rows_by_image[index]) == 1 and index not in self._crowds_by_image

    def taken_by_others(self, instance: int, points: np.ndarray) -> np.ndarray:
        """Which of these image points lie on another annotated instance, or in a crowd."""
        index, cell = self.image_index[instance], self.anatomy.cells[instance]
        taken = np.zeros(points.shape, bool)
        for row in self._rows_by_image[index]:
            if row != self.anatomy.rows[instance]:
                other = as_complex(self.data.keypoints[row])
                other = np.concatenate([other, other[np.array(self.anatomy.edges)].mean(axis=1)])
                taken |= (abs(points[..., None] - other) < 2 * cell).any(axis=-1)
        for x0, y0, x1, y1 in self._crowds_by_image.get(index, ()):
            x, y = points.real, points.imag
            taken |= (x0 <= x) & (x <= x1) & (y0 <= y) & (y <= y1)
        return taken


class Training(Protocol):
    """One kind of model, with its training examples built."""

    skipped: np.ndarray  # the instances that the model cannot represent
    tol_share: float  # of the estimator's `tol`, that the learner is asked for

    @property
    def reached(self) -> float | None:
        """The share of annotated limbs that the candidates reach, if they are a selection."""

    def problem(self, instances: np.ndarray | None = None) -> Problem:
        """The whole learning problem, or a quick one on these instances for a trial model."""

    def default_C(self, problem: Problem) -> float: ...

    def model(self, coef: np.ndarray, intercept: float) -> PoseModel: ...
