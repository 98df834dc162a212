"""Code common to every `save`: file writing, and the JSON description of parameters."""

import errno
import os
import tempfile
import threading
from pathlib import Path

import numpy as np
import pytest
from isospan import DictionaryFinder, _saving
from isospan.kernels import RBF, Batched, Offset
from numpy.testing import assert_equal
from sklearn.base import BaseEstimator

requires_posix = pytest.mark.skipif(os.name != "posix", reason="needs symlinks and FIFOs")


class Holder(BaseEstimator):
    def __init__(self, value=None):
        self.value = value


@pytest.fixture
def finder():
    finder = DictionaryFinder()
    finder.add([1, 2])
    return finder


@requires_posix
def test_save_follows_dangling_symlink(finder, tmp_path):
    (tmp_path / "first").symlink_to("second")
    (tmp_path / "second").symlink_to(tmp_path / "file")
    finder.save(tmp_path / "first")
    assert (tmp_path / "first").is_symlink() and (tmp_path / "second").is_symlink()
    assert len(DictionaryFinder.load(tmp_path / "file")) == 1


@requires_posix
def test_save_writes_to_fifo(finder, tmp_path):
    os.mkfifo(tmp_path / "pipe")
    writer = threading.Thread(target=finder.save, args=[tmp_path / "pipe"], daemon=True)
    writer.start()
    assert len(DictionaryFinder.load(tmp_path / "pipe")) == 1
    writer.join()
    assert (tmp_path / "pipe").is_fifo()


@requires_posix
@pytest.mark.parametrize(
    ("name", "code"), [("no/file", errno.ENOENT), ("", errno.EISDIR), ("loop", errno.ELOOP)]
)
def test_io_failure_raises_os_error_with_errno(finder, tmp_path, name, code):
    (tmp_path / "loop").symlink_to("loop")
    for action in (finder.save, DictionaryFinder.load):
        with pytest.raises(OSError) as caught:
            action(tmp_path / name)
        error = caught.value
        assert (error.errno, error.filename) == (code, str(tmp_path / name))
        assert error.strerror == os.strerror(code) and type(error) is type(OSError(code, ""))


@pytest.fixture
def unprivileged_directory():
    """A directory owned by this test's effective user, who is not root: root may write any file."""
    original_user = os.geteuid()
    os.seteuid(original_user or 65534)  # nobody
    try:
        with tempfile.TemporaryDirectory() as directory:
            yield Path(directory)
    finally:
        os.seteuid(original_user)


@requires_posix
def test_read_only_file_is_not_replaced(finder, unprivileged_directory):
    path = unprivileged_directory / "model"
    finder.save(path)
    path.chmod(0o444)
    finder.add([5, 6])
    with pytest.raises(PermissionError) as caught:
        finder.save(path)
    assert caught.value.filename == str(path)
    assert len(DictionaryFinder.load(path)) == 1


@pytest.mark.parametrize(
    "value",
    [
        None,
        "a\ud800",
        10**30,
        -np.inf,
        range(2, 9, 3),
        (1, [2.5, b"\0"]),
        {"w": np.array([[1, np.inf]], dtype=np.float32), 3: {"float": "nan"}},
        np.array(["a", "bc"], dtype=object),
        np.array(["a", "bc"]),
        Offset(RBF(2), 1),
    ],
    ids=ascii,
)
def test_parameter_round_trip(value):
    loaded = _saving.parse_description(_saving.describe_estimator(Holder(value)))[0]["value"]
    assert_equal(loaded, value)
    assert repr(loaded) == repr(value)


@pytest.mark.parametrize("make", [np.random.default_rng, np.random.RandomState])
def test_generator_state_round_trip(make):
    generator = make(3)
    generator.normal()
    loaded = _saving.parse_description(_saving.describe_estimator(Holder(generator)))[0]["value"]
    assert loaded.normal() == generator.normal()


@pytest.mark.parametrize("value", [len, {"f": len}, Offset(Batched(max))])
def test_callable_parameter_is_rejected(value):
    with pytest.raises(TypeError, match=r"value=.*cannot hold a Python callable"):
        _saving.describe_estimator(Holder(value))


@pytest.mark.parametrize("text", ["[", "[]", '{"parameters":{"a":{"kernel":["clone",[]]}}}'])
def test_corrupt_description_is_rejected(text):
    with pytest.raises(ValueError, match="corrupt"):
        _saving.parse_description(text)
