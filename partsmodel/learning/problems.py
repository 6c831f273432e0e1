"""What a learner minimises: |w|^2 / 2 + C times a sum of hinge terms, each on one scene."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from partsmodel._checks import items, numbers
from partsmodel._core.graph import Offsets
from partsmodel.errors import InputError
from partsmodel.inference.tree import Scene


class Ranking(NamedTuple):
    """max over poses of Q(pose) + loss(pose), less Q(truth)."""

    truth: np.ndarray
    loss: Offsets


class Positive(NamedTuple):
    """max(0, 1 - Q(truth) - bias)."""

    truth: np.ndarray


class Negative(NamedTuple):
    """max(0, 1 + bias + max over poses of Q(pose)). A mask rules out labels of one part."""

    mask: Offsets | None = None
    part: int = 0


Hinge = Ranking | Positive | Negative


@dataclass
class Example:
    """A scene and the terms on it. One round of inference serves them all."""

    scene: Scene
    terms: list[Hinge] = field(default_factory=list)


def offsets(
    constants: ArrayLike, places: Sequence[np.ndarray], changes: Sequence[np.ndarray]
) -> Offsets:
    """For each part a constant, and changes to it at some places, which are in rising order."""
    return Offsets(
        np.asarray(constants, np.float32),
        np.cumsum([0, *map(len, places)], dtype=np.intc),
        np.concatenate(places).astype(np.intc),
        np.concatenate(changes).astype(np.float32),
    )


def other_poses(masked: Sequence[np.ndarray]) -> list[Negative]:
    """All other poses: one negative a part, with these places of that part ruled out."""
    negatives, nothing = [], np.empty(0)
    for part, places in enumerate(masked):
        only = [places if other == part else nothing for other in range(len(masked))]
        mask = offsets(np.zeros(len(masked)), only, [np.full(len(p), -np.inf) for p in only])
        negatives.append(Negative(mask, part))
    return negatives


def signature(scene: Scene) -> tuple:
    """Equal for two scenes if the same weights fit both."""
    return scene.tree, scene.graph.layout(), list(scene.nonnegative)


class Problem:
    """Terms of any kinds. `a + b` holds the terms of both, on one set of weights."""

    def __init__(self, terms: Iterable[tuple[Scene, Hinge]]) -> None:
        examples: dict[int, Example] = {}
        for scene, term in terms:
            examples.setdefault(id(scene), Example(scene)).terms.append(term)
        self.examples = list(examples.values())
        if not self.examples:
            raise InputError("a problem needs at least one example")
        self.signature = signature(self.examples[0].scene)
        for number, example in enumerate(self.examples):
            if signature(example.scene) != self.signature:
                raise InputError(
                    f"example {number} differs from the first in its parts, its edges or the "
                    "length of its features"
                )
        self.terms = [(e.scene, term) for e in self.examples for term in e.terms]
        self.n_weights = self.examples[0].scene.graph.n_weights
        self.nonnegative = list(self.examples[0].scene.nonnegative)
        self.ranking, self.positive, self.negative = (
            np.flatnonzero([isinstance(term, kind) for _, term in self.terms])
            for kind in (Ranking, Positive, Negative)
        )

    def __add__(self, other: "Problem") -> "Problem":
        if not isinstance(other, Problem):
            return NotImplemented
        return Problem(self.terms + other.terms)

    def objective(self, weights: np.ndarray, values: np.ndarray, C: float) -> tuple[float, float]:
        """The objective at the best bias, and that bias.

        `values` holds a ranking term's hinge, a positive's Q, and a negative's largest Q.
        """
        # The sum of hinges is convex in the bias. Its slope starts at -(number of positives) and
        # rises by one at each corner, so it is flat between two neighbouring corners.
        positives, negatives = 1 - values[self.positive], -1 - values[self.negative]
        corners = np.sort(np.concatenate([positives, negatives[np.isfinite(negatives)]]))
        flat = corners[max(len(positives) - 1, 0) : len(positives) + 1]
        bias = float(flat.mean()) if len(flat) else 0.0
        hinges = np.maximum(positives - bias, 0).sum() + np.maximum(bias - negatives, 0).sum()
        w = weights[:-1].astype(float)
        return float((w * w).sum() / 2 + C * (hinges + values[self.ranking].sum())), bias


class DetectionProblem(Problem):
    """True poses must score above +1, and every pose of a negative below -1.

    `positives` holds (candidates, labels). Each of `negatives` is either candidates, all of whose
    poses are wrong, or (candidates, near): one boolean (h_a,) array a part that marks the labels
    near the truth. That gives one negative a part: the poses that put this part anywhere else.
    """

    def __init__(self, positives: Iterable[tuple[Scene, ArrayLike]], negatives: Iterable[Any]):
        terms: list[tuple[Scene, Hinge]] = []
        for number, given in enumerate(items(positives, "the positives")):
            scene, labels = _unpack(given, f"positive {number}", "labels")
            terms.append((scene, Positive(_truth(scene, labels, f"positive {number}"))))
        n_positives = len(terms)
        for number, given in enumerate(items(negatives, "the negatives")):
            what = f"negative {number}"
            if isinstance(given, tuple | list):
                scene, near = _unpack(given, what, "near")
                marks = _by_label(scene, near, what)
                if any(((mark != 0) & (mark != 1)).any() for mark in marks):
                    raise InputError(f"{what} must mark the labels near the truth with booleans")
                masked = [np.flatnonzero(mark) for mark in marks]
                terms += [(scene, term) for term in other_poses(masked)]
            else:
                terms.append((_unpack((given,), what)[0], Negative()))
        if n_positives in (0, len(terms)):
            raise InputError("a detection problem needs both positives and negatives")
        super().__init__(terms)


class RankingProblem(Problem):
    """The true pose must beat every other by that pose's loss, which is a sum over its parts.

    `examples` holds (candidates, labels, losses), with one (h_a,) array of losses a part.
    """

    def __init__(self, examples: Iterable[tuple[Scene, ArrayLike, Sequence[ArrayLike]]]) -> None:
        terms: list[tuple[Scene, Hinge]] = []
        for number, given in enumerate(items(examples, "the examples")):
            what = f"example {number}"
            scene, labels, losses = _unpack(given, what, "labels", "losses")
            changes = _by_label(scene, losses, what)
            places = [np.arange(len(loss)) for loss in changes]
            loss = offsets(np.zeros(len(changes)), places, changes)
            terms.append((scene, Ranking(_truth(scene, labels, what), loss)))
        super().__init__(terms)


def check_scene(scene: Any, what: str) -> Scene:
    if not isinstance(scene, Scene):
        raise InputError(f"{what} must be Candidates, not {type(scene).__name__}")
    return scene


def _unpack(given: Any, what: str, *rest: str) -> Any:
    if not isinstance(given, tuple | list) or len(given) != 1 + len(rest):
        raise InputError(f"{what} must be (candidates, {', '.join(rest)})")
    return check_scene(given[0], what), *given[1:]


def _truth(scene: Scene, labels: ArrayLike, what: str) -> np.ndarray:
    truth = numbers(labels, f"the labels of {what}", (1,))
    if truth.dtype.kind not in "iu" or len(truth) != len(scene.sizes):
        raise InputError(f"{what} needs one integer label for each of {len(scene.sizes)} parts")
    for part, (label, size) in enumerate(zip(truth, scene.sizes, strict=True)):
        if not 0 <= label < size:
            raise InputError(f"{what} gives part {part} label {label}, but it has {size} labels")
    truth = truth.astype(np.intc)
    if scene.graph.score_pose(np.zeros(scene.graph.n_weights + 1, np.float32), truth) < 0:
        raise InputError(f"the labels of {what} hold a forbidden pair")
    return truth


def _by_label(scene: Scene, arrays: Sequence[ArrayLike], what: str) -> list[np.ndarray]:
    """One flat array a part, with an entry for each place (which all of its types share)."""
    given = items(arrays, f"the arrays of {what}")
    flat = [numbers(array, f"each array of {what}", (1, 2)).ravel() for array in given]
    if [len(array) for array in flat] != scene.graph.places():
        raise InputError(
            f"{what} needs arrays of lengths {scene.graph.places()}, not {list(map(len, flat))}"
        )
    return flat
