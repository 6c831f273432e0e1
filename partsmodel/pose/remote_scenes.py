"""Training on a cluster, from the side of the process that learns.

Each scene lives on one worker. Here it has a twin whose map starts blank, and gains the cells of
each label that enters a working set. Labels overlap, so that is less than a vector for each. The
learner reads the same numbers as it would from the whole map, and so finds the same weights.

If a worker goes, its scenes are made again on the others, as each is next needed.
"""

from collections import deque
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from itertools import chain, groupby, islice
from typing import Any, NamedTuple

import numpy as np

from partsmodel._cluster import Cluster, WorkerLost
from partsmodel.datasets.images import ImageSource, portable
from partsmodel.inference.tree import Scene
from partsmodel.learning.oracle import Finding
from partsmodel.learning.problems import Hinge, Problem
from partsmodel.pose.scenes import SceneMaker, Scenes, Wanted
from partsmodel.pose.shard import Message, Question, Recipe, Shard
from partsmodel.pose.store import Store

BUILT_TOGETHER, FETCHED_TOGETHER = 32, 64  # scenes, about
ATTEMPTS = 5  # workers that one piece of work may outlive


@dataclass(eq=False)
class _Host:
    """A `Shard` on a worker."""

    worker: str
    threads: int
    shard: Any  # its future; None once it is lost
    load: int = 0


@dataclass(eq=False, slots=True)
class _Twin:
    number: int
    image: tuple[Sequence[ImageSource], int]
    plan: Any
    scene: Scene
    features: np.ndarray
    known: bytes  # a bit for each cell that has arrived
    host: _Host | None = None
    terms: list[Hinge] | None = None  # those that its host has


class _Job(NamedTuple):
    """With terms, inference; with labels, a fetch; with neither, only the making of the scene."""

    twin: _Twin
    terms: list[Hinge] | None = None
    labels: np.ndarray | None = None


