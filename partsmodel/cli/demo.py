"""`partsmodel demo`."""

from pathlib import Path

import click

from partsmodel.cli import _options
from partsmodel.cli.evaluate import predict_labelled
from partsmodel.cli.train import fit, outcome

TRAIN, BACKGROUNDS, TEST, SHOWN = 200, 20, 48, 18  # images
COPIES = 4


@click.command()
@click.option(
    "-o",
    "--output",
    metavar="DIR",
    type=_options.PATH,
    default="demo-output",
    show_default=True,
    help="The folder to write.",
)
@_options.jobs
@_options.quiet
def demo(output: Path, jobs: int, quiet: bool) -> None:
    """Render people signing, train on them, and draw the poses found. Needs no download."""
    from partsmodel.cli._outputs import check_outputs
    from partsmodel.datasets import render_backgrounds, render_signers, save_annotations
    from partsmodel.pose import metrics
    from partsmodel.pose.drawing import contact_sheet, draw_poses, save_picture

    model, labels, sheet = (output / name for name in ("model.npz", "test.json", "overlays.png"))
    check_outputs([model, labels, sheet], [])
    click.echo(f"rendering {TRAIN} images to train on, and {TEST} others to test on")
    data, truth = render_signers(TRAIN), render_signers(TEST, seed=1)
    scenery = render_backgrounds(BACKGROUNDS, seed=2)
    estimator = fit(data, scenery, quiet, copies=COPIES, n_jobs=jobs)
    click.echo(outcome(estimator))
    predicted = predict_labelled(estimator.predictor_, truth, 0, jobs, quiet)
    click.echo(f"\n{metrics.evaluate(truth, predicted).table()}\n")
    best = predicted.take([row for rows in predicted.rows_by_image() for row in rows[:1]])
    estimator.save(model)
    save_annotations(truth, labels)
    save_picture(contact_sheet([draw_poses(best, index) for index in range(SHOWN)]), sheet)
    click.echo(f"wrote {sheet}, {model} and {labels}")
    click.echo("These images are rendered: the figures are no evidence of accuracy on photographs.")
