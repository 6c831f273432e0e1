"""`partsmodel evaluate`."""

import warnings
from pathlib import Path
from typing import TYPE_CHECKING

import click

from partsmodel.cli import _options
from partsmodel.cli._terminal import Meter
from partsmodel.cli.train import load_labelled
from partsmodel.errors import InputError

if TYPE_CHECKING:
    from partsmodel.datasets import Poses
    from partsmodel.pose.predictor import Predictor, Workers

SPARE_POSES = 4  # beyond an image's labelled instances, since unlabelled ones may score higher


@click.command()
@click.argument("model")
@click.argument("annotations", nargs=-1, required=True, type=_options.PATH)
@click.option(
    "--report",
    metavar="FILE",
    type=_options.PATH,
    help="Also write one HTML page: curves, the worst images, and what the model learned.",
)
@_options.min_score
@_options.exact
@_options.category
@_options.images
@_options.jobs
@_options.scheduler
@_options.quiet
def evaluate(
    model: str,
    annotations: tuple[Path, ...],
    report: Path | None,
    min_score: float,
    exact: bool,
    category: str | int | None,
    images: Path | None,
    jobs: int,
    scheduler: str | None,
    quiet: bool,
) -> None:
    """Measure a model on annotated images: PCK, PCP and pixel error, by part.

    MODEL is a model file, or the name of a shipped model such as upper-body.
    """
    from partsmodel.cli._outputs import check_outputs
    from partsmodel.datasets import check_images
    from partsmodel.pose import metrics
    from partsmodel.pose.model_file import load_model, model_path

    predictor = load_model(model)
    truth = load_labelled(annotations, category, images)
    files, known = ", ".join(map(str, annotations)), predictor.skeleton
    unknown = [name for name in truth.skeleton.names if known.find(name) is None]
    if len(unknown) == len(truth.skeleton.names):
        raise InputError(
            f"{files}: its keypoints ({', '.join(unknown)}) share no name with those of {model} "
            f"({', '.join(known.names)})"
        )
    if unknown:
        warnings.warn(f"left out, as {model} lacks them: {', '.join(unknown)}", stacklevel=1)
    check_images(truth)
    check_outputs([report] if report else [], [model_path(model), *annotations, *truth.images])
    with _options.workers(scheduler, jobs) as workers:
        predicted = predict_labelled(predictor, truth, min_score, workers, quiet, exact)
    click.echo(metrics.evaluate(truth, predicted).table())
    if report:
        from partsmodel.pose.report import write_report

        write_report(report, predictor, truth, predicted, title=f"{model} on {files}")
        click.echo(f"\nwrote {report}")


def predict_labelled(
    predictor: "Predictor",
    truth: "Poses",
    min_score: float,
    workers: "Workers",
    quiet: bool,
    exact: bool = False,
) -> "Poses":
    """Poses in `truth.images`, a few more than each has labelled."""
    from partsmodel.pose.predictor import MAX_POSES, or_raise

    limits = [
        len(rows) and min(len(rows) + SPARE_POSES, MAX_POSES) for rows in truth.rows_by_image()
    ]
    requests, found = zip(truth.images, limits, strict=True), []
    with Meter(quiet) as meter:
        for answer in predictor.search(requests, min_score, exact, workers):
            found.append(or_raise(answer))
            meter.show("predicting", len(found), len(limits))
    return predictor.poses(list(truth.images), found)
