"""Work spread over threads, with results in a fixed order."""

import os
import sys
import threading
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from functools import lru_cache
from numbers import Integral
from typing import TypeVar

from threadpoolctl import ThreadpoolController

from partsmodel.errors import InputError

T = TypeVar("T")
R = TypeVar("R")

_blas_lock, _blas_limit, _blas_users = threading.Lock(), ExitStack(), 0


def thread_count(n_jobs: int | None) -> int:
    """`n_jobs`, or every core that this process may use if it is None or -1."""
    if n_jobs is None or n_jobs == -1:
        if hasattr(os, "sched_getaffinity"):
            return len(os.sched_getaffinity(0))
        return os.cpu_count() or 1
    if not isinstance(n_jobs, Integral) or n_jobs < 1:
        raise InputError(f"n_jobs must be a positive integer, -1 or None, not {n_jobs!r}")
    return int(n_jobs)


@lru_cache(maxsize=1)
def _thread_pools(n_modules: int) -> ThreadpoolController:
    """Finding the libraries takes milliseconds, so it is repeated only after an import."""
    return ThreadpoolController()


@contextmanager
def one_blas_thread() -> Iterator[None]:
    """Leave the cores to our own threads. It also keeps the BLAS's sums in one order.

    The setting belongs to the process, so it is restored when the last of its users leaves.
    """
    global _blas_users
    with _blas_lock:
        if not _blas_users:
            _blas_limit.enter_context(
                _thread_pools(len(sys.modules)).limit(limits=1, user_api="blas")
            )
        _blas_users += 1
    try:
        yield
    finally:
        with _blas_lock:
            _blas_users -= 1
            if not _blas_users:
                _blas_limit.close()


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
