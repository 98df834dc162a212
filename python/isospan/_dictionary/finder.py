"""The dictionary finder."""

import operator
import sys
import threading
import warnings
from collections.abc import Iterator
from typing import Any, Self, SupportsIndex

import numpy as np
from numpy.typing import DTypeLike, NDArray
from scipy import sparse

from .. import _checks, _core, _saving, kernels
from .._arrays import Floats, Indices
from .._validation import are_samples_equal, as_object_array, convert_labels, stack_samples
from .handle import SERIAL, Handle, KernelFunction, State, call_native

# The number of rejections after which the "random" strategy stops. By then, probably fewer than one
# row in several hundred would be admitted.
SAMPLING_SIZE = 2000

# The default gamma is checked once, at this member count: enough to include some close pairs.
_GAMMA_CHECK_SIZE = 50
# A smaller dictionary is checked when it is full, unless it has fewer members than this.
_MIN_GAMMA_CHECK_SIZE = 10
# A member of this strength has kernel values below 0.001 with all the others.
_ORTHOGONAL_STRENGTH = 1 - 1e-6

# Serializes `swap`: two interleaved swaps of one finder would lose a dictionary.
_SWAP_LOCK = threading.Lock()


class DictionaryFinder:
    """Online selection of samples that are linearly independent in a kernel's feature space.

    The *projection error* of a sample is its squared feature-space distance to the span of the
    members. The *strength* of a member is its projection error onto the other members.

    A finder is a sequence of its members, oldest first. Several threads may call it at once.

    Parameters
    ----------
    kernel : callable, default=None
        One of `isospan.kernels`, for dense or sparse rows, a Gaussian-process kernel of
        scikit-learn's, or any function of two samples, which may then be any objects. None means
        ``RBF()``.
    max_size : int, default=100
        The maximum number of members; at least 2. Memory depends only on the actual number.
    tolerance : float, default=1e-3
        The projection error that a sample must exceed; positive.

    Examples
    --------
    >>> from isospan import DictionaryFinder, kernels
    >>> finder = DictionaryFinder(kernels.Linear(), max_size=2)
    >>> finder.add_many([[10, 0, 0], [0, 5, 0], [0, 0, 0.1]]).tolist()
    [True, True, False]
    >>> finder.projection_error([1, 1, 2])
    4.0
    >>> finder.add([0, 0, 6])
    True
    >>> finder.dictionary.tolist()
    [[10.0, 0.0, 0.0], [0.0, 0.0, 6.0]]
    """

    def __init__(
        self, kernel: KernelFunction | None = None, max_size: int = 100, tolerance: float = 1e-3
    ) -> None:
        tolerance = _checks.check_number("tolerance", tolerance)
        self._handle = Handle.new(
            _core.Finder, kernels.RBF() if kernel is None else kernel, max_size, tolerance
        )
        self._handle.is_gamma_unchecked = kernel is None

    @property
    def kernel(self) -> KernelFunction:
        """The kernel."""
        return self._handle.kernel

    @property
    def max_size(self) -> int:
        """The maximum number of members."""
        return self._handle.native.settings()["max_size"]

    @property
    def tolerance(self) -> float:
        """The projection error that a sample must exceed. Setting it affects later samples."""
        return self._handle.native.settings()["tolerance"]

    @tolerance.setter
    def tolerance(self, tolerance: float) -> None:
        self._handle.native.set_tolerance(_checks.check_number("tolerance", tolerance))

    @property
    def dictionary(self) -> Any:
        """A copy of the members: an array or a sparse matrix if they are rows, or else a list."""
        return self._handle.get_members()

    @property
    def strengths(self) -> Floats:
        """Each member's projection error onto the others."""
        return self._handle.native.strengths()

    @property
    def kernel_matrix(self) -> Floats:
        """The members' kernel matrix, recomputed on each access."""
        return call_native(self._handle.native.matrix, False)

    @property
    def inverse_kernel_matrix(self) -> Floats:
        """The inverse of `kernel_matrix`, computed from its factors on each access."""
        return call_native(self._handle.native.matrix, True)

    def add(self, x: Any) -> bool:
        """Test a sample for admission. A rejection or an exception changes nothing.

        It becomes the last member if its projection error exceeds both the tolerance and its
        rounding error. In a full dictionary the error must also exceed the minimum strength, and
        that member is evicted (the oldest, on a tie).

        Parameters
        ----------
        x : array-like of shape (n_features,)
            The sample. With a callable kernel, any object.

        Returns
        -------
        bool
            Whether it became a member.
        """
        handle = self._handle
        admitted = handle.native.try_add(x)
        if admitted is None:
            names = handle.check_names(x, series=handle.builtin)
            admitted = bool(handle.native.add_many(handle.convert_sample(x), SERIAL)[0])
            handle.record_names(names)
        if admitted:
            _check_default_gamma(handle)
        return admitted

    def add_many(self, X: Any, *, verbose: bool = False) -> NDArray[np.bool_]:
        """Test each row for admission, in order.

        If a row is invalid, nothing changes. After Ctrl-C or an exception from the kernel, the
        dictionary holds the result of a prefix of the rows.

        Parameters
        ----------
        X : array-like or sparse matrix of shape (n_samples, n_features)
            The samples. With a callable kernel, also a sequence of any objects.
        verbose : bool, default=False
            Show a progress bar.

        Returns
        -------
        ndarray of bool, of shape (n_samples,)
            The result of `add` for each row.
        """
        handle = self._handle
        names = handle.check_names(X)
        admitted = call_native(handle.native.add_many, handle.convert_batch(X), verbose=verbose)
        handle.record_names(names)
        _check_default_gamma(handle)
        return admitted

    def fill(
        self,
        X: Any,
        *,
        strategy: str = "random",
        sampling_size: int = SAMPLING_SIZE,
        random_state: _checks.RandomState = 0,
        verbose: bool = False,
    ) -> Indices:
        """Add rows of X to the current members.

        It never replaces a member. It stops when the dictionary is full or no row is left that
        `add` would admit.

        Parameters
        ----------
        X : array-like or sparse matrix of shape (n_samples, n_features)
            The samples. With a callable kernel, also a sequence of any objects.
        strategy : {"random", "max_error", "mean_error"}, default="random"
            Test rows in a random order; select the row of largest projection error (greedy pivoted
            Cholesky); or minimize the mean projection error.
        sampling_size : int, default=2000
            "random" also stops after `sampling_size` rejections.
        random_state : int, str or NumPy generator, default=0
            Seeds the random draws of "random" and "mean_error".
        verbose : bool, default=False
            Show a progress bar.

        Returns
        -------
        ndarray of int
            The indices of the rows that were added, in order of admission.
        """
        handle = self._handle
        max_rejections = _checks.check_count("sampling_size", sampling_size, 1)
        native_strategy = str(strategy), max_rejections, _checks.derive_seed(random_state)
        names = handle.check_names(X)
        added = call_native(
            handle.native.fill, handle.convert_batch(X), native_strategy, verbose=verbose
        )
        handle.record_names(names)
        _check_default_gamma(handle)
        return added

    def projection_error(self, x: Any) -> float:
        """Compute the projection error of one sample.

        Parameters
        ----------
        x : array-like of shape (n_features,)
            The sample. With a callable kernel, any object.

        Returns
        -------
        float
            Its squared feature-space distance to the members' span.
        """
        handle = self._handle
        error = handle.native.try_error(x)
        if error is not None:
            return error
        handle.check_names(x, series=handle.builtin)
        return float(handle.native.errors(handle.convert_sample(x), SERIAL)[0])

    def projection_errors(self, X: Any) -> Floats:
        """Compute the projection error of each sample.

        Parameters
        ----------
        X : array-like or sparse matrix of shape (n_samples, n_features)
            The samples. With a callable kernel, also a sequence of any objects.

        Returns
        -------
        ndarray of shape (n_samples,)
            The `projection_error` of each.
        """
        handle = self._handle
        handle.check_names(X)
        return call_native(handle.native.errors, handle.convert_batch(X))

    def clear(self) -> None:
        """Remove every member. The settings stay, and the next sample may have any columns."""
        handle = self._handle
        handle.native.clear()
        handle.names = None

    def swap(self, other: DictionaryFinder) -> None:
        """Exchange members, kernel and settings with another finder.

        Parameters
        ----------
        other : DictionaryFinder
        """
        if not isinstance(other, DictionaryFinder):
            raise TypeError(f"can only swap with a DictionaryFinder, not {type(other).__name__}")
        with _SWAP_LOCK:
            self._handle, other._handle = other._handle, self._handle

    def copy(self) -> Self:
        """Copy the finder.

        Returns
        -------
        DictionaryFinder
            An independent finder that continues exactly as this one would.
        """
        duplicate = object.__new__(type(self))
        handle = self._handle
        copied = Handle(handle.kernel, handle.native.copy(), handle.names)
        vars(duplicate).update(vars(self), _handle=copied)
        return duplicate

    __copy__ = copy

    def save(self, path: _saving.FilePath) -> None:
        """Write the finder to a file, without pickle.

        Parameters
        ----------
        path : str or path-like
            The file, for `load` or the Rust crate. A failure leaves an existing one intact.

        Raises
        ------
        TypeError
            If the kernel is a Python callable, which only pickle can store.
        """
        _saving.write_file(path, self._to_bytes())

    @classmethod
    def load(cls, path: _saving.FilePath) -> Self:
        """Read a finder that Python or Rust saved.

        Parameters
        ----------
        path : str or path-like
            The file. Reading it runs no code from it.

        Returns
        -------
        DictionaryFinder
            It continues exactly as the saved one would.

        Raises
        ------
        ValueError
            If the file is corrupt, holds another kind of model, or is from a newer version.
        """
        return cls._from_bytes(_saving.read_file(path))

    def _to_bytes(self) -> bytes:
        handle = self._handle
        if handle.names is None:
            return handle.to_bytes("")
        names = np.array(handle.names, dtype=object)
        return handle.to_bytes(_saving.describe_values({}, {"feature_names_in_": names}))

    @classmethod
    def _from_bytes(cls, saved: bytes) -> Self:
        finder = object.__new__(cls)
        finder._handle = handle = Handle.restore(_core.Finder, {"saved": saved})
        names = _saving.parse_description(handle.native.description())[1].get("feature_names_in_")
        if isinstance(names, np.ndarray):
            handle.names = convert_labels(names.ravel())
        return finder

    def __len__(self) -> int:
        return len(self._handle.native)

    def __getitem__(self, index: SupportsIndex | slice) -> Any:
        if isinstance(index, slice):
            return self.dictionary[index]
        position = operator.index(index)
        if abs(position) > sys.maxsize:
            raise IndexError(f"index {position} is out of range")
        return self._handle.list_members(position)[0]

    def __iter__(self) -> Iterator[Any]:
        return iter(self._handle.list_members())

    def __contains__(self, x: object) -> bool:
        return any(are_samples_equal(member, x) for member in self)

    def __array__(self, dtype: DTypeLike | None = None, copy: bool | None = None) -> NDArray[Any]:
        if copy is False:
            raise ValueError("the members cannot be viewed without a copy")
        members = self.dictionary
        if isinstance(members, list):
            members = stack_samples(members)
        if isinstance(members, list):
            members = as_object_array(members)
        return np.asarray(members.toarray() if sparse.issparse(members) else members, dtype=dtype)

    def __repr__(self) -> str:
        arguments = (
            f"kernel={self.kernel!r}, max_size={self.max_size}, tolerance={self.tolerance!r}"
        )
        return f"<{type(self).__name__}({arguments}) with {len(self)} members>"

    def __getstate__(self) -> State:
        return {**vars(self), "_handle": self._handle.get_state()}

    def __setstate__(self, state: State) -> None:
        vars(self).update(state, _handle=Handle.restore(_core.Finder, state["_handle"]))


def _check_default_gamma(handle: Handle[_core.Finder]) -> None:
    """Warn once if the default bandwidth is so small that most members are orthogonal."""
    if not handle.is_gamma_unchecked:
        return
    if len(handle.native) < min(
        _GAMMA_CHECK_SIZE, max(_MIN_GAMMA_CHECK_SIZE, handle.native.settings()["max_size"])
    ):
        return
    handle.is_gamma_unchecked = False
    if np.median(handle.native.strengths()) > _ORTHOGONAL_STRENGTH:
        warnings.warn(
            f"The gamma of the default kernel {handle.kernel!r} does not suit the scale of the "
            "data: kernel values between samples are nearly 0, so projection errors are nearly 1. "
            "Pass kernels.RBF(gamma=1 / (n_features * X.var())), or scale the data.",
            stacklevel=3,
        )
