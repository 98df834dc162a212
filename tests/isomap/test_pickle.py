"""Pickled models, of this version and of every released one."""

import copy
import pickle
from pathlib import Path

import numpy as np
import pytest
from isospan import Isomap, kernels
from scipy import sparse
from scipy.spatial.distance import cdist, cityblock
from shapes import islands, roll

pytestmark = pytest.mark.filterwarnings("ignore:The number of connected components")

X = np.vstack([roll(700)[0], roll(5)[0], islands(1) + 99])
CASES = {
    "plain": ({}, X),
    "float32": ({"path_method": "FW"}, X.astype(np.float32)),
    "sparse": ({"metric": "cosine"}, sparse.csr_array(X)),
    "landmarks": ({"landmarks": 40, "disconnected": "largest"}, X),
    "auto": ({"n_neighbors": "auto", "n_components": "auto", "conformal": True}, X),
    "radius": ({"n_neighbors": None, "radius": 3, "mutual": True}, X),
    "named": ({"metric": "mahalanobis"}, X),
    "kernel": ({"metric": kernels.Polynomial(degree=2)}, X),
    "callable": ({"metric": cityblock}, X[:60]),
    "precomputed": ({"metric": "precomputed"}, cdist(X, X)),
}


def collect_outputs(model, rows):
    return [
        model.embedding_,
        model.transform(rows * 1.01),
        model.residual_variance(),
        model.graph_.toarray(),
    ]


@pytest.mark.parametrize("case", CASES)
def test_pickle_and_deepcopy_round_trip(case):
    params, rows = CASES[case]
    model = Isomap(**params).fit(rows)
    for other in [pickle.loads(pickle.dumps(model)), copy.deepcopy(model)]:
        for actual, expected in zip(
            collect_outputs(other, rows), collect_outputs(model, rows), strict=True
        ):
            np.testing.assert_allclose(actual, expected, rtol=1e-6, atol=1e-8)


def test_pickle_size_is_linear():
    assert len(pickle.dumps(Isomap(n_neighbors=10).fit(roll(10_000)[0]))) < 2e6


@pytest.mark.parametrize(
    "path",
    sorted(Path(__file__).parents[1].glob("formats/isomap-*.pickle")),
    ids=lambda path: path.name,
)
def test_released_pickles_load_and_support_partial_fit(path):
    for model, rows, expected in pickle.loads(path.read_bytes()):
        np.testing.assert_allclose(model.transform(rows), expected, atol=1e-9)
        # The haversine sample has latitudes beyond pi/2, which `partial_fit` rejects.
        if model.metric not in ("precomputed", "haversine"):
            model.partial_fit(rows)
            np.testing.assert_allclose(
                model.transform(rows), model.embedding_[-len(expected) :], atol=1e-5
            )
        assert model.graph_.shape[0] == len(model.embedding_)


def test_corrupt_or_newer_pickle_raises():
    state = Isomap().fit(X).__getstate__()
    saved = state["_model"]
    for change, cause in [
        ({"_format": 4}, "format version 4"),
        ({"_model": saved[:-9]}, "truncated"),
        ({"_model": saved[:99] + b"damage" + saved[105:]}, "checksum"),
        ({"_model": saved[:12] + b"\x07" + saved[13:]}, "format version 7"),
    ]:
        with pytest.raises(ValueError, match=cause):
            Isomap().__setstate__(state | change)
