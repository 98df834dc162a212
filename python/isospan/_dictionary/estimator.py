"""The base class of the scikit-learn estimators that use a dictionary."""

import sys
import warnings
from typing import Any, ClassVar, Self

from sklearn.base import BaseEstimator
from sklearn.exceptions import NotFittedError

from .. import _checks, _core, _kernel_tree, _saving, _validation, kernels
from .._validation import is_numeric_table, stack_samples
from .handle import Handle, KernelFunction, Samples, State

# Pickles without this entry are of version 1.
_VERSION_KEY = "_format_version"
_VERSION = 3


class DictionaryEstimator[Native: (_core.Finder, _core.Map, _core.Novelty, _core.Rls)](
    BaseEstimator  # type: ignore[misc]
):
    """An estimator whose fitted state is one model in the Rust core."""

    _model: type[Native]
    _handle: Handle[Native]

    # The private attributes that `save` writes.
    _saved_attributes: ClassVar[tuple[str, ...]] = ()

    # For each parameter that version 1 lacked, the value that reproduces its behavior.
    _version_1_parameters: ClassVar[dict[str, Any]] = {}

    @property
    def components_(self) -> Any:
        """A copy of the members: an array or a sparse matrix if they are rows, or else a list."""
        return self._get_handle().get_members()

    @property
    def kernel_(self) -> KernelFunction:
        """The kernel in use, which for ``kernel=None`` has a gamma for each column."""
        return self._get_handle().kernel

    @property
    def tolerance_(self) -> float:
        """The tolerance in use."""
        return self._get_handle().native.settings()["tolerance"]

    def save(self, path: _saving.FilePath) -> None:
        """Write the fitted model, its parameters and its feature names to a file, without pickle.

        Parameters
        ----------
        path : str or path-like
            The file, for `load` or the Rust crate. A failure leaves an existing one intact.

        Raises
        ------
        TypeError
            If the kernel is a Python callable, which only pickle can store.
        """
        handle = self._get_handle()
        _saving.write_file(
            path, handle.to_bytes(_saving.describe_estimator(self, self._saved_attributes))
        )

    @classmethod
    def load(cls, path: _saving.FilePath) -> Self:
        """Read a model that Python or Rust saved.

        Parameters
        ----------
        path : str or path-like
            The file. Reading it runs no code from it.

        Returns
        -------
        estimator
            A fitted model, which continues exactly as the saved one would.

        Raises
        ------
        ValueError
            If the file is corrupt, holds another kind of model, or is from a newer version.
        """
        handle = Handle.restore(cls._model, {"saved": _saving.read_file(path)})
        parameters, attributes = _saving.parse_description(
            handle.native.description(), cls._saved_attributes
        )
        model = cls._from_handle(handle)
        if unknown := parameters.keys() - model.get_params(deep=False).keys():
            raise ValueError(f"the saved parameters are corrupt: unknown name {min(unknown)!r}")
        for name, value in (parameters | attributes).items():
            setattr(model, name, value)
        return model

    @classmethod
    def _get_core_parameters(cls, handle: Handle[Native]) -> dict[str, Any]:
        """Return the estimator parameters that the core model was created with."""
        settings = handle.native.settings()
        return {
            "kernel": None if settings["automatic_kernel"] else handle.kernel,
            "max_size": settings["max_size"],
            "tolerance": "auto" if settings["automatic_tolerance"] else settings["tolerance"],
        }

    @classmethod
    def _from_handle(cls, handle: Handle[Native]) -> Self:
        """Return a fitted estimator with the parameters stored in `handle`."""
        model = cls(**cls._get_core_parameters(handle))
        model._handle = handle
        if handle.builtin and len(handle.native):
            model.n_features_in_ = handle.list_members(0)[0].shape[-1]
        return model

    def _get_handle(self) -> Handle[Native]:
        try:
            return self._handle
        except AttributeError:
            message = f"This {type(self).__name__} is not fitted yet; call fit or partial_fit."
            raise NotFittedError(message) from None

    def _check_unchanged_parameters(self) -> None:
        """Pass each parameter that differs from the core model's to `_apply_parameter`."""
        handle = self._handle
        if handle.checked_parameters and handle.checked_parameters.items() <= vars(self).items():
            return
        handle.checked_parameters = {}
        fitted = self._get_core_parameters(handle)
        for name, fitted_value in fitted.items():
            value = getattr(self, name)
            if name == "kernel" and value is not None and fitted_value is not None:
                is_unchanged = handle.has_kernel(value)
            else:
                # The core stores any larger max_size as sys.maxsize.
                is_unchanged = value == fitted_value or fitted_value == sys.maxsize
            if not is_unchanged:
                self._apply_parameter(name, value, fitted_value)
        handle.checked_parameters = {name: getattr(self, name) for name in fitted}

    def _apply_parameter(self, name: str, value: Any, fitted_value: Any) -> None:
        """Apply a changed parameter to the fitted model, or raise ValueError if it cannot be."""
        raise ValueError(
            f"partial_fit cannot change {name} from {fitted_value!r} to {value!r}; restore it, or "
            "call fit to start a new model"
        )

    def _create_handle(self, *parameters: Any) -> Handle[Native]:
        """Return an unfitted core model. `parameters` are specific to the subclass."""
        tolerance = _checks.check_number_or_auto("tolerance", self.tolerance)
        return Handle.new(self._model, self.kernel, self.max_size, tolerance, *parameters)

    def _check_training(self, handle: Handle[Native], X: Any) -> _validation.Samples:
        """Validate the first X, which has no earlier columns to match."""
        if handle.builtin or is_numeric_table(X):
            return _validation.check_matrix(
                X, accept_sparse=_kernel_tree.accepts_sparse(self.kernel)
            )
        return _validation.check_objects(X)

    def _check_new(self, handle: Handle[Native], X: Any) -> Samples:
        """Validate X against the fitted columns, and convert it for the core."""
        if handle.builtin:
            return handle.convert(_validation.check_samples(self, X))
        objects = not hasattr(self, "n_features_in_")
        if vars(self).get("_any_length") and not objects and isinstance(X, list | tuple):
            X, objects = [stack_samples([x])[0] if is_numeric_table([x]) else x for x in X], True
        return handle.convert(_validation.check_samples(self, X, objects=objects))

    def _set_fitted_state(
        self, handle: Handle[Native], X: Any, samples: _validation.Samples
    ) -> None:
        """Store a newly fitted model. Until this is called, a failed fit changes nothing."""
        _validation.record_features(self, X, samples)
        # Lists of equal length may be the first of a stream of variable-length sequences.
        self._any_length = isinstance(X, list | tuple)
        self._handle = handle

    def _warn_if_empty(self) -> None:
        if len(self._handle.native):
            return
        message = f"{type(self).__name__} has no members: no sample has k(x, x) above "
        if _checks.is_auto(self.tolerance):
            message += "0."
        else:
            message += f"the tolerance {self.tolerance}. Lower it, or set it to 'auto'."
        warnings.warn(message, stacklevel=3)

    def set_params(self, **params: Any) -> Self:
        """Set parameters, which take effect at the next `fit`.

        `partial_fit` applies a new `forgetting`, and raises ValueError after any other change to
        the model's parameters.

        Parameters
        ----------
        **params : dict
            The new values. A nested one such as ``kernel__gamma`` replaces the kernel by a modified
            copy, or None by a modified ``RBF()``.

        Returns
        -------
        self
        """
        super().set_params(**_kernel_tree.apply_nested_params(params, "kernel", self.kernel))
        return self

    def __sklearn_is_fitted__(self) -> bool:
        return "_handle" in vars(self)

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = _kernel_tree.accepts_sparse(self.kernel)
        return tags

    def __getstate__(self) -> State:
        state = {**super().__getstate__(), _VERSION_KEY: _VERSION}
        if "_handle" in state:
            state["_handle"] = self._handle.get_state()
        return state

    def __setstate__(self, state: State) -> None:
        state = dict(state)
        version = state.pop(_VERSION_KEY, 1)
        _saving.check_pickle_version(type(self).__name__, version, _VERSION)
        if version == 1:
            state = self._version_1_parameters | state
            if state.get("kernel") is None:
                state["kernel"] = kernels.RBF()
        if version < 3:
            state.setdefault("n_jobs", None)
        if "_handle" in state:
            state["_handle"] = Handle.restore(self._model, state["_handle"])
        super().__setstate__(state)
