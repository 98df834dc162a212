"""Every estimator and function accepts and rejects the same kinds of input."""

import datetime
import pickle

import isospan
import numpy as np
import pandas as pd
import polars as pl
import pytest
import sklearn
from isospan import DictionaryFinder, EmpiricalKernelMap, Isomap, KernelNoveltyDetector, KernelRLS
from isospan.kernels import RBF, Batched
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn.gaussian_process import kernels as gp
from sklearn.linear_model import Ridge
from sklearn.metrics.pairwise import rbf_kernel
from sklearn.model_selection import GridSearchCV
from sklearn.utils import estimator_checks

X = np.random.default_rng(0).uniform(size=(40, 3))
Y = np.column_stack([X.sum(axis=1), X[:, 0]])
COLUMNS = dict(zip("abc", X.T, strict=True))
DAYS = np.arange(40).astype("m8[D]").astype("m8[ms]")
DATES = np.datetime64("2020-01-01", "ms") + DAYS


def make_isomap(**params):
    return Isomap(n_neighbors=8, **params)


def make_finder():
    finder = DictionaryFinder(RBF(2))
    finder.add_many(X[:9])
    return finder


# Each takes a table like X, and returns an array or a number.
ENTRY_POINTS = {
    "Isomap.fit": lambda data: make_isomap().fit_transform(data),
    "Isomap.transform": lambda data: make_isomap().fit(X).transform(data),
    "Isomap.partial_fit": lambda data: make_isomap().fit(X + 0.1).partial_fit(data).embedding_,
    "Isomap.inverse": lambda data: make_isomap(n_components=3).fit(X).inverse_transform(data),
    "neighborhood_graph": lambda data: isospan.neighborhood_graph(data).toarray(),
    "trustworthiness": lambda data: isospan.trustworthiness(data, X[:, :1]),
    "continuity": lambda data: isospan.continuity(Y, X_embedded=data),
    "estimate_dimension": lambda data: isospan.estimate_dimension(data, n_neighbors=5),
    "estimate_instability": lambda data: isospan.estimate_instability(
        make_isomap(), data, n_resamples=1
    ),
    "KernelNoveltyDetector.fit": lambda data: KernelNoveltyDetector().fit(data).offset_,
    "KernelNoveltyDetector.score_samples": lambda data: (
        KernelNoveltyDetector().fit(X).score_samples(data)
    ),
    "DictionaryFinder.add_many": lambda data: DictionaryFinder().add_many(data),
    "DictionaryFinder.fill": lambda data: DictionaryFinder().fill(data),
    "DictionaryFinder.projection_errors": lambda data: make_finder().projection_errors(data),
    "EmpiricalKernelMap.fit": lambda data: EmpiricalKernelMap().fit_transform(data),
    "EmpiricalKernelMap.transform": lambda data: EmpiricalKernelMap().fit(X).transform(data),
    "KernelRLS.fit": lambda data: KernelRLS(kernel=RBF()).fit(data, Y).dual_coef_,
    "KernelRLS.fit(y)": lambda data: KernelRLS(kernel=RBF()).fit(X, data).dual_coef_,
    "KernelRLS.predict": lambda data: KernelRLS(kernel=RBF()).fit(X, Y).predict(data),
    "RBF": lambda data: RBF()(data, X),
}

pytestmark = pytest.mark.filterwarnings("ignore:X has feature names")


@pytest.fixture(params=ENTRY_POINTS)
def call(request):
    return ENTRY_POINTS[request.param]


def test_containers_match_the_array(call):
    expected = call(X)
    for data in [
        pd.DataFrame(COLUMNS),
        pd.DataFrame(COLUMNS, dtype="Float64"),
        pd.DataFrame(COLUMNS, dtype=object),
        pl.DataFrame(COLUMNS),
        pd.Series(list(X)),
        pl.Series(X.tolist()),
        pl.Series(X),
        list(np.ma.array(X)),
    ]:
        assert_array_equal(call(data), expected)


