"""Transpiling offline: what a device's compiler makes of a circuit, from a description alone.

The noisy simulator uses it to run the very gates, on the very qubits, that the device would.
"""

import math
from collections.abc import Callable, Mapping, Sequence
from functools import lru_cache
from typing import TypeAlias

import numpy as np
from qiskit import QuantumCircuit
from qiskit.circuit import Instruction, ParameterExpression, get_control_flow_name_mapping
from qiskit.circuit.library import get_standard_gate_name_mapping
from qiskit.transpiler import InstructionProperties, Target
from scipy.sparse import csc_array, dok_array

from qkern._utils.rows import Array
from qkern.backends.coupling import Coupling, coupling_of
from qkern.backends.device.compiler import (
    Compiled,
    Toolchain,
    choose_layout,
    compile_circuit,
    qubits_of,
)
from qkern.circuits.circuit import Circuit
from qkern.circuits.gates import GATES
from qkern.circuits.ops import BARRIER, ECR, ROTATION, Operation
from qkern.circuits.routing import Routed

_Angle: TypeAlias = float | ParameterExpression
_Pulse: TypeAlias = tuple[str, _Angle | None]
"""The axis of a rotation with its angle, or the name of a fixed gate with None."""
_Calibration: TypeAlias = Mapping[tuple[int, ...], Sequence[float] | None]
"""A gate's error and duration, where they are known, on each set of qubits that has the gate."""
_SX: _Pulse = ("sx", None)
_PULSES: dict[str, Callable[..., list[_Pulse]]] = {
    "rx": lambda theta: [("X", theta)],
    "ry": lambda theta: [("Y", theta)],
    "rz": lambda phi: [("Z", phi)],
    "p": lambda phi: [("Z", phi)],
    "u1": lambda phi: [("Z", phi)],
    "r": lambda theta, phi: [("Z", -phi), ("X", theta), ("Z", phi)],
    "u": lambda theta, phi, lam: [("Z", lam), ("Y", theta), ("Z", phi)],
    "u2": lambda phi, lam: [("Z", lam - math.pi / 2), _SX, ("Z", phi + math.pi / 2)],
    "u3": lambda theta, phi, lam: [
        ("Z", lam),
        _SX,
        ("Z", theta + math.pi),
        _SX,
        ("Z", phi + math.pi),
    ],
    "id": list,
    "measure": list,
    "reset": list,
    "delay": lambda duration: [],
}
"""Qiskit's instructions as the pulses and changes of frame that a device makes for them."""
_QUARTER_TURNS = {1: "s", 2: "z", 3: "sdg"}
"""The fixed gate for each number of quarter turns about Z."""
_TURN_TOLERANCE = 1e-12
"""How far from a whole number of quarter turns still counts as one: rounding errors, no more."""
_MOST_TARGETS = 8
"""The devices whose targets are kept. Not tuned: a process seldom uses more than a few."""


def layout_on(description: str, sample: Circuit) -> list[int] | None:
    """The physical qubits that a circuit would get on the described device."""
    return choose_layout(sample, _target(description))


def route_on(
    description: str, sample: Circuit, measured: Sequence[int], layout: Sequence[int] | None
) -> Routed:
    """A circuit as it would be compiled for the described device, in the simulator's operations."""
    tools = Toolchain(_target(description), reorders=True)
    compiled = compile_circuit(sample, measured, scale=1, tools=tools, layout=layout)
    operations, angles = _to_operations(compiled.circuit)
    weights, offsets = _linear_form(angles, compiled, n_columns=sample.angles.shape[1])
    at_barriers = [qubit for op in operations if op.name == BARRIER for qubit in op.qubits]
    return Routed(
        operations=tuple(operations),
        weights=weights,
        offsets=offsets,
        measured=compiled.measured,
        qubits=tuple(dict.fromkeys([*compiled.qubits, *at_barriers])),
        depth=compiled.depth,
        two_qubit_gates=compiled.two_qubit_gates,
    )


