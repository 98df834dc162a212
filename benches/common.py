"""Data, timing and tables shared by the benchmarks."""

import gzip
import os
import re
import time
from pathlib import Path

import numpy as np

FASHION = Path(os.environ.get("FASHION_MNIST", "/usr/share/datasets/fashion-mnist"))


def fashion(rows):
    """The first rows of Fashion-MNIST's training split (Zalando Research), scaled to [0, 1]."""
    with gzip.open(FASHION / "train-images-idx3-ubyte.gz") as file:
        pixels = np.frombuffer(file.read(16 + rows * 784), np.uint8, offset=16)
    return pixels.reshape(rows, 784) / 255


def dataset(name):
    """A public data set from the directory named by ISOSPAN_DATA."""
    return np.load(Path(os.environ.get("ISOSPAN_DATA", "data")) / f"{name}.npz")


def roll(rows, seed=0):
    """A Swiss roll."""
    rng = np.random.default_rng(seed)
    t = 1.5 * np.pi * (1 + 2 * rng.random(rows))
    return np.column_stack([t * np.cos(t), 21 * rng.random(rows), t * np.sin(t)])


def seconds(work, budget=2.0):
    """The median time of as many runs as start within `budget` seconds."""
    times = []
    while sum(times) < budget and len(times) < 500:
        start = time.perf_counter()
        work()
        times.append(time.perf_counter() - start)
    return float(np.median(times))


def peak_memory():
    """This process's peak resident memory in bytes. `ru_maxrss` would include its parent's."""
    return 1024 * int(re.search(r"VmHWM:\s*(\d+)", Path("/proc/self/status").read_text())[1])


def duration(value):
    """Seconds, in a readable unit."""
    for unit, size in [("s", 1), ("ms", 1e-3), ("us", 1e-6)]:
        if value >= size or unit == "us":
            return (
                f"{value / size:.3g} {unit}" if value < 999 * size else f"{value / size:.0f} {unit}"
            )


def header(*cells):
    """Start a Markdown table."""
    line(*cells)
    print("|" + "---|" * len(cells))


def line(*cells):
    """Print one row of a Markdown table."""
    print("| " + " | ".join(map(str, cells)) + " |", flush=True)
