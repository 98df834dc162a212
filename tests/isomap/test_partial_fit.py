"""partial_fit: any sequence of batches gives the same model as one fit on all rows."""

import pickle
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from isospan import DictionaryFinder, Isomap, kernels
from scipy import sparse
from scipy.linalg import orthogonal_procrustes
from shapes import disparity, distance_after_rotation, islands, patches, roll
from sklearn.base import clone
from sklearn.datasets import load_digits

pytestmark = pytest.mark.filterwarnings("ignore:The number of connected components")


def fit_in_batches(model, X, split_points):
    for start, end in zip([0, *split_points], [*split_points, None], strict=True):
        model.partial_fit(X[start:end])
    return model


def assert_equals_full_fit(model, X, tolerance=1e-5):
    expected = clone(model).fit(X)
    assert abs(model.graph_ - expected.graph_).max() < 1e-12
    np.testing.assert_array_equal(model.component_labels_, expected.component_labels_)
    assert distance_after_rotation(model.embedding_, expected.embedding_) < tolerance
    np.testing.assert_allclose(model.eigenvalues_, expected.eigenvalues_, rtol=tolerance)
    size = abs(model.embedding_).max()
    np.testing.assert_allclose(model.transform(X[::7]), model.embedding_[::7], atol=1e-6 * size)


@pytest.mark.parametrize(
    "params",
    [
        {},
        {"n_components": 5, "metric": "cosine"},
        {"metric": "seuclidean"},
        {"metric": "jaccard"},
        {"mutual": True},
        {"conformal": True},
        {"n_neighbors": None, "radius": 28.0},
        {"disconnected": "largest", "n_neighbors": 3},
        {"landmarks": 100},
        {"metric": kernels.Polynomial(2)},
    ],
    ids=str,
)
def test_batches_with_duplicates_and_ties_equal_full_fit(params):
    X = load_digits().data[:700, 18:46]
    X = np.vstack([X[:400], X[350:], X[:20]])[:, X[:300].std(axis=0) > 0]
    assert_equals_full_fit(
        fit_in_batches(Isomap(**{"n_neighbors": 5, **params}), X, [300, 301, 450, 750]), X
    )


def test_quantized_geodesics_equal_full_fit():
    X = patches("china.jpg", 4600)
    assert_equals_full_fit(fit_in_batches(Isomap(n_neighbors=10), X, [4550]), X)


def test_first_batch_of_one_row_and_mixed_containers():
    X = roll(60)[0]
    model = Isomap().partial_fit(X[:1]).partial_fit(X[1:3].tolist())
    model.partial_fit(sparse.csr_array(X[3:30])).partial_fit(np.asfortranarray(X[30:]))
    assert distance_after_rotation(model.embedding_, Isomap().fit_transform(X)) < 1e-9


def test_embedding_is_procrustes_aligned_to_previous():
    X = roll(1500)[0]
    X = X[np.argsort(X[:, 1])]
    model = Isomap(n_neighbors=10).fit(X[:700])
    before = model.embedding_
    after = model.partial_fit(X[700:]).embedding_[:700]
    np.testing.assert_allclose(orthogonal_procrustes(after, before)[0], np.eye(2), atol=1e-9)


def test_added_rows_merge_connected_components():
    clusters = islands(2, size=40)
    bridge_rows = np.linspace(clusters[0], clusters[-1], 400)[1:-1] + 0.01
    model = Isomap(n_neighbors=8).fit(clusters)
    assert model.component_labels_.max() == 1
    assert model.partial_fit(bridge_rows).component_labels_.max() == 0
    assert_equals_full_fit(model, np.vstack([clusters, bridge_rows]))


def test_callable_is_not_reevaluated_on_old_pairs():
    words, calls = [f"{number * 7919 % 10_000:04d}" for number in range(120)], []

    def distance(a, b):
        calls.append((a, b))
        return sum(abs(int(x) - int(y)) for x, y in zip(a, b, strict=True))

    model = Isomap(metric=distance).fit(words[:100])
    calls.clear()
    model.partial_fit(words[100:])
    # A few old pairs are evaluated to estimate the distance scale for duplicate detection.
    assert sum(a in words[:100] and b in words[:100] for a, b in calls) < 40
    assert_equals_full_fit(model, words)


def test_partial_fit_after_unpickling_and_load(tmp_path):
    X = roll(500)[0]
    model = Isomap(n_neighbors=8, mutual=True).fit(X[:400])
    model.save(tmp_path / "model")
    copies = [pickle.loads(pickle.dumps(model)), Isomap.load(tmp_path / "model")]
    model.partial_fit(X[400:])
    for copy in copies:
        np.testing.assert_array_equal(copy.partial_fit(X[400:]).embedding_, model.embedding_)


def test_auto_settings_are_retained():
    X = roll(900)[0]
    model = Isomap(n_neighbors="auto", n_components="auto").fit(X[:800])
    selected = model.n_neighbors_, model.mutual_, model.n_components_
    model.partial_fit(np.random.default_rng(0).normal(size=(900, 3)) * 10)
    assert (model.n_neighbors_, model.mutual_, model.n_components_) == selected


