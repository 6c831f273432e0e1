"""The `partsmodel` command. A subcommand imports the library only when it runs."""

import os
import sys
import warnings

import click

from partsmodel.cli import baselines, demo, evaluate, predict, train
from partsmodel.cli._terminal import show_warning
from partsmodel.errors import InputError


@click.group(context_settings={"help_option_names": ["-h", "--help"]})
@click.version_option(package_name="partsmodel")
@click.pass_context
def command(context: click.Context) -> None:
    """Train and run pose estimators made of parts."""
    if context.invoked_subcommand != "baselines" and "numpy" not in sys.modules:
        os.environ["OPENBLAS_NUM_THREADS"] = "1"  # or it starts a spinning thread on every core


command.add_command(demo.demo)
command.add_command(train.train)
command.add_command(predict.predict)
command.add_command(evaluate.evaluate)
command.add_command(baselines.baselines)


def main(arguments: list[str] | None = None) -> None:
    """Run the command. A mistake gets one line and a non-zero exit, with no traceback."""
    try:
        with warnings.catch_warnings():
            warnings.showwarning = show_warning
            sys.exit(command.main(arguments, "partsmodel", standalone_mode=False))
    except click.exceptions.NoArgsIsHelpError as error:
        error.show()
        sys.exit(2)
    except click.ClickException as error:
        message, status = error.format_message(), error.exit_code
    except click.Abort:
        message, status = "interrupted", 130
    except InputError as error:
        message, status = str(error), 1
    except OSError as error:
        message, status = f"{error.filename}: {error.strerror}" if error.filename else str(error), 1
    except MemoryError:
        message, status = "out of memory", 1
    click.echo(f"partsmodel: {message}", err=True)
    sys.exit(status)
