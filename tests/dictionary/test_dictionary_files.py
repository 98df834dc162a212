"""Saved files and pickles. The files in tests/formats were made from the data of `make_stream`."""

import pickle
import zlib
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from isospan import DictionaryFinder, EmpiricalKernelMap, KernelNoveltyDetector, KernelRLS
from isospan.kernels import RBF, Linear, Matern, Offset
from naive_dictionary import BUILTIN_KERNELS, get_kernel_name, uniform
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn.base import clone

FORMATS = Path(__file__).parent.parent / "formats"

# The means and standard deviations that isospan 0.2.0 gave for kernel-rls-v2.isospan.
VERSION_2_PREDICTIONS = [
    [[0.2952075396, 0.3963625326], [0.8709081789, 1.590285152]],
    [[0.4712454262, 0.6380181184], [0.5724075707, 0.7749813174]],
]


def make_stream():
    return np.arange(60).reshape(20, 3) ** 2 % 17 / 8


def build_version_1_models():
    X, kernel = make_stream(), Offset(RBF(0.5), 0.25)
    builtin, callable_ = DictionaryFinder(kernel, 5), DictionaryFinder(np.dot, 2)
    builtin.add_many(X)
    callable_.add_many(X)
    engel = KernelRLS(kernel=kernel, max_size=5, tolerance=1e-3, alpha=0, fit_intercept=False)
    kernel_map = EmpiricalKernelMap.from_finder(builtin)
    return builtin, callable_, kernel_map, engel.partial_fit(X, X[:, :2])


def build_version_2_models():
    """The models of the files of version 2, by name."""
    X = make_stream()
    composite = 2 * Matern([1, 2, 0], 2.5) * RBF(0.5) + Linear()
    return {
        "kernel-map": EmpiricalKernelMap(kernel=composite, max_size=4).fit(X),
        "kernel-map-waiting": EmpiricalKernelMap(max_size=4).partial_fit(X[:3]),
        "kernel-rls": KernelRLS(max_size=3, forgetting=0.9).fit(X[:6], X[:6, :2]),
        "kernel-rls-engel": build_version_1_models()[3],
    }


def build_version_3_models():
    """The models of the files of version 3, and of version 1 of the detector's, by file name."""
    X = make_stream()
    return {
        "kernel-map-v3": EmpiricalKernelMap(max_size=4).partial_fit(X[:10]).partial_fit(X[10:]),
        "kernel-rls-v3": KernelRLS(max_size=2, forgetting="auto").fit(X[:6], X[:6, 0]),
        "novelty-v1": KernelNoveltyDetector(max_size=3, contamination=0.2).fit(X[:8]),
    }


def compute_output(model, X):
    if isinstance(model, KernelNoveltyDetector):
        return model.decision_function(X)
    return model.predict(X, return_std=True) if isinstance(model, KernelRLS) else model.transform(X)


@pytest.mark.parametrize("kernel", BUILTIN_KERNELS, ids=get_kernel_name)
@pytest.mark.parametrize("form", [np.asarray, sparse.csr_array])
@pytest.mark.parametrize("rows", [0, 100])
def test_loaded_finder_continues_identically(kernel, form, rows, tmp_path):
    X, finder = (
        form(uniform(300, 99) * (uniform(300, 99, 1) < 0.06)),
        DictionaryFinder(kernel, 19, 0.01),
    )
    finder.add_many(X[:rows])
    finder.save(tmp_path / "finder")
    restored_finders = (
        DictionaryFinder.load(tmp_path / "finder"),
        pickle.loads(pickle.dumps(finder)),
    )
    admitted = finder.add_many(X[rows:])
    for restored in restored_finders:
        assert (restored.kernel, restored.max_size, restored.tolerance) == (kernel, 19, 0.01)
        assert_array_equal(restored.add_many(X[rows:]), admitted)
        assert_array_equal(restored.projection_errors(X), finder.projection_errors(X))
        assert type(restored.dictionary) is type(finder.dictionary)


@pytest.mark.parametrize("estimator", [EmpiricalKernelMap, KernelNoveltyDetector, KernelRLS])
@pytest.mark.parametrize("kernel", [None, 2 * Matern([1, 2, 3]) + Linear()], ids=get_kernel_name)
@pytest.mark.parametrize("rows", [3, 600])
def test_loaded_model_keeps_parameters_and_continues_identically(estimator, kernel, rows, tmp_path):
    X, y = pd.DataFrame(uniform(1100, 3), columns=list("abc")), uniform(1100, 1, 1)
    model = estimator(kernel=kernel, max_size=19).partial_fit(X[:rows], y[:rows])
    model.save(tmp_path / "model")
    restored = estimator.load(tmp_path / "model")
    assert restored.get_params() == model.get_params()
    assert restored.feature_names_in_.tolist() == ["a", "b", "c"]
    expected = compute_output(model.partial_fit(X[rows:], y[rows:]), X)
    assert_array_equal(compute_output(restored.partial_fit(X[rows:], y[rows:]), X), expected)


@pytest.mark.parametrize("estimator", [EmpiricalKernelMap, KernelNoveltyDetector, KernelRLS])
def test_save_rejects_callable_kernel(estimator, tmp_path):
    with pytest.raises(TypeError, match="Python callable"):
        estimator(kernel=RBF() + np.dot).fit(np.eye(3), np.ones(3)).save(tmp_path / "model")


