"""`Isomap.save` and `Isomap.load`."""

import numpy as np
import pandas as pd
import pytest
from isospan import DictionaryFinder, Isomap, kernels
from scipy import sparse
from scipy.spatial.distance import cdist
from shapes import roll

pytestmark = pytest.mark.filterwarnings("ignore:The number of connected components")

X = roll(200)[0]
BITS = np.random.default_rng(0).random((200, 90)) < 0.3
CASES = {
    "plain": ({}, X),
    "frame": ({"landmarks": 30}, pd.DataFrame(X, columns=list("xyz"))),
    "float32": ({"n_neighbors": None, "radius": 6, "conformal": True}, X.astype(np.float32)),
    "finder": ({"landmarks": DictionaryFinder(max_size=20)}, X),
    "weights": ({"p": 3, "metric_params": {"w": [1, 2, 3]}}, sparse.csr_array(X)),
    "seuclidean": ({"metric": "seuclidean"}, X),
    "mahalanobis": ({"metric": "mahalanobis", "mutual": True}, X),
    "periodic": ({"metric": "periodic", "metric_params": {"period": [9, np.inf, 9]}}, X),
    "haversine": ({"metric": "haversine"}, X[:, :2] / 20),
    "missing": ({"metric": "nan_euclidean"}, np.where(np.eye(200, 3), np.nan, X)),
    "bits": ({"metric": "jaccard"}, BITS),
    "kernel": ({"metric": kernels.RBF(0.01)}, X),
    "precomputed": ({"metric": "precomputed"}, cdist(X, X)),
}


@pytest.mark.parametrize("case", CASES)
def test_save_load_round_trip(case, tmp_path):
    params, rows = CASES[case]
    model = Isomap(**params).fit(rows)
    model.save(tmp_path / "model")
    loaded = Isomap.load(tmp_path / "model")
    assert repr(loaded) == repr(model)
    assert list(getattr(loaded, "feature_names_in_", "xyz")) == list("xyz")
    assert hasattr(loaded, "feature_names_in_") == (case == "frame")
    assert loaded.embedding_.dtype == model.embedding_.dtype
    np.testing.assert_array_equal(loaded.embedding_, model.embedding_)
    np.testing.assert_allclose(loaded.transform(rows * 1.01), model.transform(rows * 1.01), 1e-6)


@pytest.mark.parametrize(("dtype", "item_size"), [(np.float32, 4), (np.uint8, 1), (np.int16, 2)])
def test_saved_rows_keep_their_dtype(dtype, item_size, tmp_path):
    rows = np.random.default_rng(0).integers(0, 100, (100, 2000)).astype(dtype)
    model = Isomap().fit(rows)
    model.save(tmp_path / "model")
    assert (tmp_path / "model").stat().st_size < 1.2 * item_size * rows.size
    np.testing.assert_allclose(model.embedding_, Isomap().fit_transform(rows.astype(float)), 1e-6)


def test_save_rejects_callable_metric(tmp_path):
    with pytest.raises(TypeError, match="cannot hold a Python callable"):
        Isomap(metric=lambda a, b: abs(a - b).sum()).fit(X[:20]).save(tmp_path / "model")
    assert not list(tmp_path.iterdir())


def test_load_rejects_other_model_type(tmp_path):
    DictionaryFinder().save(tmp_path / "finder")
    with pytest.raises(ValueError, match="Isomap"):
        Isomap.load(tmp_path / "finder")
