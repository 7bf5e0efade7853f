"""From a request to its compiled circuit, and to the name under which the store keeps results."""

import json
from dataclasses import dataclass, field
from functools import partial
from typing import Any

from qkern.backends.device import compiler
from qkern.backends.device.calibration import Calibrations
from qkern.backends.device.connection import Connection
from qkern.backends.device.pending import Experiment
from qkern.backends.device.shared import SharedState
from qkern.backends.device.store import Store, digest
from qkern.backends.requests import Request
from qkern.circuits.circuit import BARRIER, Circuit


@dataclass
class ExperimentBuilder:
    settings: Any
    """The QiskitBackend."""
    connection: Connection
    shared: SharedState
    store: Store
    _layouts: dict[str, tuple[int, ...] | None] = field(default_factory=dict)

    def build(self, request: Request) -> Experiment:
        sample, connection = request.circuit(slice(1)), self.connection
        subject, layout = self._layout(sample)
        qubits, scale = request.qubits, request.scale
        circuit = (sample.n_qubits, sample.operations, qubits, scale)
        compiled = self.shared.remember(
            (connection.device, connection.identity, circuit, layout),
            lambda: compiler.compile_circuit(sample, qubits, scale, connection.target, layout),
        )
        notes = {subject: json.dumps(layout)} if subject else {}
        return self._named(compiled, request.draw, notes)

    def calibrations(self, compiled: compiler.Compiled, draw: int) -> Calibrations:
        target = self.connection.target
        measured, width = compiled.measured, compiled.circuit.num_qubits
        both = self.shared.remember(
            (self.connection.device, measured, width),
            lambda: [compiler.compile_calibration(measured, bit, width, target) for bit in (0, 1)],
        )
        return Calibrations(self.store, lambda n: [self._named(c, draw, {}, n) for c in both])

    def _named(
        self, compiled: compiler.Compiled, draw: int, notes: dict[str, str], repeat: int = 0
    ) -> Experiment:
        facts = {
            "circuit": compiled.fingerprint.hex(),
            "measured": compiled.measured,
            "shots": int(self.settings.shots),
            "device": self.connection.identity,
            "run": self.settings.run,
            "draw": int(draw),
        } | ({"repeat": repeat} if repeat else {})
        name = digest(json.dumps(facts).encode())
        note = json.dumps(facts | {"device_name": self.connection.name})
        return Experiment(compiled, name, notes | {name.hex(): note})

    def _layout(self, sample: Circuit) -> tuple[str, tuple[int, ...] | None]:
        """The subject under which the store keeps a chosen layout, and the physical qubits.

        The best qubits change with each calibration. Keeping the first choice keeps the circuits
        the same, and with them the stored results.
        """
        connection, given, n_qubits = self.connection, self.settings.initial_layout, sample.n_qubits
        if connection.device is None and given is not None:
            raise ValueError("initial_layout needs a device. Give it as the first argument.")
        width = n_qubits if connection.device is None else connection.device.num_qubits or n_qubits
        if n_qubits > width:
            raise ValueError(
                f"These circuits take {n_qubits} qubits, and {connection.name} has {width}. Use "
                "fewer columns, or a larger device."
            )
        if given is not None:
            if not len(given) == len(set(given) & set(range(width))) == n_qubits:
                raise ValueError(
                    f"initial_layout must be {n_qubits} different qubits of {connection.name}, "
                    f"from 0 to {width - 1}; got {given}."
                )
            return "", tuple(map(int, given))
        groups = {op.qubits for op in sample.operations if op.qubits[1:] and op.name != BARRIER}
        graph = json.dumps([connection.identity, self.settings.run, n_qubits, sorted(groups)])
        subject = f"layout {digest(graph.encode()).hex()}"
        if subject not in self._layouts:
            choose = partial(compiler.choose_layout, sample, connection.target)
            kept = self.store.note(subject)
            layout = self.shared.remember(subject, choose) if kept is None else json.loads(kept)
            self._layouts[subject] = tuple(layout) if layout else None
        return subject, self._layouts[subject]
