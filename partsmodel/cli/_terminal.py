"""Progress and messages. Both go to standard error."""

import sys
import time
from typing import Any, Self

import click

STAGE_PAUSE, PAUSE = 2.0, 10.0  # seconds between plain lines: for a new sweep, and within a stage
_FORMAT = "{desc} {percentage:3.0f}%|{bar}| {n}/{total} [{elapsed}<{remaining}{postfix}]"


def complain(message: object) -> None:
    """Print a message, clear of any progress bar."""
    from tqdm import tqdm

    tqdm.write(f"partsmodel: {message}", sys.stderr)


def show_warning(message: Warning | str, *details: Any, **more: Any) -> None:
    """Stands in for `warnings.showwarning`."""
    complain("warning: " + " ".join(str(message).split()))


def counted(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'s' * (number != 1)}"


class Meter:
    """A progress bar on a terminal, and a plain line now and then anywhere else."""

    def __init__(self, quiet: bool) -> None:
        self._quiet, self._terminal = quiet, sys.stderr.isatty()
        self._stage, self._shown = "", 0.0
        self._bar: Any = None

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *error: object) -> None:
        if self._bar is not None:
            self._bar.close()

    def show(
        self,
        stage: str,
        done: int,
        total: int | None,
        gap: float | None = None,
        certified: bool = False,
    ) -> None:
        """Takes the fields of a `Progress`."""
        if self._quiet:
            return
        note = "" if gap is None else f"{'gap' if certified else 'estimated gap'} {gap:.1%}"
        (self._draw if self._terminal else self._print)(stage, done, total, note)

    def _draw(self, stage: str, done: int, total: int | None, note: str) -> None:
        from tqdm import tqdm

        if stage != self._stage:
            self.__exit__()
            self._stage = stage
            self._bar = tqdm(
                desc=stage,
                total=total,
                postfix=note,
                leave=False,
                dynamic_ncols=True,
                bar_format=_FORMAT if total else None,
            )
        self._bar.set_postfix_str(note, refresh=False)
        self._bar.update(done - self._bar.n)

    def _print(self, stage: str, done: int, total: int | None, note: str) -> None:
        new_kind = stage.partition(",")[0] != self._stage.partition(",")[0]
        pause = PAUSE if stage == self._stage else STAGE_PAUSE
        if done != total and (new_kind or time.monotonic() - self._shown >= pause):
            self._stage, self._shown = stage, time.monotonic()
            line = f"{stage}: {done}" + (f"/{total}" if total else "")
            click.echo(f"{line}, {note}" if note else line, err=True)