def test_finder_with_callable_pickles_but_save_raises(tmp_path):
    finder = build_version_1_models()[1]
    assert_array_equal(pickle.loads(pickle.dumps(finder)).dictionary, finder.dictionary)
    with pytest.raises(TypeError, match="use pickle"):
        finder.save(tmp_path / "finder")
    assert not list(tmp_path.iterdir())


def test_pickles_name_only_public_paths():
    assert b"isospan._" not in pickle.dumps(build_version_1_models())


def test_failed_save_preserves_existing_file(tmp_path):
    resource = pytest.importorskip("resource")
    path, finder = tmp_path / "finder", DictionaryFinder(RBF(1))
    finder.save(path)
    finder.add_many(uniform(100, 50))
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (1000, limits[1]))
    try:
        with pytest.raises(OSError, match="too large"):
            finder.save(path)
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    assert len(DictionaryFinder.load(path)) == 0 and list(tmp_path.iterdir()) == [path]


def test_load_error_identifies_corruption(tmp_path):
    def assert_rejected(data, message):
        (tmp_path / "bad").write_bytes(data)
        with pytest.raises(ValueError, match=message):
            DictionaryFinder.load(tmp_path / "bad")

    valid = (FORMATS / "dictionary-v1.isospan").read_bytes()
    for end in range(len(valid)):
        assert_rejected(valid[:end], "truncated")
    for offset in range(24, len(valid)):
        assert_rejected(
            valid[:offset] + bytes([valid[offset] ^ 1]) + valid[offset + 1 :], "checksum"
        )
    assert_rejected(valid[:12] + b"\4" + valid[13:], "version 4")
    assert_rejected(b"a text file of some length, and no more", "not an isospan file")
    assert_rejected(
        (FORMATS / "kernel-rls-v1.isospan").read_bytes(), "does not hold a saved dictionary"
    )
    huge = valid[:24] + b"\1\0" + valid[26:34] + b"\xff" * 8 + b"\x7f" + valid[35:-4]
    assert_rejected(huge + zlib.crc32(huge).to_bytes(4, "little"), "corrupt")


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.InconsistentVersionWarning")
def test_version_1_still_opens():
    X, fresh = make_stream() + 0.1, build_version_1_models()
    old = pickle.loads((FORMATS / "dictionary-models-v1.pickle").read_bytes())
    saved = DictionaryFinder.load(FORMATS / "dictionary-v1.isospan")
    for loaded, expected in [(saved, fresh[0]), *zip(old[:3], fresh[:3], strict=True)]:
        assert loaded.kernel == expected.kernel
        assert_allclose(loaded.projection_errors(X), expected.projection_errors(X), atol=1e-12)
    wide = DictionaryFinder.load(FORMATS / "dictionary-sparse-v1.isospan")
    assert_array_equal(wide.dictionary.toarray(), np.eye(3, 99) + np.eye(3, 99, 1))
    y = X[:, 1:]
    assert_allclose(old[3].partial_fit(X, y).predict(X), fresh[3].partial_fit(X, y).predict(X))
    assert old[3].get_params() == fresh[3].get_params()
    loaded = KernelRLS.load(FORMATS / "kernel-rls-v1.isospan")
    assert loaded.get_params() == fresh[3].get_params()
    assert_allclose(loaded.partial_fit(X, y).predict(X), fresh[3].predict(X))


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.InconsistentVersionWarning")
def test_version_2_still_opens():
    X = make_stream() + 0.1
    pickled = pickle.loads((FORMATS / "dictionary-models-v2.pickle").read_bytes())
    for stem, fresh in build_version_2_models().items():
        saved = type(fresh).load(FORMATS / f"{stem}-v2.isospan")
        params = fresh.get_params()
        if stem == "kernel-map":  # Which rows a fit selects is no part of the format.
            fresh = clone(fresh).partial_fit(saved.components_)
        expected = compute_output(fresh.partial_fit(X, X[:, 1:]), X)
        for model in [saved, pickled[stem]]:
            assert model.get_params() == params
            if stem == "kernel-rls":
                assert_allclose(compute_output(model, X[:2]), VERSION_2_PREDICTIONS, rtol=1e-8)
            assert_allclose(compute_output(model.partial_fit(X, X[:, 1:]), X), expected, atol=1e-8)


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.InconsistentVersionWarning")
def test_version_3_still_opens():
    X = make_stream() + 0.1
    pickled = pickle.loads((FORMATS / "dictionary-models-v3.pickle").read_bytes())
    for stem, fresh in build_version_3_models().items():
        expected = compute_output(fresh.partial_fit(X, X[:, 1]), X)
        for model in [type(fresh).load(FORMATS / f"{stem}.isospan"), pickled[stem]]:
            assert model.get_params() == fresh.get_params()
            assert_allclose(compute_output(model.partial_fit(X, X[:, 1]), X), expected, atol=1e-6)


def test_newer_pickle_version_is_rejected():
    state = KernelRLS().__getstate__() | {"_format_version": 4}
    with pytest.raises(ValueError, match="needs a newer isospan"):
        KernelRLS().__setstate__(state)