class RemoteScenes(Scenes):
    """All of its scenes come from one maker."""

    def __init__(self, store: Store, cluster: Cluster) -> None:
        super().__init__(store, 1)
        self.cluster = cluster
        self._twins: dict[int, _Twin] = {}  # by their scenes' ids
        self._hosts: dict[str, _Host] = {}

    def build(
        self, maker: SceneMaker, images: Sequence[ImageSource], wanted: Wanted
    ) -> Iterator[Scene]:
        self._maker = maker

        def chunks() -> Iterator[list[_Job]]:
            chunk: list[_Job] = []
            for index, group in groupby(wanted, lambda one: one[0]):
                chunk += [_Job(self._twin(images, index, plan)) for _, plan in group]
                if len(chunk) >= min(BUILT_TOGETHER, len(wanted) / (4 * len(self._hosts) + 4)):
                    yield chunk
                    chunk = []
            yield chunk

        return (job.twin.scene for job in self.run_all(chunks()))

    def remote(self, problem: Problem) -> "RemoteProblem":
        examples = problem.examples
        return RemoteProblem(self, [_Job(self._twins[id(e.scene)], e.terms) for e in examples])

    def run_all(self, chunks: Iterable[list[_Job]]) -> Iterator[_Job]:
        """Yields each job when it is done, with a few chunks under way."""
        pending: deque[tuple[list[_Job], Iterator]] = deque()
        for chunk in chain(chunks, [None]):
            if chunk is not None:
                pending.append((chunk, self.start(chunk)))
            while len(pending) > (0 if chunk is None else 2 * len(self._hosts)):
                jobs, findings = pending.popleft()
                yield from (job for job, _ in zip(jobs, findings, strict=True))

    def start(
        self, jobs: list[_Job], weights: np.ndarray | None = None, seeds: int = 0, attempt: int = 1
    ) -> Iterator[list[Finding]]:
        """Send the jobs now. The iterator waits for their findings, and stores the new cells."""
        shares: dict[_Host, list[_Job]] = {}
        newcomer = None
        for job in jobs:
            host = job.twin.host
            if host is None or host.shard is None:
                host = newcomer = newcomer or self._least_loaded()
                host.load += 1
            shares.setdefault(host, []).append(job)
        calls = {
            host: self.cluster.call(host.shard, _message(host, share, weights, seeds), host.worker)
            for host, share in shares.items()
        }

        def collect() -> Iterator[list[Finding]]:
            found: dict[_Twin, list[Finding]] = {}
            for host, share in shares.items():
                try:
                    answers = iter(self.cluster.result(calls.pop(host), host.worker))
                except WorkerLost:
                    host.shard = None
                    if attempt == ATTEMPTS:
                        raise self.cluster.dying() from None
                    again = self.start(share, weights, seeds, attempt + 1)
                    found.update(zip((job.twin for job in share), again, strict=True))
                    continue
                for twin, terms, labels in share:
                    if terms is not None or twin.host is not host:
                        twin.host, twin.terms = host, terms
                    if terms is not None or labels is not None:
                        found[twin], cells, features = next(answers)
                        self._fill(twin, cells, features)
            yield from (found.get(job.twin, []) for job in jobs)

        return collect()

    def _twin(self, images: Sequence[ImageSource], index: int, plan: Any) -> _Twin:
        features = self.store.zeros(self._maker.shape(plan))
        scene, known = self._maker.scene(plan, features), bytes(features[..., 0].size // 8 + 1)
        twin = _Twin(len(self._twins), (images, index), plan, scene, features, known)
        self._twins[id(scene)] = twin
        return twin

    def _fill(self, twin: _Twin, cells: np.ndarray, features: np.ndarray) -> None:
        if len(cells):
            self.store.write(twin.features, cells, features)
            known = np.unpackbits(np.frombuffer(twin.known, np.uint8))
            known[cells] = 1
            twin.known = np.packbits(known).tobytes()

    def _least_loaded(self) -> _Host:
        workers = self.cluster.workers()
        for worker, host in self._hosts.items():
            if worker not in workers:
                host.shard = None
        self._hosts = {worker: h for worker, h in self._hosts.items() if h.shard is not None}
        for worker in [worker for worker in workers if worker not in self._hosts]:
            shard = self.cluster.place(partial(Shard, self._maker), worker)
            self._hosts[worker] = _Host(worker, workers[worker], shard)
        return min(self._hosts.values(), key=lambda host: host.load / host.threads)


def _message(host: _Host, jobs: list[_Job], weights: np.ndarray | None, seeds: int) -> Message:
    recipes, questions = [], []
    missing = [job.twin for job in jobs if job.twin.host is not host]
    for _, group in groupby(missing, lambda twin: (id(twin.image[0]), twin.image[1])):
        twins = list(group)
        images, index = twins[0].image
        numbers, plans = [twin.number for twin in twins], [twin.plan for twin in twins]
        recipes.append(Recipe(portable(images[index]), numbers, plans))
    for twin, terms, labels in jobs:
        if terms is not None or labels is not None:
            told = twin.host is host and twin.terms is terms
            questions.append(Question(twin.number, None if told else terms, twin.known, labels))
    return Message(recipes, questions, weights, seeds)


class RemoteProblem:
    """A learner's `Remote`, for one problem."""

    def __init__(self, scenes: RemoteScenes, jobs: list[_Job]) -> None:
        self._scenes, self._jobs = scenes, jobs

    def fetch(self, labels: Iterable[tuple[int, np.ndarray]]) -> None:
        jobs = (_Job(self._jobs[example].twin, None, wanted) for example, wanted in labels)
        for _ in self._scenes.run_all(iter(lambda: list(islice(jobs, FETCHED_TOGETHER)), [])):
            pass

    def infer(self, batch: np.ndarray, weights: np.ndarray, seeds: int) -> Iterator[list[Finding]]:
        return self._scenes.start([self._jobs[example] for example in batch], weights, seeds)
