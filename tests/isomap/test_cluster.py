"""Fits on a real cluster of worker processes, on loopback."""

import _thread
import asyncio
import itertools
import multiprocessing
import os
import pickle
import signal
import sys
import time
from contextlib import contextmanager, suppress
from importlib import import_module
from multiprocessing import forkserver
from types import SimpleNamespace

import dask
import joblib
import numpy as np
import pytest
from distributed import Client, Event, LocalCluster
from isospan import Isomap, on_cluster
from isospan._isomap.cluster import Session
from shapes import roll
from sklearn.model_selection import cross_val_score

ROLL = roll(6000)[0]
NOISE = np.random.default_rng(0).normal(size=(1500, 30))
OPTIONS = {"threads_per_worker": 1, "host": "127.0.0.1", "dashboard_address": "127.0.0.1:0"}


@pytest.fixture(scope="module", autouse=True)
def preloaded_forkserver():
    """Fork workers from a process that has done the imports, which take seconds for each."""
    if sys.platform != "linux":
        yield
        return
    multiprocessing.set_forkserver_preload(["distributed", "isospan"])
    forkserver.ensure_running()
    with dask.config.set({"distributed.worker.multiprocessing-method": "forkserver"}):
        yield


@pytest.fixture(scope="module")
def shared_client():
    # After this timeout, Dask retires a dead worker's replacement if that is restarting too.
    timeout_config = dask.config.set({"distributed.deploy.lost-worker-timeout": "1 day"})
    with timeout_config, LocalCluster(n_workers=2, **OPTIONS) as cluster, Client(cluster) as client:
        yield client


@pytest.fixture
def client(shared_client):
    """A client with two workers. Asserts that the test leaves no data or tasks on them."""
    scale_cluster(shared_client, 2)
    yield shared_client
    wait_until(lambda: not any(shared_client.run(count_held_items).values()))


def count_held_items(dask_worker):
    return len(dask_worker.data) + dask_worker.state.executing_count


def wait_until(condition):
    deadline = time.monotonic() + 60
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.05)


def scale_cluster(client, workers):
    client.cluster.scale(workers)
    wait_until(lambda: len(client.nthreads()) == workers)


def hook_after_start(monkeypatch, number, action):
    """Call `action` after the tasks of pass `number`, counted from 1, have been submitted."""
    start, calls = Session.start, []

    def spy(*args):
        start(*args)
        calls.append(None)
        if len(calls) == number:
            action()

    monkeypatch.setattr(Session, "start", spy)


def hook_scheduler_message(monkeypatch, client, message, action):
    """Await `action(count)` before the scheduler handles each `message`, counted from 1."""
    handlers, count = client.cluster.scheduler.handlers, itertools.count(1)
    handle = handlers[message]

    async def spy(**arguments):
        await action(next(count))
        return await handle(**arguments)

    monkeypatch.setitem(handlers, message, spy)
    # From version 2027.1, the scheduler caches its handler lookups.
    monkeypatch.setattr(client.cluster.scheduler, "_get_handler_cache", {}, raising=False)


def assert_matches_local_fit(client, X, **params):
    with on_cluster(client):
        model = Isomap(n_neighbors=10, **params).fit(X)
    model, local = pickle.loads(pickle.dumps(model)), Isomap(n_neighbors=10, **params).fit(X)
    np.testing.assert_allclose(model.embedding_, local.embedding_, rtol=0, atol=1e-9)
    np.testing.assert_allclose(
        model.transform(X[:9] + 0.1), local.transform(X[:9] + 0.1), rtol=0, atol=1e-9
    )


def count_executed_tasks(dask_worker):
    return dask_worker.state.executed_count


@pytest.mark.parametrize(
    ("X", "params"),
    [
        (ROLL, {}),
        (ROLL, {"landmarks": 100}),
        (NOISE, {"max_memory": 10**6}),
        (NOISE > 0, {"metric": "jaccard"}),
        (NOISE, {"metric": "mahalanobis"}),
    ],
    ids=["exact", "landmarks", "brute force", "bits", "fitted metric"],
)
def test_result_matches_local_fit(client, X, params):
    before = client.run(count_executed_tasks)
    assert_matches_local_fit(client, X, **params)
    assert all(count > before[worker] for worker, count in client.run(count_executed_tasks).items())


def test_graph_is_scattered_once(client, monkeypatch):
    sent, scatter = [], Session._scatter
    monkeypatch.setattr(
        Session,
        "_scatter",
        lambda self, data: sent.append(data is self._job) or scatter(self, data),
    )
    assert_matches_local_fit(client, ROLL)
    assert sent.count(True) == 1 < sent.count(False)


