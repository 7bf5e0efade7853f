"""Whether a model entangles, and its twin with no entangling gates, which shows what they add."""

import inspect
from collections.abc import Iterable, Iterator
from functools import partial
from typing import Any

import numpy as np
from sklearn.base import clone
from sklearn.pipeline import Pipeline

from qkern._utils.rows import Array, is_float_matrix
from qkern.circuits.circuit import Circuit, rotations
from qkern.evaluation.product_states import makes_products
from qkern.feature_maps.from_qiskit import as_feature_map, is_feature_map
from qkern.feature_maps.trainable import has_theta, theta_of, with_theta
from qkern.feature_maps.unentangled import Unentangled
from qkern.kernels.auto_scaling import AutoScaling
from qkern.kernels.base import QuantumKernel, WrappingKernel
from qkern.kernels.fidelity import FidelityKernel
from qkern.kernels.observables import resolve
from qkern.kernels.projected import ProjectedKernel
from qkern.models.variational.base import VariationalModel

_ROWS = 4
_LIBRARIES = ("qiskit_machine_learning", "squlearn")
_NOT_CHOSEN = {"cv_results_", "param_grid", "param_distributions", "best_params_"}


def parts(thing: Any, width: int = 0, seen: Any = None) -> Iterator[tuple[Any, int]]:
    """All that a model holds, with the columns that each part gets."""
    seen = {} if seen is None else seen
    if id(thing) not in seen:
        seen[id(thing)] = thing
        yield thing, (width := getattr(thing, "n_features_in_", width))
        for part in _inside(thing):
            yield from parts(part, width, seen)


def _inside(thing: Any) -> Iterable[Any]:
    """Of rivals, only the chosen."""
    if is_feature_map(thing) or isinstance(thing, type):
        return ()
    if isinstance(thing, dict | list | tuple):
        return thing.values() if isinstance(thing, dict) else thing
    if isinstance(thing, partial):
        return thing.func, thing.args, thing.keywords
    if inspect.ismethod(thing):
        return [thing.__self__]
    if inspect.isfunction(thing):
        named = inspect.getclosurevars(thing)
        values = [*named.nonlocals.values(), *named.globals.values(), *(thing.__defaults__ or ())]
        return [value for value in values if not inspect.isfunction(value)]
    if not hasattr(thing, "get_params") and not type(thing).__module__.startswith(_LIBRARIES):
        return ()
    state = getattr(thing, "__dict__", {})
    is_fitted = "best_estimator_" in state or "kernel_" in state
    skipped = {*_NOT_CHOSEN, "estimator", "kernel"} if is_fitted else set()
    skipped |= {"feature_map"} if isinstance(thing, QuantumKernel) else set()
    return [part for name, part in state.items() if name not in skipped]


def entangles(model: Any, X: Any) -> bool:
    """Whether a model that was fitted on X holds a circuit whose states are not all products."""
    held, rng = [*parts(model, np.shape(X)[1])], np.random.default_rng(0)
    # Behind a step or a function, a circuit gets other rows than these.
    is_direct = is_float_matrix(X) and not any(
        isinstance(part, Pipeline) or inspect.isfunction(part) for part, _ in held
    )
    for part, width in held:
        if isinstance(part, VariationalModel):
            ansatz = part.model_.ansatz
            inputs = rotations("Y", range(ansatz.n_qubits), rng.random(ansatz.n_qubits))
            if not makes_products(inputs.then(ansatz.circuit(rng.random((1, *ansatz.shape))))):
                return True
        is_kernel = isinstance(part, QuantumKernel)
        if not is_feature_map(feature_map := part._part("feature_map") if is_kernel else part):
            continue
        try:
            is_known = is_direct and is_kernel and width == X.shape[1]
            rows = part._rows(X, None)[0] if is_known else _any_rows(part, width, rng)
            circuit = _at_any_theta(as_feature_map(feature_map), rows, rng)
        except ValueError:
            return True  # it takes other rows than these, and few maps are products
        if not makes_products(circuit, isinstance(part, FidelityKernel)):
            return True
    return False


def _any_rows(holder: Any, width: int, rng: np.random.Generator) -> Array:
    projection = getattr(getattr(holder, "scaling", None), "projection", None)
    return rng.random((_ROWS, width if projection is None else np.shape(projection)[1]))


def _at_any_theta(feature_map: Any, rows: Array, rng: np.random.Generator) -> Circuit:
    """Training may leave a start at which the states are products."""
    if has_theta(feature_map):
        shape = theta_of(feature_map, rows.shape[1]).shape
        feature_map = with_theta(feature_map, rng.uniform(0.3, 1.3, shape))
    return feature_map(rows)


def unentangled(thing: Any, X: Array) -> Any:
    """An unfitted copy in which no map has a gate on several qubits, for rows like X."""
    if is_feature_map(thing):
        return Unentangled(as_feature_map(thing))
    if isinstance(thing, dict):
        return {name: unentangled(part, X) for name, part in thing.items()}
    if type(thing) in (list, tuple):
        return type(thing)(unentangled(part, X) for part in thing)
    if not hasattr(thing, "get_params") or isinstance(thing, type):
        return thing
    params = thing.get_params(deep=False)
    if isinstance(thing, QuantumKernel):
        params["feature_map"] = whole = as_feature_map(thing._part("feature_map"))
    if isinstance(thing, VariationalModel):
        params |= {"ansatz": None, "depth": 0, "initial_point": None}
    if isinstance(thing, WrappingKernel):
        params["kernel"] = thing._part("kernel")
    if isinstance(thing, ProjectedKernel) and _names_pairs(thing):
        paulis = resolve(thing.observables, whole(thing._rows(X[:1], None)[0]))
        params["observables"] = [tuple(pauli) for pauli in paulis]
    return clone(type(thing)(**unentangled(params, X)))


def _names_pairs(kernel: ProjectedKernel) -> bool:
    """An observable such as "ZZ" stands for the pairs that the whole map couples."""
    given = [kernel.observables] if isinstance(kernel.observables, str) else kernel.observables
    has_pairs = any(isinstance(each, str) and len(each) == 2 for each in given)
    return has_pairs and not isinstance(kernel.scaling, AutoScaling)
