"""The paper's pose model at prediction time: oriented rectangles joined by Potts terms."""

from dataclasses import dataclass, field
from typing import Any, ClassVar, NamedTuple, Self

import numpy as np

from partsmodel._checks import as_float32, numbers, real
from partsmodel.errors import InputError
from partsmodel.features.gradients import HOG_CHANNELS
from partsmodel.features.maps import Features, features_from_state, features_state
from partsmodel.features.pyramid import Pyramid
from partsmodel.inference.exact import Workspace
from partsmodel.pose.limbs_anchor import BORDER, Anchor
from partsmodel.pose.limbs_candidates import CELL, TURN_BINS, Rule, Tiles
from partsmodel.pose.limbs_parts import Limbs
from partsmodel.pose.limbs_scene import Layout
from partsmodel.pose.model import Instance, Scales
from partsmodel.pose.views import View, as_complex, as_pairs
from partsmodel.pose.voting import distinct

SPARE_FRAMES = 2  # searched beyond the number of instances wanted
FRAME_MARGIN = 0.3  # by which a spare frame's anchor may score less than the last one wanted
ANCHOR_WEIGHT = 4.0  # of the anchor's score in an instance's
VOTERS = 24  # poses of each part, from each frame
TEMPERATURE = 0.17  # a pose that scores this much less has 1 / e of the vote
BANDWIDTH = 2.0  # cells within which two poses of a limb support each other
TIE = 1e-3
# Further frames round each instance found, as (octaves, degrees). Every other one is mirrored.
LOOKS = ((0.1, 4), (0, 0), (-0.1, -4))


class _Search(NamedTuple):
    """The best poses of each part in one frame, best first, each as (parts, VOTERS)."""

    scores: np.ndarray  # of the best whole pose through each
    ends: np.ndarray  # with a last axis of 2, in the image
    occluded: np.ndarray
    response: np.ndarray  # the unary score


