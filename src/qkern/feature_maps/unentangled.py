"""A map with its entangling gates taken out."""

from itertools import compress
from typing import Self

import numpy as np

from qkern._utils.params import parametrized
from qkern._utils.rows import Array
from qkern.circuits.circuit import Circuit
from qkern.circuits.lowering import expand_preparations
from qkern.circuits.ops import BARRIER
from qkern.feature_maps.base import FeatureMap
from qkern.feature_maps.trainable import TrainableFeatureMap, has_theta, theta_of, with_theta


@parametrized
class Unentangled(TrainableFeatureMap):
    """The map `whole` without its gates on several qubits: what it does without entanglement.

    It has the trainable angles of the whole map, so that both are trained alike.
    """

    whole: FeatureMap

    @property
    def has_theta(self) -> bool:
        return has_theta(self.whole)

    def theta_shape(self, n_columns: int) -> tuple[int, ...]:
        return self.full_theta(n_columns).shape

    def full_theta(self, n_columns: int) -> Array:
        return theta_of(self.whole, n_columns)

    def with_theta(self, theta: Array) -> Self:
        return self.but(whole=with_theta(self.whole, theta))

    def for_rows(self, *tables: Array) -> FeatureMap:
        sized = self.whole.for_rows(*tables)
        return self if sized is self.whole else Unentangled(sized)

    def encode(self, X: Array) -> Circuit:
        circuit = expand_preparations(self.whole.checked_encode(X))
        operations = circuit.operations
        is_kept = np.array([len(op.qubits) == 1 or op.name == BARRIER for op in operations], bool)
        is_kept_column = np.repeat(is_kept, [op.n_columns for op in operations])
        return Circuit(
            circuit.n_qubits,
            tuple(compress(operations, is_kept)),
            circuit.angles.compress(is_kept_column, axis=1),
        )
