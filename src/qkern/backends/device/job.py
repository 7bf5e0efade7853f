"""Raw averages from a device: measure what the store lacks, then read the store."""

import math
import warnings
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, closing, contextmanager
from contextvars import ContextVar
from functools import cached_property
from itertools import chain
from typing import Any, NamedTuple

import numpy as np

from qkern._utils.progress import progress
from qkern._utils.threads import spans
from qkern.backends.device import counts
from qkern.backends.device.billing import Prices, Tariff
from qkern.backends.device.budget import JOB_SECONDS, Budget, Caps, Cost
from qkern.backends.device.calibration import Calibrations
from qkern.backends.device.connection import Connection
from qkern.backends.device.dispatch import Dispatcher, Sizes
from qkern.backends.device.errors import MOST_EXECUTIONS, BudgetError, JobError
from qkern.backends.device.experiments import ExperimentBuilder
from qkern.backends.device.modes import ExecutionMode
from qkern.backends.device.pending import Experiment, PendingCircuits, joined, row_digests
from qkern.backends.device.store import PENDING, JobRecord, digest
from qkern.backends.device.tracking import TOO_LONG, Tracker, live_jobs
from qkern.backends.jobs import Estimate
from qkern.backends.plan import Plan, format_seconds
from qkern.backends.requests import Request, SamplingJob
from qkern.backends.scores import Score, as_seen

_MOST_CIRCUITS = 5_000
_PAID_JOB_SECONDS = 120
"""A job that fails or is stopped is paid for and lost whole, so none is long."""
_SAFE_SHARE = 0.7
"""Of the time that the user allows a job."""
_planned: ContextVar[list[str]] = ContextVar("planned")
"""The digests of the calls in the plan of a block of jobs. Together they name its work."""


class _StoredRows(NamedTuple):
    pieces: list[Experiment]
    digests: list[bytes]
    score: Score
    calibrations: Calibrations | None


