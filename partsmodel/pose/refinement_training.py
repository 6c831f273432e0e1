"""Ridge regression from a patch near a keypoint to the way back to it."""

from functools import partial

import numpy as np
from scipy.linalg import solve

from partsmodel._threads import one_blas_thread
from partsmodel.features.pyramid import Pyramid
from partsmodel.pose.refinement import LENGTH, ZOOMS, Refiner, describe, patch_turns
from partsmodel.pose.training_set import TrainingSet
from partsmodel.pose.views import as_pairs

SAMPLES = 2500  # displaced patches a keypoint and stage, as far as COPIES allows
COPIES = 40  # of one instance
DISPLACEMENT = 0.7  # standard deviation on each axis, in fine cells
RIDGE = 0.02  # a sample
TRUSTED = 0.5  # a fit that explains less of the moves' variance mostly adds noise, and is damped
MOST_INSTANCES = SAMPLES // 2


def train_refiner(subjects: TrainingSet, copies: int | None, entropy: int) -> Refiner:
    anatomy = subjects.anatomy
    n, k = anatomy.points.shape
    shapes = anatomy.shapes[:MOST_INSTANCES]
    distances = np.median(abs(shapes[:, :, None] - shapes[:, None]), axis=0)
    # The guide is the keypoint nearest to eight cells away: near ones give a shaky direction.
    guides = (abs(distances - 8) + 1e9 * np.eye(k)).argmin(axis=1) if anatomy.any_heading else None
    chosen = np.arange(0, n, n // (MOST_INSTANCES + 1) + 1)
    count = min(SAMPLES // len(chosen), 4 * copies if copies else COPIES)

    def samples(instance: int, image: Pyramid) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        random = np.random.default_rng([entropy, instance])
        visible = subjects.data.visible[anatomy.rows[instance]]
        sides = [np.arange(k)] + [anatomy.mirror] * (anatomy.mirror is not None)
        patches, moves, usable = [], [], []
        for mirrored, order in enumerate(sides):
            points, shape = anatomy.points[instance, order], (len(ZOOMS), count // len(sides), k)
            jitter = random.normal(size=(4, *shape))
            steps = patch_turns(points, guides) * (-1 if mirrored and guides is not None else 1)
            steps = steps * anatomy.cells[instance] * np.exp(0.07 * jitter[0] + 0.12j * jitter[1])
            steps *= np.array(ZOOMS)[:, None, None]
            move = DISPLACEMENT * (jitter[2] + 1j * jitter[3])
            centres = points - steps * (-move.conj() if mirrored else move)
            stages = [
                describe(image, c.ravel(), s.ravel(), bool(mirrored))
                for c, s in zip(centres, steps, strict=True)
            ]
            patches.append(np.reshape(stages, (*shape, LENGTH)))
            moves.append(move)
            usable.append(np.broadcast_to(visible[order], shape))
        return subjects.scenes.store.keep(np.hstack(patches)), np.hstack(moves), np.hstack(usable)

    def regress(drawn: list[tuple], task: tuple[int, int]) -> np.ndarray:
        x, y, usable = (
            np.concatenate([d[i][task[0], :, task[1]] for d in drawn]) for i in range(3)
        )
        x, y = x[usable], as_pairs(y[usable]).astype(np.float32)
        gram = x.T @ x + np.eye(LENGTH, dtype=np.float32) * (RIDGE * len(x) + 10)
        moments = x.T @ y
        weights = solve(gram, moments, assume_a="pos")
        explained = (weights * moments).sum() / max((y * y).sum(), 1e-9)
        return weights * min(explained / TRUSTED, 1) ** 2

    def learn() -> np.ndarray:
        drawn, tasks = (
            subjects.each_instance("refinement", samples, chosen),
            np.ndindex(len(ZOOMS), k),
        )
        with one_blas_thread():
            weights = list(subjects.map("refinement", partial(regress, drawn), list(tasks)))
        return np.reshape(weights, (len(ZOOMS), k, LENGTH, 2))

    return Refiner(subjects.checkpoint.result("refiner", learn), guides)
