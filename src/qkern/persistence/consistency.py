"""Checks of a loaded object, where compiled code would follow its arrays without looking."""

import inspect
from collections.abc import Callable
from typing import TYPE_CHECKING, Any

import numpy as np
from scipy import sparse
from sklearn.base import BaseEstimator

from qkern._utils.rows import Array
from qkern.circuits.circuit import extent
from qkern.kernels.base import Kernel

if TYPE_CHECKING:
    from qkern.kernels.scaling import Scaling
    from qkern.models.variational.model import CircuitModel

SVM_ROWS = "_BaseLibSVM__Xfit"
"""The attribute in which a scikit-learn SVM keeps its training rows, if its kernel is callable."""
_LIBSVM_KERNELS = ("linear", "poly", "rbf", "sigmoid")
_CLASS_ATTRIBUTES = ("_impl", "_sparse_kernels", "_parameter_constraints")
"""These steer scikit-learn's own checks and its calls of libsvm, so no file may set them."""
_PREDICTING_METHODS = {"predict", "predict_proba", "predict_log_proba", "decision_function"}


class InconsistentError(ValueError):
    """No fit can have left an object like this."""


def check(instance: object) -> None:
    """Refuse an object that shadows its class's methods, or whose arrays do not fit each other."""
    kind = type(instance)
    try:
        for name in vars(instance):
            is_method = inspect.isfunction(inspect.getattr_static(kind, name, None))
            _require(
                not is_method and name not in _CLASS_ATTRIBUTES, f"{name} belongs to its class"
            )
        for base in kind.__mro__:
            if base.__name__ in _CHECKS:
                _CHECKS[base.__name__](instance)
    except (ValueError, TypeError, AttributeError, LookupError) as error:
        raise InconsistentError(f"an inconsistent {kind.__name__}: {error}") from error


def checked_csr(items: list[Any]) -> sparse.csr_array | sparse.csr_matrix:
    """A sparse matrix from a file's items, if its indices stay within it.

    SciPy's own `check_format` passes some pointers that run backwards.
    """
    is_array, data, indices, pointers, (n_rows, n_columns) = items
    is_consistent = (
        all(type(part) is np.ndarray for part in (data, indices, pointers))
        and indices.dtype.kind == pointers.dtype.kind == "i"
        and pointers.shape == (n_rows + 1,)
        and pointers[0] == 0
        and (pointers[1:] >= pointers[:-1]).all()
        and data.shape == indices.shape == (pointers[-1],)
        and ((indices >= 0) & (indices < n_columns)).all()
    )
    if not is_consistent:
        raise InconsistentError("an inconsistent sparse matrix: its indices do not fit its shape")
    kind = sparse.csr_array if is_array else sparse.csr_matrix
    return kind((data, indices, pointers), shape=(n_rows, n_columns), copy=True)


def _check_libsvm(model: BaseEstimator) -> None:
    """Check an SVM's arrays. libsvm takes the numbers of classes and support vectors on trust."""
    if "_n_support" not in vars(model):  # not fitted, and every call of libsvm needs it
        return
    _require(type(model._sparse) is bool, "_sparse must be True or False")
    classifies = model._impl in ("c_svc", "nu_svc")
    n_classes = len(model.classes_) if classifies else 2  # libsvm lays a regression out as two
    n_vectors = len(model.support_)
    n_rows = model.shape_fit_[0]
    _require(n_classes >= 2, "it needs two classes")
    _require(type(model.shape_fit_) is tuple and type(n_rows) is int, "shape_fit_ is no shape")

    counts = _check_and_copy_array(model, "_n_support", (n_classes,))
    if classifies:
        adds_up = counts.min() >= 0 and sum(counts.tolist()) == n_vectors
        _require(adds_up, f"_n_support must add up to the {n_vectors} support vectors")
    rows = _check_and_copy_array(model, "support_", (n_vectors,))
    _require(((rows >= 0) & (rows < n_rows)).all(), f"support_ must be among the {n_rows} rows")
    _check_libsvm_coefficients(model, n_classes, n_vectors)
    _check_libsvm_kernel(model, n_vectors)