def test_temporal_columns_are_rejected_by_name(call):
    with_nat = np.where(np.arange(40) == 5, np.datetime64("NaT", "ms"), DATES)
    for values in [DATES, DAYS, with_nat]:
        for library in [pd, pl]:
            for columns in [COLUMNS | {"b": values}, dict.fromkeys("bcd", values)]:
                with pytest.raises(ValueError, match=r"column 'b' .* np\.timedelta64\(1, 'D'\)"):
                    call(library.DataFrame(columns))
    dates = pd.Series(DATES)
    for values in [dates.dt.tz_localize("UTC"), dates.dt.date, dates.astype("category")]:
        with pytest.raises(ValueError, match=r"column 'b' .* Convert dates"):
            call(pd.DataFrame(COLUMNS | {"b": values}))
    for data, column in [
        (np.column_stack([DATES] * 3), 0),
        (np.column_stack([DAYS] * 3), 0),
        ([[0.5, day, 1.5] for day in DAYS.astype("m8[ns]")], 1),
        ([[0.5, 1.5, datetime.date(2020, 1, 1)]] * 40, 2),
    ]:
        with pytest.raises(ValueError, match=rf"column {column} .* Convert dates"):
            call(data)


def test_non_numeric_columns_are_rejected_by_name(call):
    words = ["red", "blue"] * 20
    for frame in [
        pd.DataFrame(COLUMNS | {"b": words}),
        pd.DataFrame(COLUMNS | {"b": pd.Categorical(words)}),
        pl.DataFrame(COLUMNS | {"b": words}),
        pl.DataFrame(COLUMNS | {"b": pl.Series(words, dtype=pl.Categorical)}),
    ]:
        with pytest.raises(ValueError, match=r"column 'b' .* 'red' .* OneHotEncoder"):
            call(frame)


def test_missing_values_are_rejected_by_row_and_column(call):
    values = [*X[:7, 1], None, *X[8:, 1]]
    for frame in [
        pd.DataFrame(COLUMNS | {"b": values}),
        pd.DataFrame(COLUMNS | {"b": values}, dtype="Float64"),
        pl.DataFrame(COLUMNS | {"b": values}),
    ]:
        with pytest.raises(ValueError, match="row 7 contains NaN in column 'b'"):
            call(frame)


def test_frame_without_columns_is_rejected(call):
    with pytest.raises(ValueError, match="no columns"):
        call(pd.DataFrame(index=range(40)))


def test_masked_values_are_rejected(call):
    masked = np.ma.masked_equal(X, X[7, 1])
    for data in [masked, list(masked), pd.Series(list(masked))]:
        with pytest.raises(ValueError, match=r"entry \[7, 1\] is masked"):
            call(data)


def test_nan_euclidean_accepts_missing_values():
    masked = np.ma.masked_equal(X, X[7, 1])
    expected = make_isomap(metric="nan_euclidean").fit(masked.filled(np.nan))
    for data in [masked, list(masked), pd.DataFrame(masked.filled(np.nan), dtype="Float64")]:
        model = make_isomap(metric="nan_euclidean").fit(data)
        assert_array_equal(model.embedding_, expected.embedding_)
        assert_array_equal(model.transform(data), expected.transform(masked.filled(np.nan)))


def test_single_samples_and_vectors_name_their_column():
    frame = pd.DataFrame(COLUMNS | {"b": DATES})
    for sample in [frame[:1], frame.iloc[0], pl.DataFrame(COLUMNS | {"b": DATES})[:1]]:
        with pytest.raises(ValueError, match=r"column 'b' .* Convert dates"):
            DictionaryFinder().add(sample)
    for series in [pd.Series(DAYS, name="b"), pl.Series("b", DAYS)]:
        with pytest.raises(ValueError, match=r"column 'b' of y .* Convert dates"):
            KernelRLS().fit(X, series)
        with pytest.raises(ValueError, match=r"column 'b' of sample_weight .* Convert dates"):
            KernelRLS().fit(X, Y, sample_weight=series)


