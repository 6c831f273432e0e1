"""Dual decomposition against ISVM-1 and ISVM-2, on the problems that `partsmodel train` builds.

By default it uses the paper's sizes, 100 signer frames and 196 Buffy frames, from PARTSMODEL_DATA.
--quick uses a few rendered signers and needs no data. Only the learner is timed. Each run has a
process of its own, so that its memory can be measured (which needs a Unix).
"""

import argparse
import multiprocessing
import os
import resource
import sys
import warnings
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from matplotlib.figure import Figure
from sklearn.base import clone

from partsmodel import PoseEstimator, Poses, evaluate, load_poses
from partsmodel.datasets import render_signers
from partsmodel.learning import ISVM1, ISVM2, Candidates, DualDecomposition, RankingProblem
from partsmodel.pose.calibration import Calibration
from partsmodel.pose.predictor import Predictor

FRAMES = {"signers": 100, "buffy": 196}
DUAL = "dual decomposition"
LEARNERS = {
    DUAL: DualDecomposition(),
    "ISVM-2, frequent updates": ISVM2(batch_size=DualDecomposition().batch_size),
    "ISVM-2": ISVM2(),
    "ISVM-1": ISVM1(),
    "dual decomposition, subgradient master": DualDecomposition(master="subgradient"),
}
# These may never reach 1%, so they get twice the time of dual decomposition, as in the paper.
LIMITED = ("ISVM-1", "dual decomposition, subgradient master")


@dataclass
class Run:
    learner: object
    megabytes: float  # peak memory beyond the problem's own
    early: tuple | None  # the best weights and bias when `deadline` passed


def fit(learner, problem, deadline=np.inf):
    """Fit a copy of the learner in a forked process."""

    def work(pipe):
        before, early = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss, []

        def watch(status):
            if not early and learner.history_ and learner.history_[-1].time >= deadline:
                early.append((getattr(learner, "coef_", None), getattr(learner, "intercept_", 0)))

        learner.fit(problem, watch)
        peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss - before
        unit = 2**20 if sys.platform == "darwin" else 2**10
        pipe.send(Run(learner, peak / unit, early[0] if early else None))

    ours, theirs = multiprocessing.Pipe()
    process = multiprocessing.get_context("fork").Process(target=work, args=(theirs,))
    process.start()
    theirs.close()
    run = ours.recv()
    process.join()
    return run


def seconds_to(gap, learner):
    return next((record.time for record in learner.history_ if record.gap <= gap), None)


def compare(title, train, test, model, copies, names, axes):
    training = PoseEstimator(model, copies=copies).prepare(train)[1]
    problem = training.problem()
    C = training.default_C(problem)

    def accuracy(coef, intercept):
        trained = training.model(coef, intercept)
        blank = Calibration(0, np.zeros(trained.shape[1] + 1), np.zeros(trained.shape[0]))
        predictor = Predictor(train.skeleton, 1, trained, blank, {}, {})
        return f"{100 * evaluate(test, predictor.predict(test, 3, -np.inf)).pcp:.1f}"

    print(f"\n{title}: {len(problem.examples)} scenes, {len(problem.terms)} terms, C = {C:.2g}\n")
    print("| learner | sweeps | gap | to 10% | to 1% | ratio | memory | PCP | PCP in 2x the time |")
    print("| --- " * 9 + "|")
    reference = np.inf
    for name in names:
        learner = clone(LEARNERS[name]).set_params(C=C, tol=0.01)
        if name in LIMITED:
            learner.set_params(time_limit=2 * reference)
        run = fit(learner, problem, 2 * reference)
        done = run.learner
        reference = done.fit_time_ if name == DUAL else reference
        # A learner with frequent updates measures its gap only when it expects to stop.
        coarse = done
        if getattr(done, "batch_size", None) and name not in LIMITED:
            coarse = fit(clone(learner).set_params(tol=0.1), problem).learner
        times = [seconds_to(0.1, coarse), seconds_to(0.01, done)]
        final = accuracy(done.coef_, done.intercept_)
        early = accuracy(*run.early) if name == "ISVM-2" and run.early else final
        cells = [name, done.n_sweeps_, f"{done.gap_:.1%}"]
        cells += ["-" if time is None else f"{time:.1f} s" for time in times]
        cells += [f"{times[1] / reference:.1f}" if times[1] else "-", f"{run.megabytes:.0f} MB"]
        cells += [final, early if name in ("ISVM-1", "ISVM-2") else ""]
        print("|", " | ".join(map(str, cells)), "|", flush=True)
        known = {(r.time, r.gap) for one in (coarse, done) for r in one.history_ if r.gap < 1}
        axes.loglog(*np.reshape(sorted(known), (-1, 2)).T, ".-", label=name)
    axes.axhline(0.01, color="grey", linewidth=0.5)
    axes.set(title=title, xlabel="seconds", ylabel="certified relative gap")


