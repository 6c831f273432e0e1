"""A fit's state as plain arrays, and back again, exactly."""

import json
from collections.abc import Callable, Iterable, Iterator, Mapping
from typing import Any

import numpy as np

from partsmodel._checkpoint import digest
from partsmodel._core import snapshot
from partsmodel._core.working_set import Dual, Term
from partsmodel.learning.problems import Negative, Problem

CHUNK = 256  # terms copied at a time
_SET_FIELDS = ("counts", "labels", "masses", "multipliers", "marks")

Arrays = Iterator[tuple[str, np.ndarray]]
State = Mapping[str, np.ndarray]


def fingerprint(problem: Problem, settings: dict[str, Any]) -> str:
    """A hash of the settings, and of the problem's shape, truths and their features' lengths."""
    truths = [(s.graph, term.truth) for s, term in problem.terms if not isinstance(term, Negative)]
    return digest(
        sorted(settings.items()),
        *(problem.n_weights, problem.ranking, problem.positive),
        np.array([scene.graph.n_labels for scene, _ in problem.terms]),
        np.array([truth for _, truth in truths]),
        np.array([graph.squared_norm(truth) for graph, truth in truths]),
    )


def attributes(owner: object, prefix: str, names: Iterable[str]) -> Arrays:
    """Of numbers, arrays, lists or sets of numbers, and random generators."""
    for name in names:
        value = getattr(owner, name)
        if isinstance(value, np.random.Generator):
            value = json.dumps(value.bit_generator.state)
        yield f"{prefix}/{name}", np.asarray(sorted(value) if isinstance(value, set) else value)


def set_attributes(owner: object, prefix: str, names: Iterable[str], state: State) -> None:
    """Each keeps the type that it has now."""
    for name in names:
        now, saved = getattr(owner, name), state[f"{prefix}/{name}"]
        if isinstance(now, np.random.Generator):
            now.bit_generator.state = json.loads(str(saved))
        elif isinstance(now, np.ndarray):
            now[...] = saved.reshape(now.shape)
        else:
            setattr(owner, name, type(now)(saved.tolist()) if saved.ndim else saved.item())


def dual_arrays(dual: Dual) -> Arrays:
    yield "dual/weights", np.array(snapshot.weights_of(dual))
    yield "dual/counters", snapshot.counters_of(dual)
    for first in range(0, len(dual.terms), CHUNK):
        arrays = snapshot.save(dual.terms[first : first + CHUNK])
        yield from zip((f"sets/{first}/{name}" for name in _SET_FIELDS), arrays, strict=True)


def load_dual(
    dual: Dual, state: State, need: Callable[[Iterator[tuple[int, np.ndarray]]], None], poses: bool
) -> Iterator[Term]:
    """Yields each term once it is loaded. `need` is told its labels before they are read.

    With `poses`, every edge of a term must have as many pairs. Raises ValueError on nonsense.
    """
    for own, saved in zip(snapshot.weights_of(dual), state["dual/weights"], strict=True):
        own[:] = saved
    visits, bias_centre = state["dual/counters"]
    snapshot.set_counters(dual, int(visits), bias_centre)
    for first in range(0, len(dual.terms), CHUNK):
        terms = dual.terms[first : first + CHUNK]
        counts, labels, masses, multipliers, marks = (
            state[f"sets/{first}/{n}"] for n in _SET_FIELDS
        )
        rows = counts.sum()
        shapes = (len(terms), terms[0].n_parts, 2), (rows, 2), (rows,), (len(terms), 2)
        if (counts.shape, labels.shape, masses.shape, marks.shape) != shapes or counts.min() < 1:
            raise ValueError("the working sets have the wrong shape")
        if poses and np.ptp(counts[..., 1], axis=1).any():
            raise ValueError("a pose is incomplete")
        if not snapshot.fits(terms, counts, labels, len(multipliers)):
            raise ValueError("a label is out of range")
        need(enumerate(_labels(counts, labels), first))
        if not snapshot.load(terms, counts, labels, masses, multipliers, marks):
            raise ValueError("a label is repeated or masked")
        yield from terms


def _labels(counts: np.ndarray, labels: np.ndarray) -> Iterator[np.ndarray]:
    """For each term a row a part, padded with -1."""
    rows = counts.sum(axis=2)
    for starts, sizes in zip(rows.cumsum().reshape(rows.shape) - rows, counts[..., 0], strict=True):
        slots = np.arange(sizes.max())
        ids = labels[:, 0].take(starts[:, None] + slots, mode="clip")
        yield np.where(slots < sizes[:, None], ids, -1)
