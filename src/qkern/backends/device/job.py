"""Raw averages from a device: measure what the store lacks, then read the store."""

import math
import warnings
from collections.abc import Callable, Iterator, Sequence
from contextlib import closing, contextmanager
from contextvars import ContextVar
from functools import cached_property
from itertools import chain

from qkern._utils.progress import progress
from qkern._utils.remarks import setting
from qkern.backends.device.billing import Prices, Tariff
from qkern.backends.device.budget import Budget, Cost
from qkern.backends.device.circuit_sets import CircuitSet, Experiment, row_digests
from qkern.backends.device.clone_state import CloneState
from qkern.backends.device.compiler import Compiled
from qkern.backends.device.connection import Connection
from qkern.backends.device.dispatch import Dispatcher
from qkern.backends.device.errors import MOST_EXECUTIONS, BudgetError, JobError
from qkern.backends.device.experiments import ExperimentBuilder
from qkern.backends.device.modes import ExecutionMode
from qkern.backends.device.old_stores import OldStore
from qkern.backends.device.reading import StoredRows, read_scores
from qkern.backends.device.refusals import Caps
from qkern.backends.device.settings import DeviceSettings
from qkern.backends.device.sizing import MOST_CIRCUITS, CircuitCounts, JobSizing, size_jobs
from qkern.backends.device.store import PENDING, JobRecord, digest
from qkern.backends.device.tracking import TOO_LONG, Tracker, live_jobs
from qkern.backends.jobs import Estimate
from qkern.backends.plan import Plan, format_seconds
from qkern.backends.requests import Footprint, Request, SamplingJob
from qkern.backends.scores import Score

# Rough sizes, by which a matrix is cut into tiles. They change no result and no bill.
_ANGLE_COPIES = 3
"""The copies of a row's angles that are allowed for. Not tuned: more make smaller tiles."""
_ROW_DIGEST_BYTES = 64
"""A row's digest as a Python object in a list, rounded up."""
_PAIR_READ_SECONDS = 2e-5
"""The time to read one entry of a matrix from the store. Not tuned, and on the high side: with
3 qubits and 200 shots an entry takes about 4 µs, and with more outcomes it takes longer."""
_ANGLE_BYTES = 8
"""An angle is a 64-bit float."""

_planned_works: ContextVar[list[str]] = ContextVar("planned_works")
"""While a block of calls is being planned, the digest of each. Together they name its work."""


