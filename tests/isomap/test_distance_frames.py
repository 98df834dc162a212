"""Distances with labels, blanks or in condensed form, in every function that takes distances."""

import io
import pickle

import isospan
import numpy as np
import pandas as pd
import polars as pl
import pytest
from isospan import Isomap
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from scipy.spatial.distance import cdist, pdist, squareform
from sklearn.datasets import make_swiss_roll

pytestmark = pytest.mark.filterwarnings("error")

X = np.random.default_rng(0).uniform(size=(12, 2))
D = cdist(X, X)
NAMES = list("abcdefghijkl")
FRAME = pd.DataFrame(D, NAMES, NAMES)
ORDER = np.random.default_rng(1).permutation(12)
QUERIES = cdist(X[:4] + 0.05, X)


def make_model():
    return Isomap(n_neighbors=4, metric="precomputed")


ENTRY_POINTS = {
    "Isomap": lambda D: make_model().fit_transform(D),
    "classical_scaling": isospan.classical_scaling,
    "geodesic_distances": isospan.geodesic_distances,
    "neighborhood_graph": lambda D: isospan.neighborhood_graph(D, metric="precomputed").toarray(),
    "trustworthiness": lambda D: isospan.trustworthiness(D, X[:, :1], metric="precomputed"),
    "estimate_dimension": lambda D: isospan.estimate_dimension(
        D, n_neighbors=5, metric="precomputed"
    ),
    "estimate_instability": lambda D: isospan.estimate_instability(
        make_model(), D, n_resamples=1, fraction=0.9
    ),
    "continuity": lambda D: isospan.continuity(D, X[:, :1], metric="precomputed"),
}


@pytest.fixture(params=ENTRY_POINTS)
def call(request):
    return ENTRY_POINTS[request.param]


def assert_reads_as_full_matrix(call, *inputs):
    for data in inputs:
        assert_allclose(call(data), call(D), rtol=0, atol=1e-9)


def test_columns_are_aligned_with_the_index(call):
    for labels in [
        NAMES,
        None,
        10 * ORDER,
        pd.date_range("2020-01-01", periods=12),
        pd.MultiIndex.from_product([range(3), list("wxyz")]),
    ]:
        frame = pd.DataFrame(D, labels, labels)
        assert_reads_as_full_matrix(call, frame, frame.iloc[:, ORDER])
    # An index of integers, and a header of strings.
    text = pd.DataFrame(D, 10 * ORDER, 10 * ORDER).iloc[:, ORDER].to_csv()
    assert_reads_as_full_matrix(call, pd.read_csv(io.StringIO(text), index_col=0))


def test_unrelated_labels_are_read_by_position(call):
    repeated = list("aabbccddeeff")
    assert_reads_as_full_matrix(
        call,
        pd.DataFrame(D, columns=NAMES[::-1]),
        pd.DataFrame(D, index=NAMES[::-1]),
        pd.DataFrame(D, columns=ORDER.astype(str)),
        pd.DataFrame(D, index=ORDER),
        pd.DataFrame(D, index=2 * ORDER),
        pd.DataFrame(D, repeated, repeated),
        pl.DataFrame(D, NAMES[::-1]),
    )


@pytest.mark.parametrize("labels", [np.array(NAMES), np.arange(12)])
def test_pivot_is_rejected_with_advice_that_works(call, labels):
    rows, columns = np.triu_indices(12, 1)
    pairs = pd.DataFrame({"from": labels[rows], "to": labels[columns], "distance": pdist(X)})
    pivot = pairs.pivot(index="from", columns="to", values="distance")
    for frame in [pivot, pivot.fillna(np.inf)]:
        with pytest.raises(ValueError, match=r"overlap but differ.*reindex.*fillna\(np.inf\)"):
            call(frame)
        union = frame.index.union(frame.columns)
        assert_reads_as_full_matrix(call, frame.reindex(index=union, columns=union).fillna(np.inf))


def test_reordered_repeated_labels_are_rejected(call):
    labels = ["a", *NAMES[:-1]]
    with pytest.raises(ValueError, match="Repeated: 'a'"):
        call(pd.DataFrame(D, labels, labels).iloc[:, ORDER])


