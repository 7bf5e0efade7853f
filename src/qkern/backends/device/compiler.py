"""One parametrised circuit in a device's own gates, the same in every process.

A store knows a circuit by its compiled gates. Any change that this module makes to them hides the
results that users have paid for.
"""

import json
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from qiskit import ClassicalRegister, QiskitError, QuantumCircuit
from qiskit.circuit import CircuitInstruction
from qiskit.transpiler import StagedPassManager, Target, generate_preset_pass_manager
from qiskit.transpiler.passes import VF2Layout

from qkern._utils.rows import Array
from qkern.backends.coupling import coupling_of, describe
from qkern.backends.device.store import digest
from qkern.circuits.circuit import Circuit
from qkern.circuits.lowering import to_device_gates
from qkern.circuits.routing import coupled_pairs, line_order
from qkern.circuits.scheduling import gate_orders

_OPTIMIZATION_LEVEL = 1
"""Higher levels rewrite gates by the day's error rates, and the store would not know them."""
_LAYOUT_SEARCH_STEPS = 10**6
"""VF2Layout's `call_limit`. Not tuned: it lies between the 50,000 and the 5 million of Qiskit's
levels 1 and 2. More steps take longer, and may find better qubits."""
_LAYOUT_SEARCH_TRIALS = 25_000
"""The layouts that VF2Layout scores. Not tuned: it lies between the 2,500 and the 250,000 of
Qiskit's `get_vf2_limits`, with the same trade."""
_FINGERPRINT_OFFSET = 2.5
"""A fingerprint gives column k of the angles the value √(k + 2.5), which is never a whole number.
The offset is arbitrary, and is part of every key in a store."""
_FINGERPRINT_DECIMALS = 9
"""The decimals of an angle that count. They are clear of rounding errors, and part of every key."""


@dataclass(frozen=True)
class Compiled:
    """A parametrised circuit that is ready for a device, with its measurements and its sizes."""

    circuit: QuantumCircuit
    columns: Array
    """The column of angles that each of the circuit's parameters takes."""
    measured: tuple[int, ...]
    """The physical qubit behind each classical bit."""
    fingerprint: bytes
    """A digest of its gates."""
    qubits: tuple[int, ...]
    """The physical qubits that it uses: those on which ours start, and then any others."""
    depth: int
    two_qubit_gates: int
    seconds: float
    """The duration of one shot's gates, or 0 if the device states none."""

    @property
    def one_qubit_gates(self) -> int:
        return self.circuit.size() - self.two_qubit_gates - len(self.measured)


class Toolchain(NamedTuple):
    """The settings with which circuits are compiled for a device."""

    target: Target | None
    """None for a sampler that takes any gates."""
    translation: str | None = None
    """The device's plugin for translating gates."""
    reorders: bool = False
    """Whether gates that commute may change places."""

    def pass_manager(self, level: int, layout: Sequence[int] | None = None) -> StagedPassManager:
        """Qiskit's transpiler for the target, at this optimisation level and with a fixed seed."""
        return generate_preset_pass_manager(
            level,
            target=self.target,
            initial_layout=None if layout is None else list(layout),
            translation_method=self.translation,
            seed_transpiler=0,
        )

    def to_native_gates(self, circuit: QuantumCircuit) -> QuantumCircuit:
        """A circuit on physical qubits in the device's gates, neither routed nor optimised."""
        if self.target is None:
            return circuit
        return self.pass_manager(level=0).translation.run(circuit)


def choose_layout(sample: Circuit, target: Target | None) -> list[int] | None:
    """The physical qubits that suit the circuit best today. None if all are alike."""
    if target is None or target.build_coupling_map() is None:
        return None
    circuit = sample.to_qiskit()
    circuit.measure_all()
    layout = _layout_without_swaps(circuit, target)
    layout = _prefer_good_chain(sample, target, layout)
    if layout:
        return layout
    routed = generate_preset_pass_manager(2, target=target, seed_transpiler=0).run(circuit)
    return routed.layout.initial_index_layout(filter_ancillas=True)


def _layout_without_swaps(circuit: QuantumCircuit, target: Target) -> list[int] | None:
    """The best layout found that needs no swaps, or None.

    This one pass is far quicker to set up than the whole transpiler.
    """
    search = VF2Layout(
        target=target, seed=0, call_limit=_LAYOUT_SEARCH_STEPS, max_trials=_LAYOUT_SEARCH_TRIALS
    )
    search(circuit)
    found = search.property_set["layout"]
    if not found:
        return None
    return [found[qubit] for qubit in circuit.qubits]


def _prefer_good_chain(
    sample: Circuit, target: Target, layout: list[int] | None
) -> list[int] | None:
    """The given layout, unless the circuit is a chain and a chain of better qubits can take it.

    On a long chain, Qiskit's search stops before it finds a way round the bad qubits.
    """
    pairs = coupled_pairs(to_device_gates(sample).operations)
    line, is_chain = line_order(range(sample.n_qubits), pairs)
    if not is_chain:
        return layout
    coupling = coupling_of(describe(target))
    for strict in (True, False):  # first by the strict standard for a good qubit
        if layout and coupling.allows(layout, pairs, strict):
            return layout
        chains_by_length = coupling.chains(strict)
        if len(line) <= len(chains_by_length):
            chain = chains_by_length[len(line) - 1]
            return [chain[position] for position in np.argsort(line)]
    return layout


