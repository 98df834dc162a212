import os
import signal
from contextlib import contextmanager
from pathlib import Path

import numpy as np
import pytest
from hypothesis import settings
from packaged_data import LOADERS

settings.register_profile("seeded", derandomize=True, deadline=None, database=None, max_examples=60)
settings.load_profile("seeded")


class Dataset:
    """The arrays of a public data set, by key. A test that reads an unavailable one is skipped.

    An array comes from an installed package if one ships it, or else from `<name>.npz` in the
    directory ISOSPAN_DATA.
    """

    def __init__(self, name):
        self.name = name

    def __getitem__(self, key):
        loader = LOADERS.get((self.name, key))
        return self.load_file()[key] if loader is None else loader()

    def items(self):
        return self.load_file().items()

    def load_file(self):
        path = Path(os.environ.get("ISOSPAN_DATA", "data")) / f"{self.name}.npz"
        if not path.exists():
            pytest.skip(f"{path.name} is not in ISOSPAN_DATA")
        return np.load(path)


@pytest.fixture(scope="session")
def dataset():
    """`dataset(name)` returns a `Dataset`."""
    return Dataset


@pytest.fixture
def default_sigint_handler():
    """Make SIGINT raise KeyboardInterrupt, even in a background job, which ignores it."""
    previous = signal.signal(signal.SIGINT, signal.default_int_handler)
    yield
    signal.signal(signal.SIGINT, previous)


@pytest.fixture
def expect_interrupt(monkeypatch, default_sigint_handler):
    """Raise SIGINT during a stage of a verbose call, and assert that the call stops there.

    Python raises KeyboardInterrupt even if Rust runs to completion, so this checks that no further
    progress is reported.
    """
    reports = []

    def record_progress(bars, stage, done, total, *_):
        if reports or 0 < done < total / 2:
            reports.append((stage, done, total))
            if len(reports) == 1:
                signal.raise_signal(signal.SIGINT)

    @contextmanager
    def expect():
        monkeypatch.setattr("isospan._parallel._ProgressBars.__call__", record_progress)
        with pytest.raises(KeyboardInterrupt):
            yield
        assert len(reports) == 1, f"the call continued to {reports[-1]}"

    return expect
