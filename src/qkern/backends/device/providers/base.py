"""The interface to a provider, as it works for any BackendV2."""

from collections.abc import Callable, Mapping
from contextlib import suppress
from functools import cached_property
from typing import TYPE_CHECKING, Any, TypeAlias, TypeVar

from qiskit import QuantumCircuit
from qiskit.primitives import PrimitiveJob
from qiskit.providers import BackendV2, JobV1
from qiskit.result import Result
from qiskit.transpiler import PassManager, generate_preset_pass_manager

from qkern._utils.rows import Array
from qkern.backends.device import counts
from qkern.backends.device.compiler import Compiled
from qkern.backends.device.failures import UnreadableResult, Untraceable, is_not_found
from qkern.backends.device.store import JobRecord
from qkern.backends.plan import SECONDS_PER_SHOT, UNKNOWN

if TYPE_CHECKING:
    from qiskit_ibm_runtime import Batch, Session

Pub: TypeAlias = tuple[QuantumCircuit, Array]
"""A parametrised circuit, and a row of values for each time that it runs."""
Payload: TypeAlias = list[QuantumCircuit] | list[Pub]
"""A job's content as its provider sends it: bound circuits, or for a sampler the pubs."""
ProviderJob: TypeAlias = Any
"""What a provider's client returns for a job. These share no class, and may have only `result`."""
Mode: TypeAlias = "Batch | Session | None"
"""The open batch or session that a job goes in, or None if it goes singly."""
Reconnection: TypeAlias = tuple[Callable[..., BackendV2], tuple[object, ...]]
"""A function that connects to a device, and its arguments, which hold no credential."""
Limit = TypeVar("Limit", bound=float)
_SIMULATORS = (
    "qiskit.providers.basic_provider.",
    "qiskit.providers.fake_provider.",
    "qiskit_aer.",
    "qiskit_aqt_provider._offline_sim.",
    "qiskit_braket_provider.providers.braket_backend.BraketLocalBackend",
    "qiskit_ibm_runtime.fake_provider.",
)


def simulates_here(device: BackendV2) -> bool:
    """Whether a device's `run` is a known simulator's. One that replaces it may go anywhere."""
    owner = next(kind for kind in type(device).__mro__ if "run" in vars(kind))
    is_known = f"{owner.__module__}.{owner.__name__}".startswith(_SIMULATORS)
    return is_known and "run" not in vars(device)


def lowest_limit(*limits: Limit | None) -> Limit | None:
    """The lowest of the limits that are set, or None. A limit of None or 0 is not set."""
    return min((limit for limit in limits if limit), default=None)


