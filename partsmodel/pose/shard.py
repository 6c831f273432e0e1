"""A worker's share of training: it keeps some scenes, and runs the inference on them."""

from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import Any, NamedTuple

import numpy as np

from partsmodel._cluster import WorkerLost, worker_resources
from partsmodel._core import footprints
from partsmodel.datasets.images import ImageSource
from partsmodel.inference.tree import Scene
from partsmodel.learning.oracle import Finding, Oracle
from partsmodel.learning.problems import Example, Hinge, Problem
from partsmodel.pose.scenes import SceneMaker, make_scenes
from partsmodel.pose.store import Store

DASK_SHARE = 0.6  # of a worker's memory limit; above it, Dask starts to spill and then to pause


class Recipe(NamedTuple):
    """Scenes to make first."""

    image: ImageSource
    numbers: list[int]
    plans: list


class Question(NamedTuple):
    number: int  # of the scene
    terms: list[Hinge] | None  # unless the worker has them
    known: bytes  # a bit for each cell of the map that the asker has
    labels: np.ndarray | None  # whose cells are wanted; None for those that inference finds


class Message(NamedTuple):
    recipes: list[Recipe]
    questions: list[Question]
    weights: np.ndarray | None
    seeds: int


class Answer(NamedTuple):
    findings: list[Finding]
    cells: np.ndarray  # which ones, in rising order
    features: np.ndarray  # (cells, channels)


class Shard:
    def __init__(self, maker: SceneMaker) -> None:
        threads, limit, folder = worker_resources()
        self._maker, self._pool = maker, ThreadPoolExecutor(threads)
        self._store = Store(limit * DASK_SHARE if limit else None, folder)
        self._scenes: dict[int, tuple[Scene, np.ndarray]] = {}
        self._terms: dict[int, list[Hinge]] = {}
        self._oracles: dict[int, Oracle] = {}

    def __call__(self, message: Message) -> list[Answer]:
        list(self._pool.map(self._make, message.recipes))
        self._store.check()
        for number, terms, _, labels in message.questions:
            if terms is not None:
                self._terms[number] = terms
            if number not in self._scenes or (labels is None and number not in self._terms):
                raise WorkerLost
        oracle, weights = None, None
        if message.weights is not None:
            oracle = self._oracle(message.questions[0].number, message.seeds)
            weights = oracle.weights(message.weights)
        return list(
            self._pool.map(lambda one: self._answer(one, oracle, weights), message.questions)
        )

    def _make(self, recipe: Recipe) -> None:
        made = make_scenes(self._maker, recipe.image, recipe.plans, self._store)
        self._scenes.update(zip(recipe.numbers, made, strict=True))

    def _oracle(self, number: int, seeds: int) -> Oracle:
        if seeds not in self._oracles:
            scene = self._scenes[number][0]
            self._oracles[seeds] = Oracle(Problem((scene, t) for t in self._terms[number]), seeds)
        return self._oracles[seeds]

    def _answer(self, question: Question, oracle: Any, weights: Any) -> Answer:
        scene, features = self._scenes[question.number]
        findings: list[Finding] = []
        found: Sequence[np.ndarray | None] = [question.labels]
        if question.labels is None:
            findings = oracle(Example(scene, self._terms[question.number]), weights)
            found = [finding.labels for finding in findings]
        cells = features.reshape(-1, features.shape[-1])
        marks = np.zeros(len(cells), np.int8)
        for labels in found:
            if labels is not None:
                footprints.mark(scene.graph, np.ascontiguousarray(labels, np.intc), cells, marks)
        known = np.unpackbits(np.frombuffer(question.known, np.uint8), count=len(cells))
        new = np.flatnonzero(marks > known).astype(np.intc)
        return Answer(findings, new, cells[new])