def compile_circuit(
    sample: Circuit,
    qubits: Sequence[int],
    scale: int,
    tools: Toolchain,
    layout: Sequence[int] | None,
) -> Compiled:
    """Compile a circuit onto `layout`, fold it to `scale` times its gates, and measure `qubits`."""
    orders = gate_orders(sample, tools.reorders)
    candidates = [order.to_qiskit() for order in orders]
    if tools.target is not None:
        transpiler = tools.pass_manager(_OPTIMIZATION_LEVEL, layout)
        candidates = [transpiler.run(candidate) for candidate in candidates]
    # Where swaps are needed, the given order may route better than the shallower one.
    sizes = [candidate.depth() * candidate.num_nonlocal_gates() for candidate in candidates]
    best = int(np.argmin(sizes))
    circuit = candidates[best]

    measured = [int(qubit) for qubit in qubits]
    if circuit.layout:
        final_qubits = circuit.layout.final_index_layout()
        measured = [final_qubits[qubit] for qubit in qubits]
    if scale > 1:
        _fold(circuit, scale, tools)  # after routing, so that the swaps are folded too
    return _with_measurements(circuit, measured, tools.target, angle_columns=orders[best].angles[0])


def compile_calibration(
    measured: Sequence[int], bit: int, width: int, tools: Toolchain
) -> Compiled:
    """The circuit that prepares one bit on all the measured physical qubits, and reads them."""
    circuit = QuantumCircuit(width)
    if bit:
        circuit.x(measured)
    circuit = tools.to_native_gates(circuit)
    return _with_measurements(circuit, measured, tools.target, angle_columns=np.zeros(0))


def qubits_of(step: CircuitInstruction, circuit: QuantumCircuit) -> list[int]:
    """The indices of the qubits on which one of a circuit's instructions acts."""
    return [circuit.find_bit(qubit).index for qubit in step.qubits]


def _fold(circuit: QuantumCircuit, scale: int, tools: Toolchain) -> None:
    """Turn U into U (U†U)^k in place, with `scale` times the noise. Barriers keep each U apart."""
    forward = circuit.copy()
    backward = tools.to_native_gates(circuit.inverse())
    fenced = _active_qubits(forward) or [0]  # with no qubits, a barrier would span the device
    for _ in range(scale // 2):
        for part in (backward, forward):
            circuit.barrier(fenced)
            circuit.compose(part, inplace=True)


def _active_qubits(circuit: QuantumCircuit) -> list[int]:
    """The indices of the qubits on which anything but a barrier acts, in order."""
    used = {qubit for step in circuit.data if step.name != "barrier" for qubit in step.qubits}
    return sorted(circuit.find_bit(qubit).index for qubit in used)


def _with_measurements(
    circuit: QuantumCircuit, measured: Sequence[int], target: Target | None, angle_columns: Array
) -> Compiled:
    """Measure these physical qubits at the end of a circuit, in place, and work out its sizes.

    `angle_columns` has the column of angles for each index in the circuit's parameter vector.
    """
    bits = ClassicalRegister(len(measured), "meas")
    circuit.add_register(bits)
    circuit.measure(measured, bits)
    columns = angle_columns[[parameter.index for parameter in circuit.parameters]].astype(np.intp)
    return Compiled(
        circuit=circuit,
        columns=columns,
        measured=tuple(measured),
        fingerprint=_fingerprint(circuit, columns),
        qubits=_used_qubits(circuit),
        depth=circuit.depth(),
        two_qubit_gates=circuit.num_nonlocal_gates(),
        seconds=_duration(circuit, target),
    )


def _used_qubits(circuit: QuantumCircuit) -> tuple[int, ...]:
    """The active physical qubits: first those on which ours start, in order, then the others."""
    active = _active_qubits(circuit)
    initial = circuit.layout.initial_index_layout(filter_ancillas=True) if circuit.layout else []
    first = [qubit for qubit in initial if qubit in active]
    others = [qubit for qubit in active if qubit not in initial]
    return (*first, *others)


def _duration(circuit: QuantumCircuit, target: Target | None) -> float:
    """The seconds that a circuit's gates take, or 0 if that is not known."""
    if target is None:
        return 0.0
    try:
        return circuit.estimate_duration(target)
    except QiskitError:  # the target has no durations
        return 0.0


def _fingerprint(circuit: QuantumCircuit, columns: Array) -> bytes:
    """A digest of the gates. An angle counts by its value at a fixed point, not by its spelling."""
    bound = circuit.assign_parameters(np.sqrt(columns + _FINGERPRINT_OFFSET))
    steps = []
    for step in bound.data:
        # Adding 0.0 makes -0.0 into 0.0.
        angles = [round(float(angle), _FINGERPRINT_DECIMALS) + 0.0 for angle in step.params]
        steps.append([step.name, qubits_of(step, circuit), *angles])
    return digest(json.dumps(steps).encode())
