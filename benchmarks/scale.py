"""Training and prediction at scale, as Markdown. The exit status is 1 if a check fails.

    PARTSMODEL_DATA=DIR python benchmarks/scale.py [CHECK...] [--quick] [--model limbs]

The checks are training, video, resume, cluster and costs; all run if none is named. `--quick` uses
a few rendered images in place of Buffy's frames. Linux or macOS, with the `dask` extra.

Commands run on one thread. Times are CPU seconds, user and system, of a command and its children:
other work on the machine disturbs them less than the clock, but they omit waiting for the disk.
"""

import argparse
import json
import multiprocessing
import os
import signal
import socket
import subprocess
import sys
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor
from contextlib import ExitStack, chdir, contextmanager
from dataclasses import dataclass, replace
from functools import cache
from pathlib import Path
from threading import Thread

import numpy as np
import psutil

from partsmodel import load_poses
from partsmodel.datasets import VideoWriter, render_signers, save_annotations

parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
parser.add_argument("checks", nargs="*", metavar="CHECK")
parser.add_argument("--quick", action="store_true")
parser.add_argument("--model", choices=["mixture", "limbs"], default="mixture")
OPTIONS = parser.parse_args()
IMAGES, FRAMES, BUDGET = (16, 60, 330) if OPTIONS.quick else (500, 2000, 1200)  # the budget in MB
COPIES = 2 if OPTIONS.model == "mixture" else 1  # the default at 5,000 images
FRAME_SIZE = (96, 120)
SLACK = 1.15  # by which the time an image may differ between two runs, and count as no more
failures = []


@dataclass
class Run:
    status: int
    seconds: float  # of CPU
    megabytes: float  # the peak resident size
    log: str


def partsmodel(line, cue=None, action=None):
    """Run a command. `action(process)` is called once, when `cue()` first holds."""
    with tempfile.TemporaryFile("w+") as log:
        process = subprocess.Popen(
            [sys.executable, "-m", "partsmodel", *line.split(), "--jobs", "1"],
            stdout=log,
            stderr=log,
            preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
        )
        while not (ended := os.wait4(process.pid, os.WNOHANG if action else 0))[0]:
            if cue():
                action(process)
                action = None
            time.sleep(0.05)
        usage = ended[2]
        process.returncode = os.waitstatus_to_exitcode(ended[1])
        log.seek(0)
        peak = usage.ru_maxrss / (1e6 if sys.platform == "darwin" else 1e6 / 1024)
        run = Run(process.returncode, usage.ru_utime + usage.ru_stime, peak, log.read())
    if action or (run.status and not cue):
        sys.exit(f"partsmodel {line}: {'it ended too soon' if action else 'it failed'}\n{run.log}")
    return run


def table(title, heads, rows):
    print(f"\n### {title}\n")
    for cells in heads, ["---"] * len(heads), *rows:
        print("|", " | ".join(map(str, cells)), "|", flush=True)
    print()


def verdict(claim, holds):
    print(f"- {'Passed' if holds else 'FAILED'}: {claim}.", flush=True)
    failures.extend([] if holds else [claim])


@cache
def source():
    if not OPTIONS.quick:
        return load_poses(Path(os.environ["PARTSMODEL_DATA"], "buffy/train.json"))
    save_annotations(render_signers(IMAGES, size=(120, 144)), "rendered.json")
    return load_poses("rendered.json")


@cache
def annotations(count):
    """So many images: the source's, repeated. Training draws other views of each repeat."""
    data = source().subset(np.arange(count) % len(source().images))
    links = [Path(f"{count}-{n}{Path(image).suffix}") for n, image in enumerate(data.images)]
    for link, image in zip(links, data.images, strict=True):
        link.symlink_to(Path(image).resolve())
    save_annotations(replace(data, images=links, image_ids=()), f"{count}.json")
    return f"{count}.json"


def train(output, count=IMAGES, more="", cue=None, action=None):
    settings = f"--model {OPTIONS.model} --copies {COPIES} --memory {BUDGET}MB"
    if OPTIONS.quick and count == IMAGES:  # so that learning lasts long enough to be interrupted
        settings += " --tol 0.01"
    return partsmodel(f"train {annotations(count)} -o {output} {settings} {more}", cue, action)


@cache
def usual():
    return train("usual.npz")


def report(model):
    with np.load(model) as arrays:
        return json.loads(arrays["header"].tobytes())["training"]


def same_objective(*models):
    return {report(model)["objective"] for model in models} == {report("usual.npz")["objective"]}


