"""Builds and runs the programs that time dlib and the Rust crate.

dlib's needs g++, libdlib-dev and libopenblas-dev. Run this file to build both ahead of time.
"""

import json
import os
import subprocess
import tempfile
from functools import cache
from pathlib import Path

import numpy as np
from scipy import sparse

ROOT = Path(__file__).resolve().parent.parent


@cache
def build_dlib_driver():
    source, program = ROOT / "benches/dlib_driver.cpp", ROOT / "target/dlib_driver"
    if not program.exists() or program.stat().st_mtime < source.stat().st_mtime:
        program.parent.mkdir(exist_ok=True)
        flags = ["-std=c++17", "-O3", "-march=native", "-DNDEBUG"]
        subprocess.run(["g++", *flags, source, "-o", program, "-ldlib", "-lopenblas"], check=True)
    return program


@cache
def build_rust_driver():
    command = "cargo build --quiet --release --bench dictionary_driver --message-format json"
    lines = subprocess.check_output(command.split(), cwd=ROOT).splitlines()
    return next(path for line in lines if (path := json.loads(line).get("executable")))


def run(program, task, X, kernel, max_size, tolerance=1e-3, y=None, budget=1.0):
    """Return the minimum time in seconds of a task on X, and the final member count.

    The tasks are "add", "add_many" and "rls", and for Rust also "fit" and "track".
    """
    parts = [[*X.shape, sparse.issparse(X)], np.zeros(X.shape[0]) if y is None else y]
    parts += [np.diff(X.indptr), X.indices, X.data] if sparse.issparse(X) else [X.ravel()]
    parameters = [getattr(kernel, name, 0) for name in ("gamma", "coef0", "degree")]
    environment = dict(os.environ)
    # Debian's OpenBLAS takes some recent CPUs for old ones.
    if "avx512f" in Path("/proc/cpuinfo").read_text():
        environment.setdefault("OPENBLAS_CORETYPE", "SkylakeX")
    with tempfile.NamedTemporaryFile() as file:
        np.concatenate(parts, dtype=np.float64).tofile(file.name)
        job = [file.name, task, max_size, tolerance, budget, type(kernel).__name__, *parameters]
        time, members = subprocess.check_output([program, *map(str, job)], env=environment).split()
    return float(time), int(members)


def dlib(*job, **settings):
    return run(build_dlib_driver(), *job, **settings)


def rust(*job, **settings):
    return run(build_rust_driver(), *job, **settings)


if __name__ == "__main__":
    print(build_dlib_driver(), build_rust_driver(), sep="\n")