def _check_libsvm_coefficients(model: BaseEstimator, n_classes: int, n_vectors: int) -> None:
    """Check the dual coefficients, and each pair of classes' intercept and Platt sigmoid."""
    n_pairs = n_classes * (n_classes - 1) // 2
    _check_and_copy_array(model, "_intercept_", (n_pairs,))
    _check_and_copy_array(model, "_dual_coef_", (n_classes - 1, n_vectors), model._sparse)
    if model._sparse:  # libsvm reads its data as that of a dense matrix
        _require(model._dual_coef_.nnz == (n_classes - 1) * n_vectors, "_dual_coef_ has gaps")
    claims_probabilities = vars(model).get("_effective_probability", model.probability)
    n_sigmoids = n_pairs if claims_probabilities or len(model._probA) else 0
    _check_and_copy_array(model, "_probA", (n_sigmoids,))
    _check_and_copy_array(model, "_probB", (n_sigmoids,))


def _check_libsvm_kernel(model: BaseEstimator, n_vectors: int) -> None:
    """Check that the kernel is a known one, and has the rows that it will be compared with."""
    name = model.kernel if type(model.kernel) is str else None
    if name in _LIBSVM_KERNELS:
        _check_and_copy_array(
            model, "support_vectors_", (n_vectors, model.n_features_in_), model._sparse
        )
        return
    _require(not model._sparse, "a sparse model needs one of libsvm's own kernels")
    if isinstance(model.kernel, Kernel):  # its matrix has a column for each of these rows
        _check_and_copy_array(model, SVM_ROWS, (model.shape_fit_[0], model.shape_fit_[1]))
    else:
        _require(name == "precomputed", "its kernel must be a name, or a qkern kernel")


def _check_linear_model(model: BaseEstimator) -> None:
    """Check the coefficients, which `partial_fit` and a warm start give to compiled code."""
    coef = vars(model).get("coef_")
    if coef is None:
        return
    n_columns = model.n_features_in_
    fits = coef.ndim in (1, 2) and coef.shape[-1] == n_columns and 0 not in coef.shape
    _require(fits, f"coef_ has shape {coef.shape}, for {n_columns} columns")
    for name in ("_standard_coef", "_average_coef"):  # of averaged SGD
        other = vars(model).get(name)
        if other is not None:
            is_alike = other.shape[-1] == n_columns and other.size == np.prod(coef.shape)
            _require(is_alike, f"{name} has shape {other.shape}, and coef_ {coef.shape}")


def _check_scorer(scorer: object) -> None:
    """Check the method that a scorer calls on a model by name, which could be any."""
    methods = set(np.atleast_1d(vars(scorer)["_response_method"]))
    _require(methods <= _PREDICTING_METHODS, "it must score a model's predictions")


def _check_scaling(scaling: "Scaling") -> None:
    """Check the projection. With another shape, a kernel could give libsvm too few columns."""
    is_matrix = scaling.projection is None or np.ndim(scaling.projection) == 2
    _require(is_matrix, "its projection must be a matrix")


def _check_circuit_model(model: "CircuitModel") -> None:
    """Check that a variational circuit names no qubit or angle that the simulator would lack."""
    ansatz = model.ansatz
    shape = (len(model.bias), *ansatz.shape)
    _require(model.theta.shape == shape, f"theta has shape {model.theta.shape}, and not {shape}")
    circuit = ansatz.circuit(model.theta)
    n_qubits, n_angles = extent(circuit.operations)
    fits = n_qubits <= ansatz.n_qubits and n_angles == circuit.angles.shape[1]
    _require(fits, "the gates of its ansatz do not fit its qubits and angles")


_CHECKS: dict[str, Callable[[Any], None]] = {
    "BaseLibSVM": _check_libsvm,
    "BaseSGD": _check_linear_model,
    "LinearModel": _check_linear_model,
    "LogisticRegression": _check_linear_model,
    "_Scorer": _check_scorer,
    "Scaling": _check_scaling,
    "CircuitModel": _check_circuit_model,
}
"""By the name of a class or of any of its bases, so that no library is imported for nothing."""


def _check_and_copy_array(
    model: BaseEstimator, name: str, shape: tuple[int, ...], is_sparse: bool = False
) -> Array:
    """Check the type and shape of an attribute, put a copy in its place, and return that.

    A file can share an array with another object, which might change it after the check.
    """
    array = getattr(model, name)
    if is_sparse:
        _require(sparse.issparse(array), f"{name} must be a sparse array")
    else:
        _require(type(array) is np.ndarray, f"{name} must be a NumPy array")
    _require(array.shape == shape, f"{name} has shape {array.shape}, and the rest needs {shape}")
    array = array.copy()
    vars(model)[name] = array
    return array


def _require(holds: object, fault: str) -> None:
    if not holds:
        raise ValueError(fault)
