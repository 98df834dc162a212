"""The worker side of a fit on a Dask cluster."""

import operator
import threading
import weakref
from collections import deque
from functools import reduce
from typing import Any

import numpy as np
from numpy.typing import NDArray

from .. import _core

# Geodesics are cached up to this fraction of a worker's memory limit. Dask spills at 0.6.
_CACHE_FRACTION = 0.5
# By default Dask pauses a worker at this fraction, and kills it at 0.95.
PAUSE_FRACTION = 0.8

_lock = threading.Lock()
# Decoded jobs, with their cached geodesics, by the id of the scattered array that owns them.
_jobs: dict[int, _core.ClusterJob] = {}
_cancelled_sessions: deque[str] = deque(maxlen=64)


def ping() -> None:
    """Do nothing. The wrapper that calls this has checked the worker's isospan version."""


def run_task(
    session: str,
    job: NDArray[np.uint8],
    request: NDArray[np.uint8],
    task_index: int,
    task_count: int,
) -> Any:
    """Run part `task_index` of `task_count` of a request, on one thread."""

    def check_cancelled(*progress: object) -> None:
        if session in _cancelled_sessions:
            raise RuntimeError("the fit was cancelled")

    from distributed import get_worker

    worker = get_worker()
    limit = worker.memory_manager.memory_limit
    with _lock:
        if id(job) not in _jobs:
            used = worker.monitor.get_process_memory()
            cache_bytes = max(0, int(_CACHE_FRACTION * limit - used)) if limit else None
            _jobs[id(job)] = _core.ClusterJob(job, cache_bytes)
            weakref.finalize(job, _jobs.pop, id(job))
    resident_limit = int(PAUSE_FRACTION * limit) if limit else None
    run = 1, check_cancelled
    try:
        return _jobs[id(job)].run(request, task_index, task_count, resident_limit, run)
    except MemoryError as error:
        raise MemoryError(f"on {describe_worker(worker.address, limit)}, {error}") from None


def describe_worker(address: str, limit: int | None) -> str:
    """Return the address and the memory limit of a worker, for a MemoryError."""
    return f"the Dask worker {address}" + (f" (memory_limit={limit / 1e6:.0f} MB)" if limit else "")


def combine_results(*results: Any) -> Any:
    """Sum arrays, or concatenate lists, in argument order."""
    return reduce(operator.add, results)


def cancel_session(session: str) -> None:
    """Make the running tasks of `session` raise at their next progress report."""
    _cancelled_sessions.append(session)