def training():
    runs = {"usual.npz": usual(), "large.npz": train("large.npz", 10 * IMAGES)}
    rows = [
        (f"{count:,}", report(model)["n_sweeps"], f"{report(model)['gap']:.1%}",
         f"{run.seconds:.0f}", f"{1e3 * run.seconds / count:.0f}", f"{run.megabytes:,.0f}")
        for count, (model, run) in zip((IMAGES, 10 * IMAGES), runs.items(), strict=True)
    ]  # fmt: skip
    title = f"Training the {OPTIONS.model} model, with `--copies {COPIES} --memory {BUDGET}MB`"
    table(title, ["images", "sweeps", "gap", "CPU seconds", "ms an image", "peak MB"], rows)
    small, large = runs.values()
    ratio = large.seconds / small.seconds
    verdict(f"ten times the images take {ratio:.1f} times the CPU time", ratio <= 10)
    verdict("memory stays within the budget", max(small.megabytes, large.megabytes) <= BUDGET)


def video():
    people = render_signers(40, size=FRAME_SIZE)
    save_annotations(people, "people.json")
    partsmodel(f"train people.json -o people.npz --model {OPTIONS.model} --copies 2")
    runs = {}
    for count in FRAMES, 10 * FRAMES:
        with VideoWriter(f"{count}.mp4", 25) as writer:
            for frame in range(count):
                writer.write(np.roll(people.images[frame // 5 % 40], frame % 5, axis=1))
        runs[count] = partsmodel(f"predict people.npz {count}.mp4 -o {count}.csv --smooth")
    rows = [
        (f"{n:,}", f"{run.seconds:.0f}", f"{1e3 * run.seconds / n:.1f}", f"{run.megabytes:.0f}")
        for n, run in runs.items()
    ]
    title = f"A video of rendered {FRAME_SIZE[1]} x {FRAME_SIZE[0]} frames, with `--smooth`"
    table(title, ["frames", "CPU seconds", "ms a frame", "peak MB"], rows)
    short, long = runs.values()
    ratio, written = long.seconds / short.seconds, Path(f"{10 * FRAMES}.csv").read_text()
    verdict("every frame has its row", written.count("\n") == 3 + 10 * FRAMES)
    verdict(f"ten times the frames take {ratio:.1f} times the CPU time", ratio <= 10 * SLACK)
    verdict("memory is constant, to within 10 MB", long.megabytes <= short.megabytes + 10)


def learning(checkpoint):
    """A cue: whether this checkpoint holds the learner's state."""

    def holds():
        return os.path.exists(checkpoint) and b"learner/report" in Path(checkpoint).read_bytes()

    return holds


def resume():
    runs, stopped = {"uninterrupted": ("usual.npz", usual())}, {}
    for name, number in ("Ctrl-C", signal.SIGINT), ("a kill", signal.SIGKILL):
        model = f"{number.name}.npz"
        cue = learning(f"{model}.checkpoint")
        stopped[name] = train(model, cue=cue, action=lambda p, n=number: os.kill(p.pid, n))
        runs[f"resumed, after {name} at {stopped[name].seconds:.0f} s"] = model, train(model)
    rows = [
        (name, f"{run.seconds:.1f}", f"{report(model)['objective']:.12g}")
        for name, (model, run) in runs.items()
    ]
    table(f"Resuming, on {IMAGES} images", ["run", "CPU seconds", "objective"], rows)
    resumed = all("resuming" in run.log for _, run in list(runs.values())[1:])
    verdict(
        "both resume, to the same objective",
        resumed and same_objective(*(m for m, _ in runs.values())),
    )
    verdict("no checkpoint is left", not list(Path().glob("*checkpoint*")))


@contextmanager
def dask_cluster():
    """A scheduler and two workers, each a process on loopback. Yields the address and those two."""
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        port = probe.getsockname()[1]
    address = f"tcp://127.0.0.1:{port}"
    shared = "--host 127.0.0.1 --no-dashboard --dashboard-address 127.0.0.1:0"
    worker = f"worker {address} --nthreads 1 --no-nanny --local-directory dask"
    with ExitStack() as stack:
        processes = []
        for line in f"scheduler --port {port}", worker, worker:
            command = [sys.executable, "-m", "dask", *f"{line} {shared}".split()]
            processes.append(stack.enter_context(subprocess.Popen(command, stderr=subprocess.PIPE)))
            stack.callback(processes[-1].kill)
            ready = b"Scheduler at" if line != worker else b"Registered to"
            if not any(ready in entry for entry in processes[-1].stderr):
                sys.exit(f"dask {line} did not start")
            Thread(target=processes[-1].stderr.read, daemon=True).start()
        yield address, processes[1:]


def cluster():
    runs = {"one process": ("usual.npz", usual())}
    predict = f"predict usual.npz {annotations(IMAGES // 5)} -o"
    with dask_cluster() as (address, workers):
        there = f"--scheduler {address}"
        partsmodel(f"{predict} here.json")
        partsmodel(f"{predict} there.json {there}")
        runs["two workers"] = "two.npz", train("two.npz", more=there)
        cue = learning("one.npz.checkpoint")
        killed = train("one.npz", more=there, cue=cue, action=lambda _: workers[0].kill())
        if killed.status:
            sys.exit(killed.log)
        runs["two workers, one killed while learning"] = "one.npz", killed
    rows = [
        (name, f"{run.seconds:.0f}", f"{report(model)['objective']:.12g}")
        for name, (model, run) in runs.items()
    ]
    heads = ["run", "CPU seconds of the command itself", "objective"]
    table(f"A cluster on this one machine, on {IMAGES} images", heads, rows)
    verdict("the objective is the same", same_objective("two.npz", "one.npz"))
    verdict(
        "so are the predictions", Path("here.json").read_text() == Path("there.json").read_text()
    )


def measure_costs(path, address):
    """In a fresh process, on one thread: what building the examples and learning from them take."""
    from partsmodel import PoseEstimator
    from partsmodel._checkpoint import Checkpoint
    from partsmodel._cluster import connect

    estimator = PoseEstimator(OPTIONS.model, copies=COPIES, n_jobs=1, memory="1TB")
    checkpoint, marks = Checkpoint(f"costs-{os.getpid()}.checkpoint"), {}

    def mark(stage):
        if stage not in marks:
            travelled = (cluster.sent, cluster.received) if cluster else (0, 0)
            now = time.process_time(), psutil.Process().memory_info().rss, *travelled
            marks[stage] = np.array(now)

    with connect(address) as cluster:
        subjects, training = estimator.prepare(
            load_poses(path), None, lambda now: mark(now.stage), checkpoint, cluster
        )
        problem, learner = (
            training.problem(),
            estimator._learner(estimator.tol * training.tol_share),
        )
        learner.C = training.default_C(problem)
        mark("built")

        def watch(status):
            if status.done == status.total:
                marks.pop("learned", None)
                mark("learned")
            checkpoint.due = lambda: status.done == status.total  # once a sweep

        resources, labels = subjects.resources(problem, resumable=True), 0

        def room(size, old):
            nonlocal labels
            labels += size - (0 if old is None else len(old))
            return resources.room(size, old)

        learner.fit(problem, watch, resources=resources._replace(room=room))
    saved = checkpoint.path.stat().st_size
    checkpoint.path.unlink()
    built, learned = marks["built"] - marks["views"], marks["learned"] - marks["built"]
    maps = subjects.scenes.size
    return built, learned, maps, labels, saved, learner.n_sweeps_


def costs():
    def measured(address):
        with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
            return pool.submit(measure_costs, annotations(IMAGES), address).result()

    built, learned, maps, labels, saved, sweeps = measured(None)
    with dask_cluster() as (address, _):
        sent, shared, *_ = measured(address)
    rows = [
        ("feature maps, which can spill", maps, "kB"),
        ("working sets, which can spill", labels, "kB"),
        ("the rest, which stays in memory", built[1] + learned[1] - maps - labels, "kB"),
        ("checkpoint", saved, "kB"),
        ("to the workers, once: the image", sent[2], "kB"),
        ("from the workers, a sweep: labels and their cells", shared[3] / sweeps, "kB"),
        ("making the maps", built[0], "ms"),
        ("a sweep, in one process", learned[0] / sweeps, "ms"),
        ("a sweep, the learner's share on a cluster", shared[0] / sweeps, "ms"),
    ]
    million = {"kB": (1e-3, 1e-9, "GB"), "ms": (1e3, 1 / 3600, "hours")}
    cells = []
    for name, total, unit in rows:
        small, large, large_unit = million[unit]
        each = total / IMAGES
        cells.append(
            (name, f"{each * small:,.1f} {unit}", f"{each * 1e6 * large:,.1f} {large_unit}")
        )
    title = f"The {OPTIONS.model} model's costs, with `--copies {COPIES}` and {sweeps} sweeps"
    table(title, ["bytes, or CPU time", "an image", "times a million"], cells)
    print(f"A sweep also sends the workers {shared[2] / sweeps / 1e6:,.0f} MB, mostly weights.")


CHECKS = {check.__name__: check for check in (training, video, resume, cluster, costs)}

if __name__ == "__main__":
    if unknown := set(OPTIONS.checks) - set(CHECKS):
        parser.error(f"the checks are {', '.join(CHECKS)}, not {', '.join(unknown)}")
    for name in "PARTSMODEL_DATA", "PYTHONPATH":
        if name in os.environ:
            paths = os.environ[name].split(os.pathsep)
            os.environ[name] = os.pathsep.join(map(os.path.abspath, paths))
    if not OPTIONS.quick and "PARTSMODEL_DATA" not in os.environ:
        parser.error("set PARTSMODEL_DATA, or pass --quick")
    with tempfile.TemporaryDirectory() as folder, chdir(folder):
        for name in OPTIONS.checks or CHECKS:
            CHECKS[name]()
    sys.exit(bool(failures))