@pytest.mark.parametrize(
    "landmarks",
    [100, "auto", range(-1, -1000, -10), DictionaryFinder(kernels.RBF(0.02), max_size=100)],
    ids=["count", "auto", "rows", "finder"],
)
def test_landmarks_cover_added_rows(landmarks):
    X, truth = roll(3000)
    X = X[np.argsort(truth[:, 0])]
    model = fit_in_batches(Isomap(n_neighbors=10, landmarks=landmarks), X, [1000, 1010, 2000])
    assert (model.landmarks_ >= 2000).sum() > 10
    exact = Isomap(n_neighbors=10).fit_transform(X)
    assert distance_after_rotation(model.embedding_, exact) < 2 * model.landmark_error_ < 0.02


def test_finder_selects_landmarks_from_added_rows():
    X, truth = roll(900)
    X = X[np.argsort(truth[:, 0])]
    finder = DictionaryFinder(kernels.RBF(0.01), tolerance=0.1)
    model = Isomap(n_neighbors=10, landmarks=finder).fit(X[:400])
    before = model.landmarks_
    after = model.partial_fit(X[400:]).landmarks_
    assert len(finder) == 0
    finder.add_many(X[before])
    order = 400 + np.lexsort(X[400:].T[::-1])
    expected = [*before, *order[finder.fill(X[order], strategy="max_error")]]
    assert after[: len(expected)].tolist() == expected


def test_failed_call_leaves_model_unchanged():
    X = roll(300)[0]
    model = Isomap(n_neighbors=8, disconnected="raise").fit(X[:250])
    before = pickle.dumps(model)
    for bad, cause in [
        (np.full((2, 3), np.nan), "NaN"),
        (X[:5, :2], "features"),
        (X[:20] + 1000, "components"),
    ]:
        with pytest.raises((ValueError, RuntimeError), match=cause):
            model.partial_fit(bad)
        assert pickle.dumps(model) == before
    with pytest.raises(ValueError, match="changed since the fit"):
        model.set_params(n_neighbors=9).partial_fit(X[250:])
    assert_equals_full_fit(model.set_params(n_neighbors=8).partial_fit(X[250:]), X)


def test_partial_fit_is_unavailable_for_precomputed_metric():
    with pytest.raises(AttributeError) as caught:
        Isomap(metric="precomputed").partial_fit(np.zeros((1, 1)))
    assert "does not keep the distances" in str(caught.value.__cause__)


def test_residual_variance_equals_full_fit_after_axes_rotate():
    rng = np.random.default_rng(0)
    wide, tall = rng.random((300, 2)) * [2, 1], rng.random((900, 2)) * [2, 6]
    model = Isomap(n_neighbors=8).fit(wide).partial_fit(tall)
    expected = clone(model).fit(np.vstack([wide, tall]))
    np.testing.assert_allclose(model.residual_variance(), expected.residual_variance(), rtol=1e-4)


def test_explicit_landmarks_are_retained_and_extended_with_row_count():
    X, explicit = roll(900)[0], list(range(0, 100, 3))
    model = Isomap(n_neighbors=8, landmarks=40).fit(X[:300]).set_params(landmarks=explicit)
    assert len(model.partial_fit(X[300:301]).landmarks_) <= len(explicit) + 1
    landmarks = fit_in_batches(model, X[301:], range(20, 599, 20)).landmarks_.tolist()
    assert (landmarks[:34], len(landmarks)) == (explicit, 68)


def test_enabling_mutual_after_fit_is_rejected():
    X = roll(300)[0]
    model = Isomap(n_neighbors=8).fit(X[:200]).set_params(n_neighbors="auto", mutual=True)
    with pytest.raises(ValueError, match="have been changed"):
        model.partial_fit(X[200:])


@pytest.mark.parametrize(
    "change",
    [
        {"metric": "manhattan"},
        {"metric": kernels.RBF(0.1), "metric_params": None},
        {"p": 1},
        {"metric_params": None},
        {"metric_params": {"w": np.array([1, 2, 4])}},
        {"n_neighbors": 9},
        {"n_neighbors": None, "radius": 5},
        {"n_components": 3},
        {"mutual": True},
        {"conformal": True},
    ],
    ids=str,
)
def test_changed_parameter_is_rejected(change):
    X, params = roll(200)[0], {"n_neighbors": 8, "metric_params": {"w": np.array([1, 2, 3])}}
    model = Isomap(**params).fit(X[:150]).set_params(**change)
    for changed in [model, pickle.loads(pickle.dumps(model))]:
        with pytest.raises(ValueError, match="changed since the fit"):
            changed.partial_fit(X[150:])
    restored = clone(Isomap(**params)).get_params()
    assert_equals_full_fit(model.set_params(**restored).partial_fit(X[150:]), X)


def test_concurrent_calls_keep_all_rows():
    X, model = roll(1500)[0], Isomap(n_neighbors=10)
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(model.partial_fit, np.split(X, 15)))
    assert len(model.embedding_) == 1500
    np.testing.assert_allclose(model.eigenvalues_, clone(model).fit(X).eigenvalues_, rtol=1e-5)
    assert len(pickle.loads(pickle.dumps(model)).partial_fit(X[:1]).embedding_) == 1501


@pytest.mark.parametrize("metric", ["euclidean", kernels.Polynomial(1)], ids=str)
def test_auto_neighbors_are_reselected_after_small_first_batch(metric):
    X, expected = roll(1200)
    model = fit_in_batches(Isomap(metric=metric), X, [2, 10, 100, 900])
    assert disparity(expected, model.embedding_) < 0.01
