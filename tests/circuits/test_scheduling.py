import numpy as np
from hypothesis import given, settings
from hypothesis import strategies as st
from qiskit.quantum_info import Operator

from qkern.circuits.circuit import barrier, gates, identity, rotations
from qkern.circuits.gates import GATES
from qkern.circuits.scheduling import schedule

KINDS = [*GATES, "cx", "cz", "h", "X", "Y", "Z", "Z", "ZZ", "ZZ", "XX", "XY", "ZYZ", "cx Z cx"]


@settings(max_examples=150)
@given(st.lists(st.tuples(st.sampled_from(KINDS), st.permutations(range(3))), max_size=25))
def test_the_unitary_stays(steps):
    circuit, rng = identity(3), np.random.default_rng(0)
    for kind, qubits in steps:
        for name in kind.split():
            on = qubits[-(GATES[name].n_qubits if name in GATES else len(name)) :]
            part = gates(name, [on]) if name in GATES else rotations(name, [on], rng.normal())
            circuit = circuit.then(part)
    assert Operator(schedule(circuit).to_qiskit(0)).equiv(Operator(circuit.to_qiskit(0)))


def test_even_pairs_come_first_and_nothing_crosses_a_barrier():
    chain = rotations("ZZ", [(0, 1), (1, 2), (2, 3)], [1.0, 2.0, 3.0])
    scheduled = schedule(chain.then(gates("h", range(4)), barrier(4), gates("h", range(4)), chain))
    assert scheduled.angles.tolist() == [[1, 3, 2, 1, 3, 2]]
    assert [operation.name for operation in scheduled.operations].count("h") == 8
