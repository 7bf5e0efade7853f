"""From a request to its compiled circuit, and to the name under which the store keeps results."""

import json
import math
from collections.abc import Callable, Hashable
from functools import partial
from typing import TypeVar

from qkern.backends.coupling import require_width
from qkern.backends.device import compiler
from qkern.backends.device.calibration import CalibrationPair, ReadoutCalibrations
from qkern.backends.device.circuit_sets import Experiment
from qkern.backends.device.clone_state import CloneState
from qkern.backends.device.compiler import Compiled, Toolchain
from qkern.backends.device.connection import Connection
from qkern.backends.device.settings import DeviceSettings
from qkern.backends.device.store import Store, digest
from qkern.backends.requests import Request
from qkern.circuits.circuit import Circuit
from qkern.circuits.ops import BARRIER

Value = TypeVar("Value")
QubitLayout = tuple[int, ...] | None
"""The physical qubit of each of a circuit's qubits, or None if all are alike."""


class ExperimentBuilder:
    """Compiles requests for one device, and names their experiments under its `identity`.

    The backend's shots are split into `n_shot_batches` of `shots` each, within the device's limit.
    """

    def __init__(
        self,
        backend: DeviceSettings,
        clone_state: CloneState,
        connection: Connection,
        store: Store,
        identity: str,
    ) -> None:
        self.backend = backend
        self.clone_state = clone_state
        self.connection = connection
        self.store = store
        self.identity = identity
        most_shots = connection.provider.most_shots()
        self.n_shot_batches, self.shots = split_shots(int(backend.shots), most_shots)
        self._layouts: dict[str, QubitLayout] = {}

    def toolchain(self) -> Toolchain:
        """The settings with which circuits are compiled."""
        translation = self.connection.translation_plugin
        return Toolchain(self.connection.target, translation=translation, reorders=True)

    def build(self, request: Request) -> list[Experiment]:
        """The experiments of a request: one for each batch of its shots."""
        sample = request.circuit(slice(1))
        layout, layout_notes = self._layout(sample)

        def compile_sample() -> Compiled:
            tools = self.toolchain()
            return compiler.compile_circuit(sample, request.qubits, request.scale, tools, layout)

        key = (sample.n_qubits, sample.operations, request.qubits, request.scale, layout)
        compiled = self._compile_once(key, compile_sample)
        return self._shot_batches(compiled, request.draw, layout_notes)

    def calibrations(self, request: Request, compiled: Compiled) -> ReadoutCalibrations:
        """The readout calibrations of the physical qubits that a compiled request measures."""
        measured = compiled.measured
        width = compiled.circuit.num_qubits

        def compile_both() -> list[Compiled]:
            tools = self.toolchain()
            return [compiler.compile_calibration(measured, bit, width, tools) for bit in (0, 1)]

        all_zeros, all_ones = self._compile_once((measured, width), compile_both)

        def experiments(number: int) -> CalibrationPair:
            return CalibrationPair(
                zeros=self._shot_batches(all_zeros, request.draw, notes={}, repeat=number),
                ones=self._shot_batches(all_ones, request.draw, notes={}, repeat=number),
            )

        return ReadoutCalibrations(self.store, experiments)

    def measured_on(self, request: Request) -> str | None:
        """The name of the device on which the store has begun this request, or None."""
        first_batch = self.build(request)[0]
        note = self.store.note(first_batch.digest.hex())
        return None if note is None else json.loads(note)["device_name"]

    def _compile_once(self, key: Hashable, make: Callable[[], Value]) -> Value:
        """What `make` compiles, kept for all clones that compile alike for the same device."""
        whole_key = (self.connection.device, self.identity, type(self).__name__, key)
        return self.clone_state.remember(whole_key, make)

    def _shot_batches(
        self, compiled: Compiled, draw: int, notes: dict[str, str], repeat: int = 0
    ) -> list[Experiment]:
        """An experiment for each batch of shots, named by the digest of all that defines it."""
        shot_batches = []
        for shot_batch in range(self.n_shot_batches):
            # The order and the spelling of these facts are part of every key in a store.
            facts: dict[str, object] = {
                "circuit": compiled.fingerprint.hex(),
                "measured": compiled.measured,
                "shots": self.shots,
                "device": self.identity,
                "run": self.backend.run,
                "draw": int(draw),
            }
            if repeat:
                facts["repeat"] = repeat
            if shot_batch:
                facts["piece"] = shot_batch  # "piece" is the stores' word for a shot batch
            name = digest(json.dumps(facts).encode())
            note = json.dumps(facts | {"device_name": self.connection.name})
            shot_batches.append(Experiment(compiled, digest=name, notes=notes | {name.hex(): note}))
        return shot_batches

    def _layout(self, sample: Circuit) -> tuple[QubitLayout, dict[str, str]]:
        """The physical qubits for a circuit, and the note in which the store should keep them.

        The best qubits change with each calibration. Keeping the first choice keeps the circuits
        the same, and with them the stored results.
        """
        self._require_fit(sample.n_qubits)
        if self.backend.initial_layout is not None:
            return tuple(int(qubit) for qubit in self.backend.initial_layout), {}
        subject = self._layout_subject(sample)
        if subject not in self._layouts:
            stored = self.store.note(subject)
            if stored is None:
                choose = partial(compiler.choose_layout, sample, self.connection.target)
                chosen = self.clone_state.remember(subject, choose)
            else:
                chosen = json.loads(stored)
            self._layouts[subject] = tuple(chosen) if chosen else None
        layout = self._layouts[subject]
        return layout, {subject: json.dumps(layout)}

    def _layout_subject(self, sample: Circuit) -> str:
        """The subject of a layout's note. Circuits that couple the same qubits share it."""
        coupled = {
            op.qubits for op in sample.operations if len(op.qubits) > 1 and op.name != BARRIER
        }
        graph = json.dumps([self.identity, self.backend.run, sample.n_qubits, sorted(coupled)])
        return f"layout {digest(graph.encode()).hex()}"

    def _require_fit(self, n_qubits: int) -> None:
        """Refuse a circuit that the device, or the user's `initial_layout`, cannot take."""
        device = self.connection.device
        given = self.backend.initial_layout
        if device is None:
            if given is not None:
                raise ValueError("initial_layout needs a device. Give it as the first argument.")
            return
        width = device.num_qubits or n_qubits  # a simulator may state no width
        require_width(n_qubits, width, self.connection.name)
        if given is None:
            return
        on_device = set(given) & set(range(width))
        if len(given) != n_qubits or len(on_device) != n_qubits:
            raise ValueError(
                f"initial_layout must be {n_qubits} different qubits of {self.connection.name}, "
                f"from 0 to {width - 1}; got {given}."
            )


def split_shots(shots: int, most: int | None) -> tuple[int, int]:
    """Split shots into equal batches of at most `most`. Return their number, and their size.

    The batches add up exactly, unless that takes twice as many. Then their size is rounded up.
    """
    fewest = math.ceil(shots / most) if most else 1
    for n_shot_batches in range(fewest, 2 * fewest):
        if shots % n_shot_batches == 0:
            return n_shot_batches, shots // n_shot_batches
    return fewest, math.ceil(shots / fewest)
