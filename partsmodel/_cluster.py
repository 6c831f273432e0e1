"""Work on a Dask cluster. This is the only module that imports Dask, and it starts no server."""

import pickle
import threading
import time
import uuid
import warnings
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import CancelledError
from contextlib import contextmanager
from functools import partial
from typing import TYPE_CHECKING, Any, TypeVar

from partsmodel._checkpoint import software
from partsmodel._threads import one_blas_thread
from partsmodel.errors import InputError

if TYPE_CHECKING:
    from distributed import Client, Future

T = TypeVar("T")
CONNECT_SECONDS, WORKER_SECONDS = 10, 60  # of waiting for the scheduler, and for any worker
CHUNK_ITEMS, CHUNK_BYTES = 4, 2**21  # a task of `map` is closed when it has either


class WorkerLost(Exception):
    """The worker that a task was tied to has gone, or has lost what it held."""


@contextmanager
def connect(scheduler: "str | Client | None") -> "Iterator[Cluster | None]":
    """The cluster at this address or of this client, which stays open. None gives None."""
    if scheduler is None:
        yield None
        return
    try:
        from distributed import Client
    except ImportError:
        raise InputError("a cluster needs Dask: pip install 'partsmodel[dask]'") from None
    if isinstance(scheduler, Client):
        yield Cluster(scheduler)
        return
    # Given no address, a Client would start a cluster of its own.
    if not isinstance(scheduler, str) or not scheduler.strip():
        raise InputError(f"scheduler must be an address or a Dask Client, not {scheduler!r}")
    try:
        client = Client(scheduler, timeout=CONNECT_SECONDS, set_as_default=False)
    except (ValueError, TypeError, RuntimeError) as error:
        raise InputError(f"{scheduler}: not a scheduler's address ({error})") from None
    except OSError:
        raise ConnectionError(f"{scheduler}: no Dask scheduler answers there") from None
    try:
        yield Cluster(client)
    finally:
        client.close()


def worker_resources() -> tuple[int, int | None, str]:
    """Within a task: the worker's threads, its memory limit, and its folder."""
    from distributed import get_worker

    worker = get_worker()
    return worker.state.nthreads, worker.memory_manager.memory_limit, worker.local_directory


class Cluster:
    def __init__(self, client: "Client") -> None:
        self._client, self.address = client, getattr(client.scheduler, "address", "the cluster")
        self.sent = self.received = 0  # bytes, without Dask's own framing
        self.workers()

    def workers(self) -> dict[str, int]:
        """Each worker's address and threads. It waits a while for there to be one."""
        deadline = time.monotonic() + WORKER_SECONDS
        with self._connected():
            while not (found := self._client.nthreads()) and time.monotonic() < deadline:
                time.sleep(0.1)
        if not found:
            raise ConnectionError(f"{self.address}: it has had no worker for {WORKER_SECONDS} s")
        return dict(sorted(found.items()))

    def place(self, make: Callable[[], Any], worker: str | None = None) -> "Future":
        """Have `make()` live on the cluster for as long as the future is held here."""
        import cloudpickle

        try:
            payload = software().encode() + cloudpickle.dumps(make)
        except Exception as error:
            raise InputError(f"your features cannot be sent to the workers: {error}") from error
        return self._submit(_make, payload, worker=worker)

    def call(self, placed: "Future", argument: Any, worker: str | None = None) -> "Future":
        """Start a call of what was placed."""
        return self._submit(_call, pickle.dumps(argument, 5), placed, worker=worker)

    def result(self, call: "Future", worker: str | None = None) -> Any:
        """Wait for a call. Dask repeats one whose worker dies, unless it was tied to `worker`."""
        patience = 0.5
        while True:
            try:
                with self._connected():
                    payload = call.result(patience)
                break
            except TimeoutError:
                if worker not in (None, *self.workers()):
                    raise WorkerLost(worker) from None
                patience *= 1.5
        self.received += len(payload)
        if isinstance(answer := pickle.loads(payload), BaseException):
            raise answer
        return answer

    def map(
        self, make: Callable[[], Callable[[T], Any]], items: Iterable[T], size: Callable[[T], int]
    ) -> Iterator[Any]:
        """`make()` of each item, in order, on any workers. It reads only a few items ahead."""
        placed, pending = self.place(partial(_for_each, make)), deque["Future"]()
        ahead, looked = 0, -1.0
        for chunk in _chunks(items, size):
            if time.monotonic() > looked + 1:
                ahead, looked = 2 * sum(self.workers().values()), time.monotonic()
            pending.append(self.call(placed, chunk))
            while len(pending) > ahead:
                yield from self.result(pending.popleft())
        while pending:
            yield from self.result(pending.popleft())

    def dying(self) -> ConnectionError:
        return ConnectionError(f"{self.address}: its workers keep dying at this work")

    def _submit(
        self, function: Callable, payload: bytes, *more: "Future", worker: str | None
    ) -> "Future":
        self.sent += len(payload)
        key = f"partsmodel{function.__name__}-{uuid.uuid4().hex}"
        with self._connected(), warnings.catch_warnings():
            warnings.filterwarnings("ignore", "Sending large graph")
            return self._client.submit(function, payload, *more, key=key, workers=worker)

    @contextmanager
    def _connected(self) -> Iterator[None]:
        from distributed import KilledWorker

        try:
            yield
        except KilledWorker:
            raise self.dying() from None
        except Exception as error:
            if isinstance(missing := error.__cause__ or error, ImportError):
                raise InputError(
                    f"{self.address}: the scheduler or a worker says: {missing}"
                ) from None
            cut = isinstance(error, CancelledError | OSError) and not isinstance(
                error, TimeoutError
            )
            if cut or self._client.status != "running":
                raise ConnectionError(f"{self.address}: lost the Dask scheduler") from error
            raise


def _chunks(items: Iterable[T], size: Callable[[T], int]) -> Iterator[list[T]]:
    chunk: list[T] = []
    for item in items:
        chunk.append(item)
        if len(chunk) == CHUNK_ITEMS or sum(map(size, chunk)) >= CHUNK_BYTES:
            yield chunk
            chunk = []
    if chunk:
        yield chunk


class _Placed:
    """Made on first use. If Dask moves it or spills it, only the way to make it goes."""

    def __init__(self, payload: bytes) -> None:
        self._payload, self._lock = payload, threading.Lock()
        self._made: Any = None

    def __reduce__(self) -> tuple:
        return _Placed, (self._payload,)

    def get(self) -> Any:
        with self._lock:
            if self._made is None:
                version = software().encode()
                if not self._payload.startswith(version):
                    raise InputError("a worker has another version of partsmodel: install the same")
                self._made = pickle.loads(self._payload.removeprefix(version))()
            return self._made


def _make(payload: bytes) -> _Placed:
    return _Placed(payload)


def _call(payload: bytes, placed: _Placed) -> bytes:
    """Failures that are no bug travel as answers, which keeps them apart from Dask's own."""
    try:
        with one_blas_thread():
            answer = placed.get()(pickle.loads(payload))
    except (InputError, OSError, MemoryError, WorkerLost) as error:
        answer = error
    return pickle.dumps(answer, 5)


def _for_each(make: Callable[[], Callable]) -> Callable[[list], list]:
    function = make()
    return lambda items: [function(item) for item in items]
