"""`estimate_instability`."""

import numpy as np
import pandas as pd
import pytest
from isospan import Isomap, estimate_instability
from scipy import sparse
from scipy.spatial import procrustes
from scipy.spatial.distance import cdist, pdist
from shapes import roll
from sklearn.decomposition import PCA
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer

pytestmark = pytest.mark.filterwarnings("ignore:The number of connected components")

X = roll(300)[0]


def test_result_is_root_of_procrustes_disparity():
    subsamples = []

    class Recorder:
        def fit_transform(self, rows):
            subsamples.append(rows[:, 0].astype(int))
            return PCA(2).fit_transform(rows[:, 1:])

    indexed = np.column_stack([np.arange(300), X])
    actual = estimate_instability(Recorder(), indexed, n_resamples=4, fraction=0.5)
    full = PCA(2).fit_transform(X)
    expected = [procrustes(full[rows], PCA(2).fit_transform(X[rows]))[2] for rows in subsamples[1:]]
    np.testing.assert_allclose(actual, np.sqrt(expected))
    assert [len(set(rows)) for rows in subsamples] == [300, 150, 150, 150, 150]


def test_every_form_of_input_gives_the_same_result():
    features, precomputed = Isomap(n_neighbors=7), Isomap(n_neighbors=7, metric="precomputed")
    expected, D = estimate_instability(features, X, n_resamples=3), cdist(X, X)
    for estimator, data in [
        (features, X.tolist()),
        (features, sparse.coo_array(X)),
        (make_pipeline(FunctionTransformer(), features), pd.DataFrame(X, index=range(300, 0, -1))),
        (precomputed, D),
        (precomputed, pdist(X)),
        (precomputed, pd.DataFrame(D).iloc[:, ::-1]),
        (make_pipeline(precomputed), sparse.csr_array(D)),
    ]:
        actual = estimate_instability(estimator, data, n_resamples=3)
        np.testing.assert_allclose(actual, expected, atol=1e-5)
    assert not hasattr(features, "embedding_")
    assert (estimate_instability(features, X, n_resamples=3, random_state=1) != expected).all()


def test_shortcut_edge_is_unstable():
    X = roll(1000)[0]
    shortcut = np.vstack([X, [[-2.5 * np.pi * 1.2, 10, 0]] * np.array([-1, 1, 1])])
    model = Isomap(n_neighbors=10)
    assert estimate_instability(model, X, fraction=0.9).max() < 0.1
    assert estimate_instability(model, shortcut, fraction=0.7).max() > 0.4


@pytest.mark.parametrize("params", [{"n_components": "auto"}, {"landmarks": range(0, 300, 3)}])
def test_row_dependent_settings_work_on_subsamples(params):
    errors = estimate_instability(Isomap(**params), X, n_resamples=3)
    assert ((errors > 0) & (errors < 1)).all()


def test_constant_embedding_is_stable():
    assert estimate_instability(Isomap(), np.ones((9, 2)), n_resamples=2).tolist() == [0, 0]


@pytest.mark.parametrize(
    "params",
    [
        {"n_resamples": 0},
        {"fraction": 0},
        {"fraction": 1.5},
        {"fraction": 0.005},
        {"estimator": Isomap},
    ],
)
def test_invalid_parameter_is_named(params):
    with pytest.raises(ValueError, match=next(iter(params))):
        estimate_instability(**{"estimator": Isomap(), "X": X, **params})
