"""Where training's feature maps are made and kept: in this process, or on a cluster's workers."""

from collections.abc import Iterable, Iterator, Sequence
from itertools import groupby
from math import prod
from typing import Any, Protocol

import numpy as np

from partsmodel._threads import ordered_map
from partsmodel.datasets.images import ImageSource, load_image
from partsmodel.errors import InputError
from partsmodel.features.pyramid import Pyramid
from partsmodel.inference.tree import Scene
from partsmodel.learning.problems import Problem
from partsmodel.learning.resources import Remote
from partsmodel.pose.store import Store

Wanted = Sequence[tuple[int, Any]]  # for each scene, the index of its image, and its plan


class SceneMaker(Protocol):
    """Makes a model's scenes from plans, which hold no pixels. It and they can be pickled."""

    def shape(self, plan: Any) -> tuple[int, ...]:
        """Of the scene's one feature map, whose last axis is a cell's channels."""

    def maps(self, plans: list, image: Pyramid) -> Iterable[np.ndarray]:
        """The float32 maps of some plans on one image. Each depends on its own plan alone."""

    def scene(self, plan: Any, features: np.ndarray) -> Scene:
        """A scene that reads this very array, whose values may be filled in later."""


class Scenes:
    """Keeps the maps in this process's store."""

    def __init__(self, store: Store, n_jobs: int | None) -> None:
        self.store, self.n_jobs = store, n_jobs
        self.size = 0  # bytes of the maps built here

    def build(
        self, maker: SceneMaker, images: Sequence[ImageSource], wanted: Wanted
    ) -> Iterator[Scene]:
        """The scenes, in order. Neighbours with one image share its decoding."""
        size = sum(4 * prod(maker.shape(plan)) for _, plan in wanted)
        self.store.expect(size)
        self.size += size

        def run(group: tuple[int, list]) -> list[tuple[Scene, np.ndarray]]:
            return make_scenes(maker, images[group[0]], group[1], self.store)

        for made in ordered_map(run, by_image(wanted), self.n_jobs):
            yield from (scene for scene, _ in made)

    def remote(self, problem: Problem) -> Remote | None:
        """What runs a learner's inference on these scenes, if not its own threads."""
        return None


def by_image(wanted: Wanted) -> Iterator[tuple[int, list]]:
    for index, group in groupby(wanted, lambda one: one[0]):
        yield index, [plan for _, plan in group]


def make_scenes(
    maker: SceneMaker, image: ImageSource, plans: list, store: Store
) -> list[tuple[Scene, np.ndarray]]:
    """Each plan's scene, and its map."""
    made = []
    for plan, given in zip(plans, maker.maps(plans, Pyramid(load_image(image))), strict=True):
        if given.shape != maker.shape(plan):
            raise InputError("the features must have as many channels in every image")
        features = store.keep(given)
        made.append((maker.scene(plan, features), features))
    return made
