"""Dual decomposition against ISVM-1 and ISVM-2, on the problems that `partsmodel train` builds.

By default it uses the paper's sizes, 100 signer frames and 196 Buffy frames, from PARTSMODEL_DATA.
--quick uses a few rendered signers and needs no data. It prints Markdown tables and draws a plot.
Only the learner is timed. Each run has a process of its own, so that its memory can be measured
(which needs a Unix).
"""

import argparse
import multiprocessing
import os
import resource
import sys
import time
import warnings
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from matplotlib.figure import Figure
from matplotlib.ticker import LogLocator
from sklearn.base import clone

from partsmodel import PoseEstimator, Poses, evaluate, load_poses
from partsmodel.datasets import render_signers
from partsmodel.learning import ISVM1, ISVM2, Candidates, DualDecomposition, RankingProblem
from partsmodel.learning.base import Learner
from partsmodel.pose.calibration import Calibration
from partsmodel.pose.predictor import Predictor

FRAMES = {"signers": 100, "buffy": 196}
COPIES = {"mixture": 2, "limbs": 1}  # of each frame: the fewest that `train` ever makes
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
NOTES = """
Times are to a certified gap. The ratio and "twice the time" refer to dual decomposition's time to
1%. ISVM-1 and the subgradient master get only twice that. "w = 0" means that no weights had yet
beaten zero weights on the objective."""
COLUMNS = [
    *("learner", "sweeps", "last gap", "to 10%", "to 1%", "ratio at 1%"),
    *("peak MB (the learner's)", "PCP", "PCP in twice the time"),
]


@dataclass
class Run:
    learner: Learner
    megabytes: tuple[float, float]  # the process's peak, and how far the learner raised it
    gaps: list[tuple[float, float]]  # seconds, and the gap after each sweep: certified or estimated


def fit(learner, problem, **settings):
    """Fit a copy of the learner in a forked process."""
    learner = clone(learner).set_params(**settings)

    def peak():
        unit = 2**20 if sys.platform == "darwin" else 2**10
        return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / unit

    def work(pipe):
        before, start, gaps = peak(), time.perf_counter(), {}
        learner.fit(
            problem, lambda now: gaps.setdefault(now.sweep, (time.perf_counter() - start, now.gap))
        )
        # A sweep that the time limit cut short gives no estimate.
        curve = [point for point in gaps.values() if point[0] < (learner.time_limit or np.inf)]
        curve = [*curve[1:], (learner.fit_time_, learner.gap_)]
        pipe.send(Run(learner, (peak(), peak() - before), curve))

    ours, theirs = multiprocessing.Pipe()
    process = multiprocessing.get_context("fork").Process(target=work, args=(theirs,))
    process.start()
    theirs.close()
    run = ours.recv()
    process.join()
    return run


def seconds_to(gap, learner, unit=1, name="s"):
    """When the learner certified this gap; failing that, how long it tried."""
    for record in learner.history_:
        if record.gap <= gap:
            return f"{record.time / unit:.1f} {name}"
    if learner.stop_reason_ == "time_limit":
        return f"more than {np.floor(10 * learner.time_limit / unit) / 10:.1f} {name}"
    return f"never ({learner.stop_reason_})"


def row(*cells):
    print("|", " | ".join(map(str, cells)), "|", flush=True)


def heading(title, columns):
    print(f"\n{title}\n")
    row(*columns)
    row(*["---"] * len(columns))


