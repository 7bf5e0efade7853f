"""A short program or circuit that stands for an enormous one is refused before it is built."""

import numpy as np
import pytest
import qiskit_qasm3_import
from qiskit import QuantumCircuit
from qiskit.circuit import Gate, Parameter

import qkern
from qkern.circuits.importing import qasm as qasm_import
from qkern.circuits.importing.qiskit import from_qiskit
from qkern.circuits.importing.qiskit_gates import Converter
from qkern.feature_maps.from_qiskit import read_qasm

HEAD = 'OPENQASM 3.0;\ninclude "stdgates.inc";\ninput float a;\n'
START = "qubit[2] q; rx(a) q[0];\n"
GATES = "over 500,000 of qkern's gates.* Use fewer"
QUBITS = "too many qubits; the limit is 100,000"
BITS = "too many bits; the limit is 100,000"
DEEP = "nested over 50 levels"


def nested(levels, body, innermost="rx(t) r;"):
    """Gates g0, g1, …, where `G` in a body stands for the gate before."""
    bodies = [innermost] + [body.replace("G", f"g{level}") for level in range(levels)]
    return START + "".join(f"gate g{i}(t) r {{ {text} }}\n" for i, text in enumerate(bodies))


def operands(count):
    return ", ".join(f"w[{i}]" for i in range(count))


@pytest.fixture
def read(tmp_path):
    def read(program):
        (tmp_path / "map.qasm").write_text(HEAD + program)
        return read_qasm(tmp_path / "map.qasm")

    return read


TOO_LARGE = {
    "nested gates": (nested(30, "G(t) r; G(t) r;") + "g30(a) q[0];", GATES),
    "empty gates that nothing calls": (nested(30, "G(t) r; G(t) r;", innermost=""), GATES),
    "many statements": (START + "rx(a) q[0];\n" * 600_000, GATES),
    "a computed size": ("qubit[1000*1000*100] q;", QUBITS),
    "qreg": ("qreg q[300000000];", QUBITS),
    "two registers": ("qubit[60000] q; qubit[60000] r;", QUBITS),
    "a physical qubit": ("rx(a) $300000000;", QUBITS),
    "bits": (START + "bit[300000000] c;", f"Line 5: .*{BITS}"),
    "creg": (START + "creg c[300000000];", BITS),
    "a loop": (START + f"for int i in [0:{10**30}] {{ rx(a) q[0]; }}", GATES),
    "a falling loop": (START + f"for int i in [0:-2:-{10**30}] {{ rx(a) q[0]; }}", GATES),
    "empty loops": (START + "for int i in [0:1000] { for int j in [0:1000] {} }", GATES),
    "controls": (START + "ctrl(1000000) @ x q[0], q[1];", GATES),
    "a controlled phase": (START + "ctrl(1000000) @ gphase(a) q[0];", GATES),
    "controls of controls": (f"qubit[12] w; {'ctrl @ ' * 11} h {operands(12)};", GATES),
    "a power of a wide gate": (f"qubit[14] w; pow(2) @ ctrl(13) @ x {operands(14)};", GATES),
    "whole registers": ("qubit[100000] q;" + "rx(a) q;" * 6, GATES),
    "slices of an alias": ("qubit[100000] q; let r = q[0:2:99999];" + "h r[1:];" * 11, GATES),
    "aliases that double": (
        "qubit[2] r0;" + "".join(f"let r{i + 1} = r{i} ++ r{i};" for i in range(40)),
        GATES,
    ),
    "a formula that doubles": (nested(30, "G(t / (t / pi)) r;"), "over 20,000 terms"),
    "a chain of gates": (nested(60, "G(t) r;"), DEEP),
    "boxes": (START + "box {" * 60 + "}" * 60, DEEP),
    "a long sum": (START + f"rx({'+'.join('a' * 1200)}) q[0];", DEEP),
}


@pytest.mark.parametrize("name", TOO_LARGE)
def test_a_large_program_is_not_built(read, monkeypatch, name):
    monkeypatch.delattr(qiskit_qasm3_import, "convert")
    program, cause = TOO_LARGE[name]
    with pytest.raises(qkern.TooLargeError, match=f"Cannot import .*map.qasm.*{cause}"):
        read(program)


@pytest.mark.parametrize(
    ("program", "cause"),
    [
        ("qubit[2**2**99] q;", r"unsupported binary operation '\*\*'"),
        (START + "pow(10**9) @ x q[0];", r"unsupported binary operation '\*\*'"),
        ("const int n = 100000000; qubit[n] q;", "ConstantDeclaration is not supported"),
        (START + "gate f r { f r; } f q[0];", "is not defined"),
    ],
)
def test_what_cannot_be_measured_is_not_imported(read, program, cause):
    with pytest.raises(ValueError, match=cause):
        read(program)


def test_a_long_file_is_not_parsed(read, monkeypatch):
    monkeypatch.setattr(qasm_import, "_LONGEST_PROGRAM", 1000)
    with pytest.raises(qkern.TooLargeError, match="over 1 kB long"):
        read(START + "\n" * 1000)


@pytest.mark.parametrize(
    ("program", "turns"),
    [
        (nested(3, "G(t) r; G(t) r;") + "g3(a) q[0];", 9),
        (nested(40, "G(t + pi) r;") + "g40(a) q[0];", 2),
        (START + "pow(1000000000) @ rz(0.0) q[1];", 1),
        (START + "".join(f"for int i{k} in [1:1] {{" for k in range(30)) + "}" * 30, 1),
    ],
    ids=["nested gates", "a chain", "a high power", "deep loops"],
)
def test_small_programs_of_the_same_kinds_are_read(read, program, turns):
    K = qkern.FidelityKernel(read(program))([[0.0]], [[0.1]])
    assert K.item() == pytest.approx(np.cos(turns * 0.1 / 2) ** 2)


def holding(*gates):
    circuit = QuantumCircuit(1)
    for gate in gates:
        circuit.append(gate, [0], copy=False)
    return circuit


def nested_circuit(levels, calls):
    circuit = QuantumCircuit(1)
    circuit.h(0)
    for _ in range(levels):
        gate = Gate("layer", 1, [])
        gate.definition = circuit
        circuit = holding(*[gate] * calls)
    circuit.rx(Parameter("x"), 0)
    return circuit


def long_loop():
    circuit = QuantumCircuit(1)
    with circuit.for_loop(range(1000)), circuit.for_loop(range(1000)):
        circuit.rx(Parameter("x"), 0)
    return circuit


@pytest.mark.parametrize(
    ("build", "cause"),
    [
        (lambda: nested_circuit(30, calls=2), GATES),
        (lambda: nested_circuit(400, calls=1), DEEP),
        (long_loop, GATES),
    ],
)
def test_a_large_circuit_is_not_converted(monkeypatch, build, cause):
    monkeypatch.delattr(Converter, "circuit")
    with pytest.raises(qkern.TooLargeError, match=cause):
        from_qiskit(build())


def test_a_gate_that_is_made_of_itself():
    class Endless(Gate):
        def _define(self):
            self.definition = holding(Endless("endless", 1, []))

    with pytest.raises(qkern.TooLargeError, match=DEEP):
        from_qiskit(holding(Endless("endless", 1, [])))


def test_an_angle_that_doubles():
    angle = Parameter("x")
    for _ in range(14):
        angle = angle * angle + 1
    circuit = QuantumCircuit(1)
    circuit.rx(angle, 0)
    with pytest.raises(qkern.TooLargeError, match="over 20,000 terms"):
        from_qiskit(circuit)