def test_verbose_shows_progress_of_cluster_fit(client, capfd):
    with on_cluster(client):
        Isomap(verbose=True).fit(NOISE)
    assert "geodesics: 100%" in capfd.readouterr().err


@pytest.mark.parametrize("kill_count", [1, 2])
def test_fit_survives_killed_workers(client, monkeypatch, kill_count):
    def kill():
        with suppress(OSError):
            client.run(os._exit, 1, workers=sorted(client.nthreads())[:kill_count])

    before = set(client.nthreads())
    hook_after_start(monkeypatch, 2, kill)
    assert_matches_local_fit(client, roll(15_000)[0])
    wait_until(lambda: len(set(client.nthreads()) - before) == kill_count)


@pytest.mark.parametrize(
    ("message", "number"),
    [("broadcast", 1), ("scatter", 1), ("scatter", 3), ("gather", 1)],
    ids=["the version check", "sending the graph", "sending vectors", "fetching sums"],
)
def test_fit_survives_workers_killed_between_tasks(client, monkeypatch, message, number):
    workers = client.run(os.getpid)

    async def kill(count):
        # This does not yield, so the scheduler goes on to contact workers that it considers alive.
        for pid in workers.values() if count == number else ():
            os.kill(pid, signal.SIGTERM)

    hook_scheduler_message(monkeypatch, client, message, kill)
    assert_matches_local_fit(client, ROLL)
    wait_until(lambda: len(client.nthreads().keys() - workers) == 2)


def test_slow_result_is_gathered_once(client, monkeypatch):
    passes, start = [], Session.start

    async def delay(count):
        assert count == len(passes)
        await asyncio.sleep(0.3)

    monkeypatch.setattr(Session, "start", lambda *args: passes.append(start(*args)))
    hook_scheduler_message(monkeypatch, client, "gather", delay)
    assert_matches_local_fit(client, ROLL)


def test_worker_added_during_fit_is_used(client, monkeypatch):
    scale_cluster(client, 1)
    hook_after_start(monkeypatch, 1, lambda: scale_cluster(client, 2))
    assert_matches_local_fit(client, ROLL)
    assert all(client.run(count_executed_tasks).values())


def record_outcomes():
    """Make this worker record the outcome of each task."""
    worker = import_module("isospan._isomap.worker")
    worker.original_run_task, worker.outcomes = worker.run_task, []

    def run(*args):
        try:
            result = worker.original_run_task(*args)
        except RuntimeError as error:
            worker.outcomes.append(str(error))
            raise
        worker.outcomes.append("finished")
        return result

    worker.run_task = run


def collect_outcomes():
    worker = import_module("isospan._isomap.worker")
    worker.run_task = worker.original_run_task
    return set(worker.outcomes)


def test_sigint_cancels_running_tasks(client, monkeypatch, default_sigint_handler):
    def get_running_counts():
        return client.run(lambda dask_worker: dask_worker.state.executing_count).values()

    def interrupt():
        wait_until(lambda: all(get_running_counts()))
        _thread.interrupt_main()

    client.run(record_outcomes)
    hook_after_start(monkeypatch, 1, interrupt)
    with pytest.raises(KeyboardInterrupt), on_cluster(client):
        Isomap(n_neighbors=5).fit(np.random.default_rng(0).normal(size=(300_000, 40)))
    wait_until(lambda: not any(get_running_counts()))
    assert list(client.run(collect_outcomes).values()) == [{"the fit was cancelled"}] * 2


@pytest.mark.parametrize(
    ("version", "cause"), [(None, "not installed"), ("0.0.1", "version 0.0.1")]
)
def test_worker_version_mismatch_raises(client, version, cause):
    def replace_module():
        other = version and SimpleNamespace(__version__=version)
        sys.original_isospan, sys.modules["isospan"] = import_module("isospan"), other

    worker = list(client.nthreads())[:1]
    client.run(replace_module, workers=worker)
    try:
        with pytest.raises(RuntimeError, match=cause), on_cluster(client):
            Isomap().fit(ROLL)
    finally:
        client.run(lambda: sys.modules.update(isospan=sys.original_isospan), workers=worker)


def test_on_cluster_rejects_non_client():
    with pytest.raises(TypeError, match=r"distributed\.Client"), on_cluster("localhost"):
        pass


def count_job_replicas(session, client):
    return len(client.who_has([session._job_future])[session._job_future.key])


def test_memory_manager_keeps_replicas_between_passes(client, monkeypatch):
    replicas, start = [], Session.start

    def spy(session, *args):
        if session._job_future is not None:
            before = count_job_replicas(session, client)
            client.amm.run_once()
            time.sleep(0.2)
            replicas.append((before, count_job_replicas(session, client)))
        start(session, *args)

    monkeypatch.setattr(Session, "start", spy)
    assert_matches_local_fit(client, ROLL)
    assert (2, 2) in replicas
    assert all(before == after for before, after in replicas)


