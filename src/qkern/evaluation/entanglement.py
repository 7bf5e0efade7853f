"""Whether a model entangles, and its ablation: a copy with no entangling gates."""

import inspect
from collections.abc import Iterable
from types import FunctionType
from typing import Any

import numpy as np
from sklearn.base import BaseEstimator, clone
from sklearn.pipeline import Pipeline

from qkern._utils.params import parametrized
from qkern._utils.parts import (
    is_estimator,
    is_users_own,
    library_of,
    named_parts,
    names_in,
    reachable_from,
    replace,
    walk,
    with_parts,
)
from qkern._utils.rows import Array, is_float_matrix
from qkern.circuits.circuit import Circuit, rotations
from qkern.evaluation.product_states import makes_products
from qkern.feature_maps.base import FeatureMap
from qkern.feature_maps.from_qiskit import as_feature_map, is_feature_map
from qkern.feature_maps.trainable import has_theta, theta_of, with_theta
from qkern.feature_maps.unentangled import Unentangled
from qkern.kernels.auto_scaling import AutoScaling
from qkern.kernels.base import Kernel, QuantumKernel, WrappingKernel
from qkern.kernels.fidelity import FidelityKernel
from qkern.kernels.observables import resolve
from qkern.kernels.projected import ProjectedKernel
from qkern.learning.data import TrainingData
from qkern.models.proposing import KernelProposer
from qkern.models.variational.base import VariationalModel

_PROBE_ROWS = 4
"""Random rows on which to try a circuit. One would almost surely do."""
_PROBE_ANGLES = (0.3, 1.3)
"""A range for trainable angles that avoids 0 and π/2, at which a gate may not entangle."""
_SEARCH_RECORDS = ("cv_results_", "param_grid", "param_distributions", "best_params_")
"""Attributes that hold the candidates of a search, and not what it chose."""
_QUANTUM_LIBRARIES = frozenset(
    ("braket", "cirq", "pennylane", "qiskit", "qiskit_aer", "qsimcirq", "qulacs", "squlearn")
)
_CIRCUIT_SUFFIXES = ("FeatureMap", "FidelityKernel", "ProjectedKernel", "TrainedKernel", "Circuit")
"""How the names end by which a user's function can make one of qkern's circuits."""
_LOADERS = ("load", "loads")
"""The functions by which it can read a circuit, or a circuit's matrix, from a file."""


@parametrized
class UnentangledKernels(KernelProposer):
    """Another proposer's kernels, with no entangling gates."""

    proposer: KernelProposer

    def propose(self, data: TrainingData) -> Kernel | list[Kernel]:
        return unentangled(self.proposer.propose(data), data.X)


def chosen_parts(part: object) -> Iterable[object]:
    """For `walk`: the parts that a fitted model uses, without candidates that lost in tuning."""
    if is_feature_map(part) or isinstance(part, QuantumKernel):
        return ()
    if not is_estimator(part):
        return reachable_from(part)
    parts = named_parts(part)
    skipped = set(_SEARCH_RECORDS)
    if "best_estimator_" in parts or "kernel_" in parts:  # the fitted ones stand for the parameters
        skipped |= {"estimator", "kernel"}
    return [type(part), *(inner for name, inner in parts.items() if name not in skipped)]


def entangles(model: BaseEstimator, X: Any) -> bool:
    """Whether a model that was fitted on X holds a circuit whose states are not all products."""
    rng = np.random.default_rng(0)
    for part, holders in walk(model, chosen_parts):
        if isinstance(part, VariationalModel) and _ansatz_entangles(part, rng):
            return True
        if _holds_circuit(part) and _encoding_entangles(part, holders, X, rng):
            return True
    return False


def may_hide_circuit(model: BaseEstimator) -> bool:
    """Whether a fitted model shows no circuit, but its own code could make one as it runs."""
    parts = [part for part, _ in walk(model, chosen_parts)]
    if any(_holds_circuit(part) or isinstance(part, VariationalModel) for part in parts):
        return False
    return any(map(_reaches_quantum_code, parts))


def unentangled(model: Any, X: Array) -> Any:
    """An unfitted copy in which no map has a gate on several qubits, for rows like X."""

    def ablated(part: Any) -> object | None:
        if is_feature_map(part):
            return Unentangled(as_feature_map(part))
        if isinstance(part, QuantumKernel):
            return _unentangled_kernel(part, X)
        if isinstance(part, KernelProposer):
            return UnentangledKernels(part)
        if isinstance(part, WrappingKernel):
            return part.but(kernel=replace(part._part("kernel"), ablated))
        if isinstance(part, VariationalModel):
            inner = replace(named_parts(part), ablated)
            return with_parts(part, inner).but(ansatz=None, depth=0, initial_point=None)
        return None

    return clone(replace(clone(model, safe=False), ablated))


