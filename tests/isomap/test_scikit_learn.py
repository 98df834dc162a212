"""Isomap behaves as scikit-learn's does, and follows its conventions."""

import pickle
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest
from isospan import Isomap
from shapes import assert_same, roll
from sklearn import manifold
from sklearn.base import clone
from sklearn.datasets import load_digits
from sklearn.exceptions import NotFittedError
from sklearn.gaussian_process.kernels import RBF
from sklearn.utils import estimator_checks

pytestmark = pytest.mark.filterwarnings("ignore:The number of connected components")


def test_scikit_learn_isomap_suite_passes(tmp_path, monkeypatch):
    monkeypatch.setenv("SKLEARN_RUN_FLOAT32_TESTS", "1")
    program = """
import sys, pytest, isospan, sklearn.manifold
sklearn.manifold.Isomap = isospan.Isomap
options = ["-q", "-p", "no:cacheprovider", "-k", "not clone_bug"]
sys.exit(pytest.main([*options, "--pyargs", "sklearn.manifold.tests.test_isomap"]))
"""
    process = subprocess.run(
        [sys.executable, "-c", program], cwd=tmp_path, capture_output=True, text=True
    )
    assert process.returncode == 0, process.stdout


@estimator_checks.parametrize_with_checks(
    [
        Isomap(),
        Isomap(metric="canberra"),
        Isomap(landmarks=8, mutual=True, conformal=True),
        Isomap(metric="precomputed"),
        Isomap(metric=RBF(10)),
    ]
)
def test_estimator_checks(estimator, check):
    check(estimator)


@pytest.mark.filterwarnings("ignore:X .* feature names")
@pytest.mark.parametrize(
    "name",
    [
        "check_dataframe_column_names_consistency",
        "check_get_feature_names_out_error",
        "check_global_output_transform_pandas",
        "check_set_output_transform",
        "check_set_output_transform_pandas",
        "check_transformer_get_feature_names_out",
        "check_transformer_get_feature_names_out_pandas",
    ],
)
def test_opt_in_estimator_checks(name):
    getattr(estimator_checks, name)("Isomap", Isomap())


def test_parameters_and_defaults_match():
    assert manifold.Isomap().get_params().items() <= Isomap(n_neighbors=5).get_params().items()
    assert Isomap().n_neighbors == "auto"


@pytest.mark.parametrize(
    ("X", "params"),
    [
        (roll(1500)[0], {"n_neighbors": 10}),
        (roll(900)[0], {"n_neighbors": None, "radius": 4.0, "n_components": 3}),
        (np.random.default_rng(0).normal(size=(1200, 50)), {"n_neighbors": 5, "n_components": 4}),
        (np.random.default_rng(0).random((1100, 5)), {"n_neighbors": 12, "n_components": 5}),
        (
            load_digits().data[:800] + np.random.default_rng(0).random((800, 64)),
            {"n_neighbors": 15, "n_components": 20},
        ),
    ],
    ids=["roll", "radius", "noise", "cube", "digits"],
)
def test_fit_and_transform_match(X, params):
    actual, expected = (
        estimator_class(**params).fit(X[50:]) for estimator_class in (Isomap, manifold.Isomap)
    )
    both = [np.vstack([model.embedding_, model.transform(X[:50])]) for model in (actual, expected)]
    assert_same(*both)
    np.testing.assert_allclose(actual.eigenvalues_, expected.kernel_pca_.eigenvalues_, rtol=1e-8)
    np.testing.assert_allclose(actual.dist_matrix_, expected.dist_matrix_, rtol=1e-10)
    assert actual.reconstruction_error() == pytest.approx(expected.reconstruction_error(), rel=1e-6)


def test_bridge_all_matches():
    X = roll(600)[0]
    params = {"n_neighbors": None, "radius": 2.2}
    actual = Isomap(disconnected="bridge_all", **params).fit(X)
    assert actual.component_labels_.max() > 3
    assert_same(actual.embedding_, manifold.Isomap(**params).fit_transform(X))


@pytest.mark.parametrize(
    "params",
    [
        *({name: 0} for name in ["n_neighbors", "n_components", "max_iter", "landmarks", "n_jobs"]),
        *({name: "other"} for name in Isomap().get_params() if name not in ("verbose", "radius")),
        {"n_neighbors": 2.5},
        {"n_neighbors": None},
        {"radius": np.nan, "n_neighbors": None},
        {"tol": -1},
        {"p": 0.5},
        {"max_memory": -1},
    ],
    ids=str,
)
def test_invalid_parameter_is_named_in_error(params):
    with pytest.raises(ValueError, match=next(iter(params))):
        Isomap(**params).fit(roll(30)[0])


def test_failed_fit_keeps_previous_model():
    frame = pd.DataFrame(roll(100)[0], columns=list("abc"))
    model = Isomap().fit(frame)
    before = model.transform(frame)
    with pytest.raises(ValueError, match="NaN"):
        model.fit(np.full((9, 5), np.nan))
    np.testing.assert_array_equal(model.transform(frame), before)
    assert not hasattr(model.fit(frame.to_numpy()), "feature_names_in_")


def test_unfitted_model_raises_not_fitted_error():
    for use in [Isomap().residual_variance, Isomap().reconstruction_error, lambda: Isomap().graph_]:
        with pytest.raises(NotFittedError):
            use()
    assert not hasattr(Isomap(), "dist_matrix_")


def test_dist_matrix_is_lazy(monkeypatch):
    model = Isomap().fit(roll(200)[0])
    size = len(pickle.dumps(model))
    with monkeypatch.context() as patch:
        patch.setattr("isospan._core.geodesic_distances", lambda *_: pytest.fail("it was computed"))
        repr(model), model._repr_html_(), clone(model), pickle.loads(pickle.dumps(model))
    assert model.dist_matrix_ is model.dist_matrix_
    assert len(pickle.dumps(model)) == size
    assert model.fit(roll(50)[0]).dist_matrix_.shape == (50, 50)
