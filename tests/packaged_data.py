"""Public tables that river and statsmodels ship. In each, the last column is the target."""

import importlib.util
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from numpy.lib.stride_tricks import sliding_window_view

MAX_ROW_COUNT = 2000


def read_csv(package, path):
    """Read a file in the `datasets` directory of `package`, without the time to import it."""
    if (spec := importlib.util.find_spec(package)) is None:
        pytest.skip(f"{package} is not installed")
    return pd.read_csv(Path(spec.origin).parent / "datasets" / path)


def make_table(frame, target):
    """Return a frame as an array with `target` last, and at most MAX_ROW_COUNT random rows."""
    table = np.column_stack([frame.drop(columns=target), frame[target]]).astype(float)
    if len(table) <= MAX_ROW_COUNT:
        return table
    return table[np.random.default_rng(0).permutation(len(table))[:MAX_ROW_COUNT]]


def load_star98():
    frame = read_csv("statsmodels", "star98/star98.csv")
    return np.column_stack([frame.iloc[:, 2:14], frame["PR50M"] / frame["MATHTOT"]])


def load_water_flow():
    return sliding_window_view(read_csv("river", "water-flow.csv").iloc[:, 1].to_numpy(), 5).copy()


# The loader of each (data set, key).
LOADERS = {
    ("regression", "trump"): lambda: make_table(
        read_csv("river", "trump_approval.csv.gz"), "five_thirty_eight"
    ),
    ("regression", "chick"): lambda: make_table(read_csv("river", "chick-weights.csv"), "weight"),
    ("regression", "sp500"): lambda: make_table(
        read_csv("river", "sp500.csv.gz").drop(columns="date"), "next_day_return"
    ),
    ("regression", "fair"): lambda: make_table(read_csv("statsmodels", "fair/fair.csv"), "affairs"),
    ("regression", "randhie"): lambda: make_table(
        read_csv("statsmodels", "randhie/randhie.csv"), "mdvis"
    ),
    ("regression", "engel"): lambda: make_table(
        read_csv("statsmodels", "engel/engel.csv"), "foodexp"
    ),
    ("regression", "star98"): load_star98,
    ("streams", "water"): load_water_flow,
}
