"""How timing.py measures, and what a measurement is."""

import contextlib
import io
import os
import subprocess
import sys
import time
from dataclasses import dataclass

PATIENCE = 0.2  # seconds spent on repeating a call


@dataclass(frozen=True)
class Row:
    work: str
    ours: float  # seconds
    peer: str = ""
    theirs: float = 0
    goal: float = 0  # the least ratio wanted
    note: str = ""

    @property
    def ratio(self):
        return self.theirs / self.ours


def once(function):
    start = time.perf_counter()
    function()
    return time.perf_counter() - start


def seconds(function):
    """The best of several calls: at least two, unless one takes two seconds."""
    with contextlib.redirect_stdout(io.StringIO()):
        times = [once(function)]
        while sum(times) < (PATIENCE if len(times) > 1 else 2):
            times.append(once(function))
    return min(times)


def alone(work, ours):
    return Row(work, seconds(ours))


def race(work, ours, peers, goals=None, note=""):
    """A row for the fastest peer, and for each other one that there is a goal against."""
    own, goals = seconds(ours), goals or {}
    times = {name: seconds(peer) for name, peer in peers.items()}
    return [
        Row(work, own, name, theirs, goals.get(name, 0), note)
        for name, theirs in times.items()
        if name in goals or theirs == min(times.values())
    ]


@contextlib.contextmanager
def cores(count):
    """Hold this thread, and the processes that it starts, to so many cores."""
    allowed = os.sched_getaffinity(0)
    if len(allowed) < count:
        raise RuntimeError(f"this job needs {count} cores")
    os.sched_setaffinity(0, sorted(allowed)[:count])
    try:
        yield
    finally:
        os.sched_setaffinity(0, allowed)


def run(*words):
    """What a program prints."""
    done = subprocess.run(list(map(str, words)), capture_output=True, text=True)
    if done.returncode:
        raise RuntimeError(f"{' '.join(done.args)} failed:\n{done.stderr}")
    return done.stdout


def command(*words, on=1):
    """The seconds of a whole `partsmodel` command, on so many cores."""
    with cores(on):
        return seconds(lambda: run(sys.executable, "-m", "partsmodel", *words))
