"""Training and prediction, from Python and through the command line, for timing.py."""

import sys
from functools import partial
from pathlib import Path

import numpy as np
from timing_clock import Row, alone, command, cores, once, run

from partsmodel import PoseEstimator, evaluate
from partsmodel.datasets import VideoWriter, load_image, render_signers, smooth_poses
from partsmodel.pose.drawing import draw_poses
from partsmodel.pose.model_file import model_path
from partsmodel.pose.report import write_report

TWO_CORES = 1.7  # the speed-up wanted
FRAME_RATE = 30
TURNS = 4


def mediapipe(inputs):
    """Both get the same decoded frames and one core, after one frame to warm up. They take
    turns, and each keeps its best time."""
    frames = [load_image(image) for image in inputs.poses("signers").images]
    estimator = PoseEstimator.load(inputs.model("signers")).set_params(n_jobs=1)
    work = f"`predict`, {inputs.name('signers')}, a decoded frame"
    np.savez(stored := inputs.scratch / "frames.npz", *frames)
    script = Path(__file__).with_name("timing_mediapipe.py")
    found, ours, theirs = [], np.inf, np.inf
    with cores(1):
        estimator.predict(frames[0])
        for _ in range(TURNS):
            taken = once(lambda: found.append(len(estimator.predict(frames))))
            ours = min(ours, taken / len(frames))
            if inputs.mediapipe_python:
                version, its, its_found = run(inputs.mediapipe_python, script, stored).split()[-3:]
                theirs = min(theirs, float(its) / len(frames))
    if not inputs.mediapipe_python:
        yield Row(work, ours, note="give --mediapipe-python for its peer")
        return
    note = f"poses in {found[0]} and {its_found} of {len(frames)} frames"
    yield Row(work, ours, f"MediaPipe Pose {version}", theirs, 5, note)


def prediction(inputs):
    test, model = inputs.annotations("buffy", "test"), inputs.model("buffy")
    frames = len(inputs.poses("buffy").images)
    work = f"`partsmodel predict`, {inputs.name('buffy')}, {frames} frames, two cores"

    def predict(output, *options, on=2):
        return command("predict", model, test, "-o", inputs.scratch / output, *options, on=on)

    def rate(taken):
        return f"{frames / taken:.1f} frames a second"

    two, limit = predict("two.json", "--jobs", 2), frames / FRAME_RATE
    yield Row(work, two, f"{FRAME_RATE} frames a second", limit, 1, rate(two))
    one = predict("one.json", "--jobs", 1)
    if len({(inputs.scratch / name).read_bytes() for name in ("one.json", "two.json")}) > 1:
        raise RuntimeError("the predictions depend on --jobs")
    yield Row(work, two, "`--jobs 1`", one, TWO_CORES, "identical results")
    for options in "--max-poses 5", "--exact":
        taken = predict("other.json", *options.split())
        yield Row(f"{work}, `{options}`", taken, note=rate(taken))


def _trained_twice(inputs, name):
    train = inputs.annotations(name, "train")
    models = inputs.scratch / "one.npz", inputs.trained(name)
    one, two = (
        command("train", train, "-o", model, "--jobs", jobs, on=2)
        for jobs, model in enumerate(models, 1)
    )
    with np.load(models[0]) as first, np.load(models[1]) as second:
        # The header records how long the training took.
        if not all(np.array_equal(first[key], second[key]) for key in set(first) - {"header"}):
            raise RuntimeError("the model depends on --jobs")
    frames = len(inputs.poses(name, "train").images)
    work = f"`partsmodel train`, {inputs.name(name)}, {frames} frames, two cores"
    return Row(work, two, "`--jobs 1`", one, TWO_CORES, "identical weights")


def training(inputs):
    for name in ("signers", "buffy")[: 1 if inputs.quick else None]:
        yield _trained_twice(inputs, name)


def start_up(inputs):
    yield Row("`partsmodel --help`", command("--help"), "the limit", 0.3, 1)
    if not model_path("upper-body").is_file():
        print("the model upper-body is not installed, so it is not timed", file=sys.stderr)
        return
    photo = inputs.poses("buffy").images[0]
    height, width = load_image(photo).shape[:2]
    taken = command("predict", "upper-body", photo, "-o", inputs.scratch / "photo.json")
    work = f"`partsmodel predict upper-body`, one photo of {width} x {height}"
    yield Row(work, taken, "the limit", 1, 1)


def commands(inputs):
    model, out, frames = inputs.model("signers"), inputs.scratch, inputs.poses("signers").images
    with VideoWriter(out / "signing.mp4", 25) as writer:
        for frame in frames[:50]:  # of one signer, so of one size
            writer.write(load_image(frame))
    lines = {
        f"`partsmodel evaluate --report`, {len(frames)} frames": [
            *("evaluate", model, inputs.annotations("signers", "test")),
            *("--report", out / "report.html"),
        ],
        f"`partsmodel predict --smooth --draw`, a video of {len(frames[:50])} frames": [
            *("predict", model, out / "signing.mp4", "--smooth"),
            *("-o", out / "signing.csv", "--draw", out / "overlays"),
        ],
        "`partsmodel demo`": ["demo", "-o", out / "demo"],
    }
    for work, words in list(lines.items())[: 2 if inputs.quick else None]:
        yield Row(f"{work}, two cores", command(*words, on=2))


def estimator(inputs):
    few = render_signers(12, size=(120, 144))
    for model in "mixture", "limbs":
        small = PoseEstimator(model, copies=2, n_jobs=1)
        yield alone(f"`fit`, {model}, 12 rendered images of 144 x 120", partial(small.fit, few))
        yield alone(f"`predict`, {model}, one of them", partial(small.predict, few.images[0]))
    path, truth = inputs.model("signers"), inputs.poses("signers")
    loaded = PoseEstimator.load(path).set_params(n_jobs=1)
    yield alone("`PoseEstimator.load`", partial(PoseEstimator.load, path))
    yield alone("`PoseEstimator.save`", partial(loaded.save, inputs.scratch / "saved.npz"))
    found = loaded.predict(truth, min_score=-np.inf)
    count, page = f"{len(found)} poses", inputs.scratch / "page.html"
    yield alone(f"`evaluate`, {count}", partial(evaluate, truth, found))
    yield alone(f"`smooth_poses`, {count}", lambda: list(smooth_poses(found.by_image())))
    yield alone("`draw_poses`, one frame", partial(draw_poses, found))
    yield alone(
        f"`write_report`, {count}", partial(write_report, page, loaded.predictor_, truth, found)
    )


JOBS = training, prediction, mediapipe, start_up, commands, estimator
