"""`partsmodel predict`."""

from pathlib import Path

import click

from partsmodel.cli import _options
from partsmodel.cli._terminal import Meter, counted


@click.command()
@click.argument("model")
@click.argument("inputs", metavar="INPUT...", nargs=-1, required=True, type=_options.PATH)
@click.option(
    "-o",
    "--output",
    metavar="OUT",
    type=_options.PATH,
    help="COCO results (.json) or a DeepLabCut table (.csv).",
)
@click.option(
    "--draw", metavar="DIR", type=_options.PATH, help="Write overlay images and videos here."
)
@click.option(
    "--max-poses", metavar="N", default=1, show_default=True, help="The most in one image."
)
@_options.min_score
@_options.exact
@click.option(
    "--smooth",
    metavar="[FRAMES]",
    type=int,
    is_flag=False,
    flag_value=5,
    help="Steady the keypoints over this many frames (5 if no number is given).",
)
@_options.category
@_options.images
@_options.jobs
@_options.scheduler
@_options.quiet
def predict(
    model: str,
    inputs: tuple[Path, ...],
    output: Path | None,
    draw: Path | None,
    max_poses: int,
    min_score: float,
    exact: bool,
    smooth: int | None,
    category: str | int | None,
    images: Path | None,
    jobs: int,
    scheduler: str | None,
    quiet: bool,
) -> None:
    """Find poses in images and videos.

    MODEL is a model file, or the name of a shipped model such as upper-body. An INPUT is an
    image, a video, a folder, or an annotation file, whose images and image ids are used.
    """
    if output is None and draw is None:
        raise click.UsageError("nothing to write: give -o OUT, --draw DIR, or both")
    if output == draw:
        raise click.UsageError(f"{output} cannot be both the results file and the overlays' folder")
    from partsmodel.cli._inputs import gather, overlay_paths
    from partsmodel.cli._outputs import check_outputs
    from partsmodel.cli._prediction import Prediction
    from partsmodel.pose.model_file import load_model, model_path

    run = Prediction(load_model(model), max_poses, min_score, exact, smooth, jobs)
    sources = gather(inputs, category, images)
    paths = [source.path for source in sources]
    overlays = overlay_paths(paths, draw) if draw else {}
    outputs = [*overlays.values(), *filter(None, [output])]
    check_outputs(outputs, [model_path(model), *inputs, *paths])
    with _options.workers(scheduler, jobs) as workers, Meter(quiet) as meter:
        run.write(sources, output, overlays, meter, workers)
    written = " and ".join(str(path) for path in (output, draw) if path)
    click.echo(
        f"found {counted(run.poses, 'pose')} in {counted(run.images, 'image')}; wrote {written}"
    )
    if run.failures:
        raise click.exceptions.Exit(1)
