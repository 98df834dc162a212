"""Thread counts and progress bars for calls into the Rust core."""

import os
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

import sklearn  # noqa: F401  # Loads OpenMP, whose CPU binding is read below.

from . import _core
from ._warnings import warn_caller

# A progress callback of (stage name, completed work units, total work units, whether an approximate
# neighbor search could replace the exact one that is running).
type Monitor = Callable[[str, int, int, bool], None]
# The last argument of a long call into the core: (thread count, progress callback).
type Run = tuple[int, Monitor | None]

_PINNING_VARIABLES = ("OMP_PROC_BIND", "OMP_PLACES", "GOMP_CPU_AFFINITY")


def _read_default_thread_count() -> int:
    core_count = _core.cores()
    limit = os.environ.get("OMP_NUM_THREADS", "").partition(",")[0].strip()
    return min(core_count, int(limit)) if limit.isdecimal() and int(limit) > 0 else core_count


# Read once, as OpenMP does. Dask later sets the variable in its client, intended for the workers.
_default_thread_count = _read_default_thread_count()


def _find_pinning_variable() -> str | None:
    """Return the variable by which OpenMP has bound this thread to some of the CPUs, if any."""
    if not hasattr(os, "sched_getaffinity") or len(os.sched_getaffinity(0)) == os.cpu_count():
        return None
    if os.environ.get("OMP_PROC_BIND", "").strip().lower() == "false":
        return None
    return next((name for name in _PINNING_VARIABLES if os.environ.get(name)), None)


_pinning_variable = _find_pinning_variable()


def _warn_if_pinned() -> None:
    """Warn, once per process, that the core's threads inherit OpenMP's CPU binding."""
    global _pinning_variable
    name, _pinning_variable = _pinning_variable, None
    warn_caller(
        f"{name} is set, so scikit-learn's OpenMP runtime has bound this thread to "
        f"{_core.cores()} of {os.cpu_count()} CPUs. isospan's threads inherit that binding, "
        "whatever n_jobs is. Start Python with OMP_PROC_BIND=false to use every core."
    )


def get_thread_count(n_jobs: int | None = None) -> int:
    """Return the thread count. A negative `n_jobs` means all cores but `-n_jobs - 1`."""
    if n_jobs == 0:
        raise ValueError("n_jobs must not be 0")
    if _pinning_variable and n_jobs != 1:
        _warn_if_pinned()
    if n_jobs is None:
        return _default_thread_count
    if n_jobs > 0:
        return int(n_jobs)
    return max(1, _core.cores() + 1 + int(n_jobs))


@contextmanager
def configure_run(
    n_jobs: int | None = None, verbose: bool | int = False, monitor: Monitor | None = None
) -> Iterator[Run]:
    """Yield the `run` argument of a long call, and close its progress bars afterwards."""
    if not verbose:
        yield get_thread_count(n_jobs), monitor
        return
    bars = _ProgressBars(monitor)
    try:
        yield get_thread_count(n_jobs), bars
    finally:
        bars.close()


class _ProgressBars:
    """Shows one tqdm bar per stage name. A bar resets when its stage restarts."""

    def __init__(self, monitor: Monitor | None) -> None:
        self._monitor = monitor
        self._bars: dict[str, Any] = {}

    def __call__(self, stage: str, done: int, total: int, can_approximate: bool = False) -> None:
        from tqdm.auto import tqdm

        if self._monitor is not None:
            self._monitor(stage, done, total, can_approximate)
        if stage not in self._bars:
            self._bars[stage] = tqdm(desc=stage, total=total)
        bar = self._bars[stage]
        if done < bar.n:
            bar.reset()
        bar.total = total
        bar.update(done - bar.n)
        if done == total:
            bar.refresh()

    def close(self) -> None:
        for bar in self._bars.values():
            bar.close()