def _to_operations(circuit: QuantumCircuit) -> tuple[list[Operation], list[_Angle]]:
    """A compiled circuit as the simulator's operations, and the angle of each rotation in them."""
    operations = []
    angles = []
    for step in circuit.data:
        qubits = tuple(qubits_of(step, circuit))
        if step.name not in _PULSES:
            operations.append(Operation(step.name, qubits))
            continue
        for name, angle in _PULSES[step.name](*step.params):
            if angle is None:
                operations.append(Operation(name, qubits))
            elif name == "Z" and (fixed_gate := _fixed_z_gate(angle)):  # fixed gates fuse better
                operations.append(Operation(fixed_gate, qubits))
            else:
                operations.append(Operation(ROTATION, qubits, name))
                angles.append(angle)
    return operations, angles


def _fixed_z_gate(angle: _Angle) -> str | None:
    """The gate S, Z or S† that equals a rotation about Z by this angle, or None."""
    if isinstance(angle, ParameterExpression) and angle.parameters:
        return None
    turns = float(angle) / (math.pi / 2)
    if abs(turns - round(turns)) >= _TURN_TOLERANCE:
        return None
    return _QUARTER_TURNS.get(round(turns) % 4)


def _linear_form(
    angles: list[_Angle], compiled: Compiled, n_columns: int
) -> tuple[csc_array, Array]:
    """Weights and offsets such that the compiled angles are `offsets + our_angles @ weights`.

    Each compiled angle is linear in the parameters, so its value at 0 and its gradient define it.
    """
    column_of = dict(zip(compiled.circuit.parameters, compiled.columns, strict=True))
    weights = dok_array((n_columns, len(angles)))
    offsets = np.zeros(len(angles))
    for index, angle in enumerate(angles):
        if isinstance(angle, ParameterExpression) and angle.parameters:
            offsets[index] = float(angle.bind(dict.fromkeys(angle.parameters, 0)))
            for parameter in angle.parameters:
                weights[column_of[parameter], index] = float(angle.gradient(parameter))
        else:
            offsets[index] = float(angle)
    return weights.tocsc(), offsets


@lru_cache(maxsize=_MOST_TARGETS)
def _target(description: str) -> Target:
    """Qiskit's target for a described device, in gates that the simulator has.

    A gate that the simulator lacks still counts in the choice of qubits, but is never used.
    """
    coupling = coupling_of(description)
    standard = get_standard_gate_name_mapping()
    control_flow = get_control_flow_name_mapping()
    target = Target(num_qubits=coupling.n_qubits)
    for name, calibration in coupling.gates.items():
        lists_its_qubits = bool(calibration) and all(calibration)
        if name in GATES or name in _PULSES or name == ECR:
            _add_gate(target, standard[name], calibration)
        elif lists_its_qubits:
            n_qubits = len(next(iter(calibration)))
            opaque = Instruction(f"own_{name}", n_qubits, num_clbits=0, params=[])
            _add_gate(target, opaque, calibration)
        elif name in control_flow:
            target.add_instruction(control_flow[name], name=name)
    _add_stand_in_gates(target, coupling)
    return target


def _add_stand_in_gates(target: Target, coupling: Coupling) -> None:
    """Add CZ, or RZ, SX and X, where the simulator has none of the device's gates of that size.

    They take the calibration of the gates that they stand in for.
    """
    standard = get_standard_gate_name_mapping()
    names = set(target.operation_names)
    if names.isdisjoint({"cx", "cz", ECR}) and coupling.n_qubits > 1:
        pairs = {
            qubits: reported
            for qubits, reported in coupling.physical_gates.items()
            if len(qubits) > 1
        }
        _add_gate(target, standard["cz"], pairs)
    if names.isdisjoint({"sx", "rx", "r", "u", "u3"}):
        perfect = (0.0, 0.0)
        singles: _Calibration = {
            (qubit,): coupling.physical_gates.get((qubit,), perfect)
            for qubit in range(coupling.n_qubits)
        }
        for name in sorted({"rz", "sx", "x"} - names):
            # RZ is a change of frame, with no error and no duration.
            _add_gate(target, standard[name], {} if name == "rz" else singles)


def _add_gate(target: Target, gate: Instruction, calibration: _Calibration) -> None:
    """Add a gate with its error and duration by qubits. If no qubits are listed, it acts on any."""
    if not calibration or None in calibration:
        target.add_instruction(gate)
        return
    properties = dict.fromkeys(calibration)
    for qubits, reported in calibration.items():
        if reported is not None:
            error, duration = reported
            properties[qubits] = InstructionProperties(error=error, duration=duration)
    target.add_instruction(gate, properties)
