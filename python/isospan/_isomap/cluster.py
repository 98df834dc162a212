"""The client side of a fit on a Dask cluster."""

import os
import time
import uuid
from collections.abc import Callable, Iterator
from concurrent.futures import CancelledError
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from functools import partial
from typing import Any

import numpy as np

from .. import _core
from .worker import PAUSE_FRACTION, describe_worker

# Tasks per worker thread in one pass. Queued tasks can be stolen by an idle or new worker.
_TASKS_PER_THREAD = 2
# Minimum tasks in one pass. Dask scales an adaptive cluster to at most one thread per task, and
# learns their duration only when the first has finished.
_MIN_TASKS = 16
# Inputs of each task in the reduction tree.
_FAN_IN = 8
# Submissions of one request, if workers die and scattered data is lost.
_MAX_ATTEMPTS = 5
# A worker holds a job twice: as received, and decoded. The core checks its later allocations.
_JOB_COPY_COUNT = 2

_client: ContextVar[Any] = ContextVar("isospan_client", default=None)
# (process id, client) of every open `on_cluster` block, for threads without their own block.
# A new thread, such as joblib's, does not inherit context variables.
_open_blocks: list[tuple[int, Any]] = []


@contextmanager
def on_cluster(client: Any) -> Iterator[None]:
    """Run the Isomap fits inside the block on a Dask cluster.

    While the block is open, it also applies to the other threads of this process, unless they have
    a block of their own.

    Parameters
    ----------
    client : distributed.Client
        A synchronous client whose workers have this version of isospan. The fitted models are
        ordinary local ones.
    """
    from distributed import Client

    if not isinstance(client, Client) or client.asynchronous:
        raise TypeError(f"on_cluster needs a synchronous distributed.Client, not {client!r}")
    token, block = _client.set(client), (os.getpid(), client)
    _open_blocks.append(block)
    try:
        yield
    finally:
        _open_blocks.remove(block)
        _client.reset(token)


def _get_client() -> Any:
    """Return the client of this thread's block, or else of the process's latest block, or None."""
    if (client := _client.get()) is not None:
        return client
    clients = [client for pid, client in _open_blocks[:] if pid == os.getpid()]
    if not clients:
        return None
    from distributed import get_worker

    # A task of an in-process worker must not wait for other tasks, which could need its thread.
    with suppress(ValueError):
        get_worker()
        return None
    return clients[-1]


def is_active() -> bool:
    """Return whether a fit that starts now runs on a cluster."""
    return _get_client() is not None


@contextmanager
def open_session() -> Iterator[Session | None]:
    """Yield a session on the current cluster, if there is one, and close it afterwards."""
    if (client := _get_client()) is None:
        yield None
        return
    session = Session(client)
    try:
        yield session
    finally:
        session.close()


def _wrap_worker_function(name: str) -> Callable[..., Any]:
    """Wrap `worker.<name>` in a closure that unpickles without isospan and checks its version."""
    version = _core.__version__

    def call(*args: Any) -> Any:
        from importlib import import_module

        try:
            worker_version = import_module("isospan").__version__
        except ImportError, AttributeError:
            raise RuntimeError(
                f"isospan is not installed on a worker; it needs {version}"
            ) from None
        if worker_version != version:
            raise RuntimeError(f"a worker has isospan version {worker_version}; it needs {version}")
        return getattr(import_module("isospan._isomap.worker"), name)(*args)

    # Dask estimates durations per task name, from which it scales an adaptive cluster.
    call.__name__ = f"isospan_{name}"
    return call