def test_callables_never_get_raw_integers_or_masked_values():
    calls = [
        DictionaryFinder(Batched(rbf_kernel)).add_many,
        EmpiricalKernelMap(kernel=np.dot).fit,
        make_isomap(metric=lambda a, b: abs(a - b).sum()).fit,
    ]
    for call in calls:
        for data in [pl.DataFrame(COLUMNS | {"b": DATES}), np.column_stack([DAYS, DAYS])]:
            with pytest.raises(ValueError, match="Convert dates"):
                call(data)
        with pytest.raises(ValueError, match="masked"):
            call(list(np.ma.masked_equal(X, X[7, 1])))


def test_callable_metric_gets_timestamps_of_a_mixed_frame():
    frame = pd.DataFrame({"when": DATES, "weight": 1.0})
    model = make_isomap(metric=lambda a, b: abs(a[0] - b[0]).days, n_components=1).fit(frame)
    assert_allclose(abs(model.embedding_[:, 0]), abs(np.arange(40) - 19.5), rtol=1e-6)


def test_sparse_frame_stays_sparse():
    frame = pd.DataFrame(np.where(X < 0.3, 0, X)).astype(pd.SparseDtype(float, 0))
    members = EmpiricalKernelMap().fit(frame).components_
    assert sparse.issparse(members)
    assert_array_equal(members.toarray(), EmpiricalKernelMap().fit(frame.to_numpy()).components_)


class FakeTensor:
    """The part of `torch.Tensor` that validation uses. Rows are views, as in PyTorch."""

    dtype = "not a NumPy dtype"

    def __init__(self, values):
        self.values = values

    def __array__(self, dtype=None, copy=None):
        return np.asarray(self.values, dtype=dtype, copy=copy)

    def __iter__(self):
        return map(FakeTensor, self.values)

    def detach(self):
        return FakeTensor(self.values)

    def clone(self):
        return FakeTensor(self.values.copy())

    def double(self):
        return FakeTensor(self.values.astype(np.float64, copy=False))

    def is_floating_point(self):
        return self.values.dtype.kind == "f"


def dot_tensors(a, b):
    return a.values @ b.values


def test_float32_samples_are_upcast_for_a_callable():
    rows = (255 * np.random.default_rng(0).uniform(size=(500, 3))).astype(np.float32)
    assert DictionaryFinder(dot_tensors).add_many(FakeTensor(rows)).sum() == 3
    assert sum(map(DictionaryFinder(dot_tensors).add, FakeTensor(rows))) == 3
    assert sum(map(DictionaryFinder(pl.Series.dot).add, map(pl.Series, rows[:100]))) == 3


def test_tensor_members_are_copied():
    finder, buffer = DictionaryFinder(dot_tensors), FakeTensor(np.zeros(3))
    for row in np.eye(3):
        buffer.values[:] = row
        assert finder.add(buffer)
    assert_array_equal([member.values for member in finder], np.eye(3))


def make_copies(model, tmp_path):
    """Return the model, and its copies through pickle and through a file."""
    model.save(tmp_path / "model")
    return [model, pickle.loads(pickle.dumps(model)), type(model).load(tmp_path / "model")]


@pytest.mark.parametrize("labels", [list("abc"), [0, 1, 2], [450.0, 550.0, 650.0], DATES[:3]])
def test_reordered_columns_are_rejected(labels, tmp_path):
    frame = pd.DataFrame(X, columns=labels)
    finder = DictionaryFinder()
    finder.add_many(frame)
    for model, method in [
        (make_isomap().fit(frame), "transform"),
        (EmpiricalKernelMap().fit(frame), "transform"),
        (EmpiricalKernelMap.from_finder(finder), "transform"),
        (KernelRLS(kernel=RBF()).fit(frame, Y), "predict"),
        (KernelNoveltyDetector().fit(frame), "predict"),
        (finder, "projection_errors"),
    ]:
        for restored in make_copies(model, tmp_path):
            assert len(getattr(restored, method)(frame)) == 40
            with pytest.raises(ValueError, match="same order"):
                getattr(restored, method)(frame.iloc[:, [1, 0, 2]])