def test_blank_is_filled_from_its_mirror_entry(call):
    lower, one_blank = FRAME.where(np.tri(12, dtype=bool)), D.copy()
    one_blank[7, 3] = np.nan
    masked = np.ma.array(D, mask=np.tri(12, k=-1))
    assert_reads_as_full_matrix(
        call, lower, lower.T, lower.iloc[:, ORDER], lower.astype("Float64"), one_blank, list(masked)
    )


def test_other_blanks_are_rejected(call):
    for matrix, mirror in [(D, np.nan), (D, np.inf), (np.triu(D), 0)]:
        matrix = matrix.copy()
        matrix[3, 7], matrix[7, 3] = np.nan, mirror
        for data in [matrix, sparse.csr_array(matrix)]:
            with pytest.raises(ValueError, match=r"rows (3 and 7|7 and 3) is NaN.*pass infinity"):
                call(data)
    with pytest.raises(ValueError, match="pass 0 on the diagonal"):
        call(FRAME.where(np.tri(12, k=-1, dtype=bool)))


def test_condensed_vector_matches_the_square_matrix(call):
    assert_reads_as_full_matrix(call, pdist(X), pdist(X).tolist(), pd.Series(pdist(X)))
    assert_array_equal(call(pdist(X).astype(np.float32)), call(D.astype(np.float32)), strict=True)
    for length in [0, 65]:
        with pytest.raises(ValueError, match=rf"length {length}, .* n \* \(n - 1\) / 2"):
            call(np.ones(length))


def test_durations_are_rejected(call):
    with pytest.raises(ValueError, match=r"column 'a' .* Convert dates and durations"):
        call((1000 * FRAME).astype(int).astype("m8[s]"))


@pytest.mark.parametrize("labels", [NAMES, range(12), 10 * ORDER])
def test_transform_aligns_columns_with_the_training_labels(labels, tmp_path):
    model = make_model().fit(pd.DataFrame(D, labels, labels).iloc[:, ORDER[::-1]])
    model.save(tmp_path / "model")
    expected, queries = make_model().fit(D), pd.DataFrame(QUERIES, columns=labels)
    for restored in [model, pickle.loads(pickle.dumps(model)), Isomap.load(tmp_path / "model")]:
        for frame in [queries, queries.iloc[:, ORDER]]:
            assert_array_equal(restored.transform(frame), expected.transform(QUERIES))
            assert_array_equal(restored.novelty(frame), expected.novelty(QUERIES))
        with pytest.raises(ValueError, match=r"overlap but differ.*reindex"):
            restored.transform(queries.rename(columns={labels[0]: 999}))


def test_transform_aligns_polars_and_default_labeled_frames():
    model, expected = make_model().fit(FRAME.iloc[:, ORDER]), make_model().fit(D).transform(QUERIES)
    assert model.feature_names_in_.tolist() == NAMES
    assert_array_equal(model.transform(pl.DataFrame(QUERIES, NAMES)[:, ORDER.tolist()]), expected)
    shuffled = pd.DataFrame(QUERIES, columns=NAMES).iloc[:, ORDER]
    assert_array_equal(make_model().fit(pd.DataFrame(D, NAMES)).transform(shuffled), expected)
    default = pd.DataFrame(QUERIES)
    model = make_model().fit(pd.DataFrame(D, 2 * ORDER, 2 * ORDER))
    assert_array_equal(model.transform(default), expected)
    with pytest.raises(ValueError, match="default column labels"):
        make_model().fit(pd.DataFrame(D, ORDER, ORDER)).transform(default)


def test_reordered_array_gets_no_advice_to_average():
    roll = squareform(pdist(make_swiss_roll(100, random_state=0)[0]))
    for order in [[1, 0, *range(2, 100)], np.random.default_rng(0).permutation(100)]:
        for call in [make_model().fit, isospan.classical_scaling]:
            with pytest.raises(ValueError, match="another order") as caught:
                call(roll[:, order])
            assert "mean" not in str(caught.value)
