"""Searching an image with a mixture model: a scan of its scales, then closer looks at each find.

Every view is searched exactly. The quick search makes fewer views, and rounds template responses.
"""

import cmath
import math
from itertools import islice
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from partsmodel.features.pyramid import Pyramid
from partsmodel.inference.grid import Grid
from partsmodel.pose.model import Instance
from partsmodel.pose.views import View
from partsmodel.pose.voting import TEMPERATURE, distinct, vote

if TYPE_CHECKING:
    from partsmodel.pose.mixture import MixtureModel

LEVELS = 3  # scales an octave
MAX_PLACES = 150_000  # in one view; finer scales of a very large image are not searched
SMALL_PENALTY = 0.25  # a unit of log scale: finer grids offer more chances to fit clutter
PEAK_GAP = 3  # cells between the roots of two candidates from one view
# Further looks at each instance found, as (octaves, degrees). Every other one is mirrored.
LOOKS = ((0.15, 8), (-0.15, -8), (-0.15, 8), (0.15, -8), (0, 0), (0, 0))
LOOK_MARGIN = 5  # cells round the instance
AGREEMENT = 2.0  # cells. The quick search stops looking once no keypoint's votes scatter more
LEAST_LOOKS = 2
FEWER_LOOKS = 2  # for each better instance, unless it is sure
RARE = 0.55  # of the typical scale. Below that, the quick search prunes the finest scale
HINT_MARGIN = 2


class _Candidate(NamedTuple):
    score: float
    cell: float
    root: complex
    points: np.ndarray  # (k,), like the next two
    hidden: np.ndarray
    response: np.ndarray  # of the keypoint's own template


