"""Raw averages from a device: measure what the store lacks, then read the store."""

import json
import warnings
from collections.abc import Callable, Sequence
from contextlib import ExitStack
from itertools import chain
from typing import Any, NamedTuple

import numpy as np

from qkern._utils.progress import progress
from qkern._utils.threads import spans
from qkern.backends.base import Estimate
from qkern.backends.device import compiler, counts
from qkern.backends.device.calibration import Calibrations
from qkern.backends.device.connection import Connection, ExecutionMode
from qkern.backends.device.dispatch import Dispatcher, pack
from qkern.backends.device.errors import BudgetError
from qkern.backends.device.pending import Experiment, PendingCircuits, row_digests
from qkern.backends.device.shared import SharedState
from qkern.backends.device.store import digest
from qkern.backends.plan import Plan
from qkern.backends.runner import Request, Runner
from qkern.backends.scores import Score, as_seen
from qkern.circuits.circuit import BARRIER, Circuit

_JOB_SECONDS, _RESET_SECONDS = 2.0, 250e-6


class _Rows(NamedTuple):
    experiment: Experiment
    digests: list[bytes]
    score: Score
    calibrations: Calibrations | None


class DeviceRunner(Runner):
    distributable = False

    def __init__(
        self,
        settings: Any,
        connection: Connection,
        shared: SharedState,
        job_size: int,
        session: ExecutionMode | None,
    ) -> None:
        """`settings` is the QiskitBackend."""
        self.settings, self.connection, self.shared, self.session = (
            settings,
            connection,
            shared,
            session,
        )
        self.store, self.shots = shared.store(settings.store), int(settings.shots)
        self.job_size = job_size
        self._layouts: dict[str, tuple[int, ...] | None] = {}

    def plan(self, requests: Sequence[Request]) -> Plan:
        everything, n_missing = self._needed(requests, pending=self.connection.service is not None)
        circuits = [batch.experiment.compiled for batch in everything]
        n_jobs = -(-n_missing // self.job_size)
        reset = getattr(self.connection.device, "default_rep_delay", None) or _RESET_SECONDS
        seconds = sum(w.n_missing() * (w.experiment.compiled.seconds + reset) for w in everything)
        per_circuit = max(self.shots * len(c.measured) + 8 * len(c.columns) for c in circuits)
        return Plan(
            "device",
            self.connection.name,
            qubits=max(circuit.qubits for circuit in circuits),
            depth=max(circuit.depth for circuit in circuits),
            two_qubit_gates=max(circuit.two_qubit_gates for circuit in circuits),
            circuits=n_missing,
            shots=n_missing * self.shots,
            jobs=n_jobs,
            memory_bytes=min(n_missing, self.job_size) * per_circuit,
            device_seconds=seconds * self.shots + n_jobs * _JOB_SECONDS,
        )

    def run(self, requests: Sequence[Request]) -> None:
        if not self._needed(requests)[1]:
            return
        connection, settings = self.connection, self.settings
        if connection.service is not None and settings.store is None:
            warnings.warn(
                f"Results from {connection.name} will be lost when this process ends. Give "
                'QiskitBackend a folder to keep them in, such as store="runs/".',
                stacklevel=2,
            )
        with self.store.lock(connection.identity), ExitStack() as cleanup:
            dispatcher = Dispatcher(
                connection, self.store, self.shared.name, self.shots, settings.retries
            )
            dispatcher.recover()
            everything, n_missing = self._needed(requests)
            self.require_budget(n_missing * self.shots)
            n_jobs = -(-n_missing // self.job_size)
            if settings.group_jobs:
                dispatcher.group = self.session
                if self.session is None and n_jobs > 1:
                    dispatcher.group = ExecutionMode(iterative=False)
                    cleanup.callback(dispatcher.group.close)
            self.store.add_notes(dict(chain(*(w.experiment.notes.items() for w in everything))))
            with progress(f"Jobs on {connection.name}", n_jobs) as advance:
                dispatcher.send(pack(everything, self.job_size), advance)

    def require_budget(self, executions: int) -> None:
        most = self.settings.max_executions
        if most is None or not executions:
            return
        if (spent := self.store.spent(self.shared.name)) + executions > most:
            raise BudgetError(
                f"This needs {executions:,} executions (circuits × shots), {spent:,} are spent, "
                f"and max_executions is {most:,.0f}. None of it was sent. Use fewer rows or shots, "
                "or raise max_executions."
            )

    def averages(self, request: Request, score: Score) -> Estimate:
        rows = self.prepare(request, score)
        return self._read(rows, [rows.experiment.key(row, row) for row in rows.digests])

    def footprint(self, requests: Sequence[Request]) -> tuple[int, int, float]:
        request = requests[0]
        row_bytes = 3 * request.encode(request.X[:1]).angles.nbytes + 64
        # The runtime holds a job's results with a byte for each bit.
        job_bytes = min(self.job_size, len(requests) * len(request.X) ** 2) * self.shots
        return len(requests) * row_bytes, job_bytes * len(request.qubits), len(requests) * 2e-5

    def prepare(self, request: Request, score: Score) -> _Rows:
        experiment, digests = self._experiment(request), row_digests(request.encode(request.X))
        calibrations = None
        if request.calibrated:
            calibrations = self._calibrations(experiment.compiled, request.draw)
        return _Rows(experiment, digests, score, calibrations)

    def overlaps(self, left: _Rows, right: _Rows) -> Callable[[slice, slice], Estimate]:
        def tile(rows: slice, columns: slice) -> Estimate:
            down, across = left.digests[rows], right.digests[columns]
            keys = [left.experiment.key(one, other) for one in down for other in across]
            estimate = self._read(left, keys)
            return Estimate(*(field.reshape(len(down), len(across)) for field in estimate))

        return tile

    def _read(self, rows: _Rows, keys: list[bytes]) -> Estimate:
        n_bits, calibrations = len(rows.experiment.compiled.measured), rows.calibrations
        parts, order = [], []
        for span in spans(len(keys), min(4096, 2**21 // (min(self.shots, 2**n_bits) * n_bits))):
            packed, dates = zip(*self.store.results(keys[span]), strict=True)
            numbers = np.array([calibrations.in_force(d) if calibrations else 0 for d in dates])
            for number in np.unique(numbers):
                inverse_confusion = (
                    calibrations.inverse_confusion(number) if calibrations else as_seen(n_bits)
                )
                chosen = np.flatnonzero(numbers == number)
                parts.append(
                    counts.mean_scores([packed[k] for k in chosen], rows.score, inverse_confusion)
                )
                order.append(span.start + chosen)
        places = np.concatenate(order).argsort()
        return Estimate(*(np.concatenate(field)[places] for field in zip(*parts, strict=True)))

    def _needed(
        self, requests: Sequence[Request], pending: bool = False
    ) -> tuple[list[PendingCircuits], int]:
        """All that the requests need, calibrations first, and how many circuits are missing."""
        circuits = [PendingCircuits(self._experiment(request), request) for request in requests]
        n_missing = self._discount(circuits, pending)
        readouts = {
            (batch.experiment.compiled.measured, request.draw): batch.experiment.compiled
            for request, batch in zip(requests, circuits, strict=True)
            if request.calibrated
        }
        calibrations = [
            batch
            for (_, draw), compiled in readouts.items()
            for batch in self._calibrations(compiled, draw).needed(measuring=n_missing > 0)
        ]
        return calibrations + circuits, n_missing + self._discount(calibrations, pending)

    def _discount(self, everything: list[PendingCircuits], pending: bool) -> int:
        """How many circuits are neither in the store nor, with `pending`, on their way to it."""
        jobs = self.store.pending(self.connection.identity) if pending else []
        for batch in everything:
            start = batch.experiment.digest
            sent = (key for job in jobs for key in job.each_key() if key.startswith(start))
            batch.discount(chain(self.store.keys(start), sent))
        return sum(batch.n_missing() for batch in everything)

    def _experiment(self, request: Request) -> Experiment:
        sample, connection = request.circuit(slice(1)), self.connection
        subject, layout = self._layout(sample)
        qubits, scale = request.qubits, request.scale
        compiled = self.shared.remember(
            (
                connection.device,
                connection.identity,
                sample.n_qubits,
                sample.operations,
                qubits,
                scale,
                layout,
            ),
            lambda: compiler.compile_circuit(sample, qubits, scale, connection.target, layout),
        )
        notes = {subject: json.dumps(layout)} if subject else {}
        return self._named(compiled, request.draw, notes)

    def _calibrations(self, compiled: compiler.Compiled, draw: int) -> Calibrations:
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
            "shots": self.shots,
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
            kept = self.store.note(subject)
            layout = (
                self.shared.remember(
                    subject, lambda: compiler.choose_layout(sample, connection.target)
                )
                if kept is None
                else json.loads(kept)
            )
            self._layouts[subject] = tuple(layout) if layout else None
        return subject, self._layouts[subject]