def compare(title, train, test, model, arguments, axes):
    estimator = PoseEstimator(model, copies=arguments.copies or COPIES[model])
    training = estimator.prepare(train)[1]
    problem = training.problem()
    C = training.default_C(problem)

    def accuracy(learner):
        if not learner.coef_.any():
            return "w = 0"
        if not arguments.test_frames:
            return ""
        trained = training.model(learner.coef_, learner.intercept_)
        blank = Calibration(0, np.zeros(trained.shape[1] + 1), np.zeros(trained.shape[0]))
        predictor = Predictor(train.skeleton, 1, trained, blank, {}, {})
        return f"{100 * evaluate(test, predictor.predict(test, 3, -np.inf)).pcp:.1f}"

    sizes = problem.examples[0].scene.sizes
    heading(
        f"**{title}**: {len(train.images)} frames, {len(problem.examples)} scenes, "
        f"{len(sizes)} parts of about {np.mean(sizes):,.0f} labels, C = {C:.2g}.",
        COLUMNS,
    )
    reference = None  # dual decomposition's seconds
    for name in list(LEARNERS)[: arguments.learners]:
        limit = reference and reference * (2 if name in LIMITED else arguments.limit)
        learner = clone(LEARNERS[name]).set_params(C=C, n_jobs=arguments.jobs, time_limit=limit)
        run = fit(learner, problem, tol=0.01)
        done = coarse = run.learner
        reference = reference or done.fit_time_
        # A learner with frequent updates certifies its gap only when it expects to stop.
        if getattr(done, "batch_size", None) and name not in LIMITED:
            coarse = fit(learner, problem, tol=0.1).learner
        final = early = accuracy(done)
        if name.startswith("ISVM-2") and done.fit_time_ > 2 * reference:
            early = accuracy(fit(learner, problem, tol=0.01, time_limit=2 * reference).learner)
        row(
            *(name, done.n_sweeps_, f"{done.gap_:.1%}"),
            *(seconds_to(0.1, coarse), seconds_to(0.01, done)),
            seconds_to(0.01, done, reference, "x"),
            "{:.0f} ({:.0f})".format(*run.megabytes),
            *(final, early if name.startswith("ISVM") else ""),
        )
        (line,) = axes.loglog(*np.transpose(run.gaps), label=name)
        axes.plot(*run.gaps[-1], "o", color=line.get_color())
    axes.axhline(0.01, color="grey", linewidth=0.5)
    axes.set(title=title, xlabel="seconds", ylabel="relative gap")
    axes.xaxis.set(major_locator=LogLocator(subs=(1, 2, 5)), major_formatter="{x:g}")
    axes.xaxis.set_minor_formatter("")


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


def growth(base, jobs):
    """Each size in turn is quartered and quadrupled."""
    names = list(LEARNERS)[:3]
    title = "**Growth**: seconds (and sweeps) to 1%, on synthetic chains of Potts terms."
    heading(title, [*base, *names])
    changes = [{}] + [{size: int(base[size] * f)} for size in base for f in (1 / 4, 4)]
    for sizes in (base | change for change in changes):
        problem = planted(**sizes)
        settings = {"C": 1 / sizes["images"], "tol": 0.01, "time_limit": 15, "n_jobs": jobs}
        runs = [clone(LEARNERS[name]).set_params(**settings).fit(problem) for name in names]
        cells = [
            f"{'' if run.converged_ else 'more than '}{run.fit_time_:.2f} ({run.n_sweeps_})"
            for run in runs
        ]
        row(*sizes.values(), *cells)


def spread(poses: Poses, count):
    total = len(poses.images)
    return poses.subset(np.linspace(0, total - 1, min(count, total)).astype(int))


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--quick", action="store_true")
    parser.add_argument("--sets", nargs="+", default=list(FRAMES), choices=FRAMES)
    parser.add_argument("--models", nargs="+", default=list(COPIES), choices=COPIES)
    parser.add_argument("--copies", type=int, help=f"of each frame; by default {COPIES}")
    parser.add_argument("--jobs", type=int, help="threads; by default all cores")
    parser.add_argument(
        "--limit", type=float, default=15, help="ISVM-2's time, in runs of dual decomposition"
    )
    parser.add_argument("--learners", type=int, default=len(LEARNERS), help="only the first few")
    parser.add_argument("--test-frames", type=int, default=100, help="0 skips accuracy")
    parser.add_argument("--no-growth", action="store_true")
    parser.add_argument("--plot", type=Path, default=Path("learners.png"))
    arguments = parser.parse_args()
    warnings.simplefilter("ignore")

    if arguments.quick:
        splits = render_signers(16, size=(120, 144)), render_signers(4, size=(120, 144), seed=1)
        data = {"rendered signers": splits}
    else:
        folder, data = Path(os.environ["PARTSMODEL_DATA"]), {}
        for name in arguments.sets:
            train, test = (load_poses(folder / name / f"{part}.json") for part in ("train", "test"))
            data[name] = spread(train, FRAMES[name]), spread(test, arguments.test_frames or 1)
    figure = Figure((5 * len(arguments.models), 3.5 * len(data) + 0.5), layout="constrained")
    grid = figure.subplots(len(data), len(arguments.models), squeeze=False)
    for line, (name, splits) in zip(grid, data.items(), strict=True):
        for axes, model in zip(line, arguments.models, strict=True):
            compare(f"{name}, {model}", *splits, model, arguments, axes)
    print(NOTES)
    figure.suptitle("Dots are certified gaps; with frequent updates, lines are estimates", size=10)
    figure.legend(*grid[0, 0].get_legend_handles_labels(), loc="outside lower center", ncols=3)
    figure.savefig(arguments.plot, dpi=100)
    if not arguments.no_growth:
        base = (40, 4, 40) if arguments.quick else (1000, 8, 100)
        growth(dict(zip(("labels", "parts", "images"), base, strict=True)), arguments.jobs)


if __name__ == "__main__":
    main()
