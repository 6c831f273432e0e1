"""`partsmodel train`."""

import warnings
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from partsmodel.cli import _options
from partsmodel.cli._terminal import Meter, complain, counted
from partsmodel.errors import InputError

if TYPE_CHECKING:
    from partsmodel._checkpoint import Checkpoint
    from partsmodel.datasets import Poses
    from partsmodel.pose.estimator import PoseEstimator
    from partsmodel.pose.model import Progress


@click.command()
@click.argument("annotations", nargs=-1, required=True, type=_options.PATH)
@click.option(
    "-o", "--output", metavar="MODEL", required=True, type=_options.PATH, help="The file to write."
)
@click.option(
    "--model",
    type=click.Choice(["mixture", "limbs"]),
    help="Mixtures of parts (the default, and the more accurate), or oriented limbs.",
)
@click.option(
    "--learner",
    type=click.Choice(["dual", "isvm1", "isvm2"]),
    help="Dual decomposition (the default), or an iterative SVM.",
)
@click.option(
    "--tol",
    metavar="GAP",
    type=click.FloatRange(0),
    help="The relative gap to the optimum at which to stop: 0.01 is 1%.",
)
@click.option(
    "--time-limit",
    metavar="SECONDS",
    type=click.FloatRange(0),
    help="After this long, the learner makes its last sweep and the model is saved.",
)
@click.option(
    "--backgrounds", metavar="DIR", type=_options.PATH, help="Images without the subject."
)
@click.option(
    "--copies",
    metavar="N",
    type=click.IntRange(1),
    help="Turned, resized and mirrored views of each instance. Fewer train sooner.",
)
@click.option(
    "--any-heading/--upright",
    default=None,
    help="Whether the subject may face any way in the picture. By default the annotations decide.",
)
@click.option(
    "--seed", "random_state", metavar="N", type=click.IntRange(0), help="Seeds the copies."
)
@click.option(
    "--memory",
    metavar="SIZE",
    help="The most that the process may hold, such as 2GB. Past it, features spill to disk.",
)
@click.option(
    "--spill-dir",
    metavar="DIR",
    type=_options.PATH,
    help="Where to; TMPDIR or /var/tmp by default.",
)
@click.option(
    "--checkpoint/--no-checkpoint",
    default=True,
    help="Keep MODEL.checkpoint while training, for the same command to resume from.",
)
@_options.category
@_options.images
@_options.jobs
@_options.scheduler
@_options.quiet
def train(
    annotations: tuple[Path, ...],
    output: Path,
    backgrounds: Path | None,
    checkpoint: bool,
    category: str | int | None,
    images: Path | None,
    jobs: int,
    quiet: bool,
    **settings: Any,
) -> None:
    """Train a model on annotated images.

    ANNOTATIONS are COCO keypoints (.json), DeepLabCut projects or tables, plain tables (.csv),
    Buffy Stickmen text, or LSP or PARSE labels (.mat).
    """
    from partsmodel._checkpoint import Checkpoint
    from partsmodel.cli._outputs import check_outputs
    from partsmodel.datasets import list_images

    data = load_labelled(annotations, category, images)
    scenery = list_images(backgrounds, recursive=True) if backgrounds else []
    check_outputs([output], [*annotations, *data.images, *scenery])
    given = {name: value for name, value in settings.items() if value is not None}
    with Checkpoint(f"{output}.checkpoint" if checkpoint else None) as progress:
        estimator = fit(data, backgrounds, quiet, progress, n_jobs=jobs, **given)
        estimator.save(output)
    click.echo(
        f"wrote {output}, trained on {counted(estimator.training_['instances'], 'instance')}"
    )
    if (reached := estimator.training_["reached"]) is not None:
        click.echo(f"the candidates reach {100 * reached:.1f}% of the annotated limbs")
    click.echo(outcome(estimator))


def load_labelled(
    annotations: tuple[Path, ...], category: str | int | None, images: Path | None
) -> "Poses":
    from partsmodel.datasets import load_poses

    data = load_poses(*annotations, category=category, images=images)
    if not len(data):
        raise InputError(f"{', '.join(map(str, annotations))}: no instance is annotated")
    return data


def fit(
    data: "Poses",
    backgrounds: Any,
    quiet: bool,
    checkpoint: "Checkpoint | None" = None,
    **settings: Any,
) -> "PoseEstimator":
    """Train, showing progress. The learner's warning is left to `outcome`, which says the same."""
    from sklearn.exceptions import ConvergenceWarning

    from partsmodel.pose.estimator import PoseEstimator

    told = False

    def show(now: "Progress") -> None:
        nonlocal told
        if checkpoint and checkpoint.resumed and not told:
            told = True
            complain(f"resuming from {checkpoint.path}")
        meter.show(*now)

    with (
        Meter(quiet) as meter,
        warnings.catch_warnings(action="ignore", category=ConvergenceWarning),
    ):
        return PoseEstimator(**settings).fit(
            data, backgrounds=backgrounds, progress=show, checkpoint=checkpoint
        )


def outcome(estimator: "PoseEstimator") -> str:
    """The learner's bounds, and why it stopped."""
    report = estimator.training_
    tol = f"tol {100 * report['tol']:.3g}%"
    reason = report["stop_reason"].replace("_", " ")
    verdict = f"converged to {tol}" if report["converged"] else f"stopped ({reason}) short of {tol}"
    return (
        f"{verdict} after {counted(report['n_sweeps'], 'sweep')}, {report['fit_time']:.1f} s: "
        f"objective {report['objective']:.5g}, lower bound {report['lower_bound']:.5g}, "
        f"gap {100 * report['gap']:.3g}%"
    )