class DeviceJob(SamplingJob):
    """The requests of one call on a device. It may send many of the provider's jobs, or none.

    `enclosing_mode` is the batch or session of a `QiskitBackend.session` block around the call.
    """

    distributable = False

    def __init__(
        self,
        backend: DeviceSettings,
        clone_state: CloneState,
        requests: Sequence[Request],
        enclosing_mode: ExecutionMode | None,
    ) -> None:
        self.backend = backend
        self.requests = requests
        self.enclosing_mode = enclosing_mode
        self.connection = Connection(
            backend.backend, backend.sampler, backend.options, backend.random_state
        )
        self.provider = self.connection.provider
        self.store = clone_state.store(backend.store)

        builder = ExperimentBuilder(
            backend, clone_state, self.connection, self.store, self.connection.identity
        )
        self._old_store = OldStore(builder, requests)
        self._shots_asked = builder.shots
        self._shots_run = self.provider.shots_run(builder.shots)

        prices = Prices(
            per_shot=backend.price_per_shot,
            per_minute=backend.price_per_minute,
            per_job=backend.price_per_job,
        )
        caps = Caps(
            executions=backend.max_executions, minutes=backend.max_minutes, money=backend.max_cost
        )
        self.tariff = Tariff(self.connection, prices, clone_state)
        self.budget = Budget(self.store, clone_state.tally(), clone_state.name, caps, self.tariff)
        minutes = backend.session_minutes
        self.session_seconds = None if minutes is None else math.ceil(60 * minutes)
        self._check_settings()

    def _check_settings(self) -> None:
        """Refuse a session or a mitigation that this provider cannot give."""
        name = self.connection.name
        if self.session_seconds and not self.provider.has_sessions:
            raise ValueError(
                f"session_minutes is for IBM's devices with the default sampler, not for {name}."
            )
        mitigation = self.backend._mitigation()
        needs_barriers = (
            len(mitigation.scales) > 1 or mitigation.depolarizing or mitigation.bit_flip
        )
        if needs_barriers and not self.provider.keeps_barriers:
            raise ValueError(
                f"The provider of {name} drops barriers, so its compiler may cancel a circuit with "
                'its inverse. "zne", "depolarizing" and "bit_flip" would then measure no noise. '
                'Use mitigation="readout", or none.'
            )

    # Planning

    def plan(self) -> Plan:
        """What it takes to measure the circuits that the store neither has nor awaits."""
        planned_works = _planned_works.get(None)
        if planned_works is not None:
            planned_works.append(self._work)
        awaited = [job for job in self._pending_jobs() if self._can_collect(job)]
        missing = self._missing(awaited)
        n_missing = sum(missing.values())
        sizing = self._sizing(missing)
        cost = sizing.cost(missing)

        session_seconds = 0
        if self.session_seconds and n_missing:
            session_seconds = self.session_seconds
        seconds_billed_by_job = 0 if session_seconds else cost.seconds
        circuits = [circuit_set.experiment.compiled for circuit_set in missing]
        # Calibrations come first, and must not win a tie.
        layout = max((circuit.qubits for circuit in reversed(circuits)), key=len)
        circuit_bytes = max(self._circuit_bytes(circuit) for circuit in circuits)
        return Plan(
            method="device",
            reason=self.connection.name,
            qubits=len(layout),
            depth=max(circuit.depth for circuit in circuits),
            two_qubit_gates=max(circuit.two_qubit_gates for circuit in circuits),
            circuits=n_missing,
            shots=cost.executions,
            jobs=sizing.n_jobs(missing),
            memory_bytes=min(n_missing, sizing.job_size) * circuit_bytes,
            device_seconds=cost.seconds,
            cost=self.tariff.total(cost.fees, seconds_billed_by_job),
            session_seconds=session_seconds,
            session_cost=(self.tariff.per_second or 0) * session_seconds,
            max_minutes=self.budget.minutes,
            uncapped=self.budget.uncapped,
            layout=layout,
        )

    def _circuit_bytes(self, circuit: Compiled) -> int:
        """The memory of one circuit in a job: its angles, and a byte for each bit of each shot."""
        return self._shots_run * len(circuit.measured) + _ANGLE_BYTES * len(circuit.columns)

    def require_budget_for(self, plan: Callable[[], Plan], mode: ExecutionMode) -> None:
        """Refuse a whole block of calls, such as an iterative fit, if its plan would pass a cap."""
        works: list[str] = []
        token = _planned_works.set(works)
        try:
            whole = plan()
        finally:
            _planned_works.reset(token)
        if not works:  # the plan was worked out without any call's circuits
            works = [self.connection.identity, str(whole)]
        work = digest("".join(works).encode()).hex()
        if whole.shots:
            self.budget.continue_from(work, earlier=[])
        with self.budget.noting_refusal(work):
            self._require_budget(self._cost_of(whole), mode)

    def _cost_of(self, plan: Plan) -> Cost:
        """A plan as a `Cost`, whose fees are the plan's money without the price of its time."""
        seconds = plan.device_seconds or 0
        per_second = self.tariff.per_second
        if plan.cost is None:
            # If it is the price of time that is unknown, the refusal should name that one.
            fees = 0.0 if per_second is None else None
        elif plan.session_seconds:
            fees = plan.cost  # a session's time is priced apart
        else:
            fees = plan.cost - (per_second or 0) * seconds
        return Cost(executions=plan.shots, seconds=seconds, fees=fees)

    def _require_budget(self, cost: Cost, mode: ExecutionMode) -> None:
        """Refuse a cost that would pass a cap. In a session, the time that counts is its length."""
        if mode.in_session:
            cost = cost._replace(seconds=0)
        elif mode.session_seconds and mode.can_open and cost.executions:
            if cost.seconds > mode.session_seconds:
                raise BudgetError(
                    f"This needs about {format_seconds(cost.seconds)} of device time, and "
                    f"session_minutes is {mode.session_seconds / 60:g}. None of it was sent. Raise "
                    "session_minutes, or leave it out to use batches."
                )
            cost = cost._replace(seconds=mode.session_seconds)
        self.budget.require(cost)

    # Measuring

    def run(self) -> None:
        """Collect the jobs of earlier runs, and then measure what the store still lacks."""
        if not any(self._missing().values()):
            return
        tracker = Tracker(self.provider, self.store)
        with (
            self.store.lock(self.connection.identity),
            closing(ExecutionMode(self.session_seconds)) as own_mode,
            self.budget.noting_refusal(self._work),
            self._cancelling_on_error(tracker),
        ):
            earlier = self.store.jobs_for(self._work) if self.budget.paid else []
            tracker.recover(self._pending_jobs())
            missing = self._missing()
            is_unfinished = any(missing.values())
            if is_unfinished or any(job.state == PENDING for job in earlier):
                self.budget.continue_from(self._work, earlier)
            if is_unfinished:
                self._measure(missing, tracker, own_mode)

    def _measure(self, missing: CircuitCounts, tracker: Tracker, own_mode: ExecutionMode) -> None:
        """Send the missing circuits, if the budget allows them all, and store their results."""
        sizing = self._sizing(missing)
        mode = own_mode if self.enclosing_mode is None else self.enclosing_mode
        self._require_budget(sizing.cost(missing), mode)
        self._warn_without_store()
        notes: dict[str, str] = {}
        for circuit_set in missing:
            notes.update(circuit_set.experiment.notes)
        self.store.add_notes(notes)

        dispatcher = Dispatcher(
            tracker=tracker,
            budget=self.budget,
            sizing=sizing,
            template=self._record_template(),
            missing=missing,
            retries=self.backend.retries,
            mode=mode if self._should_group_jobs(sizing.n_jobs(missing)) else None,
            too_long=self._jobs_that_ran_too_long(),
        )
        with progress(f"Circuits on {self.connection.name}", sum(missing.values())) as advance:
            dispatcher.send(advance)

    def _should_group_jobs(self, n_jobs: int) -> bool:
        """Whether `n_jobs` jobs go in a batch or a session, and not singly."""
        if not self.provider.has_sessions:
            return False
        if self.session_seconds:
            return True
        has_other_jobs = n_jobs > 1 or self.enclosing_mode is not None
        return self.backend.group_jobs and has_other_jobs

    def _warn_without_store(self) -> None:
        """Warn if results that are paid for will not outlast this process."""
        if self.budget.paid and self.backend.store is None:
            warnings.warn(
                f"Results from {self.connection.name} will be lost when this process ends. Give "
                f"the backend a folder to keep them in, such as {setting('store', 'runs/')}.",
                stacklevel=2,
            )

    def _record_template(self) -> JobRecord:
        """A record with the fields that all jobs of this call share, and the others empty."""
        return JobRecord(
            tag="",
            device=self.connection.identity,
            budget_id=self.budget.name,
            state="",
            job_id="",
            date="",
            executions=0,
            shapes="[]",
            keys=b"",
            name=self.connection.name,
            address=self.provider.address(),
            work=self._work,
            caps=[None if cap is None else float(cap) for cap in self.budget.caps],
        )

    @contextmanager
    def _cancelling_on_error(self, tracker: Tracker) -> Iterator[None]:
        """After an error or an interruption, cancel the paid jobs that wait, and tell the user."""
        try:
            yield
        except (Exception, KeyboardInterrupt, SystemExit) as error:
            report = self._cancel_pending(tracker) if self.budget.paid else ""
            if not report:
                raise
            if isinstance(error, JobError | BudgetError):
                error.args = (f"{error} {report}",)
            else:
                error.add_note(report)
                warnings.warn(report, stacklevel=2)
            raise

    def _cancel_pending(self, tracker: Tracker) -> str:
        """Cancel the jobs that have not started. Return a report, or "" if none was pending."""
        report = tracker.cancel(self._pending_jobs())
        if not report:
            return ""
        remaining = self._pending_jobs()
        return f"{report} {self._describe_fate(remaining)}" if remaining else report

    def _describe_fate(self, jobs: list[JobRecord]) -> str:
        """A sentence on whether the results of jobs that stay on the device can still be had."""
        if self.backend.store is None:
            why = "There is no store"
        elif all(self.provider.can_find(job) for job in jobs):
            return "The next run with this store collects their results."
        else:
            why = f"{self.connection.name} has no way to find a job again"
        if any(self._can_collect(job) for job in jobs):
            return (
                f"{why}, so only this process can collect their results, by repeating the call. "
                "A new process pays for their circuits again."
            )
        return f"{why}, so the next run pays for their circuits again."

    # Reading

    def prepare(self, request: Request, score: Score) -> StoredRows:
        builder = self._old_store.builder_for(request)
        shot_batches = builder.build(request)
        calibrations = None
        if request.calibrated:
            calibrations = builder.calibrations(request, shot_batches[0].compiled)
        return StoredRows(shot_batches, row_digests(request.encode(request.X)), score, calibrations)

    def averages(self, request: Request, score: Score) -> Estimate:
        rows = self.prepare(request, score)
        each_alone = [(row, row) for row in rows.digests]
        return read_scores(self.store, rows, each_alone, self._shots_run)

    def overlaps(self, left: StoredRows, right: StoredRows) -> Callable[[slice, slice], Estimate]:
        def tile(rows: slice, columns: slice) -> Estimate:
            left_digests = left.digests[rows]
            right_digests = right.digests[columns]
            pairs = [(row, column) for row in left_digests for column in right_digests]
            mean, variance = read_scores(self.store, left, pairs, self._shots_run)
            shape = (len(left_digests), len(right_digests))
            return Estimate(mean.reshape(shape), variance.reshape(shape))

        return tile

    def footprint(self) -> Footprint:
        n_requests = len(self.requests)
        first = self.requests[0]
        row_bytes = _ANGLE_COPIES * first.encode(first.X[:1]).angles.nbytes + _ROW_DIGEST_BYTES
        circuits_in_a_job = min(
            self.backend.max_circuits or MOST_CIRCUITS,
            MOST_EXECUTIONS // self._shots_run,
            n_requests * len(first.X) ** 2,
        )
        # The runtime holds a job's results with a byte for each bit.
        job_bytes = circuits_in_a_job * self._shots_run * len(first.qubits)
        return Footprint(
            row_bytes=n_requests * row_bytes,
            scratch_bytes=job_bytes,
            pair_seconds=n_requests * _PAIR_READ_SECONDS,
        )

    # What the store has, awaits and lacks

    def _shot_batches(self, request: Request) -> list[Experiment]:
        """The experiments of a request: one for each batch of its shots."""
        return self._old_store.builder_for(request).build(request)

    @cached_property
    def _circuit_sets(self) -> list[CircuitSet]:
        """The circuits of all the requests, without those of calibrations."""
        return [
            CircuitSet(shot_batch, request)
            for request in self.requests
            for shot_batch in self._shot_batches(request)
        ]

    @cached_property
    def _work(self) -> str:
        """A digest of all the call's circuits, by which a rerun of the same call is recognised."""
        calibrated = bytes(request.calibrated for request in self.requests)
        contents = [circuit_set.content_digest() for circuit_set in self._circuit_sets]
        return digest(b"".join([calibrated, *contents])).hex()

    def _missing(self, awaited: Sequence[JobRecord] = ()) -> CircuitCounts:
        """Each set of circuits that the call needs, calibrations first, with the number missing.

        A circuit is missing unless it is in the store, or in one of the `awaited` jobs.
        """
        missing = {each: self._mark_known_and_count(each, awaited) for each in self._circuit_sets}
        calibrations = self._calibration_sets(measuring=any(missing.values()))
        return {each: self._mark_known_and_count(each, awaited) for each in calibrations} | missing

    def _mark_known_and_count(self, circuit_set: CircuitSet, awaited: Sequence[JobRecord]) -> int:
        """Tell a set which of its circuits are stored or awaited, and count the others."""
        experiment = circuit_set.experiment.digest
        sent = (key for job in awaited for key in job.each_key() if key.startswith(experiment))
        circuit_set.mark_known(chain(self.store.keys(experiment), sent))
        return circuit_set.n_missing()

    def _calibration_sets(self, measuring: bool) -> list[CircuitSet]:
        """The circuits of the readout calibrations that the requests need.

        Requests that measure the same physical qubits in the same draw share a calibration.
        """
        shared = {}
        for request in self.requests:
            if request.calibrated:
                builder = self._old_store.builder_for(request)
                compiled = builder.build(request)[0].compiled
                shared[compiled.measured, request.draw] = builder.calibrations(request, compiled)
        return [each for calibrations in shared.values() for each in calibrations.needed(measuring)]

    def _sizing(self, missing: CircuitCounts) -> JobSizing:
        """The size and the prices of the jobs for these circuits."""
        return size_jobs(
            missing,
            self.tariff,
            shots=self._shots_asked,
            max_circuits=self.backend.max_circuits,
            too_long=self._jobs_that_ran_too_long(),
        )

    def _pending_jobs(self) -> list[JobRecord]:
        """The store's jobs on this device that are not known to have ended, from any call."""
        jobs = self.store.pending(self.connection.identity)
        old_identity = self._old_store.identity
        if old_identity is not None and old_identity != self.connection.identity:
            jobs += self.store.pending(old_identity)
        return jobs

    def _jobs_that_ran_too_long(self) -> list[JobRecord]:
        """The jobs of this same work, in any run, that the service stopped at their time limit."""
        return [job for job in self.store.jobs_for(self._work) if job.outcome == TOO_LONG]

    def _can_collect(self, job: JobRecord) -> bool:
        """Whether this process can get the results of a pending job."""
        return job.tag in live_jobs or self.provider.can_find(job)