class Provider:
    """The limits, prices and jobs of one device. A subclass says what differs at a known service.

    This class runs bound circuits with the device's own `run`, to which it passes `options`, and
    reads `get_counts`. Only `send` costs money.
    """

    keeps_barriers = True
    """Whether the service leaves a circuit and its inverse apart."""
    limits_time = False
    """Whether the service ends a job at the `limit` of its record."""
    has_sessions = False
    """Whether `send` can put jobs in one of IBM's batches or sessions."""
    longest_job: float | None = None
    """A limit on a job's seconds that the user has set."""

    def __init__(self, device: BackendV2, options: Mapping[str, Any]) -> None:
        self.device = device
        self.options = options
        self.local = device is None or simulates_here(device)
        """Whether jobs run on a known simulator in this process. Any other device is paid."""
        self.hexadecimal_memory = self.local
        """Whether its shots are known to come in hexadecimal, as `BackendSamplerV2` reads them."""

    # Reaching the device again

    def address(self) -> list[str | None] | None:
        """The arguments of `device_named` that reach the device again. They hold no credential."""
        return None

    def reconnection(self) -> Reconnection | None:
        """The call that a pickle holds in place of the device, or None to pickle the device."""
        return None

    # Limits and prices

    def most_shots(self) -> int | None:
        """The most shots of one circuit, wherever the device states them. None if it does not."""
        stated = [getattr(self.device, name, None) for name in ("max_shots", "MAX_SHOTS")]
        with suppress(AttributeError):
            stated.append(self.device.configuration().max_shots)
        with suppress(AttributeError, KeyError, TypeError):
            stated.append(max(self.device.options.validator["shots"]))
        return lowest_limit(*(limit for limit in stated if isinstance(limit, int)))

    def most_circuits(self, shots: int, gates: int) -> int | None:
        """The most circuits in a job, each of `shots` shots and `gates` gates. None is no limit."""
        return getattr(self.device, "max_circuits", None)

    def shots_run(self, shots: int) -> int:
        """How many shots are run, and billed, when `shots` are asked for."""
        return shots

    def shot_seconds(self, compiled: Compiled) -> float:
        """The device time of one shot of a circuit, with the pause before the next."""
        pause = getattr(self.device, "default_rep_delay", None) or SECONDS_PER_SHOT
        return compiled.seconds + pause

    def billing_unit(self) -> str:
        """What a remote device bills by: SHOT or MINUTE, or else FREE or UNKNOWN."""
        return UNKNOWN

    def circuit_price(self, compiled: Compiled, shots: int) -> float | None:
        """What the service says that `shots` shots of a circuit cost."""
        return None

    def circuit_minimum(self, compiled: Compiled, shots: int) -> float:
        """The least that a circuit costs, however cheap its shots are."""
        return 0.0

    def minute_price(self) -> float | None:
        """What the service says that a minute of device time costs."""
        return None

    def job_price(self) -> float:
        """The fee for a job, whatever it holds."""
        return 0.0

    # Sending

    def prepare(self, pubs: list[Pub]) -> Payload:
        """A job's circuits as `send` takes them. An error here has sent nothing."""
        bound = (circuit.assign_parameters(row) for circuit, values in pubs for row in values)
        return counts.name_by_index([self.finalize(circuit) for circuit in bound])

    def finalize(self, circuit: QuantumCircuit) -> QuantumCircuit:
        """A bound circuit after the device's own last stage of compiling, which needs angles."""
        if self._scheduling_stage is None:
            return circuit
        # Such passes look for the measurements behind a barrier.
        return self._scheduling_stage.run(_with_barrier_before_measurements(circuit))

    def send(self, payload: Payload, shots: int, record: JobRecord, mode: Mode) -> ProviderJob:
        """Start a job, in a batch or a session if `mode` is one."""
        return self.device.run(payload, **{**self.options, "shots": shots})

    # Finding a job again

    def can_find(self, record: JobRecord) -> bool:
        """Whether any process could ask the service for this job."""
        return bool(record.job_id) and self._retrieval_method is not None

    def find(self, record: JobRecord) -> ProviderJob:
        """The job, or None if the service does not have it. `Untraceable` if it cannot say."""
        if not self.can_find(record):
            raise Untraceable
        if not record.job_id:
            return self.search_by_tag(record)
        try:
            return self.retrieve_by_id(record)
        except Exception as error:
            if is_not_found(error):
                return None
            raise

    def retrieve_by_id(self, record: JobRecord) -> ProviderJob:
        """The job with the record's id. It raises the client's error if there is none."""
        assert self._retrieval_method is not None
        return self._retrieval_method(record.job_id)

    def search_by_tag(self, record: JobRecord) -> ProviderJob:
        """The job that was sent with the record's tag, whose id never arrived; or None."""
        raise Untraceable

    # Following a job

    def counts(self, job: ProviderJob, record: JobRecord) -> list[bytes | None]:
        """Wait for a job. Return each circuit's packed counts, or None where it failed."""
        result = job.result()
        try:
            positions = counts.result_positions(result, record.n_circuits())
            found = [_counts_if_successful(result, position) for position in positions]
        except Exception as error:
            raise UnreadableResult(str(error)) from error
        if not any(found):
            raise UnreadableResult(f"it says {getattr(result, 'status', None)!r}")
        return counts.pack_job(found, record)

    def status(self, job: ProviderJob) -> str:
        """A job's status, by the names of Qiskit's JobStatus."""
        status = job.status()
        return str(getattr(status, "name", status))

    def can_cancel(self, job: ProviderJob) -> bool:
        """Whether a job's `cancel` reaches its service.

        `JobV1.cancel` only raises, and a `PrimitiveJob` stands for a thread in this process.
        """
        cancel = getattr(type(job), "cancel", JobV1.cancel)
        return cancel is not JobV1.cancel and not isinstance(job, PrimitiveJob)

    def billed_seconds(self, job: ProviderJob) -> float | None:
        """The seconds billed for an ended job, if the service says. With 0 it never started."""
        return None

    def running_seconds(self, job: ProviderJob) -> float:
        """The time from a job's start to its end, which bounds its bill. 0 if it is not known."""
        return 0.0

    @cached_property
    def _retrieval_method(self) -> Callable[[str], ProviderJob] | None:
        """The method by which the device or its provider gives a job by id, if one has any."""
        for holder in (self.device, getattr(self.device, "provider", None)):
            for name in ("retrieve_job", "get_job"):
                method = getattr(holder, name, None)
                if callable(method):
                    return method
        return None

    @cached_property
    def _scheduling_stage(self) -> PassManager | None:
        """The device's own passes for the last stage of compiling, if it has a plugin for that."""
        if not hasattr(self.device, "get_scheduling_stage_plugin"):
            return None
        return generate_preset_pass_manager(1, backend=self.device).scheduling


def ion_shot_seconds(compiled: Compiled, timing: Mapping[str, float]) -> float:
    """The time of a shot on trapped ions, which take their gates one at a time.

    `timing` has the seconds of each kind of operation, as IonQ publishes them.
    """
    seconds = {name.lower(): value for name, value in timing.items()}
    gates = compiled.one_qubit_gates * seconds.get("1q", 0)
    gates += compiled.two_qubit_gates * seconds.get("2q", 0)
    return gates + seconds.get("readout", 0) + seconds.get("reset", 0)


def _with_barrier_before_measurements(circuit: QuantumCircuit) -> QuantumCircuit:
    """A copy of a circuit with a barrier on all qubits before its first measurement."""
    first = next(index for index, step in enumerate(circuit.data) if step.name == "measure")
    fenced = circuit.copy()
    del fenced.data[first:]
    fenced.barrier()
    for step in circuit.data[first:]:
        fenced.append(step)
    return fenced


def _counts_if_successful(result: Result, position: int | None) -> Mapping[str, int] | None:
    """The counts at a position in a result, or None if that circuit is absent or has failed."""
    if position is None or not getattr(result.results[position], "success", False):
        return None
    return counts.counts_at(result, position)