class Session:
    """Implements the core's `Cluster` trait: one broadcast job, and one request on it at a time."""

    def __init__(self, client: Any) -> None:
        self._client, self._name = client, f"isospan-{uuid.uuid4().hex}"
        self._job = self._request = b""
        self._max_tasks = self._attempts = 0
        self._job_future: Any = None
        self._placeholders: list[Any] = []
        self._tasks: list[Any] = []
        # The scattered request, then the reduction tree, with its root last.
        self._auxiliary: list[Any] = []
        for reply in client.run(_wrap_worker_function("ping"), on_error="return").values():
            if reply is not None and not isinstance(reply, OSError):  # OSError: the worker died.
                raise reply

    def broadcast(self, job: bytes) -> None:
        self._release_job()
        self._job = job

    def start(self, request: bytes, max_tasks: int) -> None:
        self._request, self._max_tasks, self._attempts = request, max_tasks, 0
        self._submit()

    def poll(self) -> tuple[float, Any]:
        total = self._auxiliary[-1]
        try:
            # A timeout on `result` would also cut off the transfer of a large result.
            total.exception(timeout=0.2)
        except TimeoutError:
            return sum(task.done() for task in self._tasks) / len(self._tasks), None
        try:
            result = total.result()
        except Exception:
            # Dask reruns a dead worker's tasks itself, but cannot recompute scattered data.
            if self._attempts == _MAX_ATTEMPTS or not (total.cancelled() or self._has_lost_data()):
                raise
            self._submit()
            return 0.0, None
        self._release_request()
        return 1.0, result

    def close(self) -> None:
        """Free the scattered data, and cancel running tasks, which Dask would let finish."""
        futures = [*self._tasks, *self._auxiliary, *self._placeholders]
        if self._job_future is not None:
            futures.append(self._job_future)
        # A closed cluster has nothing to free, and its error must not mask the fit's own.
        with suppress(Exception):
            self._client.cancel(futures)
            if self._tasks:
                self._client.run(
                    _wrap_worker_function("cancel_session"), self._name, on_error="ignore"
                )

    def _release_request(self) -> None:
        # Tracebacks keep futures alive until the next garbage collection, so release them now.
        for future in (*self._tasks, *self._auxiliary):
            future.release()
        self._tasks, self._auxiliary = [], []

    def _release_job(self) -> None:
        for placeholder in self._placeholders:
            placeholder.release()
        if self._job_future is not None:
            self._job_future.release()
        self._job_future, self._placeholders = None, []

    def _submit_placeholder(self, *data: Any) -> None:
        """Submit a task that never runs, since it needs a resource that no worker has.

        While it waits, an adaptive cluster keeps a worker running, and Dask's memory manager keeps
        one more replica of the data.
        """
        ping = _wrap_worker_function("ping")
        placeholder = self._client.submit(ping, *data, resources={self._name: 1}, pure=False)
        self._placeholders.append(placeholder)

    def _has_lost_data(self) -> bool:
        return any(future.status != "finished" for future in (self._job_future, self._auxiliary[0]))

    def _check_worker_memory(self) -> None:
        """Raise MemoryError if the job would make Dask pause or kill a worker."""

        def read_memory(dask_worker: Any) -> tuple[int | None, int]:
            return dask_worker.memory_manager.memory_limit, dask_worker.monitor.get_process_memory()

        required = _JOB_COPY_COUNT * len(self._job)
        for address, (limit, used) in self._client.run(read_memory, on_error="ignore").items():
            if limit and required > (free := max(0, PAUSE_FRACTION * limit - used)):
                raise MemoryError(
                    f"on {describe_worker(address, limit)}, the data of this fit needs "
                    f"{required / 1e6:.0f} MB of memory, and {free / 1e6:.0f} MB is available; use "
                    "fewer workers with more memory each, or fit outside on_cluster"
                )

    def _scatter(self, data: bytes) -> Any:
        return self._client.scatter([np.frombuffer(data, np.uint8)], hash=False)[0]

    def _submit(self) -> None:
        while True:
            if self._attempts:
                self._release_request()
                self._release_job()
            self._attempts += 1
            if not self._placeholders:
                self._submit_placeholder()
            # `wait_for_workers` right after a worker's death can corrupt the cluster's worker list.
            while not (threads := self._client.nthreads()):
                time.sleep(0.1)
            try:
                return self._submit_to(threads)
            except OSError, KeyError, CancelledError:
                # A worker died during a scatter, or before the scattered data was used.
                if self._attempts == _MAX_ATTEMPTS:
                    raise

    def _submit_to(self, threads: dict[str, int]) -> None:
        slots = [worker for worker in sorted(threads) for _ in range(threads[worker])]
        task_count = min(self._max_tasks, max(_MIN_TASKS, _TASKS_PER_THREAD * len(slots)))
        if self._job_future is None:
            self._check_worker_memory()
            self._job_future = self._scatter(self._job)
        # The first placeholder holds no data; each replica of the job needs one that does.
        while len(self._placeholders) <= len(threads):
            self._submit_placeholder(self._job_future)
        request = self._scatter(self._request)
        # A task goes to the same worker in each pass, where its blocks may be cached.
        submit = partial(self._client.submit, pure=False, allow_other_workers=True)
        assigned = [slots[task * len(slots) // task_count] for task in range(task_count)]
        run_task = partial(submit, _wrap_worker_function("run_task"), self._name, self._job_future)
        combine = partial(submit, _wrap_worker_function("combine_results"))
        self._auxiliary.append(request)
        for task, worker in enumerate(assigned):
            self._tasks.append(run_task(request, task, task_count, workers=[worker]))
        # The first level of the reduction tree adds up the tasks of one thread.
        level, size = self._tasks, max(_TASKS_PER_THREAD, task_count // len(slots))
        while len(level) > 1 or level is self._tasks:
            starts = range(0, len(level), size)
            level = [
                combine(*level[start : start + size], workers=[assigned[start]]) for start in starts
            ]
            assigned, size = assigned[::size], _FAN_IN
            self._auxiliary += level