def planted(labels, parts, images, length=32, partners=10):
    """A chain of Potts terms, with a true label whose features lean one way."""
    rng = np.random.default_rng(0)
    direction = rng.normal(size=(parts, length)) * 3 / np.sqrt(length)
    examples = []
    for _ in range(images):
        features = rng.standard_normal((parts, labels, length), np.float32)
        features[:, 0] += direction
        edges = {
            (part - 1, part): np.vstack([[0, 0], rng.integers(labels, size=(partners * labels, 2))])
            for part in range(1, parts)
        }
        losses = [np.minimum(np.arange(labels), 1) / parts] * parts
        examples.append((Candidates(features, edges), np.zeros(parts, int), losses))
    return RankingProblem(examples)


def growth(base):
    """Seconds and sweeps to a 1% gap, as each size in turn is quartered and quadrupled."""
    names = list(LEARNERS)[:3]
    print(f"\nGrowth, on listed candidates\n\n| labels | parts | images | {' | '.join(names)} |")
    print("| --- " * 6 + "|")
    changes = [{}] + [{size: int(base[size] * f)} for size in base for f in (1 / 4, 4)]
    for sizes in (base | change for change in changes):
        problem, C = planted(**sizes), 1 / sizes["images"]
        runs = [clone(LEARNERS[name]).set_params(C=C, tol=0.01).fit(problem) for name in names]
        cells = [*sizes.values(), *(f"{run.fit_time_:.2f} s ({run.n_sweeps_})" for run in runs)]
        print("|", " | ".join(map(str, cells)), "|", flush=True)


def spread(poses: Poses, count):
    total = len(poses.images)
    return poses.subset(np.linspace(0, total - 1, min(count, total)).astype(int))


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--quick", action="store_true")
    parser.add_argument("--sets", nargs="+", default=list(FRAMES), choices=FRAMES)
    parser.add_argument("--models", nargs="+", default=["mixture", "limbs"])
    parser.add_argument("--copies", type=int, default=2, help="of each frame; 0 as `train` does")
    parser.add_argument("--learners", type=int, default=len(LEARNERS), help="only the first few")
    parser.add_argument("--test-frames", type=int, default=100)
    parser.add_argument("--no-growth", action="store_true")
    parser.add_argument("--plot", type=Path, default=Path("learners.png"))
    arguments = parser.parse_args()
    warnings.simplefilter("ignore")

    if arguments.quick:
        data = {"rendered signers": (render_signers(24), render_signers(8, seed=1))}
    else:
        folder, data = Path(os.environ["PARTSMODEL_DATA"]), {}
        for name in arguments.sets:
            train, test = (load_poses(folder / name / f"{part}.json") for part in ("train", "test"))
            data[name] = spread(train, FRAMES[name]), spread(test, arguments.test_frames)
    figure = Figure((5 * len(arguments.models), 3.5 * len(data) + 0.5), layout="constrained")
    grid = figure.subplots(len(data), len(arguments.models), squeeze=False)
    names = list(LEARNERS)[: arguments.learners]
    for row, (name, splits) in zip(grid, data.items(), strict=True):
        for axes, model in zip(row, arguments.models, strict=True):
            compare(f"{name}, {model}", *splits, model, arguments.copies or None, names, axes)
    figure.legend(*grid[0, 0].get_legend_handles_labels(), loc="outside lower center", ncols=3)
    figure.savefig(arguments.plot, dpi=100)
    if not arguments.no_growth:
        growth({"labels": 100 if arguments.quick else 1000, "parts": 8, "images": 100})


if __name__ == "__main__":
    main()
