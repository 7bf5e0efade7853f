from itertools import combinations

import numpy as np
import pytest

from qkern import FeatureMap, FidelityKernel, Noise, Simulator, TooLargeError, config_context
from qkern.circuits.circuit import rotations


class AllPairs(FeatureMap):
    """A user's map, which has no parameters."""

    def encode(self, X):
        qubits = range(X.shape[1])
        layer = rotations("Y", qubits, X).then(rotations("ZZ", list(combinations(qubits, 2)), 1.0))
        return layer.repeat(3)


@pytest.mark.parametrize(
    ("backend", "subject"),
    [
        (Simulator("statevector"), "A statevector"),
        (Simulator("mps"), "matrix product state"),
        (Simulator(noise=Noise(0.01, two_qubit=0.01)), "tensor network"),
    ],
)
def test_a_refusal_advises_no_parameter_that_a_map_may_lack(backend, subject):
    X = np.random.default_rng(0).uniform(0, 3, (2, 30))
    with config_context(memory_budget=1e6), pytest.raises(TooLargeError, match=subject) as caught:
        FidelityKernel(AllPairs(), backend=backend)(X)
    assert "entanglement=" not in str(caught.value)
    assert "couples only neighbouring qubits" in str(caught.value)