class DeviceJob(SamplingJob):
    distributable = False

    def __init__(
        self, settings: Any, requests: Sequence[Request], group: ExecutionMode | None
    ) -> None:
        """`settings` is a copy of the QiskitBackend, and `group` that of an enclosing block."""
        self.settings, self.requests, self.group = settings, requests, group
        self.connection = connection = Connection(
            settings.backend, settings.sampler, settings.options, settings.random_state
        )
        self.provider, self.shared = connection.provider, settings._shared
        self.store = self.shared.store(settings.store)
        self.builder = ExperimentBuilder(settings, connection, self.shared, self.store, requests)
        self.shots = self.provider.shots_run(self.builder.shots)
        caps = Caps(settings.max_executions, settings.max_minutes, settings.max_cost)
        prices = Prices(settings.price_per_shot, settings.price_per_minute, settings.price_per_job)
        self.tariff = Tariff(connection, prices, self.shared)
        self.budget = Budget(self.store, self.shared.tally(), self.shared.name, caps, self.tariff)
        minutes = settings.session_minutes
        self.session_seconds = minutes and math.ceil(60 * minutes)
        self._check_settings()

    def plan(self) -> Plan:
        if (works := _planned.get(None)) is not None:
            works.append(self._work)
        missing = self._missing(pending=True)
        sizes, circuits = self._sizes(missing), [batch.experiment.compiled for batch in missing]
        n_missing, cost = sum(missing.values()), sizes.cost(missing)
        per_circuit = max(self.shots * len(c.measured) + 8 * len(c.columns) for c in circuits)
        layout = max((c.qubits for c in reversed(circuits)), key=len)  # calibrations come first
        session = (self.session_seconds or 0) * (n_missing > 0)
        return Plan(
            "device",
            self.connection.name,
            qubits=len(layout),
            depth=max(circuit.depth for circuit in circuits),
            two_qubit_gates=max(circuit.two_qubit_gates for circuit in circuits),
            circuits=n_missing,
            shots=cost.executions,
            jobs=sizes.n_jobs(missing),
            memory_bytes=min(n_missing, sizes.job_size) * per_circuit,
            device_seconds=cost.seconds,
            cost=self.tariff.total(cost.fees, 0 if session else cost.seconds),
            session_seconds=session,
            session_cost=(self.tariff.per_second or 0) * session,
            max_minutes=self.budget.minutes,
            uncapped=tuple(self.budget.uncapped),
            layout=layout,
        )

    def run(self) -> None:
        if not any(self._missing().values()):
            return
        connection, tracker = self.connection, Tracker(self.provider, self.store)
        with self.store.lock(connection.identity), ExitStack() as stack:
            alone = stack.enter_context(closing(ExecutionMode(self.session_seconds)))
            stack.enter_context(self.budget.noting_refusal(self._work))
            stack.enter_context(self._cancelling(tracker))
            earlier = self.store.jobs_for(self._work) if self.budget.paid else []
            tracker.recover(self._pending())
            missing = self._missing()
            if any(missing.values()) or any(job.state == PENDING for job in earlier):
                self.budget.continue_from(self._work, earlier)
            if not any(missing.values()):
                return
            sizes = self._sizes(missing)
            self._require_budget(sizes.cost(missing), self.group or alone)
            self._warn_without_store()
            self.store.add_notes(dict(chain(*(b.experiment.notes.items() for b in missing))))
            group = None
            if self.provider.has_sessions and (self.settings.group_jobs or self.session_seconds):
                is_wanted = self.session_seconds or sizes.n_jobs(missing) > 1
                group = self.group or (alone if is_wanted else None)
            blank, retries = self._blank_record(), self.settings.retries
            dispatcher = Dispatcher(
                tracker, self.budget, sizes, blank, missing, retries, group, self._too_long()
            )
            with progress(f"Circuits on {connection.name}", sum(missing.values())) as advance:
                dispatcher.send(advance)

    def require_budget_for(self, plan: Callable[[], Plan], group: ExecutionMode) -> None:
        """For a whole block of jobs, such as an iterative fit."""
        works: list[str] = []
        token = _planned.set(works)
        try:
            whole = plan()
        finally:
            _planned.reset(token)
        work = digest("".join(works or [self.connection.identity, str(whole)]).encode()).hex()
        if whole.shots:
            self.budget.continue_from(work, [])
        with self.budget.noting_refusal(work):
            self._require_budget(self._cost_of(whole), group)

    def _cost_of(self, plan: Plan) -> Cost:
        seconds, per_second = plan.device_seconds or 0, self.tariff.per_second
        if plan.cost is None:
            # If it is the price of time that is unknown, the refusal should name that one.
            return Cost(plan.shots, seconds, 0.0 if per_second is None else None)
        price_of_time = 0 if plan.session_seconds else (per_second or 0) * seconds
        return Cost(plan.shots, seconds, plan.cost - price_of_time)

    def _require_budget(self, cost: Cost, group: ExecutionMode) -> None:
        if cost.executions and group.wants_session and group.seconds:
            if cost.seconds > group.seconds:
                raise BudgetError(
                    f"This needs about {format_seconds(cost.seconds)} of device time, and "
                    f"session_minutes is {group.seconds / 60:g}. None of it was sent. Raise "
                    "session_minutes, or leave it out to use batches."
                )
            cost = cost._replace(seconds=group.seconds)
        self.budget.require(cost._replace(seconds=0) if group.in_session else cost)

    def averages(self, request: Request, score: Score) -> Estimate:
        rows = self.prepare(request, score)
        return self._read(rows, [(row, row) for row in rows.digests])

    def footprint(self) -> tuple[int, int, float]:
        requests, request = self.requests, self.requests[0]
        row_bytes = 3 * request.encode(request.X[:1]).angles.nbytes + 64
        most = min(self.settings.max_circuits or _MOST_CIRCUITS, MOST_EXECUTIONS // self.shots)
        # The runtime holds a job's results with a byte for each bit.
        job_bytes = min(most, len(requests) * len(request.X) ** 2) * self.shots
        return len(requests) * row_bytes, job_bytes * len(request.qubits), len(requests) * 2e-5

    def prepare(self, request: Request, score: Score) -> _StoredRows:
        pieces, digests = self.builder.build(request), row_digests(request.encode(request.X))
        calibrations = None
        if request.calibrated:
            calibrations = self.builder.calibrations(request, pieces[0].compiled)
        return _StoredRows(pieces, digests, score, calibrations)

    def overlaps(self, left: _StoredRows, right: _StoredRows) -> Callable[[slice, slice], Estimate]:
        def tile(rows: slice, columns: slice) -> Estimate:
            down, across = left.digests[rows], right.digests[columns]
            estimate = self._read(left, [(one, other) for one in down for other in across])
            return Estimate(*(field.reshape(len(down), len(across)) for field in estimate))

        return tile

    def _read(self, rows: _StoredRows, pairs: list[tuple[bytes, bytes]]) -> Estimate:
        n_bits, calibrations = len(rows.pieces[0].compiled.measured), rows.calibrations
        parts, order, n_outcomes = [], [], len(rows.pieces) * min(self.shots, 2**n_bits)
        for span in spans(len(pairs), min(4096, 2**21 // (n_outcomes * n_bits))):
            packed, dates = joined(self.store, rows.pieces, pairs[span])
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

    def _check_settings(self) -> None:
        name, mitigation = self.connection.name, self.settings._mitigation()
        if self.session_seconds and not self.provider.has_sessions:
            raise ValueError(
                f"session_minutes is for IBM's devices with the default sampler, not for {name}."
            )
        needs_barriers = mitigation.scales[1:] or mitigation.depolarizing or mitigation.bit_flip
        if needs_barriers and not self.provider.keeps_barriers:
            raise ValueError(
                f"The provider of {name} drops barriers, so its compiler may cancel a circuit with "
                'its inverse. "zne", "depolarizing" and "bit_flip" would then measure no noise. '
                'Use mitigation="readout", or none.'
            )

    def _warn_without_store(self) -> None:
        if self.budget.paid and self.settings.store is None:
            warnings.warn(
                f"Results from {self.connection.name} will be lost when this process ends. Give "
                'QiskitBackend a folder to keep them in, such as store="runs/".',
                stacklevel=2,
            )

    @contextmanager
    def _cancelling(self, tracker: Tracker) -> Iterator[None]:
        """After an error or an interruption, no job starts that can still be stopped."""
        try:
            yield
        except (Exception, KeyboardInterrupt, SystemExit) as error:
            if self.budget.paid and (report := tracker.cancel(self._pending())):
                if left := self._pending():
                    report += f" {self._fate(left)}"
                if isinstance(error, JobError | BudgetError):
                    error.args = (f"{error} {report}",)
                else:
                    error.add_note(report)
                    warnings.warn(report, stacklevel=2)
            raise

    def _fate(self, jobs: list[JobRecord]) -> str:
        """What becomes of jobs that stay on the device."""
        if self.settings.store is None:
            why = "There is no store"
        elif all(map(self.provider.can_find, jobs)):
            return "The next run with this store collects their results."
        else:
            why = f"{self.connection.name} has no way to find a job again"
        if any(job.tag in live_jobs or self.provider.can_find(job) for job in jobs):
            return (
                f"{why}, so only this process can collect their results, by repeating the call. "
                "A new process pays for their circuits again."
            )
        return f"{why}, so the next run pays for their circuits again."

    def _blank_record(self) -> JobRecord:
        identity, name = self.connection.identity, self.connection.name
        record = JobRecord("", identity, self.shared.name, "", "", "", 0, "[]", b"")
        return record._replace(
            name=name,
            address=self.provider.address(),
            work=self._work,
            caps=[cap and float(cap) for cap in self.budget.caps],
        )

    @cached_property
    def _batches(self) -> list[PendingCircuits]:
        return [PendingCircuits(e, r) for r in self.requests for e in self.builder.build(r)]

    @cached_property
    def _work(self) -> str:
        calibrated = bytes(request.calibrated for request in self.requests)
        return digest(b"".join([calibrated, *(batch.content() for batch in self._batches)])).hex()

    def _pending(self) -> list[JobRecord]:
        identities = {self.connection.identity, self.connection.former_identity}
        return [job for name in filter(None, identities) for job in self.store.pending(name)]

    def _too_long(self) -> list[JobRecord]:
        return [job for job in self.store.jobs_for(self._work) if job.outcome == TOO_LONG]

    def _sizes(self, missing: dict[PendingCircuits, int]) -> Sizes:
        """Jobs fit the time that they may take, and are half of any that ran too long."""
        provider, shots = self.provider, self.shots
        seconds = {batch: provider.shot_seconds(batch.experiment.compiled) for batch in missing}
        longest = math.inf if provider.local else _PAID_JOB_SECONDS
        longest = min(longest, _SAFE_SHARE * (provider.longest_job or math.inf))
        gates = max(batch.experiment.compiled.circuit.size() for batch in missing)
        limits = [
            _MOST_CIRCUITS,
            MOST_EXECUTIONS // shots,
            self.settings.max_circuits or math.inf,
            provider.most_circuits(shots, gates) or math.inf,
            (longest - JOB_SECONDS) / max(shots * max(seconds.values()), 1e-9),
            *(job.executions // shots // 2 for job in self._too_long()),
        ]
        return Sizes(
            job_size=max(1, int(min(limits))),
            shots=self.builder.shots,
            shots_run=shots,
            shot_seconds=seconds,
            circuit_prices=self._circuit_prices(missing),
            job_price=self.tariff.per_job,
        )

    def _circuit_prices(
        self, missing: dict[PendingCircuits, int]
    ) -> dict[PendingCircuits, float] | None:
        """For each batch that has circuits to measure. None if one has no known price."""
        prices = {}
        for batch in (batch for batch, n_circuits in missing.items() if n_circuits):
            price = self.tariff.per_circuit(batch.experiment.compiled, self.shots)
            if price is None:
                return None
            prices[batch] = price
        return prices

    def _missing(self, pending: bool = False) -> dict[PendingCircuits, int]:
        """All that the requests need, calibrations first, with the number of missing circuits.

        With `pending`, those that are on their way to the store are not missing.
        """
        jobs = self._pending() if pending else []
        jobs = [job for job in jobs if job.tag in live_jobs or self.provider.can_find(job)]
        missing = {batch: self._n_missing(batch, jobs) for batch in self._batches}
        readouts = {}
        for request in (request for request in self.requests if request.calibrated):
            compiled = self.builder.build(request)[0].compiled
            readouts[compiled.measured, request.draw] = self.builder.calibrations(request, compiled)
        measuring = any(missing.values())
        calibrations = chain(*(readout.needed(measuring) for readout in readouts.values()))
        return {batch: self._n_missing(batch, jobs) for batch in calibrations} | missing

    def _n_missing(self, batch: PendingCircuits, jobs: list[JobRecord]) -> int:
        start = batch.experiment.digest
        sent = (key for job in jobs for key in job.each_key() if key.startswith(start))
        batch.mark_known(chain(self.store.keys(start), sent))
        return batch.n_missing()
