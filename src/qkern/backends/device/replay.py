"""What the device's compiler makes of a circuit, from the device's description alone."""

import math
from collections.abc import Sequence
from functools import lru_cache
from typing import Any

import numpy as np
from qiskit.circuit import Instruction, get_control_flow_name_mapping
from qiskit.circuit.library import get_standard_gate_name_mapping
from qiskit.transpiler import InstructionProperties, Target
from scipy.sparse import dok_array

from qkern.backends.coupling import coupling_of
from qkern.backends.device.compiler import Toolchain, choose_layout, compile_circuit
from qkern.circuits.circuit import Circuit
from qkern.circuits.gates import GATES
from qkern.circuits.ops import BARRIER, ECR, ROTATION, Operation
from qkern.circuits.routing import Routed

_PI = math.pi
# A gate with angles as its pulses and its changes of frame: axes with angles, and fixed gates.
_PULSES: dict[str, Any] = {
    "rx": lambda a: [("X", a)],
    "ry": lambda a: [("Y", a)],
    **dict.fromkeys(("rz", "p", "u1"), lambda a: [("Z", a)]),
    "r": lambda a, b: [("Z", -b), ("X", a), ("Z", b)],
    "u": lambda a, b, c: [("Z", c), ("Y", a), ("Z", b)],
    "u2": lambda b, c: [("Z", c - _PI / 2), ("sx", None), ("Z", b + _PI / 2)],
    "u3": lambda a, b, c: [("Z", c), ("sx", None), ("Z", a + _PI), ("sx", None), ("Z", b + _PI)],
    **dict.fromkeys(("id", "measure", "reset", "delay"), lambda *_: []),
}
_QUARTER_TURNS = ("s", "z", "sdg")


def layout_on(description: str, sample: Circuit) -> list[int] | None:
    return choose_layout(sample, _target(description))


def route_on(description: str, sample: Circuit, measured: Sequence[int], layout: Any) -> Routed:
    tools = Toolchain(_target(description), reorders=True)
    compiled = compile_circuit(sample, measured, 1, tools, layout)
    circuit, operations, angles = compiled.circuit, [], []
    for step in circuit.data:
        qubits = tuple(circuit.find_bit(qubit).index for qubit in step.qubits)
        pulses = _PULSES[step.name](*step.params) if step.name in _PULSES else [(step.name, None)]
        for name, angle in pulses:
            if angle is None:
                operations.append(Operation(name, qubits))
            elif name == "Z" and (turns := _quarter_turns(angle)):  # fixed gates fuse better
                operations.append(Operation(_QUARTER_TURNS[turns - 1], qubits))
            else:
                operations.append(Operation(ROTATION, qubits, name))
                angles.append(angle)
    columns = dict(zip(circuit.parameters, compiled.columns, strict=True))
    weights, offsets = dok_array((sample.angles.shape[1], len(angles))), np.zeros(len(angles))
    for index, angle in enumerate(angles):  # each is linear in the parameters
        zeros = dict.fromkeys(getattr(angle, "parameters", ()), 0)
        offsets[index] = float(angle.bind(zeros) if zeros else angle)
        for parameter in zeros:
            weights[columns[parameter], index] = float(angle.gradient(parameter))
    waiting = [q for operation in operations if operation.name == BARRIER for q in operation.qubits]
    qubits = tuple(dict.fromkeys([*compiled.qubits, *waiting]))
    sizes = compiled.depth, compiled.two_qubit_gates
    return Routed(tuple(operations), weights.tocsc(), offsets, compiled.measured, qubits, *sizes)


def _quarter_turns(angle: Any) -> int:
    """1, 2 or 3 if the angle is fixed at so many, and otherwise 0."""
    if getattr(angle, "parameters", None):
        return 0
    turns = float(angle) / (_PI / 2)
    return round(turns) % 4 if abs(turns - round(turns)) < 1e-12 else 0


@lru_cache(maxsize=8)
def _target(description: str) -> Target:
    """A gate that the simulator lacks still counts in the choice of qubits, but is never used.

    If the device has no others, RZ, SX, X and CZ take their place, with their calibration.
    """
    coupling, standard = coupling_of(description), get_standard_gate_name_mapping()
    target = Target(num_qubits=coupling.n_qubits)

    def add(gate: Any, rows: dict[Any, Any]) -> None:
        known = {
            q: row and InstructionProperties(error=row[0], duration=row[1])
            for q, row in rows.items()
        }
        target.add_instruction(gate, None if None in rows or not rows else known)

    for name, rows in coupling.gates.items():
        if name in (*GATES, *_PULSES, ECR):
            add(standard[name], rows)
        elif rows and all(rows):
            add(Instruction(f"own_{name}", len(next(iter(rows))), 0, []), rows)
        elif name in (control_flow := get_control_flow_name_mapping()):
            target.add_instruction(control_flow[name], name=name)
    names, driven = set(target.operation_names), coupling.driven
    if not names & {"cx", "cz", ECR} and coupling.n_qubits > 1:
        add(standard["cz"], {pair: figures for pair, figures in driven.items() if pair[1:]})
    if not names & {"sx", "rx", "r", "u", "u3"}:
        singles = {(q,): driven.get((q,), (0.0, 0.0)) for q in range(coupling.n_qubits)}
        for name in sorted({"rz", "sx", "x"} - names):
            add(standard[name], {} if name == "rz" else singles)
    return target
