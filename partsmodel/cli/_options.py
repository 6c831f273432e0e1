"""Options that several commands take."""

import logging
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING

import click

if TYPE_CHECKING:
    from partsmodel.pose.predictor import Workers

PATH = click.Path(path_type=Path, readable=False)  # the library says what is wrong with a file


def _category(
    context: click.Context, option: click.Parameter, text: str | None
) -> str | int | None:
    return int(text) if text and text.isdecimal() else text


def _jobs(context: click.Context, option: click.Parameter, count: int) -> int:
    if count < 1 and count != -1:
        raise click.BadParameter("it must be at least 1, or -1 for all cores")
    return count


def _scheduler(context: click.Context, option: click.Parameter, address: str | None) -> str | None:
    if address is not None:  # Dask logs tracebacks for failures that get their own line here
        logging.disable(logging.CRITICAL)
        context.call_on_close(lambda: logging.disable(logging.NOTSET))
    return address


@contextmanager
def workers(scheduler: str | None, jobs: int) -> Iterator["Workers"]:
    """The cluster if there is an address, and otherwise the number of threads."""
    from partsmodel._cluster import connect

    with connect(scheduler) as cluster:
        yield cluster or jobs


category = click.option(
    "--category", metavar="NAME", callback=_category, help="The COCO category, by name or id."
)
images = click.option(
    "--images",
    metavar="DIR",
    type=PATH,
    help="Where the annotations' images are, if they are not found near them.",
)
min_score = click.option(
    "--min-score",
    metavar="SCORE",
    default=0.0,
    show_default=True,
    help="Leave out poses that score less. With -inf, every image gets a pose.",
)
exact = click.option(
    "--exact", is_flag=True, help="Search every place and scale in full precision. It is slower."
)
jobs = click.option(
    "-j",
    "--jobs",
    metavar="N",
    default=-1,
    callback=_jobs,
    help="Threads; all cores by default. The result does not depend on it.",
)
scheduler = click.option(
    "--scheduler",
    metavar="ADDRESS",
    callback=_scheduler,
    help="Run on the Dask cluster whose scheduler is here, such as tcp://host:8786.",
)
quiet = click.option("-q", "--quiet", is_flag=True, help="Show no progress.")