@dataclass(frozen=True, eq=False)
class LimbsModel:
    """An anchor proposes frames, and inference is exact over the putative poses of each."""

    kind: ClassVar[str] = "limbs"

    layout: Layout
    anchor: Anchor
    weights: np.ndarray  # float32 and of unit length, with one spare entry
    names: tuple[str, ...]  # of the keypoints
    mirror: np.ndarray | None  # each keypoint's twin, if mirror images are valid
    scales: Scales
    _workspace: Workspace = field(default_factory=Workspace, init=False, repr=False)

    @property
    def shape(self) -> tuple[int, int]:
        return len(self.names), 3

    @property
    def features(self) -> Features:
        return self.layout.features

    @property
    def part_names(self) -> list[str]:
        return [f"{self.names[a]}-{self.names[b]}" for a, b in self.layout.limbs.keypoints]

    def templates(self) -> list[tuple[str, np.ndarray]]:
        """Each part's name and its (rows, columns, 31) HOG weights, with its inner end on top."""
        layout, found = self.layout, []
        for name, tiles, start in zip(self.part_names, layout.tiles, layout.starts, strict=False):
            weights = self.weights[start : start + np.prod(tiles.template) * layout.channels]
            found.append((name, weights.reshape(*tiles.template, -1)[..., :-2][..., :HOG_CHANNELS]))
        return found

    def frames(self, image: Pyramid, limit: int) -> list[tuple[float, View]]:
        """The frames that a search for `limit` instances covers, with their anchors' scores."""
        found = self.anchor.propose(image, self.layout.features, self.scales, limit + SPARE_FRAMES)
        return [one for one in found if one[0] >= found[:limit][-1][0] - FRAME_MARGIN]

    def find(
        self,
        image: Pyramid,
        limit: int,
        min_score: float,
        sure: float = np.inf,
        exact: bool = False,
    ) -> list[Instance]:
        frames = self.frames(image, limit)
        searches = [self._search(image, frame) for _, frame in frames]
        bonus = ANCHOR_WEIGHT * np.array([score for score, _ in frames])
        scores = bonus + [search.scores.max() for search in searches]
        points = np.array([self._keypoints(search.ends[:, 0]) for search in searches])
        cells = np.array([abs(frame.step) for _, frame in frames])
        instances: list[Instance] = []
        for group in distinct(scores, points, cells):
            best = group[0]
            if len(instances) == limit or scores[best] < min_score:
                break
            # Only the frames that stand for an instance are searched again, and all then vote.
            voters = [searches[i] for i in group]
            voters += [self._search(image, look) for look in self._looks(frames[best][1])]
            instances.append(self._vote(voters, float(scores[best]), float(cells[best])))
        return instances

    def _looks(self, frame: View) -> list[View]:
        return [
            View(
                frame.step * 2**octaves * np.exp(1j * np.radians(degrees)),
                self._twins is not None and number % 2 == 0,
                frame.origin + frame.step * (0.38 + 0.62j) * (number - 1),
            )
            for number, (octaves, degrees) in enumerate(LOOKS)
        ]

    @property
    def _twins(self) -> np.ndarray | None:
        """Each part's mirror twin, if every part has one."""
        if self.mirror is None:
            return None
        ends = self.layout.limbs.keypoints
        same = (self.mirror[ends][:, None] == ends).all(axis=2)
        return same.argmax(axis=1) if same.any(axis=1).all() else None

    def _search(self, image: Pyramid, frame: View) -> _Search:
        scene, beliefs = self.layout.scene_in(image, frame), self._workspace.beliefs
        out = beliefs.start(scene.graph, self.weights)
        scene.score_labels(self.weights, out)
        unaries = np.split(out.copy(), np.cumsum(scene.sizes)[:-1])
        beliefs.collect()
        beliefs.distribute()
        parts = []
        for part, tiles in enumerate(self.layout.tiles):
            scores = beliefs.max_marginals(part)
            if self.layout.occlusion:  # a part's twins tie, so the most usual poses go first
                scores[len(tiles.ends) :] += TIE * (self.layout.pose_densities(part) - 1)
            labels = np.argpartition(-scores, VOTERS)[:VOTERS]
            labels = labels[np.lexsort((labels, -scores[labels]))]
            copy, pose = np.divmod(labels, len(tiles.ends))
            ends = frame.to_image(tiles.ends[pose])
            parts.append((scores[labels], ends, copy > 0, unaries[part][labels]))
        order = self._twins if frame.mirrored else slice(None)
        return _Search(*(np.array(column)[order] for column in zip(*parts, strict=True)))

    def _keypoints(self, values: np.ndarray) -> np.ndarray:
        """From a value at both ends of each part to the mean at each keypoint."""
        ends = self.layout.limbs.keypoints.ravel()
        shares = ends == np.arange(len(self.names))[:, None]
        return (shares * values.ravel()).sum(axis=1) / shares.sum(axis=1)

    def _vote(self, searches: list[_Search], score: float, cell: float) -> Instance:
        """Each limb's mean round its best supported pose, which is finer than the lattice."""
        scores, ends, occluded, response = (
            np.concatenate(column, axis=1) for column in zip(*searches, strict=True)
        )
        weights = np.exp((scores - scores.max(axis=1, keepdims=True)) / TEMPERATURE)
        apart = (abs(ends[:, :, None] - ends[:, None]) ** 2).mean(axis=3) / (BANDWIDTH * cell) ** 2
        support = np.exp(-apart / 2) * weights[:, None]
        shares = support[np.arange(len(ends)), support.sum(axis=2).argmax(axis=1)]
        shares /= shares.sum(axis=1, keepdims=True)
        voted = (shares[..., None] * ends).sum(axis=1)
        misses = np.minimum(abs(ends - voted[:, None]) / cell, 6)
        scatter = (weights[..., None] * misses).sum(axis=1) / weights.sum(axis=1, keepdims=True)
        seen, hidden = ((shares * values).sum(axis=1) for values in (response, occluded))
        evidence = np.log(scatter + 0.3), seen.repeat(2), hidden.repeat(2)
        return Instance(
            score,
            self._keypoints(voted),
            cell,
            ~self.layout.limbs.hidden_keypoints(hidden > 0.5, len(self.names)),
            np.column_stack([self._keypoints(values) for values in evidence]),
        )

    def state(self) -> tuple[dict[str, Any], dict[str, np.ndarray]]:
        layout, anchor = self.layout, self.anchor
        described, arrays = features_state(layout.features)
        settings = {
            "features": described,
            "names": self.names,
            "ends": layout.limbs.keypoints.tolist(),
            "parents": layout.limbs.parents.tolist(),
            "sizes": [[tiles.length, tiles.cell] for tiles in layout.tiles],
            "occlusion": layout.occlusion,
            "anchor": [anchor.bias, anchor.cell, anchor.any_heading],
            "mirror": None if self.mirror is None else self.mirror.tolist(),
            "scales": list(self.scales),
        }
        for part, tiles in enumerate(layout.tiles):
            arrays[f"tiles{part}"] = as_pairs(np.array([tiles.centres, tiles.axes]))
            arrays[f"density{part}"] = layout.densities[part]
        for part, rule in enumerate(layout.rules, 1):
            arrays |= {f"ellipse{part}": rule.ellipse, f"turns{part}": rule.turns}
        arrays |= {"weights": self.weights, "mean": layout.mean, "anchor": anchor.template}
        return settings, arrays

    @classmethod
    def from_state(
        cls, settings: dict[str, Any], arrays: dict[str, np.ndarray], features: Features | None
    ) -> Self:
        def array(name: str, *shape: int) -> np.ndarray:
            found = numbers(arrays[name], f"the array {name}", (len(shape),))
            if not found.size or any(
                n not in (-1, m) for n, m in zip(shape, found.shape, strict=True)
            ):
                raise InputError(f"the array {name} does not fit the parts")
            return found

        names = tuple(map(str, settings["names"]))
        keypoints, parts = np.arange(len(names)), range(len(settings["sizes"]))
        limbs = Limbs(
            keypoints[np.array(settings["ends"])].reshape(len(parts), 2),
            np.array(settings["parents"], int).reshape(len(parts)),
        )
        if np.setdiff1d(keypoints, limbs.keypoints).size or not all(
            0 <= parent < part for parent, part in limbs.edges
        ):
            raise InputError("the parts do not form a tree over the keypoints")
        tiles = []
        for part, (length, cell) in enumerate(settings["sizes"]):
            centres, axes = as_complex(array(f"tiles{part}", 2, -1, 2).astype(float))
            real(float(abs(axes).min()), "a limb's length", 1e-3)
            real(len(axes), "the number of a part's tiles", 1, 256)
            sizes = real(length, "a limb's length", 1, 100), real(cell, "a limb's cell", *CELL)
            tiles.append(Tiles(*sizes, centres, axes))
        layout = Layout(
            limbs,
            tiles,
            [as_float32(array(f"density{part}", *tiles[part].shape)) for part in parts],
            [
                Rule(array(f"ellipse{part}", 3, 2), array(f"turns{part}", TURN_BINS) > 0)
                for part in parts[1:]
            ],
            features_from_state(settings["features"], arrays, features),
            as_float32(array("mean", -1)),
            bool(settings["occlusion"]),
        )
        bias, cell, any_heading = settings["anchor"]
        side, mirror = 2 * BORDER + 1, settings["mirror"]
        anchor = Anchor(
            as_float32(array("anchor", side, side, layout.channels - 1)),
            real(bias, "the anchor's bias", -1e30),
            real(cell, "the anchor's cell", 0.1, 1e3),
            bool(any_heading),
        )
        return cls(
            layout,
            anchor,
            as_float32(array("weights", layout.starts[-1] + len(parts))),
            names,
            None if mirror is None else keypoints[mirror].reshape(len(names)),
            Scales(*(real(value, "a scale", 1e-3, 1e6) for value in settings["scales"])),
        )
