"""The limbs model's learning problem: the paper's detection objective.

Each instance is seen in several frames, which miss its anchor about as the first stage would. In
each, the true pose is a positive and all other poses are negatives. A frame holds only poses round
its own instance, so bystanders who have no labels are not taught as wrong answers.
"""

from collections.abc import Collection
from dataclasses import replace
from functools import cached_property

import numpy as np

from partsmodel.datasets.images import load_image
from partsmodel.errors import InputError
from partsmodel.features.maps import Features, HogSkin
from partsmodel.features.pyramid import Pyramid
from partsmodel.features.skin import SkinModel
from partsmodel.learning.problems import Hinge, Negative, Positive, Problem, other_poses
from partsmodel.pose.limbs import LimbsModel
from partsmodel.pose.limbs_anchor import BORDER, Anchor, learn_anchor, steady_centre
from partsmodel.pose.limbs_candidates import MAX_TILES, SNAP, choose_tiles, learn_rule
from partsmodel.pose.limbs_parts import derive_limbs, occluded_parts
from partsmodel.pose.limbs_scene import Layout, Plan
from partsmodel.pose.training_set import TrainingSet
from partsmodel.pose.views import View

FRAMES = 600  # that the default number of copies aims at
COPIES = (1, 8)
TRIAL_FRAMES = 200
ALL_TILES = 400  # shared by the parts of a large skeleton
STRIDE = 4  # pixels a cell, for the built-in features
SHIFT, RESIZE, TURN = 0.7, 0.08, 0.06  # deviations of a frame: cells, log scale and radians
SAMPLES = 6000  # poses that the tiles are chosen to cover
DENSITY_SAMPLES = 1000
WOBBLE = 0.6  # cells by which a sample's keypoints move, to stand for poses not annotated
ANCHOR_IMAGES, SCENERY, SCENERY_SIDE = 1000, 150, 24
REACH_IMAGES = 40
NEAR = (0.35, 2.0)  # a pose is not wrong within this share of the limb's length, or these cells
TOTAL_C = 50.0  # C times the number of positives
INGREDIENTS = ("skin", "occlusion", "potts", "density")


