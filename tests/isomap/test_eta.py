"""The slow-fit warning, tested with a fake clock."""

import itertools
import warnings

import numpy as np
import pytest
from isospan import Isomap
from isospan._isomap import eta
from isospan.kernels import Matern
from scipy import sparse


def collect_warnings(model, stages, monkeypatch):
    """Run stages of (name, seconds) at a constant rate, and return each warning with its time."""
    now, emitted = 0, []
    monkeypatch.setattr(eta, "monotonic", lambda: now)
    monitor = eta.EtaMonitor(model)
    for name, seconds in stages:
        for done in range(seconds + 1):
            with warnings.catch_warnings(record=True, action="always") as caught:
                monitor(name, done, seconds)
            emitted += [(now, str(warning.message)) for warning in caught]
            now += done < seconds
    return emitted


def test_no_warning_under_one_minute(monkeypatch):
    assert not collect_warnings(Isomap(), [("neighbors", 20), ("geodesics", 39)], monkeypatch)


@pytest.mark.parametrize(("seconds", "warning_count"), [(10, 0), (100, 1)])
def test_estimate_tolerates_bursty_cluster_progress(seconds, warning_count, monkeypatch):
    """Two passes, each in two waves of 50 tasks, one of which finishes a second early."""
    now = 0
    monkeypatch.setattr(eta, "monotonic", lambda: now)
    monkeypatch.setattr(eta.cluster, "is_active", lambda: True)
    monitor = eta.EtaMonitor(Isomap())
    with warnings.catch_warnings(record=True, action="always") as caught:
        for now in range(4 * seconds):
            waves, elapsed = divmod(now, seconds)
            monitor("geodesics", 1 + 50 * waves + (elapsed == seconds - 1), 201)
    assert len(caught) == warning_count


@pytest.mark.parametrize(
    ("params", "stage", "remedy"),
    [
        ({}, "geodesics", 'use landmarks="auto".'),
        ({}, "neighbors", "use fewer rows or columns."),
        ({"metric": Matern()}, "neighbors", "use fewer rows or columns."),
        ({"metric": min}, "neighbors", "a built-in metric"),
        ({"path_method": "D"}, "geodesics", 'path_method="auto"'),
        ({"landmarks": 5000}, "geodesics", "fewer landmarks"),
    ],
)
def test_slow_fit_warns_once_and_early(params, stage, remedy, monkeypatch):
    stages = [("graph", 2), (stage, 600), ("placing", 600)]
    [(time, message)] = collect_warnings(Isomap(**params), stages, monkeypatch)
    assert time < 10
    assert "10 minutes" in message
    assert remedy in message


def test_warning_is_attributed_to_the_caller(monkeypatch):
    monkeypatch.setattr(eta, "monotonic", itertools.count(0, 100).__next__)
    X = np.random.default_rng(0).normal(size=(60_000, 100))
    with warnings.catch_warnings(), pytest.raises(UserWarning, match="Estimated time"):
        warnings.filterwarnings("error", module=__name__)
        Isomap(n_neighbors=5).fit(X)


@pytest.mark.parametrize(
    ("params", "convert", "expected"),
    [
        ({}, np.asarray, True),
        ({"metric": "cosine"}, np.asarray, True),
        ({"metric": "jaccard"}, lambda X: X > 0, False),
        ({"n_neighbors": None, "radius": 5}, np.asarray, False),
        ({}, lambda X: sparse.csr_array(np.where(X > 2, X, 0)), False),
        ({}, lambda X: X[:, :3], False),
        ({}, lambda X: X[:2000], False),
        ({"neighbors_algorithm": "approximate", "metric": "canberra"}, np.asarray, False),
    ],
)
def test_approximate_search_is_recommended_only_where_it_applies(
    params, convert, expected, monkeypatch
):
    def warn_at_once(monitor, stage, done, total, can_approximate):
        if stage == "neighbors" and done > 0:
            raise TimeoutError(monitor._format_message(stage, 600, can_approximate))

    monkeypatch.setattr(eta.EtaMonitor, "__call__", warn_at_once)
    X = convert(np.random.default_rng(0).normal(size=(9000, 200)))
    with pytest.raises(TimeoutError) as caught:
        Isomap(**{"n_neighbors": 5} | params).fit(X)
    assert ("approximate" in str(caught.value)) == expected