def read_resident_bytes(client):
    return client.run(lambda dask_worker: dask_worker.monitor.get_process_memory())


@contextmanager
def limit_worker_memory(client, compute_limit):
    """Set each worker's memory limit to `compute_limit(its resident bytes)` within the block."""

    def swap_limit(limits, dask_worker):
        manager = dask_worker.memory_manager
        previous, manager.memory_limit = manager.memory_limit, limits[dask_worker.address]
        return previous

    limits = {address: compute_limit(used) for address, used in read_resident_bytes(client).items()}
    original_limits = client.run(swap_limit, limits)
    try:
        yield
    finally:
        client.run(swap_limit, original_limits)


@pytest.mark.skipif(sys.platform != "linux", reason="needs freed memory to leave the resident set")
def test_geodesic_cache_stays_within_worker_memory_limit(client, monkeypatch):
    X, readings, close = np.random.default_rng(0).normal(size=(4000, 10)), [], Session.close

    def measure_growth():
        before = read_resident_bytes(client)
        with on_cluster(client):
            Isomap(n_neighbors=10, tol=1e-2).fit(X)
        return max(readings[-1][address] - before[address] for address in before)

    monkeypatch.setattr(
        Session, "close", lambda self: readings.append(read_resident_bytes(client)) or close(self)
    )
    # The cache may take a worker to half of its limit: here, 5 MB above its current size.
    with limit_worker_memory(client, lambda used: 2 * (used + 5 * 10**6)):
        assert measure_growth() < 15e6
    assert measure_growth() > 20e6


@pytest.mark.parametrize(
    ("dtype", "metric"), [(np.float64, "euclidean"), (np.uint8, "cosine")], ids=["rows", "index"]
)
def test_worker_without_enough_memory_raises_memory_error(client, dtype, metric):
    X = np.random.default_rng(0).integers(0, 255, (1200, 5000)).astype(dtype)
    addresses = set(client.nthreads())
    with (
        limit_worker_memory(client, lambda used: int((used + 40e6) / 0.8)),
        pytest.raises(MemoryError, match=r"memory_limit=\d+ MB.* needs \d+.* MB"),
        on_cluster(client),
    ):
        Isomap(n_neighbors=10, metric=metric).fit(X)
    assert set(client.nthreads()) == addresses


def test_fits_in_joblib_threads_use_the_cluster(client, monkeypatch):
    sessions, close = [], Session.close
    monkeypatch.setattr(Session, "close", lambda self: sessions.append(self) or close(self))
    model = Isomap(n_neighbors=10)
    with joblib.parallel_config(backend="threading"):
        expected = cross_val_score(model, ROLL[:1500], cv=2, n_jobs=2)
        assert not sessions
        before = sum(client.run(count_executed_tasks).values())
        with on_cluster(client):
            actual = cross_val_score(model, ROLL[:1500], cv=2, n_jobs=2)
    assert len(sessions) == 2 and sum(client.run(count_executed_tasks).values()) > before
    np.testing.assert_allclose(actual, expected)


def test_adaptive_target_follows_the_duration_of_pass_tasks(client, monkeypatch):
    """With one worker and tasks known to take 10 s, Dask must ask for at least 8 workers."""
    scheduler, targets, submit = client.cluster.scheduler, [], Session._submit_to

    async def read_target():
        return scheduler.adaptive_target()

    def spy(session, threads):
        if targets:
            return submit(session, threads)
        scheduler.task_prefixes["isospan_run_task"].duration_average = 10
        # A blocked thread keeps every task of the pass pending.
        event, address = Event(), min(threads)
        blockers = [client.submit(event.wait, workers=[worker], pure=False) for worker in threads]
        wait_until(lambda: all(client.processing().values()))
        submit(session, {address: 1})
        wait_until(lambda: all(task.key in scheduler.tasks for task in session._tasks))
        targets.append(client.sync(read_target))
        event.set()
        client.gather(blockers)

    assert_matches_local_fit(client, ROLL[:1500])
    assert scheduler.task_prefixes["isospan_combine_results"].duration_average > 0
    monkeypatch.setattr(Session, "_submit_to", spy)
    assert_matches_local_fit(client, ROLL)
    assert targets[0] >= 8


def test_fit_scales_up_adaptive_cluster():
    with LocalCluster(n_workers=0, **OPTIONS) as cluster, Client(cluster) as client:
        cluster.adapt(minimum=0, maximum=2, interval="100ms")
        assert_matches_local_fit(client, ROLL)
        wait_until(lambda: not client.nthreads())
