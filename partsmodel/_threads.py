"""Work spread over threads, with results in a fixed order."""

import os
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from numbers import Integral
from typing import TypeVar

from partsmodel.errors import InputError

T = TypeVar("T")
R = TypeVar("R")


def thread_count(n_jobs: int | None) -> int:
    """`n_jobs`, or every core that this process may use if it is None or -1."""
    if n_jobs is None or n_jobs == -1:
        if hasattr(os, "sched_getaffinity"):
            return len(os.sched_getaffinity(0))
        return os.cpu_count() or 1
    if not isinstance(n_jobs, Integral) or n_jobs < 1:
        raise InputError(f"n_jobs must be a positive integer, -1 or None, not {n_jobs!r}")
    return int(n_jobs)


def ordered_map(function: Callable[[T], R], items: Iterable[T], n_jobs: int | None) -> Iterator[R]:
    """`map` on threads. It reads only a few items ahead, so memory is bounded and Ctrl-C quick."""
    threads = thread_count(n_jobs)
    if threads == 1:
        yield from map(function, items)
        return
    pool = ThreadPoolExecutor(threads)
    pending: deque[Future[R]] = deque()
    try:
        for item in items:
            pending.append(pool.submit(function, item))
            if len(pending) > 3 * threads:
                yield pending.popleft().result()
        while pending:
            yield pending.popleft().result()
    finally:
        pool.shutdown(cancel_futures=True)
