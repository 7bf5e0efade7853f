"""One parametrised circuit in a device's own gates, the same in every process."""

import json
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from qiskit import ClassicalRegister, QiskitError, QuantumCircuit
from qiskit.transpiler import generate_preset_pass_manager
from qiskit.transpiler.passes import VF2Layout

from qkern._utils.rows import Array
from qkern.backends.coupling import coupling_of, describe
from qkern.backends.device.store import digest
from qkern.circuits.circuit import Circuit
from qkern.circuits.lowering import to_device_gates
from qkern.circuits.routing import coupled_pairs, line_order
from qkern.circuits.scheduling import gate_orders


@dataclass(frozen=True)
class Compiled:
    circuit: Any
    columns: Array
    """The column of angles that each of the circuit's parameters takes."""
    measured: tuple[int, ...]
    """The physical qubit behind each classical bit."""
    fingerprint: bytes
    qubits: tuple[int, ...]
    """The physical qubits that it uses: those on which ours start, and then any others."""
    depth: int
    two_qubit_gates: int
    seconds: float

    @property
    def one_qubit_gates(self) -> int:
        return self.circuit.size() - self.two_qubit_gates - len(self.measured)


class Toolchain(NamedTuple):
    target: Any
    translation: str | None = None
    """The device's plugin for that stage."""
    reorders: bool = False
    """Whether gates that commute may change places. qkern 0.1.0 kept their order."""

    def passes(self, level: int, layout: Sequence[int] | None = None) -> Any:
        return generate_preset_pass_manager(
            level,
            target=self.target,
            initial_layout=layout and list(layout),
            translation_method=self.translation,
            seed_transpiler=0,
        )

    def native(self, circuit: Any) -> Any:
        return circuit if self.target is None else self.passes(0).translation.run(circuit)


def choose_layout(sample: Circuit, target: Any) -> list[int] | None:
    """The physical qubits that suit the circuit best today. None if all are alike."""
    if target is None or target.build_coupling_map() is None:
        return None
    circuit = sample.to_qiskit()
    circuit.measure_all()
    # Where no swaps are needed this one pass does, and it is far quicker to set up than them all.
    (search := VF2Layout(target=target, seed=0, call_limit=10**6, max_trials=25_000))(circuit)
    found = search.property_set["layout"]
    layout = [found[qubit] for qubit in circuit.qubits] if found else None
    # On a long chain, that search stops before it finds a way round the bad qubits.
    coupling, pairs = (
        coupling_of(describe(target)),
        coupled_pairs(to_device_gates(sample).operations),
    )
    line, is_chain = line_order(range(sample.n_qubits), pairs)
    for strict in (True, False) if is_chain else ():
        if layout and coupling.allows(layout, pairs, strict):
            return layout
        if len(line) <= len(chains := coupling.chains(strict)):
            return [chains[len(line) - 1][place] for place in np.argsort(line)]
    if layout:
        return layout
    placed = generate_preset_pass_manager(2, target=target, seed_transpiler=0).run(circuit)
    return placed.layout.initial_index_layout(filter_ancillas=True)


def compile_circuit(
    sample: Circuit, qubits: Sequence[int], scale: int, tools: Toolchain, layout: Any
) -> Compiled:
    """The circuit, folded to `scale` times its gates, with `qubits` measured."""
    orders = gate_orders(sample, tools.reorders)
    circuits = [order.to_qiskit() for order in orders]
    if tools.target is not None:
        # Higher levels rewrite gates by the day's error rates, and the store would not know them.
        circuits = [*map(tools.passes(1, layout).run, circuits)]
    # Where swaps are needed, the given order may route better.
    best = np.argmin([circuit.depth() * circuit.num_nonlocal_gates() for circuit in circuits])
    circuit, columns = circuits[best], orders[best].angles[0]
    places = circuit.layout.final_index_layout() if circuit.layout else range(circuit.num_qubits)
    if scale > 1:
        # Folding comes after routing, so that the swaps are folded too.
        once, back = circuit.copy(), tools.native(circuit.inverse())
        for part in [back, once] * (scale // 2):
            circuit.barrier(_active(once) or [0])
            circuit.compose(part, inplace=True)
    return _measuring(circuit, [places[qubit] for qubit in qubits], tools.target, columns)


def compile_calibration(
    measured: Sequence[int], bit: int, width: int, tools: Toolchain
) -> Compiled:
    """Prepare one bit on all the physical qubits, and read them."""
    circuit = QuantumCircuit(width)
    if bit:
        circuit.x(measured)
    return _measuring(tools.native(circuit), measured, tools.target, np.zeros(0))


def _active(circuit: Any) -> list[int]:
    used = {qubit for step in circuit.data if step.name != "barrier" for qubit in step.qubits}
    return sorted(circuit.find_bit(qubit).index for qubit in used)


def _measuring(circuit: Any, measured: Sequence[int], target: Any, order: Array) -> Compiled:
    circuit.add_register(bits := ClassicalRegister(len(measured), "meas"))
    circuit.measure(measured, bits)
    columns = order[[parameter.index for parameter in circuit.parameters]].astype(np.intp)
    try:
        seconds = 0.0 if target is None else circuit.estimate_duration(target)
    except QiskitError:  # the target has no durations
        seconds = 0.0
    starts = circuit.layout.initial_index_layout(filter_ancillas=True) if circuit.layout else ()
    active = _active(circuit)
    return Compiled(
        circuit,
        columns,
        tuple(measured),
        _fingerprint(circuit, columns),
        tuple(qubit for qubit in dict.fromkeys([*starts, *active]) if qubit in active),
        circuit.depth(),
        circuit.num_nonlocal_gates(),
        seconds,
    )


def _fingerprint(circuit: Any, columns: Array) -> bytes:
    """A digest of the gates. An angle counts by its value at a fixed point, not by its spelling."""
    steps = [
        [step.name, [circuit.find_bit(qubit).index for qubit in step.qubits]]
        + [round(float(angle), 9) + 0.0 for angle in step.params]
        for step in circuit.assign_parameters(np.sqrt(columns + 2.5)).data
    ]
    return digest(json.dumps(steps).encode())