def _holds_circuit(part: object) -> bool:
    return isinstance(part, QuantumKernel) or is_feature_map(part)


def _reaches_quantum_code(part: object) -> bool:
    """Whether a part belongs to a quantum library, or is a user's function that names one."""
    if isinstance(part, FunctionType) and is_users_own(part):
        for name in names_in(part.__code__):
            library = getattr(part.__globals__.get(name), "__name__", name).partition(".")[0]
            if (
                library in _QUANTUM_LIBRARIES
                or name in _LOADERS
                or name.endswith(_CIRCUIT_SUFFIXES)
            ):
                return True
    defined = part if isinstance(part, type | FunctionType) else type(part)
    return library_of(defined) in _QUANTUM_LIBRARIES


def _ansatz_entangles(model: VariationalModel, rng: np.random.Generator) -> bool:
    """Whether a variational model's trained layers entangle a product state, at random angles."""
    ansatz = model.model_.ansatz
    product_state = rotations("Y", range(ansatz.n_qubits), rng.random(ansatz.n_qubits))
    return not makes_products(product_state.then(ansatz.circuit(rng.random((1, *ansatz.shape)))))


def _encoding_entangles(
    part: Any, holders: tuple[object, ...], X: Any, rng: np.random.Generator
) -> bool:
    """Whether a kernel's or a map's circuit entangles, on its own rows or on random ones."""
    width = np.shape(X)[1]
    for holder in (*holders, part):
        if is_estimator(holder):
            width = getattr(holder, "n_features_in_", width)
    is_kernel = isinstance(part, QuantumKernel)
    # Behind a Pipeline's step or a function, a circuit gets other rows than X.
    is_indirect = any(isinstance(each, Pipeline) or inspect.isfunction(each) for each in holders)
    gets_X = is_kernel and is_float_matrix(X) and not is_indirect and width == X.shape[1]
    try:
        rows = part._rows(X, None)[0] if gets_X else _random_rows(part, width, rng)
        feature_map = as_feature_map(part._part("feature_map") if is_kernel else part)
        circuit = _circuit_at_random_theta(feature_map, rows, rng)
    except ValueError:
        return True  # it takes other rows than these, and few maps make products
    return not makes_products(circuit, isinstance(part, FidelityKernel))


def _random_rows(part: object, width: int, rng: np.random.Generator) -> Array:
    """Rows for a part that gets `width` columns, as its map would see them after any scaling."""
    projection = getattr(getattr(part, "scaling", None), "projection", None)
    return rng.random((_PROBE_ROWS, width if projection is None else np.shape(projection)[1]))


def _circuit_at_random_theta(
    feature_map: FeatureMap, rows: Array, rng: np.random.Generator
) -> Circuit:
    """A map's circuit for these rows. Training may have left angles at which it makes products."""
    if has_theta(feature_map):
        shape = theta_of(feature_map, rows.shape[1]).shape
        feature_map = with_theta(feature_map, rng.uniform(*_PROBE_ANGLES, shape))
    return feature_map(rows)


def _unentangled_kernel(kernel: QuantumKernel, X: Array) -> QuantumKernel:
    """The kernel on its map's one-qubit gates, with the same observables as before."""
    feature_map = as_feature_map(kernel._part("feature_map"))
    ablation = kernel.but(feature_map=Unentangled(feature_map))
    if isinstance(kernel, ProjectedKernel) and _observes_coupled_pairs(kernel):
        # "ZZ" stands for the pairs that the map couples, and the ablation would have none.
        paulis = resolve(kernel.observables, feature_map(kernel._rows(X[:1], None)[0]))
        return ablation.but(observables=[tuple(pauli) for pauli in paulis])
    return ablation


def _observes_coupled_pairs(kernel: ProjectedKernel) -> bool:
    """Whether it has an observable such as "ZZ", and a scaling that can show its pairs already."""
    given = [kernel.observables] if isinstance(kernel.observables, str) else kernel.observables
    has_pairs = any(isinstance(each, str) and len(each) == 2 for each in given)
    return has_pairs and not isinstance(kernel.scaling, AutoScaling)