class Search:
    """Of one image, on one thread."""

    def __init__(self, model: "MixtureModel", image: Pyramid, exact: bool) -> None:
        self.model, self.image, self.exact = model, image, exact
        self.size = (image.height, image.width)
        self.smallest, self.typical, self.largest = model.scales.for_image(*self.size)
        # An image of an unfamiliar size has a second likely scale, as it may be a resized one.
        self.second = model.scales.typical * self.largest / model.scales.largest

    def run(self, limit: int, min_score: float, sure: float) -> list[Instance]:
        instances: list[Instance] = []
        for rank, group in enumerate(_grouped(self._scan(limit, max(sure, min_score)), 2 * limit)):
            if len(instances) == limit or group[0].score < min_score - TEMPERATURE:
                break
            doubtful = not self.exact and group[0].score < sure
            instances.append(self._look_closer(group, len(LOOKS) - doubtful * FEWER_LOOKS * rank))
            if len(instances) > 1:  # a closer look may have moved it onto one already found
                columns = map(np.array, list(zip(*instances, strict=True))[:3])
                instances = [instances[same[0]] for same in distinct(*columns)]
        return instances

    def _scan(self, limit: int, sure: float) -> list[_Candidate]:
        found: list[_Candidate] = []
        cells, may_end = self._cells(), False
        for cell in cells:
            view = View(complex(cell))
            if self.exact or cell > min(cells) or cell > RARE * cells[0]:
                found += self._best(view.cropped(view.image_box(self.size)), limit + 2)
            else:  # the costliest scale, which few instances have: only where the next has hints
                coarser = sorted(cells)[1]
                for hint in [one for one in found if one.cell == coarser]:
                    window = view.around(hint.points, HINT_MARGIN, self.size)
                    found += self._best(window, 1, hint.root)
            may_end |= not self.exact and cell * 2 ** (1 / LEVELS) > self.second
            clear = [one for one in found if one.score >= sure]
            if may_end and len(_grouped(clear, limit)) == limit:
                break
        return found

    def _cells(self) -> list[float]:
        """The scales to scan, the likeliest first."""
        area, longest = math.prod(self.size), max(self.size)
        smallest = max(self.smallest, math.sqrt(area / MAX_PLACES), longest / 4096)
        middle = max(self.typical, smallest)
        below, above = (max(math.log2(r), 0) for r in (middle / smallest, self.largest / middle))
        steps = range(-int(below * LEVELS), int(above * LEVELS) + 1)
        return [middle * 2 ** (step / LEVELS) for step in sorted(steps, key=lambda s: abs(s - 0.1))]

    def _best(self, view: View, count: int, near: complex | None = None) -> list[_Candidate]:
        """The best poses of one view with roots apart, or else with the root `near`."""
        model = self.model
        scene = Grid(model.grid, view.features(self.image, model.features, model.grid.size // 2))
        beliefs, cell = model.workspace.beliefs, abs(view.step)
        scene.score_labels(model.templates(self.exact), beliefs.start(scene.graph, model.weights))
        root = beliefs.collect().reshape(-1, *scene.shape)
        rows = columns = slice(0, None)
        if near is not None:
            (x, y), _ = view.box([near], 0)
            rows, columns = _near(round(y)), _near(round(x))
        best = root[:, rows, columns].max(axis=0)
        penalty = SMALL_PENALTY * max(math.log(self.typical / cell), 0)
        parts = model.keypoint_parts[model.mirror] if view.mirrored else model.keypoint_parts
        candidates = []
        for _ in range(count if best.size else 0):
            y, x = divmod(int(best.argmax()), best.shape[1])
            if not math.isfinite(score := float(best[y, x])):
                break
            best[_near(y), _near(x)] = -np.inf
            y, x = y + rows.start, x + columns.start
            label = (int(root[:, y, x].argmax()) * scene.shape[0] + y) * scene.shape[1] + x
            labels = beliefs.pose(0, label)
            types, places = np.divmod(labels, scene.places)
            down, across = np.divmod(places, scene.shape[1])
            points, hidden = view.to_image(across + 1j * down), types >= model.visible_types
            response = scene.graph.unary_scores(model.weights, labels)
            candidates.append(
                _Candidate(
                    score - penalty,
                    cell,
                    complex(points[0]),
                    *(each[parts] for each in (points, hidden, response)),
                )
            )
        return candidates

    def _look_closer(self, group: list[_Candidate], looks: int) -> Instance:
        """Search again round an instance, turned, scaled and mirrored, and let all poses vote."""
        first = group[0]
        for number, (octaves, degrees) in enumerate(LOOKS[: max(looks, 0)]):
            if not self.exact and number >= LEAST_LOOKS and _agree(group):
                break
            step = cmath.rect(first.cell * 2**octaves, math.radians(degrees))
            origin = first.root + step * (number + 1) * (0.38 + 0.62j)  # a new phase of the grid
            view = View(step, self.model.mirror is not None and number % 2 == 0, origin)
            group += self._best(view.around(first.points, LOOK_MARGIN, self.size), 1, first.root)
        scores, _, _, points, hidden, response = map(np.array, zip(*group, strict=True))
        voted, shares = vote(scores, points, first.cell)
        weights = np.exp((scores - scores.max()) / TEMPERATURE)
        scatter = weights @ np.minimum(abs(points - voted) / first.cell, 6) / weights.sum()
        hidden_share = (shares * hidden).sum(axis=0)
        evidence = [np.log(scatter + 0.3), (shares * response).sum(axis=0), hidden_share]
        visible = hidden_share < 0.5
        voted = np.where(visible, self.model.refiner(self.image, voted, first.cell), voted)
        return Instance(float(scores.max()), voted, first.cell, visible, np.array(evidence).T)


def _near(index: int) -> slice:
    return slice(max(index - PEAK_GAP, 0), max(index + PEAK_GAP + 1, 0))


def _grouped(found: list[_Candidate], most: int) -> list[list[_Candidate]]:
    """The candidates of the best few instances."""
    if len(found) < 2:
        return [found] * len(found)
    scores, cells, _, points = map(np.array, list(zip(*found, strict=True))[:4])
    return [[found[i] for i in same] for same in islice(distinct(scores, points, cells), most)]


def _agree(group: list[_Candidate]) -> bool:
    """Whether the three best candidates put every keypoint in about the same place."""
    points = np.array([one.points for one in sorted(group, key=lambda one: -one.score)[:3]])
    return bool(abs(points - points.mean(axis=0)).max() < AGREEMENT * group[0].cell)
