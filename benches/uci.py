"""The train and test splits of the UCI regression tables."""

import numpy as np
from common import dataset


def split_table(name, seed):
    """Return X and y for a random 90% of a table, and for the rest. The target is standardized."""
    table = np.random.default_rng(seed).permutation(dataset("uci")[name].astype(np.float64))
    table[:, -1] = (table[:, -1] - table[:, -1].mean()) / table[:, -1].std()
    train, test = np.split(table, [int(0.9 * len(table))])
    return train[:, :-1].copy(), train[:, -1].copy(), test[:, :-1].copy(), test[:, -1].copy()
