"""Threads, forks, Ctrl-C and progress bars."""

import multiprocessing
import os
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from isospan import Isomap, _core, _parallel
from isospan._parallel import get_thread_count
from shapes import roll

X = roll(3000)[0]


def compute_embedding():
    return Isomap(n_neighbors=5, n_jobs=2).fit_transform(X)


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux forks safely")
def test_fit_after_fork():
    expected = compute_embedding()
    with multiprocessing.get_context("fork").Pool(1) as pool:
        np.testing.assert_array_equal(pool.apply_async(compute_embedding).get(60), expected)


def test_concurrent_fit_and_transform():
    model = Isomap(n_neighbors=5, landmarks=50).fit(X)
    with ThreadPoolExecutor(4) as pool:
        results = list(pool.map(lambda _: [compute_embedding(), model.transform(X[:99])], range(4)))
    np.testing.assert_equal(results, [[compute_embedding(), model.transform(X[:99])]] * 4)


def test_sigint_cancels_fit(expect_interrupt):
    model = Isomap(n_neighbors=5, verbose=True)
    with expect_interrupt():
        model.fit(np.random.default_rng(0).normal(size=(60_000, 100)))
    assert not hasattr(model, "embedding_")


def test_global_numpy_rng_is_not_used():
    before = np.random.get_state()
    compute_embedding()
    np.testing.assert_equal(np.random.get_state(), before)


def run_python(code, **variables):
    command = [sys.executable, "-W", "always", "-c", code]
    return subprocess.run(
        command, env=os.environ | variables, capture_output=True, text=True, check=True
    )


def test_omp_num_threads_caps_only_the_default_thread_count():
    code = "from isospan._parallel import get_thread_count as f; print(f(None), f(3), f(-1))"
    process = run_python(code, OMP_NUM_THREADS="1")
    assert process.stdout.split() == ["1", "3", str(_core.cores())]
    assert process.stderr == ""


@pytest.mark.skipif(sys.platform != "linux" or os.cpu_count() < 2, reason="needs CPU affinity")
def test_openmp_binding_warns_once():
    code = "import isospan; [isospan.Isomap(n_neighbors=2).fit([[0], [1], [3]]) for _ in range(2)]"
    stderr = run_python(code, OMP_PLACES="cores").stderr
    assert stderr.count("UserWarning") == 1
    assert stderr.startswith("<string>:1: UserWarning: OMP_PLACES is set")


@pytest.mark.skipif(sys.platform != "linux", reason="needs CPU affinity")
@pytest.mark.parametrize(
    ("variables", "cpu_count", "expected"),
    [
        ({"OMP_PROC_BIND": "true"}, 1, "OMP_PROC_BIND"),
        ({"OMP_PROC_BIND": "true"}, 8, None),
        ({"OMP_PROC_BIND": "FALSE", "OMP_PLACES": "cores"}, 1, None),
        ({}, 1, None),
    ],
)
def test_pinning_variable_is_identified(variables, cpu_count, expected, monkeypatch):
    monkeypatch.setattr(os, "environ", variables)
    monkeypatch.setattr(os, "cpu_count", lambda: 8)
    monkeypatch.setattr(os, "sched_getaffinity", lambda pid: set(range(cpu_count)))
    assert _parallel._find_pinning_variable() == expected


def test_omp_num_threads_is_read_once(monkeypatch):
    before = get_thread_count(None)
    monkeypatch.setenv("OMP_NUM_THREADS", "1" if before > 1 else "2")
    assert get_thread_count(None) == before


def test_verbose_shows_a_bar_for_each_stage(capfd):
    Isomap(n_neighbors=5, landmarks=50).fit(X)
    assert capfd.readouterr() == ("", "")
    Isomap(n_neighbors=5, landmarks=50, verbose=True).fit(X)
    stderr = capfd.readouterr().err
    assert all(f"{stage}: 100%" in stderr for stage in ["neighbors", "landmarks", "geodesics"])