class LimbsTraining:
    """`without` names `INGREDIENTS` to leave out, for an ablation."""

    tol_share = 0.2  # the optimum may be only a few percent below the objective at w = 0

    def __init__(
        self,
        subjects: TrainingSet,
        copies: int | None,
        seed: int | None,
        without: Collection[str] = (),
    ) -> None:
        if unknown := set(without) - set(INGREDIENTS):
            raise InputError(f"the limbs model has no {', '.join(sorted(unknown))} to leave out")
        self.subjects, anatomy = subjects, subjects.anatomy
        n = len(anatomy.rows)
        copies = copies or int(np.clip(round(FRAMES / n), *COPIES))
        self.skipped = np.empty(0, int)
        self.limbs = derive_limbs(anatomy)
        self.features = _features(subjects, "skin" not in without)
        random = np.random.default_rng(seed)

        self._steps = anatomy.cells.astype(complex)
        if anatomy.any_heading:  # turn each frame to fit the Procrustes mean shape
            centred = anatomy.shapes - anatomy.shapes.mean(axis=1, keepdims=True)
            turns = np.linalg.svd(centred, full_matrices=False).U[:, 0]
            self._steps *= np.exp(1j * (np.angle(turns) - np.angle(turns.sum())))
        weights, cell = steady_centre(anatomy.points / self._steps[:, None])
        self._origins = anatomy.points @ weights
        self.anchor, mean = self._learn_anchor(cell, random)

        self._frames = [
            [self._frame(instance, instance + copy, random) for copy in range(copies)]
            for instance in range(n)
        ]
        self.layout = self._lay_out(mean, without, random)
        self.layout.potts  # noqa: B018 - built once, before the threads want it
        self.instances = np.arange(n).repeat(copies)
        self._trial_order = random.permutation(len(self.instances))
        planned = [one for some in subjects.map("views", self._plans, range(n)) for one in some]
        plans, terms = zip(*planned, strict=True)
        wanted = list(zip(subjects.image_index[self.instances].tolist(), plans, strict=True))
        scenes = subjects.build("features", self.layout, subjects.data.images, wanted)
        self.examples = [
            [(scene, term) for term in some] for scene, some in zip(scenes, terms, strict=True)
        ]
        numbers = range(min(len(subjects.backgrounds), n * copies))
        wanted = list(enumerate(subjects.map("backgrounds", self._background, numbers)))
        self.backgrounds = list(
            subjects.build("backgrounds", self.layout, subjects.backgrounds, wanted)
        )

    def _frame(self, instance: int, number: int, random: np.random.Generator) -> View:
        anatomy = self.subjects.anatomy
        resize, turn, x, y = random.normal(size=4).clip(-2, 2)
        turn *= TURN * (2 if anatomy.any_heading else 1)
        step = self._steps[instance] * np.exp(RESIZE * resize + 1j * turn)
        origin = self._origins[instance] + step * SHIFT * (x + 1j * y)
        return View(step, anatomy.mirror is not None and number % 2 == 1, origin)

    def _order(self, frame: View) -> np.ndarray | slice:
        """The keypoint that plays each one's role in a frame."""
        mirror = self.subjects.anatomy.mirror
        return mirror if frame.mirrored and mirror is not None else slice(None)

    def _places(self, instance: int, frame: View) -> np.ndarray:
        return frame.to_places(self.subjects.anatomy.points[instance, self._order(frame)])

    def _learn_anchor(self, cell: float, random: np.random.Generator) -> tuple[Anchor, np.ndarray]:
        """The first stage, and the features' mean."""
        subjects, n = self.subjects, len(self._steps)
        some = np.arange(0, n, n // ANCHOR_IMAGES + 1)
        every = len(some) // SCENERY + 1
        draws = random.random((n, 3))
        sides = (False,) if subjects.anatomy.mirror is None else (False, True)

        def look(instance: int, image: Pyramid) -> tuple[np.ndarray, np.ndarray | None]:
            step, (x, y, zoom) = self._steps[instance] * cell, draws[instance]
            views = [View(step, mirrored, self._origins[instance]) for mirrored in sides]
            subject = np.mean([v.features(image, self.features, BORDER) for v in views], axis=0)
            if np.searchsorted(some, instance) % every:
                return subject, None
            centre = (0.25 + x / 2) * image.width + 1j * (0.25 + y / 2) * image.height
            view = View(step * 2 ** (zoom - 1.25), False, centre)
            return subject, view.features(image, self.features, SCENERY_SIDE // 2)

        patches, maps = zip(*subjects.each_instance("anchor", look, some), strict=True)
        scenery = np.array([one for one in maps if one is not None])
        anchor = learn_anchor(np.mean(patches, axis=0), scenery, cell, subjects.anatomy.any_heading)
        inside = scenery[scenery[..., -1] == 0][:, :-1]
        return anchor, (inside.sum(axis=0, dtype=float) / max(len(inside), 1)).astype(np.float32)

    def _lay_out(
        self, mean: np.ndarray, without: Collection[str], random: np.random.Generator
    ) -> Layout:
        limbs, n = self.limbs, len(self._steps)
        truths = np.array([self._places(i, f) for i in range(n) for f in self._frames[i]])
        drawn = enumerate(random.integers(n, size=SAMPLES))
        samples = np.array([self._places(i, self._frame(i, k, random)) for k, i in drawn])
        wobbled = samples + WOBBLE * (random.normal(size=(*samples.shape, 2)) @ [1, 1j])
        limit = int(np.clip(ALL_TILES // len(limbs.parents), 4, MAX_TILES))
        tiles = [choose_tiles(wobbled[:, ends], truths[:, ends], limit) for ends in limbs.keypoints]
        densities, snapped = [], []
        for part, ends in zip(tiles, limbs.keypoints, strict=True):
            poses = samples[:DENSITY_SAMPLES, ends]
            flat = np.full(part.shape, 0.5, np.float32)
            densities.append(flat if "density" in without else part.log_density(poses))
            snapped.append(part.ends[[part.nearest(pose) for pose in poses]])
        rules = [learn_rule(snapped[a], snapped[b], limbs.joint(b)) for a, b in limbs.edges]
        if "potts" in without:
            rules = [rule._replace(turns=np.zeros_like(rule.turns)) for rule in rules]
        occlusion = "occlusion" not in without
        return Layout(limbs, tiles, densities, rules, self.features, mean, occlusion)

    def _plans(self, instance: int) -> list[tuple[Plan, list[Hinge]]]:
        """For each frame, the positive and a negative for each labelled part."""
        subjects, layout, examples = self.subjects, self.layout, []
        row = subjects.anatomy.rows[instance]
        size = subjects.image_sizes[subjects.image_index[instance]]
        for frame in self._frames[instance]:
            order, places = self._order(frame), self._places(instance, frame)
            known = subjects.data.labelled[row, order][self.limbs.keypoints].all(axis=1)
            visible, cell = subjects.data.visible[row, order], abs(frame.step)
            occluded = occluded_parts(self.limbs, frame.to_image(places), visible, cell, size)
            truth, masked, excluded = [], [], []
            for part, tiles in enumerate(layout.tiles):
                ends = places[self.limbs.keypoints[part]]
                pose, errors = tiles.nearest(ends), tiles.errors(ends)
                # A limb that is unlabelled or out of reach is hidden, and is wrong nowhere.
                known[part] &= errors[pose] <= 2 * SNAP * tiles.cell
                hidden = layout.occlusion and (occluded[part] or not known[part])
                truth.append(pose + hidden * len(errors))
                near = errors <= max(NEAR[0] * abs(ends[1] - ends[0]), NEAR[1], errors[pose])
                taken = subjects.taken_by_others(instance, frame.to_image(tiles.ends.mean(axis=1)))
                masked.append(np.array([pose]))
                neither = (near | taken | ~known[part]) & (np.arange(len(errors)) != pose)
                excluded.append(np.tile(neither, layout.copies))
            negatives = [n for n in other_poses(masked) if known[n.part] or not known.any()]
            # The positive counts once for each negative, so that the two classes weigh the same.
            terms: list[Hinge] = [
                *[Positive(np.array(truth, np.intc))] * len(negatives),
                *negatives,
            ]
            examples.append((Plan(frame, np.packbits(np.concatenate(excluded))), terms))
        return examples

    def _background(self, number: int) -> Plan:
        """The frame that the first stage likes best, in an image without the subject."""
        image = Pyramid(load_image(self.subjects.backgrounds[number]))
        _, frame = self.anchor.propose(image, self.features, self.subjects.scales, 1)[0]
        return Plan(frame)

    @cached_property
    def reached(self) -> float:
        """The share of annotated limbs that have a putative pose with both ends within half their
        length, in the frames that prediction would search. From a sample of the training images."""
        subjects, model = self.subjects, self.model(np.empty(0), 0)
        n, crowd = len(self._steps), np.bincount(subjects.image_index)

        def reach(instance: int, image: Pyramid) -> np.ndarray:
            frames = model.frames(image, int(crowd[subjects.image_index[instance]]))
            labelled = subjects.data.labelled[subjects.anatomy.rows[instance]]
            points = np.where(labelled, subjects.anatomy.points[instance], np.nan)
            return self.layout.reaches([frame for _, frame in frames], points)

        some = np.arange(0, n, n // REACH_IMAGES + 1)
        found = np.concatenate(subjects.each_instance("reach", reach, some))
        return float(np.nansum(found) / max(np.isfinite(found).sum(), 1))

    def problem(self, instances: np.ndarray | None = None) -> Problem:
        chosen = np.arange(len(self.examples))
        if instances is not None:
            order = self._trial_order
            chosen = np.sort(order[np.isin(self.instances[order], instances)][:TRIAL_FRAMES])
        terms = [term for number in chosen for term in self.examples[number]]
        negatives = self.backgrounds[:: len(self.examples) // len(chosen)]
        return Problem(terms + [(scene, Negative()) for scene in negatives])

    def default_C(self, problem: Problem) -> float:
        return TOTAL_C / len(problem.positive)

    def model(self, coef: np.ndarray, intercept: float) -> LimbsModel:
        subjects = self.subjects
        return LimbsModel(
            self.layout,
            self.anchor,
            np.append(coef / (np.linalg.norm(coef) or 1), 0).astype(np.float32),
            tuple(subjects.data.skeleton.names),
            subjects.anatomy.mirror,
            subjects.scales,
        )


def _features(subjects: TrainingSet, skin: bool) -> Features:
    features = subjects.features
    if not isinstance(features, HogSkin) or subjects.own_features is not None:
        return features
    blind = SkinModel(np.zeros_like(features.skin.colour), np.zeros_like(features.skin.grey))
    return replace(features, stride=STRIDE, skin=features.skin if skin else blind)
