"""`partsmodel baselines`: the classic classifiers side by side."""

from pathlib import Path

import click

FOLDER = click.Path(exists=True, file_okay=False, path_type=Path)
ROW = "{:<19}{:<12}{:>9}{:>14}{:>23}{:>12}"


@click.command(short_help="Compare classic image classifiers on folders of images.")
@click.argument("train_dir", type=FOLDER)
@click.argument("test_dir", type=FOLDER)
@click.option(
    "--only",
    multiple=True,
    metavar="NAME",
    help="Run this classifier, or those matching a pattern such as 'svm-*'. May be repeated.",
)
@click.option(
    "--confusion",
    type=click.Path(dir_okay=False, path_type=Path),
    help="Draw the most accurate classifier's confusion matrix, as .png, .jpg, .svg or .pdf.",
)
@click.option("--words", type=click.IntRange(1, 20_000), help="Vocabulary size.  [default: 1200]")
@click.option("--levels", type=click.IntRange(0, 4), help="Spatial pyramid levels.  [default: 2]")
@click.option("--jobs", type=int, help="Threads.  [default: every core]")
def baselines(
    train_dir: Path,
    test_dir: Path,
    only: tuple[str, ...],
    confusion: Path | None,
    words: int | None,
    levels: int | None,
    jobs: int | None,
) -> None:
    """Train bag-of-features and boosted classifiers on TRAIN_DIR, and score them on TEST_DIR.

    Each holds one folder of images for each class. Times and sizes include the features.
    """
    if confusion and confusion.suffix.lower() not in (".png", ".jpg", ".jpeg", ".svg", ".pdf"):
        raise click.UsageError(f"{confusion}: --confusion must end in .png, .jpg, .svg or .pdf")

    import warnings

    from partsmodel._files import atomic_path
    from partsmodel._threads import thread_count
    from partsmodel.baselines import BagOfFeatures, draw_confusion
    from partsmodel.baselines.comparison import compare, list_classes

    given = {"n_words": words, "levels": levels, "n_jobs": thread_count(jobs)}
    bag = BagOfFeatures().set_params(**{k: v for k, v in given.items() if v is not None})
    train, test = list_classes(train_dir), list_classes(test_dir)
    pending, results = compare(train, test, only, bag), []
    click.echo(
        f"{len(set(train[1]))} classes, {len(train[0])} training and {len(test[0])} test images",
        err=True,
    )
    titles = "accuracy", "training (s)", "prediction (ms/image)", "model (MB)"
    click.echo(ROW.format("classifier", "features", *titles))
    with warnings.catch_warnings(record=True) as caught:
        for result in pending:
            figures = (
                f"{result.accuracy:.1%}",
                f"{result.train_seconds:.1f}",
                f"{1e3 * result.predict_seconds:.1f}",
                f"{result.model_bytes / 1e6:.2f}",
            )
            click.echo(ROW.format(result.name, result.representation, *figures))
            while caught:
                click.echo(f"{result.name}: {caught.pop(0).message}", err=True)
            results.append(result)
    if confusion:
        best = max(results, key=lambda result: result.accuracy)
        figure = draw_confusion(
            test[1], best.predicted.tolist(), f"{best.name}: {best.accuracy:.1%}"
        )
        with atomic_path(confusion) as path:
            figure.savefig(path, dpi=120)
