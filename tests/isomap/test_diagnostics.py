"""`score` and `novelty`, against their definitions, in model selection and in outlier detection."""

import pickle

import numpy as np
import pytest
from isospan import Isomap
from scipy.spatial.distance import cdist
from shapes import disparity, islands, roll
from sklearn.datasets import load_digits
from sklearn.exceptions import NotFittedError
from sklearn.metrics import roc_auc_score
from sklearn.model_selection import GridSearchCV

pytestmark = pytest.mark.filterwarnings("ignore:The number of connected components")

TRAIN, NEW = np.split(roll(460, noise=0.2)[0], [400])
SETTINGS = [
    {},
    {"mutual": True},
    {"conformal": True},
    {"landmarks": 40},
    {"metric": "chebyshev"},
    {"metric": "braycurtis"},
]


@pytest.mark.parametrize("params", SETTINGS, ids=str)
def test_score_matches_definition(params):
    model = Isomap(n_neighbors=8, **params).fit(TRAIN)
    nearest = cdist(NEW, TRAIN, model.metric).argsort(axis=1)[:, :15]
    ranks = cdist(model.transform(NEW), model.embedding_).argsort(axis=1).argsort(axis=1) + 1
    excess = (np.take_along_axis(ranks, nearest, axis=1) - 15).clip(0).sum(axis=1)
    worst = (np.arange(386, 401) - 15).sum()
    assert model.score(NEW) == pytest.approx(1 - excess.mean() / worst, rel=0, abs=1e-12)


@pytest.mark.parametrize("params", SETTINGS, ids=str)
@pytest.mark.parametrize("rows", [TRAIN, islands(20, 20)], ids=["connected", "bridged"])
def test_novelty_matches_definition(rows, params):
    model = Isomap(n_neighbors=8, **params).fit(np.vstack([rows, rows[:9]]))
    spacing = np.sort(cdist(rows, rows, model.metric), axis=1)[:, 1:9].mean(axis=1)
    D = cdist(NEW, rows, model.metric)
    expected = np.sort(D, axis=1)[:, :8].mean(axis=1) / spacing[D.argsort(axis=1)[:, :8]].mean(1)
    np.testing.assert_allclose(model.novelty(NEW), expected, rtol=1e-12)
    np.testing.assert_array_equal(model.novelty(NEW[:1]), model.novelty(NEW)[:1])


def test_novelty_with_a_radius():
    model = Isomap(n_neighbors=None, radius=4).fit(TRAIN)
    assert np.median(model.novelty(NEW)) == pytest.approx(1, abs=0.1)
    assert 10 < model.novelty([[100, 0, 0]])[0] < np.inf


@pytest.mark.parametrize("method", ["score", "novelty"])
def test_precomputed_callable_and_pickled_models_agree(method):
    model = Isomap(n_neighbors=8).fit(TRAIN)
    precomputed = Isomap(n_neighbors=8, metric="precomputed").fit(cdist(TRAIN, TRAIN))
    with_callable = Isomap(n_neighbors=8, metric=lambda a, b: np.linalg.norm(a - b)).fit(TRAIN)
    others = [
        (precomputed, cdist(NEW, TRAIN)),
        (with_callable, NEW),
        (pickle.loads(pickle.dumps(model)), NEW),
    ]
    for other, samples in others:
        np.testing.assert_allclose(getattr(other, method)(samples), getattr(model, method)(NEW))


@pytest.mark.parametrize("method", ["score", "novelty"])
def test_unfitted_model_and_wrong_feature_count_raise(method):
    with pytest.raises(NotFittedError):
        getattr(Isomap(), method)(NEW)
    with pytest.raises(ValueError, match="2 features"):
        getattr(Isomap().fit(TRAIN), method)(NEW[:, :2])


@pytest.mark.parametrize("rows", [1, 2, 5, 20])
def test_score_and_novelty_are_valid_on_few_training_rows(rows):
    model = Isomap(n_neighbors=1, n_components=1).fit(np.vstack([TRAIN[:rows]] * 2))
    assert 0 <= model.score(NEW) <= 1
    assert (model.novelty(NEW) > 0).all()


@pytest.mark.parametrize("seed", range(3))
def test_grid_search_on_score_unrolls_swiss_roll(seed):
    X, truth = roll(1500, seed)
    search = GridSearchCV(Isomap(), {"n_neighbors": [3, 5, 10, 30, 60]}).fit(X)
    assert disparity(truth, search.best_estimator_.embedding_) < 0.01


def test_novelty_detects_held_out_digit_class():
    X, y = load_digits(return_X_y=True)
    novelty = Isomap().fit(X[::2][y[::2] < 9]).novelty(X[1::2])
    assert roc_auc_score(y[1::2] == 9, novelty) >= 0.93
    assert np.median(novelty[y[1::2] < 9]) == pytest.approx(1, abs=0.1)
