"""A model's twin with no entangling gates, which shows what they add."""

from typing import Any

import numpy as np

from qkern._utils.params import parametrized
from qkern._utils.rows import Array
from qkern.circuits.circuit import Circuit
from qkern.circuits.lowering import expand_preparations
from qkern.circuits.ops import BARRIER
from qkern.feature_maps.base import FeatureMap
from qkern.kernels.auto_scaling import AutoScaling
from qkern.kernels.observables import resolve
from qkern.kernels.projected import ProjectedKernel


@parametrized
class _Unentangled(FeatureMap):
    whole: Any

    def for_rows(self, *tables: Array) -> FeatureMap:
        sized = self.whole.for_rows(*tables)
        return self if sized is self.whole else _Unentangled(sized)

    def encode(self, X: Array) -> Circuit:
        circuit = expand_preparations(self.whole.checked_encode(X))
        kept = [len(op.qubits) == 1 or op.name == BARRIER for op in circuit.operations]
        operations = tuple(op for op, keep in zip(circuit.operations, kept, strict=True) if keep)
        columns = np.repeat(np.array(kept, bool), [op.n_columns for op in circuit.operations])
        return Circuit(circuit.n_qubits, operations, circuit.angles.compress(columns, axis=1))


def unentangled(model: Any, X: Array) -> Any:
    """For rows like X."""
    whole = model.kernel._part("feature_map")
    kernel = model.kernel.but(feature_map=_Unentangled(whole))
    if isinstance(kernel, ProjectedKernel) and not isinstance(kernel.scaling, AutoScaling):
        # An observable such as "ZZ" stands for the pairs that the whole map couples.
        paulis = resolve(kernel.observables, whole(kernel._rows(X[:1], None)[0]))
        kernel.observables = [tuple(pauli) for pauli in paulis]
    return model.but(kernel=kernel)
