"""From a request to its compiled circuit, and to the name under which the store keeps results."""

import json
import warnings
from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property, partial
from typing import Any, NamedTuple

from qkern.backends.coupling import require_width
from qkern.backends.device import compiler
from qkern.backends.device.calibration import Calibrations
from qkern.backends.device.connection import Connection
from qkern.backends.device.pending import Experiment, PendingCircuits
from qkern.backends.device.shared import SharedState
from qkern.backends.device.store import Store, digest
from qkern.backends.requests import Request
from qkern.circuits.circuit import BARRIER, Circuit


class _Scheme(NamedTuple):
    """How circuits are compiled and named: as today, or as by qkern 0.1.0."""

    identity: str
    former: bool


@dataclass
class ExperimentBuilder:
    settings: Any
    """The QiskitBackend."""
    connection: Connection
    shared: SharedState
    store: Store
    requests: Sequence[Request]
    _layouts: dict[str, tuple[int, ...] | None] = field(default_factory=dict)

    def __post_init__(self) -> None:
        most = self.connection.provider.most_shots()
        self.n_pieces, self.shots = split_shots(int(self.settings.shots), most)

    def build(self, request: Request) -> list[Experiment]:
        """The pieces of one of the requests, or of some of its rows."""
        return self._build(request, self._scheme(request))

    def calibrations(self, request: Request, compiled: compiler.Compiled) -> Calibrations:
        scheme, draw = self._scheme(request), request.draw
        measured, width, tools = compiled.measured, compiled.circuit.num_qubits, self._tools(scheme)
        both = self.shared.remember(
            (self.connection.device, scheme, measured, width),
            lambda: [compiler.compile_calibration(measured, bit, width, tools) for bit in (0, 1)],
        )
        return Calibrations(
            self.store, lambda n: [self._named(c, scheme, draw, {}, n) for c in both]
        )

    def _scheme(self, request: Request) -> _Scheme:
        former = self.connection.former_identity
        if former and self._former_kinds and _kind(request) in self._former_kinds:
            return _Scheme(former, True)
        return _Scheme(self.connection.identity, False)

    @cached_property
    def _former_kinds(self) -> set[Any]:
        """The requests that go on with the circuits of qkern 0.1.0, as the store has begun them.

        Their new rows and folds do so too: values from circuits of two depths would differ in
        noise, and could be neither extrapolated nor set in one matrix.
        """
        store = self.store
        if self.connection.former_identity is None or not store.file.exists():
            return set()
        if not self.shared.remember(store.file, store.has_former_jobs):
            return set()
        today = _Scheme(self.connection.identity, False)
        former = _Scheme(self.connection.former_identity, True)
        new = [r for r in self.requests if not self._note(self._build(r, today))]
        notes = [self._note(self._build(request, former)) for request in new]
        names = {note["device_name"] for note in notes if note}
        if not names or (names != {self.connection.name} and not self._takes_over(new, former)):
            return set()
        return set(map(_kind, new))

    def _takes_over(self, requests: list[Request], former: _Scheme) -> bool:
        """qkern 0.1.0 took all samplers of the user's own for one. Another class only reads."""
        if self.connection.passed_for_another:
            return False
        for request in requests:
            for piece in self._build(request, former):
                (batch := PendingCircuits(piece, request)).mark_known(self.store.keys(piece.digest))
                if batch.n_missing():
                    return False
        warnings.warn(
            f"qkern 0.1.0 stored these results for a sampler of another class than "
            f"{self.connection.name}. If that was another device, give this one a `run` label.",
            stacklevel=2,
        )
        return True

    def _note(self, pieces: list[Experiment]) -> dict[str, Any] | None:
        return json.loads(self.store.note(pieces[0].digest.hex()) or "null")

    def _tools(self, scheme: _Scheme) -> compiler.Toolchain:
        tools = compiler.Toolchain(self.connection.target)
        if scheme.former:
            return tools
        return tools._replace(translation=self.connection.translation, reorders=True)

    def _build(self, request: Request, scheme: _Scheme) -> list[Experiment]:
        sample, qubits, scale = request.circuit(slice(1)), request.qubits, request.scale
        subject, layout = self._layout(sample, scheme.identity)
        circuit = (sample.n_qubits, sample.operations, qubits, scale)
        compiled = self.shared.remember(
            (self.connection.device, scheme, circuit, layout),
            lambda: compiler.compile_circuit(sample, qubits, scale, self._tools(scheme), layout),
        )
        notes = {subject: json.dumps(layout)} if subject else {}
        return self._named(compiled, scheme, request.draw, notes)

    def _named(
        self,
        compiled: compiler.Compiled,
        scheme: _Scheme,
        draw: int,
        notes: dict[str, str],
        repeat: int = 0,
    ) -> list[Experiment]:
        pieces = []
        for piece in range(self.n_pieces):
            facts = {
                "circuit": compiled.fingerprint.hex(),
                "measured": compiled.measured,
                "shots": self.shots,
                "device": scheme.identity,
                "run": self.settings.run,
                "draw": int(draw),
            } | {name: number for name, number in (("repeat", repeat), ("piece", piece)) if number}
            name = digest(json.dumps(facts).encode())
            note = json.dumps(facts | {"device_name": self.connection.name})
            pieces.append(Experiment(compiled, name, notes | {name.hex(): note}))
        return pieces

    def _layout(self, sample: Circuit, identity: str) -> tuple[str, tuple[int, ...] | None]:
        """The subject under which the store keeps a chosen layout, and the physical qubits.

        The best qubits change with each calibration. Keeping the first choice keeps the circuits
        the same, and with them the stored results.
        """
        connection, given, n_qubits = self.connection, self.settings.initial_layout, sample.n_qubits
        if connection.device is None and given is not None:
            raise ValueError("initial_layout needs a device. Give it as the first argument.")
        width = n_qubits if connection.device is None else connection.device.num_qubits or n_qubits
        require_width(n_qubits, width, connection.name)
        if given is not None:
            if not len(given) == len(set(given) & set(range(width))) == n_qubits:
                raise ValueError(
                    f"initial_layout must be {n_qubits} different qubits of {connection.name}, "
                    f"from 0 to {width - 1}; got {given}."
                )
            return "", tuple(map(int, given))
        groups = {op.qubits for op in sample.operations if op.qubits[1:] and op.name != BARRIER}
        graph = json.dumps([identity, self.settings.run, n_qubits, sorted(groups)])
        subject = f"layout {digest(graph.encode()).hex()}"
        if subject not in self._layouts:
            choose = partial(compiler.choose_layout, sample, connection.target)
            kept = self.store.note(subject)
            layout = self.shared.remember(subject, choose) if kept is None else json.loads(kept)
            self._layouts[subject] = tuple(layout) if layout else None
        return subject, self._layouts[subject]


def split_shots(shots: int, most: int | None) -> tuple[int, int]:
    """So many pieces of so many shots each. They add up exactly, unless that doubles them."""
    fewest = -(-shots // (most or shots))
    n_pieces = next((n for n in range(fewest, 2 * fewest) if shots % n == 0), fewest)
    return n_pieces, -(-shots // n_pieces)


def _kind(request: Request) -> tuple[Any, ...]:
    """What a request shares with those for some of its rows."""
    return request.circuit(slice(1)).operations, request.qubits, request.scale
