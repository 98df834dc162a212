"""Under `ulimit -v`, a call finishes or raises MemoryError. It never aborts the process."""

import os
import pickle
import subprocess
import sys
import traceback
from pathlib import Path

import isospan
import numpy as np
import pytest
from isospan import Isomap
from scipy import sparse

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="only Linux enforces the limit")

FINISHED, MEMORY_ERROR, FAILED = 0, 3, 4


def sample_normal(row_count, column_count):
    return np.random.default_rng(0).normal(size=(row_count, column_count))


def prepare_exact_fit():
    X = sample_normal(9000, 6)
    return lambda: Isomap(n_neighbors=5, tol=1e-2).fit(X)


def prepare_radius_fit():
    X = sample_normal(30_000, 3)
    return lambda: Isomap(n_neighbors=None, radius=3).fit(X)


def prepare_landmark_fit():
    X = sample_normal(100_000, 2)
    return lambda: Isomap(n_neighbors=10, landmarks=5).fit(X).graph_


def prepare_sparse_graph():
    X = sparse.random_array((3000, 4000), density=0.02, format="csr", rng=0)
    return lambda: isospan.neighborhood_graph(X, n_neighbors=200, metric="cosine")


def prepare_pickle_round_trip():
    model = Isomap(n_neighbors=10, landmarks=5).fit(sample_normal(100_000, 2))
    return lambda: pickle.loads(pickle.dumps(model)).transform([[0, 0]])


def prepare_trustworthiness():
    X = sample_normal(100_000, 2)
    return lambda: isospan.trustworthiness(X, X, n_neighbors=10)


def run_with_limit(work, megabytes):
    """Return the exit code of `work` in a forked child that may map `megabytes` more."""
    import resource

    if child := os.fork():
        return os.waitstatus_to_exitcode(os.waitpid(child, 0)[1])
    mapped = int(Path("/proc/self/statm").read_text().split()[0]) * resource.getpagesize()
    resource.setrlimit(resource.RLIMIT_AS, (mapped + (megabytes << 20),) * 2)
    try:
        work()
    except MemoryError:
        os._exit(MEMORY_ERROR)
    except BaseException:
        traceback.print_exc()
        os._exit(FAILED)
    os._exit(FINISHED)


def run_with_limits(prepare, *limits):
    """Try each of `limits`, in MB, until one suffices. A new process has no freed heap to reuse."""
    command = [sys.executable, "-W", "ignore", __file__, prepare.__name__, *map(str, limits)]
    return [int(code) for code in subprocess.check_output(command).split()]


def test_geodesic_cache_shrinks_to_available_memory():
    assert run_with_limits(prepare_exact_fit, 120) == [FINISHED]


def test_oversized_graph_raises_memory_error():
    assert run_with_limits(prepare_radius_fit, 200, 1000) == [MEMORY_ERROR, MEMORY_ERROR]


@pytest.mark.parametrize(
    "prepare",
    [
        prepare_landmark_fit,
        prepare_sparse_graph,
        prepare_pickle_round_trip,
        prepare_trustworthiness,
    ],
)
def test_low_memory_limit_raises_memory_error(prepare):
    *failures, last = run_with_limits(prepare, *np.geomspace(10, 600, 16, dtype=int))
    assert set(failures) == {MEMORY_ERROR}
    assert last == FINISHED


if __name__ == "__main__":
    work = globals()[sys.argv[1]]()
    for limit in sys.argv[2:]:
        code = run_with_limit(work, int(limit))
        print(code, flush=True)
        if code == FINISHED:
            break
