"""Raw averages from a device: measure what the store lacks, then read the store."""

import warnings
from collections.abc import Callable, Sequence
from contextlib import closing
from itertools import chain
from typing import Any, NamedTuple

import numpy as np

from qkern._utils.progress import progress
from qkern._utils.threads import spans
from qkern.backends.device import counts
from qkern.backends.device.calibration import Calibrations
from qkern.backends.device.connection import Connection, ExecutionMode
from qkern.backends.device.dispatch import Dispatcher, pack
from qkern.backends.device.errors import MOST_EXECUTIONS, BudgetError
from qkern.backends.device.experiments import ExperimentBuilder
from qkern.backends.device.pending import Experiment, PendingCircuits, row_digests
from qkern.backends.jobs import Estimate
from qkern.backends.plan import SECONDS_PER_SHOT, Plan
from qkern.backends.requests import Request, SamplingJob
from qkern.backends.scores import Score, as_seen

_MOST_CIRCUITS = 5_000
_JOB_SECONDS = 2.0


class _StoredRows(NamedTuple):
    experiment: Experiment
    digests: list[bytes]
    score: Score
    calibrations: Calibrations | None


class DeviceJob(SamplingJob):
    distributable = False

    def __init__(
        self, settings: Any, requests: Sequence[Request], session: ExecutionMode | None
    ) -> None:
        """`settings` is a copy of the QiskitBackend."""
        self.settings, self.requests, self.session = settings, requests, session
        self.connection = connection = Connection(
            settings.backend, settings.sampler, settings.options, settings.random_state
        )
        self.shared, self.shots = settings._shared, int(settings.shots)
        self.store = self.shared.store(settings.store)
        self.builder = ExperimentBuilder(settings, connection, self.shared, self.store)
        parts = (settings, connection.device, connection.sampler)
        limits = filter(None, (getattr(part, "max_circuits", None) for part in parts))
        self.job_size = int(min(MOST_EXECUTIONS // self.shots, _MOST_CIRCUITS, *limits))

    def plan(self) -> Plan:
        everything, n_missing = self._needed(pending=self.connection.service is not None)
        circuits = [batch.experiment.compiled for batch in everything]
        n_jobs = -(-n_missing // self.job_size)
        reset = getattr(self.connection.device, "default_rep_delay", None) or SECONDS_PER_SHOT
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

    def run(self) -> None:
        if not self._needed()[1]:
            return
        connection, settings = self.connection, self.settings
        if connection.service is not None and settings.store is None:
            warnings.warn(
                f"Results from {connection.name} will be lost when this process ends. Give "
                'QiskitBackend a folder to keep them in, such as store="runs/".',
                stacklevel=2,
            )
        with self.store.lock(connection.identity), closing(ExecutionMode(iterative=False)) as group:
            dispatcher = Dispatcher(
                connection, self.store, self.shared.name, self.shots, settings.retries
            )
            dispatcher.recover()
            everything, n_missing = self._needed()
            self.require_budget(n_missing * self.shots)
            n_jobs = -(-n_missing // self.job_size)
            if settings.group_jobs:
                dispatcher.group = self.session or (group if n_jobs > 1 else None)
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

    def footprint(self) -> tuple[int, int, float]:
        requests, request = self.requests, self.requests[0]
        row_bytes = 3 * request.encode(request.X[:1]).angles.nbytes + 64
        # The runtime holds a job's results with a byte for each bit.
        job_bytes = min(self.job_size, len(requests) * len(request.X) ** 2) * self.shots
        return len(requests) * row_bytes, job_bytes * len(request.qubits), len(requests) * 2e-5

    def prepare(self, request: Request, score: Score) -> _StoredRows:
        experiment, digests = self.builder.build(request), row_digests(request.encode(request.X))
        calibrations = None
        if request.calibrated:
            calibrations = self.builder.calibrations(experiment.compiled, request.draw)
        return _StoredRows(experiment, digests, score, calibrations)

    def overlaps(self, left: _StoredRows, right: _StoredRows) -> Callable[[slice, slice], Estimate]:
        def tile(rows: slice, columns: slice) -> Estimate:
            down, across = left.digests[rows], right.digests[columns]
            keys = [left.experiment.key(one, other) for one in down for other in across]
            estimate = self._read(left, keys)
            return Estimate(*(field.reshape(len(down), len(across)) for field in estimate))

        return tile

    def _read(self, rows: _StoredRows, keys: list[bytes]) -> Estimate:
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

    def _needed(self, pending: bool = False) -> tuple[list[PendingCircuits], int]:
        """All that the requests need, calibrations first, and how many circuits are missing."""
        circuits = [PendingCircuits(self.builder.build(r), r) for r in self.requests]
        n_missing = self._count_missing(circuits, pending)
        readouts = {
            (batch.experiment.compiled.measured, request.draw): batch.experiment.compiled
            for request, batch in zip(self.requests, circuits, strict=True)
            if request.calibrated
        }
        calibrations = [
            batch
            for (_, draw), compiled in readouts.items()
            for batch in self.builder.calibrations(compiled, draw).needed(measuring=n_missing > 0)
        ]
        return calibrations + circuits, n_missing + self._count_missing(calibrations, pending)

    def _count_missing(self, everything: list[PendingCircuits], pending: bool) -> int:
        """How many circuits are neither in the store nor, with `pending`, on their way to it."""
        jobs = self.store.pending(self.connection.identity) if pending else []
        for batch in everything:
            start = batch.experiment.digest
            sent = (key for job in jobs for key in job.each_key() if key.startswith(start))
            batch.mark_known(chain(self.store.keys(start), sent))
        return sum(batch.n_missing() for batch in everything)
