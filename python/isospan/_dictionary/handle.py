"""A model in the Rust core, paired with its Python kernel object."""

from collections.abc import Callable
from typing import Any, NamedTuple, Self

import numpy as np
from scipy import sparse

from .. import _checks, _core, _kernel_tree, _saving, _validation, kernels
from .._arrays import NativeRows, as_native_rows
from .._parallel import Run, configure_run, get_thread_count
from .._validation import (
    Labels,
    check_column_labels,
    check_row,
    check_rows,
    copy_sample,
    get_column_labels,
    split_samples,
    stack_blocks,
    stack_samples,
    upcast_sample,
)

type KernelFunction = Callable[[Any, Any], Any]
type Samples = NativeRows | list[Any]
type State = dict[str, Any]

SERIAL: Run = (1, None)


class Callbacks(NamedTuple):
    """The functions through which the core evaluates a Python kernel."""

    function: KernelFunction
    batched: bool
    keep: Callable[[Any], Any]

    @classmethod
    def from_kernel(cls, kernel: KernelFunction) -> Self:
        gram = _kernel_tree.get_block_function(kernel)
        if gram is None:
            return cls(kernel, False, copy_sample)
        return cls(lambda a, b: gram(*stack_blocks(a, b)), True, copy_sample)


class Handle[Native: (_core.Finder, _core.Map, _core.Novelty, _core.Rls)]:
    """A kernel and its core model. One read of an estimator's handle gives a consistent pair."""

    def __init__(
        self, kernel: KernelFunction | None, native: Native, names: Labels | None = None
    ) -> None:
        # None means a built-in kernel that the core owns, and may refit to the data.
        self._kernel = kernel
        self.native: Native = native
        self.builtin = kernel is None or kernels._get_native(kernel) is not None
        # The column names of a finder's samples.
        self.names = names
        # The estimator's parameters when they were last found to match the core model.
        self.checked_parameters: dict[str, Any] = {}
        # Whether a finder has the default kernel, and has not yet checked its gamma.
        self.is_gamma_unchecked = False

    @property
    def kernel(self) -> KernelFunction:
        if self._kernel is None:
            return _kernel_tree.build_kernel(self.native.describe_kernel())
        return self._kernel

    @classmethod
    def new(
        cls, model: type[Native], kernel: KernelFunction | None, max_size: int, *settings: Any
    ) -> Handle[Native]:
        """Create an unfitted model. `settings` are the remaining arguments of `model`."""
        native_kernel = None
        if kernel is not None:
            kernels._require_callable("kernel", kernel)
            native_kernel = kernels._get_native(kernel) or Callbacks.from_kernel(kernel)
        is_automatic = issubclass(model, _core.Rls) and _checks.is_auto(max_size)
        size = None if is_automatic else _checks.check_count("max_size", max_size, 2)
        return cls(kernel, model(native_kernel, size, *settings))

    @classmethod
    def restore(cls, model: type[Native], state: State) -> Handle[Native]:
        native_kernel = None
        if "kernel" in state:
            native_kernel = (
                Callbacks.from_kernel(state["kernel"]),
                state["members"],
                state.get("kept", []),
            )
        return cls(
            state.get("kernel"), model.restore(state["saved"], native_kernel), state.get("names")
        )

    def has_kernel(self, kernel: Any) -> bool:
        """Return whether `kernel` computes the same function as the model's kernel."""
        if self.builtin and (builtin := kernels._get_native(kernel)) is not None:
            return _core.Finder(builtin, 2, 1.0).describe_kernel() == self.native.describe_kernel()
        return bool(kernel == self.kernel)

    def get_state(self) -> State:
        """Return the pickle state: the versioned bytes, and the Python objects they omit."""
        saved, samples = self.native.dump("")
        state: State = {"saved": saved, "names": self.names}
        if samples is not None:
            state.update(kernel=self.kernel, members=samples[0], kept=samples[1])
        return state

    def to_bytes(self, description: str) -> bytes:
        """Return the contents of a file."""
        if not self.builtin:
            raise _saving.make_callable_error("kernel", self.kernel)
        return self.native.dump(description)[0]

    def check_names(self, X: Any, *, series: bool = False) -> Labels | None:
        """Return the column names of X, which must equal the recorded ones if both exist."""
        names = get_column_labels(X, series=series)
        check_column_labels(self.names, names)
        return names

    def record_names(self, names: Labels | None) -> None:
        """Record `names` if there are members and no names yet."""
        if names is not None and self.names is None and len(self.native):
            self.names = names

    def convert_sample(self, x: Any) -> Samples:
        return check_row(x) if self.builtin else [upcast_sample(x)]

    def convert_batch(self, X: Any) -> Samples:
        if self.builtin:
            return check_rows(X)
        if _kernel_tree.get_block_function(self.kernel) is not None:
            return split_samples(X, stacked=True)
        return list(map(upcast_sample, split_samples(X)))

    def convert(self, samples: _validation.Samples) -> Samples:
        """Return an estimator's validated samples as the core takes them."""
        if self.builtin:
            return as_native_rows(samples.data)
        # The core finds NaN only in the rows that it reads itself.
        samples.check_finite()
        return self.convert_batch(
            samples.data if samples.are_objects else samples.data.astype(np.float64)
        )

    def get_members(self) -> Any:
        """Return a copy of the members: a matrix if they are rows, or else a list."""
        if self.builtin:
            return _as_matrix(self.native.members())
        members = self.list_members()
        rows = all(isinstance(x, np.ndarray) or sparse.issparse(x) for x in members)
        return stack_samples(members) if rows else members

    def list_members(self, index: int | None = None) -> list[Any]:
        """Return copies of all the members, or of one. A sparse one is a matrix of one row."""
        members = self.native.members(index)
        return (
            split_samples(_as_matrix(members)) if self.builtin else list(map(copy_sample, members))
        )


def call_native[Result](
    method: Callable[..., Result],
    *arguments: Any,
    n_jobs: int | None = None,
    verbose: bool | int = False,
) -> Result:
    """Call a core method, appending the thread count and the progress callback."""
    if not verbose:
        return method(*arguments, (get_thread_count(n_jobs), None))
    with configure_run(n_jobs, verbose) as run:
        return method(*arguments, run)


def _as_matrix(rows: Any) -> Any:
    if not isinstance(rows, tuple):
        return rows
    column_count, indptr, indices, values = rows
    return sparse.csr_array((values, indices, indptr), shape=(len(indptr) - 1, column_count))
