"""Inference for learning: each term's exact value, and the labels or the pose that violate it."""

from typing import Any, NamedTuple

import numpy as np

from partsmodel._core.beliefs import Beliefs
from partsmodel.inference.exact import Workspace
from partsmodel.learning.problems import Example, Negative, Positive, Problem, Ranking


class Weights(NamedTuple):
    values: np.ndarray  # float32, with the bias last
    prepared: Any


class Finding(NamedTuple):
    value: float  # as `Problem.objective` takes it
    labels: np.ndarray | None  # a row a part, padded with -1; None if there is nothing to add


class Oracle:
    """With `seeds` = 0 it finds each term's best pose. With more, it passes messages both ways and
    finds the best poses through that many labels of every part."""

    def __init__(self, problem: Problem, seeds: int) -> None:
        self.problem, self.seeds = problem, seeds
        self._workspace = Workspace()

    def weights(self, values: np.ndarray) -> Weights:
        return Weights(values, self.problem.examples[0].scene.prepare(values))

    def __call__(self, example: Example, weights: Weights) -> list[Finding]:
        graph, beliefs, terms = example.scene.graph, self._workspace.beliefs, example.terms
        findings = {
            number: Finding(graph.score_pose(weights.values, term.truth), None)
            for number, term in enumerate(terms)
            if isinstance(term, Positive)
        }
        rankings = {n: term for n, term in enumerate(terms) if isinstance(term, Ranking)}
        negatives = {n: term for n, term in enumerate(terms) if isinstance(term, Negative)}
        if rankings or negatives:
            scores = beliefs.start(graph, weights.values)
            example.scene.score_labels(weights.prepared, scores)
            unaries = scores.copy() if len(rankings) + bool(negatives) > 1 else scores
            for number, term in rankings.items():
                truth = graph.score_pose(weights.values, term.truth)
                truth -= term.loss.add_to(graph, scores)
                best, labels = self._search(beliefs, beliefs.collect(), truth)
                findings[number] = Finding(best - truth, labels)
                if unaries is not scores:
                    scores[:] = unaries
            if negatives:
                findings |= self._negatives(beliefs, negatives, -1 - float(weights.values[-1]))
        return [findings[number] for number in range(len(terms))]

    def _search(
        self, beliefs: Beliefs, root: np.ndarray, floor: float
    ) -> tuple[float, np.ndarray | None]:
        """The best score of all, and the labels of poses that score above `floor`."""
        label = int(root.argmax())
        best = float(root[label])
        if not best > floor:
            return best, None
        if not self.seeds:
            return best, beliefs.pose(0, label)[:, None]
        beliefs.distribute()
        return best, beliefs.through(beliefs.seeds(self.seeds, floor))

    def _negatives(
        self, beliefs: Beliefs, terms: dict[int, Negative], floor: float
    ) -> dict[int, Finding]:
        root = beliefs.collect()
        masks = {n: (term.part, term.mask) for n, term in terms.items() if term.mask is not None}
        findings = {}
        if masks:
            beliefs.distribute()
        for number, (part, mask) in masks.items():
            seeds, best = beliefs.masked_seeds(part, mask, self.seeds or 1)
            if not best > floor:
                labels = None
            elif self.seeds:
                labels = beliefs.through(seeds)
            else:
                labels = beliefs.pose(part, seeds[0, 1])[:, None]
            findings[number] = Finding(best, labels)
        if len(masks) < len(terms):
            findings = dict.fromkeys(terms, Finding(*self._search(beliefs, root, floor))) | findings
        return findings
