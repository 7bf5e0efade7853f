"""What cannot be imported from OpenQASM is refused with its line, and the advice works."""

import numpy as np
import pytest
from qiskit import QuantumCircuit
from qiskit.circuit import Parameter

from qkern import FidelityKernel
from qkern.feature_maps.from_qiskit import read_qasm

HEAD = 'OPENQASM 3.0;\ninclude "stdgates.inc";\ninput float a;\nqubit[4] q;\n'
X = np.array([[0.2], [0.9], [-1.3]])


@pytest.fixture
def read(tmp_path):
    def read(statements):
        (tmp_path / "map.qasm").write_text(HEAD + statements)
        return read_qasm(tmp_path / "map.qasm")

    return read


@pytest.mark.parametrize(
    ("statements", "message"),
    [
        ("h q;\nry(2 * sin(a)) q[0];", r"`sin\(a\)` in line 6.* as a column of the table"),
        ("gate g(t) r {\nry(cos(t)) r; }", r"`cos\(t\)` in line 6.* no functions"),
        ("ry(a**2) q[0];", r"`a \*\* 2` in line 5.* as in a\*a"),
        ("for int i in [0:2] {\nry(a) q[i]; }", r"`q\[i\]` in line 6.* Write each round"),
        ("for int i in [0:2] { box {\ncx q[0], q[i+1]; } }", r"`q\[i \+ 1\]` in line 6.* slices"),
        ("for int i in [0:2] {\nfor int j in [0:i] { ry(a) q; } }", r"`0:i` in line 6"),
        ("for int i in [0:2] {\nlet r = q[i]; }", r"`q\[i\]` in line 6"),
        ("input float x;", "line 5: Symbol 'x' .* Give it another name"),
        ("\nspin(a) q[0];", "line 6: gate 'spin' is not defined"),
    ],
)
def test_a_refusal_gives_the_line_and_a_remedy(read, statements, message):
    with pytest.raises(ValueError, match=message):
        read(statements)


def test_a_function_may_be_a_column_or_come_from_python(read):
    circuit = QuantumCircuit(1)
    circuit.ry(2 * Parameter("a").sin(), 0)
    from_column = FidelityKernel(read("ry(2 * a) q[0];"))(np.sin(X))
    np.testing.assert_allclose(from_column, np.cos(np.sin(X) - np.sin(X).T) ** 2, atol=1e-12)
    np.testing.assert_allclose(FidelityKernel(circuit)(X), from_column, atol=1e-12)


def test_slices_do_what_the_rounds_of_a_loop_would(read):
    written_out = read("ry(a*a) q; cx q[0], q[1]; cx q[1], q[2]; cx q[2], q[3];")
    assert read("ry(a*a) q; cx q[0:2], q[1:3];").circuit == written_out.circuit


def test_a_loops_variable_may_stand_in_an_angle(read):
    K = FidelityKernel(read("for int i in [1:2] { ry(i * a) q[0]; }"))(X)
    np.testing.assert_allclose(K, np.cos(3 * (X - X.T) / 2) ** 2, atol=1e-12)