def test_other_integer_labels_are_read_by_position():
    model = make_isomap().fit(pd.DataFrame(X))
    assert_array_equal(model.transform(pd.DataFrame(X, columns=[1, 2, 3])), model.transform(X))


@pytest.mark.parametrize("library", [pd, pl])
@pytest.mark.parametrize("first_call", ["fit", "partial_fit"])
def test_reordered_targets_are_rejected(library, first_call, tmp_path):
    targets = library.DataFrame({"a": Y[:, 0], "b": Y[:, 1]})
    model = getattr(KernelRLS(kernel=RBF()), first_call)(X, targets)
    for restored in make_copies(model, tmp_path):
        before = restored.predict(X)
        for method in [restored.partial_fit, restored.score]:
            with pytest.raises(ValueError, match=r"labels of y .* same order"):
                method(X, targets[["b", "a"]])
            with pytest.raises(ValueError, match=r"Only in y: 'c'"):
                method(X, library.DataFrame({"a": Y[:, 0], "c": Y[:, 1]}))
        assert_array_equal(restored.predict(X), before)
        assert restored.partial_fit(X, targets).partial_fit(X, Y).score(X, targets) > 0.99
    assert model.fit(X, targets[["b", "a"]]).score(X, targets[["b", "a"]]) > 0.99


@pytest.mark.parametrize("model", [make_isomap(), EmpiricalKernelMap()])
def test_set_output_survives_saving(model, tmp_path):
    for restored in make_copies(model.set_output(transform="pandas").fit(X), tmp_path):
        assert isinstance(restored.transform(X), pd.DataFrame)


def test_sample_weight_is_routed_as_for_ridge():
    weights, grid = np.linspace(0.1, 2, 40), {"alpha": [0.1]}
    with sklearn.config_context(enable_metadata_routing=True):
        search = GridSearchCV(KernelRLS(kernel=RBF()), grid, cv=2).fit(X, Y, sample_weight=weights)
        for model in [KernelRLS(kernel=RBF()), Ridge()]:
            with (
                sklearn.config_context(enable_metadata_auto_requests=False),
                pytest.raises(sklearn.exceptions.UnsetMetadataPassedError),
            ):
                GridSearchCV(model, grid, cv=2).fit(X, Y, sample_weight=weights)
    expected = KernelRLS(kernel=RBF(), alpha=0.1).fit(X, Y, sample_weight=weights)
    assert_array_equal(search.predict(X), expected.predict(X))


@pytest.mark.parametrize("estimator", [EmpiricalKernelMap, KernelNoveltyDetector, KernelRLS])
@pytest.mark.parametrize("kernel", [gp.RBF(), RBF() * gp.RBF(), RBF(), Batched(rbf_kernel)])
def test_sparse_tag_is_true(estimator, kernel):
    estimator_checks.check_estimator_sparse_tag(estimator.__name__, estimator(kernel=kernel))


@pytest.mark.parametrize(
    ("interface", "expected"), [("sparray", sparse.csr_array), ("spmatrix", sparse.csr_matrix)]
)
@pytest.mark.filterwarnings("error")
def test_graphs_follow_sparse_interface(interface, expected):
    model, row_types = make_isomap().fit(X), set()

    def compute_distance(a, b):
        row_types.add((type(a), a.shape))
        return np.linalg.norm(a.data - b.data)

    assert model.graph_ is model.graph_
    with sklearn.config_context(sparse_interface=interface):
        assert type(model.graph_) is type(isospan.neighborhood_graph(X)) is expected
        assert model.dist_matrix_.shape == (40, 40)
        make_isomap(metric=compute_distance).fit(sparse.csr_array(X))
    assert row_types == {(expected, (1, 3))}
